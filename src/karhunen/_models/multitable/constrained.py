"""What RDA and canonical CA share: a PCA of the part of a table that constraints predict."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg

from karhunen._messages import listed, listing, parameter, percent, plural, quoted, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import check_rows, checked_cells, output_type
from karhunen._models.base.estimator import Transformer
from karhunen._models.base.method import CIRCLE, CONTRIBUTIONS, ROW_MAP, SCREE, Figure, Flag, Method
from karhunen._models.base.parameters import kept_count
from karhunen._models.multitable import paired_tables
from karhunen._models.multitable.association_tests import against_chance, compact, f_test
from karhunen._models.multitable.paired_tables import Standardiser, second_table
from karhunen._models.pca.component_count import whole_spectrum
from karhunen._models.pca.fitting import options_of
from karhunen._models.pca.pca import PCA
from karhunen._results.captions import AS_POINTS, AxisNames, Caption
from karhunen._results.description import Description, point_tables, variance_table
from karhunen._results.supplementary_columns import correlations_with
from karhunen._roles.study import Roles, Study
from karhunen._roles.text_columns import check_not_damaged_numbers
from karhunen._sources.arrays import Array, DType, epsilon, reciprocal, result_type
from karhunen._sources.device import on_host
from karhunen._sources.memory import reserve
from karhunen._statistics.axis_tests import LEVEL
from karhunen._stored import stored
from karhunen._tables.categories import BLANK, Coding
from karhunen._tables.joining import align_rows
from karhunen._tables.kinds import kind_of
from karhunen._tables.names import (
    as_names,
    by_component,
    component_names,
    select_columns,
    split_names,
)
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError, KarhunenWarning, ParameterError

_COLLINEAR = 1e-7
"""A column with less than this of its length outside the earlier ones is left out, as in R."""

CONSTRAINED_TABLES = {
    "permutation_tests": "Permutation tests",
    "constraint_tests": "Each constraint, given the others",
    "constraint_coordinates": "Correlations of the constraints with the axes",
    "constraint_centroids": "Centres of the constraints' categories",
    "column_coordinates": "Scores of the columns",
}
DESIGN_FLAGS = (
    Flag("conditions", reads="columns"),
    Flag("strata", reads="column"),
    "n_permutations",
    Flag("y", help="The constraints: the names of columns, or a second file with the same rows."),
)
_TESTED_AXES = 10
_TEST_WORK = 10**11
"""Multiplications that the tests of single axes and constraints may take."""
_INFLATED = 20
_RESIDUAL_AXES = 2
_ALIASED = 1e-6


@stored("Constraints")
@dataclass(frozen=True)
class Constraints:
    """The numeric columns, and then an indicator for each level of the others."""

    columns: list[Hashable]
    numbers: list[Hashable]
    coding: Coding
    standardiser: Standardiser
    used: Array
    """Which of those the regression takes: not a first level, nor what follows from others."""

    @classmethod
    def of(cls, frame: pd.DataFrame, masses: Array) -> Self:
        kinds = {name: kind_of(column) for name, column in frame.items()}
        if dates := [name for name in kinds if kinds[name] == "date"]:
            raise DataError(
                f"Constraint {quoted(dates[0])} holds dates or times. Leave it out, or turn it "
                "into a number or a category."
            )
        numbers = [name for name in kinds if kinds[name] == "number"]
        words = frame.drop(columns=numbers)
        for _, column in words.items():
            check_not_damaged_numbers(column)
        coding = Coding.of(words)
        raw = _coded_columns(frame, numbers, coding)
        standardiser = Standardiser.of(raw, scale=True, masses=masses)
        is_first = np.r_[np.zeros(len(numbers), bool), np.diff(coding.owners, prepend=-1) > 0]
        draft = cls(list(frame.columns), numbers, coding, standardiser, ~is_first)
        varies = np.bincount(draft.owners, standardiser.gain > 0, len(kinds)) > 0
        if not varies.any():
            raise DataError("No constraint varies from row to row, so none can explain anything.")
        if not varies.all():
            constant = listing(frame.columns[~varies])
            warn(f"Constraints left out as constant: {constant}.", KarhunenWarning)
        # A column far from zero is known only to the rounding of its own type.
        noise = np.abs(standardiser.centre.value) * standardiser.gain + 1
        types = [as_table(frame[name].to_frame()).source.dtype for name in numbers]
        noise[: len(numbers)] *= [epsilon(result_type(dtype)) for dtype in types]
        noise[len(numbers) :] = 0
        return replace(draft, used=draft._independent(standardiser(raw), masses, noise))

    @property
    def names(self) -> pd.Index:
        return pd.Index([*self.numbers, *self.coding.names], dtype=object, tupleize_cols=False)

    @property
    def owners(self) -> Array:
        """The position in `columns` of each column of the matrix."""
        places = np.array([self.columns.index(x) for x in (*self.numbers, *self.coding.columns)])
        count = len(self.numbers)
        return np.concatenate([places[:count], places[count + self.coding.owners]])

    def matrix(self, frame: pd.DataFrame) -> Array:
        """Return every column, standardised as in training."""
        return self.standardiser(_coded_columns(frame, self.numbers, self.coding))

    def _independent(self, matrix: Array, masses: Array, noise: Array) -> Array:
        """Return which columns are independent. Of two, the user's later one is left out."""
        weighted, names = matrix * np.sqrt(masses)[:, None], self.names
        order = [j for j in np.argsort(self.owners, kind="stable") if self.used[j]]
        most = min(len(order), len(matrix))
        basis, triangle = np.zeros((most, len(matrix))), np.zeros((most, most))
        kept, aliases = list[int](), list[str]()
        for j in (j for j in order if self.standardiser.gain[j]):
            left, rank = weighted[:, j], len(kept)
            along = np.zeros(rank)
            for _ in range(2):  # Twice is enough for orthogonality.
                step = basis[:rank] @ left
                left, along = left - step @ basis[:rank], along + step
            earlier = triangle[:rank, :rank]
            slopes = np.abs(linalg.solve_triangular(earlier, along)) if rank else along
            length = float(np.linalg.norm(left))
            if not rank or length > max(_COLLINEAR, noise[j] + slopes @ noise[kept]):
                basis[rank], triangle[: rank + 1, rank] = left / length, np.r_[along, length]
                kept.append(j)
            else:
                causes = names[kept][slopes > 1e-4 * slopes.max()]
                aliases.append(f"{quoted(names[j])} follows from {listing(causes)}")
        if aliases:
            more = f"; and {len(aliases) - 5:,} more" if len(aliases) > 5 else ""
            warn(
                f"Collinear constraints were left out, which does not change the axes: "
                f"{'; '.join(aliases[:5])}{more}.",
                KarhunenWarning,
            )
        return np.isin(np.arange(len(names)), kept)


def _coded_columns(frame: pd.DataFrame, numbers: list[Hashable], coding: Coding) -> Array:
    width = len(numbers) + len(coding.owners)
    reserve(4 * 8 * len(frame) * width, "Coding the constraints", "Merge or drop some categories.")
    codes = coding.codes(frame)
    if len(bad := np.argwhere(codes < 0)):
        row, position = bad[0]
        name = coding.columns[position]
        problem = (
            'the cell is missing. Drop the row, or give it a category such as "unknown"'
            if codes[row, position] == BLANK
            else f"the level {quoted(frame[name].iloc[row])} was not seen in training. "
            f"Use one of {listing(coding.levels[position])}, or fit again"
        )
        raise DataError(f"Y, row {quoted(frame.index[row])}, column {quoted(name)}: {problem}.")
    measured = [checked_cells(as_table(frame[numbers]), "Y", copies=3)] if numbers else []
    return np.hstack([*measured, coding.indicator(codes).toarray()])


class Constrained(Transformer):
    """The base of RDA and canonical CA. Each supplies its centred rows and their scaling."""

    _method = Method(
        tags=("sparse", "required", "multi_output", "float32"),
        is_nested=True,
        captions={
            **AS_POINTS,
            "permutation_tests": Caption(
                "Permutation tests",
                "Whether the constraints explain more than chance: together, and on each axis in "
                "turn.",
                leads=True,
                is_main=True,
                is_by_axis=True,
            ),
            "constraint_tests": Caption(
                "Tests of the constraints",
                "What each explains beyond all the others.",
                is_main=True,
            ),
            "constraint_coordinates": Caption(
                "Correlations of the constraints",
                "Each one's with the fitted scores.",
                is_main=True,
            ),
            "constraint_centroids": Caption(
                "Centres of the constraints' categories",
                "The mean score of each one's rows.",
                is_main=True,
            ),
            "constraint_coefficients": Caption(
                "Canonical coefficients",
                "What gives the fitted scores from the standardised constraints.",
            ),
            "constraint_inflation": Caption(
                "Variance inflation", "Above 20, a constraint nearly follows from the others."
            ),
            "fitted_correlations": Caption(
                "Species-environment correlations",
                "Between the rows' scores and their fitted scores.",
            ),
            "residual_eigenvalues": Caption(
                "Residual eigenvalues", "The axes of what the constraints leave unexplained."
            ),
            "row_fitted_coordinates": Caption(
                "Fitted coordinates of the rows", "Where the constraints put each row (LC scores)."
            ),
            "row_residual_coordinates": Caption(
                "Residual coordinates of the rows", "On the first axes of what is left unexplained."
            ),
        },
        figures=(
            Figure(
                "triplot",
                "Triplot",
                ["row_fitted_coordinates", "row_residual_coordinates"],
                real_axes=1,
            ),
            Figure("triplot", "Triplot", ["row_fitted_coordinates"], real_axes=2),
            ROW_MAP,
            CIRCLE,
            SCREE,
            CONTRIBUTIONS,
        ),
    )
    n_components: int | float | str | None
    conditions: Any
    strata: Any
    n_permutations: int
    random_state: Any
    components_: Array
    eigenvalues_: Array
    total_inertia_: float
    explained_variance_ratio_: Array
    _spectrum: Array
    _constraints: Constraints
    _axes: Array
    _slopes: Array
    """From the standardised constraints to the fitted rows' places on the axes."""
    _stretch: Array
    """From places on the axes to vegan's row scores."""
    _dtype: DType
    _conditions: Sequence[Hashable] = ()
    """The first of the constraints' columns, which were partialled out."""
    _of_conditions: Array | None = None
    """From their standardised columns to the recoded table."""

    @abstractmethod
    def _learn(self, table: Table) -> dict[str, Any]:
        """Return the attributes with which `_centred` recodes rows."""

    @abstractmethod
    def _centred(self, table: Table, is_new: bool = False) -> tuple[Array, Array]:
        """Return the recoded rows, and the weights with which their squares sum to the inertia."""

    @abstractmethod
    def _row_length(self, total: float, n_rows: int) -> float:
        """Return the weighted length of the fitted scores on any axis."""

    def fit(self, X: Any, Y: Any) -> Self:
        """Learn the axes of X that the constraints in Y predict best."""
        check.whole("n_permutations", self.n_permutations, at_least=0)
        table = self._training(X)[0]
        n = table.source.count_rows()
        frame = second_table(Y, table.row_labels(n))
        check_rows(n)
        frame, conditions, _ = self._split_design(frame)
        draft = type(self)(**self.get_params())
        state = self._learn(table)
        draft.__dict__.update(state)
        weighted, weights = draft._centred(table)
        roots = np.sqrt(weights)[:, None]
        weighted *= roots
        total = paired_tables.inertia_of(weighted)
        constraints = Constraints.of(frame, weights / weights.sum())
        design = constraints.matrix(frame)[:, constraints.used] * roots
        is_given = constraints.owners[constraints.used] < len(conditions)
        if is_given.all():
            raise DataError("The constraints follow from the conditions, so there are no axes.")
        given = design[:, is_given]
        inverse = np.linalg.pinv(given)
        of_table, of_design = inverse @ weighted, inverse @ design[:, ~is_given]
        if len(of_table):
            weighted -= given @ of_table
        basis, triangle = np.linalg.qr(design[:, ~is_given] - given @ of_design)
        left, values, axes = paired_tables.singular_triples(basis.T @ weighted, np.sqrt(total))
        if not len(values):
            raise DataError("The constraints explain nothing of the table, so there are no axes.")
        if len(is_given) >= n - 1:
            warn(
                f"The constraints fit the {n:,} rows exactly, whatever the table holds, so the "
                "axes are in effect unconstrained. Use fewer constraints.",
                KarhunenWarning,
            )
        k = kept_count(self.n_components, values**2)
        dtype = result_type(table.source.dtype)
        signs = paired_tables.signs_of(axes[:k], dtype)
        axes = axes[:k] * signs[:, None]
        slopes = np.empty((len(is_given), k))
        slopes[~is_given] = linalg.solve_triangular(triangle, left[:, :k] * (values[:k] * signs))
        slopes[is_given] = -of_design @ slopes[~is_given]
        state |= {
            "components_": axes.astype(dtype),
            "eigenvalues_": (values[:k] ** 2).astype(dtype),
            "explained_variance_ratio_": (values[:k] ** 2 / total).astype(dtype),
            "total_inertia_": total,
            "n_components_": k,
            "_spectrum": values**2,
            "_constraints": constraints,
            "_axes": axes,
            "_slopes": slopes,
            "_conditions": conditions,
            "_of_conditions": of_table if len(of_table) else None,
            "_stretch": self._row_length(total, n) / values[:k],
            "_dtype": dtype,
        }
        self._adopt(table, state)
        return self

    def transform(self, X: Any, Y: Any = None) -> Any:
        """Return the rows' scores; given Y, a pair of those and the scores that Y predicts."""
        table = self._table(X)
        dtype = output_type(table, self._dtype)
        rows = self._centred(table, is_new=True)[0]
        frame = None
        if Y is not None:
            frame = second_table(Y, table.row_labels(len(rows)), self._constraints.columns)
        scores = (self._partial_out(rows, frame) @ self._axes.T * self._stretch).astype(dtype)
        return scores if frame is None else (scores, self._fitted_scores(frame).astype(dtype))

    def fit_transform(self, X: Any, y: Any = None, **arguments: Any) -> Any:
        """Learn the axes and return the scores of the same rows."""
        self.fit(X, y, **arguments)
        return self.transform(X) if self._of_conditions is None else self.transform(X, y)[0]

    def _split_design(
        self, frame: pd.DataFrame
    ) -> tuple[pd.DataFrame, list[Hashable], Array | None]:
        """Return the conditions and then the constraints, the former's names, and the strata."""
        columns = list(frame.columns)
        names: list[Hashable] = []
        for name in as_names(self.conditions):
            names += split_names([name], columns) if isinstance(name, str) else [name]
        conditions = select_columns(names, columns)
        codes = None
        if self.strata is not None:
            if np.ndim(self.strata) == 0:
                labels = frame[select_columns([self.strata], columns)[0]]
                columns = [name for name in columns if name != labels.name]
            else:
                labels = align_rows(self.strata, frame.index, "strata")
            codes = pd.factorize(labels, use_na_sentinel=False)[0]
        if not (others := [name for name in columns if name not in conditions]):
            raise ParameterError("The conditions and strata take every column. Leave a constraint.")
        return frame[[*conditions, *others]], conditions, codes

    def _partial_out(self, rows: Array, frame: pd.DataFrame | None) -> Array:
        """Return recoded rows less what the conditions explain."""
        if self._of_conditions is None:
            return rows
        if frame is None:
            raise ParameterError(
                f"The scores are those left after {listing(self._conditions)}, and so need the "
                "second table too. Pass it: transform(X, Y)."
            )
        design = self._constraints.matrix(frame)[:, self._constraints.used]
        return np.asarray(rows - design[:, self._is_given] @ self._of_conditions)

    @property
    def _is_given(self) -> Array:
        return np.asarray(self._constraints.owners[self._constraints.used] < len(self._conditions))

    def _apply(self, X: Any) -> pd.DataFrame:
        """With conditions, a file of new rows has the second table's columns beside its own."""
        table = self._table(X)
        is_whole = self._of_conditions is not None and isinstance(X, pd.DataFrame)
        scores = self.transform(table, X)[0] if is_whole else self.transform(table)
        return by_component(on_host(scores), table.row_labels(len(scores)))

    def _fitted_scores(self, frame: pd.DataFrame) -> Array:
        matrix = self._constraints.matrix(frame)[:, self._constraints.used]
        return np.asarray(matrix @ self._slopes * self._stretch)

    def _study(self, data: Any, roles: Roles) -> Study:
        return paired_tables.paired_study(data, roles, self._method.needs)

    def _description(self, study: Study, title: str, methods: str, unit: Array) -> Description:
        """Return the tables and words, in vegan's scaling 2. `unit` turns loadings into scores."""
        constraints, total = self._constraints, self.total_inertia_
        frame, conditions, strata = self._split_design(study.y)
        k, names = self.n_components_, study.table.column_labels
        rows, weights = self._centred(study.table)
        rows = self._partial_out(rows, frame)
        masses, roots = weights / weights.sum(), np.sqrt(weights)
        matrix = constraints.matrix(frame)
        places, fitted = rows @ self._axes.T, self._fitted_scores(frame)
        scores, reach = places * self._stretch, np.einsum("ij,ij->i", rows, rows)
        rows *= roots[:, None]
        design = matrix[:, constraints.used] * roots[:, None]
        fit = _Fit(self, rows, roots, design, matrix * roots[:, None])
        loadings, eigenvalues = self._axes.T * np.sqrt(self._spectrum[:k]), self._spectrum
        spread = reciprocal(np.einsum("ij,ij->j", rows, rows))[:, None]
        agreement = np.diag(correlations_with(scores, fitted, masses))
        tables = {
            "eigenvalues": variance_table(eigenvalues, eigenvalues / total),
            "components": variance_table(eigenvalues[:k], eigenvalues[:k] / total),
            "column_coordinates": by_component(loadings * unit[:, None], names),
            "column_cos2": by_component(loadings**2 * spread, names),
            "column_contributions": by_component(self._axes.T**2, names),
            **point_tables("row", study.index, places, reach, masses),
            "row_coordinates": by_component(scores, study.index),
            "row_fitted_coordinates": by_component(fitted, study.index),
            "fitted_correlations": by_component(agreement[None], ["correlation"]),
            **_constraint_tables(fit, matrix, fitted, masses),
            **_residual_tables(fit, study, unit),
        }
        r2 = min(float(eigenvalues.sum()) / total, 1.0)
        statistics = {"total_inertia": total, "r2": r2}
        description = Description(title, methods, tables, statistics, masses=masses)
        description.methods += (
            f" The constraints were {listing(constraints.columns[len(conditions) :], 20)}. Scores "
            "are in scaling 2, and those of the rows come from the table itself (WA scores)."
        )
        after = ""
        if conditions:
            share = description.statistics["conditioned_r2"] = 1 - float(np.sum(rows**2)) / total
            effects = f"The effects of {listing(conditions, 20)}"
            description.methods += f" {effects} were partialled out first."
            after = f", beyond the {percent(share)} that {listing(conditions)} can"
        if categories := constraints.coding.columns:
            description.notes.append(f"Constraints taken as categories: {listing(categories)}.")
        inflation = tables["constraint_inflation"]["vif"]
        if len(inflated := inflation.index[inflation > _INFLATED]):
            description.notes.append(
                f"Nearly collinear, with variance inflation over {_INFLATED}: {listing(inflated)}. "
                "Their separate effects cannot be told apart."
            )
        _add_extra_rows(description, self, study)
        explained = f"The constraints explain {percent(r2)} of the variation in the table{after}."
        description.findings.append(explained)
        if fit.freedom > 0 and self.n_permutations:
            _add_tests(description, fit, fitted, strata)
        if design.shape[1] > 1:
            description.findings += _gradient_findings(tables, self._method.axis_names)
        description.n_axes = len(description.tables["eigenvalues"])
        return description


@dataclass(frozen=True)
class _Fit:
    """The training rows again. Matrices are weighted by the roots of the rows' weights."""

    model: Constrained
    table: Array
    roots: Array
    design: Array
    whole: Array
    """The design with every column of every constraint, those that follow from others too."""

    @property
    def freedom(self) -> int:
        return len(self.table) - 1 - int(self.design.shape[1])


def _constraint_tables(
    fit: _Fit, matrix: Array, fitted: Array, masses: Array
) -> dict[str, pd.DataFrame]:
    constraints = fit.model._constraints
    names, count = constraints.names, len(constraints.numbers)
    is_constraint = constraints.owners >= len(fit.model._conditions)
    correlations = correlations_with(fitted, matrix, masses)
    triangle = np.asarray(np.linalg.qr(fit.design, "r"))
    inflation = np.sum(np.linalg.inv(triangle) ** 2, axis=1) * np.sum(triangle**2, axis=0)
    coefficients = fit.model._slopes * fit.model._stretch
    tables = {
        "constraint_coordinates": by_component(correlations[:count], names[:count])[
            is_constraint[:count]
        ],
        "constraint_coefficients": by_component(coefficients, names[constraints.used]),
        "constraint_inflation": pd.DataFrame({"vif": inflation}, names[constraints.used]),
    }
    if is_constraint[count:].any():
        varies = (constraints.standardiser.gain[count:] > 0) & is_constraint[count:]
        members = (matrix[:, count:][:, varies] > 0) * masses[:, None]
        centres = members.T @ fitted / members.sum(axis=0)[:, None]
        tables["constraint_centroids"] = by_component(centres, names[count:][varies])
    return tables


def _residual_tables(fit: _Fit, study: Study, unit: Array) -> dict[str, pd.DataFrame]:
    """Return the tables of a PCA of what the constraints leave, in vegan's scaling 2."""
    total, basis = fit.model.total_inertia_, np.linalg.qr(fit.design)[0]
    residuals = as_table(fit.table - basis @ (basis.T @ fit.table))
    settings = options_of(PCA(center=False, ddof=0), residuals).settings
    whole = whole_spectrum(residuals.source, settings)
    values = whole.deviations[: max(fit.freedom, 0)] ** 2 * study.n_rows
    if not len(values := values[values > 1e-24 * total]):
        return {}
    axes, lengths = whole.axes[: len(values)][:_RESIDUAL_AXES], np.sqrt(values[:_RESIDUAL_AXES])
    scores = residuals.dense() @ axes.T / lengths * fit.model._row_length(total, study.n_rows)
    labels = [f"RES{number}" for number in range(1, len(values) + 1)]
    columns = pd.DataFrame(axes.T * lengths * unit[:, None], study.table.column_labels)
    rows = pd.DataFrame(scores / fit.roots[:, None], study.index)
    return {
        "residual_eigenvalues": variance_table(values, values / total).set_axis(labels),
        "row_residual_coordinates": rows.set_axis(labels[: len(axes)], axis=1),
        "column_residual_coordinates": columns.set_axis(labels[: len(axes)], axis=1),
    }


def _add_extra_rows(description: Description, model: Constrained, study: Study) -> None:
    if (extra := study.extra_rows) is None:
        return
    if model._conditions and (study.extra_y is None or study.extra_y.isna().any(axis=None)):
        description.notes.append("The supplementary rows lack conditions, and so were not placed.")
        return
    rows = model._partial_out(model._centred(extra, is_new=True)[0], study.extra_y)
    places, reach = rows @ model._axes.T, np.einsum("ij,ij->i", rows, rows)
    description.tables |= point_tables("supplementary_row", extra.index, places, reach)
    description.tables["supplementary_row_coordinates"] *= model._stretch
    fitted = np.full(places.shape, np.nan)
    if study.extra_y is not None and (known := study.extra_y.notna().all(axis=1).to_numpy()).any():
        try:
            fitted[known] = model._fitted_scores(study.extra_y[known])
        except DataError as error:
            description.notes.append(f"The supplementary rows have no fitted scores. {error}")
        else:
            table = by_component(fitted, extra.index)
            description.tables["supplementary_row_fitted_coordinates"] = table


def _add_tests(description: Description, fit: _Fit, fitted: Array, strata: Array | None) -> None:
    model, total = fit.model, float(np.sum(fit.table**2))
    count, seed = model.n_permutations, check.seed(model.random_state)
    table, constant = compact(fit.table), fit.roots[:, None]
    noise = max(total - float(model._spectrum.sum()), 0.0) / fit.freedom

    def test(given: Array, tested: Array, is_axis: bool = False) -> dict[str, float]:
        if not tested.shape[1]:
            return {"df": 0, "inertia": 0, "pseudo_f": np.nan, "p_value": np.nan}
        basis = np.linalg.qr(np.c_[constant, given])[0]
        inertia, p = f_test(table, fit.roots, basis, tested, is_axis, count, seed, strata)
        freedom = 1 if is_axis else tested.shape[1]
        ratio = inertia / freedom / noise if noise > 1e-15 * total else np.inf
        return {"df": freedom, "inertia": inertia, "pseudo_f": ratio, "p_value": p}

    given, constraining = fit.design[:, model._is_given], fit.design[:, ~model._is_given]
    overall = test(given, constraining)
    tests = {"all constraints": overall}
    description.statistics |= {name: overall[name] for name in ("pseudo_f", "p_value")}
    within = "" if strata is None else f", within {plural(strata.max() + 1, 'stratum', 'strata')}"
    permutations = plural(count, "permutation")
    description.methods += f" Significance was tested with {permutations} of the rows{within}."
    ratio, p = overall["pseudo_f"], overall["p_value"]
    evidence = f"pseudo-F {ratio:.3g}, p = {p:.3g} in {permutations}"
    description.findings.append(f"That is {against_chance(p)} ({evidence}).")
    rank, axes = fit.design.shape[1], min(model.n_components_, _TESTED_AXES)
    if count * len(table) * rank * (table.shape[1] + 10 * rank) * (axes + 1) > _TEST_WORK:
        description.notes.append(
            "Single axes and constraints were not tested, which would take long at this size. "
            f"Lower {parameter('n_permutations')} to have them tested."
        )
    else:
        # Each axis is tested given the earlier ones (Legendre, Oksanen and ter Braak 2011).
        basis = np.linalg.qr(np.c_[given, constraining])[0]
        free = basis[:, given.shape[1] :]
        turned = free @ np.linalg.qr(free.T @ (fitted * constant), mode="complete")[0]
        worst = 0.0
        for j, name in enumerate(component_names(axes)):
            tests[name] = test(np.c_[given, turned[:, :j]], turned[:, j:], is_axis=True)
            worst = tests[name]["p_value"] = max(worst, tests[name]["p_value"])
        names = pd.Index(model._constraints.columns, tupleize_cols=False)
        first = len(model._conditions)
        alone = [test(*_given_the_others(fit, basis, j)) for j in range(first, len(names))]
        description.tables["constraint_tests"] = pd.DataFrame(alone, names[first:])
        if len(alone) > 1 and p <= LEVEL:
            description.findings.append(_passing_sentence(description.tables["constraint_tests"]))
    description.tables["permutation_tests"] = pd.DataFrame(tests.values(), list(tests))


def _passing_sentence(tests: pd.DataFrame) -> str:
    """Say which constraints explain something that the others do not."""
    passed = tests[tests["p_value"] <= LEVEL]
    passed = passed.sort_values(["p_value", "inertia"], ascending=[True, False])
    if passed.empty:
        return "No single constraint adds to the others at the 5% level: their effects overlap."
    named = listed([f"{quoted(x)} (p = {p:.3g})" for x, p in passed["p_value"].items()], 8)
    sentence = f"Given the others, the constraints that pass their own tests are {named}."
    failed = tests.index.difference(passed.index, sort=False)
    return f"{sentence} Not shown to add anything: {listing(failed)}." if len(failed) else sentence


def _given_the_others(fit: _Fit, basis: Array, constraint: int) -> tuple[Array, Array]:
    """Split the model's basis into all that the other constraints span, and what this one adds.

    A level that two factors share then belongs to neither, whichever comes first.
    """
    others = basis.T @ fit.whole[:, fit.model._constraints.owners != constraint]
    if not others.size:
        return basis[:, :0], basis
    left, sizes, _ = np.linalg.svd(others)
    rank = int(np.sum(sizes > _ALIASED * sizes[0]))
    return basis @ left[:, :rank], basis @ left[:, rank:]


def _gradient_findings(tables: dict[str, pd.DataFrame], say: AxisNames) -> list[str]:
    """Say which constraint each of the first axes follows, unless the axis has failed its test."""
    sentences = []
    tests = tables.get("permutation_tests", pd.DataFrame({"p_value": []}))["p_value"]
    for axis, correlations in tables["constraint_coordinates"].iloc[:, :2].items():
        is_real = not tests.reindex(["all constraints", axis]).gt(LEVEL).any()
        if is_real and correlations.abs().max() >= 0.5:
            name = correlations.abs().idxmax()
            sentences.append(
                f"Among the numeric constraints, {say(axis)} follows {quoted(name)} most closely "
                f"(correlation {correlations[name]:.2f})."
            )
    return sentences
