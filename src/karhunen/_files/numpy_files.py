"""Arrays of any number of dimensions, from NumPy's .npy and .npz files, without pickle."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.lib import format as npy_format

from karhunen._files.atomic import Location
from karhunen._files.reading.formats.npy import read_header
from karhunen._files.reading.input_file import input_at
from karhunen._files.remote import local_path
from karhunen._messages import Option, listing, quoted
from karhunen._sources.arrays import Array
from karhunen._sources.memory import reserve
from karhunen._tables.names import suggestion
from karhunen._tables.tensors import Tensor, as_tensor, plain_labels
from karhunen.errors import FileError, LimitError

_DAMAGE = (
    zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, OSError, RuntimeError,
    MemoryError, AttributeError, LookupError, SyntaxError, TypeError, ValueError,
)  # fmt: skip


@contextmanager
def reporting_damage(path: Location) -> Iterator[None]:
    """Turn whatever a broken file makes NumPy or zipfile raise into one message."""
    try:
        yield
    except (FileError, LimitError):
        raise
    except _DAMAGE as error:
        detail = f"it lacks or misnames {error}" if isinstance(error, KeyError) else str(error)
        raise FileError(f"{path} is damaged ({detail[:200]}). Copy it or save it again.") from None


def reserve_for(path: Location, size: int) -> None:
    """Refuse to load a file whose arrays, of this many bytes, would not fit in memory."""
    reserve(size, f"Loading {path}", "Use a machine with more memory.")


def read_arrays(path: Location) -> dict[str, Array]:
    """Return every array by name. That of a .npy file is `arr_0`, as if from `numpy.savez`."""
    if (file := local_path(path)).is_dir() or not (str(path) == "-" or file.exists()):
        raise FileError(f"There is no file {path}. Check the name and the folder.")
    source = input_at(file, str(path))
    with source.open() as stream, reporting_damage(source.name):
        start = stream.read(len(npy_format.MAGIC_PREFIX))
        stream.seek(0)
        if start == npy_format.MAGIC_PREFIX:
            return {"arr_0": _read(stream, source.name)}
        if start.startswith(b"PK"):
            with zipfile.ZipFile(stream) as archive:
                if members := [each for each in archive.namelist() if each.endswith(".npy")]:
                    return {x[:-4]: _read_member(archive, source.name, x) for x in members}
        raise FileError(
            f"{source.name} holds no NumPy array. Give a .npy file from numpy.save, or an .npz "
            "file from numpy.savez."
        )


def _read_member(archive: zipfile.ZipFile, place: str, member: str) -> Array:
    with archive.open(member) as stream:
        return _read(stream, f'{place}, array "{member[:-4]}",')


def _read(stream: IO[Any], place: str) -> Array:
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise FileError(
            f"{place} holds Python objects, which cannot be read safely. Save numbers, or text "
            "converted with .astype(str)."
        )
    reserve_for(place.rstrip(","), math.prod(shape) * dtype.itemsize)
    stream.seek(0)
    array = npy_format.read_array(stream, allow_pickle=False)
    if stream.read(1):
        raise FileError(
            f"{place} goes on after its first array, as when several are saved to one file. "
            "Save each to a file of its own, or use numpy.savez."
        )
    return np.asarray(array, dtype.newbyteorder("="))


def read_tensor(path: Location, name: str | None = None) -> Tensor:
    """Return the named array, or by default the one with the most modes."""
    arrays = read_arrays(path)
    if name is None:
        most = max(array.ndim for array in arrays.values())
        name, *rivals = (each for each, array in arrays.items() if array.ndim == most)
        if rivals:
            raise FileError(
                f"In {path}, {listing([name, *rivals])} have equally many modes. Name the one to "
                f"analyse with {Option('array')}, or save it alone, as karhunen apply needs."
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
