"""Scores that best fit the cells that each row has, for a table that is stored by column."""

import numpy as np
from scipy import sparse

from karhunen._linalg.blanks.filler import UNSHRUNK
from karhunen._linalg.routes.by_columns import bands
from karhunen._sources.arrays import Array
from karhunen._sources.source import Source
from karhunen._sources.stream import read_ahead
from karhunen._sources.threads import runs

_TILE_CELLS = 2**18
MOST_PRODUCTS = 2**24
"""Each row holds a k x k matrix."""


def scores_by_columns(source: Source, mean: Array, gain: Array, axes: Array) -> tuple[Array, Array]:
    """With B the axes at a row's blanks, and t the scores of its other cells: (I - BBᵀ)⁻¹ t.

    Return those, and how many cells each row has.
    """
    n, k = source.count_rows(), len(axes)
    scores, lost, counts = np.zeros((n, k)), np.zeros((n, k * k)), np.zeros(n)
    for columns, band in read_ahead(bands(source)):
        centre, own = mean[columns, None].astype(band.dtype), axes[:, columns].T
        weights, places = (own * gain[columns, None]).astype(band.dtype), []
        for some in runs(len(band), max(_TILE_CELLS // n, 1)):
            tile = band[some]
            tile -= centre[some]
            tile.flat[blanks := np.flatnonzero(np.isnan(tile))] = 0
            scores += tile.T @ weights[some]
            places.append(blanks + some.start * n)
        variants, rows = np.divmod(np.concatenate(places), n)
        marks = sparse.coo_array((np.ones(len(rows)), (rows, variants)), (n, len(band)))
        lost += marks @ (own[:, :, None] * own[:, None]).reshape(len(own), -1)
        counts += np.bincount(rows, minlength=n)
    normal = np.eye(k) - UNSHRUNK * lost.reshape(n, k, k)
    return np.linalg.solve(normal, scores[..., None])[..., 0], len(mean) - counts
