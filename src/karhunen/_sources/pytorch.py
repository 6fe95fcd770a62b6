"""PyTorch's layouts and types that NumPy lacks. PyTorch itself is never imported."""

from typing import Any

import numpy as np
from scipy import sparse

from karhunen._sources.arrays import Array, DType
from karhunen._sources.memory import reserve
from karhunen.errors import DataError

_NUMPY_TYPES = (
    "float16 float32 float64 complex64 complex128 bool "
    "int8 int16 int32 int64 uint8 uint16 uint32 uint64"
).split()


def is_tensor(data: Any) -> bool:
    return hasattr(data, "layout") and hasattr(data, "detach")


def is_sparse_tensor(data: Any) -> bool:
    return is_tensor(data) and "sparse" in str(data.layout)


def type_of(tensor: Any) -> DType:
    """Return NumPy's type that holds a tensor's cells exactly, or refuse the tensor."""
    name = str(tensor.dtype).removeprefix("torch.")
    if tensor.is_meta or tensor.is_nested or tensor.is_mkldnn:
        kind = "meta" if tensor.is_meta else "nested" if tensor.is_nested else "oneDNN"
        raise DataError(f"The cells of a {kind} tensor cannot be read. Pass a dense or sparse one.")
    if name in _NUMPY_TYPES:
        return np.dtype(name)
    if name.startswith(("bfloat16", "float8", "complex32")):
        return np.dtype(np.complex64 if tensor.is_complex() else np.float32)
    remedy = "tensor.dequantize()" if tensor.is_quantized else "it as float32"
    raise DataError(f"A tensor of {name} cannot be read. Pass {remedy}.")


def to_numpy(tensor: Any) -> Array:
    """Return a tensor of any layout and device as an array, which may share its memory."""
    dtype = type_of(tensor)
    if is_sparse_tensor(tensor):
        purpose = "Making the sparse tensor dense, as this method must,"
        reserve(tensor.numel() * dtype.itemsize, purpose, "Pass a part of it.")
    tensor = tensor.detach().cpu()
    if dtype.name not in str(tensor.dtype).split("."):
        tensor = tensor.cfloat() if dtype.kind == "c" else tensor.float()
    return np.asarray(tensor.to_dense().numpy(force=True))


def to_scipy(tensor: Any) -> Any:
    """Return a sparse tensor with two modes as SciPy's, in main memory."""
    entries = tensor.detach().cpu().to_sparse_coo()
    if entries.dense_dim():
        raise DataError("The sparse tensor has a dense mode. Pass tensor.to_dense().")
    # Repeated entries are left for SciPy to add: PyTorch cannot in every type.
    values = to_numpy(entries._values())
    values = values.astype(np.float32) if values.dtype == np.float16 else values
    return sparse.coo_array((values, tuple(to_numpy(entries._indices()))), tuple(tensor.shape))
