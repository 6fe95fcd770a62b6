"""Files of any size as a source of blocks of rows."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from karhunen._files.annotated_files import is_annotated, open_annotated
from karhunen._files.copies import keeping_copies
from karhunen._files.file_source import FileSource, watch_files
from karhunen._files.reading import shards
from karhunen._files.reading.formats.registry import format_of
from karhunen._files.reading.input_file import InputFile
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.recoding import blank_codes, options_by_column
from karhunen._files.reading.recall import recall_options, record_conventions
from karhunen._files.reading.scanned_file import Shard
from karhunen._files.reading.wording import default_names
from karhunen._messages import Option, quoted
from karhunen._sources.arrays import DType, result_type
from karhunen._sources.source import Block
from karhunen._sources.stream import StreamSource, rows_per_block
from karhunen.errors import FileError, ParameterError

_BLOCKS_IN_A_PIECE = 8


def scan(
    path: shards.Paths,
    *,
    format: str | None = None,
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
    vector: str | None = None,
    chromosomes: str | None = None,
) -> FileSource:
    """Open a file of any size, for an estimator to read in blocks.

    It may be .npy, delimited text, Parquet, safetensors; genotypes as .bed, .pgen, VCF or BCF; or
    cells as .h5ad, Zarr, or a 10x folder, .h5 or .mtx.
    Columns of text and identifiers are left out. That and every other inference is a sentence in
    the result's `notes`.

    Parameters
    ----------
    path
        A file, or shards with the same columns: a folder, a pattern or a list. A folder or a
        pattern is read in natural order, with part-2 before part-10. An address, such as
        https://..., is fetched once, to a temporary file.
    format, encoding, sep, decimal, thousands, header, drop_rows, keep_rows, pad_rows
        As for `read_table`.
    rename_duplicates, na, zero, text, numeric
        As for `read_table`.
    vector
        The list column, tensor, layer or type of feature to read, where the file has several.
    chromosomes
        For genotypes: those to analyse, such as "1-29", "X" or "all". By default the autosomes.

    Notes
    -----
    Float32 stays float32, bfloat16 can be read, and text is read as float64. No row is dropped
    unasked, so a last row of sums is refused, as is a dash that may mean 0. In a folder, READMEs
    and names that start with "." or "_" are passed over.

    An uncompressed .npy file is mapped into memory, unless `na` is given or the system is Windows.
    If the system can cache it, or it has up to 2,000 long rows, it is fitted as if in memory. The
    pages in use count as resident: about 130 MB for a tall file, and up to 2 MB a row for a wide
    one.

    For genotypes:

    - A .bed needs its .bim and .fam, and a .pgen its .pvar (or .pvar.zst) and .psam, whose further
      columns are supplementary. A VCF may be compressed by bgzip or gzip.
    - A cell counts the .bim's first allele, or ALT. A haploid call counts twice, a half-missing one
      is blank, and one of three copies is refused.
    - As in plink2, variants with a negative position are left out, and so are X, Y, Z, W and MT.
      The numbers 23, 24 and 26 are the human X, Y and MT, unless the file shows another species. A
      last chromosome, such as a mouse's 20, is left out if a fifth of the samples have one copy.
    - In new samples, a site with over two alleles serves for the model's two, and calls of a third
      are blank. A/T and C/G variants are blank in a file that keeps to neither strand.
    - Where most names that a new file shares with a model are at other positions, as on another
      build, variants are matched by name or by position, whichever finds more. `merge`, and a model
      saved without positions, go by name.
    - A sample sheet or weights that have both FID and IID are paired by both.

    For single cells:

    - Text in `obs` with over 100 values is not supplementary. Repeated gene symbols are numbered as
      by scanpy. Steps such as "cpm" refuse cells that `uns["log1p"]` marks as logarithms.
    - A folder of Cell Ranger 2 or later holds matrix.mtx, barcodes.tsv, and features.tsv or
      genes.tsv, gzipped or not and with any shared prefix. If it has several matrices, name one. In
      Cell Ranger 2's .h5, `vector` chooses among genomes.

    Examples
    --------
    >>> import karhunen as kh
    >>> pca = kh.PCA(128).fit(kh.scan("embeddings.npy"))  # doctest: +SKIP
    """
    return scan_files(path, ReadOptions.from_arguments(locals()))


def _open(
    source: InputFile, options: ReadOptions, first: Shard | None, notes: list[str]
) -> Shard | None:
    kind = format_of(source, options)
    if kind.scan is None:
        raise FileError(
            f"{source.name} cannot be read in blocks as {kind.description}. Read it whole with "
            "`karhunen.read_table` or `karhunen pca`, or save it as CSV."
        )
    return kind.scan(source, options.without(source.partition), first, notes)


def _with_partition(shard: Shard, partition: Mapping[str, Any]) -> Shard:
    """Add to the labels the columns that the file has only in its path."""
    present = {*shard.labels, *(shard.columns or ())}
    if not (added := {name: cell for name, cell in partition.items() if name not in present}):
        return shard

    def read_labels() -> Iterator[pa.Table]:
        tables = shard.read_labels() if shard.labels else None
        for table in tables or (pa.table({"": pa.nulls(len(each))}) for each in shard.read()):
            for name, cell in added.items():
                table = table.append_column(name, pa.repeat(cell, len(table)))
            yield table

    return replace(shard, labels=[*shard.labels, *added], read_labels=read_labels)


def _row_number(files: list[Shard], name: str, position: int) -> int:
    return next(shard.row_number(position) for shard in files if shard.name == name)


def _blocks(
    shard: Shard, first: Shard, dtype: DType, options: ReadOptions, rows: range | None = None
) -> Iterator[Block]:
    """Yield a shard's rows with the columns in the order of the first, and missing codes blank."""
    start = 0 if rows is None else rows.start
    order = None
    if shard.columns != first.columns:
        positions = {name: j for j, name in enumerate(shard.columns or ())}
        order = [positions[name] for name in first.columns or ()]
    names = (first.columns or default_names(first.n_columns)) if options.has_column_na else []
    by_name = options_by_column([*names, *first.labels], options)
    coded = [(j, by_name[name]) for j, name in enumerate(names) if name in by_name]
    for values in shard.read_rows(rows) if rows and shard.read_rows else shard.read():
        values = blank_codes(values if order is None else values[:, order], options)
        values = values.astype(np.result_type(values, dtype)) if coded else values
        for j, codes in coded:
            values[:, j] = blank_codes(values[:, j], codes)
        is_long = values.dtype.itemsize >= 8  # Long integers are shifted before they are rounded.
        values = values if is_long and dtype == np.float64 else values.astype(dtype, copy=False)
        yield Block(values, start=start, place=shard.name)
        start += len(values)


def _mapped(shard: Shard) -> Block | None:
    values = shard.mapped() if shard.mapped else None
    return None if values is None else Block(values, place=shard.name)


def _pieces(files: list[Shard], dtype: DType, options: ReadOptions) -> list[StreamSource]:
    first, pieces = files[0], []
    step = _BLOCKS_IN_A_PIECE * rows_per_block(first.n_columns, dtype)
    for shard in files:
        whole = range(shard.n_rows or 0)
        cuts = [whole[start : start + step] for start in whole[::step]]
        for rows in cuts if shard.read_rows else [None]:
            read = partial(_blocks, shard, first, dtype, options, rows)
            pieces.append(StreamSource(read, first.n_columns, dtype, columns=first.columns))
    return pieces


def _labels(files: list[Shard]) -> Iterator[pa.Table]:
    schema = None
    for shard in files:
        for table in shard.read_labels():
            table = table.select(files[0].labels)
            schema = schema or table.schema
            try:
                yield table.cast(schema)
            except pa.ArrowException as error:
                difference = f"its labels are of another type ({error})"
                raise shards.disagreement_error(shard.name, files[0].name, difference) from None


def scan_files(path: shards.Paths, options: ReadOptions) -> FileSource:
    """Open the files at a path as a source of blocks, with the options in one object."""
    with keeping_copies() as copies:
        if isinstance(path, str | os.PathLike) and not options.format and is_annotated(path):
            files = open_annotated(path, options)
        else:
            files = _scan_shards(path, options)
    files.copies = copies
    return files


def _scan_shards(path: shards.Paths, options: ReadOptions) -> FileSource:
    if options.levels:
        raise ParameterError(
            f"In blocks, words cannot be scored. Leave out {Option('levels')}, or use `pca`."
        )
    paths = shards.find_paths(path)
    if any(str(each) == "-" or each.is_fifo() for each in paths):
        raise FileError("A pipe can be read only once, and a fit may need more. Save it to a file.")
    sources = shards.inputs_at(paths, path, options)
    if measured := [name for name in options.numeric if name in sources[0].partition]:
        raise ParameterError(
            f"In blocks, the partition {quoted(measured[0])} can only be a label. Leave it out of "
            f"{Option('numeric')}, or read the files whole."
        )
    notes = [f"Stacked the rows of {len(paths):,} files."] if len(paths) > 1 else []
    files: list[Shard] = []
    options = recall_options(options, sources, notes)
    check_unchanged = watch_files(paths)
    for source in sources:
        shard = _open(source, options, files[0] if files else None, notes)
        if shard is None or shard.n_rows == 0:
            notes.append(f"{source.name} has no rows of data.")
            continue
        files.append(_with_partition(shard, source.partition))
        shards.check_agrees(files[-1], files[0])
    if not files:
        raise FileError(f"{sources[0].name} has no rows of data. Check that it was saved whole.")
    notes[:] = dict.fromkeys(notes + shards.partition_notes(sources, options))
    first, counts = files[0], [shard.n_rows for shard in files]
    dtype = np.result_type(*{result_type(shard.dtype) for shard in files})
    names = [*(first.columns or ()), *first.labels]
    if not names and options.has_column_na:
        names = default_names(first.n_columns)
    can_map = len(files) == 1 and not (options.na or options.has_column_na)
    return FileSource(
        lambda: (block for shard in files for block in _blocks(shard, first, dtype, options)),
        first.n_columns,
        dtype,
        None if None in counts else sum(filter(None, counts)),
        first.columns,
        locate=partial(_row_number, files),
        mapped=partial(_mapped, first) if can_map else None,
        check_unchanged=check_unchanged,
        conventions=record_conventions(first.conventions, options, sources, names),
        notes=notes,
        paths=paths,
        pieces=partial(_pieces, files, dtype, options),
        read_labels=(lambda: _labels(files)) if first.labels else None,
    )
