"""Where a block's arithmetic runs: in NumPy, or on the device that holds the array."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from karhunen._sources.arrays import Array, DType, Matrix
from karhunen._sources.extras import require
from karhunen._sources.masks import unmasked
from karhunen.errors import MissingExtraError

_TYPE_NAMES = (
    "float32 float64 complex64 complex128 float16 bool "
    "int8 int16 int32 int64 uint8 uint16 uint32 uint64"
).split()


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
        is_cupy = type(self.location).__module__.startswith("cupy")
        return self.location if is_cupy else nullcontext()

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
        if self.is_host:
            return unmasked(array)
        compat = require("array_api_compat", "gpu")
        if compat.is_torch_array(array):
            array = self.cast(array, self.dtype_of(array)).detach().cpu().resolve_conj().numpy()
        elif compat.is_cupy_array(array):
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
        for name in _TYPE_NAMES:
            if hasattr(self.xp, name) and array.dtype == getattr(self.xp, name):
                return np.dtype(name)
        return np.dtype(np.float32)

    def conj(self, array: Matrix) -> Matrix:
        """Return the complex conjugate, without copying a real array."""
        if self.dtype_of(array).kind != "c":
            return array
        return array.conj() if self.is_host else self.xp.conj(array)

    def dot(self, left: Matrix, right: Matrix) -> Matrix:
        # NumPy's `@` keeps the GIL when the result is small, however long the sum; `dot` does not.
        dense = isinstance(left, np.ndarray) and isinstance(right, np.ndarray)
        return (
            np.dot(left, right) if dense and left.flags.forc and right.flags.forc else left @ right
        )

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


def on_host(array: Any) -> Array:
    """Return an array of any library as NumPy's."""
    return array if type(array) is np.ndarray else device_of(array).get(array)
