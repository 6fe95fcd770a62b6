"""Counts and products of a band of two-bit calls. The band is followed by some spare bytes."""

import numpy as np

from karhunen._linalg.kernels import machine
from karhunen._linalg.kernels.programs import lookups
from karhunen._linalg.kernels.programs.program import INDEX, SINGLE
from karhunen._sources.arrays import Array
from karhunen._sources.calls import BLANK
from karhunen._sources.threads import stop_if_abandoned

_BYTE = np.dtype(np.uint8)


def _described(codes: Array) -> tuple[int, int, int]:
    """Return a band's address, the bytes of each variant, and how many there are."""
    assert codes.flags.c_contiguous  # A kernel trusts its addresses.
    return codes.ctypes.data, codes.shape[1], len(codes)


def _check_slabs(slabs: Array, codes: Array, dtype: type) -> None:
    assert slabs.shape[1:] == (machine.rounded_up(4 * codes.shape[1], lookups.STRIP), lookups.WIDTH)
    assert slabs.flags.c_contiguous
    assert slabs.dtype == dtype


def count_codes(codes: Array, n_samples: int) -> Array:
    run, counts = machine.load_kernel(lookups.count_codes).run, np.empty((len(codes), 4), INDEX)
    run(*_described(codes), n_samples, counts.ctypes.data)
    return counts


def sum_over_samples(codes: Array, levels: Array, vectors: Array, totals: Array) -> Array:
    """The kernel counts each variant's rarer allele, so that little cancels when it is centred."""
    run = machine.load_kernel(lookups.sum_over_samples).run
    _check_slabs(vectors, codes, np.float32)
    is_flipped = np.abs(levels[:, 0]) < np.abs(levels[:, 3])
    of_none = np.where(is_flipped, levels[:, 0], levels[:, 3]).astype(float)
    slopes = levels[:, 2] - of_none
    fills = np.zeros(len(codes), SINGLE)
    np.divide(levels[:, BLANK] - levels[:, 2], slopes, fills, where=slopes != 0)
    flips, sums = -is_flipped.astype(INDEX), np.zeros((len(vectors), len(codes), lookups.WIDTH))
    _scratch, scratch_at = machine.aligned((lookups.SCRATCH,), _BYTE)
    for slab, out in zip(vectors, sums, strict=True):
        stop_if_abandoned()
        places = (each.ctypes.data for each in (flips, fills, slab, out))
        run(*_described(codes), *places, scratch_at)
    sums *= slopes[:, None]
    sums += of_none[:, None] * totals[:, None]
    return sums


def sum_over_variants(codes: Array, levels: Array, weights: Array, out: Array) -> None:
    run = machine.load_kernel(lookups.sum_over_variants).run
    _check_slabs(out, codes, np.float64)
    levels, weights = (np.ascontiguousarray(each, SINGLE) for each in (levels, weights))
    assert (levels.shape, weights.shape[1:]) == ((len(codes), 4), (len(codes), lookups.WIDTH))
    _scratch, scratch_at = machine.aligned((lookups.SCRATCH,), _BYTE)
    for slab, total in zip(weights, out, strict=True):
        stop_if_abandoned()
        run(*_described(codes), *(each.ctypes.data for each in (levels, slab, total)), scratch_at)
