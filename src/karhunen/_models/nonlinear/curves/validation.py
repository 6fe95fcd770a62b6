"""A curve or map judged on rows that it never saw, as it is made ever more supple."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.neighbors import NearestNeighbors

from karhunen._models.nonlinear.curves.polyline import Polyline
from karhunen._models.nonlinear.curves.start import Start
from karhunen._models.nonlinear.curves.surface import Surface
from karhunen._sources.arrays import Array
from karhunen._stored import stored

Path = Callable[[Start], Iterator[Polyline | Surface]]
"""Fits some rows at one stiffness after another."""
ROUGHLY = 0.01
"""The tolerance of those fits."""
_FEWEST_ROWS, _MOST_ROWS = 20, 1500
_PATIENCE = 2
_NEGLIGIBLE = 1e-6
_NEIGHBOURS, _PROBES = 12, 300


@stored("Validation")
@dataclass(frozen=True)
class Validation:
    stage: int
    distance: float
    """The mean square, of held-out rows from that stage's shape."""
    flat_distance: float
    """The same from the best line or plane."""
    variance: float
    """The same from the mean."""


def validated(start: Start, path: Path, k: int, folds: int, chooses: bool) -> Validation | None:
    """Return the stiffest stage that is within a standard error of the best; or else the last.

    A longer curve lies nearer any rows, new ones too (Duchamp and Stuetzle 1996). So a stage is
    scored as a density would be: its extent counts against it, and its distances for each
    direction that they spread in.
    """
    start = start.distinct()
    order = np.random.default_rng(0).permutation(len(start.rows))[:_MOST_ROWS]
    if len(order) < max(_FEWEST_ROWS, 2 * folds):
        return None
    parts = np.array_split(order, folds)
    fits = [start.of_rows(np.setdiff1d(order, held)) for held in parts]
    masses, rows = start.masses[order] / start.masses[order].sum(), start.rows[order]
    scores, doubts, distances, extents = (list[float]() for _ in range(4))
    for shapes in zip(*map(path, fits), strict=True):
        places = [x.locator()(start.rows[held]) for x, held in zip(shapes, parts, strict=True)]
        residuals = rows - np.concatenate(
            [x.points_at(at) for x, at in zip(shapes, places, strict=True)]
        )
        squares = np.einsum("ij,ij->i", residuals, residuals) + _NEGLIGIBLE * start.variance
        distances.append(distance := float(masses @ squares))
        extents.append(sum(map(_log_extent, shapes, fits)) / folds)
        spread = min(_directions(residuals), max(rows.shape[1] - k, 1))
        scores.append(np.log(distance) + 2 * (extents[-1] - extents[0]) / spread)
        doubts.append(float(np.sqrt(masses**2 @ (squares / distance - 1) ** 2)))
        if chooses and len(scores) - 1 - np.argmin(scores) >= _PATIENCE:
            break
    best = int(np.argmin(scores))
    stage = int(np.argmax(np.array(scores) <= scores[best] + doubts[best])) if chooses else -1
    centred = [
        start.rows[held] - fit.masses @ fit.rows for fit, held in zip(fits, parts, strict=True)
    ]
    along = np.concatenate(
        [x @ _leading_axes(fit, k).T for x, fit in zip(centred, fits, strict=True)]
    )
    variance = float(masses @ np.sum(np.concatenate(centred) ** 2, axis=1))
    flat = max(variance - float(masses @ np.sum(along**2, axis=1)), 0)
    return Validation(stage, distances[stage] - _NEGLIGIBLE * start.variance, flat, variance)


def _log_extent(shape: Polyline | Surface, fit: Start) -> float:
    places = shape.locator()(fit.rows)
    return float(np.sum(np.log(np.maximum(places.std(axis=0), 1e-9 * fit.variance**0.5))))


def _directions(residuals: Array) -> float:
    """Return in how many directions, in effect, the residuals spread."""
    sizes = np.linalg.svd(residuals[:_PROBES], compute_uv=False) ** 2
    return float(sizes.sum() ** 2 / (sizes @ sizes)) if sizes[0] ** 2 else 1.0


def _leading_axes(fit: Start, k: int) -> Array:
    weighted = (fit.rows - fit.masses @ fit.rows) * np.sqrt(fit.masses)[:, None]
    return np.asarray(np.linalg.svd(weighted, full_matrices=False)[2][:k])


def local_distance(start: Start, k: int) -> float:
    """Return the mean squared distance of rows from the line or plane through their neighbours."""
    if len(rows := start.rows[:: 1 + len(start.rows) // 20_000]) < 10 * _NEIGHBOURS:
        return np.inf
    probes = rows[:: 1 + len(rows) // _PROBES]
    near = NearestNeighbors(n_neighbors=_NEIGHBOURS + 1).fit(rows).kneighbors(probes)[1][:, 1:]
    middles = rows[near].mean(axis=1)
    axes = np.linalg.svd(rows[near] - middles[:, None], full_matrices=False)[2][:, :k]
    offsets = probes - middles
    return float(
        np.mean(np.sum(offsets**2, axis=1) - np.sum((axes @ offsets[..., None]) ** 2, axis=(1, 2)))
    )
