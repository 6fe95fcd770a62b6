"""An array of samples from a .npy or .npz file, labelled by the vectors saved beside it."""

from collections.abc import Hashable
from dataclasses import replace

import pandas as pd

from karhunen._files.arrays import read_arrays
from karhunen._files.atomic import Location
from karhunen._sources.arrays import Array
from karhunen._tables.names import listing, quoted, suggestion
from karhunen._tables.tensors import Tensor, as_tensor, plain_labels
from karhunen.errors import FileError


def read_tensor(path: Location, name: str | None = None) -> Tensor:
    """Return the named array, or by default the one with the most modes."""
    arrays = read_arrays(path)
    if name is None:
        most = max(array.ndim for array in arrays.values())
        name, *rivals = (each for each, array in arrays.items() if array.ndim == most)
        if rivals:
            raise FileError(
                f"In {path}, {listing([name, *rivals])} have equally many modes. Name the one to "
                "analyse with --array, or save it alone, as karhunen apply needs."
            )
    elif name not in arrays:
        raise FileError(f"{path} has no array {quoted(name)}. {suggestion(name, list(arrays))}")
    tensor = as_tensor(arrays.pop(name))
    shape = tensor.values.shape
    vectors = {
        each: plain_labels(array.astype(str) if array.dtype.kind == "S" else array)
        for each, array in arrays.items()
        if _is_labels(array)
    }
    names = _mode_names({each: len(x) for each, x in vectors.items() if x.is_unique}, shape)
    groups = {
        each: labels.astype(str)
        for each, labels in vectors.items()
        if len(labels) == shape[0] and shape.count(shape[0]) == 1 and not labels.is_unique
        if labels.dtype.kind != "f"
    }
    notes = [f"{quoted(each)} labels mode {mode}." for mode, each in enumerate(names) if each]
    notes += [f"{quoted(each)} groups the samples." for each in groups]
    if unused := [each for each in arrays if each not in names and each not in groups]:
        notes.append(f"Set aside, as they do not clearly label one mode: {listing(unused)}.")
    labels = tuple(None if each is None else vectors[str(each)] for each in names)
    return replace(
        tensor, names=names, labels=labels, groups=pd.DataFrame(groups), attrs={"notes": notes}
    )


def _is_labels(array: Array) -> bool:
    return array.ndim == 1 and array.dtype.kind in "biufMSU" and array.dtype != "float16"


def _mode_names(lengths: dict[str, int], shape: tuple[int, ...]) -> tuple[Hashable | None, ...]:
    """Match vectors to modes by length. Modes of one length take theirs in the order saved."""
    names = []
    for mode, size in enumerate(shape):
        fitting = [name for name, length in lengths.items() if length == size]
        is_clear = len(fitting) == shape.count(size)
        names.append(fitting[shape[:mode].count(size)] if is_clear else None)
    return tuple(names)
