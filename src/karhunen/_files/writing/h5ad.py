"""Scores as an AnnData file, which has them in `obsm["X_pca"]` and has no X."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from karhunen._sources.arrays import Array
from karhunen._sources.extras import require
from karhunen._sources.threads import runs
from karhunen._tables.annotated import gene_names

_MARK = "written-by", "karhunen"
"""An attribute that anndata does not copy, and so is gone once a user has saved more there."""
_INDEX = "_index"
_NUMBERED = 2**16


@dataclass(frozen=True)
class Annotations:
    """What an AnnData says of the rows and the columns that the scores came from."""

    variables: Sequence[Hashable]
    """scanpy turns to `X_pca` only where it finds over 50 of them."""
    obs: pd.DataFrame | None = None
    """If the input has no such frame, one is made of its labels, a table at a time."""
    row_names: Hashable | None = None
    """The column of those labels that names the rows."""


def is_scores_file(path: Path) -> bool:
    """Whether an .h5ad was written here, and holds nothing else that could be lost."""
    with suppress(OSError), require("h5py", "anndata").File(path) as root:
        return bool(root.attrs.get(_MARK[0]) == _MARK[1] and "X" not in root)
    return False


def _encoded(element: Any, kind: str, version: str = "0.2.0") -> Any:
    element.attrs.update({"encoding-type": kind, "encoding-version": version})
    return element


def _keys(names: Iterable[Hashable]) -> list[str]:
    """Return distinct names for the columns, as HDF5 takes a slash for a folder."""
    spelt = [str(name).replace("/", "_") if name not in ("", ".") else "_" for name in names]
    return gene_names(pd.Index([_INDEX, *spelt]))[1:]


def _storable(obs: pd.DataFrame) -> pd.DataFrame:
    """Return a frame with its text as categories, which alone may have blanks in any version."""
    obs = obs.astype(
        {name: "category" for name, dtype in obs.dtypes.items() if dtype == np.object_}
    )
    index = obs.index.astype(object).rename(None if obs.index.name in obs else obs.index.name)
    return obs.set_axis(_keys(obs.columns), axis=1).set_axis(index)


def _write_labels(obs: Any, key: str, cells: Any, start: int, n_rows: int) -> None:
    """Write some rows of a column of `obs`, which is made at its first."""
    rows, is_truth = slice(start, start + len(cells)), pa.types.is_boolean(cells.type)
    if key != _INDEX and (is_truth or pa.types.is_integer(cells.type)):  # Blanks may come later.
        kind = "nullable-boolean" if is_truth else "nullable-integer"
        group = _encoded(obs.require_group(key), kind, "0.1.0")
        parts = {"values": cells.fill_null(False if is_truth else 0), "mask": cells.is_null()}
        for name, part in parts.items():
            values = part.to_numpy()
            _encoded(group.require_dataset(name, (n_rows,), values.dtype), "array")[rows] = values
    elif key != _INDEX and pa.types.is_floating(cells.type):
        values = cells.to_numpy()
        _encoded(obs.require_dataset(key, (n_rows,), values.dtype), "array")[rows] = values
    else:
        dtype = require("h5py", "anndata").string_dtype()
        text = ["" if x is None else str(x).replace("\0", "") for x in cells.to_pylist()]
        _encoded(obs.require_dataset(key, (n_rows,), dtype), "string-array")[rows] = text


def _stream_obs(obs: Any, labels: Iterable[pa.Table], row_names: Hashable, n_rows: int) -> None:
    start, keys = 0, list[str]()
    for table in labels:
        keys = _keys(table.column_names)
        columns = dict(zip(keys, table.columns, strict=True))
        columns |= {} if row_names is None else {_INDEX: table[row_names]}
        for run in runs(min(len(table), n_rows - start), _NUMBERED):
            for key, cells in columns.items():
                _write_labels(obs, key, cells[run], start + run.start, n_rows)
        if (start := start + len(table)) >= n_rows:
            break
    for run in () if _INDEX in obs else runs(n_rows, _NUMBERED):
        _write_labels(obs, _INDEX, pa.array(np.arange(run.start, run.stop)), run.start, n_rows)
    order = np.array(keys, require("h5py", "anndata").string_dtype())
    _encoded(obs, "dataframe").attrs.update({_INDEX: _INDEX, "column-order": order})


def write_h5ad(
    path: Path,
    blocks: Iterable[Array],
    shape: tuple[int, int],
    labels: Iterable[pa.Table] | None,
    about: Annotations,
) -> None:
    """Write scores of this shape a block at a time, in the layout of anndata's own files."""
    write_element = require("anndata.io", "anndata").write_elem
    with require("h5py", "anndata").File(path, "w") as root:
        _encoded(root, "anndata", "0.1.0").attrs[_MARK[0]] = _MARK[1]
        obsm, start = _encoded(root.create_group("obsm"), "dict", "0.1.0"), 0
        for block in blocks:
            scores = _encoded(obsm.require_dataset("X_pca", shape, block.dtype), "array")
            if start + len(block) <= shape[0]:  # Otherwise the pass ends by reporting extra rows.
                scores[start : start + len(block)] = block
            start += len(block)
        variables = pd.Index(list(map(str, about.variables)), object)
        write_element(root, "var", pd.DataFrame(index=variables))
        if about.obs is None:
            _stream_obs(root.create_group("obs"), labels or (), about.row_names, shape[0])
        else:
            write_element(root, "obs", _storable(about.obs))
