"""Row weights under which a PCA follows the bulk of the rows, and the medians that start them."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from karhunen._linalg.basics.eigenproblem import Scale, Settings, divisors
from karhunen._linalg.basics.iteration import Outcome, fixed_point
from karhunen._linalg.blanks.filler import Filler
from karhunen._linalg.fitted.residuals import Plane
from karhunen._linalg.routes.decompose import decompose
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.source import Block, DenseSource
from karhunen._sources.threads import runs

TAIL = 0.025
"""The share of regular rows beyond each cut-off."""
CUT = float(-special.ndtri(TAIL))
FULL_WEIGHT, NO_WEIGHT = 1.5, 4.0
"""The normal scores between which a graded weight falls from one to zero."""
_SPARE_AXES = 5
_SEARCHES, _CONCENTRATIONS, _REWEIGHTINGS = 2, 20, 6
_DAMPED, _FALLING = 20, 80
"""Weights that have not settled by then take half steps, and later may only fall."""
_MAD_TO_SD = 1 / special.ndtri(0.75)
_DIRECTIONS = 250
_SAMPLED_ROWS = 4000
"""Medians of projections are taken over at most so many rows. Every row is then judged by them."""
_TILE_ROWS = 1024
_FARTHEST = 1e50
"""In robust standard deviations. Squares of this, and their ratios, stay in range."""


def varying_plane(fitted: Decomposition, filler: Filler | None = None) -> Plane:
    """Return the plane of the axes with variance: to move along another leaves an exact fit."""
    kept = ~fitted.is_null
    varying = replace(fitted, axes=fitted.axes[kept], deviations=fitted.deviations[kept])
    return Plane(varying, filler or Filler.of(fitted))


def hard_weights(scores: Array) -> Array:
    return np.asarray(scores <= CUT, float)


def graded_weights(scores: Array) -> Array:
    """Return weights for normal scores: one on a plateau, and then Tukey's biweight."""
    beyond = np.clip((scores - FULL_WEIGHT) / (NO_WEIGHT - FULL_WEIGHT), 0, 1)
    return np.asarray((1 - beyond**2) ** 2)


def _normal_scores(t2: Array, k: int) -> Array:
    """Return T² as normal scores, through its cube root (Wilson and Hilferty 1931)."""
    variance = 2 / (9 * max(k, 1))
    return np.asarray((np.cbrt(t2 / max(k, 1)) - 1 + variance) / np.sqrt(variance))


def consistency(weigh: Callable[[Array], Array], k: int) -> float:
    """Return what restores the variance of normal scores after their tail has been weighed down."""
    t2 = special.chdtri(k, (np.arange(2000) + 0.5) / 2000)
    return float(t2.mean() / np.average(t2, weights=weigh(_normal_scores(t2, k))))


def root_spread(spe: Array, count: int) -> tuple[float, float]:
    """Return the median and MAD of ∛SPE, or if most rows tie a spread that holds `count` rows."""
    roots = np.cbrt(spe)
    middle = float(np.median(roots))
    spread = _MAD_TO_SD * float(np.median(np.abs(roots - middle)))
    if spread <= 1e-6 * middle or not middle:
        reach = np.partition(roots, min(count, len(roots)) - 1)[min(count, len(roots)) - 1]
        spread = max((reach - middle) / FULL_WEIGHT, 1e-6 * middle)
    return middle, spread


@dataclass(frozen=True)
class Search:
    rows: Array
    """Complete, and in robust units."""
    settings: Settings
    count: int
    """How many rows are known to be regular."""
    rounding: float
    """The distance, in those units, that rounding of the data alone can cause."""

    def plane(self, weights: Array, k: int) -> Plane:
        used = weights > 0
        source = DenseSource(Block(self.rows[used]))
        k = min(k, int(used.sum()), self.rows.shape[1])
        weighted = source if weights.dtype == bool else source.weighted(weights[used])
        fitted = decompose(weighted, replace(self.settings, n_components=k))
        deviations = np.where(fitted.deviations > self.rounding, fitted.deviations, 0)
        return varying_plane(replace(fitted, deviations=deviations))

    def distances(self, weights: Array, k: int) -> tuple[Array, Array, int]:
        """Return T², SPE and the number of axes that have variance.

        A row pulls the plane towards itself, which in a wide table would condemn every row left
        out. So SPE is studentised: at leverage h, weight w leaves it 1 + h - 2wh times as large.
        """
        plane = self.plane(weights, k)
        squares = np.empty((len(self.rows), 3))
        plane.distances(Block(self.rows), squares)
        t2, spe, total = squares[:, 0], squares[:, 1], weights.sum()
        leverage = np.minimum(1 / total + t2 / (total - 1), 0.9)
        is_rounding = spe <= self.rounding**2 + 1e-24 * squares[:, 2]
        spe = np.where(is_rounding, 0, spe) / (1 + leverage * (1 - 2 * weights))
        return t2, spe, len(plane.fitted.axes)

    def spe_scorer(self, spe: Array) -> Callable[[Array], Array]:
        """Return what turns SPE into normal scores. Far rows get no second say in the spread."""
        middle, spread = root_spread(spe, self.count)
        middle, spread = root_spread(spe[np.cbrt(spe) <= middle + 3 * spread], self.count)
        spread = max(spread, 1e-3 * self.rounding ** (2 / 3))
        return lambda values: (np.cbrt(values) - middle) / spread

    def least_outlying(self, k: int) -> Array:
        """Mark the least outlying rows: along lines through pairs, then in whitened leading axes.

        Raw lines follow the largest variances, and miss rows that are far only along small ones.
        """
        rng, share = np.random.default_rng(self.settings.seed), self.count / len(self.rows)
        # Rows are drawn by their rank in length, so their order in the table changes nothing.
        order = np.argsort(np.einsum("ij,ij->i", self.rows, self.rows), kind="stable")
        rows, places = self.rows[order], np.argsort(order)
        worst = _outlyingness(rows, _through_pairs(rows, rng), share, rng)
        width = max(min(k + _SPARE_AXES, self.count // 3), k)
        for _ in range(_SEARCHES):
            plane = self.plane(_smallest(worst, self.count)[places], width)
            if not len(plane.fitted.axes):
                break
            scores = plane.standardised(rows) @ plane.fitted.axes.T * plane.whitening
            spokes = scores[rng.permutation(len(scores))[:_DIRECTIONS]]
            directions = np.r_[spokes, np.eye(scores.shape[1])]
            worst = np.maximum(worst, _outlyingness(scores, directions, share, rng))
        return np.asarray(_smallest(worst, self.count)[places])

    def regular_rows(self, k: int) -> Array:
        """Mark the rows that ROBPCA trusts (Hubert, Rousseeuw and Vanden Branden 2005)."""
        n, core = len(self.rows), self.least_outlying(k)
        if self.count == n:
            return core
        _, spe, _ = self.distances(core, k)
        is_near = self.spe_scorer(spe)(spe) <= CUT
        scores = self.plane(self._enough(core & is_near, spe, k), k).parts(Block(self.rows))[0]
        t2 = _concentrated(scores, core, is_near, self.count)
        kept = self._enough(is_near & (_normal_scores(t2, scores.shape[1]) <= CUT), t2, k)
        for _ in range(_REWEIGHTINGS):
            t2, spe, axes = self.distances(kept, k)
            # A row outside the fit follows Hotelling's F and not the chi-square (Cerioli 2010).
            size, axes = int(kept.sum()), max(axes, 1)
            outside = special.fdtri(axes, max(size - axes, 1), 1 - TAIL) * axes * (size + 1)
            t2 = np.where(kept, t2, t2 * special.chdtri(axes, TAIL) * max(size - axes, 1) / outside)
            along = _normal_scores(t2 / consistency(hard_weights, axes), axes)
            worst = np.maximum(along, self.spe_scorer(spe)(spe))
            kept, earlier = self._enough(worst <= CUT, worst - worst.min(), k), kept
            if np.array_equal(kept, earlier):
                break
        return kept

    def relevances(self, k: int, tolerance: float, max_iterations: int) -> Outcome[None]:
        """Iterate graded weights, from ROBPCA's rows and with its spread of SPE held fixed."""
        start = self.regular_rows(k)
        _, spe, axes = self.distances(start, k)
        across, factor = self.spe_scorer(spe), consistency(graded_weights, max(axes, 1))
        rounds = itertools.count(1)

        def step(weights: Array) -> tuple[Array, None]:
            t2, spe, axes = self.distances(weights, k)
            worst = np.maximum(_normal_scores(t2 / factor, axes), across(spe))
            # Half the rows always keep their weight, or the fit could close in on a few.
            least = self._least(k) - 1
            worst -= max(np.partition(worst, least)[least] - FULL_WEIGHT, 0)
            wanted, number = graded_weights(worst), next(rounds)
            if number > _FALLING:
                return np.minimum(weights, wanted), None
            is_direct = (number <= _DAMPED) | (np.abs(wanted - weights) <= 10 * tolerance)
            return np.where(is_direct, wanted, (wanted + weights) / 2), None

        return fixed_point(step, start.astype(float), tolerance, max_iterations)

    def _least(self, k: int) -> int:
        return min(max(len(self.rows) // 2 + 1, k + 2), len(self.rows))

    def _enough(self, chosen: Array, distances: Array, k: int) -> Array:
        """Add the nearest of the other rows, if these are too few to fit."""
        if chosen.sum() >= self._least(k):
            return chosen
        return _smallest(np.where(chosen, 0, 1 + distances), self._least(k))


def _concentrated(scores: Array, start: Array, allowed: Array, count: int) -> Array:
    """Return T² under the minimum covariance determinant (Rousseeuw and Van Driessen 1999).

    The concentration steps begin at the least outlying rows. Random starts would also find a
    tight cluster of outliers, which often has the smaller determinant.
    """
    (n, k), subset = scores.shape, start
    if not k:
        return np.zeros(n)
    allowed = allowed if allowed.sum() > k + 1 else np.ones(n, bool)
    # Rows off the plane have used up part of the allowance for outliers.
    count = max(min(count, int(0.9 * allowed.sum())), min(k + 2, int(allowed.sum())))
    for _ in range(_CONCENTRATIONS):
        centred = scores - scores[subset].mean(axis=0)
        _, lengths, axes = np.linalg.svd(np.linalg.qr(centred[subset], mode="r"), False)
        gains = reciprocal(np.maximum(lengths, 1e-8)) * np.sqrt(subset.sum() - 1)
        t2 = np.sum((centred @ axes.T * gains) ** 2, axis=1)
        subset, earlier = _smallest(np.where(allowed, t2, np.inf), count), subset
        if np.array_equal(subset, earlier):
            break
    share = subset.sum() / allowed.sum()
    # The variance of the central share of a normal cloud (Croux and Haesbroeck 1999).
    return np.asarray(t2 * special.chdtr(k + 2, special.chdtri(k, 1 - share)) / share)


def in_robust_units(values: Array, by_column: Scale) -> tuple[Array, Array, Array]:
    """Return the rows in robust units, the columns' medians, and the units. Blanks stay blank.

    The unit is the median absolute deviation; where most cells of a column tie, that of the rest.
    Unless `by_column`, all columns share the largest. Pareto scaling takes its root.
    """
    median = np.nanmedian if np.isnan(values).any() else np.median
    centre = median(values, axis=0)
    centred = values - centre
    units = _MAD_TO_SD * median(np.abs(centred), axis=0)
    if by_column or not units.any():
        for column in np.flatnonzero(units == 0):
            units[column] = typical_size(centred[:, column])
    units = divisors(units, by_column) if by_column else np.full(len(units), units.max() or 1)
    with np.errstate(over="ignore"):
        centred /= units
    return np.clip(centred, -_FARTHEST, _FARTHEST, out=centred), centre, units


def typical_size(values: Array) -> float:
    """Return the median size of the cells that are neither zero nor blank, or zero if none is."""
    sizes = np.abs(values)
    return float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else 0.0


def _outlyingness(rows: Array, directions: Array, share: float, rng: np.random.Generator) -> Array:
    """Return each row's greatest distance from the median, in MADs, along any of the directions.

    That is the measure of Stahel (1981) and Donoho (1982). `share` of the rows are known to be
    regular, so a tie among fewer is not an exact fit.
    """
    directions = directions * reciprocal(np.linalg.norm(directions, axis=1))[:, None]
    sample = rows
    if len(rows) > _SAMPLED_ROWS:
        sample = rows[rng.choice(len(rows), _SAMPLED_ROWS, replace=False)]
    projected = np.sort(directions @ sample.T)
    centres = projected[:, (len(sample) - 1) // 2 : len(sample) // 2 + 1].mean(axis=1)
    deviations = np.sort(np.abs(projected - centres[:, None]))
    widest = deviations[:, round(share * len(sample)) - 1]
    spreads = np.maximum(deviations[:, len(sample) // 2], 0.1 * widest)
    spreads = np.maximum(spreads, 1e-10 * (spreads.max() or 1))
    weights, offsets = directions.T / spreads, centres / spreads
    parts = runs(len(rows), _TILE_ROWS)
    return np.concatenate([np.abs(rows[part] @ weights - offsets).max(axis=1) for part in parts])


def _through_pairs(rows: Array, rng: np.random.Generator) -> Array:
    """Return directions that each join two rows: all there are, if they are few."""
    n = len(rows)
    if n * (n - 1) <= 2 * _DIRECTIONS:
        first, second = np.triu_indices(n, 1)
    else:
        first = rng.integers(n, size=_DIRECTIONS)
        second = (first + rng.integers(1, n, _DIRECTIONS)) % n
    return np.asarray(rows[first] - rows[second])


def _smallest(values: Array, count: int) -> Array:
    """Return a mask of so many smallest values, and of any that tie with them."""
    return np.asarray(values <= np.partition(values, count - 1)[count - 1] * (1 + 1e-9))
