"""From the scores of waveforms to units: a Gaussian mixture, with its close parts joined."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from karhunen._sources.arrays import Array
from karhunen._sources.threads import single_threaded_blas
from karhunen._stored import stored

_MOST_FITTED = 5000
_STARTS = 3
_PATIENCE = 2
_MAX_ITERATIONS = 300
_VALLEY = 0.5
"""Two Gaussians are two units if the density between them falls below this share of the lower."""
_DIFFUSE, _RARE = 2.5, 0.15
"""A Gaussian so many times wider than usual, with no more than this share, holds stray events."""
_FEWEST_SPIKES = 10


@stored("UnitMixture")
@dataclass(frozen=True)
class UnitMixture:
    weights: Array
    means: Array
    covariances: Array
    owners: Array
    """The unit of each Gaussian."""

    def probabilities(self, scores: Array) -> Array:
        """Return each spike's probability of belonging to each unit."""
        logs = np.empty((len(scores), len(self.weights)))
        for j, (mean, covariance) in enumerate(zip(self.means, self.covariances, strict=True)):
            logs[:, j] = -squared_distances(scores, mean, covariance) / 2
        parts = special.softmax(logs + self.log_peaks, axis=1)
        return np.asarray(parts @ np.eye(self.owners.max() + 1)[self.owners])

    @property
    def log_peaks(self) -> Array:
        return np.asarray(np.log(self.weights) - np.linalg.slogdet(self.covariances)[1] / 2)

    def only(self, kept: Array) -> "UnitMixture":
        owners = np.unique(self.owners[kept], return_inverse=True)[1]
        return UnitMixture(self.weights[kept], self.means[kept], self.covariances[kept], owners)


def sample_of(spikes: Array, seed: int) -> Array:
    if len(spikes) <= _MOST_FITTED:
        return spikes
    return np.random.default_rng(seed).choice(spikes, _MOST_FITTED, replace=False)


def squared_distances(points: Array, mean: Array, covariance: Array) -> Array:
    """Return each point's squared Mahalanobis distance from the mean."""
    whitener = np.linalg.inv(np.linalg.cholesky(covariance))
    return np.asarray(np.sum(((points - mean) @ whitener.T) ** 2, axis=1))


@dataclass(frozen=True)
class _Clustering:
    mixture: UnitMixture
    bic: Array
    """For each number of Gaussians tried."""
    change: float
    """In the log-likelihood of a spike at the last iteration; zero if that had settled."""


def find_units(
    scores: Array, n_units: int | None, most: int, seed: int, blur: Callable[[Array], Array]
) -> _Clustering:
    """Return the units of scores that are of order one.

    `blur` gives the covariance of the errors that alignment leaves at some scores.
    """
    scores = sample_of(scores, seed)
    tried: list[tuple[float, Any]] = []
    for count in range(1, (n_units or min(2 * most, len(scores) // 2)) + 1):
        # Noise alone would give every unit the same covariance, which few spikes can estimate.
        fits = [_fit_mixture(scores, count, kind, seed) for kind in ("tied", "full")]
        if tried:
            start = _split_means(tried[-1][1], scores)
            fits += [_fit_mixture(scores, count, kind, seed, start) for kind in ("tied", "full")]
        tried.append(min(fits, key=lambda fit: fit[0]))
        if not n_units and len(tried) - 1 - np.argmin([bic for bic, _ in tried]) >= _PATIENCE:
            break
    tried = tried[-1:] if n_units else tried
    best = min(tried, key=lambda fit: fit[0])[1]
    count, size = best.means_.shape
    covariances = np.broadcast_to(best.covariances_, (count, size, size)).copy()
    mixture = UnitMixture(best.weights_, best.means_, covariances, np.arange(count))
    if not n_units:
        mixture = _join_close(_without_strays(mixture, len(scores)), most, blur)
    change = 0.0
    if not best.converged_:  # One more iteration shows how far it still moves.
        reached = best.score(scores)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            best.set_params(warm_start=True, max_iter=1).fit(scores)
        change = max(abs(best.score(scores) - reached), np.finfo(float).eps)
    return _Clustering(mixture, np.array([bic for bic, _ in tried]), change)


def _fit_mixture(
    scores: Array, count: int, kind: str, seed: int, means: Array | None = None
) -> tuple[float, Any]:
    model = GaussianMixture(
        count,
        covariance_type=kind,
        n_init=_STARTS if count > 1 and means is None else 1,
        max_iter=_MAX_ITERATIONS,
        init_params="k-means++",
        random_state=seed % 2**32,
    )
    if means is not None:
        nearest = np.argmin(np.sum(means**2, axis=1) - 2 * scores @ means.T, axis=1)
        noise = np.atleast_2d(np.cov((scores - means[nearest]).T)) + 1e-6 * np.eye(means.shape[1])
        shared, sizes = np.linalg.inv(noise), np.bincount(nearest, minlength=count) + 1
        precisions = shared if kind == "tied" else np.tile(shared, (count, 1, 1))
        weights = sizes / sizes.sum()
        model.set_params(means_init=means, weights_init=weights, precisions_init=precisions)
    with warnings.catch_warnings(), single_threaded_blas():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Only the chosen fit's matters.
        model.fit(scores)
        # A Gaussian on too few spikes to span the space has a likelihood without meaning.
        is_flat = kind == "full" and model.weights_.min() * len(scores) < scores.shape[1] + 2
        return np.inf if is_flat else float(model.bic(scores)), model


def _split_means(model: Any, scores: Array) -> Array:
    """Return a mixture's means, with the Gaussian that gains most by it cut in two.

    Random starts often leave two near units in one Gaussian, and spend the next on a far one.
    """
    labels, best = model.predict(scores), (-np.inf, 0, model.means_[[0, 0]])
    for place in np.flatnonzero(np.bincount(labels) > 3).tolist():
        members = scores[labels == place]
        centred = members - members.mean(axis=0)
        along = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
        order, sizes = np.argsort(along), np.arange(1, len(members))
        gains = np.cumsum(along[order])[:-1] ** 2 / (sizes * sizes[::-1]) * len(members)
        cut = int(np.argmax(gains)) + 1
        # Cutting a normal cloud takes 2 / π of its scatter, which shows nothing.
        if (gain := float(gains.max() - 2 / np.pi * (along @ along))) > best[0]:
            halves = [members[x].mean(axis=0) for x in np.split(order, [cut])]
            best = gain, place, np.array(halves)
    return np.concatenate([np.delete(model.means_, best[1], axis=0), best[2]])


def _without_strays(mixture: UnitMixture, n: int) -> UnitMixture:
    """Overlapping spikes and artefacts attract Gaussians of their own, which are not neurons."""
    widths = np.linalg.slogdet(mixture.covariances)[1] / (2 * mixture.means.shape[1])
    usual = np.quantile(widths, 0.5, weights=mixture.weights, method="inverted_cdf")
    is_stray = (widths > usual + np.log(_DIFFUSE)) & (mixture.weights <= _RARE)
    is_stray |= mixture.weights * n < _FEWEST_SPIKES - 0.5
    return mixture if is_stray.all() else mixture.only(~is_stray)


def _valley(mixture: UnitMixture, pair: list[int]) -> float:
    """Return the least density between two Gaussians, seen along Fisher's discriminant."""
    means, covariances = mixture.means[pair], mixture.covariances[pair]
    direction = np.linalg.solve(covariances.sum(axis=0), means[1] - means[0])
    if not direction.any():
        return 1.0
    centres, deviations = means @ direction, np.sqrt(covariances @ direction @ direction)
    z = (np.linspace(centres[0], centres[1], 101)[:, None] - centres) / deviations
    density = np.exp(-z * z / 2) @ (mixture.weights[pair] / deviations)
    return float(density.min() / min(density[0], density[-1]))


def _join_close(mixture: UnitMixture, most: int, blur: Callable[[Array], Array]) -> UnitMixture:
    """Join each Gaussian to one denser neighbour at most, so that a wide one bridges no units."""
    order, owners = np.argsort(-mixture.log_peaks), mixture.owners.copy()
    blurred = replace(mixture, covariances=mixture.covariances + list(map(blur, mixture.means)))
    links = {
        gaussian: max((_valley(blurred, [gaussian, other]), other) for other in order[:place])
        for place, gaussian in enumerate(order)
        if place
    }
    separate = sorted(links, key=lambda own: links[own][0])[: most - 1]
    for gaussian, (valley, other) in links.items():
        if valley >= _VALLEY or gaussian not in separate:
            owners[gaussian] = owners[other]
    return replace(mixture, owners=np.unique(owners, return_inverse=True)[1])
