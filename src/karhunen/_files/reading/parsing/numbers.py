"""Text to numbers in whichever notation it is written: a column alone, and within its table."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing import body, spellings
from karhunen._files.reading.parsing.body import Strings, as_mask, matches
from karhunen._files.reading.parsing.layout import Layout
from karhunen._files.reading.parsing.recoding import blank_codes, options_by_column
from karhunen._files.reading.parsing.spellings import EITHER_WAY, MISSING, OTHER_MARK, SYMBOLS
from karhunen._files.reading.wording import cell_place
from karhunen._messages import Option, quoted
from karhunen._sources.arrays import Array
from karhunen.errors import FileError

_PLAIN = {mark: re.compile(spellings.number_pattern(mark, "")) for mark in ".,"}
_EITHER_WAY = re.compile(EITHER_WAY)
_WHOLE = re.compile("-?[0-9]+")
_HUNDREDS = r"^\s*-?[0-9]{3}\s*$"
_GLANCE = 16
_BATCH = 512
_MULTIPLES = {"K": 3, "M": 6, "B": 9, "T": 12}


@dataclass
class Numbers:
    """A column read as numbers, and what that reading rests on."""

    values: Array
    bad: Array | None = None
    """Which cells are neither numbers nor missing, if any."""
    decimal: str | None = None
    """The decimal mark, if a cell shows which it is."""
    doubtful: int | None = None
    """The position of a cell such as 1,234, where no other cell settles it."""
    is_code: bool = False
    """Whether it is all digits, with leading zeros or more than a number can hold."""
    missing: set[str] = field(default_factory=set)
    remarks: list[str] = field(default_factory=list)
    symbol: str = ""
    """Such as % or $, if the numbers carried one."""

    @property
    def is_plain(self) -> bool:
        """Whether every cell is a number or missing, with nothing to doubt or remark on."""
        return self.bad is None and self.doubtful is None and not (self.is_code or self.remarks)


def _cast(text: Strings, kind: pa.DataType) -> Array | None:
    """Return text as numbers of this type, with NaN for gaps; None if a cell does not fit.

    Converting chunk by chunk into one array saves a copy.
    """
    values = np.empty(len(text), float if text.null_count else kind.to_pandas_dtype())
    start = 0
    try:
        for chunk in getattr(text, "chunks", [text]):
            values[start : start + len(chunk)] = chunk.cast(kind).to_numpy(zero_copy_only=False)
            start += len(chunk)
    except pa.ArrowInvalid:
        return None
    return values


def _read_plain(text: Strings, decimal: str | None) -> Numbers | None:
    """Read a column of plain numbers by one cast, or return None if it holds anything else.

    A cast that fails is slow, so the first cells decide whether to try.
    """
    glance = [cell for cell in text[:_GLANCE].to_pylist() if cell is not None]
    if all(map(_WHOLE.fullmatch, glance)) and (values := _cast(text, pa.int64())) is not None:
        padded = pc.and_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 1))
        if values.dtype.kind == "f" and (np.abs(values) >= 2**53).any():  # Gaps made them floats.
            return Numbers(values, is_code=True, remarks=["digits after the 15th are lost"])
        return None if pc.any(padded).as_py() else Numbers(values)
    mark = decimal or ("," if any("," in cell for cell in glance) else ".")
    if not all(map(_PLAIN[mark].match, glance)):
        return None
    if mark == "," and pc.any(pc.match_substring(text, ".")).as_py():
        return None
    values = _cast(pc.replace_substring(text, ",", ".") if mark == "," else text, pa.float64())
    if values is None:
        return None
    if any(mark in cell and not _EITHER_WAY.match(cell) for cell in glance):
        return Numbers(values, decimal=mark)
    marked = as_mask(pc.match_substring(text, mark))
    if not marked.any():
        return None
    if decimal or (marked & ~matches(text, EITHER_WAY)).any():
        return Numbers(values, decimal=mark)
    return Numbers(values, doubtful=int(marked.argmax()))


def _strip_symbols(text: Strings, result: Numbers) -> tuple[Strings, Array | None]:
    """Return text with plain signs and without its commonest symbol, and which cells had that."""
    if not pc.all(pc.string_is_ascii(text)).as_py():
        for written, plain in spellings.LOOKALIKES.items():
            text = pc.replace_substring(text, written, plain)
    carries = None
    if matches(text, f"[{SYMBOLS}]").any():
        has_symbol = {symbol: as_mask(pc.match_substring(text, symbol)) for symbol in SYMBOLS}
        symbol = max(has_symbol, key=lambda each: has_symbol[each].sum())
        carries, result.symbol = has_symbol[symbol], symbol
        text = pc.replace_substring_regex(text, f"^([-+(]?)[{symbol}] *", r"\1")
        text = pc.replace_substring_regex(text, rf" *[{symbol}](\)?)$", r"\1")
        result.remarks.append(
            f"the sign {symbol} is dropped, and the numbers are as written ({Option('text')})"
        )
    for pattern, form in ((r"^\(([0-9.,][0-9.,' ]*)\)$", "(1)"), (r"^([0-9.,][0-9.,' ]*)-$", "1-")):
        if matches(text, pattern).any():
            text = pc.replace_substring_regex(text, pattern, r"-\1")
            result.remarks.append(f"numbers written as {form} are negative ({Option('text')})")
    return text, carries


def _expand_multiples(text: Strings, result: Numbers) -> Strings:
    """Write 1.5K and 2M as powers of ten. One letter throughout may as well be a unit."""
    suffixed = {letter: matches(text, rf"^[-+$€£]?[0-9][0-9.,]*{letter}$") for letter in _MULTIPLES}
    has_fractions = matches(text, r"[0-9]\.[0-9]+[KMBT]$").any()
    if has_fractions and sum(each.any() for each in suffixed.values()) > 1:
        for letter, power in _MULTIPLES.items():
            text = pc.replace_substring_regex(text, rf"([0-9]){letter}$", rf"\1e{power}")
        result.remarks.append(
            f"the suffixes K, M, B and T are read as thousands to trillions ({Option('text')})"
        )
    return text


def _read_formatted(text: Strings, decimal: str | None, thousands: str | None) -> Numbers:
    """Read a column that has thousands marks, symbols, accountants' signs or bad cells."""
    present = as_mask(pc.is_valid(text))
    if not matches(text, r"^[^\pL]*[0-9０-９]|^[+-]?(?i:inf)").any():
        return Numbers(np.full(len(text), np.nan), present if present.any() else None)
    result = Numbers(np.empty(0))
    digits = matches(text, "^[0-9]+$")
    result.is_code = bool((digits == present).all() and matches(text, "^0.|^.{19}").any())
    text, carries = _strip_symbols(_expand_multiples(text, result), result)
    valid = {mark: matches(text, spellings.number_pattern(mark, thousands)) for mark in ".,"}
    votes = {mark: int((valid[mark] & ~valid[OTHER_MARK[mark]]).sum()) for mark in ".,"}
    mark = decimal or max(votes, key=votes.__getitem__)
    either = matches(text, EITHER_WAY)
    if decimal or votes[mark]:
        result.decimal = mark
    elif either.any():
        result.doubtful = int(either.argmax())
    good = valid[mark]
    text = body.blank_cells(text, ~good)
    for group in OTHER_MARK[mark] + " '":
        if pc.any(pc.match_substring(text, group)).as_py():
            text = pc.replace_substring(text, group, "")
            called = {",": "commas", ".": "points", " ": "spaces", "'": "apostrophes"}[group]
            result.remarks.append(f"{called} separate thousands ({Option('thousands')})")
    for written, plain in ((",", "."), ("D", "e"), ("d", "e")):
        text = pc.replace_substring(text, written, plain)
    values = pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)
    if carries is not None and (bare := good & ~carries & (values != 0)).any():
        # Beside 12%, a bare 0.12 may be the same share or a hundredth of it.
        fractions = np.abs(values[bare]).max() <= 1
        if fractions or 2 * carries.sum() < good.sum():
            good = good & ~(bare if 2 * carries.sum() >= good.sum() else carries)
    result.values = np.where(good, values, np.nan)
    if (present & ~good).any():
        result.bad = present & ~good
    return result


def _has_only_words(text: Strings, options: ReadOptions) -> bool:
    """Whether every cell starts with a letter: a quick way to pass over a column of labels."""
    first = text[0].as_py() if len(text) else None
    if not first or not first[0].isalpha() or spellings.is_missing(first.strip(), options.na):
        return False
    ends = pc.min_max(text).as_py()
    return not spellings.is_number(first.strip()) and ends["min"] >= "A" and ends["max"] < "{"


def given_decimal(options: ReadOptions) -> str | None:
    """Return the decimal mark that the user gave, or implied by the mark of thousands."""
    return options.decimal or OTHER_MARK.get(options.thousands or "")


def _read_numbers(
    text: Strings, stored: Array | None, options: ReadOptions, decimal: str | None
) -> Numbers:
    """Read a column of text as numbers, with this decimal mark or the one that its cells show.

    `stored` holds the cells that are numbers already, to which no notation applies.
    """
    is_zero = None
    if options.zero:
        zeros = pa.array(options.zero, text.type)
        is_zero = as_mask(pc.is_in(pc.utf8_trim_whitespace(text), zeros))
        text = body.blank_cells(text, is_zero)
    if stored is not None:
        text = body.blank_cells(text, ~np.isnan(stored))
    elif not options.numeric and _has_only_words(text, options):
        return Numbers(np.full(len(text), np.nan), as_mask(pc.is_valid(text)))
    seen: set[str] = set()
    result = None if options.na else _read_plain(text, decimal)
    if result is None:
        text = body.without_missing(text, MISSING | {each.lower() for each in options.na}, seen)
        result = _read_plain(text, decimal) or _read_formatted(text, decimal, options.thousands)
    result.missing = seen
    if stored is not None:
        values = np.where(np.isnan(stored), result.values, stored)
        whole = (np.abs(values) < 2**53).all() and (values == np.round(values)).all()
        result.values = values.astype(np.int64) if whole else values
    # Beside nothing but words, such as "+", a dash is one of them.
    if is_zero is not None and (result.bad is None or np.isfinite(result.values).any()):
        result.values = np.where(is_zero, 0, result.values)
    result.values = blank_codes(result.values, options)
    return result


# The decimal mark of a whole table, which settles the columns whose own cells cannot.


@dataclass(frozen=True)
class TextTable:
    """The cells of a file or of a piece of one, with what is needed to read and name them."""

    name: str
    layout: Layout
    cells: body.Cells
    options: ReadOptions
    sep: str | None = None
    converted: dict[int, Numbers] = field(default_factory=dict)
    """The columns that are numbers already, and whose text is gone."""

    def read_together(self, positions: list[int], decimal: str | None) -> Numbers | None:
        """Read several columns as numbers in one go, a row of the result each.

        Return None if anything in them calls for a closer look.
        """
        columns = [self.cells.columns[j] for j in positions]
        if not pa.types.is_string(columns[0].type):
            return Numbers(blank_codes(_stack_columns(columns), self.options))
        if any(self.layout.names[j] in self.options.known.column_zero for j in positions):
            return None
        text = body.end_to_end(columns)
        text = text.combine_chunks() if len(positions) > 200 else text
        decimal = given_decimal(self.options) or decimal
        numbers = _read_numbers(text, None, self.options, decimal)
        numbers.values = numbers.values.reshape(len(positions), len(self.cells.rows))
        return numbers if numbers.is_plain and numbers.decimal in (None, decimal or ".") else None

    def read_column(self, j: int, decimal: str | None = None) -> Numbers:
        """Read column `j` as numbers: with the user's decimal mark, or this one, or its own."""
        if j in self.converted:
            return self.converted[j]
        mark = given_decimal(self.options) or decimal
        options = self._column_options.get(self.layout.names[j], self.options)
        if zero := self.options.known.column_zero.get(self.layout.names[j]):
            options = replace(options, zero=tuple(x for x in zero if x not in options.na))
        return _read_numbers(self.cells.columns[j], self.cells.stored.get(j), options, mark)

    def read_each(self, positions: list[int]) -> dict[int, Numbers]:
        """Read columns as `read_column` does, but plain ones together if they are short.

        Those then share their spellings of missing, and have floats if any of them has.
        """
        options, readings = self.options, dict[int, Numbers]()
        is_usual = not (options.na or options.zero or options.known.column_zero)
        if is_usual and len(self.cells.rows) < _BATCH:
            firsts = ((j, self.cells.text(0, j)) for j in positions)
            likely = [j for j, x in firsts if not x[:1].isalpha() or spellings.is_missing(x)]
            for start in range(0, len(likely), _BATCH):
                batch = likely[start : start + _BATCH]
                while len(batch) > _BATCH // 8 and (plain := self._plain_among(batch)):
                    readings |= plain
                    batch = [j for j in batch if j not in plain]
        return {j: readings.get(j) or self.read_column(j) for j in positions}

    def _plain_among(self, positions: list[int]) -> dict[int, Numbers]:
        """Return the columns that are plain: all if they are whole, or those that show a mark."""
        text = body.end_to_end(self.cells.columns[j] for j in positions).combine_chunks()
        text = body.without_missing(text, MISSING, seen := set[str]())
        numbers = _read_plain(text, given_decimal(self.options))
        if numbers is None or not numbers.is_plain:
            return {}
        is_taken: Any = np.ones(len(positions), bool)
        if numbers.decimal is not None:
            shows = as_mask(pc.match_substring(text, numbers.decimal)) & ~matches(text, EITHER_WAY)
            is_taken = shows.reshape(len(positions), -1).any(axis=1)
        rows = zip(positions, numbers.values.reshape(len(positions), -1), is_taken, strict=True)
        return {
            j: Numbers(x, decimal=numbers.decimal, missing=seen) for j, x, taken in rows if taken
        }

    def settle(self, j: int, column: Numbers, decimal: str | None) -> Numbers:
        """Return column `j` with cells such as 1,234 decided by the table's decimal mark.

        Refuse it if a cell stays ambiguous, or is not a number.
        """
        if (i := column.doubtful) is not None:
            known = self.options.known
            text = self.cells.columns[j]
            decimal = decimal or (known.decimal if known.separator == self.sep else None)
            if decimal is None and self.commas_group_thousands:
                decimal = "."
            if decimal is not None:
                column = self.read_column(j, decimal)
            elif known.decimal == "," or matches(text, ",").any():
                raise _ambiguous_error(self, i, j)
            elif self.sep == ";" or (self.sep != "," and matches(text, _HUNDREDS).any()):
                # Semicolons come from countries that group by points, as does 845 beside 1.234.
                raise _ambiguous_error(self, i, j)
        if given_decimal(self.options) is None:
            _check_lone_group(self, j, column)
        if column.bad is not None:
            raise _bad_cell_error(self, j, np.flatnonzero(column.bad).tolist())
        return column

    @cached_property
    def _column_options(self) -> dict[Hashable, ReadOptions]:
        return options_by_column(self.layout.names, self.options)

    @cached_property
    def commas_group_thousands(self) -> bool:
        """Whether some column has 1,395 beside 869, which is nearer to it than to 1.395."""
        if self.sep == ";" or self.options.known.decimal == ",":
            return False
        return any(_suits_thousands(x) for x in self.cells.columns if pa.types.is_string(x.type))

    def place(self, i: int, j: int) -> str:
        """Return the file, row, column and text of a cell, to begin a message."""
        where = cell_place(self.name, self.cells.rows[i], self.layout.names[j])
        return f"{where}: {quoted(self.cells.text(i, j))}"


def _suits_thousands(text: Strings) -> bool:
    """Whether a column's cells such as 1,395 are nearer to its others if read as thousands."""
    marked = pc.utf8_trim_whitespace(text.filter(matches(text, r"^\s*[1-9]\d{0,2},\d{3}\s*$")))
    bare = pc.utf8_trim_whitespace(text.filter(matches(text, r"^\s*[1-9]\d{0,2}\s*$")))
    if not (len(marked) and len(bare)):
        return False
    least = pc.min(pc.replace_substring(marked, ",", ".").cast("double")).as_py()
    return bool(np.median(bare.cast("double").to_numpy()) > 1000**0.5 * least)


def _stack_columns(columns: list["pa.ChunkedArray"]) -> Array:
    """Return Arrow's columns of numbers as the rows of one array."""
    if len({column.type for column in columns}) > 1:
        columns = [column.cast(pa.float64(), safe=False) for column in columns]
    values: Array = pa.chunked_array([c for column in columns for c in column.chunks]).to_numpy()
    return values.reshape(len(columns), len(columns[0]))


def shared_decimal(shown: Iterable[str | None]) -> str | None:
    """Return the decimal mark, if all the columns that show one agree."""
    marks = set(shown) - {None}
    return marks.pop() if len(marks) == 1 else None


def _ambiguous_error(table: TextTable, i: int, j: int) -> FileError:
    mark = "," if "," in table.cells.text(i, j) else "."
    return FileError(
        f"{table.place(i, j)} is ambiguous: the {'comma' if mark == ',' else 'point'} may mark "
        f"decimals or thousands. Pass {Option('decimal', mark)} or {Option('thousands', mark)} to "
        "say which."
    )


def _check_lone_group(table: TextTable, j: int, column: Numbers) -> None:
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


def _bad_cell_error(table: TextTable, j: int, positions: list[int]) -> FileError:
    """Return the error for the cells at these positions in column `j`, which are not numbers."""
    i, row = positions[0], table.cells.rows[positions[0]]
    texts = pc.unique(table.cells.columns[j].take(positions))[:4].to_pylist()
    texts = list(dict.fromkeys(each.strip() for each in texts))
    more = f", nor are {len(positions) - 1:,} more in the column" if len(positions) > 2 else ""
    if len(positions) == 2:
        more = f", nor is the cell in row {table.cells.rows[positions[1]]}"
    has_digits = any(character.isdigit() for character in table.cells.text(i, j))
    alone = _read_numbers(table.cells.columns[j][i : i + 1], None, ReadOptions(), None)
    notation = " written like the others" if has_digits and alone.bad is None else ""
    message = (
        f"{table.place(i, j)} is not a number{notation}{more}. Correct the cell, or treat it as "
        f"missing with {Option('na', texts[:3])}. If the column holds labels or "
        f"categories, pass {Option('text', table.layout.names[j])}."
    )
    if table.layout.header is None and row == table.layout.start:
        message += f" If the row holds the column names, pass {Option('header', row)}."
    return FileError(message)
