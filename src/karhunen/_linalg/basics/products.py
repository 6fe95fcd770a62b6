"""The sum of tileᴴ tile over many tiles, at the speed of one large product.

NumPy's product allocates and mirrors a new matrix for each tile, and SciPy's wrapper of BLAS holds
the GIL. The routines that `scipy.linalg.cython_blas` exports do neither, so a tile can be small
enough to stay in cache.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg import cython_blas

from karhunen._linalg.basics.tiles import MAX_TILE_ROWS, is_in_place
from karhunen._sources.arrays import Array, DType, Matrix, double
from karhunen._sources.device import Device
from karhunen._sources.threads import runs

_SMALL_TILE = 2**12
"""Cells. Below this, a call through ctypes costs more than it saves."""
_BELOW = np.tri(64, k=-1, dtype=bool)
DOUBLE_RUN = 2**16
"""Rows summed apart before they join the total, so that rounding builds up slowly."""


def product_rows(size: int) -> int:
    """Return enough rows that reading the total is a small part of adding a tile's product."""
    return 256 * min(1 + size // 512, 4)


@cache
def _syrk(dtype: DType) -> Callable[..., None] | None:
    """Return BLAS's rank-k update for a real type, if it takes the usual 32-bit integers."""
    if dtype.kind != "f":
        return None
    capsule = cython_blas.__pyx_capi__["ssyrk" if dtype.itemsize == 4 else "dsyrk"]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    signature = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    if not signature.startswith(b"void (char *, char *, int *, int *, "):
        return None
    address = address_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 10)(address)


def _add_to_triangle(syrk: Callable[..., None], tile: Array, total: Array) -> None:
    n_rows, p = (ctypes.byref(ctypes.c_int(size)) for size in tile.shape)
    one = ctypes.byref(ctypes.c_float(1) if tile.itemsize == 4 else ctypes.c_double(1))
    apart = ctypes.byref(ctypes.c_int(tile.strides[1] // tile.itemsize))
    # To Fortran a C matrix is its transpose, so its lower triangle is our upper one.
    transpose, stride = (b"N", p) if tile.flags.c_contiguous else (b"T", apart)
    syrk(b"L", transpose, p, n_rows, one, tile.ctypes.data, stride, one, total.ctypes.data, p)


def mirror(matrix: Array) -> None:
    for band in runs(len(matrix), 64):
        corner = matrix[band, band]
        np.copyto(corner, corner.T.copy(), where=_BELOW[: len(corner), : len(corner)])
        matrix[band.stop :, band] = matrix[band, band.stop :].T


class CrossProducts:
    """Products are taken in `precision`, and their total is kept in double precision."""

    def __init__(self, size: int, precision: DType, device: Device) -> None:
        self._device, self._precision = device, precision
        self._recent = device.zeros((size, size), precision)
        self._earlier: Matrix | None = None
        self._rows, self._is_triangle = 0, False

    def add(self, tile: Matrix) -> None:
        device, precision = self._device, self._precision
        limit = DOUBLE_RUN if precision == double(precision) else MAX_TILE_ROWS
        if self._rows and self._rows + tile.shape[0] > limit:
            self._earlier, self._rows = self._sum(), 0
            self._recent = device.zeros(self._recent.shape, precision)
        self._rows += tile.shape[0]
        is_plain = device.is_host and is_in_place(tile, precision)
        if is_plain and tile.size > _SMALL_TILE and (syrk := _syrk(precision)):
            _add_to_triangle(syrk, tile, self._recent)
            self._is_triangle = True
        else:
            self._recent += device.dot(device.conj(tile).T, tile)

    def _sum(self) -> Matrix:
        if self._earlier is None:
            return self._device.cast(self._recent, double(self._precision))
        self._earlier += self._recent
        return self._earlier

    def total(self) -> Array:
        total = self._device.get(self._sum())
        if self._is_triangle:
            mirror(total)
        return total
