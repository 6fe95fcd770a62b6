"""Which solvers to try for a matrix of this shape and storage, cheapest first, and why."""

import math
from dataclasses import dataclass, replace

from karhunen._linalg.basics.settings import Settings
from karhunen._linalg.kernels import ops
from karhunen._linalg.routes.forecast import shortfalls
from karhunen._linalg.solvers.krylov import (
    basis_size,
    block_shape,
    is_solved_turned,
    randomized_shape,
)
from karhunen._option import parameter
from karhunen._sources import memory
from karhunen._sources.arrays import double, result_type
from karhunen._sources.source import Block, DenseSource, Source, Storage
from karhunen._sources.sparse import in_memory
from karhunen._sources.stream import BLOCK_BYTES
from karhunen._sources.threads import split
from karhunen.errors import DataError, ParameterError

MAX_PASSES = 1000
SINGLE_PRECISION_WORK = {False: 3 * 10**7, True: 3 * 10**8}
"""Below this many operations, by BLAS or by a kernel, double precision is as quick."""
_SINGLE_PRECISION_SIDE = {False: 64, True: 24}
"""BLAS sums a narrower matrix in long runs, over which repeated values round the same way."""
_COLLECTED_FILE_BYTES = 2**27

# Costs are in multiply-adds of a large matrix product. These are the exchange rates.
_READ_CELL = {"memory": 20, "device": 40, "sparse": 150, "file": 400, "cluster": 400}
_SINGLE_GAIN = 1.8
_TYPICAL_PASSES = {False: 8, True: 5}
"""For the first component, in double and in single precision."""
FIRST_GUESS = 16
"""Components to look for first, when a share of the variance is asked for."""
_MANY_ROWS = 10**7
_REMEDY = (
    "Ask for fewer components (n_components), leave svd_solver as 'auto', or fit in batches "
    "with partial_fit, which then keeps a sketch of bounded size."
)


@dataclass(frozen=True)
class Shape:
    n_rows: int
    n_columns: int
    n_stored: int
    storage: Storage
    is_single: bool
    rates: ops.Rates
    is_complex: bool = False
    n_threads: int = 1
    is_bytes: bool = False
    shortfalls: tuple[float, float] = (0.0, 0.0)
    """By how many times products of floats, and of integers, are expected to miss the tolerance."""

    @property
    def double_size(self) -> int:
        return 16 if self.is_complex else 8


@dataclass(frozen=True)
class Route:
    solver: str
    reason: str
    single_precision: bool = False
    max_passes: int = MAX_PASSES
    may_give_way: bool = False
    """Whether to stop early if the passes will not be enough, since another route follows."""


def memory_needed(solver: str, shape: Shape, count: int) -> int:
    """Return the bytes that a solver allocates at its peak, the answer included."""
    n, p = shape.n_rows, shape.n_columns
    small = min(n, p)
    if solver == "covariance_eigh":
        entries = (6 if 2 * count > p else 4) * p * p
    elif solver == "gram":
        copied = {"file": 2 * n * p, "cluster": 2 * n * p, "sparse": 2 * shape.n_stored}
        entries = (6 if 2 * count > n else 4) * n * n + copied.get(shape.storage, 0)
    elif solver == "full":
        entries = 4 * small * p + 6 * small * small + 2 * min(n, 4 * p) * p
    else:
        width, depth = block_shape(count, p, shape.storage)
        width, depth = randomized_shape(count, 10) if solver == "randomized" else (width, depth)
        size = min(basis_size(count, width, depth), p)
        entries = (size + (5 + 3 * shape.n_threads) * min(width, p)) * p + 5 * size * size
        entries += 2 * n * p * (solver == "nipals" and shape.storage == "memory")
    reading = min(3 * BLOCK_BYTES, n * p * shape.double_size) * (shape.storage == "file")
    return (entries + 4 * count * p) * shape.double_size + reading


def _gain(shape: Shape, is_iterative: bool = False) -> float:
    is_single = shape.storage != "sparse" and allows_single_precision(shape, is_iterative)
    if shape.rates.integer_gain and not is_iterative and shape.storage != "sparse":
        return shape.rates.integer_gain if is_single or shape.is_bytes else 1.0
    return _SINGLE_GAIN if is_single and shape.storage == "memory" else 1.0


def _pass_cost(shape: Shape, count: int) -> float:
    n, p = shape.n_rows, shape.n_columns
    p = n if is_solved_turned(shape.storage, n, p, shape.rates) else p
    width, depth = block_shape(count, p, shape.storage)
    size = min(basis_size(count, width, depth), p)
    per_cell = 2 * width * (shape.rates.sparse_multiply if shape.storage == "sparse" else 1)
    upkeep = (5 * width + 4 * _READ_CELL["memory"]) * size * p + 2 * size**3 + 2e7
    upkeep += 500 * width * (shape.n_columns - p)  # The long vectors are still made and scaled.
    return shape.n_stored * (per_cell + _READ_CELL[shape.storage]) / _gain(shape, True) + upkeep


def _costs(shape: Shape, count: int) -> dict[str, float]:
    n, p, reading = shape.n_rows, shape.n_columns, shape.n_stored * _READ_CELL[shape.storage]
    products, inner_products = n * p * (p / 2 + 20), n * p * (n / 2 + 60 + count)
    if shape.storage == "sparse":
        products = min(shape.rates.sparse_cross_products(shape.n_stored, n, p))
        by_pairs, by_tiles = shape.rates.sparse_cross_products(shape.n_stored, p, n)
        by_tiles += n * p * (60 + count)
        has_pairs = "sparse" in shape.rates.compiled
        inner_products = min(by_pairs + 3 * reading, by_tiles) if has_pairs else by_tiles
    width, depth = block_shape(count, p, shape.storage)
    costs = {
        "covariance_eigh": (reading + products) / _gain(shape) + shape.rates.eigenpairs(p, count),
        "gram": (3 * reading + inner_products) / _gain(shape) + shape.rates.eigenpairs(n, count),
        "lanczos": (_TYPICAL_PASSES[shape.is_single] + min(count, 16) / 6 + 3 * count / width)
        * _pass_cost(shape, count),
    }
    if 4 * count > min(n, p):
        del costs["lanczos"]
    # Rows kept elsewhere are brought here only if they are about as small as the answer.
    is_small = n <= basis_size(count, width, depth)
    is_small |= shape.storage == "file" and n * p * shape.double_size <= _COLLECTED_FILE_BYTES
    if n >= p or (shape.storage in ("file", "cluster") and not is_small):
        del costs["gram"]
    return costs


_REASONS = {
    "covariance_eigh": "the p x p matrix is the cheapest route for {shape}",
    "gram": "the n x n matrix is the cheapest route for {shape}",
    "lanczos": "a few passes are the cheapest route to {count} components of {shape}",
}


def plan(shape: Shape, count: int, memory: float) -> list[Route]:
    """Return the routes that fit in memory: the cheapest, then ever safer ones.

    `count` is the number of components, or a first guess at it.
    """
    n, p = shape.n_rows, shape.n_columns
    costs = _costs(shape, count)
    fitting = {s: c for s, c in costs.items() if memory_needed(s, shape, count) <= memory}
    direct = min((s for s in fitting if s != "lanczos"), key=fitting.__getitem__, default=None)
    described = f"{n:,} x {p:,}" + (" sparse" if shape.storage == "sparse" else "")
    reasons = {s: text.format(shape=described, count=count) for s, text in _REASONS.items()}
    if min(costs, key=costs.__getitem__) not in fitting:
        reasons = dict.fromkeys(reasons, f"a cheaper route for {described} does not fit in memory")
    routes = []
    is_cheapest = direct is None or fitting.get("lanczos", math.inf) < fitting[direct]
    if is_cheapest and memory_needed("lanczos", shape, count) <= memory:
        # Give way once it is clear that the direct route would be done much sooner.
        budget = MAX_PASSES if direct is None else 1.7 * costs[direct] / _pass_cost(shape, count)
        passes, single = int(min(budget, MAX_PASSES)), allows_single_precision(shape, True)
        routes.append(Route("lanczos", reasons["lanczos"], single, passes, direct is not None))
    if direct is not None:
        is_judged = direct == "covariance_eigh" and shape.storage != "sparse"
        # Many axes from rounded products would take longer to make orthogonal than was saved.
        is_few = direct == "gram" and shape.storage == "memory" and 3 * count <= n
        if allows_single_precision(shape) and (is_judged or is_few):
            routes.append(Route(direct, reasons[direct], single_precision=True))
        routes.append(Route(direct, reasons[direct]))
    if memory_needed("full", shape, count) <= memory:
        routes.append(Route("full", "no other route fits in memory"))
    return routes


def allows_single_precision(shape: Shape, is_iterative: bool = False) -> bool:
    """A device always works in double precision, where no product is silently reduced (TF32)."""
    is_rounded = bool(shape.rates.integer_gain) and not is_iterative
    # An iteration's products are shorter, and floats' errors can be measured afterwards.
    if shape.shortfalls[is_rounded] > (10 if is_iterative else 0.8 if is_rounded else 1.5):
        return False
    side = min(shape.n_rows, shape.n_columns)
    is_worth_it = side >= _SINGLE_PRECISION_SIDE[is_rounded]
    is_worth_it &= shape.n_stored * side > SINGLE_PRECISION_WORK[is_rounded]
    if is_rounded:  # The rounding averages out over the longer side.
        is_worth_it &= shape.n_stored >= 6 * side * side
    return shape.is_single and shape.storage != "device" and is_worth_it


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
        ops.Rates.of(source),
        is_complex=source.dtype.kind == "c",
        n_threads=len(split(n_rows, 4 * stored)),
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
