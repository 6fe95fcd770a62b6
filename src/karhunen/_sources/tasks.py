"""Summaries that are made by Dask's tasks, and merged in a tree."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, TypeVar

from karhunen._sources.extras import require
from karhunen._sources.threads import single_threaded_blas

T = TypeVar("T")
_FAN_IN = 8
"""How many summaries one task merges."""


def _merge_all(merge: Callable[[T, T], T], *parts: T) -> T:
    return reduce(merge, parts)


def reduce_tasks(parts: list[Any], merge: Callable[[T, T], T]) -> T:
    """Merge delayed summaries in a tree, and fetch only its root."""
    delayed = (dask := require("dask", "dask")).delayed
    # Without a cluster, all the summaries that wait to be merged are in this process's memory.
    fan_in = _FAN_IN if dask.config.get("scheduler", None) == "dask.distributed" else 2
    while len(parts) > 1:
        groups = (parts[i : i + fan_in] for i in range(0, len(parts), fan_in))
        parts = [delayed(_merge_all)(merge, *group) for group in groups]
    with single_threaded_blas():  # For Dask's own threads, when there is no cluster.
        result: T = parts[0].compute()
    return result


def reduce_pieces(
    summarise: Callable[[Any], T], pieces: Iterable[Any], merge: Callable[[T, T], T]
) -> T:
    """Summarise each piece in a task of its own, and merge the results."""
    delayed = require("dask", "dask").delayed
    # One node of the graph, so that the vectors it holds travel once to each worker.
    shared = delayed(summarise, traverse=False)
    return reduce_tasks([shared(delayed(piece, traverse=False)) for piece in pieces], merge)
