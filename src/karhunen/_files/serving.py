"""A linear model as ONNX or safetensors, to be served without karhunen."""

import json
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np

from karhunen._files.atomic import atomic, checked_suffix
from karhunen._sources.arrays import Array
from karhunen._sources.extras import require
from karhunen.errors import ParameterError

MODEL_SUFFIXES = (".onnx", ".safetensors")
_OPSET, _IR_VERSION = 13, 7


def export_model(model: Any, path: Path) -> Path:
    suffix = checked_suffix(path, MODEL_SUFFIXES)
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
        content = require("safetensors.numpy", "safetensors").save(
            {"W": matrix, "b": offset}, about
        )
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
    rows, scores = (
        [helper.make_tensor_value_info(name, kind, ["rows", width])]
        for name, width in zip(("X", "scores"), matrix.shape, strict=True)
    )
    graph = helper.make_graph(
        nodes, "karhunen", rows, scores, [tensor(matrix, "W"), tensor(offset, "b")]
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    whole = helper.make_model(
        graph, producer_name="karhunen", ir_version=_IR_VERSION, opset_imports=opsets
    )
    helper.set_model_props(whole, about)
    return bytes(whole.SerializeToString())
