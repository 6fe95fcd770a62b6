"""Canonical correlation analysis (Hotelling 1936), by QR and SVD (Björck and Golub 1973)."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._linalg.basics.axes import leading_phases
from karhunen._linalg.summaries.constancy import level_constants
from karhunen._linalg.summaries.scatter_root import factorise
from karhunen._messages import Option, listing, parameter, plural, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import check_real, check_rows, checked_cells
from karhunen._models.base.estimator import LinearMap, Transformer, centred_map
from karhunen._models.base.method import GENERAL, Command, Figure, Flag, Method
from karhunen._models.base.response import numeric_response
from karhunen._models.latent import supervised
from karhunen._models.latent.supervised import Whitening
from karhunen._models.pca.prior_imputation import estimate_blanks
from karhunen._results.captions import PER_UNIT, AxisNames, Caption
from karhunen._results.description import Description, point_tables, variance_table
from karhunen._results.supplementary_columns import correlations_with
from karhunen._roles.preparation import answered_study
from karhunen._roles.study import Needs, Roles, Study
from karhunen._sources.arrays import Array, Centre, DType, epsilon, reciprocal, result_type
from karhunen._sources.device import on_host
from karhunen._sources.threads import blas_for
from karhunen._statistics.wilks import wilks_finding, wilks_tests
from karhunen._stored import stored
from karhunen._tables.frames import as_pandas
from karhunen._tables.joining import align_rows
from karhunen._tables.names import by_component, component_names
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError, ParameterError

_SECOND_SET = "The second set: the names of columns, or a second file with the same rows."
_STRUCTURE = "Each column's correlation with its own table's canonical variates."
_PER_DEVIATION = "The change in the score for one standard deviation more of each column."


@stored("CanonicalCorrelation")
class CanonicalCorrelation(Transformer):
    """Find the combinations of two tables' columns that correlate most with each other.

    Parameters
    ----------
    n_components : int or None
        How many pairs of variates. By default, all.
    regularization : float or pair of floats
        A ridge on each table's correlations, such as 0.1, for many columns and few rows.
        It is added to the diagonal; a pair gives X's and Y's. It is needed when the columns
        together are as many as the rows.
    preprocess : list of str or None
        As in `PCA`.

    Attributes
    ----------
    correlations_ : array of shape (k,)
        With a ridge they are shrunken, and less than the variates' correlations in these rows.
    x_coefficients_, y_coefficients_ : arrays of shape (p, k) and (q, k)
        They turn centred columns, in the data's units, into variates of variance one.
    x_loadings_, y_loadings_ : arrays of shape (p, k) and (q, k)
        The structure: each column's correlations with its own table's variates.
    n_components_ : int

    Notes
    -----
    `transform(X, Y)` gives the variates of both tables. In an analysis, the eigenvalues are the
    squared correlations, and `redundancy` says how much of each table the other's variates explain.
    The maps show the first table's variates, with the columns of both. With a ridge there are no
    tests. The fit holds a copy of the rows in memory.

    Examples
    --------
    >>> import karhunen as kh
    >>> from sklearn.datasets import load_linnerud
    >>> exercise, body = load_linnerud(return_X_y=True)
    >>> kh.CanonicalCorrelation().fit(exercise, body).correlations_.round(4)
    array([0.7956, 0.2006, 0.0726])
    """

    _method = Method(
        command=Command(
            "canonical-correlation",
            question="Which combinations of two tables correlate most?",
            flags=["n_components", "regularization", Flag("y", help=_SECOND_SET)],
            prints={
                "eigenvalues": "Squared canonical correlations",
                "wilks_tests": "Tests that each correlation, and all after it, are zero",
                "x_standardized": "Standardised coefficients, first set",
                "y_standardized": "Standardised coefficients, second set",
                "x_structure": "Structure correlations, first set",
                "y_structure": "Structure correlations, second set",
                "redundancy": "Shares of each set's variance, by its own variates and by the "
                "other's",
            },
            reads="response",
        ),
        needs=Needs(response="table"),
        tags=("sparse", "required", "multi_output", "float32"),
        axis_names=AxisNames("CV", "pair of variates"),
        is_nested=True,
        captions={
            "x_structure": Caption("Structure, first table", _STRUCTURE, is_main=True),
            "y_structure": Caption("Structure, second table", _STRUCTURE, is_main=True),
            "x_standardized": Caption("Standardised coefficients, first table", _PER_DEVIATION),
            "y_standardized": Caption("Standardised coefficients, second table", _PER_DEVIATION),
            "x_coefficients": Caption("Coefficients, first table", PER_UNIT, "significant"),
            "y_coefficients": Caption("Coefficients, second table", PER_UNIT, "significant"),
            "redundancy": Caption(
                "Redundancy",
                "The share of each table's variance that its own variate holds, and the other "
                "table's.",
                "percent",
                is_main=True,
                is_by_axis=True,
            ),
            "row_y_variates": Caption("Variates of the second table", "Each row's score on each."),
        },
        figures=(Figure("variates", "First pair of variates", ["row_y_variates"]), *GENERAL),
    )
    correlations_: Array
    x_loadings_: Array
    y_loadings_: Array
    x_coefficients_: Array
    y_coefficients_: Array
    # These three have an entry for X and one for Y.
    _centres: list[Centre]
    _spreads: list[Array]
    _coefficients: list[Array]
    _ranks: list[int]
    _spectrum: Array
    _is_regularised: bool
    _y_columns: Sequence[Hashable] | None
    _dtype: DType

    def __init__(
        self,
        n_components: int | None = None,
        *,
        regularization: float | Sequence[float] = 0.0,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.regularization = regularization
        self.preprocess = preprocess

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from `X` and the second table `y`. A weight counts repeats of its row."""
        table, sample_weight = self._training(X, sample_weight)
        p, dtype = check_real(table).source.n_columns, result_type(table.source.dtype)
        ridges = self._ridges()
        values = level_constants(checked_cells(table, copies=supervised.working_copies(table)))
        response = numeric_response(y, table, len(values))
        both = as_table(np.concatenate([values, response.values], axis=1)).weighted(sample_weight)
        y_frame = as_pandas(y)
        types = dtype, result_type(np.asarray(on_host(y) if y_frame is None else y_frame).dtype)
        parts = np.s_[:p, p:]
        with blas_for(values.size):
            factor = factorise(both.source, center=True)
            n, centre = factor.columns.weight, factor.columns.centre
            check_rows(n, 3)
            root = factor.root * factor.columns.unit / np.sqrt(n - 1)
            sides = [
                Whitening.of(root[:, part], epsilon(kind) * np.abs(centre.value[part]), ridge)
                for part, kind, ridge in zip(parts, types, ridges, strict=True)
            ]
            _check_sides(sides, [table.column_labels, pd.Index(response.names)], n)
            k = self._count(sides)
            spectrum, coefficients, loadings = _pairs(sides, k)
        numbers = {
            "correlations_": spectrum[:k],
            **dict(zip(("x_coefficients_", "y_coefficients_"), coefficients, strict=True)),
            **dict(zip(("x_loadings_", "y_loadings_"), loadings, strict=True)),
        }
        state = {
            "n_components_": k,
            "_centres": [Centre(centre.origin[x], centre.offset[x]).normalised() for x in parts],
            "_spreads": [side.spread for side in sides],
            "_coefficients": coefficients,
            "_ranks": [side.rank for side in sides],
            "_spectrum": spectrum,
            "_is_regularised": any(ridges),
            "_y_columns": None if y_frame is None else list(y_frame.columns),
            "_dtype": dtype,
        }
        self._adopt(table, state | {n: x.astype(dtype) for n, x in numbers.items()})
        return self

    def _ridges(self) -> list[float]:
        ridge = self.regularization
        pair = list(ridge) if isinstance(ridge, list | tuple | np.ndarray) else [ridge, ridge]
        if len(pair) != 2:
            raise check.invalid("regularization", ridge, "a number, or one for X and one for Y")
        return [check.number("regularization", each) for each in pair]

    def _count(self, sides: list[Whitening]) -> int:
        most = min(side.rank for side in sides)
        asked = self.n_components
        count = most if asked is None else check.whole("n_components", asked)
        if count > most:
            raise ParameterError(
                f"{parameter('n_components', count)} is too many: the smaller table has "
                f"{plural(most, 'independent column')}, and so as many pairs. Ask for fewer."
            )
        return count

    def transform(self, X: Any, y: Any = None) -> Any:
        """Return the variates of X; given the second table too, those of both."""
        variates = self._variates(first := self._table(X), 0)
        if y is None:
            return variates
        if isinstance(y, pd.DataFrame | pd.Series):
            y = align_rows(y, first.row_labels(first.source.count_rows()), "y")
        second = as_table(on_host(y)[:, None] if np.ndim(y) == 1 else y, self._y_columns)
        if (width := second.source.n_columns) != len(self._spreads[1]):
            raise DataError(
                f"Y has {plural(width, 'column')}, and the model was fitted on "
                f"{len(self._spreads[1])}. Pass the same columns."
            )
        return variates, self._variates(second, 1)

    def _variates(self, table: Table, side: int) -> Any:
        model = self._centres[side], self._spreads[side], self._coefficients[side], self._dtype
        return table.in_kind(supervised.linear_scores(table, *model))

    def _linear_map(self) -> LinearMap:
        return centred_map(self._centres[0].value, 1, self._coefficients[0])

    def _study(self, data: Any, roles: Roles) -> Study:
        study = answered_study(data, roles, self._method.needs)
        # From its own table alone: estimates that drew on X would raise the correlations.
        (y,), _, notes = estimate_blanks([pd.DataFrame(study.y)], study.weights, " of y")
        return replace(study, y=y).noted(*notes) if notes else study

    def _describe(self, study: Study) -> Description:
        response, k = numeric_response(study.y, study.table, study.n_rows), self.n_components_
        x_names, y_names = study.table.column_labels, pd.Index(response.names)
        if set(map(str, x_names)) & set(y_names):
            y_names = "y: " + y_names
        u = on_host(self._variates(study.table, 0))
        v = self._variates(as_table(response.values), 1)
        crossed = correlations_with(u, response.values, study.masses)
        on_map = by_component(np.r_[self.x_loadings_, crossed], x_names.append(y_names))
        squares = self._spectrum**2
        eigenvalues = variance_table(squares, squares / (squares.sum() or 1))
        tables = {
            "eigenvalues": eigenvalues,
            "components": eigenvalues[:k],
            "column_coordinates": on_map,
            "column_correlations": on_map,
            **point_tables("row", study.index, u, None, study.masses),
            "row_y_variates": by_component(v, study.index),
        }
        sides = zip("xy", (x_names, y_names), (self.x_loadings_, self.y_loadings_), strict=True)
        for side, (name, names, loadings) in enumerate(sides):
            raw = self._coefficients[side]
            tables |= {
                f"{name}_structure": by_component(loadings, names),
                f"{name}_coefficients": by_component(raw, names),
                f"{name}_standardized": by_component(raw * self._spreads[side][:, None], names),
            }
        structures = {
            "x_by_own": self.x_loadings_,
            "x_by_other": correlations_with(v, study.table.dense(), study.masses),
            "y_by_own": self.y_loadings_,
            "y_by_other": crossed,
        }
        redundancy = {name: np.mean(values**2, axis=0) for name, values in structures.items()}
        tables["redundancy"] = pd.DataFrame(redundancy, component_names(k))
        if (extra := study.extra_rows) is not None:
            tables |= point_tables("supplementary_row", extra.index, self._variates(extra, 0))
        second = f"second table of {plural(len(y_names), 'column')}"
        description = Description(
            title="Canonical correlation analysis",
            methods=f"They were related to a {second}.",
            tables=tables,
            held=f"A {second} shares {plural(len(squares), 'pair')} of variates with them.",
            statistics={"first_correlation": float(self._spectrum[0])},
            notes=[
                "The maps show the first table's variates, and the correlations of both tables' "
                "columns with them. Each eigenvalue is a squared canonical correlation."
            ],
            findings=[
                f"The first pair of variates has a {'shrunken ' * self._is_regularised}correlation "
                f"of {self._spectrum[0]:.3f}. The first table's variate explains "
                f"{tables['redundancy']['y_by_other'].iloc[0]:.1%} of the second table's variance."
            ],
        )
        if self._is_regularised:
            methods = f" A ridge of {self.regularization} was added to the correlations."
            note = "With a ridge there are no tests. Judge the pairs on held-out rows."
            description.notes.append(note)
        else:
            with np.errstate(divide="ignore"):
                ratios = squares / (1 - squares)
            tests = wilks_tests(ratios, self._ranks[0], self._ranks[1], study.sample_size)
            tables["wilks_tests"] = tests
            description.findings.append(wilks_finding(tests, "canonical correlation"))
            methods = " The correlations were tested in turn by Wilks' lambda, with Rao's F."
        return replace(description, methods=description.methods + methods)


def _check_sides(sides: list[Whitening], names: list[pd.Index], n: float) -> None:
    """Refuse tables that any data would correlate fully, and warn of dependent columns."""
    if not all(side.rank for side in sides):
        raise DataError(f"No column of {'Y' if sides[0].rank else 'X'} varies from row to row.")
    free = [side.rank for side in sides if not side.ridge]
    if free and sum(free) >= n - (len(free) == 1):
        raise DataError(
            f"{len(names[0]):,} and {len(names[1]):,} columns are too many for {n:g} rows: the "
            "covariance matrix is singular, and any data would give a correlation of 1. Choose "
            f"fewer columns, or give a ridge, such as {Option('regularization', 0.1)}."
        )
    for side, columns, table in zip(sides, names, "XY", strict=True):
        if not side.ridge and side.rank < len(columns):
            warn(
                f"The covariance matrix of {table} is singular, through columns that are constant "
                f"or follow from others: {listing(columns[side.dependent_columns()])}. The "
                "correlations hold, but these coefficients are not unique. Leave such a column out."
            )


def _pairs(sides: list[Whitening], count: int) -> tuple[Array, list[Array], list[Array]]:
    """Return every correlation, and each side's coefficients and loadings."""
    x, y = (side.left * (side.sizes * side.gains) for side in sides)
    left, spectrum, right = np.linalg.svd(x.T @ y, full_matrices=False)
    coefficients, loadings = [], []
    for side, vectors in zip(sides, (left[:, :count], right[:count].T), strict=True):
        sizes, along = side.sizes[:, None], vectors * side.gains[:, None]
        along /= np.linalg.norm(along * sizes, axis=0)
        coefficients.append(side.right.T @ along * reciprocal(side.spread)[:, None])
        loadings.append(side.right.T @ (along * sizes**2))
    signs = leading_phases(coefficients[0].T, 1e-5)
    return np.minimum(spectrum, 1), [x * signs for x in coefficients], [x * signs for x in loadings]
