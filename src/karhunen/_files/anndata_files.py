"""AnnData in .h5ad and Zarr files. Only the matrix and its labels are read."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from karhunen._files.file_source import FileSource, watch_files
from karhunen._files.reading.options import ReadOptions
from karhunen._messages import Option, listing, quoted
from karhunen._sources.extras import require
from karhunen._tables.annotated import backed_source, gene_names
from karhunen._tables.conventions import Conventions
from karhunen.errors import FileError, KarhunenError

_ZARR_HEADERS = ("zarr.json", ".zarray")


@contextmanager
def _root(path: Path) -> Iterator[Any]:
    is_zarr = path.suffix.lower() == ".zarr"
    library = require("zarr" if is_zarr else "h5py", "anndata")
    try:
        with nullcontext(library.open(path, mode="r")) if is_zarr else library.File(path) as root:
            yield root
    except KarhunenError:
        raise
    except (OSError, KeyError, ValueError, RuntimeError) as error:
        raise FileError(f"{path} is truncated, damaged or not AnnData ({error}).") from None


@contextmanager
def _matrix(path: Path, layer: str | None) -> Iterator[Any]:
    with _root(path) as root:
        if hasattr(root, "shape"):  # A plain Zarr array.
            matrix = root
        elif (key := "X" if layer is None else f"layers/{layer}") in root:
            matrix = root[key]
        else:
            layers = listing(root["layers"]) if "layers" in root else ""
            raise FileError(
                f"{path} has no {'matrix X' if layer is None else f'layer {quoted(layer)}'}. "
                f"Its layers, for {Option('vector')}, are: {layers or 'none'}."
            )
        if not hasattr(matrix, "shape"):
            matrix = require("anndata.io", "anndata").sparse_dataset(matrix)
        if len(matrix.shape) != 2 or 0 in matrix.shape or matrix.dtype.kind not in "biuf":
            raise FileError(
                f"{path} holds {matrix.dtype} of shape {matrix.shape}, and not a table of numbers."
            )
        yield matrix


def open_cells(path: Path, options: ReadOptions) -> FileSource:
    """Open the layer that was asked for, or else that of a model, or else X."""
    layer = options.vector or options.known.vector
    patterns = ["*/" * depth + name for name in _ZARR_HEADERS for depth in range(4)]
    headers = [x for pattern in patterns for x in path.glob(pattern)] if path.is_dir() else [path]
    watcher = watch_files(headers)
    source: FileSource = backed_source(partial(_matrix, path, layer), FileSource)
    source = replace(source, check_unchanged=watcher, paths=[path])
    with _root(path) as root:
        if hasattr(root, "shape"):
            return replace(source, conventions=Conventions(vector=layer))
        obs, var = (require("anndata.io", "anndata").read_elem(root[x]) for x in ("obs", "var"))
        is_logged = "uns/log1p" in root
    labels = obs.rename_axis("cell" if "cell" not in obs else "obs_name").reset_index
    return replace(
        source,
        columns=gene_names(var.index),
        about_rows=obs,
        conventions=Conventions(vector=layer, is_logged=is_logged),
        read_labels=lambda: [pa.Table.from_pandas(labels(), preserve_index=False)],
    )
