"""A result's tables, any one table, or a linear model, as files."""

import json
from collections.abc import Mapping
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from karhunen._files.atomic import Location, atomic, check_suffix, expand_home, sparing_data_of
from karhunen._files.folders import writing_folder
from karhunen._files.writing.safe_csv import Guard, escape_formula, open_csv, write_csv
from karhunen._files.writing.workbook import check_own_workbook, is_workbook, write_workbook
from karhunen._models.base.estimator import Estimator
from karhunen._results.result import Result, last_step
from karhunen._sources.arrays import Array
from karhunen._sources.extras import require
from karhunen.errors import ParameterError

TABLE_SUFFIXES = (".csv", ".xlsx", ".parquet")
_MODEL_SUFFIXES = (".onnx", ".safetensors")
_OPSET, _IR_VERSION = 13, 7


def export(result: Result | Any, path: Location, *, force: bool = False) -> Path:
    """Write every table of a result: to one .xlsx workbook, or as CSV files in a folder.

    The findings, notes and methods go into a table of their own, `notes`. A workbook, or a file in
    the folder, is replaced only if it is as karhunen left it, or with `force`. Files of an earlier
    analysis in the folder are removed.

    To a name that ends in .onnx or .safetensors, write instead a linear model, or a result's, as
    the `W` and `b` of its `as_affine`.
    """
    path = expand_home(path)
    model = result.model if isinstance(result, Result) else result
    if isinstance(model, Estimator) and (model is result or path.suffix.lower() in _MODEL_SUFFIXES):
        with sparing_data_of(model):
            return _export_model(model, path)
    if not isinstance(result, Result):
        raise ParameterError(f"export takes what kh.analyze returns, not {type(result).__name__}.")
    with sparing_data_of(last_step(model)):
        return _write_tables(result, path, force)


def _write_tables(result: Result, path: Path, force: bool) -> Path:
    lines = [*(("finding", x) for x in result.findings), *(("note", x) for x in result.notes)]
    notes = pd.DataFrame([*lines, ("methods", result.methods)], columns=["kind", "text"])
    tables: Mapping[str, pd.DataFrame] = {"notes": notes.set_index("kind"), **result.tables}
    if is_workbook(path):
        with atomic(path) as temporary:
            check_own_workbook(path, "tables", force)
            write_workbook(tables, temporary, "tables")
        return path
    with writing_folder(result, path, [f"{name}.csv" for name in tables], force):
        for name, table in tables.items():
            with atomic(path / f"{name}.csv") as temporary, open_csv(temporary) as out:
                write_csv(table, out)
    return path


def write_table(
    table: pd.DataFrame, path: Location, index: bool, guard: Guard = escape_formula
) -> None:
    """Write one table, in the format that the file's name gives."""
    suffix = check_suffix(path, TABLE_SUFFIXES)
    with atomic(path) as temporary:
        if suffix == ".xlsx":
            write_workbook({"table": table}, temporary, "rows", index)
        elif suffix == ".parquet":
            plain = table.rename(columns=str)
            plain.attrs = {}  # pandas would write the notes and the names of files with it.
            plain.to_parquet(temporary, index=index)
        else:
            with open_csv(temporary) as out:
                write_csv(table, out, index, guard=guard)


def _export_model(model: Any, path: Path) -> Path:
    """Write a linear model as ONNX or safetensors, to be served without karhunen."""
    suffix = check_suffix(path, _MODEL_SUFFIXES)
    normalizes = bool(model.get_params().get("normalize"))
    linear = copy(model).set_params(normalize=False) if normalizes else model
    matrix, offset = map(np.ascontiguousarray, linear.as_affine())
    if matrix.dtype.kind == "c":
        raise ParameterError(f"{path} cannot hold a complex model. Use model.as_affine().")
    about = {"normalize": json.dumps(normalizes)}
    if model._schema.columns is not None:
        about["columns"] = json.dumps(list(map(str, model._schema.columns)))
    if suffix == ".onnx":
        content = _as_onnx(matrix, offset, normalizes, about)
    else:
        library = require("safetensors.numpy", "safetensors")
        content = library.save({"W": matrix, "b": offset}, about)
    with atomic(path) as temporary:
        temporary.write_bytes(content)
    return path


def _as_onnx(matrix: Array, offset: Array, normalizes: bool, about: dict[str, str]) -> bytes:
    onnx = require("onnx", "onnx")
    helper, tensor = onnx.helper, onnx.numpy_helper.from_array
    nodes = [helper.make_node("Gemm", ["X", "W", "b"], ["linear" if normalizes else "scores"])]
    if normalizes:
        nodes.append(helper.make_node("LpNormalization", ["linear"], ["scores"], axis=1, p=2))
    kind = helper.np_dtype_to_tensor_dtype(matrix.dtype)
    rows = [helper.make_tensor_value_info("X", kind, ["rows", matrix.shape[0]])]
    scores = [helper.make_tensor_value_info("scores", kind, ["rows", matrix.shape[1]])]
    weights = [tensor(matrix, "W"), tensor(offset, "b")]
    graph = helper.make_graph(nodes, "karhunen", rows, scores, weights)
    opsets = [helper.make_opsetid("", _OPSET)]
    whole = helper.make_model(
        graph, producer_name="karhunen", ir_version=_IR_VERSION, opset_imports=opsets
    )
    helper.set_model_props(whole, about)
    return bytes(whole.SerializeToString())
