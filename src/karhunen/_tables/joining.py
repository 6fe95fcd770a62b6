"""Lining up a second table, or a column of values, with the rows of the first."""

from typing import Any

import pandas as pd

from karhunen._messages import listing
from karhunen._sources.cluster import ClusterSource
from karhunen._sources.device import on_host
from karhunen._tables.frames import as_pandas
from karhunen._tables.genotypes import FAMILY_AND_MEMBER
from karhunen._tables.table import Table
from karhunen.errors import DataError


def is_labelled(index: pd.Index) -> bool:
    return not index.equals(pd.RangeIndex(len(index)))


def check_same_order(other: Any, data: Any, what: str) -> None:
    """Refuse two pandas objects of the same row numbers, of which only one has been reordered.

    Whether they pair by number or by position depends on whether an index was reset since.
    """
    is_indexed = isinstance(getattr(data, "index", None), pd.Index)
    if not (is_indexed and isinstance(other, pd.Series | pd.DataFrame)):
        return
    first, second = data.index, other.index
    is_numbered = first.dtype.kind in "iu" and second.dtype.kind in "iu"
    if not is_numbered or is_labelled(first) == is_labelled(second):
        return
    if first.sort_values().equals(second.sort_values()):
        raise DataError(
            f"The table and {what} have the same row numbers in different orders. Pass "
            f"{what}.loc[table.index] to match them by number, or {what}.to_numpy() by position."
        )


def align_rows(other: Any, index: pd.Index, what: str) -> pd.DataFrame | pd.Series:
    """Return values in the order of these rows: by label if both have labels, else as they come."""
    if not isinstance(other, pd.Series) and (other := _as_pandas(other)) is None:
        raise DataError(f"{what} must be a column or a table, with an entry for each row.")
    if is_labelled(other.index) and is_labelled(index) and not other.index.equals(index):
        if index.dtype.kind == "M" and other.index.dtype.kind == "O":  # Dates that are still text.
            dates = pd.to_datetime(other.index, format="ISO8601", errors="coerce")
            other = other if dates.hasnans else other.set_axis(dates)
        lacking, spare = index.difference(other.index), other.index.difference(index)
        if len(lacking) or len(spare):
            parts = [f"lacks {listing(lacking)}"] if len(lacking) else []
            parts += [f"has {listing(spare)}, which the table lacks"] if len(spare) else []
            raise DataError(
                f"The rows do not match: {what} {' and '.join(parts)}. Give both the same labels."
            )
        if not (index.is_unique and other.index.is_unique):
            raise DataError(f"Row labels repeat, so {what} must be in the same order as the table.")
        return other.loc[index]
    if len(other) != len(index):
        raise DataError(
            f"{what} has {len(other):,} rows and the table has {len(index):,}. They must match."
        )
    return other.set_axis(index)


def align_weights(weights: Any, rows: Table | pd.DataFrame) -> Any:
    """Return the weights in the order of the rows: by label, where both have labels."""
    if not isinstance(weights, pd.Series):
        return weights
    if rows.index is None:
        is_lazy_frame = isinstance(rows.source, ClusterSource) and rows.columns is not None
        has_names = is_lazy_frame or rows.source.read_labels is not None
        if has_names and weights.index.dtype.kind not in "iu":
            raise DataError(
                "sample_weight has labels, and rows that are read in blocks have none. Put the "
                "weights in the rows' order, and pass sample_weight.to_numpy()."
            )
        return weights
    if isinstance(weights.index, pd.MultiIndex) and rows.index.name in ("IID", FAMILY_AND_MEMBER):
        pairs = [f"{family}_{member}" for family, member in weights.index]
        members = weights.index.get_level_values(-1).astype(str)
        weights = weights.set_axis(members if rows.index.name == "IID" else pairs)
    if weights.index.equals(rows.index) or len(weights) != len(rows.index):
        return weights
    check_same_order(weights, rows, "sample_weight")
    return align_rows(weights, rows.index, "sample_weight")


def _as_pandas(data: Any) -> pd.DataFrame | pd.Series | None:
    if (frame := as_pandas(data)) is not None:
        return frame
    values = on_host(data)
    return {1: pd.Series, 2: pd.DataFrame}[values.ndim](values) if values.ndim in (1, 2) else None
