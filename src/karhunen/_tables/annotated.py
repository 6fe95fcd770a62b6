"""AnnData's matrices as sources, in memory or left in their files."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._messages import listing, quoted
from karhunen._sources import stream
from karhunen._sources.arrays import Array
from karhunen._sources.memory import available, reserve
from karhunen._sources.source import Block
from karhunen._sources.sparse import canonical
from karhunen._sources.stream import StreamSource
from karhunen.errors import DataError

_Opener = Callable[[], AbstractContextManager[Any]]
_ROW_BYTES = 400
"""Of the scores of a row, which even an empty one gets."""


def is_anndata(data: Any) -> bool:
    return hasattr(type(data), "obs_names") and hasattr(type(data), "varm")


def gene_names(names: pd.Index) -> list[str]:
    """Return the names with any repeats numbered, as by `var_names_make_unique`."""
    distinct, taken, counts = names.tolist(), set(names), Counter[str]()
    for place in np.flatnonzero(names.duplicated()).tolist():
        name = distinct[place]
        while distinct[place] in taken:
            counts[name] += 1
            distinct[place] = f"{name}-{counts[name]}"
        taken.add(distinct[place])
    return list(distinct)


def genes_of(data: Any) -> Sequence[Hashable] | None:
    """Return the names of the genes, if this is an AnnData or a file of cells."""
    if isinstance(data, StreamSource):
        return data.columns if data.about_rows is not None and data.alleles is None else None
    return gene_names(data.var_names) if is_anndata(data) else None


def matrix_of(data: Any, layer: str | None) -> Any:
    if layer is not None and layer not in data.layers:
        known = listing(filter(None, data.layers)) or "none"
        raise DataError(f"The AnnData has no layer {quoted(layer)}. Its layers are: {known}.")
    if (matrix := data.X if layer is None else data.layers[layer]) is None:
        raise DataError("The AnnData has no X. Set it, or give kh.annotate a layer.")
    return backed_source(lambda: nullcontext(matrix)) if hasattr(matrix, "to_memory") else matrix


def checked_sparse(matrix: Any) -> Any:
    """Check a sparse matrix's indices, which SciPy trusts, and return its canonical form."""
    matrix.check_format(full_check=True)
    return canonical(matrix)


def block_edges(starts: Array, entry_bytes: int) -> list[int]:
    """Return the rows at which to cut a sparse matrix, given the entries before each row.

    Steps and solvers copy a block several times, so it takes a small part of the memory budget.
    """
    size = min(stream.BLOCK_BYTES, max(available() // 16, 2**20))
    costs = starts * entry_bytes + _ROW_BYTES * np.arange(len(starts))
    cuts = np.searchsorted(costs, np.arange(0, costs[-1], size))
    return sorted({*cuts.tolist(), len(starts) - 1})


def backed_source(opened: _Opener, kind: type[StreamSource] = StreamSource) -> Any:
    """Return the source of a stored matrix, dense or sparse, that `opened` gives for each pass."""
    with opened() as matrix:
        n, p = matrix.shape
        dtype, layout = np.dtype(matrix.dtype), getattr(matrix, "format", "")
        stored = int(matrix.group["data"].shape[0]) if layout else n * p
    step = max(stream.BLOCK_BYTES * n // max(stored * (dtype.itemsize + 4 * bool(layout)), 1), 1)

    def read() -> Iterator[Block]:
        with opened() as matrix:
            if layout == "csc":  # Any rows would take reading all the columns.
                reserve(32 * stored, "Reading a CSC matrix", "Store it as CSR.")
                matrix = checked_sparse(matrix.to_memory())
            for start in range(0, n, step):
                values = matrix[start : min(start + step, n)]
                yield Block(
                    checked_sparse(values) if sparse.issparse(values) else values, start=start
                )

    return kind(read, p, dtype, n)
