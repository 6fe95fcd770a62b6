"""The decimal mark of a whole table, which settles the columns whose own cells cannot."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.body import Cells, Strings, as_mask, end_to_end
from karhunen._files.reading.parsing.layout import Layout
from karhunen._files.reading.parsing.numbers import (
    Numbers,
    blank_codes,
    given_decimal,
    read_numbers,
)
from karhunen._files.reading.parsing.recoding import own_options
from karhunen._files.reading.parsing.spellings import OTHER_MARK
from karhunen._files.reading.wording import cell_place
from karhunen._messages import Option, quoted
from karhunen._sources.arrays import Array
from karhunen.errors import FileError


@dataclass(frozen=True)
class Table:
    """The cells of a file or of a piece of one, with what is needed to read and name them."""

    name: str
    layout: Layout
    cells: Cells
    options: ReadOptions
    sep: str | None = None
    converted: dict[int, Numbers] = field(default_factory=dict)
    """The columns that are numbers already, and whose text is gone."""

    def together(self, positions: list[int], decimal: str | None) -> Numbers | None:
        """Read several columns in one go, a row of the result each. Return None if anything in
        them calls for a closer look."""
        columns = [self.cells.columns[j] for j in positions]
        if not pa.types.is_string(columns[0].type):
            return Numbers(blank_codes(_stacked(columns), self.options))
        if any(self.layout.names[j] in self.options.known.column_zero for j in positions):
            return None
        text = end_to_end(columns)
        text = text.combine_chunks() if len(positions) > 200 else text
        decimal = given_decimal(self.options) or decimal
        numbers = read_numbers(text, None, self.options, decimal)
        numbers.values = numbers.values.reshape(len(positions), len(self.cells.rows))
        return numbers if numbers.is_plain and numbers.decimal in (None, decimal or ".") else None

    def numbers(self, j: int, decimal: str | None = None) -> Numbers:
        if j in self.converted:
            return self.converted[j]
        mark = given_decimal(self.options) or decimal
        options = self._own_options.get(self.layout.names[j], self.options)
        if zero := self.options.known.column_zero.get(self.layout.names[j]):
            options = replace(options, zero=tuple(x for x in zero if x not in options.na))
        return read_numbers(self.cells.columns[j], self.cells.stored.get(j), options, mark)

    @cached_property
    def _own_options(self) -> dict[Hashable, ReadOptions]:
        return own_options(self.layout.names, self.options)

    @cached_property
    def commas_group_thousands(self) -> bool:
        """Whether some column has 1,395 beside 869, which is nearer to it than to 1.395."""
        if self.sep == ";" or self.options.known.decimal == ",":
            return False
        return any(_suits_thousands(x) for x in self.cells.columns if pa.types.is_string(x.type))

    def place(self, i: int, j: int) -> str:
        where = cell_place(self.name, self.cells.rows[i], self.layout.names[j])
        return f"{where}: {quoted(self.cells.text(i, j))}"


def _suits_thousands(text: Strings) -> bool:
    marked, bare = (
        pc.utf8_trim_whitespace(text.filter(pc.match_substring_regex(text, rf"^\s*{x}\s*$")))
        for x in ("[1-9][0-9]{0,2},[0-9]{3}", "[1-9][0-9]{0,2}")
    )
    if not (len(marked) and len(bare)):
        return False
    least = pc.min(pc.replace_substring(marked, ",", ".").cast("double")).as_py()
    return bool(np.median(bare.cast("double").to_numpy()) > 1000**0.5 * least)


def _stacked(columns: list["pa.ChunkedArray"]) -> Array:
    if len({column.type for column in columns}) > 1:
        columns = [column.cast(pa.float64(), safe=False) for column in columns]
    values: Array = pa.chunked_array([c for column in columns for c in column.chunks]).to_numpy()
    return values.reshape(len(columns), len(columns[0]))


def shared_decimal(columns: list[Numbers]) -> str | None:
    marks = {column.decimal for column in columns} - {None}
    return marks.pop() if len(marks) == 1 else None


def _ambiguous(table: Table, i: int, j: int) -> FileError:
    mark = "," if "," in table.cells.text(i, j) else "."
    return FileError(
        f"{table.place(i, j)} is ambiguous: the {'comma' if mark == ',' else 'point'} may mark "
        f"decimals or thousands. Pass {Option('decimal', mark)} or {Option('thousands', mark)} to "
        "say which."
    )


def _check_lone_group(table: Table, j: int, column: Numbers) -> None:
    """Refuse a single 1,234 among numbers like 1.2, which is more likely a slip of the finger."""
    if not any("thousands" in remark for remark in column.remarks) or column.decimal is None:
        return
    grouped = as_mask(pc.match_substring(table.cells.columns[j], OTHER_MARK[column.decimal]))
    if j in table.cells.stored:
        grouped &= np.isnan(table.cells.stored[j])
    if grouped.sum() == 1:
        i = int(grouped.argmax())
        others = np.abs(column.values[~grouped & ~np.isnan(column.values)])
        if len(others) and 10 * others.max() < abs(column.values[i]) < 1e6:
            raise FileError(
                f"{table.place(i, j)} is ambiguous: it is the only cell with that mark, and the "
                f"others are far smaller. Correct it, or pass "
                f"{Option('thousands', OTHER_MARK[column.decimal])} if the mark separates "
                "thousands."
            )


def settled(table: Table, j: int, column: Numbers, decimal: str | None) -> Numbers:
    """Return the column once no cell is in doubt, given the rest of the table's decimal mark."""
    if (i := column.doubtful) is not None:
        known = table.options.known
        decimal = decimal or (known.decimal if known.separator == table.sep else None)
        if decimal is None and table.commas_group_thousands:
            decimal = "."
        if decimal is not None:
            column = table.numbers(j, decimal)
        elif known.decimal == "," or as_mask(pc.match_substring(table.cells.columns[j], ",")).any():
            raise _ambiguous(table, i, j)
        elif table.sep != ",":
            # Semicolons come from countries that group by points; and so does 845 beside 1.234.
            hundreds = pc.match_substring_regex(table.cells.columns[j], r"^\s*-?[0-9]{3}\s*$")
            if table.sep == ";" or as_mask(hundreds).any():
                raise _ambiguous(table, i, j)
    if given_decimal(table.options) is None:
        _check_lone_group(table, j, column)
    return column


def bad_cell(table: Table, j: int, column: Numbers) -> FileError:
    assert column.bad is not None
    positions = np.flatnonzero(column.bad)
    i, row = positions[0], table.cells.rows[positions[0]]
    spellings = pc.unique(table.cells.columns[j].take(positions))[:4].to_pylist()
    spellings = list(dict.fromkeys(each.strip() for each in spellings))
    more = f", nor are {len(positions) - 1:,} more in the column" if len(positions) > 2 else ""
    if len(positions) == 2:
        more = f", nor is the cell in row {table.cells.rows[positions[1]]}"
    mixed = any(character.isdigit() for character in table.cells.text(i, j))
    notation = " written like the others" if mixed and _is_other_notation(table, i, j) else ""
    message = (
        f"{table.place(i, j)} is not a number{notation}{more}. Correct the cell, or treat it as "
        f"missing with {Option('na', spellings[:3])}. If the column holds labels or "
        f"categories, pass {Option('text', table.layout.names[j])}."
    )
    if table.layout.header is None and row == table.layout.start:
        message += f" If the row holds the column names, pass {Option('header', row)}."
    return FileError(message)


def _is_other_notation(table: Table, i: int, j: int) -> bool:
    alone = table.cells.columns[j][int(i) : int(i) + 1]
    return read_numbers(alone, None, ReadOptions(), None).bad is None
