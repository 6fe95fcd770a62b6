"""New genotypes, put where they would lie had they been in the fit.

With many more variants than samples, the axes fit the noise of their own samples, which so lie
further out than new ones of the same ancestry (Lee, Zou and Wright 2010). The scores of a new
sample are stretched to match. A sample of the fit is told by its calls, under any name, and is not.
"""

import operator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from karhunen._linalg.kernels import ops
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._linalg.solvers.call_matrix import CallMatrix
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.calls import Calls
from karhunen._sources.source import Block, Source
from karhunen._sources.threads import runs
from karhunen._stored import stored

FEWEST_VARIANTS = 128
_MARKERS, _MOST_SUMS, _FEWEST_IN_A_SUM = 8192, 256, 16
_FALSE_MATCHES = 1e-4
"""The chance that an unrelated sample passes for one of the fit."""
_LIKENESS = 0.75
"""Between that of a parent and a child, which is a half, and that of a sample with itself."""
_AT_ONCE = 2048
_RUNS, _LONGEST_RUN, _LINKAGE_ROWS = 8, 256, 500


@stored("Shrinkage")
@dataclass(frozen=True)
class Shrinkage:
    factors: Array
    """On each unrotated axis: how far out a new sample lies, as a share of where it should."""
    markers: Array
    """The positions of the variants that go into a fingerprint."""
    mean: Array
    """The means of those variants."""
    fingerprints: Array
    """For each sample of the fit: sums of many calls each, from which no call can be told."""

    @classmethod
    def of(cls, source: Source, fitted: Decomposition) -> "Shrinkage":
        """`source` has the rows of the fit, with any weights."""
        varying = np.flatnonzero(fitted.moments.varies)
        markers = varying[:: len(varying) // _MARKERS + 1]
        mean = fitted.moments.centre.value[markers]
        if source.calls:
            sums = _sums_of_calls(mean, source.calls.select(markers))
        else:
            of_block = partial(_weighted_sums, mean)
            sums = np.concatenate(source.select(markers.tolist()).reduce(of_block, operator.add))
        independent = len(varying) / _linkage(source, fitted, varying)
        return cls(_factors(fitted, independent), markers, mean, sums)

    def stretch(self, axes: Array, weights: Array) -> Array:
        """Return what multiplies a new sample's scores, as `weights` give them from these axes."""
        mixing = axes @ weights
        return np.asarray(np.linalg.pinv(mixing) @ (mixing / self.factors[:, None]))

    def is_new(self, source: Source) -> Any:
        """Return a column with one for each row that was not in the fit, and otherwise zero."""
        if not source.calls:
            markers = source.select(self.markers.tolist())
            return markers.map_rows(self._mark_new, 1, np.dtype(np.float32))
        calls = source.calls.select(self.markers)
        shares = np.full((1, len(self.markers)), 1 / len(self.markers))
        known = 1 - CallMatrix.of_blanks(calls).combine_variants(shares)[0].clip(max=1)
        return self._are_new(_sums_of_calls(self.mean, calls), known, 0)

    def _mark_new(self, block: Block, out: Any) -> None:
        out[:, :] = block.device.put(self._are_new(*_sums(self.mean, block), block.start))

    def _are_new(self, sums: Array, known: Array, start: int) -> Array:
        """Mark the fingerprints that match none of the fit's. They are of rows from `start` on."""
        n, width = self.fingerprints.shape
        # The squared cosine of unrelated directions follows a beta distribution.
        by_chance = special.betainccinv(0.5, (width - 1) / 2, _FALSE_MATCHES / n) ** 0.5
        least = np.maximum(_LIKENESS * known**0.5, min(by_chance, 0.995))
        # The fit's own rows match where they stand, and need not be compared with all the others.
        cosines, level = np.zeros(len(sums)), self.fingerprints[start : start + len(sums)]
        cosines[: len(level)] = np.einsum("ij,ij->i", sums[: len(level)], level, dtype=np.float32)
        if len(sought := np.flatnonzero(cosines < least)):
            for some in runs(n, _AT_ONCE):
                own = self.fingerprints[some].astype(np.float32).T
                for rows in (sought[run] for run in runs(len(sought), _AT_ONCE)):
                    cosines[rows] = np.maximum(cosines[rows], (sums[rows] @ own).max(axis=1))
        return np.asarray(cosines < least, np.float32)[:, None]


def _grid(n_markers: int) -> tuple[int, int]:
    """Return how many markers go into each sum of a fingerprint, and how many sums it has."""
    width = min(n_markers // _FEWEST_IN_A_SUM, _MOST_SUMS)
    return n_markers // width, width


def _of_length_one(sums: Array) -> Array:
    lengths = np.sqrt(np.einsum("ij,ij->i", sums, sums, dtype=np.float32))
    return np.asarray(np.multiply(sums, reciprocal(lengths).astype(np.float32)[:, None], sums))


def _sums(mean: Array, block: Block) -> tuple[Array, Array]:
    """Return each row's fingerprint, of length one, and the share of the markers that it has."""
    cells = (block.dense() - mean).astype(np.float32, copy=False)
    cells[blank := np.isnan(cells)] = 0
    depth, width = _grid(len(mean))
    sums = cells[:, : depth * width].reshape(len(cells), depth, width).sum(axis=1)
    return _of_length_one(sums).astype(np.float16), 1 - blank.mean(axis=1)


def _weighted_sums(mean: Array, block: Block) -> list[Array]:
    sums = _sums(mean, block)[0]
    return [sums if block.weights is None else sums[block.weights > 0]]


def _sums_of_calls(mean: Array, calls: Calls) -> Array:
    """Return the same fingerprints from two-bit calls, a few of their sums at a time."""
    depth, width = _grid(len(mean))
    grid = np.arange(depth * width).reshape(depth, width)
    sums, calls = np.empty((calls.n_samples, width), np.float16), replace(calls, watch=None)
    for some in runs(width, ops.SLAB):
        own = grid[:, some].ravel()
        matrix = CallMatrix.standardised(calls.select(own), mean[own], np.ones(len(own)))
        sums[:, some] = matrix.combine_variants(np.tile(np.eye(some.stop - some.start), depth)).T
    return _of_length_one(sums)


def _linkage(source: Source, fitted: Decomposition, varying: Array) -> float:
    """Return how many variants say as little as one, through linkage: their mean LD score.

    It is the sum of r² within a few runs of neighbours, less what any two variants share.
    """
    length = min(len(varying) // _RUNS, _LONGEST_RUN)
    starts = np.linspace(0, len(varying) - length, _RUNS).astype(int)
    columns = varying[(starts[:, None] + np.arange(length)).ravel()]
    step = 1 + fitted.moments.n_rows // _LINKAGE_ROWS
    if calls := source.calls:
        parts = [calls.select(columns).read_samples(np.arange(0, calls.n_samples, step))]
    else:
        parts = source.select(columns.tolist()).reduce(partial(_some_rows, step), operator.add)
    cells = np.nan_to_num(np.concatenate(parts) - fitted.moments.centre.value[columns])
    cells = (cells * reciprocal(np.linalg.norm(cells, axis=0))).astype(np.float32)
    sums = ((cells.T @ cells) ** 2).reshape(_RUNS, length, _RUNS, length).sum((1, 3), dtype=float)
    shared = (sums.sum() - sums.trace()) / (_RUNS * (_RUNS - 1) * length**2)
    return max(float(sums.trace()) / len(columns) - shared * (length - 1), 1)


def _some_rows(step: int, block: Block) -> list[Array]:
    return [block.dense()[-block.start % step :: step]]


def _factors(fitted: Decomposition, p: float) -> Array:
    """Under the spiked model, a true eigenvalue t appears as t + t·γσ² / (t - σ²), with γ = p / n.

    `p` counts independent variants. New samples shrink by the true eigenvalue over the observed one
    (Dey and Lee 2019). An axis within the noise has no true places, so there they are only given
    the spread of the others.
    """
    values = fitted.shares
    ratio, noise = p / max(fitted.moments.n_weighted - 1, 1), 1 / p
    for _ in range(50):  # The noise is what the true eigenvalues leave of the total.
        is_spike = values > noise * (1 + ratio**0.5) ** 2
        half = (values + noise * (1 - ratio)) / 2
        true = half + np.sqrt(np.maximum(half**2 - values * noise, 0))
        noise = max(1 - true[is_spike].sum(), 0) / max(p - int(is_spike.sum()), 1)
    inverse = reciprocal(values)
    factors = np.where(is_spike, true * inverse, np.sqrt(noise * inverse))
    return np.where(fitted.is_null, 1, np.clip(factors, 1e-3, 1))
