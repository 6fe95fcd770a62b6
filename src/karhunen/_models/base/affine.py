"""A linear method as a matrix and an offset, found from what it does to rows."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from karhunen._sources.arrays import Array
from karhunen._sources.device import on_host
from karhunen._sources.threads import runs
from karhunen.errors import KarhunenError

_STEP = 2.0**60
"""So long that the offset is lost in the rounding of the matrix's own entries."""
_SIZES = 2.0 ** np.arange(-24, 42, 3).repeat(2)


def probed(function: Callable[[Array], Any], p: int) -> tuple[Array, Array] | None:
    """Return None unless the function is affine on rows of every size and sign."""

    def images(rows: Array) -> Array:
        return on_host(np.asarray(function(rows))).reshape(len(rows), -1)

    rows = np.random.default_rng(0).normal(size=(len(_SIZES), p)) * _SIZES[:, None]
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            offset, found = images(np.zeros((1, p)))[0], images(rows)
            if not _is_close(images(-rows) + found, 2 * offset, np.abs(found) + np.abs(offset)):
                return None
            parts = [
                images(_STEP * np.eye(some.stop - some.start, p, some.start))
                for some in runs(p, max(2**22 // p, 1))
            ]
            matrix = (np.concatenate(parts) - offset) / _STEP
            sizes = np.abs(rows) @ np.abs(matrix) + np.abs(offset)
            is_affine = _is_close(rows @ matrix + offset, found, sizes)
    except (KarhunenError, TypeError, np.linalg.LinAlgError):
        return None
    return (matrix, offset) if is_affine and np.abs(matrix).max(initial=0) > 2**20 / _STEP else None


def _is_close(first: Array, second: Array, sizes: Array) -> bool:
    return bool(np.all(np.abs(first - second) <= 1e-5 * sizes.max(1, keepdims=True)))
