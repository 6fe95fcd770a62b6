"""What a fitted PCA does with rows: scores, reconstructions, estimates and likelihoods."""

from typing import Any

import numpy as np

from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.blanks.filler import Filler
from karhunen._linalg.fitted.gaussian import Gaussian
from karhunen._linalg.fitted.least_squares import MOST_PRODUCTS, scores_by_columns
from karhunen._linalg.fitted.projection import (
    copy_rows,
    prepared,
    project,
    project_few,
    reconstruct,
)
from karhunen._linalg.routes.decomposition import Decomposition, FitInfo
from karhunen._models.base.estimator import LinearMap, Transformer
from karhunen._models.base.parameters import flag
from karhunen._models.base.warn import warn
from karhunen._models.pca.options import Options
from karhunen._models.pca.shrinkage import Shrinkage
from karhunen._sources.arrays import Array, DType, double, real_type, reciprocal, result_type
from karhunen._sources.device import device_of, on_host
from karhunen._tables.names import listing
from karhunen._tables.table import Table, is_stream
from karhunen.errors import DataError, KarhunenWarning, ParameterError


class Scoring(Transformer):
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
    _options: Options
    _filler: Filler | None
    _like: Any
    _shrinkage: Shrinkage | None = None
    whiten: bool
    normalize: bool = False

    def transform(self, X: Any) -> Any:
        """Return the scores of rows. Those of a Dask collection are lazy."""
        return self._finished(self._scores(X))

    def _finished(self, scores: Any) -> Any:
        if not self.normalize:
            return scores
        lengths = (abs(scores) ** 2).sum(1)[:, None] ** 0.5
        return scores / (lengths + (lengths == 0))

    def _scores(self, X: Any) -> Any:
        """`transform`, without the conversion that `set_output` adds to it."""
        if self._shrinkage is None or is_stream(X):
            return self._projected(X)
        scores = self._projected(table := self._table(X))
        is_new = table.in_kind(self._shrinkage.is_new(table.source))
        gains = self._stretch() - np.eye(self.n_components_)
        return scores + is_new * (scores @ table.in_kind(gains.astype(self._result_type(table))))

    def _stretch(self) -> Array:
        """Return what multiplies the projection of a row that was not in the fit."""
        assert self._shrinkage is not None
        return self._shrinkage.stretch(self._decomposition.axes, self._weights())

    def _projected(self, X: Any) -> Any:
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
        weights, gain = self._weights(), self._gain()
        is_few = (source.n_rows or 0) * len(fitted.axes) ** 2 <= MOST_PRODUCTS
        if (
            options.settings.fills_mean
            and not options.shrinks_blanks
            and is_few
            and source.is_by_columns
        ):
            with table.naming_cells():
                scores, known = scores_by_columns(source, self._centre().value, gain, fitted.axes)
            if (is_thin := known < min(10 * len(fitted.axes), source.n_columns / 2)).any():
                rows, scores[is_thin] = listing(table.row_labels(len(known))[is_thin]), np.nan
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

    def _weights(self) -> Array:
        """Return what multiplies the standardised rows."""
        weights, options = on_host(self.components_).conj().T, self._options
        if options.rotation or not (self._filler is None or options.reorthogonalize):
            weights = np.linalg.pinv(self._axes())
        return weights * reciprocal(self._score_deviations) if self._whitens else weights

    def as_affine(self) -> tuple[Array, Array]:
        """Return `W` and `b` such that `X @ W + b` is `transform(X)`, for rows without blanks."""
        if self.normalize:
            raise ParameterError(
                "Scores of length one are not linear. Set normalize=False, and divide each row "
                "of X @ W + b by its length."
            )
        matrix, offset = super().as_affine()
        dtype = matrix.dtype if self._schema.steps else self._decomposition.dtype
        return matrix.astype(dtype), offset.astype(dtype)

    def _linear_map(self) -> LinearMap:
        matrix = self._weights() * self._gain()[:, None]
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
        source, fill = table.source, prepared(self._blank_filler().completed, copy_rows)
        with table.naming_cells():
            dtype = source.dtype if source.dtype == np.longdouble else result_type(source.dtype)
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
            densities = table.source.map_rows(prepared(prepare, gaussian.log_density), 1, dtype)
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
        if self._options.settings.fills_mean:
            make = Filler.by_ridge if self._options.shrinks_blanks else Filler.by_least_squares
            return make(self._decomposition)
        return self._filler or Filler.of(self._decomposition)

    def _gaussian(self) -> Gaussian:
        self._check_fitted()
        return Gaussian.of(self._decomposition)

    def _as_attribute(self, matrix: Array) -> Any:
        return device_of(self._like).put(matrix, self._decomposition.dtype)
