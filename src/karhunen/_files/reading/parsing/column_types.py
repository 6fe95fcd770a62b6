"""Whether each column holds numbers, dates or text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.overlap import THREADS, T
from karhunen._files.reading.parsing.body import Strings, as_mask, blank_cells, without_missing
from karhunen._files.reading.parsing.layout import check_named_columns
from karhunen._files.reading.parsing.numbers import (
    Numbers,
    TextTable,
    given_decimal,
    shared_decimal,
)
from karhunen._files.reading.parsing.recoding import options_by_column
from karhunen._files.reading.parsing.spellings import MISSING, NEVER_A_CATEGORY, is_number
from karhunen._files.reading.wording import columns_named
from karhunen._messages import Option, listing, quoted
from karhunen._roles.dashes import DASHES, may_be_zeros, zero_dash_columns
from karhunen._roles.headings import names_identifiers
from karhunen._sources.arrays import Array
from karhunen._tables.conventions import Conventions
from karhunen._tables.kinds import kind_of

_SECTION = re.compile(r"\d+\.[1-9]\d?")
_MOST_SECTIONS = 10_000
_TYPED = str.maketrans("‘’“”–—", "''\"\"--")
_DATE_NAME = re.compile(
    r"(?:^|[\W_])(?:date|datum|fecha)(?:$|[\W_])|날짜|일자|日付|日期|дата", re.I
)
_TIME = r"(?P<time> \d\d?:\d\d(?P<seconds>:\d\d)?(?P<half> [AP]M)?)?"
_FORMS = {
    r"\d{4}(?P<mark>[-/.])\d\d?(?P=mark)\d\d?": ["%Y-%m-%d"],
    r"\d\d?(?P<mark>\.)\d\d?\.\d{4}": ["%d-%m-%Y"],
    r"\d\d?(?P<mark>[-/])\d\d?(?P=mark)\d{4}": ["%d-%m-%Y", "%m-%d-%Y"],
    r"\d\d?(?P<mark>/)\d\d?/\d\d": ["%d-%m-%y", "%m-%d-%y"],
    r"\d\d?(?P<mark>[- ])[A-Za-z]{3,9}(?P=mark)\d{4}": ["%d-%b-%Y", "%d-%B-%Y"],
    r"\d\d?(?P<mark>-)[A-Za-z]{3}-\d\d": ["%d-%b-%y"],
    r"[A-Za-z]{3,9}(?P<mark> )\d\d?, \d{4}": ["%b %d, %Y", "%B %d, %Y"],
}
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[:.\d]*(?P<zone> ?(Z|[+-]\d\d:?\d\d))?)?")


@dataclass
class Column:
    """A column once it is read, with how it was written and the remarks to be made on it."""

    position: int
    name: str
    values: Any
    """A NumPy array of numbers, or a pandas series of text or dates."""
    decimal: str | None = None
    missing: set[str] = field(default_factory=set)
    remarks: list[str] = field(default_factory=list)
    symbol: str = ""
    is_decimal_assumed: bool = False
    date_format: str | None = None

    @property
    def is_numeric(self) -> bool:
        return isinstance(self.values, np.ndarray)


def clean_text(text: Strings, options: ReadOptions, seen: set[str]) -> Strings:
    """Strip the cells, and give one spelling to those that differ only invisibly."""
    text = without_missing(text, NEVER_A_CATEGORY, seen)
    if options.na:
        text = blank_cells(text, as_mask(pc.is_in(text, pa.array(options.na))))
    if pc.all(pc.string_is_ascii(text)).as_py() is False:
        levels = pc.unique(text).drop_null()
        tidy = [unicodedata.normalize("NFC", x).replace("\xa0", " ") for x in levels.to_pylist()]
        text = pa.array(tidy, pa.string()).take(pc.index_in(text, levels))
    return text


def _merge_spellings(text: Strings, remarks: list[str]) -> Strings:
    """Merge categories that differ only as a word processor changes quotes and dashes."""
    if pc.all(pc.string_is_ascii(text)).as_py() is not False:
        return text
    levels = pc.unique(text).drop_null()
    written = levels.to_pylist()
    first: dict[str, str] = {}
    merged = [first.setdefault(level.translate(_TYPED), level) for level in written]
    if merged == written:
        return text
    remarks.append(
        f"labels that differ only in the style of quotes or dashes are one ({Option('text')})"
    )
    return pa.array(merged, pa.string()).take(pc.index_in(text, levels))


def _shared_unit(text: Strings) -> str | None:
    """Return the unit, such as kg, if the first cell is a number with one and all end in it."""
    first = pc.first(text).as_py() if len(text) else None
    if not (match := re.fullmatch(r"-?[0-9][0-9.,]* ?([^\s\d.,:/-]\S*)", first or "")):
        return None
    return match[1] if pc.all(pc.ends_with(text, match[1])).as_py() else None


def _text_column(table: TextTable, j: int, remarks: list[str]) -> Column:
    """Return column `j`, which does not hold numbers, as dates or else as tidied text."""
    name, options = table.layout.names[j], table.options
    column = Column(j, name, None, remarks=remarks)
    text = clean_text(table.cells.columns[j], options, column.missing)
    if options.kind_of(name) in ("words", "answers"):
        text = _merge_spellings(text, remarks)
    elif not options.is_text(name):
        spellings: set[str] = set()
        known = without_missing(text, MISSING, spellings)
        if (dates := _read_dates(known.to_pandas(), options, remarks)) is not None:
            missing = column.missing | spellings
            return replace(column, values=dates[0], missing=missing, date_format=dates[1])
        text = _merge_spellings(text, remarks)
        if (unit := _shared_unit(known)) is not None:
            remarks.append(
                f"each number ends in {quoted(unit)} and so is text; remove that to analyse it"
            )
        if spellings and not options.levels:
            first = min(spellings)
            remarks.append(
                f"{quoted(first)} is kept as text; if it means missing, pass {Option('na', first)}"
            )
    column.values = text.to_pandas()
    return column


def _are_section_numbers(table: TextTable, j: int, numbers: Numbers) -> bool:
    """Whether the cells are all like 1.9 and 1.10, and differ even where their values do not."""
    cells = table.cells.columns[j]
    if not len(cells) or not _SECTION.fullmatch(table.cells.text(0, j)):
        return False
    if len(cells) > _MOST_SECTIONS or len(np.unique(numbers.values)) == len(cells):
        return False
    written = cells.to_pylist()
    return len(set(written)) == len(written) and all(_SECTION.fullmatch(x or "") for x in written)


def _why_text(table: TextTable, j: int, numbers: Numbers) -> list[str] | None:
    """Return the remarks on why column `j` is text, or None if it should be read as numbers."""
    if table.options.is_numeric(name := table.layout.names[j]):
        return None
    if table.options.kind_of(name) == "label":  # As a number, 1.10 would be 1.1.
        is_whole = numbers.is_plain and numbers.values.dtype.kind == "i"
        return None if is_whole else []
    if j in table.converted:  # Every cell is a plain number.
        return None
    flag = Option("numeric")
    if numbers.bad is None and _are_section_numbers(table, j, numbers):
        return [f"numbers such as 1.1 and 1.10 tell the rows apart, and are kept as text ({flag})"]
    if numbers.is_code:
        return [f"leading zeros or long runs of digits mark identifiers, kept as text ({flag})"]
    if numbers.bad is None:
        return None
    values = numbers.values[np.isfinite(numbers.values)]
    if not len(values):
        # Numbers that do not fit the notation asked for are a mistake, and not a category.
        first = table.cells.text(int(numbers.bad.argmax()), j)
        stated = table.options.decimal or table.options.thousands is not None
        return None if stated and is_number(first) else []
    if names_identifiers(name):
        return ["some identifiers have letters, so all are kept as text"]
    words = pc.value_counts(table.cells.columns[j].filter(pa.array(numbers.bad))).field("counts")
    n_words, levels = int(numbers.bad.sum()), np.unique(values)
    whole = bool((levels == np.round(levels)).all())
    few = len(values) < n_words and len(levels) <= len(words) and (whole or len(words) > 10)
    # Levels such as 1, 2 and 3+: each is common, which a slip is not.
    graded = whole and len(levels) + len(words) <= 8 and pc.min(words).as_py() >= 3
    if few or (graded and 10 * n_words >= len(values) + n_words):
        return [f"numbers are mixed with words, so all are kept as text ({flag}, {Option('na')})"]
    return None


def read_columns(table: TextTable, labels: Sequence[str] = ()) -> list[Column]:
    """Read each column as numbers, dates or text, and skip any with neither name nor value.

    `labels` are known not to be numbers.
    """
    layout, options = table.layout, table.options
    check_named_columns(layout.names, table.name, options)
    forced = {j for j, x in enumerate(layout.names) if options.holds_words(x) or x in labels}
    has_row_names = layout.header is not None and layout.is_unnamed(0)
    if has_row_names and not options.is_numeric(layout.names[0]):
        forced.add(0)
    cells = table.cells.columns
    unnamed = (j for j in range(len(cells)) if j not in table.converted and layout.is_unnamed(j))
    empty = {j for j in unnamed if is_blank(cells[j])}
    used = [j for j in range(len(cells)) if j not in empty]
    candidates = [j for j in used if j not in forced]
    results = _map_columns(table.read_column, candidates, table)
    readings = dict(zip(candidates, results, strict=True))
    texts: dict[int, list[str]] = {j: [] for j in forced}
    for j, numbers in readings.items():
        if (remarks := _why_text(table, j, numbers)) is not None:
            texts[j] = remarks
    decimal = shared_decimal(numbers.decimal for j, numbers in readings.items() if j not in texts)

    def finish(j: int) -> Column:
        if j in texts:
            return _text_column(table, j, texts[j])
        return _numeric_column(table, j, readings[j], decimal)

    return _map_columns(finish, used, table)


def _map_columns(function: Callable[[int], T], positions: list[int], table: TextTable) -> list[T]:
    """Call a function for each column, on threads if they are long. The first error comes first."""
    if len(table.cells.rows) < 10_000:
        return [function(j) for j in positions]
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(function, positions))


def is_blank(cells: Strings) -> bool:
    """Whether a column holds nothing but nulls and white space."""
    if cells.null_count == len(cells):
        return True
    first = (cells[0].as_py() or "").strip()
    return not first and not pc.max(pc.utf8_trim_whitespace(cells)).as_py()


def _numeric_column(table: TextTable, j: int, numbers: Numbers, decimal: str | None) -> Column:
    """Return column `j` as numbers, or as dates if its name and its values say so."""
    name = table.layout.names[j]
    numbers = table.settle(j, numbers, decimal)
    values, remarks = numbers.values, numbers.remarks
    if numbers.decimal == "," and given_decimal(table.options) is None:
        remarks.insert(0, f"the decimal mark is a comma ({Option('decimal')})")
    if not table.options.is_numeric(name):
        dates = _dates_from_numbers(name, values, remarks)
        values = values if dates is None else dates
    # A doubt that was neither settled nor refused is read with a point.
    is_assumed = numbers.doubtful is not None
    decimal = numbers.decimal or ("." if is_assumed else None)
    return Column(j, name, values, decimal, numbers.missing, remarks, numbers.symbol, is_assumed)


def notes_on_columns(columns: list[Column], options: ReadOptions) -> list[str]:
    """Return one sentence for each thing inferred, however many columns it concerns."""
    concerned = defaultdict(list)
    for column in columns:
        for remark in column.remarks:
            concerned[remark].append(column.name)
    notes = [f"In {columns_named(names)}, {remark}." for remark, names in concerned.items()]
    if spellings := sorted({each for c in columns for each in c.missing}.difference(options.na)):
        notes.append(f"Read {listing(spellings, 8)} as missing ({Option('text')}).")
    if may_be_zeros(list(_dashed_columns(columns, options).values())):
        dashes = sorted(DASHES.intersection(spellings))
        notes.append(f"If a dash means none, have it read as zero with {Option('zero', dashes)}.")
    return notes


def _dashed_columns(columns: list[Column], options: ReadOptions) -> dict[str, Array]:
    """Return the columns of numbers in which a dash was read as missing, though nobody said so."""
    dashed = [column for column in columns if column.is_numeric and column.missing & DASHES]
    coded = options_by_column([column.name for column in columns], options) if dashed else {}
    return {x.name: x.values for x in dashed if DASHES.isdisjoint(coded.get(x.name, options).na)}


def zero_dashes(columns: list[Column], options: ReadOptions) -> dict[str, tuple[str, ...]]:
    """Return the columns whose dashes plainly mean none, unless the user or a model has a say."""
    if options.zero or options.known.digest or options.known.column_zero:
        return {}
    names = zero_dash_columns(_dashed_columns(columns, options))
    return {x.name: tuple(sorted(x.missing & DASHES)) for x in columns if x.name in names}


def conventions_in(table: TextTable, columns: list[Column]) -> Conventions:
    """Return how the columns were written: their separator, marks, units and form of dates."""
    numbers = [column for column in columns if column.is_numeric]
    words = [x.name for x in columns if not x.is_numeric and kind_of(x.values) != "date"]
    return Conventions(
        kinds=dict.fromkeys(words, "words"),
        units={column.name: column.symbol for column in numbers if column.symbol},
        separator=table.sep,
        decimal=given_decimal(table.options) or shared_decimal(x.decimal for x in numbers),
        is_decimal_assumed=any(column.is_decimal_assumed for column in numbers),
        date_format=next(filter(None, (column.date_format for column in columns)), None),
    )


# Columns of dates. PCA uses them only as labels, so a doubtful one stays text, with a note.


def _date_formats(cell: str) -> Iterator[str]:
    """Yield the formats of date, with any time of day, that a cell could be written in."""
    if _ISO.fullmatch(cell):
        yield "ISO8601"
        return
    for pattern, formats in _FORMS.items():
        if match := re.fullmatch(pattern + _TIME, cell):
            time = (" %I:%M" if match["half"] else " %H:%M") * bool(match["time"])
            time += ":%S" * bool(match["seconds"]) + " %p" * bool(match["half"])
            yield from (each.replace("-", match["mark"]) + time for each in formats)


def _parse_dates(text: pd.Series, form: str, zoned: bool) -> pd.Series | None:
    """Return text as dates in this format, or None if any cell does not fit it."""
    try:
        dates = pd.to_datetime(text, format=form, utc=zoned)
    except (ValueError, OverflowError):
        return None
    return _in_own_zones(dates, text) if zoned else dates


def _in_own_zones(instants: pd.Series, text: pd.Series) -> pd.Series:
    """Give each time the offset that it was written with."""
    offsets = text.str.extract(r"(Z|[+-]\d\d:?\d\d)$")[0].fillna("Z").where(instants.notna())
    parts = [
        instants[offsets == each].dt.tz_convert(datetime.strptime(each, "%z").tzinfo)
        for each in offsets.dropna().unique()
    ]
    parts = parts if len(parts) == 1 else [part.astype(object) for part in parts]
    return pd.concat(parts).reindex(text.index)


def _read_dates(
    text: pd.Series, options: ReadOptions, remarks: list[str]
) -> tuple[pd.Series, str | None] | None:
    """Return the dates and their format, unless it is ISO's, if every cell is one or is missing."""
    first = text.first_valid_index()
    if first is None:
        return None
    form = options.date_format
    if form and (dates := _parse_dates(text, form, "%z" in form)) is not None:
        return dates, form
    iso = _ISO.fullmatch(text[first])
    forms = list(_date_formats(text[first]))
    readings = {form: _parse_dates(text, form, bool(iso and iso["zone"])) for form in forms}
    fitting = [(form, dates) for form, dates in readings.items() if dates is not None]
    if not fitting:
        if forms:
            remarks.append(
                f"only some cells are dates, so all are kept as text ({Option('date_format')})"
            )
        return None
    form, dates = fitting[0]
    if not dates.equals(fitting[-1][1]):
        remarks.append(
            "the day or the month may come first, so the dates are kept as text; pass "
            f"{Option('date_format', form)} or {Option('date_format', fitting[-1][0])}"
        )
        return None
    if not iso:
        remarks.append(f"dates are written as {form} ({Option('date_format')})")
    return dates, None if iso else form


def _dates_from_numbers(name: str, values: Array, remarks: list[str]) -> pd.Series | None:
    """Return the dates, if a column called "date" holds day numbers or numbers like 20240131."""
    if not _DATE_NAME.search(name) or not len(known := values[~np.isnan(values)]):
        return None
    if known.min() >= 20_000 and known.max() < 80_000:
        remarks.append(f"the numbers are a spreadsheet's dates ({Option('numeric')})")
        return pd.Series(pd.to_datetime(values, unit="D", origin="1899-12-30")).dt.round("s")
    if known.min() >= 1800_00_00 and known.max() < 2200_00_00 and (known % 1 == 0).all():
        dates = _parse_dates(pd.Series(values).astype("Int64").astype("string"), "%Y%m%d", False)
        if dates is not None:
            remarks.append(f"the numbers are dates written as %Y%m%d ({Option('numeric')})")
        return dates
    return None
