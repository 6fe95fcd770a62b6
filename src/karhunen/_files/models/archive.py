"""Saving and loading fitted models, without pickle. docs/model-files.md outlines the format.

In the manifest, null, booleans, text, finite numbers and lists stand for themselves. Any other
value is an object with one of these as its `type`:

- `array`: the `name` of the archive's member, with its `dtype` and `shape`.
- `estimator`: its `class`, one of the `estimators` in _catalogue.json; `parameters`; `state`.
- One of the `records` there, such as `Moments` or `InputSchema`: the fields of that dataclass.
- `objects`, an array of text or objects: `items`, `dtype`, `shape`.
- `data_array`, from xarray: `values`, and a `grid` of its name, dimensions and coordinates.
- `sparse`, as CSR: `data`, `indices`, `indptr`, `shape`.
- `tuple`: `items`. `mapping`: `keys` and `values`.
- `index`, `series`, `frame`: pandas' labels and values.
- `scalar`, `number`, `dtype`, `timestamp`: `value` as text. A NumPy scalar also has its `dtype`.
- `host`: no fields. It marks arrays as NumPy's.

A file without a checksum is not checked. Pursuit's `low_rank_` and `sparse_` add up to the table,
and are left out.

The names of classes, attributes and fields in a file are the format's own, and
tests/model_format.txt lists them all. `@stored` lets the code spell them otherwise. An attribute
that is added needs a default for older files. Any other change needs a new `format_version` and a
step in `migrate`. The files in tests/every/saved and tests/data stay as they are, and fail the
tests if that is forgotten.
"""

import dataclasses
import json
import math
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen import __version__
from karhunen._catalogue import ESTIMATORS, RECORDS, located
from karhunen._files.atomic import Location, atomic, expand_home, sparing_data_of
from karhunen._files.numpy_files import reporting_damage, reserve_for
from karhunen._messages import by_caller, plural, warn
from karhunen._models.fields.grid import Grid
from karhunen._results.result import Result
from karhunen._sources.arrays import Array, Centre
from karhunen._sources.device import HOST, Device, device_of
from karhunen._sources.memory import format_bytes
from karhunen._stored import spellings_of, stored_name
from karhunen._tables.frames import NUMERIC_KINDS
from karhunen.errors import FileError, KarhunenWarning, LimitError, ParameterError

_FORMAT = "karhunen-model"
_FORMAT_VERSION = 2
MAX_BYTES = 16 * 10**9
_MAX_MANIFEST_BYTES = 256 * 10**6
_MANIFEST = "manifest"
_OF_THE_INPUT = "columns steps levels alleles knows_means label_column blank_estimator".split()
_SPARSE_PARTS = ("data", "indices", "indptr", "shape")


def save(model: Any, path: Location) -> Path:
    """Write a fitted estimator, or the model of a `Result`, to an .npz file.

    The file holds no training rows, unless the method needs them; a warning then says so.

    Examples
    --------
    >>> import tempfile, karhunen as kh
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     kh.load(kh.save(kh.PCA(1).fit([[1, 1], [1, 2], [4, 4]]), f"{folder}/model.npz"))
    PCA(n_components=1)
    """
    model = model.model if isinstance(model, Result) else model
    if stored_name(type(model)) not in ESTIMATORS:
        raise ParameterError(
            f"Only karhunen's own estimators can be saved, not {type(model).__name__}."
        )
    model._check_fitted()
    encoder = _Encoder()
    encoded = encoder.encode(model, "model")
    manifest = {
        "format": _FORMAT,
        "format_version": _FORMAT_VERSION,
        "written_by": __version__,
        "checksum": _checksum(encoded),
        "model": encoded,
    }
    text = json.dumps(manifest, allow_nan=False).encode()
    members: dict[str, Any] = {_MANIFEST: np.array(text), **encoder.arrays}
    _check_sizes(path, len(text), sum(array.nbytes for array in members.values()))
    with sparing_data_of(model), atomic(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **members)
    if count := model._held_rows():
        warn(
            f"{Path(path).name} holds {plural(count, 'row')} of the data, as this "
            f"{type(model).__name__} keeps all that it takes to rebuild them. Share it only as you "
            "would the data.",
            KarhunenWarning,
        )
    return expand_home(path)


def _checksum(encoded: Any) -> int:
    """Return the CRC-32 of a model's JSON, by which a changed manifest is noticed."""
    return zlib.crc32(json.dumps(encoded).encode())


def _check_sizes(path: Location, manifest: int, total: int) -> None:
    """Refuse a model file whose manifest or whole content, in bytes, is over the limit."""
    parts = ("manifest", manifest, _MAX_MANIFEST_BYTES), ("content", total, MAX_BYTES)
    for part, size, limit in parts:
        if size > limit:
            raise LimitError(
                f"The {part} of {path} takes {format_bytes(size)}, and the limit for a model file "
                f"is {format_bytes(limit)}. Keep fewer components or columns."
            )


def load(path: Location) -> Any:
    """Return the estimator that `save` wrote. Nothing in the file is run as code."""
    if not expand_home(path).is_file():
        raise FileError(f"There is no model file {path}. Check the name and the folder.")
    with reporting_damage(path), expand_home(path).open("rb") as file:
        if file.read(2) != b"PK":
            raise _not_a_model_error(path)
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return _read_model(archive, path)


def _not_a_model_error(path: Location) -> FileError:
    source = by_caller(command="--save", python="kh.save")
    return FileError(f"{path} is not a karhunen model file. Give one from {source}.")


def _read_model(archive: Any, path: Location) -> Any:
    """Check an open archive's sizes, format and checksum, and rebuild the estimator in it."""
    sizes = {info.filename: info.file_size for info in archive.zip.infolist()}
    if f"{_MANIFEST}.npy" not in sizes:
        raise _not_a_model_error(path)
    _check_sizes(path, sizes[f"{_MANIFEST}.npy"], sum(sizes.values()))
    reserve_for(path, sum(sizes.values()))
    manifest = json.loads(archive[_MANIFEST].item())
    if not isinstance(manifest, dict) or manifest.get("format") != _FORMAT:
        raise _not_a_model_error(path)
    if manifest["format_version"] > _FORMAT_VERSION:
        raise FileError(
            f"{path} is in format {manifest['format_version']}, from a newer karhunen, and this "
            f"one reads up to format {_FORMAT_VERSION}. To upgrade, run `pip install .` in a newer "
            "copy of the source."
        )
    is_unchanged = manifest.get("checksum") in (None, _checksum(manifest["model"]))
    model = _decode(migrate(manifest["model"], manifest["format_version"]), dict(archive))
    if not is_unchanged:
        raise ValueError("its manifest was changed after it was saved")
    model._check_fitted()
    return model


def migrate(node: Any, version: int) -> Any:
    """Return a model's JSON, saved in this `version` of the format, as the present one has it."""
    return _with_schemas(node) if version < 2 else node


def _with_schemas(node: Any) -> Any:
    """Return JSON of format 1 with an `InputSchema` for each estimator, made of its attributes."""
    if isinstance(node, list):
        return [_with_schemas(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {name: _with_schemas(item) for name, item in node.items()}
    if node.get("type") == "estimator":
        state = node["state"]
        fields = {name: state.pop(f"_{name}") for name in _OF_THE_INPUT if f"_{name}" in state}
        conventions = {"type": "Conventions", "vector": state.pop("_vector", None)}
        state["_schema"] = {"type": "InputSchema", "conventions": conventions, **fields}
    return node


# An estimator's state as JSON and arrays.


def _as_in_files(owner: type, items: Mapping[str, Any]) -> dict[str, Any]:
    """Return a class's attributes under the names that they have in model files."""
    spellings = spellings_of(owner)
    return {spellings.get(name, name): item for name, item in items.items()}


def _as_in_code(owner: type, items: Mapping[str, Any]) -> dict[str, Any]:
    """Return attributes from a model file under the names that they have in the class."""
    names = {spelling: name for name, spelling in spellings_of(owner).items()}
    return {names.get(name, name): item for name, item in items.items()}


class _Encoder:
    """Turns a model into JSON, and collects its numeric arrays to be stored beside that."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self._names: dict[int, str] = {}

    def encode(self, value: Any, place: str) -> Any:
        """Return a value as JSON: itself if it is plain, or else an object with a `type`.

        `place` names the attribute that holds it, for a message.
        """
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, np.random.Generator | np.random.RandomState):
            return None  # It has played its part in the fit.
        if type(value) is float and math.isfinite(value):
            return value
        if isinstance(value, list):
            return [self.encode(item, place) for item in value]
        if stored_name(type(value)) in ESTIMATORS:
            return self._estimator(value)
        if not device_of(value).is_host:
            value = device_of(value).get(value)
        if isinstance(value, np.ndarray) and value.dtype.kind in NUMERIC_KINDS:
            name = self._names.setdefault(id(value), f"array_{len(self.arrays)}")
            self.arrays[name] = value
            return {"type": "array", "name": name, "dtype": value.dtype.str, "shape": value.shape}
        kind, parts = _split_into_parts(value, place)
        return {"type": kind, **{name: self.encode(part, place) for name, part in parts.items()}}

    def _estimator(self, model: Any) -> dict[str, Any]:
        """Return an estimator as JSON: its class, its parameters and its fitted state."""
        parameters = model.get_params(deep=False)
        state = model._saved_state()
        state |= {"_like": None} if "_like" in state else {}  # Arrays come back as NumPy's.
        sections = {"parameters": parameters, "state": _as_in_files(type(model), state)}
        return {"type": "estimator", "class": stored_name(type(model))} | {
            section: {name: self.encode(item, name) for name, item in items.items()}
            for section, items in sections.items()
        }


def _split_into_parts(value: Any, place: str) -> tuple[str, dict[str, Any]]:
    """Return the `type` under which a value is stored, and the parts that rebuild it."""
    if stored_name(type(value)) in RECORDS:
        value = value.normalised() if isinstance(value, Centre) else value
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return str(stored_name(type(value))), _as_in_files(type(value), fields)
    match value:
        case np.number() | np.bool_():
            return "scalar", {"dtype": value.dtype.str, "value": str(value)}
        case float() | complex():
            return "number", {"value": repr(value)}
        case tuple() | range():
            return "tuple", {"items": list(value)}
        case Mapping():
            return "mapping", {"keys": list(value), "values": list(value.values())}
        case np.dtype():
            return "dtype", {"value": value.str}
        case np.ndarray():
            items = value.ravel().tolist()
            return "objects", {"items": items, "dtype": value.dtype.str, "shape": list(value.shape)}
        case pd.Timestamp():
            return "timestamp", {"value": value.isoformat()}
        case pd.Index():
            return "index", {"items": value.tolist(), "name": value.name}
        case pd.Series():
            return "series", {"values": value.to_numpy(), "index": value.index, "name": value.name}
        case pd.DataFrame():
            columns = [column.to_numpy() for _, column in value.items()]
            return "frame", {"values": columns, "index": value.index, "columns": value.columns}
        case _ if type(value).__name__ == "DataArray":
            return "data_array", {"grid": Grid.of(value, value.dims), "values": value.to_numpy()}
        case Device():
            return "host", {}
        case _ if sparse.issparse(value):
            value = sparse.csr_array(value)
            return "sparse", {name: getattr(value, name) for name in _SPARSE_PARTS}
    raise ParameterError(
        f"{place} holds a {type(value).__name__}, and a model file holds only numbers and text. "
        "Replace it with set_params, and save again."
    )


def _build_sparse(data: Array, indices: Array, indptr: Array, shape: tuple[int, int]) -> Any:
    """Rebuild a sparse matrix, and check that its indices are within bounds."""
    matrix = sparse.csr_array((data, indices, indptr), shape)
    matrix.check_format()
    return matrix


def _build_objects(items: list[Any], dtype: str, shape: list[int]) -> Array:
    """Rebuild an array of text, dates or other objects from its items."""
    return np.fromiter(items, object, len(items)).astype(dtype).reshape(shape)


def _build_scalar(dtype: str, value: str) -> Any:
    return np.dtype(dtype).type(value == "True" if np.dtype(dtype).kind == "b" else value)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "scalar": _build_scalar,
    "number": lambda value: complex(value) if "j" in value else float(value),
    "tuple": lambda items: tuple(items),
    "mapping": lambda keys, values: dict(zip(keys, values, strict=True)),
    "dtype": lambda value: np.dtype(value),
    "objects": _build_objects,
    "timestamp": lambda value: pd.Timestamp(value),
    "index": lambda items, name: pd.Index(items, name=name, tupleize_cols=False),
    "series": lambda values, index, name: pd.Series(values, index, name=name),
    "frame": lambda values, index, columns: pd.DataFrame(dict(enumerate(values)), index).set_axis(
        columns, axis=1
    ),
    "data_array": lambda grid, values: grid.array(values),
    "host": lambda: HOST,
    "sparse": _build_sparse,
}


def _decode(node: Any, arrays: Mapping[str, Array]) -> Any:
    """Rebuild a value from its JSON and the archive's arrays.

    Anything unexpected raises KeyError, TypeError or ValueError.
    """
    if isinstance(node, list):
        return [_decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    kind = node["type"]
    if kind == "array":
        array = arrays[node["name"]]
        if [array.dtype.str, list(array.shape)] != [node["dtype"], node["shape"]]:
            raise ValueError(f"{node['name']} is not the array that the manifest describes")
        return array
    if kind == "estimator":
        parameters = {name: _decode(item, arrays) for name, item in node["parameters"].items()}
        state = {name: _decode(item, arrays) for name, item in node["state"].items()}
        model = located(ESTIMATORS[node["class"]])(**parameters)
        state = _as_in_code(type(model), state)
        if hidden := [name for name in state if callable(getattr(type(model), name, None))]:
            raise ValueError(f"{hidden[0]} is not an attribute")
        vars(model).update(state)
        return model
    parts = {name: _decode(part, arrays) for name, part in node.items() if name != "type"}
    if kind in RECORDS:
        record = located(RECORDS[kind])
        return record(**_as_in_code(record, parts))
    return _BUILDERS[kind](**parts)
