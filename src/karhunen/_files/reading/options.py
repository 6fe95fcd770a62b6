"""The settings that overrule what the readers infer. `--help` imports this, so it stays light."""

import codecs
import re
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral
from typing import Any, Self

from karhunen._messages import Option
from karhunen._tables.conventions import NO_CONVENTIONS, ColumnKind, Conventions
from karhunen.errors import ParameterError

_NAMED_MARKS = {"tab": "\t", "\\t": "\t", "space": " ", "\\s+": " ", "none": ""}

_LIMITED = re.compile(r"(.*[^<>=!\s])\s*=(.+)")
"""age=99, but not <=0.5."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file. Whatever is left out is inferred.

    Parameters
    ----------
    format
        csv, tsv, txt, xlsx, xls, ods, parquet, npy, sav, dta, sas7bdat or xpt.
        By default the content decides.
    sheet
        The name of a workbook's sheet, or its position from 1.
    encoding
        The encoding of a text file, such as utf-8, cp1252 or cp949.
    sep
        The character between cells, or "tab", or "space" for any run of spaces.
    decimal
        The decimal mark: "." or ",".
    thousands
        The mark between thousands: ",", ".", "'", "space" or "none".
    header
        The row that holds the column names, counted from 1 as in a spreadsheet; 0 for none.
    drop_rows
        Rows to leave out, such as units or totals, counted from 1 as in a spreadsheet.
    keep_rows
        Rows that are data although they look like units, totals or a footnote.
    pad_rows
        Complete rows that are too short with missing cells.
    rename_duplicates
        Number columns that share a name: x, x_2, x_3.
    na
        Further spellings of a missing cell, such as -999; or Q1:Q25=99 for only some columns.
    zero
        Spellings of 0, such as a dash that means none.
    text
        Columns to read as text, whatever they hold.
    numeric
        Columns to read as numbers, although they look like identifiers, codes, totals or dates.
    date_format
        How dates are written, such as %d/%m/%Y.
    levels
        Answers in words from lowest to highest, as in "Never,Sometimes,Often", to score from 1.
    vector
        The list column, tensor or layer to read, where the file has several.
    chromosomes
        For genotypes: those to analyse, such as 1-29, X or all. By default the autosomes.
    """

    format: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    sep: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    header: int | None = None
    drop_rows: tuple[int, ...] = ()
    keep_rows: tuple[int, ...] = ()
    pad_rows: bool = False
    rename_duplicates: bool = False
    na: tuple[str, ...] = ()
    zero: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    date_format: str | None = None
    levels: tuple[str, ...] = ()
    vector: str | None = None
    chromosomes: str | None = None
    known: Conventions = field(default=NO_CONVENTIONS, compare=False, repr=False)

    @property
    def given(self) -> dict[str, Any]:
        """The options that were set, by name."""
        values = {x.name: (getattr(self, x.name), x.default) for x in fields(self) if x.compare}
        return {name: value for name, (value, default) in values.items() if value != default}

    def is_text(self, column: Hashable) -> bool:
        """Whether the user has called this column text: here, or in the fit of a model."""
        return column in self.text or (self.kind_of(column) == "text")

    def is_numeric(self, column: Hashable) -> bool:
        """Whether the user has called this column numeric: here, or in the fit of a model."""
        return column in self.numeric or (self.kind_of(column) == "numeric")

    def holds_words(self, column: Hashable) -> bool:
        """Whether a column is text even where its cells look like numbers."""
        return column in self.text or self.kind_of(column) in ("text", "words", "answers")

    def kind_of(self, column: Hashable) -> ColumnKind | None:
        """Return what an earlier file has shown a column to hold, unless a flag overrules that."""
        kind = self.known.kinds.get(column)
        return None if kind and (column in self.text or column in self.numeric) else kind

    @property
    def column_na(self) -> list[tuple[str, str]]:
        """The entries of `na` that are limited to some columns, as those columns and a spelling."""
        matches = map(_LIMITED.fullmatch, self.na)
        return [(match[1].strip(), match[2].strip()) for match in matches if match]

    @property
    def has_column_na(self) -> bool:
        return bool(self.column_na or self.known.column_na)

    @property
    def scales(self) -> list[list[str]]:
        """The scales in `levels`: each entry if all have commas, or else the entries as one."""
        if all("," in entry for entry in self.levels):
            return [[word.strip() for word in entry.split(",")] for entry in self.levels]
        return [list(self.levels)]

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Return the options that are among a function's arguments."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})

    def without(self, columns: Collection[str]) -> Self:
        """Return the options without what they say these columns hold, to settle that elsewhere."""
        text = tuple(name for name in self.text if name not in columns)
        numeric = tuple(name for name in self.numeric if name not in columns)
        kinds = {name: kind for name, kind in self.known.kinds.items() if name not in columns}
        return replace(self, text=text, numeric=numeric, known=replace(self.known, kinds=kinds))

    def __post_init__(self) -> None:
        for name, value in self._normal_forms().items():
            object.__setattr__(self, name, value)
        if self.sep is not None and not re.fullmatch(r"[\t\x01-\x08\x0e-!#-/:-@\[-`{-~]", self.sep):
            raise _invalid_error("sep", self.sep, 'one punctuation mark, "tab" or "space"')
        if self.decimal not in (None, ".", ","):
            raise _invalid_error("decimal", self.decimal, '"." or ","')
        if self.thousands not in (None, ",", ".", "'", " ", ""):
            raise _invalid_error("thousands", self.thousands, '",", ".", "\'", "space" or "none"')
        if self.thousands is not None and self.thousands == self.decimal:
            expected = f"a mark other than that of {Option('decimal')}"
            raise _invalid_error("thousands", self.thousands, expected)
        if self.header is not None and not _is_count(self.header, 0):
            raise _invalid_error("header", self.header, "a row's number from 1, or 0 for no header")
        for flag, rows in (("drop_rows", self.drop_rows), ("keep_rows", self.keep_rows)):
            if not all(_is_count(row, 1) for row in rows):
                raise _invalid_error(flag, rows, "the numbers of rows, counted from 1")
        for scale in self.scales:
            if len({word.casefold() for word in scale} - {""}) < max(len(scale), 2):
                raise _invalid_error("levels", ",".join(scale), "two or more different answers")
        if both := set(self.text) & set(self.numeric):
            expected = f"only columns that {Option('text')} does not name"
            raise _invalid_error("numeric", min(both), expected)
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except LookupError:
                raise _invalid_error("encoding", self.encoding, "a name such as utf-8") from None

    def _normal_forms(self) -> dict[str, object]:
        """Return the fields that can be typed in several ways, each in one form."""
        tidy: dict[str, object] = {}
        for name in ("drop_rows", "keep_rows", "na", "zero", "text", "numeric", "levels"):
            values = _as_tuple(typed := getattr(self, name))
            if name == "na" and isinstance(typed, Mapping):
                values = tuple(f"{x}={code}" for x in typed for code in _as_tuple(typed[x]))
            if name == "levels":
                values = tuple(",".join(map(str, _as_tuple(scale))) for scale in values)
            tidy[name] = values if name.endswith("rows") else tuple(str(v).strip() for v in values)
        tidy["na"] = tuple(code for entry in tidy["na"] for code in _split_codes(entry))  # type: ignore[attr-defined]
        if self.format is not None:
            tidy["format"] = str(self.format).lower().lstrip(".")
        if self.sheet is not None:
            tidy["sheet"] = str(self.sheet)
        for name in ("sep", "thousands"):
            if (mark := getattr(self, name)) is not None:
                tidy[name] = _NAMED_MARKS.get(str(mark).lower(), str(mark))
        return tidy


def is_limited(entry: str) -> bool:
    """Whether an entry of `na` is for some columns only."""
    return bool(_LIMITED.fullmatch(entry))


def _split_codes(entry: str) -> list[str]:
    """Split an entry of `na`: 98,99 is two codes, where 99,9 and 99,99 have a decimal comma."""
    columns, equals, listed = entry.rpartition("=")
    codes = [code.strip() for code in listed.split(",")]
    if len(codes) < 2 or not all(re.fullmatch(r"-?\d+", code) for code in codes):
        return [entry]
    whole, fraction = codes[0].lstrip("-"), codes[1]
    is_next = len(whole) == len(fraction) and whole != fraction and whole[0] == fraction[0]
    is_decimal = len(codes) == 2 and fraction[0] != "-" and not is_next
    return [entry] if is_decimal else [f"{columns}{equals}{code}" for code in codes]


def _as_tuple(value: Any) -> tuple[Any, ...]:
    """Return one value, several or None as a tuple."""
    many = hasattr(value, "__iter__") and not isinstance(value, str)
    return tuple(value) if many else () if value is None else (value,)


def _is_count(value: object, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def _invalid_error(flag: str, value: object, expected: str) -> ParameterError:
    return ParameterError(f"{Option(flag).label} is {value!r}. Give {expected}.")
