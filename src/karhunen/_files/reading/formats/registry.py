"""The formats that can be read, and which one a file is in."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from karhunen._files.reading.formats.labelled import read_labelled
from karhunen._files.reading.formats.npy import npy_shard, read_npy
from karhunen._files.reading.formats.parquet import parquet_shard, read_parquet
from karhunen._files.reading.formats.safetensors import read_safetensors, safetensors_shard
from karhunen._files.reading.formats.sheets import read_workbook
from karhunen._files.reading.formats.text.text_table import read_text, text_shard
from karhunen._files.reading.input_file import InputFile
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.written import Written
from karhunen._files.reading.scanned_file import Shard
from karhunen._messages import Option
from karhunen.errors import FileError, ParameterError


@dataclass(frozen=True)
class Format:
    """A kind of file: how it is recognised, and the functions that read it."""

    description: str
    names: tuple[str, ...]
    """What `--format` calls it."""
    suffixes: tuple[str, ...]
    """Of the files that are taken from a folder."""
    signatures: tuple[bytes, ...]
    read: Callable[[InputFile, ReadOptions, list[str], Written], pd.DataFrame]
    """Returns the table, which may be empty, and adds what was inferred to the notes."""
    scan: Callable[[InputFile, ReadOptions, Shard | None, list[str]], Shard | None] | None = None
    """Opens it for reading in blocks, given the first file's shard. None is a file without rows."""
    has_sheets: bool = False
    has_labels: bool = False
    """Whether numbers may lie behind a column's words."""


def _labelled_format(
    description: str, kind: str, names: tuple[str, ...], *signatures: bytes
) -> Format:
    return Format(description, names, (), signatures, partial(read_labelled, kind), has_labels=True)


_OLD_STATA = [bytes([release, order, 1]) for release in range(104, 116) for order in (1, 2)]
_TEXT = Format(
    "text", ("csv", "tsv", "txt"), ("csv", "tsv", "txt", "dat"), (), read_text, text_shard
)
FORMATS = (
    _TEXT,
    Format(
        "a workbook",
        ("xlsx", "xlsm", "xlsb", "xls", "ods"),
        (),
        (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"),
        read_workbook,
        has_sheets=True,
    ),
    Format("Parquet", ("parquet",), ("parquet", "pq"), (b"PAR1\x15",), read_parquet, parquet_shard),
    Format("an array", ("npy",), ("npy",), (b"\x93NUMPY",), read_npy, npy_shard),
    Format(
        "safetensors", ("safetensors",), ("safetensors",), (), read_safetensors, safetensors_shard
    ),
    _labelled_format("an SPSS file", "sav", ("sav", "zsav"), b"$FL2", b"$FL3"),
    _labelled_format("a Stata file", "dta", ("dta",), b"<stata_dta>", *_OLD_STATA),
    _labelled_format("a SAS file", "sas7bdat", ("sas7bdat",), bytes(12) + b"\xc2\xea\x81\x60"),
    _labelled_format("a SAS file", "xport", ("xpt",), b"HEADER RECORD*******LIB"),
)
_FOREIGN = {
    (b"%pdf-",): "a PDF document",
    (b"<!doctype html", b"<html", b"<table"): "a web page",
    (b"<?xml",): "XML",
    (b'{"', b"[{", b"{\n", b"[\n", b"{\r", b"[\r"): "JSON",
    (b"\x89hdf",): "HDF5: NetCDF is for `karhunen eof`, and an .h5ad or Cell Ranger's .h5 for "
    "`karhunen reduce` or `kh.scan`",
    (b"l\x1b\x01", b"l\x1b\x02", b"l\x1b\x10"): "a PLINK file, for `karhunen reduce` or `kh.scan`",
    (b"\x89png", b"\xff\xd8\xff"): "a picture",
    (b"(\xb5/\xfd",): "compressed with Zstandard",
    (b"arrow1\x00",): "a Feather file",
    (b"matlab 5.0", b"matlab 7.3"): "a MATLAB file",
    (b"rdx2\n", b"rdx3\n", b"x\n\x00\x00"): "an R data file",
    (b"sqlite format 3\x00",): "an SQLite database",
    (b"cdf\x01", b"cdf\x02", b"cdf\x05"): "a NetCDF file, for `karhunen eof`",
    (b"\x80\x04\x95", b"\x80\x05\x95"): "a Python pickle",
    (b"version https://git-lfs",): "a Git LFS pointer, not the data",
}
_NO_TABLES = {
    (b"##fileformat=vcf", b"#chrom\tpos\tid\tref", b"bcf\x02"): "a VCF or BCF file of genotypes. "
    "End its name in .vcf, .vcf.gz or .bcf, and give it to `karhunen pca`, `reduce` or `kh.scan`; "
    "or make a table of it with `plink2 --export A`",
    (b"%%matrixmarket",): "a sparse matrix in Matrix Market format, as from 10x. End its name in "
    ".mtx or .mtx.gz, and give it to `karhunen pca`, `reduce` or `kh.scan` as it stands",
    (b"##gff-version", b"@hd\tvn:", b"@sq\tsn:"): "a file of annotations or reads. Give a table "
    "of counts that was made from it",
}
"""These are text in columns, and would be read without a complaint."""
_NOT_TEXT = re.compile(rb"[\x01-\x08\x0e-\x19\x1c-\x1e]|\x00{6}")
_WIDE_MARKS = (b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")
_WIDE_DIGIT = re.compile(rb"[0-9.,;\t]\x00")


def format_of(source: InputFile, options: ReadOptions) -> Format:
    """Return a file's format, as named or as detected, and refuse options that do not suit it."""
    kind = _detect_format(source, options) if options.format is None else _named(options.format)
    if options.sheet is not None and not kind.has_sheets:
        raise ParameterError(f"{source.name} is not a workbook, so leave out {Option('sheet')}.")
    if options.vector is not None and kind.names[0] not in ("parquet", "safetensors"):
        raise ParameterError(f"{source.name} has no list columns, so leave out {Option('vector')}.")
    if options.chromosomes is not None:
        raise ParameterError(
            f"{source.name} is not a PLINK file or a VCF, so leave out {Option('chromosomes')}."
        )
    return kind


def _named(name: str) -> Format:
    """Return the format that `--format` calls by this name."""
    known = {each: kind for kind in FORMATS for each in kind.names}
    if name not in known:
        choices = ", ".join(known)
        raise ParameterError(f"{Option('format').label} is {name!r}. Give one of {choices}.")
    return known[name]


def _detect_format(source: InputFile, options: ReadOptions) -> Format:
    """Return the format that a file's first bytes show, or else the one that its suffix does.

    Many an `.xls` is really text, so the content comes first.
    """
    with source.open() as stream:
        start = stream.read(4096)
    for kind in FORMATS:
        if start.startswith(kind.signatures):
            return kind
    opening = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    for signatures, description in _NO_TABLES.items():
        if opening.startswith(signatures):
            raise FileError(f"{source.name} is no table, but {description}.")
    for signatures, description in _FOREIGN.items():
        if opening.startswith(signatures):
            raise _unreadable_error(source, description)
    suffix = Path(source.name).suffix.lower().lstrip(".")
    kind = next((each for each in FORMATS if suffix in each.suffixes), _TEXT)
    if kind is _TEXT and not (options.encoding or options.sep) and _is_binary(start):
        raise _unreadable_error(source, "not text, but a binary file of an unknown format")
    return kind


def _unreadable_error(source: InputFile, description: str) -> FileError:
    return FileError(
        f"{source.name} is {description}. Save the table as CSV, xlsx, Parquet or .npy; "
        f"or, if it is delimited text after all, pass {Option('format', 'csv')}."
    )


def _is_binary(start: bytes) -> bool:
    """Whether a file's first bytes have too many control characters to be text."""
    start = start.rstrip(b"\0")  # Some programs pad text.
    odd = len(_NOT_TEXT.findall(start))
    # The letters of UTF-16 and UTF-32 may hold any byte.
    is_wide = start.startswith(_WIDE_MARKS) or len(_WIDE_DIGIT.findall(start)) > odd
    return odd > 3 + len(start) / 50 and not is_wide
