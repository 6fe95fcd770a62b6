"""How a file's cells were written. `--help` imports this, so it stays light."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from karhunen._stored import stored

ColumnKind = Literal["text", "words", "answers", "label", "numeric", "measured"]
"""What a column is known to hold.

- "text" and "numeric": what the user said, with `--text` or `--numeric`
- "words": labels or categories, even in a file where they all look like numbers
- "answers": words on a scale, among which "NA" is a blank
- "label": the names of the rows, which stay as they are written
- "measured": numbers that a model needs, although a scan would take them for labels
"""


@stored("Conventions")
@dataclass(frozen=True, kw_only=True)
class Conventions:
    """What a reader was told or found out, by which further files of the kind are read alike."""

    na: tuple[str, ...] = ()
    """Spellings and codes of a missing cell, in any column."""
    column_na: Mapping[Hashable, tuple[str, ...]] = field(default_factory=dict)
    """Further spellings and codes of a missing cell, for single columns."""
    zero: tuple[str, ...] = ()
    """Spellings of 0, such as a dash, in any column."""
    column_zero: Mapping[Hashable, tuple[str, ...]] = field(default_factory=dict)
    """Spellings that were found to mean 0 in single columns."""
    kinds: Mapping[Hashable, ColumnKind] = field(default_factory=dict)
    units: Mapping[Hashable, str] = field(default_factory=dict)
    """The sign, such as % or $, that a column's numbers carried; under None, the unit of all."""
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    is_decimal_assumed: bool = False
    """Whether no cell settled the mark, so that 1.234 could also have been a thousand and more."""
    date_format: str | None = None
    vector: str | None = None
    """The layer, list column or tensor."""
    chromosomes: str | None = None
    """Of genotypes, if they are not the autosomes."""
    renames_duplicates: bool = False
    is_transposed: bool = False
    keeps_empty_rows: bool = False
    """Whether a long run of empty rows is an outage, and so a part of the record."""
    is_logged: bool = False
    """Whether the file marks its cells as logarithms."""
    digest: str = ""
    """It tells the file from any other."""
    own_options: Mapping[str, Any] = field(default_factory=dict)
    """All that the reader was told, such as a sheet or rows to drop. It is for that file alone."""

    @property
    def has_codes(self) -> bool:
        return bool(self.na or self.column_na)

    def codes_of(self, column: Hashable) -> tuple[str, ...]:
        return (*self.na, *self.column_na.get(column, ()))

    def with_codes(self, codes: Mapping[Hashable, tuple[str, ...]]) -> Self:
        """Return the conventions with further codes for missing in these columns."""
        joined = {
            name: tuple(dict.fromkeys([*self.column_na.get(name, ()), *spellings]))
            for name, spellings in codes.items()
            if spellings
        }
        return replace(self, column_na={**self.column_na, **joined})

    def with_kinds(self, kinds: Mapping[Hashable, ColumnKind]) -> Self:
        """Return the conventions with the kinds of those columns that have none yet."""
        return replace(self, kinds={**kinds, **self.kinds})

    def labelled_by(self, column: Hashable | None) -> Self:
        return self if column is None else self.with_kinds({column: "label"})


NO_CONVENTIONS = Conventions()
