"""A result as text for people, or as JSON for programs."""

import json
import math
import shutil
import sys
import textwrap
from typing import Any

import numpy as np
import pandas as pd

from karhunen._messages import Detail, Headline, plural, printable, shortened
from karhunen._results.captions import captions_of
from karhunen._results.outline import Outline
from karhunen._results.relevance import leading_rows, relevance_of
from karhunen._results.result import Result, as_read, is_rotated, leading_table

_LINE = 100
_FINDING_LINES = 10
_SHORT_ROWS = 5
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


def as_text(result: Result, with_tables: bool) -> str:
    """Return one screen, with the answers first. With the tables, nothing is left out."""
    outline, tables = Outline.of(result.findings, ()), _printed_tables(result)
    told = set(result.findings) if with_tables else _fitting(outline)
    findings = [x for x in (*outline.main, *outline.further) if x in told]
    cautions = [x for x in outline.cautions if x in told]
    opening = [result.title]
    if findings and isinstance(findings[0], Headline):
        opening = [findings.pop(0), result._heading()]
    parts = ["\n".join(map(printable, opening)), _bullets(findings)]
    parts.append(f"Needs attention\n{_bullets(cautions)}" * bool(cautions))
    if with_tables:
        most_rows = result.model._method.command.most_rows or _ROWS
        for name, heading in tables.items():
            count = _VARIANCE_ROWS if name == "eigenvalues" else most_rows
            parts.append(f"{heading}\n{table_text(as_read(result, name), count)}")
    else:
        left = len(set(result.findings) - told)
        more = f"{plural(left, 'more finding')} and " * bool(left)
        parts.append(f"{_short_table(result)}\n(--tables prints {more}the full tables.)".lstrip())
    return "\n\n".join(filter(None, parts))


def _printed_tables(result: Result) -> dict[str, str]:
    first = "Variance before rotation" if is_rotated(result.model) else "Variance"
    headings = {"eigenvalues": first, **result.model._method.command.prints}
    return {x: headings[x] for x in headings if x in result.tables and not result.tables[x].empty}


def _fitting(outline: Outline) -> set[str]:
    """Return the main findings, every caution, and as many others as a screen has room for."""
    told = {*outline.main, *(x for x in outline.cautions if not isinstance(x, Detail))}
    others = [x for x in (*outline.cautions, *outline.further) if x not in told]
    room = _FINDING_LINES - sum(map(_count_lines, told))
    for sentence in sorted(others, key=lambda x: isinstance(x, Detail)):
        if (room := room - _count_lines(sentence)) >= 0:
            told.add(sentence)
    return told


def _count_lines(sentence: str) -> int:
    return len(sentence) // _LINE + 1


def _bullets(sentences: list[str]) -> str:
    """Only a terminal gets line breaks within a sentence, so that a script can search for one."""
    lines = [f"- {printable(sentence)}" for sentence in sentences]
    if sys.stdout.isatty():
        width = min(max(shutil.get_terminal_size().columns - 1, 40), _LINE)
        lines = [
            textwrap.fill(x, width, subsequent_indent="  ", break_on_hyphens=False) for x in lines
        ]
    return "\n".join(lines)


def _short_table(result: Result) -> str:
    """Return the top of the table that the method's users read first."""
    if (name := leading_table(result)) is None:
        return ""
    table, caption = as_read(result, name), captions_of(result.model, [name])[name]
    shown, cut = table.dropna(axis=1, how="all").iloc[:, :_COLUMNS], ""
    if len(table) > _SHORT_ROWS + 1:
        shown = shown.iloc[leading_rows(shown, relevance_of(table, caption), _SHORT_ROWS)]
        cut = f" ({len(shown)} of {len(table):,} rows)"
    while shown.shape[1] > 1 and len(table_text(shown).partition("\n")[0]) > _LINE:
        shown = shown.iloc[:, :-1]
    return f"{caption.heading}{cut}\n{table_text(shown)}"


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


def as_json(result: Result) -> str:
    tables, shown = result.tables, result.model._method.command.prints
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
