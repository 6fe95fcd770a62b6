"""A sparse matrix in Matrix Market's text, of any size and in any order, as blocks of rows.

SciPy parses it a piece at a time, once. The entries are sorted into blocks in temporary files.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.io import mmread

from karhunen._files.file_source import FileSource
from karhunen._files.reading.input_file import InputFile
from karhunen._files.working_copy import working_copy
from karhunen._sources.arrays import Array, DType
from karhunen._sources.memory import reserve
from karhunen._sources.source import Block
from karhunen._tables.annotated import block_edges
from karhunen.errors import FileError

_TEXT_BYTES = 2**22
_ENTRIES_AT_ONCE = 2**19
_BANNER = re.compile(r"%%matrixmarket\s+matrix\s+(coordinate|array)\s+(\w+)\s+([\w-]+)")


@dataclass(frozen=True)
class Header:
    shape: tuple[int, int]
    n_entries: int | None
    """None if the file lists every cell, without its place."""
    kind: str
    symmetry: str
    n_lines: int
    is_from_cell_ranger: bool


def read_header(path: Path) -> Header:
    with InputFile(str(path), path).open() as file:
        first = file.readline(_TEXT_BYTES).decode("utf-8-sig", "replace").lower()
        if not (banner := _BANNER.match(first)):
            raise FileError(
                f"{path} does not start with a line such as %%MatrixMarket matrix coordinate real "
                "general, and so is not in that format. Export it again."
            )
        n_lines, is_from_cell_ranger = 2, False
        while (line := file.readline(_TEXT_BYTES)).startswith(b"%") or line.isspace():
            is_from_cell_ranger |= line.startswith(b"%metadata_json") and b"cellranger" in line
            n_lines += 1
    is_sparse, words = banner[1] == "coordinate", line.split()
    if len(words) != 2 + is_sparse or not all(map(bytes.isdigit, words)):
        raise FileError(f"{path}, line {n_lines}: the matrix's sizes are missing. Export it again.")
    n, p, *count = map(int, words)
    if not (n and p) or banner[2] == "complex":
        raise FileError(f"{path} holds {n:,} x {p:,} {banner[2]} cells. Give some real numbers.")
    reserve(32 * (n + p), f"Indexing the {n:,} x {p:,} matrix of {path}", "Check its sizes.")
    n_entries = count[0] if count else None
    return Header((n, p), n_entries, banner[2], banner[3], n_lines, is_from_cell_ranger)


def _parse(header: Header, text: bytes) -> Any:
    """Return the matrix of some lines. SciPy would cut a 1.5 among integers to 1."""
    kind, (n, p) = "pattern" if header.kind == "pattern" else "real", header.shape
    layout, count = ("array", "") if header.n_entries is None else ("coordinate", text.count(b"\n"))
    start = f"%%MatrixMarket matrix {layout} {kind} {header.symmetry}\n{n} {p} {count}\n"
    return sparse.coo_array(mmread(io.BytesIO(start.encode() + text)))


def _pieces(path: Path, header: Header) -> Iterator[Any]:
    """Yield matrices of the whole shape that add up to the file's."""
    if is_dense := header.n_entries is None:
        n_bytes = 64 * header.shape[0] * header.shape[1]
        reserve(n_bytes, f"Reading the dense matrix of {path}", "Save it as .npy.")
    n_lines, n_entries = header.n_lines, 0
    with InputFile(str(path), path).open() as file:
        for _ in range(header.n_lines):
            file.readline(_TEXT_BYTES)
        while whole := file.read(-1 if is_dense else _TEXT_BYTES) + file.readline(_TEXT_BYTES):
            text = whole.rstrip() + b"\n"
            try:
                try:
                    piece = _parse(header, text)
                except ValueError:  # Blank lines were counted as entries.
                    text = b"".join(x for x in text.splitlines(keepends=True) if x.strip())
                    piece = _parse(header, text)
            except (ValueError, OverflowError) as error:
                number, detail = re.findall(r"(?s)^(?:Line (\d+): )?(.*)", str(error))[0]
                where = f", near line {n_lines + int(number) - 2:,}" if number else ""
                raise FileError(
                    f"{path}{where} is truncated or damaged ({detail.rstrip('.')}). Copy it again."
                ) from None
            n_lines, n_entries = n_lines + whole.count(b"\n"), n_entries + text.count(b"\n")
            yield piece
    if header.n_entries not in (None, n_entries):
        raise FileError(
            f"{path} has {n_entries:,} entries, and its header says {header.n_entries:,}. It is "
            "truncated or damaged. Copy it again."
        )


def _append(path: Path, entries: Array) -> None:
    with path.open("ab") as file:
        file.write(entries.tobytes())


def _sort_into_blocks(unsorted: Path, entry: DType, edges: list[int], width: int) -> None:
    """Replace a file of entries by a CSR matrix for each run of rows, named by its number."""
    with unsorted.open("rb") as file:
        while len(entries := np.fromfile(file, entry, _ENTRIES_AT_ONCE)):
            entries = entries.take(np.argsort(entries["row"], kind="stable"))
            cuts = np.searchsorted(entries["row"], edges)
            for j in np.flatnonzero(np.diff(cuts)).tolist():
                _append(unsorted.with_name(str(j)), entries[cuts[j] : cuts[j + 1]])
    unsorted.unlink()
    for j, (start, stop) in enumerate(pairwise(edges)):
        (path := unsorted.with_name(str(j))).touch()
        entries = np.fromfile(path, entry)
        places = entries["row"] - start, entries["column"]
        block = sparse.csr_array((entries["value"], places), (stop - start, width))
        with path.open("wb") as file:
            for part in (block.data, block.indices, block.indptr):
                np.save(file, part)


def matrix_source(paths: list[Path], header: Header, is_turned: bool, dtype: DType) -> FileSource:
    """Return the rows of the matrix in the first of these files; its columns, if `is_turned`."""
    n, p = header.shape[::-1] if is_turned else header.shape
    index = np.int32 if max(n, p) < 2**31 else np.int64
    entry = np.dtype([("row", index), ("column", index), ("value", dtype)])
    with working_copy(paths) as scratch:
        (unsorted := scratch.folder / "entries").touch()
        counts = np.zeros(n + 1, np.int64)
        for piece in _pieces(paths[0], header):
            rows, columns = piece.coords[::-1] if is_turned else piece.coords
            _append(unsorted, np.rec.fromarrays([rows, columns, piece.data], entry))
            np.add.at(counts[1:], rows, 1)
        edges = block_edges(counts.cumsum(), entry.itemsize)
        _sort_into_blocks(unsorted, entry, edges, p)

    def read() -> Iterator[Block]:
        for j, (start, stop) in enumerate(pairwise(edges)):
            with (scratch.folder / str(j)).open("rb") as file:
                parts = tuple(np.load(file) for _ in range(3))
            yield Block(sparse.csr_array(parts, (stop - start, p)), start=start)

    return FileSource(read, p, dtype, n, check_unchanged=scratch.check_unchanged, paths=paths[:1])
