"""Manifests of earlier formats, rewritten as those of the present one."""

from typing import Any

_OF_THE_INPUT = (
    "columns",
    "steps",
    "levels",
    "alleles",
    "knows_means",
    "label_column",
    "blank_estimator",
)


def migrated(node: Any, version: int) -> Any:
    """Return a manifest's model as the present format would have it."""
    return _with_schemas(node) if version < 2 else node


def _with_schemas(node: Any) -> Any:
    """In format 1, each estimator had the fields of its `InputSchema` among its own attributes."""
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
