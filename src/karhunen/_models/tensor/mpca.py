"""Multilinear principal component analysis."""

from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._models.base import parameters as check
from karhunen._models.base.estimator import LinearMap, centred_map
from karhunen._models.base.method import Command, Flag
from karhunen._models.base.warn import warn
from karhunen._models.pca.estimator import PCA
from karhunen._models.tensor.algebra import modes, projections
from karhunen._models.tensor.algebra.descent import Descent
from karhunen._models.tensor.algebra.ranks import ranks_for_share
from karhunen._models.tensor.algebra.search import Effort
from karhunen._models.tensor.base import TensorEstimator, mode_counts, shrink, working_copy
from karhunen._option import parameter
from karhunen._results.captions import Caption
from karhunen._results.description import Description
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array, result_type
from karhunen._sources.memory import reserve
from karhunen._sources.threads import blas_for
from karhunen._stored import stored
from karhunen._tables.names import component_names, listing, plural
from karhunen._tables.tensors import Tensor, as_tensor, dimensions
from karhunen.errors import DataError

_VARIANTS = {
    "standard": "Each mode has orthonormal factors (Lu, Plataniotis and Venetsanopoulos 2008).",
    "uncorrelated": "The scores are uncorrelated (Lu, Plataniotis and Venetsanopoulos 2009).",
    "nonnegative": "Each mode has orthonormal factors with no negative entry.",
    "robust": "Samples far from the model or from the centre were iteratively weighted down.",
}
_STARTS = 20


@stored("MPCA")
class MPCA(TensorEstimator):
    """PCA of samples that are matrices or higher arrays, with one small projection a mode.

    Parameters
    ----------
    n_components : int, tuple, float or None
        What to keep of each mode of a sample: 3, or 3,2, or a share of its variance.
        None keeps all. For "uncorrelated", it is the number of scores or their share.
    variant : "standard", "uncorrelated", "nonnegative" or "robust"
        Keep the most variance, or do so under a constraint.
        That is with uncorrelated scores, with no negative entry in the factors, or with outlying
        samples weighted down.
    tol, max_iter
        As in `PARAFAC`.
    random_state : int, generator or None
        Seeds the starts of "nonnegative".

    Attributes
    ----------
    factors_ : list of arrays
        One for each mode of a sample, with columns of unit length.
    components_ : array of shape (k, cells)
        Outer products of one column of each factor, flattened, by falling variance.
    mean_ : array with the shape of a sample
    explained_variance_, explained_variance_ratio_ : arrays of shape (k,)
    weights_ : array of shape (n,)
        With "robust": from 1 for a regular sample to 0 for an outlier.
    n_components_, n_iter_ : int

    Examples
    --------
    >>> import karhunen as kh
    >>> from sklearn.datasets import load_digits
    >>> images = load_digits().images
    >>> mpca = kh.MPCA((4, 3)).fit(images)
    >>> [factor.shape for factor in mpca.factors_], mpca.transform(images).shape
    ([(8, 4), (8, 3)], (1797, 12))
    """

    _method = TensorEstimator._method.extended(
        command=Command(
            "mpca",
            flags=[Flag("n_components", reads="ranks"), "variant", "max_iter"],
            prints={"modes": "Modes"},
            reads="tensor",
        ),
        captions={
            "eigentensors": Caption(
                "Make-up of the components",
                "The factor of each mode in each component.",
                keep="first",
                is_by_axis=True,
            ),
            "row_robust_weights": Caption(
                "Weights of the samples",
                "From 1 for a regular one to 0 for an outlier.",
                keep="smallest",
            ),
        },
    )
    mean_: Array
    weights_: Array
    _mean: Array
    _picks: Array
    """For each mode, the column of its factor that each component takes."""
    _variant: str

    def __init__(
        self,
        n_components: Any = 0.97,
        *,
        variant: str = "standard",
        tol: float = 1e-8,
        max_iter: int = 2000,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.variant = variant
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the projections from samples that lie along the first mode."""
        variant, effort = check.choice("variant", self.variant, _VARIANTS), self._effort(_STARTS)
        tensor = as_tensor(X)
        data, dtype = working_copy(tensor, takes_blanks=False)[0], result_type(tensor.values.dtype)
        unit, is_robust = shrink(data), variant == "robust"
        # Samples that are alike leave exact zeros, and a wild one costs the others no digits.
        data -= (mean := np.median(data, axis=0) if is_robust else data[0].copy())
        data -= (shift := np.zeros(()) if is_robust else data.mean(axis=0))
        if not (size := float(np.linalg.norm(data))):
            raise DataError(
                f"There is no variance among {plural(len(data), 'sample')}. Give two that differ."
            )
        data /= size
        with blas_for(data.size):
            found, weights = self._projections(data, tensor, effort)
        state: dict[str, Any] = {}
        freedom, total = len(data) - 1.0, 1.0
        if weights is not None:
            data -= (centre := np.tensordot(weights / weights.sum(), data, 1))
            data *= modes.along(np.sqrt(weights), 0, data.ndim)
            shift, freedom, total = size * centre, weights.sum() - 1, float(np.vdot(data, data))
            state["weights_"] = weights.astype(dtype)
            if not total:
                raise DataError("Most of the samples are alike. Use the standard variant.")
        self._check_convergence(
            found.change, effort, f"Raise {parameter('max_iter')}, or keep fewer components."
        )
        factors = [factor * modes.column_signs(factor) for factor in found.parts]
        counts = [factor.shape[1] for factor in factors]
        picks = (
            np.tile(np.arange(counts[0]), (len(counts), 1))
            if variant == "uncorrelated"
            else np.indices(counts).reshape(len(counts), -1)
        )
        squares = np.sum(_scores(data, factors, picks) ** 2, axis=0)
        order = np.argsort(-squares, kind="stable")
        if variant == "uncorrelated":
            factors = [factor[:, order] for factor in factors]
        state |= {
            "factors_": [factor.astype(dtype) for factor in factors],
            "mean_": ((mean + shift) * unit).astype(dtype),
            "explained_variance_": (squares[order] * (size * unit) ** 2 / freedom).astype(dtype),
            "explained_variance_ratio_": (squares[order] / total).astype(dtype),
            "n_components_": len(order),
            "n_iter_": found.iterations,
            "_mean": (mean + shift) * unit,
            "_picks": picks if variant == "uncorrelated" else picks[:, order],
            "_variant": variant,
        }
        self._adopt_modes(tensor, state)
        return self

    def _projections(
        self, data: Array, tensor: Tensor, effort: Effort
    ) -> tuple[Descent, Array | None]:
        given, inner = self.n_components, range(1, data.ndim)
        most = min(len(data) - 1, *data.shape[1:])
        if self.variant == "uncorrelated":
            if isinstance(given, float):
                share = check.fraction("n_components", given)
                return projections.uncorrelated(data, most, share, effort), None
            if given is not None and not (check.is_whole(given) and 1 <= given <= most):
                expected = f"at most {most:,} uncorrelated scores, as one number, or a share"
                raise check.invalid("n_components", given, expected)
            return projections.uncorrelated(data, given or most, np.inf, effort), None
        counts = mode_counts(data.size if given is None else given, tensor, inner)
        if self.variant == "standard" and data.ndim == 2:
            pca = PCA(given if counts is None else min(counts[0], len(data))).fit(data)
            return Descent([pca.components_.T], 0, 0, 1), None
        if counts is None:
            is_robust = self.variant == "robust"
            half = projections.weighted(data, projections.central_half(data)) if is_robust else data
            counts = ranks_for_share(half, inner, given)
        for size, count in zip(data.shape[1:], counts, strict=True):
            if self.variant == "nonnegative" or count * size > data.size // size:
                reserve(24 * size**2, f"A mode of size {size:,}", "Split it into two modes.")
        if self.variant == "robust":
            outcome = projections.robust(data, counts, effort)
            if not outcome.converged:
                warn(f"The samples' weights were still moving by {outcome.change:.1e}.")
            return outcome.result, outcome.point
        fit = projections.standard if self.variant == "standard" else projections.nonnegative
        return fit(data, counts, effort), None

    @property
    def components_(self) -> Array:
        self._check_fitted()
        size = 8 * self.n_components_ * self.n_features_in_
        reserve(size, "Forming components_", "Use factors_, which hold the same.")
        return modes.outer_rows([f[:, j] for f, j in zip(self.factors_, self._picks, strict=True)])

    def transform(self, X: Any) -> Any:
        """Return a row of scores for each sample, by falling variance."""
        tensor = self._samples(X)
        data = working_copy(tensor, takes_blanks=False)[0]
        data -= self._mean
        return _scores(data, self.factors_, self._picks).astype(result_type(tensor.values.dtype))

    def _linear_map(self) -> LinearMap | None:
        return centred_map(self._mean, 1, self.components_.T) if len(self.factors_) == 1 else None

    def inverse_transform(self, X: Any) -> Array:
        """Return the samples nearest to the mean that have these scores."""
        scores = self._score_table(X).dense()
        if self._variant == "uncorrelated":
            samples = (scores @ np.linalg.pinv(self.components_).T).reshape(-1, *self._shape[1:])
        else:
            cores = np.zeros((len(scores), *(factor.shape[1] for factor in self.factors_)))
            cores[:, *self._picks] = scores
            samples = modes.expanded(cores, [None, *self.factors_])
        return np.asarray(samples + self._mean, result_type(scores.dtype))

    def _describe(self, study: Study) -> Description:
        kind = {"standard": "", "nonnegative": "non-negative "}.get(self._variant)
        title = f"{self._variant + ' ' if kind is None else kind}multilinear PCA"
        tensor, methods = study.data, _VARIANTS[self._variant]
        found = self._described(title[0].upper() + title[1:], methods, tensor)
        counts = [factor.shape[1] for factor in self.factors_]
        found.tables["eigentensors"] = pd.DataFrame(
            {
                f"mode_{j + 1}": np.array(component_names(count))[self._picks[j]]
                for j, count in enumerate(counts)
            },
            component_names(self.n_components_),
        )
        if self._variant != "uncorrelated":
            sizes = f"from {dimensions(self._shape[1:])} to {dimensions(counts)}"
            found.findings.append(f"Each sample is reduced {sizes}.")
        if self._variant == "robust":
            weights = pd.Series(self.weights_, tensor.index(0))
            found.tables["row_robust_weights"] = weights.to_frame("weight")
            far = weights[weights < 0.5].sort_values(kind="stable").index
            found.findings.append(
                f"{plural(len(far), 'sample has', 'samples have')} less than half weight"
                + (f": {listing(far.tolist())}." if len(far) else ".")
            )
        return found


def _scores(data: Array, factors: list[Array], picks: Array) -> Array:
    return np.asarray(modes.projected(data, [None, *factors])[:, *picks])
