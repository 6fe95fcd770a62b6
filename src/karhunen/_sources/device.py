"""Where a block's arithmetic runs: in NumPy, or on the device that holds the array."""

import math
import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from karhunen._sources import memory, pytorch
from karhunen._sources.arrays import Array, DType, Matrix, double
from karhunen._sources.extras import require
from karhunen._sources.masks import unmasked
from karhunen.errors import LimitError, MissingExtraError

_RUN, _RUNS = 512, 16
"""Terms that are added one by one in single precision, and so many such sums: as BLAS does."""
_TILE_BYTES = 2**28
_TILES = 16
"""The memory that a pass may hold at once, in tiles."""


@dataclass(frozen=True)
class Device:
    """An array API namespace and one of its devices. Without a namespace, NumPy."""

    namespace: Any = None
    location: Any = None

    @property
    def is_host(self) -> bool:
        return self.namespace is None

    @property
    def xp(self) -> Any:
        return np if self.namespace is None else self.namespace

    def current(self) -> AbstractContextManager[Any]:
        """CuPy allocates and computes on the thread's current device, wherever its operands are."""
        return self.location if self._is_cupy else nullcontext()

    @property
    def _is_cupy(self) -> bool:
        return type(self.location).__module__.startswith("cupy")

    def available(self) -> int:
        """Return the bytes that may be allocated here, with any that the library keeps for reuse.

        Summaries cross to the host, so it is never more than there is in main memory.
        """
        free = memory.available()
        library = getattr(sys.modules.get("torch"), getattr(self.location, "type", "cpu"), None)
        if self._is_cupy:
            with self.current():
                kept = sys.modules["cupy"].get_default_memory_pool().free_bytes()
            return min(free, int(self.location.mem_info[0] + kept))
        if library is None or not hasattr(library, "mem_get_info"):  # It uses main memory.
            return free
        kept = library.memory_reserved(self.location) - library.memory_allocated(self.location)
        return min(free, int(library.mem_get_info(self.location)[0] + kept))

    def reserve(self, size: float, purpose: str, alternative: str) -> None:
        """Refuse a job that cannot fit here, before anything is allocated."""
        memory.reserve(size, purpose, alternative)
        if not (self.is_host or size <= 2**20 or size <= (free := self.available())):
            raise LimitError(
                f"{purpose} needs about {memory.format_bytes(size)}, and "
                f"{memory.format_bytes(free)} is free on {self.location}. {alternative}"
            )

    def tile_bytes(self, whole: int) -> int:
        """Return how much of so many bytes to work on at once: less on a nearly full device."""
        if whole <= 2**16:
            return whole
        # As a power of two, it seldom changes between fits, which then repeat to the bit.
        return min(_TILE_BYTES, 1 << max(self.available() // _TILES, 2**16).bit_length() - 1)

    def keeps_single_precision(self) -> bool:
        """Whether a product of float32 has all its digits just now: no TF32, and no autocast.

        A trial sees every way of asking for fewer, and changes no setting of the user's.
        """
        finest = np.float32(1 + 2**-23)
        cells, ones = self.put(np.full((256, 256), finest)), self.put(np.eye(256, dtype="f"))
        with self.current():
            return bool(self.get((cells.T @ ones)[:1, :1]).item() == finest)

    def take(self, array: Matrix, places: Array, axis: int) -> Array:
        """Return a copy of a few rows or columns, as NumPy's."""
        if self.is_host:
            return memory.sample_cells(array, *[slice(None)] * axis, places)
        with self.current():
            return self.get(self.xp.take(array, self.put(places), axis=axis))

    def put(self, array: Array, dtype: DType | None = None) -> Matrix:
        """Return a NumPy array as an array of this device, in single precision if it must be."""
        array = np.asarray(array, dtype=dtype)
        if self.is_host:
            return array
        is_narrowed = array.dtype.char in "dD" and not self.has_double_precision
        array = array.astype({"d": "f", "D": "F"}[array.dtype.char] if is_narrowed else array.dtype)
        with self.current():
            return self.xp.asarray(array, device=self.location)

    def get(self, array: Matrix) -> Array:
        """Return an array of this device as a NumPy array."""
        if self.is_host or pytorch.is_tensor(array):
            return unmasked(array)
        if require("array_api_compat", "gpu").is_cupy_array(array):
            array = array.get()
        else:
            # A copy, since older NumPy makes the shared memory read-only.
            array = np.from_dlpack(self.xp.asarray(array, device=self._default_location())).copy()
        return np.asarray(array)

    def svd(self, array: Matrix) -> Any:
        """Return the thin SVD. On CUDA, PyTorch's default driver loses small singular values."""
        is_torch_cuda = getattr(self.location, "type", None) == "cuda"
        driver = {"driver": "gesvd"} if is_torch_cuda else {}
        return self.xp.linalg.svd(array, full_matrices=False, **driver)

    def _default_location(self) -> Any:
        return self.xp.__array_namespace_info__().default_device()

    def cast(self, array: Matrix, dtype: DType) -> Matrix:
        if self.is_host:
            return array.astype(dtype, copy=False)
        return self.xp.astype(array, getattr(self.xp, dtype.name), copy=False)

    def zeros(self, shape: tuple[int, ...], dtype: DType) -> Matrix:
        if self.is_host:
            return np.zeros(shape, dtype)
        with self.current():
            return self.xp.zeros(shape, dtype=getattr(self.xp, dtype.name), device=self.location)

    def dtype_of(self, array: Matrix) -> DType:
        """Return NumPy's name for an array's type; float32 for one it lacks, such as bfloat16."""
        if isinstance(array.dtype, np.dtype):
            return array.dtype
        if pytorch.is_tensor(array):
            return pytorch.type_of(array)
        named = self.xp.__array_namespace_info__().dtypes()
        name: str = next(name for name, each in named.items() if each == array.dtype)
        return np.dtype(name)

    def conj(self, array: Matrix) -> Matrix:
        """Return the complex conjugate, without copying a real array."""
        if self.dtype_of(array).kind != "c":
            return array
        return array.conj() if self.is_host else self.xp.conj(array)

    def dot(self, left: Matrix, right: Matrix) -> Matrix:
        """Return `left @ right`, whose rounding builds up no faster than BLAS's."""
        if not self.is_host:
            dtype = self.dtype_of(right)
            is_long = right.shape[0] > _RUN and dtype != double(dtype)
            return self.cast(self._dot_by_runs(left, right), dtype) if is_long else left @ right
        # NumPy's `@` keeps the GIL when the result is small, however long the sum; `dot` does not.
        dense = isinstance(left, np.ndarray) and isinstance(right, np.ndarray)
        return (
            np.dot(left, right) if dense and left.flags.forc and right.flags.forc else left @ right
        )

    def _dot_by_runs(self, left: Matrix, right: Matrix) -> Matrix:
        """A GPU would add all the terms one by one. So runs of them are multiplied as a batch."""
        if left.ndim == 1:
            return self._dot_by_runs(left[None, :], right)[0, :]
        xp, (height, n_terms), width = self.xp, left.shape, right.shape[1]
        dtype, start = self.dtype_of(right), 0
        total = self.zeros((height, width), double(dtype))
        run_bytes = max(height * width * dtype.itemsize, 1)
        most_runs = max(self.tile_bytes(run_bytes * n_terms // _RUN) // run_bytes, 1)
        while start < n_terms:
            length = min(_RUN, n_terms - start)
            n_runs = min((n_terms - start) // length, most_runs)
            runs = max(n_runs // _RUNS, 1), min(n_runs, _RUNS), length
            terms = slice(start, start := start + math.prod(runs))
            lefts = xp.reshape(left[:, terms].T, (*runs, height))
            sums = xp.sum(lefts.mT @ xp.reshape(right[terms, :], (*runs, width)), axis=1)
            total += xp.sum(self.cast(sums, double(dtype)), axis=0)
        return total

    @cached_property
    def has_double_precision(self) -> bool:
        try:
            self.zeros((1,), np.dtype(np.float64))
        except (TypeError, ValueError):
            return False
        return True


HOST = Device()


def device_of(array: Any) -> Device:
    """Return the device that holds an array; the host for NumPy's and for anything else."""
    if array is None or isinstance(array, np.ndarray):
        return HOST
    library = type(array).__module__.partition(".")[0]
    foreign = hasattr(array, "__array_namespace__") or hasattr(array, "__torch_function__")
    # JAX arrays cannot be written in place, and convert themselves to NumPy.
    if library in ("numpy", "jax", "jaxlib"):
        return HOST
    if not (foreign or library == "cupy"):
        return HOST
    try:
        compat = require("array_api_compat", "gpu")
    except MissingExtraError:
        if getattr(getattr(array, "device", None), "type", None) != "cpu":
            raise
        return HOST
    return Device(compat.array_namespace(array), compat.device(array))


def is_foreign(array: Any) -> bool:
    """Whether this is an array that may be on a GPU, and so may not convert itself to NumPy's."""
    return pytorch.is_tensor(array) or not device_of(array).is_host


def on_host(array: Any) -> Array:
    """Return an array of any library, or a list of its rows, as NumPy's."""
    if isinstance(array, list | tuple) and array and is_foreign(array[0]):
        return np.array([on_host(each) for each in array])
    return array if type(array) is np.ndarray else device_of(array).get(array)
