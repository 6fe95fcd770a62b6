"""Principal component analysis."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from karhunen._linalg.blanks.filler import Filler
from karhunen._linalg.fitted.call_scores import scores_of_calls, suits_calls
from karhunen._linalg.fitted.gaussian import Gaussian
from karhunen._linalg.fitted.projection import (
    after_preparing,
    copy_rows,
    project,
    project_few,
    reconstruct,
)
from karhunen._linalg.fitted.residuals import Plane
from karhunen._linalg.routes import streams
from karhunen._linalg.routes.decomposition import Decomposition, FitInfo
from karhunen._linalg.routes.streams import StreamState
from karhunen._linalg.summaries.mean_filled import with_fill
from karhunen._linalg.summaries.scatter_root import ScatterRoot
from karhunen._messages import collected_warnings, listing, parameter, warn
from karhunen._models.base.estimator import LinearMap, Transformer
from karhunen._models.base.method import GENERAL, ROTATED, WINDOWS, Command, Flag, Method
from karhunen._models.base.parameters import flag, number
from karhunen._models.pca import fitting
from karhunen._models.pca.lacking_genes import LackingGenes
from karhunen._models.pca.orientation import orient_axes
from karhunen._models.pca.pca_tables import Fit, describe
from karhunen._models.pca.shrinkage import FEWEST_VARIANTS, Shrinkage
from karhunen._results.description import Description
from karhunen._results.supplementary_columns import correlations_with
from karhunen._roles.matrices import matrix_notes, matrix_table
from karhunen._roles.study import Roles, Study
from karhunen._sources.arrays import (
    Array,
    Centre,
    DType,
    double,
    real_type,
    reciprocal,
    result_type,
)
from karhunen._sources.device import device_of, on_host
from karhunen._sources.integers import is_long_double
from karhunen._stored import stored
from karhunen._tables.frames import is_arrow_stream
from karhunen._tables.preprocessing.recipe import names_after
from karhunen._tables.preprocessing.steps import Step, Steps, with_conditions
from karhunen._tables.table import Table, is_stream
from karhunen.errors import DataError, KarhunenWarning, ParameterError


@stored("PCA", _decomposition="_fitted")
class PCA(Transformer):
    """Principal component analysis of data in any storage, to a checked accuracy.

    Parameters
    ----------
    n_components : int, float, "mle" or None
        A number of components, a share of the variance to exceed, Minka's choice, or all.
    scale : bool, "pareto" or "binomial"
        Divide each column by its standard deviation (its root mean square if not centred).
        "pareto" divides by the root of that, and "binomial" genotypes by √(2f(1 - f)).
    center : bool
        Subtract each column's mean.
    whiten : bool
        Give scores of variance one. A component without variance gives zeros.
    ddof : float
        Variances divide by n - ddof. Zero gives FactoMineR's numbers.
    svd_solver : str
        A solver by name. "auto" takes the cheapest route that is accurate enough.
        The others are "covariance_eigh", "gram", "full", "lanczos" (or "arpack"), "randomized",
        "power" and "nipals".
    missing : None, "raise", "impute", "impute_cv" or "mean"
        "impute" estimates NaN cells by regularised iterative PCA, from the components that are
        kept; "impute_cv" from as many as best predict known cells that it hides. None raises,
        except with svd_solver="nipals", whose regressions skip them. "mean" fits with blanks at
        their columns' means, in any storage, and scores each row from the cells that it has.
    column_weights : array or mapping
        Multiplies each column's variance. Columns that a mapping leaves out have weight one.
    rotation : None, "varimax", "quartimax", "promax" or "oblimin"
        Rotate the components towards simple structure.
        The attributes and the scores are then the rotated ones.
    kaiser_normalization : bool
        Let every variable count equally in the rotation.
    forgetting_factor : float
        Each new row multiplies the weight of all earlier rows by this, so the model follows
        about the last 1 / (1 - forgetting_factor) rows.
    reorthogonalize : bool
        Keep NIPALS's components orthogonal despite blanks. False gives the textbook algorithm.
    tol : float
        The relative error allowed in an eigenvalue. Zero means 1e-6, or 1e-3 for float32.
    random_state : int, generator or None
        Seeds the iterative solvers.
    n_oversamples, iterated_power : int
        The randomized solver's spare vectors (8 or more), and its least number of iterations.
    copy, power_iteration_normalizer
        Accepted for scikit-learn's sake. The input is never changed.
    preprocess : list of str or None
        Steps that each row goes through first, in order, such as cpm,log1p,top:500 or snv.
        They are saved with the model, whose attributes are those of the columns that they give.
    clip : float or None
        With scale=True, hold each standardised value within so much of zero, as scanpy does.
    normalize : bool
        Give each row's scores length one, for a search by cosine. `inverse_transform` cannot
        undo that.
    orient : mapping or None
        Make an axis rise with a column, as in PC1=income; a bare name stands for the first axis.
        In Python, `{"PC1": "income"}`. In an analysis the column may be a supplementary one.

    Attributes
    ----------
    components_ : array of shape (k, p)
        The axes, as unit rows whose largest entry is positive.
    loadings_ : array of shape (p, k)
        The axes as columns, times their standard deviations. With scale=True, correlations.
    explained_variance_, explained_variance_ratio_, singular_values_ : arrays of shape (k,)
    mean_, scale_ : arrays of shape (p,)
    noise_variance_ : float
        The mean of the eigenvalues left out.
    rotation_matrix_, factor_correlation_ : arrays of shape (k, k)
        With a rotation: what multiplies the unrotated loadings, and the scores' correlations.
    fit_info_ : FitInfo
        The solver that ran, why, its passes over the data and its error.
    n_components_, n_samples_, n_samples_seen_, n_features_in_, feature_names_in_

    Notes
    -----
    With `missing="impute"`, each blank gets its expected value given the rest of its row, and the
    model is refitted until they settle. The fit holds a float64 copy of the table, and new rows are
    completed in the same way. If `n_components` is not a number below the rank, the estimates use
    the components that stand above the noise. With "impute_cv", estimates that run far beyond a
    loosely predicted column are held to its usual range.

    A rotation keeps the best of several starts. After an oblique one, each variance is the sum of
    pattern times structure, so that they add up to the unrotated total.

    Examples
    --------
    >>> import karhunen as kh
    >>> pca = kh.PCA(1).fit([[1, 1], [1, 2], [4, 4], [5, 4]])
    >>> pca.explained_variance_.round(4), pca.components_.round(4)
    (array([6.3333]), array([[0.8137, 0.5812]]))
    """

    _method = Method(
        command=Command(
            "pca",
            question="What are the main patterns in my measurements?",
            is_common=True,
            main=["rotation"],
            flags=[
                Flag(
                    "n_components",
                    help="How many components, or a share of the variance. By default, as "
                    "recommended.",
                ),
                "scale",
                Flag("ddof", reads="int"),
                "svd_solver",
                "rotation",
                Flag("orient", reads="by_axis"),
            ],
            defaults={"scale": True},
            prints={
                "eigenvalue_intervals": "Eigenvalues, with 95% intervals",
                "column_coordinates": "Loadings (axes times their standard deviations)",
                "axes": "Axes (unit vectors, as in R's prcomp)",
                "factor_tests": "Tests",
                "reliability": "Reliability of each component's items (- marks reversed ones)",
                "quantile_groups": "Quantile groups of the first axis",
                "window_eigenvalues": "Eigenvalues of each window",
                "group_tests": "PERMANOVA",
                "pairwise_tests": "Each two groups, with Holm's correction",
                "arrow_tests": "Supplementary numbers on the map",
            },
            reads="resampled",
        ),
        tags=("sparse", "float32"),
        takes_conditions=True,
        figures=(*WINDOWS, *ROTATED, *GENERAL),
    )
    components_: Any
    loadings_: Any
    mean_: Any
    scale_: Any
    explained_variance_ratio_: Any
    n_samples_: int
    fit_info_: FitInfo
    explained_variance_: Any
    singular_values_: Any
    noise_variance_: float
    rotation_matrix_: Any
    factor_correlation_: Any
    _decomposition: Decomposition
    _options: fitting.Options
    _filler: Filler | None
    _like: Any
    _shrinkage: Shrinkage | None = None
    normalize: bool = False
    _running: StreamState | None
    clip: float | None = None
    _quantile_cuts: Array | None = None
    """The first axis's bounds between the groups of an analysis."""
    # scikit-learn's PCA takes no weights, so those that a pipeline routes pass by unless requested.
    __metadata_request__fit: ClassVar = {"sample_weight": False}
    __metadata_request__partial_fit: ClassVar = {"sample_weight": False}

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        scale: bool | str = False,
        center: bool = True,
        whiten: bool = False,
        ddof: float = 1,
        svd_solver: str = "auto",
        missing: str | None = None,
        column_weights: Any = None,
        rotation: str | None = None,
        kaiser_normalization: bool = True,
        forgetting_factor: float = 1.0,
        reorthogonalize: bool = True,
        tol: float = 0.0,
        random_state: Any = 0,
        n_oversamples: int = 10,
        iterated_power: int | str = "auto",
        power_iteration_normalizer: str = "auto",
        copy: bool = True,
        preprocess: Sequence[str] | None = None,
        clip: float | None = None,
        normalize: bool = False,
        orient: Mapping[Any, Any] | None = None,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.center = center
        self.whiten = whiten
        self.ddof = ddof
        self.svd_solver = svd_solver
        self.missing = missing
        self.column_weights = column_weights
        self.rotation = rotation
        self.kaiser_normalization = kaiser_normalization
        self.forgetting_factor = forgetting_factor
        self.reorthogonalize = reorthogonalize
        self.tol = tol
        self.random_state = random_state
        self.n_oversamples = n_oversamples
        self.iterated_power = iterated_power
        self.power_iteration_normalizer = power_iteration_normalizer
        self.copy = copy
        self.preprocess = preprocess
        self.clip = clip
        self.normalize = normalize
        self.orient = orient

    def _asked_steps(self) -> Steps:
        """Return the steps of `preprocess`, followed by any `clip`."""
        if self.clip is None:
            return super()._asked_steps()
        if not (number("clip", self.clip) and self.scale is True and self.center):
            raise ParameterError(
                f"clip must be above 0, and needs {parameter('scale', True)} and "
                f"{parameter('center', True)}."
            )
        return (*super()._asked_steps(), Step("clip", float(self.clip)))

    def _steps_for(self, table: Table) -> Steps:
        steps = self._asked_steps()
        return steps if table.conditions is None else with_conditions(steps)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan |= self.missing is None and self.svd_solver == "nipals"
        return tags

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        conditions: Any = None,
        protect: Any = None,
    ) -> Self:
        """Learn the model. A weight counts repeats of its row.

        `X` is an array, a frame, a sparse matrix, a Dask collection, a GPU array, an HDF5 or Zarr
        array, `kh.scan(path)`, or an iterator of blocks of rows.

        The effects of `conditions`, such as a batch, are regressed out first, and those of
        `protect` stay. Each is a frame or a column with a value for each row, or names columns of
        `X`; `protect` may also name some columns of the frame of conditions.

        A Series of weights is matched to the rows by label. A list of images is read as blocks of
        rows, with a warning: flatten them, or pass `iter(X)` if they are blocks. A matrix of
        covariances, correlations or distances is read as rows, with a warning.
        """
        self._fit_rows(self._with_conditions(X, conditions, protect), sample_weight)
        return self

    def _fit_rows(self, X: Any, sample_weight: Any) -> Array | None:
        """Learn the model. Return the rows' plain scores, if the fit found them on its way."""
        stream, filler, shrinkage, scores = None, None, None, None
        if is_stream(X):
            for batch, weights in self._training_batches(X, sample_weight):
                if stream is None:
                    table, options = batch, fitting.options_of(self, batch)
                stream = fitting.add_batch(stream, batch, weights, options)
            assert stream is not None
            fitted = streams.solve(stream, options.settings)
        else:
            table, weights = self._training(X, sample_weight)
            options = fitting.options_of(self, table)
            fitted, filler, scores = fitting.fit_table(table, weights, options)
            if options.has_genotypes and fitted.moments.varies.sum() >= FEWEST_VARIANTS:
                shrinkage = Shrinkage.of(table.weighted(weights).source, fitted)
        state = fitting.attributes_of(fitted, options, device_of(table.like), table.columns)
        if self.orient is not None:
            state, scores = state | orient_axes(state, self.orient, table.column_labels, {}), None
        state |= {
            "_quantile_cuts": None,
            "n_samples_": fitted.moments.n_rows,
            "_like": table.like,
            "_options": options,
            "_filler": filler,
            "_running": stream,
            "_shrinkage": shrinkage,
        }
        self._adopt(table, state)
        return scores

    def fit_matrix(self, matrix: Any, n_samples: int) -> Self:
        """Learn the axes from the correlations or covariances of so many rows.

        The matrix is whole, or one triangle with or without a diagonal of ones. With `scale=True`
        covariances become correlations. The model knows no means, and so cannot score rows.

        If rounding has left a slightly negative eigenvalue, it is taken as zero, with a warning.
        """
        return self._fit_stand_ins(*self._stand_in_rows(matrix, n_samples))

    def _stand_in_rows(self, matrix: Any, n_samples: Any) -> tuple[Table, Array]:
        """Return rows, and their weights, that have this matrix of correlations or covariances."""
        table, n = self._training_matrix(matrix, n_samples)
        options = fitting.options_of(self, table)
        if options.forgetting != 1:
            raise ParameterError("A matrix has no earlier rows to forget. Leave forgetting_factor.")
        return fitting.stand_ins(table, n, options.settings.ddof)

    def _fit_stand_ins(self, rows: Table, weights: Array) -> Self:
        self.fit(rows, sample_weight=weights)
        self.n_samples_ = round(weights.sum())
        self._schema = replace(self._schema, knows_means=False)
        return self

    def _matrix_study(self, data: Any, roles: Roles) -> Study:
        with collected_warnings() as warnings:
            rows, weights = self._stand_in_rows(matrix_table(data, roles), roles.n_samples)
        n = round(weights.sum())
        notes = (*matrix_notes(data, n), *warnings)
        return Study(rows, len(weights), weights=weights, notes=notes, n_samples=n)

    def _fit_study(self, study: Study) -> None:
        orient, self.orient = self.orient, None  # It may name a supplementary column.
        try:
            if study.n_samples is None or study.weights is None:
                super()._fit_study(study)
            else:
                self._fit_stand_ins(study.table, study.weights)
        finally:
            self.orient = orient
        if orient is not None:

            def ties(column: pd.Series) -> Array:
                is_known, values = column.notna().to_numpy(), column.dropna().to_numpy()[:, None]
                scores, masses = on_host(self._scores(study.table)), study.masses[is_known]
                return np.asarray(
                    correlations_with(scores[is_known], values, masses / masses.sum())[0]
                )

            others = {name: partial(ties, x) for name, x in study.extra_numbers.items()}
            vars(self).update(orient_axes(vars(self), orient, study.table.column_labels, others))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows. The answer is that of all rows so far, found when next read.

        A rejected batch changes nothing, and the first may have fewer rows than there are
        components. If the p x p matrix does not fit in memory, a sketch of the 2k + 32 strongest
        directions takes over. `fit_info_.solver` is then "sketch", and `fit_info_.error` bounds its
        error.
        """
        self._check_batchwise()
        is_first = not self.__sklearn_is_fitted__()
        before = None if is_first else self._stream_state()
        if not is_first:
            self._schema.check_same_steps(self._asked_steps())
            if sample_weight is None and is_arrow_stream(X):  # Then any order of rows will do.
                X = self._schema.prepare(self._matched(X))
        rows = X if is_first else self._table(X)
        table, weights = self._training(rows, sample_weight, judged=False)
        named = table if is_first else Table(table.source, self._schema.columns)
        options = fitting.options_of(self, named)
        if (options.settings.count or 0) > table.source.n_columns:
            raise ParameterError(
                f"{parameter('n_components', self.n_components)} is more than the data's "
                f"{table.source.n_columns:,} columns. Ask for fewer."
            )
        state = fitting.add_batch(before, table, weights, options)
        if is_first:
            self._adopt(table, {})
        self._options, self._like = options, table.like
        return self._continue_from(state)

    def merge(self, other: "PCA") -> Self:
        """Add the rows that another model has seen, as if by `partial_fit`. It is not changed."""
        if not isinstance(other, PCA):
            raise ParameterError(
                f"Only a PCA can be merged into a PCA, not {type(other).__name__}."
            )
        self._check_fitted()
        other._check_fitted()
        if other.n_features_in_ != self.n_features_in_:
            raise DataError(
                f"One model has {self.n_features_in_:,} columns and the other has "
                f"{other.n_features_in_:,}. Fit both on the same columns."
            )
        schema, order, is_swapped = self._schema.merge(other._schema)
        theirs = (
            other._stream_state()
            if order is None
            else streams.reordered(other._stream_state(), order)
        )
        if is_swapped is not None and is_swapped.any():  # A count of the other allele is 2 - x.
            theirs = streams.reflected(theirs, is_swapped, 2)
        state = streams.merge(self._stream_state(), theirs, self._options.settings)
        self._schema = schema
        return self._continue_from(state)

    @property
    def n_samples_seen_(self) -> int:
        """`n_samples_`, by the name that scikit-learn's `IncrementalPCA` gives it."""
        return self.n_samples_

    def _describe(self, study: Study, looks_again: bool = True) -> Description:
        """Return the tables and words. With `looks_again`, outliers get a robust second look."""

        def scores(table: Table) -> Array:
            result = on_host(self._scores(table))
            if self._options.has_genotypes and (is_blank := np.isnan(result).any(axis=1)).any():
                raise DataError(
                    f"{listing(table.row_labels(len(result))[is_blank])} cannot be placed, for "
                    "want of calls. Leave such samples out, as with plink2 --mind."
                )
            return np.asarray(result * self._score_deviations if self._whitens else result)

        table, decomposition = study.table, self._decomposition
        attributes = {name: on_host(x) for name, x in vars(self).items() if name in fitting.ARRAYS}
        fit = Fit(decomposition, self._options, self._filler, attributes, scores)
        # A fit never meets the blanks in rows of no weight.
        has_blanks = self._filler is not None or study.blank is not None
        is_estimated = has_blanks and not self._options.settings.fills_mean
        completed = table.with_values(self._filled(table)) if is_estimated else table
        if self._options.settings.fills_mean:
            fit = replace(fit, filler=self._blank_filler())
            if table.source.calls is None:  # Those are filled as they are multiplied.
                mean = decomposition.moments.centre.value
                completed = replace(table, source=with_fill(table.source, mean))
        description = describe(fit, study, completed, looks_again)
        return description if self._schema.knows_means else fitting.without_rows(description)

    def _stream_state(self) -> StreamState:
        """Return the summary to which further rows can be added."""
        if self._schema.conditions is not None:
            raise ParameterError(
                "A fit with conditions needs all its rows at once, and takes no more."
            )
        if self._running is None and (self._filler is not None or self._decomposition.is_filled):
            raise DataError(
                "A model whose rows had blanks cannot be merged or continued, as further rows "
                "would change what stands in them. Fit all the rows at once, or impute the blanks "
                "first."
            )
        return self._running or streams.resume(self._decomposition, self._options.settings)

    def _continue_from(self, state: StreamState) -> Self:
        """Adopt a summary of batches, and forget the solution until it is next asked for."""
        for name in fitting.SOLVED:
            self.__dict__.pop(name, None)
        self._running, self.n_samples_ = state, state.n_rows
        self._filler = self._shrinkage = self._quantile_cuts = None
        return self

    def _saved_state(self) -> dict[str, Any]:
        """Return the attributes for a model file, with any rows mixed beyond recovery."""
        if self._running is not None:
            with suppress(NotFittedError):  # While the rows are there, that is cheaper.
                self._get_solving("_decomposition")
            # Here too, so that this model and a loaded one go on alike to the last bit.
            self._running = streams.without_rows(self._running, self._options.settings)
        state = super()._saved_state()
        if (fitted := state.get("_decomposition")) and isinstance(fitted.summary, ScatterRoot):
            state["_decomposition"] = replace(fitted, summary=fitted.summary.triangular())
        return state

    def _get_solving(self, name: str) -> Any:
        """Return an attribute, after solving for the batches so far if it needs that."""
        state = self.__dict__.get("_running")
        if name in fitting.SOLVED and state is not None and "_decomposition" not in self.__dict__:
            try:
                fitted = streams.solve(state, self._options.settings)
            except (DataError, ParameterError) as error:
                raise NotFittedError(f"The batches so far are not enough. {error}") from None
            device = device_of(self._like)
            names = names_after(self._schema.steps, self._schema.columns)
            solved = fitting.attributes_of(fitted, self._options, device, names)
            if self.orient is not None:
                solved |= orient_axes(solved, self.orient, names or range(len(fitted.scale)), {})
            self.__dict__.update(solved)
        return object.__getattribute__(self, name)

    locals()["__getattr__"] = (
        _get_solving  # Out of sight of type checkers, which would allow any name.
    )

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        conditions: Any = None,
        protect: Any = None,
    ) -> Any:
        """Learn the model and return the scores of the same rows."""
        X = self._with_conditions(X, conditions, protect)
        table = None if is_stream(X) else self._training(X, sample_weight)[0]
        if table is None and iter(X) is X:
            raise DataError(
                "An iterator can be read only once, and fit_transform needs two passes. "
                "Call fit, and then transform with a new iterator."
            )
        if table is None or type(self).fit is not PCA.fit:
            self._fit_for(X, y, sample_weight, table)
        elif (scores := self._fit_rows(table, sample_weight)) is not None and not self.rotation:
            if self._whitens:
                scores *= reciprocal(self._score_deviations)
            return self._normalise(scores)
        return self._normalise(self._scores(table or X))

    # What a fitted model does with rows

    def transform(self, X: Any, *, conditions: Any = None) -> Any:
        """Return the scores of rows. Those of a Dask collection are lazy.

        After a fit with conditions, the rows need theirs: as columns of `X`, or given apart.
        """
        if lacking := self._lacking_genes(X, conditions):
            return lacking.scores(lacking.table)
        return self._normalise(self._scores(self._table_given(X, conditions)))

    @property
    def _adds_columns(self) -> bool:
        return self._quantile_cuts is not None

    def _further_columns(self, table: Table, scores: Array) -> dict[str, Array]:
        assert self._quantile_cuts is not None
        return {"quantile": 1 + np.searchsorted(self._quantile_cuts, scores[:, 0])}

    def _lacking_genes(self, X: Any, conditions: Any = None) -> LackingGenes | None:
        self._check_fitted()
        return None if type(X) is np.ndarray else LackingGenes.find(self, X, conditions)

    def _normalise(self, scores: Any) -> Any:
        """Give each row of scores length one, if `normalize` asks for that."""
        if not self.normalize:
            return scores
        lengths = (abs(scores) ** 2).sum(1)[:, None] ** 0.5
        return scores / (lengths + (lengths == 0))

    def _scores(self, X: Any) -> Any:
        """Return the rows' projections. For genotypes not in the fit, undo their shrinkage too."""
        if self._shrinkage is None or is_stream(X):
            return self._project(X)
        scores = self._project(table := self._table(X))
        is_new = table.in_kind(self._shrinkage.is_new(table.source))
        gains = self._stretch() - np.eye(self.n_components_)
        return scores + is_new * (scores @ table.in_kind(gains.astype(self._result_type(table))))

    def _stretch(self) -> Array:
        """Return what multiplies the projection of a row that was not in the fit."""
        assert self._shrinkage is not None
        return self._shrinkage.stretch(self._decomposition.axes, self._score_weights())

    def _project(self, X: Any) -> Any:
        """Return the projections of rows on the axes, by the cheapest way that suits them."""
        is_plain = not self._schema.changes_cells
        if is_plain and (scores := self._quick_scores(X)) is not None:
            return scores
        if is_stream(X):
            parts = [self._scores(table) for table in self._batches(X)]
            return device_of(parts[0]).xp.concat(parts)
        table = self._table(X)
        fitted, options, source = self._decomposition, self._options, table.source
        is_unwrapped = source.storage == "memory" and not (is_plain and type(X) is np.ndarray)
        if is_unwrapped and (scores := self._quick_scores(source.collect().values)) is not None:
            return scores
        weights, gain = self._score_weights(), self._gain()
        is_by_known = options.settings.fills_mean and not options.shrinks_blanks
        if is_by_known and source.calls and suits_calls(source.calls, len(fitted.axes)):
            scores = scores_of_calls(source.calls, self._centre().value, gain, fitted.axes)
            if (is_thin := np.isnan(scores[:, 0])).any():
                rows = listing(table.row_labels(len(scores))[is_thin])
                warn(
                    f"Too few cells are known to place {rows}, whose scores are blank.",
                    KarhunenWarning,
                )
            return (scores @ (fitted.axes @ weights)).astype(self._result_type(table))
        prepare = self._blank_filler().stand_in if options.allows_blanks else None
        centre, factors = self._centre(), gain if (gain != 1).any() else None
        with table.naming_cells():
            dtype = self._result_type(table)
            scores = project(source, centre, fitted.spread, weights, dtype, prepare, factors)
        return table.in_kind(scores)

    def _score_weights(self) -> Array:
        """Return the p x k matrix that turns standardised rows into scores."""
        weights, options = on_host(self.components_).conj().T, self._options
        if options.rotation or not (self._filler is None or options.reorthogonalize):
            weights = np.linalg.pinv(self._axes())
        return weights * reciprocal(self._score_deviations) if self._whitens else weights

    def as_affine(self) -> tuple[Array, Array]:
        """Return `W` and `b` such that `X @ W + b` is `transform(X)`, for rows without blanks.

        After a fit of genotypes it is the map for new samples, with their correction for shrinkage.
        """
        if self.normalize:
            raise ParameterError(
                "Scores of length one are not linear. Set normalize=False, and divide each row "
                "of X @ W + b by its length."
            )
        matrix, offset = super().as_affine()
        dtype = matrix.dtype if self._schema.steps else self._decomposition.dtype
        return matrix.astype(dtype), offset.astype(dtype)

    def _linear_map(self) -> LinearMap:
        matrix = self._score_weights() * self._gain()[:, None]
        matrix = matrix if self._shrinkage is None else matrix @ self._stretch()
        return matrix, -self._centre().value @ matrix

    def _quick_scores(self, X: Any) -> Array | None:
        """Score a modest array of ordinary rows with little overhead; else return None."""
        if type(X) is not np.ndarray or "_decomposition" not in self.__dict__:
            return None
        fitted, options = self._decomposition, self._options
        if not (self._filler is None and self._like is None and not options.rotation):
            return None
        is_scaled = options.settings.scale or options.settings.column_weights is not None
        gain = fitted.importance / self.scale_ if is_scaled else None
        centre = Centre(self.mean_, fitted.lost_mean)
        scores = project_few(X, centre, fitted.spread, self.components_.conj().T, gain)
        if scores is None or not self._whitens:
            return scores
        with np.errstate(over="ignore"):
            scores *= reciprocal(self._score_deviations)
        return scores if np.isfinite(scores).all() else None

    def inverse_transform(self, X: Any) -> Any:
        """Return the rows, in the data's units, that have these scores."""
        table = self._score_table(X)
        matrix = self._axes() * reciprocal(self._gain())
        if self._whitens:
            matrix *= self._score_deviations[:, None]
        with table.naming_cells():
            rows = reconstruct(table.source, matrix, self._centre().value, self._result_type(table))
        return self._restored(table.in_kind(rows))

    def impute(self, X: Any) -> Any:
        """Return the rows with their NaN cells estimated. A frame comes back as a pandas frame."""
        return self._imputed(X, self._filled)

    def _filled(self, table: Table) -> Any:
        """Return prepared rows with their blanks estimated."""
        source, fill = table.source, after_preparing(self._blank_filler().completed, copy_rows)
        with table.naming_cells():
            dtype = source.dtype if is_long_double(source.dtype) else result_type(source.dtype)
            return source.map_rows(fill, source.n_columns, dtype)

    def get_covariance(self) -> Any:
        """Return the covariance matrix of the probabilistic model, in the data's units."""
        return self._as_attribute(self._gaussian().covariance())

    def get_precision(self) -> Any:
        """Return the inverse of `get_covariance()`."""
        return self._as_attribute(self._gaussian().precision())

    def score_samples(self, X: Any) -> Any:
        """Return each row's log-likelihood under the probabilistic model."""
        table, gaussian = self._table(X), self._gaussian()
        gaussian.check_invertible()
        with table.naming_cells():
            dtype = real_type(self._result_type(table))
            prepare = self._blank_filler().completed if self._options.allows_blanks else None
            densities = table.source.map_rows(
                after_preparing(prepare, gaussian.log_density), 1, dtype
            )
        return table.in_kind(densities[:, 0])

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log-likelihood of the rows."""
        return float(np.mean(on_host(self.score_samples(X)), dtype=float))

    # These read the public attributes, so that a user who flips an axis gets flipped scores.

    def _axes(self) -> Array:
        return on_host(self.components_).astype(double(self._decomposition.dtype), copy=False)

    def _gain(self) -> Array:
        return np.asarray(self._decomposition.importance / on_host(self.scale_))

    def _centre(self) -> Centre:
        lost = self._decomposition.lost_mean
        return Centre(on_host(self.mean_).astype(lost.dtype), lost)

    @property
    def _whitens(self) -> bool:
        """As in scikit-learn, `whiten` may be changed after the fit."""
        return flag("whiten", self.whiten)

    @property
    def _score_deviations(self) -> Array:
        if self._options.rotation:
            return np.asarray(np.hypot.reduce(on_host(self.loadings_), axis=0, dtype=float))
        return np.asarray(self._decomposition.deviations * ~self._decomposition.is_null)

    def _result_type(self, table: Table) -> DType:
        dtype, given = self._decomposition.dtype, result_type(table.source.dtype)
        if given.kind == "c" and dtype.kind != "c":
            raise DataError("The model was fitted on real data, and these rows are complex.")
        return np.promote_types(dtype, given)

    def _blank_filler(self) -> Filler:
        """Return what estimates the blanks of rows from this model."""
        if self._options.settings.fills_mean:
            make = Filler.by_ridge if self._options.shrinks_blanks else Filler.by_least_squares
            return make(self._decomposition)
        return self._filler or Filler.of(self._decomposition)

    def _gaussian(self) -> Gaussian:
        self._check_fitted()
        return Gaussian.of(self._decomposition)

    def _as_attribute(self, matrix: Array) -> Any:
        return device_of(self._like).put(matrix, self._decomposition.dtype)


@dataclass(frozen=True)
class Held:
    """What a method may know of the PCA that it holds, beyond the public attributes."""

    pca: PCA

    @property
    def decomposition(self) -> Decomposition:
        return self.pca._decomposition

    @property
    def options(self) -> fitting.Options:
        return self.pca._options

    @property
    def met_blanks(self) -> bool:
        return self.pca._filler is not None

    @property
    def filler(self) -> Filler:
        return self.pca._blank_filler()

    @property
    def plane(self) -> Plane:
        return Plane(self.decomposition, self.filler)

    @property
    def axes(self) -> Array:
        """`components_` on the host, in double precision."""
        return self.pca._axes()

    @property
    def gain(self) -> Array:
        """What multiplies each centred column."""
        return self.pca._gain()

    @property
    def centre(self) -> Centre:
        return self.pca._centre()

    @property
    def score_deviations(self) -> Array:
        return self.pca._score_deviations

    def scores(self, rows: Any) -> Any:
        """Return the scores of rows, whatever output scikit-learn has been set to give."""
        return self.pca._scores(rows)

    def linear_map(self) -> LinearMap:
        """Return the matrix and offset that give the `scores` of rows without blanks."""
        return self.pca._linear_map()

    def completed(self, table: Table, always: bool = False) -> Table:
        """Return the rows with blanks estimated, if the fit met any or `always` says so."""
        may_have = always or self.met_blanks or self.options.settings.fills_mean
        return table.with_values(self.pca._filled(table)) if may_have else table

    def describe(self, study: Study, looks_again: bool = False) -> Description:
        """Return the PCA's tables and words. With `looks_again`, outliers get a second look."""
        return self.pca._describe(study, looks_again)
