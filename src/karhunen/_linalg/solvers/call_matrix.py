"""A table of genotypes as a matrix, which is multiplied while its calls stay packed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import add, iadd
from typing import Self

import numpy as np

from karhunen._linalg.kernels import ops
from karhunen._sources.arrays import Array
from karhunen._sources.calls import BLANK, Band, Calls, unpack
from karhunen._sources.source import Block
from karhunen._sources.stream import BLOCK_BYTES
from karhunen._sources.threads import runs

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


def count_codes(calls: Calls) -> Array:
    """Return how many of each variant's calls have each of the four codes, in one pass."""
    return np.concatenate(calls.reduce(partial(_counts, calls.n_samples), add))


def _counts(n_samples: int, bands: Iterable[Band]) -> list[Array]:
    return [ops.count_codes(codes, n_samples) for _, codes in bands]


@dataclass(frozen=True)
class CallMatrix:
    """Z, with a row for each sample. Each product takes one pass."""

    calls: Calls
    levels: Array
    """For each variant, the cell that each of the four codes stands for."""

    @classmethod
    def standardised(cls, calls: Calls, mean: Array, gain: Array) -> Self:
        """Return the centred and scaled calls, with blanks at zero."""
        return cls(calls, np.nan_to_num(calls.copies - mean[:, None]) * gain[:, None])

    @classmethod
    def of_blanks(cls, calls: Calls) -> Self:
        """Return ones at the blanks, and zeros elsewhere."""
        return cls(calls, np.broadcast_to(np.eye(4)[BLANK], (len(calls.places), 4)))

    def combine_samples(self, vectors: Array) -> Array:
        """Return `vectors @ Z`."""
        of_bands = partial(_by_variant, self.levels, _in_slabs(vectors))
        slabs = np.concatenate(self.calls.reduce(of_bands, add), axis=1)
        return _as_rows(slabs, len(vectors), len(self.levels))

    def combine_variants(self, weights: Array) -> Array:
        """Return `weights @ Zᵀ`."""
        n = self.calls.n_samples
        of_bands = partial(_by_sample, self.levels, _in_slabs(weights), n)
        return _as_rows(self.calls.reduce(of_bands, iadd), len(weights), n)

    def apply(self, vectors: Array) -> Array:
        """Return `vectors @ ZZᵀ`."""
        of_bands = partial(_there_and_back, self.levels, _in_slabs(vectors))
        return _as_rows(self.calls.reduce(of_bands, iadd), *vectors.shape)

    def turned_blocks(self) -> Iterator[Block]:
        """Yield the rows of Zᵀ as floats."""
        n, levels = self.calls.n_samples, self.levels.astype(_SINGLE)
        self.calls.check_unchanged()
        for columns, codes in self.calls.bands(range(len(levels))):
            for some in runs(len(codes), max(BLOCK_BYTES // (4 * n), 1)):
                cells = unpack(codes[some], n, levels[columns][some])
                yield Block(cells, start=columns.start + some.start)
        self.calls.check_unchanged()


def _in_slabs(vectors: Array) -> Array:
    slabs = ops.new_slabs(len(vectors), vectors.shape[1], _SINGLE)
    for slab, some in zip(slabs, runs(len(vectors), ops.SLAB), strict=True):
        slab[: vectors.shape[1], : some.stop - some.start] = vectors[some].T
    return slabs


def _as_rows(slabs: Array, count: int, length: int) -> Array:
    return np.asarray(slabs[:, :length].mT.reshape(-1, length)[:count])


def _by_variant(levels: Array, vectors: Array, bands: Iterable[Band]) -> list[Array]:
    totals = vectors.sum(axis=1, dtype=float)
    return [ops.sum_over_samples(codes, levels[own], vectors, totals) for own, codes in bands]


def _by_sample(levels: Array, weights: Array, n_samples: int, bands: Iterable[Band]) -> Array:
    out = ops.new_slabs(len(weights) * ops.SLAB, n_samples, _DOUBLE)
    for own, codes in bands:
        ops.sum_over_variants(codes, levels[own], weights[:, own], out)
    return out


def _there_and_back(levels: Array, vectors: Array, bands: Iterable[Band]) -> Array:
    totals = vectors.sum(axis=1, dtype=float)
    out = ops.new_slabs(len(vectors) * ops.SLAB, vectors.shape[1], _DOUBLE)
    for own, codes in bands:
        weights = ops.sum_over_samples(codes, levels[own], vectors, totals)
        ops.sum_over_variants(codes, levels[own], weights, out)
    return out
