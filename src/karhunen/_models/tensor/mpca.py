"""Multilinear principal component analysis, and the projections of its four variants."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._linalg.basics.iteration import Outcome, fixed_point
from karhunen._messages import listing, plural, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.estimator import LinearMap, centred_map
from karhunen._models.base.method import Command, Flag
from karhunen._models.pca.pca import PCA
from karhunen._models.tensor import labelled_modes
from karhunen._models.tensor.algebra import modes
from karhunen._models.tensor.algebra.descent import Descent, Parts, Sweep, descend, distance
from karhunen._models.tensor.algebra.ranks import ranks_for_share
from karhunen._models.tensor.algebra.search import Effort
from karhunen._models.tensor.labelled_modes import TensorEstimator, working_copy
from karhunen._results.captions import Caption
from karhunen._results.description import Description
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array, reciprocal, result_type
from karhunen._sources.memory import reserve
from karhunen._sources.threads import blas_for
from karhunen._stored import stored
from karhunen._tables.names import component_names
from karhunen._tables.tensors import Tensor, as_tensor, dimensions
from karhunen.errors import DataError

_VARIANTS = {
    "standard": "Each mode has orthonormal factors (Lu, Plataniotis and Venetsanopoulos 2008).",
    "uncorrelated": "The scores are uncorrelated (Lu, Plataniotis and Venetsanopoulos 2009).",
    "nonnegative": "Each mode has orthonormal factors with no negative entry.",
    "robust": "Samples far from the model or from the centre were iteratively weighted down.",
}
_STARTS = 20
_DISJOINT_STEPS = 20
_NEGLIGIBLE = 1e-12
_FULL_WEIGHT, _NO_WEIGHT = 3, 5
"""In robust standard deviations above the median distance."""
_MAD_TO_SD = 1.4826
_FLOOR = 1e-3
"""Of a typical distance: what an exact fit leaves is rounding, and has no outliers."""
_RESCALINGS = 10
"""After so many steps the median and spread are held, as in a small sample they can cycle."""
_REWEIGHTINGS = 300
_WEIGHT_TOLERANCE = 1e-6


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

    Notes
    -----
    The mean sample is taken off, and variances divide by n - 1. On vectors, "standard" is PCA. The
    fit may stop at a local optimum.

    "uncorrelated" has at most as many scores as the smallest mode is long, so a share may not be
    reached. The columns of "nonnegative" factors cannot overlap, so each is a part of its mode.

    With "robust", a weight falls from 1 to 0 between 3 and 5 robust standard deviations of the
    distance from the model or from the centre, whichever is worse. It weighs whole samples, not
    cells, and among a few dozen may weigh down one or two regular ones.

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
            question="How do samples that are images or volumes vary?",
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
        variant = check.choice("variant", self.variant, _VARIANTS)
        effort = self._effort(_STARTS)
        tensor = as_tensor(X)
        data, dtype = working_copy(tensor, takes_blanks=False)[0], result_type(tensor.values.dtype)
        unit, is_robust = labelled_modes.shrink(data), variant == "robust"
        # Samples that are alike leave exact zeros, and a wild one costs the others no digits.
        data -= (mean := np.median(data, axis=0) if is_robust else data[0].copy())
        data -= (shift := np.zeros(()) if is_robust else data.mean(axis=0))
        if not (size := float(np.linalg.norm(data))):
            samples = plural(len(data), "sample")
            raise DataError(f"There is no variance among {samples}. Give two that differ.")
        data /= size
        with blas_for(data.size):
            descent, weights = self._projections(data, tensor, effort)
        state: dict[str, Any] = {}
        freedom, total = len(data) - 1.0, 1.0
        if weights is not None:
            data -= (centre := np.tensordot(weights / weights.sum(), data, 1))
            data *= modes.along(np.sqrt(weights), 0, data.ndim)
            shift = size * centre
            freedom, total = weights.sum() - 1, float(np.vdot(data, data))
            state["weights_"] = weights.astype(dtype)
            if not total:
                raise DataError("Most of the samples are alike. Use the standard variant.")
        self._check_convergence(descent.change, effort, "keep fewer components")
        factors = [factor * modes.column_signs(factor) for factor in descent.parts]
        counts = [factor.shape[1] for factor in factors]
        if variant == "uncorrelated":
            picks = np.tile(np.arange(counts[0]), (len(counts), 1))
        else:
            picks = np.indices(counts).reshape(len(counts), -1)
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
            "n_iter_": descent.iterations,
            "_mean": (mean + shift) * unit,
            "_picks": picks if variant == "uncorrelated" else picks[:, order],
            "_variant": variant,
        }
        self._adopt_modes(tensor, state)
        return self

    def _projections(
        self, data: Array, tensor: Tensor, effort: Effort
    ) -> tuple[Descent, Array | None]:
        wanted, inner = self.n_components, range(1, data.ndim)
        most = min(len(data) - 1, *data.shape[1:])
        if self.variant == "uncorrelated":
            if isinstance(wanted, float):
                share = check.fraction("n_components", wanted)
                return _fit_uncorrelated(data, most, share, effort), None
            if wanted is not None and not (check.is_whole(wanted) and 1 <= wanted <= most):
                expected = f"at most {most:,} uncorrelated scores, as one number, or a share"
                raise check.invalid("n_components", wanted, expected)
            return _fit_uncorrelated(data, wanted or most, np.inf, effort), None
        counts = labelled_modes.mode_counts(data.size if wanted is None else wanted, tensor, inner)
        if self.variant == "standard" and data.ndim == 2:
            pca = PCA(wanted if counts is None else min(counts[0], len(data))).fit(data)
            return Descent([pca.components_.T], 0, 0, 1), None
        if counts is None:
            is_robust = self.variant == "robust"
            half = _weighted_samples(data, _central_half(data)) if is_robust else data
            counts = ranks_for_share(half, inner, wanted)
        for size, count in zip(data.shape[1:], counts, strict=True):
            if self.variant == "nonnegative" or count * size > data.size // size:
                reserve(24 * size**2, f"A mode of size {size:,}", "Split it into two modes.")
        if self.variant == "robust":
            outcome = _fit_robust(data, counts, effort)
            if not outcome.converged:
                warn(f"The samples' weights were still moving by {outcome.change:.1e}.")
            return outcome.result, outcome.point
        fit = _fit_standard if self.variant == "standard" else _fit_nonnegative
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
        kind = self._variant.replace("nonnegative", "non-negative").capitalize()
        title = "Multilinear PCA" if self._variant == "standard" else f"{kind} multilinear PCA"
        tensor = study.data
        description = self._shared_description(title, _VARIANTS[self._variant], tensor)
        counts = [factor.shape[1] for factor in self.factors_]
        make_up = pd.DataFrame(index=component_names(self.n_components_))
        for j, count in enumerate(counts):
            make_up[f"mode_{j + 1}"] = np.array(component_names(count))[self._picks[j]]
        description.tables["eigentensors"] = make_up
        if self._variant != "uncorrelated":
            sizes = f"from {dimensions(self._shape[1:])} to {dimensions(counts)}"
            description.findings.append(f"Each sample is reduced {sizes}.")
        if self._variant == "robust":
            weights = pd.Series(self.weights_, tensor.index(0))
            description.tables["row_robust_weights"] = weights.to_frame("weight")
            far = weights[weights < 0.5].sort_values(kind="stable").index
            subject = plural(len(far), "sample has", "samples have")
            names = f": {listing(far.tolist())}" if len(far) else ""
            description.findings.append(f"{subject} less than half weight{names}.")
        return description


def _scores(data: Array, factors: list[Array], picks: Array) -> Array:
    return np.asarray(modes.projected(data, [None, *factors])[:, *picks])


# The projections of multilinear PCA. Samples lie along mode 0, centred, and of total size one.


def _fit_standard(
    data: Array, ranks: Sequence[int], effort: Effort, start: Parts | None = None
) -> Descent:
    """Maximise the projected variance, mode by mode (Lu, Plataniotis and Venetsanopoulos 2008)."""

    def sweep(before: Parts) -> Sweep:
        factors, moves = list(map(modes.nearest_orthonormal, before)), []
        for j, old in enumerate(before):
            partial = modes.projected(data, [None, *factors], j + 1)
            new = modes.leading_directions(partial, j + 1, ranks[j])
            factors[j] = new @ modes.nearest_orthonormal(new.T @ old)
            slices = factors[j].T @ modes.unfold(partial, j + 1)
            held = slices @ slices.T
            # Weighted by variance, so that directions without any may wander.
            moves.append((factors[j] - old) @ _square_root(held))
        return Sweep(factors, -float(np.trace(held)), distance(moves))

    start = start or modes.compressed(data, [None, *ranks])[1]
    descent = descend(sweep, start, effort.tolerance, effort.max_iterations)
    core = modes.projected(data, [None, *descent.parts])
    turns = modes.principal_turns(core, range(1, data.ndim))
    return replace(descent, parts=list(map(np.matmul, descent.parts, turns)))


def _square_root(gram: Array) -> Array:
    values, vectors = np.linalg.eigh(gram)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))


def _fit_nonnegative(data: Array, ranks: Sequence[int], effort: Effort) -> Descent:
    """Find the best factors with no negative entry (Panagakis, Kotropoulos and Arce 2010)."""

    def sweep(before: Parts) -> Sweep:
        factors, moves = list(before), []
        for j, old in enumerate(before):
            scatter = modes.scatter(modes.projected(data, [None, *factors], j + 1), j + 1)
            factors[j], held = _disjoint_steps(scatter, old)
            moves.append((factors[j] - old) * np.sqrt(held))
        return Sweep(factors, -float(held.sum()), distance(moves))

    rng = np.random.default_rng(effort.seed)
    start = [
        _disjoint_start(modes.scatter(data, j + 1), rank, effort.starts, rng)
        for j, rank in enumerate(ranks)
    ]
    descent = descend(sweep, start, effort.tolerance, effort.max_iterations)
    core = modes.projected(data, [None, *descent.parts])
    ordered = [factor[:, modes.slice_order(core, j + 1)] for j, factor in enumerate(descent.parts)]
    return replace(descent, parts=ordered)


def _fit_uncorrelated(data: Array, count: int, share: float, effort: Effort) -> Descent:
    """Find up to `count` outer products in turn, until their scores hold `share` of the variance.

    Each has the most variance among those whose scores are uncorrelated with the earlier ones
    (Lu, Plataniotis and Venetsanopoulos 2009).
    """
    earlier = np.zeros((len(data), 0))
    descents: list[Descent] = []
    while len(descents) < count and -sum(each.loss for each in descents) < share:
        rest = data - np.tensordot(earlier, np.tensordot(earlier, data, (0, 0)), 1)
        start = modes.compressed(rest, [None, *[1] * (data.ndim - 1)])[1]
        descents.append(_next_projection(data, earlier, start, effort))
        scores = modes.projected(data, [None, *descents[-1].parts]).reshape(-1, 1)
        if np.linalg.norm(scores) > _NEGLIGIBLE:
            earlier = np.c_[earlier, modes.unit_columns(scores)[0]]
    return Descent(
        [np.hstack(columns) for columns in zip(*(each.parts for each in descents), strict=True)],
        sum(each.loss for each in descents),
        max(each.change for each in descents),
        max(each.iterations for each in descents),
    )


def _next_projection(data: Array, earlier: Array, start: Parts, effort: Effort) -> Descent:
    def sweep(before: Parts) -> Sweep:
        vectors = [modes.unit_columns(each)[0] for each in before]
        for j, old in enumerate(before):
            partial = modes.projected(data, [None, *vectors], j + 1).reshape(len(data), -1)
            directions, sizes, _ = np.linalg.svd(partial.T @ earlier, full_matrices=False)
            barred = directions[:, sizes > _NEGLIGIBLE * np.linalg.norm(partial)]
            new = modes.leading_directions(partial - partial @ barred @ barred.T, 1, 1)
            if np.linalg.norm(barred.T @ new) > _NEGLIGIBLE:  # There is no variance left to find.
                new = np.linalg.qr(np.c_[barred, new])[0][:, -1:]
            vectors[j] = new if np.vdot(new, old) >= 0 else -new
        size = float(np.linalg.norm(partial @ vectors[-1]))
        return Sweep(vectors, -(size**2), size * distance(list(map(np.subtract, vectors, before))))

    return descend(sweep, start, effort.tolerance, effort.max_iterations)


def _central_half(data: Array) -> Array:
    """Return a weight of one for the nearer half of the samples, centred on their median."""
    distances = np.linalg.norm(modes.unfold(data, 0), axis=1)
    return np.asarray(distances <= np.sort(distances)[len(data) // 2], float)


def _weighted_samples(data: Array, weights: Array) -> Array:
    """Return the samples about their weighted mean, times the roots of their weights."""
    rows = data - np.tensordot(weights / weights.sum(), data, 1)
    rows *= modes.along(np.sqrt(weights), 0, data.ndim)
    return np.asarray(rows / (np.linalg.norm(rows) or 1))


def _fit_robust(data: Array, ranks: Sequence[int], effort: Effort) -> Outcome[Descent]:
    """Reweight whole samples (after Inoue, Hara and Urahama 2009). The point is the weights."""
    factors: Parts = []
    norms: list[tuple[Array, Array]] = []

    def step(weights: Array) -> tuple[Array, Descent]:
        descent = _fit_standard(_weighted_samples(data, weights), ranks, effort, factors)
        factors[:] = descent.parts
        rows = data - np.tensordot(weights / weights.sum(), data, 1)
        whole = np.sum(modes.unfold(rows, 0) ** 2, axis=1)
        within = np.sum(modes.unfold(modes.projected(rows, [None, *factors]), 0) ** 2, axis=1)
        # Far along the model counts too: a cluster of outliers can claim a component of its own.
        # The cube root of a sum of squares is about normal (Wilson and Hilferty 1931).
        roots = np.cbrt([np.maximum(whole - within, 0), whole])
        if len(norms) < _RESCALINGS:
            middle = np.median(roots, axis=1, keepdims=True)
            spread = _MAD_TO_SD * np.median(np.abs(roots - middle), axis=1, keepdims=True)
            norms.append((middle, np.maximum(spread, _FLOOR * (middle[1, 0] or roots[1].mean()))))
        middle, spread = norms[-1]
        excess = np.max((roots - middle) / spread, axis=0)
        fading = np.clip((excess - _FULL_WEIGHT) / (_NO_WEIGHT - _FULL_WEIGHT), 0, 1)
        return (1 - fading**2) ** 2, descent

    return fixed_point(step, _central_half(data), _WEIGHT_TOLERANCE, _REWEIGHTINGS)


def _disjoint_steps(scatter: Array, factor: Array) -> tuple[Array, Array]:
    """Return a factor that holds no less, and what each of its columns holds.

    Orthonormal columns with no negative entry share no row, so this is a clustering of the rows
    (Pompili and others 2014).
    """
    rows, whole = np.arange(len(scatter)), np.diag(scatter)
    for _ in range(_DISJOINT_STEPS):
        image = scatter @ factor
        pull = image * np.sqrt(reciprocal(np.sum(factor * image, axis=0)))
        owner, strength = pull.argmax(axis=1), np.maximum(pull.max(axis=1), 0)
        members = np.bincount(owner[strength > 0], minlength=factor.shape[1])
        for empty in np.flatnonzero(members == 0):
            # It takes the row that is served worst, of those that can be spared.
            is_spare = (strength == 0) | (members[owner] > 1)
            row = np.argmax(np.where(is_spare, whole - strength**2, -np.inf))
            members[owner[row]] -= strength[row] > 0
            owner[row], strength[row], members[empty] = empty, 1, 1
        factor = np.zeros_like(factor)
        factor[rows, owner] = strength
        factor = modes.unit_columns(factor)[0]
    return factor, np.maximum(np.sum(factor * (scatter @ factor), axis=0), 0)


def _disjoint_start(scatter: Array, count: int, starts: int, rng: np.random.Generator) -> Array:
    """Return the best of several starts, each seeded with rows as k-means++ would draw them."""
    whole, trials = np.diag(scatter), []
    for _ in range(starts):
        seeds, unserved = np.zeros((len(scatter), count)), whole
        for column in seeds.T:
            row = np.argmax(unserved / rng.exponential(size=len(whole)))
            column[row] = 1
            served = np.maximum(scatter[row], 0) ** 2 / (whole[row] or 1)
            unserved = np.minimum(unserved, whole - served)
        trials.append(_disjoint_steps(scatter, seeds))
    return max(trials, key=lambda trial: trial[1].sum())[0]
