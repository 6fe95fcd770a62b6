"""An estimator's state as JSON and arrays. docs/model-files.md gives the format."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._catalogue import ESTIMATORS, RECORDS, located
from karhunen._linalg.basics.centre import Centre
from karhunen._models.fields.grid import Grid
from karhunen._sources.arrays import Array
from karhunen._sources.device import HOST, Device, device_of
from karhunen._stored import spellings_of, stored_name
from karhunen._tables.frames import NUMERIC_KINDS
from karhunen.errors import ParameterError


def is_listed(value: Any, among: dict[str, str]) -> bool:
    return stored_name(type(value)) in among


def _as_in_files(kind: type, items: Mapping[str, Any]) -> dict[str, Any]:
    spellings = spellings_of(kind)
    return {spellings.get(name, name): item for name, item in items.items()}


def _as_in_code(kind: type, items: Mapping[str, Any]) -> dict[str, Any]:
    names = {spelling: name for name, spelling in spellings_of(kind).items()}
    return {names.get(name, name): item for name, item in items.items()}


class Encoder:
    """Plain values stand for themselves. Anything else is an object with a `type`."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self._names: dict[int, str] = {}

    def encode(self, value: Any, place: str) -> Any:
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, np.random.Generator | np.random.RandomState):
            return None  # It has played its part in the fit.
        if type(value) is float and math.isfinite(value):
            return value
        if isinstance(value, list):
            return [self.encode(item, place) for item in value]
        if is_listed(value, ESTIMATORS):
            return self._estimator(value)
        if not device_of(value).is_host:
            value = device_of(value).get(value)
        if isinstance(value, np.ndarray) and value.dtype.kind in NUMERIC_KINDS:
            name = self._names.setdefault(id(value), f"array_{len(self.arrays)}")
            self.arrays[name] = value
            return {"type": "array", "name": name, "dtype": value.dtype.str, "shape": value.shape}
        kind, parts = _parts(value, place)
        return {"type": kind, **{name: self.encode(part, place) for name, part in parts.items()}}

    def _estimator(self, model: Any) -> dict[str, Any]:
        parameters, state = model.get_params(deep=False), model._saved_state()
        state |= {"_like": None} if "_like" in state else {}  # Arrays come back as NumPy's.
        sections = {"parameters": parameters, "state": _as_in_files(type(model), state)}
        return {"type": "estimator", "class": stored_name(type(model))} | {
            section: {name: self.encode(item, name) for name, item in items.items()}
            for section, items in sections.items()
        }


def _parts(value: Any, place: str) -> tuple[str, dict[str, Any]]:
    if is_listed(value, RECORDS):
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


_SPARSE_PARTS = ("data", "indices", "indptr", "shape")


def _sparse(data: Array, indices: Array, indptr: Array, shape: tuple[int, int]) -> Any:
    matrix = sparse.csr_array((data, indices, indptr), shape)
    matrix.check_format()
    return matrix


def _objects(items: list[Any], dtype: str, shape: list[int]) -> Array:
    return np.fromiter(items, object, len(items)).astype(dtype).reshape(shape)


def _scalar(dtype: str, value: str) -> Any:
    return np.dtype(dtype).type(value == "True" if np.dtype(dtype).kind == "b" else value)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "scalar": _scalar,
    "number": lambda value: complex(value) if "j" in value else float(value),
    "tuple": lambda items: tuple(items),
    "mapping": lambda keys, values: dict(zip(keys, values, strict=True)),
    "dtype": lambda value: np.dtype(value),
    "objects": _objects,
    "timestamp": lambda value: pd.Timestamp(value),
    "index": lambda items, name: pd.Index(items, name=name, tupleize_cols=False),
    "series": lambda values, index, name: pd.Series(values, index, name=name),
    "frame": lambda values, index, columns: pd.DataFrame(dict(enumerate(values)), index).set_axis(
        columns, axis=1
    ),
    "data_array": lambda grid, values: grid.array(values),
    "host": lambda: HOST,
    "sparse": _sparse,
}


def decode(node: Any, arrays: Mapping[str, Array]) -> Any:
    """Rebuild a value. Anything unexpected raises KeyError, TypeError or ValueError."""
    if isinstance(node, list):
        return [decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    kind = node["type"]
    if kind == "array":
        array = arrays[node["name"]]
        if [array.dtype.str, list(array.shape)] != [node["dtype"], node["shape"]]:
            raise ValueError(f"{node['name']} is not the array that the manifest describes")
        return array
    if kind == "estimator":
        parameters, state = (
            {name: decode(item, arrays) for name, item in node[section].items()}
            for section in ("parameters", "state")
        )
        model = located(ESTIMATORS[node["class"]])(**parameters)
        state = _as_in_code(type(model), state)
        if hidden := [name for name in state if callable(getattr(type(model), name, None))]:
            raise ValueError(f"{hidden[0]} is not an attribute")
        vars(model).update(state)
        return model
    parts = {name: decode(part, arrays) for name, part in node.items() if name != "type"}
    if kind in RECORDS:
        record = located(RECORDS[kind])
        return record(**_as_in_code(record, parts))
    return _BUILDERS[kind](**parts)
