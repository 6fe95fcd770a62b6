"""Rows as `loadings @ z + noise`, with z standard normal: posteriors, densities and EM."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from karhunen._linalg.basics.iteration import fixed_point
from karhunen._linalg.blanks.fit import mean_filled
from karhunen._linalg.summaries.survey import moments_of
from karhunen._models.base.checked_rows import mapped_rows, output_type
from karhunen._sources.arrays import Array, Centre, DType, reciprocal
from karhunen._sources.threads import runs
from karhunen._tables.table import Table

LEAST_NOISE = 1e-12
"""As a share of the columns' mean variance. Without noise there is no density."""
_TILE_ENTRIES = 2**18


@dataclass(frozen=True)
class Posterior:
    """What the observed cells of some rows say about z. The noise is independent by column."""

    means: Array
    covariances: Array
    """The covariance of every complete row, and then one for each other row."""
    kinds: Array
    """Each row's place in `covariances`."""
    residuals: Array
    """Zero in the blanks."""
    log_densities: Array


def posteriors(values: Array, loadings: Array, noise: Array) -> Iterator[tuple[slice, Posterior]]:
    """Yield the posterior of each run of centred rows. Blanks (NaN) are integrated out."""
    p, k = loadings.shape
    scaled, products = loadings / np.sqrt(noise)[:, None], None
    whole = (scaled.T @ scaled)[None]
    for rows in runs(len(values), max(_TILE_ENTRIES // max(p, k * k), 16)):
        observed = ~np.isnan(values[rows])
        tile, is_short = np.where(observed, values[rows], 0), ~observed.all(axis=1)
        precisions = whole
        if is_short.any():
            products = _outer_products(scaled) if products is None else products
            precisions = np.r_[whole, (observed[is_short] @ products).reshape(-1, k, k)]
        precisions = precisions + np.eye(k)
        covariances, kinds = np.linalg.inv(precisions), np.cumsum(is_short) * is_short
        pulls = tile @ (loadings / noise[:, None])
        means = pulls @ covariances[0]
        means[is_short] = (covariances[1:] @ pulls[is_short, :, None])[..., 0]
        residuals = (tile - means @ loadings.T) * observed
        # The Mahalanobis distance as a sum of squares, so that nothing cancels.
        distances = residuals**2 @ (1 / noise) + np.sum(means**2, axis=1)
        logs = np.linalg.slogdet(precisions)[1][kinds] + observed @ np.log(2 * np.pi * noise)
        yield rows, Posterior(means, covariances, kinds, residuals, -(distances + logs) / 2)


def _outer_products(rows: Array) -> Array:
    return np.asarray((rows[:, :, None] * rows[:, None, :]).reshape(len(rows), -1))


def predictive_variances(posterior: Posterior, loadings: Array, noise: Array) -> Array:
    """Return the variance of a new draw of every cell, given the observed cells of its row."""
    flat = posterior.covariances.reshape(len(posterior.covariances), -1)
    return np.asarray(np.maximum(flat @ _outer_products(loadings).T, 0)[posterior.kinds] + noise)


@dataclass(frozen=True)
class Observed:
    """Rows with blanks, about the means of their observed cells."""

    centred: Array
    """Zero in the blanks."""
    blank: Array
    weights: Array
    centre: Centre
    norms: Array
    """The weighted length of each centred column."""

    @classmethod
    def of(cls, table: Table) -> "Observed":
        with table.naming_cells():
            data = mean_filled(table.source)
        values, weights = data.block.values, data.block.weights
        moments = moments_of(data.block, values.dtype, center=True, diagonal=True)
        values -= moments.centre.origin
        values -= moments.centre.offset
        values[data.blank] = 0
        weights = np.ones(len(values)) if weights is None else weights
        return cls(values, data.blank, weights, moments.centre, moments.true_norms)

    @property
    def counts(self) -> Array:
        return np.asarray(self.weights @ ~self.blank)

    @property
    def spread(self) -> Array:
        """Each column's standard deviation, with the divisor n."""
        return np.asarray(self.norms * reciprocal(np.sqrt(self.counts)))


def standardised(values: Array, centre: Centre, gain: Array) -> Array:
    return np.asarray(((values - centre.origin) - centre.offset) * gain)


def log_densities(
    table: Table, centre: Centre, gain: Array, loadings: Array, noise: Array, dtype: DType
) -> Any:
    """Return the log-likelihood of each row's observed cells, in the data's units."""

    def densities(values: Array) -> Array:
        tiles = posteriors(standardised(values, centre, gain), loadings, noise)
        logs = np.concatenate([each.log_densities for _, each in tiles])
        return np.asarray(logs + ~np.isnan(values) @ np.log(gain))[:, None]

    column = mapped_rows(table, densities, 1, output_type(table, dtype), has_blanks=True)
    return table.in_kind(column[:, 0])


@dataclass(frozen=True)
class _Isotropic:
    """Probabilistic PCA's parameters, and how they were reached."""

    mean: Array
    loadings: Array
    noise: float
    log_likelihoods: Array
    change: float


def isotropic_em(
    values: Array, weights: Array, loadings: Array, noise: float, tolerance: float, limit: int
) -> _Isotropic:
    """Maximise the likelihood of the observed cells, whose variances are about one.

    Extrapolated points are kept only if they raise the likelihood, so it never falls.
    """
    p, k = loadings.shape
    history: list[float] = []
    start = plain = np.r_[np.c_[loadings, np.zeros(p)].ravel(), np.log(max(noise, LEAST_NOISE))]
    scored = start

    def step(point: Array) -> tuple[Array, None]:
        nonlocal plain, scored
        scored = np.r_[point[:-1], np.clip(point[-1], np.log(LEAST_NOISE), 10)]
        image, likelihood = _em_step(values, weights, scored)
        if point is not plain and not likelihood >= history[-1]:
            scored = plain
            image, likelihood = _em_step(values, weights, scored)
        history.append(likelihood)
        plain = image
        return image, None

    outcome = fixed_point(step, start, tolerance, limit, history=8)
    slopes, noise = scored[:-1].reshape(p, k + 1), float(np.exp(scored[-1]))
    return _Isotropic(slopes[:, k], slopes[:, :k], noise, np.array(history), outcome.change)


def _em_step(values: Array, weights: Array, point: Array) -> tuple[Array, float]:
    """Return the next parameters, and the likelihood of these."""
    p = values.shape[1]
    slopes, noise = point[:-1].reshape(p, -1), np.full(p, np.exp(point[-1]))
    k = slopes.shape[1] - 1
    loadings = slopes[:, :k]
    # Sums over the rows in which each column is observed; the last is over all the rows.
    doubt, normal = np.zeros((p + 1, k, k)), np.zeros((p + 1, k + 1, k + 1))
    pull, squares, likelihood = np.zeros((p, k + 1)), 0.0, 0.0
    for rows, posterior in posteriors(values - slopes[:, k], loadings, noise):
        counts = weights[rows]
        counted = np.c_[~np.isnan(values[rows]) * counts[:, None], counts].T
        design = np.c_[posterior.means, np.ones(len(counts))]
        covariances = posterior.covariances[posterior.kinds].reshape(-1, k * k)
        doubt += (counted @ covariances).reshape(doubt.shape)
        normal += (counted @ _outer_products(design)).reshape(normal.shape)
        pull += posterior.residuals.T @ (design * counts[:, None])
        squares += counts @ np.einsum("ij,ij->i", posterior.residuals, posterior.residuals)
        likelihood += counts @ posterior.log_densities
    normal[:, :k, :k] += doubt
    spread = (doubt[:p] @ loadings[:, :, None])[..., 0]
    pull[:, :k] -= spread
    moves = np.linalg.solve(normal[:p], pull[:, :, None])[..., 0]
    variance = (squares + np.sum(spread * loadings) - np.sum(moves * pull)) / normal[:p, k, k].sum()
    slopes = slopes + moves
    # Letting z have its own mean and covariance, and folding them back, removes EM's slowest
    # directions (parameter expansion: Liu, Rubin and Wu 1998).
    moments = normal[p] / normal[p, k, k]
    level = moments[k, :k]
    sizes, axes = np.linalg.eigh(moments[:k, :k] - np.outer(level, level))
    root = (axes * np.sqrt(np.maximum(sizes, 0))) @ axes.T
    slopes = np.c_[slopes[:, :k] @ root, slopes[:, k] + slopes[:, :k] @ level]
    return np.r_[slopes.ravel(), np.log(max(variance, LEAST_NOISE))], float(likelihood)
