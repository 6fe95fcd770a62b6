"""A result as text for people, or as JSON for programs."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from karhunen._messages import printable, shortened
from karhunen._results.result import Result, as_read, is_rotated

_ROWS = 30
_COLUMNS = 8
_VARIANCE_ROWS = 15
_LABEL_WIDTH = 60
_SHARES = ("proportion", "cumulative", "pca")


def _cell(value: Any, column: Any, size: float) -> str:
    if isinstance(value, float | np.floating):
        if math.isnan(value):
            return ""
        if column == "p_value":
            return f"{value:.4g}"
        if column in _SHARES:
            return f"{value:.2%}"
        return f"{value:.4f}" if 0.01 <= size < 1e7 else f"{value:.5g}"
    return f"{value:.4g}" if isinstance(value, complex) else _label(value)


def _label(value: Any) -> str:
    return printable(shortened(str(value), _LABEL_WIDTH))


def table_text(table: pd.DataFrame, most_rows: int = _ROWS) -> str:
    shown = table.iloc[:most_rows, :_COLUMNS]
    cells = {}
    for position, (name, column) in enumerate(shown.items()):
        size = column.abs().max() if column.dtype.kind == "f" else 0
        cells[position] = [_cell(value, name, size) for value in column]
    text = pd.DataFrame(cells, list(map(_label, shown.index)))
    with pd.option_context("display.unicode.east_asian_width", True):
        lines = [text.to_string(header=list(map(_label, shown.columns)), col_space=9)]
    if shown.shape != table.shape:
        lines.append("({:,} x {:,} in all; --out writes the whole table.)".format(*table.shape))
    return "\n".join(lines)


def as_text(result: Result, shown: Mapping[str, str], rows: int | None = None) -> str:
    parts = [result.title]
    first = "Variance before rotation" if is_rotated(result.model) else "Variance"
    for name, heading in {"eigenvalues": first, **shown}.items():
        if name in result.tables and not (table := as_read(result, name)).empty:
            most_rows = _VARIANCE_ROWS if name == "eigenvalues" else rows or _ROWS
            parts.append(f"{heading}\n{table_text(table, most_rows)}")
    return "\n\n".join([*parts, "\n".join(map(printable, result.findings))])


def plain(value: Any) -> Any:
    """Return a value in JSON's types. A number that is not finite becomes null."""
    if type(value) is str:
        return value
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(value, dict):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, pd.DataFrame):
        labels = plain({"index": value.index, "columns": value.columns})
        if not all(isinstance(x, np.dtype) and x.kind == "f" for x in value.dtypes):
            return labels | {"data": plain(list(value.itertuples(index=False, name=None)))}
        cells = value.to_numpy(float)
        data = cells.astype(object)
        data[~np.isfinite(cells)] = None
        return labels | {"data": data.tolist()}
    if isinstance(value, list | tuple | pd.Index | pd.Series):
        return [plain(item) for item in value]
    if isinstance(value, complex):
        return {"real": plain(value.real), "imag": plain(value.imag)}
    if pd.isna(value) or (isinstance(value, float) and math.isinf(value)):
        return None
    return value if isinstance(value, bool | int | float | str) else str(value)


def as_json(result: Result, shown: Mapping[str, str]) -> str:
    tables = result.tables
    variances = tables.get("eigenvalues", pd.DataFrame())
    content = {
        "method": result.title,
        "n_rows": result.n_rows,
        "columns": result.active_columns,
        "n_components": result.model.n_components_,
        "eigenvalues": variances.get("eigenvalue", []),
        "proportions": variances.get("proportion", []),
        "statistics": dict(result.statistics),
        "findings": result.findings,
        "notes": result.notes,
        "tables": {name: tables[name] for name in (*shown, "outliers") if name in tables},
    }
    return json.dumps(plain(content))
