"""What `scan` needs of one file, whatever its format."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from karhunen._files.reading.input_file import InputFile
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.wording import LeftOutNote, columns_named
from karhunen._messages import Option
from karhunen._sources.arrays import Array, DType
from karhunen._tables.arrow_columns import KEY_NAME
from karhunen._tables.conventions import NO_CONVENTIONS, Conventions
from karhunen.errors import FileError, ParameterError


@dataclass(frozen=True)
class Shard:
    """One file of a scan: its shape, its columns, and the ways to read it."""

    name: str
    read: Callable[[], Iterable[Array]]
    """Starts a pass over the numbers, in blocks."""
    n_columns: int
    dtype: DType
    n_rows: int | None = None
    columns: list[str] | None = None
    labels: list[str] = field(default_factory=list)
    """The columns that are left out."""
    read_labels: Callable[[], Iterable[pa.Table]] = tuple
    read_rows: Callable[[range], Iterable[Array]] | None = None
    """Reads some of the rows, where they can be found without reading the others."""
    mapped: Callable[[], Array | None] | None = None
    """Returns all the numbers in place, where the format and the system allow."""
    row_number: Callable[[int], int] = (1).__add__
    """From the position of a row of data to its number, as a spreadsheet would count."""
    conventions: Conventions = NO_CONVENTIONS


def is_key(name: str, dtype: DType, options: ReadOptions) -> bool:
    """Whether a column of whole numbers is named as an identifier, whose variance means nothing."""
    is_measured = options.is_numeric(name) or options.kind_of(name) == "measured"
    is_named = bool(KEY_NAME.fullmatch(name)) or options.kind_of(name) == "label"
    return dtype.kind in "iu" and is_named and not is_measured


def note_left_out(name: str, labels: Sequence[str], n_columns: int, notes: list[str]) -> None:
    """Note the columns that are left out as labels, and refuse a file that has no others."""
    if not n_columns:
        raise FileError(
            f"{name} has no column of numbers, only {columns_named(labels)}. Check how it is "
            f"read, with {Option('sep')}, {Option('header')} or {Option('numeric')}."
        )
    if labels:
        named = columns_named(labels)
        notes.append(LeftOutNote(f"Left out {named}, as labels and not measurements."))


def refuse_dropped_rows(source: InputFile, options: ReadOptions) -> None:
    if options.drop_rows:
        raise ParameterError(
            f"In blocks, {Option('drop_rows')} suits only text files, and {source.name} is not one."
        )
