"""A file that is mapped as one array, and whose pages are let go of as they are used.

The system's cache is then read in place, and the resident memory still stays small.
"""

import mmap
from typing import Any, BinaryIO

import numpy as np

from karhunen._sources.arrays import Array, DType, Matrix

RESIDENT_BYTES = 2**25
"""About how much a thread reads between one release and the next."""


class Pages(mmap.mmap):
    def release(self) -> None:
        """What is read again comes back from the cache, so any thread may call this at any time."""
        self.madvise(mmap.MADV_DONTNEED)


def mapped_array(
    file: BinaryIO, offset: int, shape: tuple[int, int], dtype: DType, by_column: bool
) -> Array | None:
    """Return None if the file is too short, or the system cannot map it or let go of it."""
    if not hasattr(mmap, "MADV_DONTNEED"):
        return None
    size = offset + shape[0] * shape[1] * dtype.itemsize
    try:
        pages = Pages(file.fileno(), size, access=mmap.ACCESS_READ)
    except (OSError, ValueError):
        return None
    return np.ndarray(shape, dtype, pages, offset, order="F" if by_column else "C")


def pages_of(values: Matrix) -> Pages | None:
    while isinstance(values, np.ndarray):
        values = values.base
    return values if isinstance(values, Pages) else None


def sampled(values: Array, *index: Any) -> Array:
    """Return a copy of scattered cells, each of which may have brought in a huge page."""
    found: Array = values[index]
    if pages := pages_of(values):
        pages.release()
    return found
