"""In a worker: each column as the page shows it, with the flags that would give it another role."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from karhunen._app.records import ROLE_WORDS, Column
from karhunen._app.setup import ROLE_FLAGS, Setup
from karhunen._files.reading.formats.registry import FORMATS
from karhunen._messages import as_text, plural, printable, shortened
from karhunen._tables.categories import can_be_scored
from karhunen._tables.kinds import kind_of

_ROWS, _BARS, _CELL, _SAMPLE = 8, 12, 24, 100_000
_LABELLED = tuple(f".{name}" for kind in FORMATS if kind.has_labels for name in kind.names)


@dataclass(frozen=True)
class ColumnViews:
    setup: Setup
    frame: pd.DataFrame
    roles: pd.DataFrame
    """Each column's role and the evidence for it."""
    takes_text: bool
    as_read: Collection[object]
    """The names that the reader knows, which it does not if the table has been turned."""
    guessed: Mapping[Hashable, str | None]
    """The roles that the columns get if no option names them; needed only where some do."""

    def describe(self, place: int) -> Column:
        column, (role, reason) = self.frame.iloc[:, place], self.roles.iloc[place, :2]
        name, options = str(column.name), self.setup.options
        is_text = name in options.get("text", ())
        is_numbers_as_text = is_text and _holds_numbers(column)
        # A column that must be read as text stays so, whatever its role.
        own = ["text"] * (is_text and not is_numbers_as_text)
        is_chosen = any(name in options.get(flag, ()) for flag in ROLE_FLAGS - {*own})
        is_numeric = name in options.get("numeric", ())
        is_number = kind_of(column) == "number" or is_numbers_as_text
        by_role = self._flags_by_role(column, is_number, is_numeric)
        is_guess_void = is_numeric or is_numbers_as_text or "columns" in options
        if (guess := self.guessed.get(column.name)) and not is_guess_void:
            by_role[guess] = []  # Going back to the guess leaves no trace.
        by_role = {x: by_role[x] for x in ROLE_WORDS if x in by_role}
        flags = {x: [*own, *y] for x, y in by_role.items() if {*y} <= {*self.setup.fields}}
        cells = [_as_text(cell) for cell in column.head(_ROWS)]
        return Column(name, role, reason, is_chosen, own, flags, *_histogram(column), cells)

    def _flags_by_role(
        self, column: pd.Series, is_number: bool, is_numeric: bool
    ) -> dict[str, list[str]]:
        """`is_numeric` tells that an option already has the column read as numbers."""
        flags = {}
        is_labelled = self.setup.file.lower().endswith(_LABELLED) and column.dtype == "category"
        if is_number or self.takes_text or can_be_scored(column) or is_labelled:
            needs_numeric = is_numeric or (is_labelled and not self.takes_text)
            needs_numeric &= not getattr(column.dtype, "ordered", False)
            flags["active"] = ["numeric"] * needs_numeric + ["include"]
        if is_number:
            flags["supplementary"] = ["supplementary"]
        if column.name in self.as_read or not is_number:
            flags["group"] = ["supplementary"] + ["text"] * is_number
        flags |= {"labels": ["labels"], "response": ["y"], "set aside": ["exclude"]}
        return flags | ({"weights": ["weights"]} if is_number else {})


def _holds_numbers(column: pd.Series) -> bool:
    texts = column.dropna().drop_duplicates().astype(str).str.replace(",", ".")
    return bool(pd.to_numeric(texts, errors="coerce").notna().all())


def _as_text(value: Any) -> str:
    if pd.isna(value) is True:
        return ""
    text = f"{value:.7g}" if isinstance(value, float | np.floating) else as_text(value)
    return printable(shortened(text, _CELL))


def _histogram(column: pd.Series) -> tuple[list[float], str]:
    """Return the heights of some bars, and words for what lies beneath them."""
    n_blank, cells = int(column.isna().sum()), column.dropna()
    is_real = kind_of(column) == "number" and column.dtype.kind in "iuf"
    values = cells.to_numpy(float) if is_real else np.empty(0)
    if len(values := values[np.isfinite(values)]):
        low, high = values.min(), values.max()
        with np.errstate(all="ignore"):
            places = np.nan_to_num((values / 2 - low / 2) / (high / 2 - low / 2)) * _BARS
        counts = np.bincount(np.minimum(places.astype(int), _BARS - 1), minlength=_BARS)
        span = " to ".join(f"{x:,.0f}" if 1e4 <= abs(x) < 1e9 else f"{x:.4g}" for x in (low, high))
    else:
        tally = cells.head(_SAMPLE).astype(str).value_counts()
        counts = tally.to_numpy()[:_BARS]
        span = "at least " * (len(cells) > _SAMPLE) + plural(len(tally), "value")
    heights = counts / max(counts.max(initial=0), 1)
    return heights.round(3).tolist(), span + f"; {n_blank:,} blank" * bool(n_blank)
