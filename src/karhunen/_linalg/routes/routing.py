"""From a source and the settings to routes, refusing at once what cannot work."""

import math
from dataclasses import replace

from karhunen._linalg.basics.settings import Settings
from karhunen._linalg.kernels.choice import suits
from karhunen._linalg.routes.forecast import shortfalls
from karhunen._linalg.routes.plan import Route, Shape, allows_single_precision, memory_needed, plan
from karhunen._option import parameter
from karhunen._sources import memory
from karhunen._sources.arrays import double, result_type
from karhunen._sources.dense import DenseSource
from karhunen._sources.source import Block, Source
from karhunen._sources.sparse import in_memory
from karhunen._sources.threads import split
from karhunen.errors import DataError, ParameterError

FIRST_GUESS = 16
"""Components to look for first, when a share of the variance is asked for."""
_MANY_ROWS = 10**7
_REMEDY = (
    "Ask for fewer components (n_components), leave svd_solver as 'auto', or fit in batches "
    "with partial_fit, which then keeps a sketch of bounded size."
)


def check_size(n_rows: int, n_columns: int, settings: Settings) -> None:
    if n_rows < 2:
        found = "1 sample (row)" if n_rows else "no rows"
        raise DataError(f"The data has {found}, and a variance needs at least 2. Add more rows.")
    if settings.count is not None and settings.count > min(n_rows, n_columns):
        raise ParameterError(
            f"{parameter('n_components', settings.count)} is more than data of {n_rows:,} rows and "
            f"{n_columns:,} columns (n_features={n_columns}) has. "
            f"Ask for at most {min(n_rows, n_columns):,}."
        )
    if settings.n_components == "mle" and n_rows < n_columns:
        raise ParameterError(
            f"{parameter('n_components', 'mle')} needs at least as many rows as columns, and the "
            f"data is {n_rows:,} x {n_columns:,}. Give a number of components or a share of the "
            "variance."
        )


def shape_of(source: Source, n_rows: int) -> Shape:
    stored = source.n_stored if isinstance(source, DenseSource) else n_rows * source.n_columns
    is_single = result_type(source.dtype) != double(source.dtype)
    return Shape(
        n_rows,
        source.n_columns,
        stored,
        source.storage,
        is_single,
        is_complex=source.dtype.kind == "c",
        n_threads=len(split(n_rows, 4 * stored)),
        is_compiled=suits(source),
        is_bytes=source.dtype.itemsize == 1,
    )


def suits_single(n_rows: int | None, settings: Settings, block: Block) -> bool:
    """Whether single precision is likely to do for a tall table whose rows are like these."""
    source = in_memory(block)
    if source.storage != "memory" or source.n_rows < 2:
        return False
    n_rows = max(n_rows or source.n_rows, source.n_columns)
    found = shortfalls(block.values, n_rows, settings)
    whole = replace(shape_of(source, n_rows), n_stored=n_rows * source.n_columns, shortfalls=found)
    return allows_single_precision(whole)


def reserve_for(solver: str, shape: Shape, count: int) -> None:
    purpose = f"Finding {count:,} components of {shape.n_rows:,} x {shape.n_columns:,} by {solver}"
    memory.reserve(memory_needed(solver, shape, count), purpose, _REMEDY)


def routes_for(source: Source, n_rows: int | None, settings: Settings) -> list[Route]:
    p = source.n_columns
    if n_rows is not None or (settings.count or 0) > p:
        check_size(n_rows if n_rows is not None else _MANY_ROWS, p, settings)
    shape = shape_of(source, _MANY_ROWS if n_rows is None else n_rows)
    count = min(shape.n_rows, p) if settings.count is None else max(settings.count, 1)
    # A share usually takes many components, and a direct route finds them all for one price.
    if settings.share is not None:
        count = min(max(FIRST_GUESS, count // 20), count)
    may_be_single = settings.solver in ("auto", "lanczos", "randomized")
    if settings.n_components == "mle":  # It weighs the very smallest eigenvalues.
        shape = replace(shape, shortfalls=(math.inf, math.inf))
    elif may_be_single and source.storage == "memory" and allows_single_precision(shape):
        found = shortfalls(source.collect().values, shape.n_rows, settings)
        shape = replace(shape, shortfalls=found)
    if settings.solver != "auto":
        reserve_for(settings.solver, shape, count)
        single = may_be_single and allows_single_precision(shape, True)
        return [Route(settings.solver, "it was asked for by name", single)]
    is_trivial = memory.is_trivial(
        memory_needed("full", shape, count) + 32 * p * min(p, shape.n_rows)
    )
    free = math.inf if is_trivial else memory.available()
    routes = plan(shape, count, free)
    if not routes:
        solvers = ("lanczos", "covariance_eigh", "gram")
        leanest = min(solvers, key=lambda solver: memory_needed(solver, shape, count))
        reserve_for(leanest, shape, count)
        routes = [Route(leanest, "no other route fits in memory")]
    return routes
