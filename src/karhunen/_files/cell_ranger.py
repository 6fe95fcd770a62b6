"""Cell Ranger's counts, in a folder or an .h5 file, with a row for each cell; and a bare .mtx."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from karhunen._files.anndata_files import open_cells
from karhunen._files.file_source import FileSource, watch_files
from karhunen._files.matrix_market import matrix_source, read_header
from karhunen._files.reading.input_file import InputFile
from karhunen._files.reading.options import ReadOptions
from karhunen._messages import Option, listing, plural, quoted
from karhunen._sources.extras import require
from karhunen._sources.source import Block
from karhunen._tables.annotated import block_edges, checked_sparse, gene_names
from karhunen._tables.conventions import Conventions
from karhunen.errors import FileError, KarhunenError, ParameterError

_GENES = "Gene Expression"
_MATRIX = re.compile(r"(?!\.)(.*)matrix\.mtx(\.gz)?", re.IGNORECASE)
"""Archives such as GEO put a sample's name before that of each file."""
_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


def _labelled(
    source: FileSource, barcodes: list[str], names: list[str], kinds: list[str], asked: str | None
) -> FileSource:
    """Return the cells under their barcodes, with the features of one kind: by default, genes."""
    wanted = _GENES if asked is None else asked
    is_kept = np.array([wanted.lower() in ("all", kind.lower()) for kind in kinds])
    if not is_kept.any():
        raise FileError(
            f"{source.paths[0]} has no features of the type {quoted(wanted)}. Its types, for "
            f"{Option('vector')}, are: {listing(dict.fromkeys(kinds))}."
        )
    source = replace(source, columns=gene_names(pd.Index(names)))
    if not is_kept.all():
        source = source.select(np.flatnonzero(is_kept).tolist())
    notes = []
    if asked is None and (others := np.array(kinds)[~is_kept].tolist()):
        what = f"{plural(len(others), 'feature')} of {listing(dict.fromkeys(others))}"
        notes.append(f"Left out {what}, as not {_GENES} ({Option('vector')}).")
    return replace(
        source,
        about_rows=pd.DataFrame(index=pd.Index(barcodes)),
        read_labels=lambda: [pa.table({"cell": barcodes})],
        conventions=Conventions(vector=asked),
        notes=notes,
    )


# A matrix.mtx, beside its barcodes and features.


def matrices_in(folder: Path) -> list[Path]:
    """Return a folder's matrices. Cell Ranger 2 has them one down, in a folder for each genome."""
    with suppress(OSError):
        inside = sorted(x for x in folder.iterdir() if not x.name.startswith("."))
        if all(map(Path.is_dir, inside)):
            inside = sorted(x for each in inside for x in each.glob("*.mtx*"))
        found = [x for x in inside if _MATRIX.fullmatch(x.name)]
        return [x for x in found if x.with_suffix("") not in found]  # Unpacked beside its .gz.
    return []


def _beside(matrix: Path, *stems: str) -> list[Path]:
    """Return the files with these stems that go with a matrix."""
    start = match[1] if (match := _MATRIX.fullmatch(matrix.name)) else ""
    names = (f"{start}{stem}.tsv{end}" for stem in stems for end in ("", ".gz"))
    return [file for name in names if match and (file := matrix.with_name(name)).is_file()]


def matrix_files(path: Path) -> list[Path]:
    """Return the matrices at a path, with their barcodes and features."""
    matrices = matrices_in(path) + list(path.glob("*.mtx.gz")) or [path]
    return [x for each in matrices for x in (each, *_beside(each, "barcodes", "features", "genes"))]


def _read_lines(path: Path) -> list[str]:
    with (source := InputFile(str(path), path)).open() as file:
        try:
            return [line for line in file.read().decode("utf-8-sig").splitlines() if line.strip()]
        except UnicodeError:
            raise source.damaged("is not text in UTF-8") from None


def _open_bare(path: Path, options: ReadOptions) -> FileSource:
    if options.vector is not None:
        raise ParameterError(f"{path} has no list of features, so leave out {Option('vector')}.")
    header = read_header(path)
    source = matrix_source([path], header, header.is_from_cell_ranger, _DOUBLE)
    n, p = header.shape
    note = (
        f"Cell Ranger wrote {path.name}, so its {p:,} columns, the cells, were taken as rows."
        if header.is_from_cell_ranger
        else f"The {n:,} rows of {path.name} were taken as the observations, and its {p:,} columns "
        "as the variables. If its rows are genes, call it matrix.mtx and put barcodes.tsv and "
        "features.tsv beside it."
    )
    return replace(source, notes=[note])


def open_matrix(path: Path, options: ReadOptions) -> FileSource:
    """Open a folder's matrix or the one that is named, with any labels that lie beside it."""
    matrix, *others = matrices_in(path) or [path]
    if others:
        found = listing(x.relative_to(path).as_posix() for x in (matrix, *others))
        raise FileError(f"The folder {path} holds several matrices: {found}. Name one.")
    lists = {
        "barcodes": _beside(matrix, "barcodes"),
        "features": _beside(matrix, "features", "genes"),
    }
    if matrix == path and not any(lists.values()):
        return _open_bare(path, options)
    if absent := [f"{name}.tsv" for name, files in lists.items() if not files]:
        raise FileError(
            f"{matrix} needs {' and '.join(absent)} beside it, gzipped or not. Copy all three of "
            "Cell Ranger's files."
        )
    files, header = [each[0] for each in lists.values()], read_header(matrix)
    barcodes, features = ([x.strip().split("\t") for x in _read_lines(file)] for file in files)
    is_turned = header.shape == (len(features), len(barcodes))
    if not (is_turned or header.shape == (len(barcodes), len(features))):
        raise FileError(
            f"{matrix} is {header.shape[0]:,} x {header.shape[1]:,}, but {files[1].name} has "
            f"{plural(len(features), 'line')} and {files[0].name} has {len(barcodes):,}. One is "
            "truncated, has a heading, or is of another sample."
        )
    dtype = _SINGLE if header.kind == "integer" else _DOUBLE
    source = matrix_source([matrix, *files], header, is_turned, dtype)
    names = [row[:2][-1] for row in features]
    kinds = [row[2] if len(row) > 2 else _GENES for row in features]
    asked = options.vector or options.known.vector
    return _labelled(source, [row[0] for row in barcodes], names, kinds, asked)


# An .h5 file. Its matrix is of genes by cells in CSC, which is the same as cells by genes in CSR.


@contextmanager
def _root(path: Path) -> Iterator[Any]:
    h5py = require("h5py", "anndata")
    try:
        with h5py.File(path) as root:
            yield root
    except KarhunenError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise FileError(f"{path} is truncated, damaged or not Cell Ranger's ({error}).") from None


def _find_group(path: Path, root: Any, asked: str | None) -> str:
    """Return the name of the group with the counts. Cell Ranger 2 has one for each genome."""
    names = [name for name in root if f"{name}/indptr" in root and f"{name}/barcodes" in root]
    if not names:
        raise FileError(
            f"{path} is HDF5, and has no matrix of Cell Ranger's. Give its "
            "filtered_feature_bc_matrix.h5; or open another kind with h5py, and pass a dataset."
        )
    if len(names) > 1 and asked not in names:
        raise FileError(f"{path} has the genomes {listing(names)}. Choose with {Option('vector')}.")
    return str(asked if asked in names else names[0])


def open_h5(path: Path, options: ReadOptions) -> FileSource:
    """Open the counts of an .h5 file, which stay in it."""
    asked, watcher = options.vector or options.known.vector, watch_files([path])
    with _root(path) as root:
        if "obs" in root and "var" in root:
            return open_cells(path, options)
        group = root[key := _find_group(path, root, asked)]
        barcodes = group["barcodes"].asstr("utf-8")[:].tolist()
        is_old = "features" not in group
        names = group["gene_names" if is_old else "features/name"].asstr("utf-8")[:].tolist()
        if is_old:
            kinds = [key if asked == key else _GENES] * len(names)
        else:
            kinds = group["features/feature_type"].asstr("utf-8")[:].tolist()
        (p, n), starts = group["shape"][:].tolist(), group["indptr"][:].astype(np.int64)
        if (len(barcodes), len(starts) - 1, len(names), len(kinds)) != (n, n, p, p) or not n * p:
            raise ValueError(f"{n:,} x {p:,} counts, {len(barcodes):,} cells, {len(names):,} genes")
        is_whole = starts[0] == 0 and starts[-1] == len(group["data"]) == len(group["indices"])
        if not is_whole or (np.diff(starts) < 0).any():
            raise ValueError("its indptr does not fit its data")
        dtype = _DOUBLE if group["data"].dtype == _DOUBLE else _SINGLE
    edges = block_edges(starts, dtype.itemsize + 8)

    def read() -> Iterator[Block]:
        with _root(path) as root:
            for start, stop in pairwise(edges):
                own = slice(starts[start], starts[stop])
                cells, columns = root[key]["data"][own].astype(dtype), root[key]["indices"][own]
                parts = cells, columns, starts[start : stop + 1] - own.start
                block = sparse.csr_matrix(parts, (stop - start, p))
                yield Block(checked_sparse(block), start=start)

    source = FileSource(read, p, dtype, n, check_unchanged=watcher, paths=[path])
    return _labelled(source, barcodes, names, kinds, asked)
