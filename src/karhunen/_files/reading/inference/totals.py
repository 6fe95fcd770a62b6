"""Rows of totals or means, which would pass for one enormous or very ordinary observation."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from karhunen._files.reading.inference.cells import as_mask
from karhunen._files.reading.inference.notation import Table
from karhunen._files.reading.inference.spellings import is_number
from karhunen._files.reading.wording import repeated
from karhunen._sources.arrays import Array
from karhunen._text import quoted
from karhunen.errors import FileError

_TOTAL = (
    r"(?i)^\s*(grand ?|sub-?)?(totals?|sum|summe|gesamt(summe|ergebnis)?|insgesamt|totaal|totale|"
    r"total général|somme|suma|soma|итого|всего|합계|총계|소계|合計|合计|总计|総計|小計|σ)\s*:?\s*$"
)
_MEAN = re.compile(
    r"(means?|average|avg|mittelwert|durchschnitt|moyenne|media|média|promedio|среднее|평균|"
    r"平均值?)\.?\s*:?",
    re.IGNORECASE,
)
_LAST_ROWS = 8
COLUMNS_SUMMED = 100


def _refuse(table: Table, positions: Sequence[int], reason: str) -> None:
    rows = [int(row) for row in table.cells.rows[list(positions)]]
    if rows[0] not in table.options.keep_rows:
        raise FileError(
            f"{table.name}, row {rows[0]}, looks like a row of {reason}. Leave it out with "
            f"{repeated('--drop-rows', rows)}, or pass --keep-rows {rows[0]} if it is an "
            "observation."
        )


def check_labels(table: Table) -> None:
    """Refuse a row labelled "Total", unless the word recurs as a category would."""
    cells, n = table.cells, len(table.cells.rows)
    for i in range(max(n - _LAST_ROWS, 1), n):
        # Below samples that are numbered, the word would otherwise be reported as a bad cell.
        if _MEAN.fullmatch(label := cells.text(i, 0)) and is_number(cells.text(i - 1, 0)):
            _refuse(table, range(i, n), f"means: it is labelled {quoted(label)}")
    for j, column in enumerate(cells.columns[:3]):
        # Subtotals may be anywhere in the first column; other labels only near the ends.
        start = 0 if j == 0 and len(column) <= 100_000 else max(len(column) - _LAST_ROWS, 0)
        if not as_mask(pc.match_substring_regex(column[start:], _TOTAL)).any():
            continue
        found = np.flatnonzero(as_mask(pc.match_substring_regex(column, _TOTAL))).tolist()
        if len(found) == 1 or cells.text(found[0], j).lower().startswith("sub"):
            found = [i for i in found if cells.rows[i] not in table.options.keep_rows][:20]
            if found:
                label = quoted(cells.text(found[0], j))
                _refuse(table, found, f"totals: it is labelled {label}")


def _sum(values: Array) -> float:
    total = values.sum(dtype=float)  # Quicker than nansum, which copies.
    return float(np.nansum(values) if np.isnan(total) else total)


def check_sums(table: Table, columns: Sequence[Array], earlier: Array | None = None) -> None:
    """Refuse a last row that sums the rows above, or one labelled "Mean" that averages them.

    `earlier` holds the sums of the rows that came before these cells.
    """
    n = len(table.cells.rows)
    columns = columns[:COLUMNS_SUMMED]
    if n < 4 or not columns:
        return
    with np.errstate(all="ignore"):
        last = np.array([values[-1] for values in columns], dtype=float)
        known = np.flatnonzero(np.isfinite(last) & (last != 0))
        sums = np.array([_sum(columns[j][:-1]) for j in known.tolist()])
        sums += 0 if earlier is None else earlier[known]
        agree = np.isclose(last[known], sums, rtol=1e-3, atol=0).sum()
        # Small whole numbers add up by chance, so a short table needs more columns to agree.
        if agree >= max(2 if n > 8 else 3, 0.75 * len(known)):
            _refuse(table, [n - 1], "totals: its numbers are the sums of those above")
        for i in range(max(n - _LAST_ROWS, 3), n):
            labels = (table.cells.text(i, j) for j in range(min(len(table.cells.columns), 3)))
            if not (label := next(filter(_MEAN.fullmatch, labels), None)):
                continue
            above = [(v[i], v[:i][np.isfinite(v[:i])]) for v in columns if np.isfinite(v[i])]
            near = [abs(x - v.mean()) <= 0.05 * v.std() for x, v in above if len(v)]
            if near and np.mean(near) >= 0.75:
                _refuse(table, range(i, n), f"means: it is labelled {quoted(label)}")
