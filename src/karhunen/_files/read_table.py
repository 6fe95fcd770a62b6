"""A table from a file, as people save them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import pandas as pd
import pyarrow as pa

from karhunen._files.atomic import file_name
from karhunen._files.copies import keeping_copies
from karhunen._files.reading import shards
from karhunen._files.reading.formats.registry import format_of
from karhunen._files.reading.input_file import InputFile
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.recoding import recode_columns
from karhunen._files.reading.parsing.written import Written
from karhunen._files.reading.printed_matrix import read_printed_matrix
from karhunen._files.reading.recall import recall_options, record_conventions
from karhunen._files.reading.wording import columns_named
from karhunen._messages import Option, listing
from karhunen._tables.attached import FILE, ZERO_DASHES, attach_conventions, conventions_of
from karhunen._tables.categories import levels_in
from karhunen._tables.conventions import ColumnKind
from karhunen.errors import FileError


def read_table(
    path: shards.Paths,
    *,
    format: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    header: int | None = None,
    drop_rows: int | Sequence[int] = (),
    keep_rows: int | Sequence[int] = (),
    pad_rows: bool = False,
    rename_duplicates: bool = False,
    na: str | float | Sequence[str | float] | Mapping[str, Any] = (),
    zero: str | Sequence[str] = (),
    text: str | Sequence[str] = (),
    numeric: str | Sequence[str] = (),
    date_format: str | None = None,
    levels: str | Sequence[str] | Sequence[Sequence[str]] = (),
    vector: str | None = None,
) -> pd.DataFrame:
    """Read delimited text, a workbook, Parquet, .npy or an SPSS, Stata or SAS file into a frame.

    Whatever is left out is inferred, and each inference is a sentence in `frame.attrs["notes"]`.
    Where a file is ambiguous, the error names the keyword that settles it.
    Rows are counted from 1, as in a spreadsheet.

    Parameters
    ----------
    path
        A file, "-" for standard input, or a folder, pattern or list of files to stack. Any may be
        an address that fsspec knows, such as https://...
    format
        csv, tsv, txt, xlsx, xls, ods, parquet, npy, sav, dta, sas7bdat or xpt. By default the
        content decides.
    sheet
        The name of a workbook's sheet, or its position from 1.
    encoding, sep, decimal, thousands, date_format
        How the text is written. `sep` may be "tab" or "space", and `thousands` "space" or "none".
    header
        The row that holds the column names; 0 for none.
    drop_rows, keep_rows
        Rows to leave out, and rows that are data although they look like units or totals.
    pad_rows
        Complete rows that are too short with missing cells.
    rename_duplicates
        Number columns that share a name.
    na
        Further spellings of a missing cell. A mapping limits them to columns: `{"Q1:Q25": 99}`.
    zero
        Spellings of 0, such as a dash that means none.
    text, numeric
        Columns to read as text, or as numbers.
    levels
        Answers in words from lowest to highest, or several such lists. The columns that hold them
        become ordered categoricals, which are scored from 1.
    vector
        The list column of Parquet, or the matrix of safetensors, where the file has several.

    Notes
    -----
    Beyond the usual cases of the manual, a file is read as follows.

    - In Parquet and .npy, row 1 is the first row of data. A .npy file may hold records.
    - If no visible sheet has a table of numbers, the largest is read. A `sep=` line gives the
      separator.
    - Tabs mixed with spaces are one separator, so a name with spaces needs tabs or quotes round it.
      Between those, a word may start with a quote mark, as in word vectors.
    - A header may consist of years, wavelengths or pandas' 0, 1, 2. A repeated header is skipped.
    - A nameless first column is left out if it counts from 0, or from 1 beside other unique labels.
    - 1'234.5, 1,23,456, 1.5D+02, 1.5- and full-width digits are numbers. 1,395 beside 869 is over a
      thousand, unless semicolons separate the cells.
    - 1.234 is refused as ambiguous if no other cell shows the decimal mark, and it stands between
      semicolons, or beside 845 in a file that is not comma-separated.
    - Digits too long for a 64-bit integer stay text. So do a few levels such as 2, 4 and 5+, and
      numbers beside 320a under a heading such as "id".
    - Labels that differ only in Unicode form, no-break spaces, or curly quotes and dashes are one.
    - Times keep their offset, across a change to summer time too. In SPSS, Stata and SAS files,
      spans of time that pass a day are durations.
    - In those files, labelled variables that have the same codes under names such as bdi1, bdi2 and
      bdi3 are scores.
    - A partition of Parquet is typed as by pyarrow, except that 007 stays text. `numeric` makes it
      a measurement.
    - Beside lists of fractions, lists of whole numbers or of uneven length are left out; `numeric`
      brings one back, and `text` leaves any out. Where no list of fractions has eight or more
      entries, longer lists of whole numbers count as a quantised embedding.
    - An address may be a chain, such as `zip://rows.csv::simplecache::https://host/all.zip`.

    Examples
    --------
    >>> import karhunen as kh
    >>> table = kh.read_table("lab_sheet.csv", na=-999)  # doctest: +SKIP
    >>> print(*table.attrs["notes"], sep="\\n")  # doctest: +SKIP
    """
    return read_file(path, ReadOptions.from_arguments(locals()))


@keeping_copies()
def read_file(path: shards.Paths, options: ReadOptions, written: Written = None) -> pd.DataFrame:
    """Read, stack and recode the files at a location; again, if their dashes prove to mean 0."""
    sources = shards.inputs_at(shards.find_paths(path), path, options)
    notes = [f"Stacked the rows of {len(sources):,} files."] if len(sources) > 1 else []
    options = recall_options(options, sources, notes)
    n_opening_notes = len(notes)
    frames = [_read_file(source, options, notes, written) for source in sources]
    zeros = dict(entry for frame in frames for entry in frame.attrs.get(ZERO_DASHES, {}).items())
    if zeros:  # Dashes that were read as missing mean 0, so the files are read again.
        dashes = sorted(set().union(*zeros.values()))
        notes[n_opening_notes:] = [
            f"In {columns_named(zeros)}, read {listing(dashes)} as 0, since the numbers "
            f"reach down to a zero that is never written ({Option('na', dashes)})."
        ]
        options = replace(options, known=replace(options.known, column_zero=zeros))
        if written:
            written.clear()
        frames = [_read_file(source, options, notes, written) for source in sources]
    filled = [(s.name, f) for s, f in zip(sources, frames, strict=True) if not f.empty]
    if not filled:
        problem = "has a header and no rows of data" if len(frames[0].columns) else "is empty"
        raise FileError(f"{sources[0].name} {problem}. Check that it was saved or exported whole.")
    frame = shards.stack_frames(filled)
    recode_columns(frame, sources[0].name, options)
    for name in sources[0].partition:
        if not options.is_numeric(name):
            frame[name] = frame[name].astype("category")
    answers: dict[Hashable, ColumnKind] = dict.fromkeys(levels_in(frame), "answers")
    inferred = conventions_of(filled[0][1])
    inferred = replace(inferred, kinds={**inferred.kinds, **answers})
    attach_conventions(frame, record_conventions(inferred, options, sources, list(frame.columns)))
    frame.attrs["notes"] = list(dict.fromkeys(notes + shards.partition_notes(sources, options)))
    if isinstance(path, str | PathLike) and path != "-":
        frame.attrs[FILE] = file_name(path)
    return frame


def _read_file(
    source: InputFile, options: ReadOptions, notes: list[str], written: Written
) -> pd.DataFrame:
    """Read one file with the reader of its format, and add the columns that its folders give."""
    read = format_of(source, options).read
    frame = read(source, options.without(source.partition), notes, written)
    for name, cell in source.partition.items():
        if name not in frame:
            frame[name] = pa.repeat(cell, len(frame)).to_pandas()
    return frame


@keeping_copies()
def read_matrix(path: shards.Paths, options: ReadOptions) -> pd.DataFrame:
    """Read correlations or covariances, which in text or a workbook may be a triangle."""
    source, *others = shards.inputs_at(shards.find_paths(path), path, options)
    kind = format_of(source, options)
    if others or not (kind.has_sheets or "csv" in kind.names):
        return read_file(path, options)
    return read_printed_matrix(source, options, kind.has_sheets)
