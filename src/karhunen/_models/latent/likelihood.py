"""Rows as `loadings @ z + noise`, with z standard normal and the noise independent by column."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from karhunen._linalg.basics.iteration import fixed_point
from karhunen._sources.arrays import Array
from karhunen._sources.threads import runs

LEAST_NOISE = 1e-12
"""As a share of the columns' mean variance. Without noise there is no density."""
_TILE_ENTRIES = 2**18


@dataclass(frozen=True)
class Posterior:
    """What the observed cells of some rows say about z."""

    means: Array
    covariances: Array
    """That of every complete row, and then one for each other row."""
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


def predictive_variances(found: Posterior, loadings: Array, noise: Array) -> Array:
    """Return the variance of a new draw of every cell, given the observed cells of its row."""
    flat = found.covariances.reshape(len(found.covariances), -1)
    return np.asarray(np.maximum(flat @ _outer_products(loadings).T, 0)[found.kinds] + noise)


@dataclass(frozen=True)
class Isotropic:
    """Probabilistic PCA's parameters, and how they were reached."""

    mean: Array
    loadings: Array
    noise: float
    log_likelihoods: Array
    change: float


def isotropic_em(
    values: Array, weights: Array, loadings: Array, noise: float, tolerance: float, limit: int
) -> Isotropic:
    """Maximise the likelihood of the observed cells, whose variances are about one.

    Extrapolated points are kept only if they raise the likelihood, so it never falls.
    """
    (p, k), history = loadings.shape, list[float]()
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
    return Isotropic(slopes[:, k], slopes[:, :k], noise, np.array(history), outcome.change)


def _em_step(values: Array, weights: Array, point: Array) -> tuple[Array, float]:
    """Return the next parameters, and the likelihood of these."""
    p = values.shape[1]
    slopes, noise = point[:-1].reshape(p, -1), np.full(p, np.exp(point[-1]))
    k = slopes.shape[1] - 1
    loadings = slopes[:, :k]
    # Sums over the rows in which each column is observed; the last is over all the rows.
    doubt, normal = np.zeros((p + 1, k, k)), np.zeros((p + 1, k + 1, k + 1))
    pull, squares, likelihood = np.zeros((p, k + 1)), 0.0, 0.0
    for rows, found in posteriors(values - slopes[:, k], loadings, noise):
        counts = weights[rows]
        counted = np.c_[~np.isnan(values[rows]) * counts[:, None], counts].T
        design = np.c_[found.means, np.ones(len(counts))]
        doubt += (counted @ found.covariances[found.kinds].reshape(-1, k * k)).reshape(doubt.shape)
        normal += (counted @ _outer_products(design)).reshape(normal.shape)
        pull += found.residuals.T @ (design * counts[:, None])
        squares += counts @ np.einsum("ij,ij->i", found.residuals, found.residuals)
        likelihood += counts @ found.log_densities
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
