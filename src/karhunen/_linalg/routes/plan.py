"""Which solvers to try for a matrix of this shape and storage, cheapest first, and why."""

import math
from dataclasses import dataclass, replace
from typing import Self

from karhunen._linalg.basics.eigenproblem import Settings
from karhunen._linalg.kernels import ops
from karhunen._linalg.routes import precision
from karhunen._linalg.solvers import krylov
from karhunen._messages import parameter
from karhunen._sources import memory
from karhunen._sources.arrays import DType, double, result_type
from karhunen._sources.device import HOST, Device
from karhunen._sources.source import Source, Storage
from karhunen._sources.stream import BLOCK_BYTES
from karhunen._sources.threads import split
from karhunen.errors import DataError, ParameterError

MAX_PASSES = 1000
_COLLECTED_FILE_BYTES = 2**27
_SMALL_CELLS = {"memory": 2**23, "sparse": 2**21}
_SMALL_SIDE = 420

# Costs are in multiply-adds of a large matrix product. These are the exchange rates.
_READ_CELL = {"memory": 20, "device": 40, "sparse": 150, "file": 400, "cluster": 400}
_SINGLE_SPEEDUP = 1.8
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
    """All that the planner knows of a matrix, and of the machine that holds it."""

    n_rows: int
    n_columns: int
    n_stored: int
    storage: Storage
    dtype: DType
    n_threads: int
    rates: ops.Rates
    device: Device = HOST
    single_solvers: frozenset[str] = frozenset()
    """The solvers to try first in single precision."""

    @classmethod
    def of(cls, source: Source, n_rows: int) -> Self:
        n_stored = source.count_stored(n_rows)
        n_threads = len(split(n_rows, 4 * n_stored))
        rates = ops.Rates.of(source)
        return cls(
            n_rows,
            source.n_columns,
            n_stored,
            source.storage,
            source.dtype,
            n_threads,
            rates,
            source.device,
        )

    @property
    def double_size(self) -> int:
        return double(self.dtype).itemsize


@dataclass(frozen=True)
class Route:
    """A solver to try, with its precision and its budget of passes."""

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
        width, depth = krylov.block_shape(count, p, shape.storage)
        width, depth = (
            krylov.randomized_shape(count, 10) if solver == "randomized" else (width, depth)
        )
        size = min(krylov.basis_size(count, width, depth), p)
        entries = (size + (5 + 3 * shape.n_threads) * min(width, p)) * p + 5 * size * size
        entries += 2 * n * p * (solver == "nipals" and shape.storage == "memory")
    reading = min(3 * BLOCK_BYTES, n * p * shape.double_size) * (shape.storage == "file")
    return (entries + 4 * count * p) * shape.double_size + reading


def _speedup(shape: Shape, is_iterative: bool = False) -> float:
    """Return how many times as quick as those of doubles the products with the matrix are."""
    is_single = ("lanczos" if is_iterative else "covariance_eigh") in shape.single_solvers
    by_kernel = shape.rates.cross_speedup(shape.dtype.itemsize)
    if by_kernel and not is_iterative and shape.storage != "sparse":
        return by_kernel if is_single or shape.dtype.itemsize == 1 else 1.0
    return _SINGLE_SPEEDUP if is_single and shape.storage in ("memory", "device") else 1.0


def _pass_cost(shape: Shape, count: int) -> float:
    """Return the cost of one pass of block Lanczos."""
    n, p = shape.n_rows, shape.n_columns
    p = n if krylov.is_solved_turned(shape.storage, n, p, shape.dtype) else p
    width, depth = krylov.block_shape(count, p, shape.storage)
    size = min(krylov.basis_size(count, width, depth), p)
    # What a narrower dense block saves in each pass, it mostly spends on further passes.
    is_sparse = shape.storage == "sparse"
    per_cell = 2 * (width * shape.rates.sparse_multiply if is_sparse else max(width, 16))
    upkeep = (5 * width + 4 * _READ_CELL["memory"]) * size * p + 2 * size**3 + 2e7
    upkeep += 500 * width * (shape.n_columns - p)  # The long vectors are still made and scaled.
    return shape.n_stored * (per_cell + _READ_CELL[shape.storage]) / _speedup(shape, True) + upkeep


def _costs(shape: Shape, count: int) -> dict[str, float]:
    """Return the cost of each solver that suits the shape, for `count` components."""
    n, p, reading = shape.n_rows, shape.n_columns, shape.n_stored * _READ_CELL[shape.storage]
    products, inner_products = n * p * (p / 2 + 20), n * p * (n / 2 + 60 + count)
    if shape.storage == "sparse":
        products = min(shape.rates.sparse_cross_products(shape.n_stored, n, p))
        by_pairs, by_tiles = shape.rates.sparse_cross_products(shape.n_stored, p, n)
        by_tiles += n * p * (60 + count)
        has_pairs = "sparse" in shape.rates.compiled
        inner_products = min(by_pairs + 3 * reading, by_tiles) if has_pairs else by_tiles
    width, depth = krylov.block_shape(count, p, shape.storage)
    is_single = result_type(shape.dtype) != double(shape.dtype)
    costs = {
        "covariance_eigh": (reading + products) / _speedup(shape)
        + shape.rates.eigenpairs(p, count),
        "gram": (3 * reading + inner_products) / _speedup(shape) + shape.rates.eigenpairs(n, count),
        "lanczos": (_TYPICAL_PASSES[is_single] + min(count, 16) / 6 + 3 * count / width)
        * _pass_cost(shape, count),
    }
    if 4 * count > min(n, p):
        del costs["lanczos"]
    # Rows kept elsewhere are brought here only if they are about as small as the answer.
    is_small = n <= krylov.basis_size(count, width, depth)
    is_small |= shape.storage == "file" and n * p * shape.double_size <= _COLLECTED_FILE_BYTES
    if n >= p or (shape.storage in ("file", "cluster") and not is_small):
        del costs["gram"]
    return costs


_REASONS = {
    "covariance_eigh": "the p x p matrix is the cheapest route for {shape}",
    "gram": "the n x n matrix is the cheapest route for {shape}",
    "lanczos": "a few passes are the cheapest route to {count} components of {shape}",
}


def plan(shape: Shape, count: int, free_bytes: float) -> list[Route]:
    """Return the routes that fit in memory: the cheapest, then ever safer ones.

    `count` is the number of components, or a first guess at it.
    """
    n, p = shape.n_rows, shape.n_columns
    costs = _costs(shape, count)
    fitting = {s: c for s, c in costs.items() if memory_needed(s, shape, count) <= free_bytes}
    direct = min((s for s in fitting if s != "lanczos"), key=fitting.__getitem__, default=None)
    described = f"{n:,} x {p:,}" + (" sparse" if shape.storage == "sparse" else "")
    reasons = {s: text.format(shape=described, count=count) for s, text in _REASONS.items()}
    if min(costs, key=costs.__getitem__) not in fitting:
        reasons = dict.fromkeys(reasons, f"a cheaper route for {described} does not fit in memory")
    routes = []
    is_cheapest = direct is None or fitting.get("lanczos", math.inf) < fitting[direct]
    if is_cheapest and memory_needed("lanczos", shape, count) <= free_bytes:
        # Give way once it is clear that the direct route would be done much sooner.
        budget = MAX_PASSES if direct is None else 1.7 * costs[direct] / _pass_cost(shape, count)
        passes = int(min(budget, MAX_PASSES))
        single = "lanczos" in shape.single_solvers
        routes.append(Route("lanczos", reasons["lanczos"], single, passes, direct is not None))
    if direct is not None:
        if direct in shape.single_solvers:
            routes.append(Route(direct, reasons[direct], single_precision=True))
        routes.append(Route(direct, reasons[direct]))
    if memory_needed("full", shape, count) <= free_bytes:
        routes.append(Route("full", "no other route fits in memory"))
    return routes


def check_size(n_rows: int, n_columns: int, settings: Settings) -> None:
    """Refuse a number of components that a table of this size cannot have."""
    if n_rows < 2:
        held = "1 sample (row)" if n_rows else "no rows"
        raise DataError(f"The data has {held}, and a variance needs at least 2. Add more rows.")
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


def reserve_for(solver: str, shape: Shape, count: int) -> None:
    """Refuse a solver that would not fit in memory."""
    purpose = f"Finding {count:,} components of {shape.n_rows:,} x {shape.n_columns:,} by {solver}"
    shape.device.reserve(memory_needed(solver, shape, count), purpose, _REMEDY)


def choose_routes(source: Source, n_rows: int | None, settings: Settings) -> list[Route]:
    """Return the routes to try in turn, or refuse at once a job that cannot work.

    Rows that have not been counted are taken to be many.
    """
    p = source.n_columns
    n = _MANY_ROWS if n_rows is None else n_rows
    if n_rows is not None or (settings.count or 0) > p:
        check_size(n, p, settings)
    count = min(n, p) if settings.count is None else max(settings.count, 1)
    # A share usually takes many components, and a direct route finds them all for one price.
    if settings.share is not None:
        count = min(max(FIRST_GUESS, count // 20), count)
    single = precision.single_precision_solvers(source, n, count, settings)
    shape = replace(Shape.of(source, n), single_solvers=single)
    if settings.solver != "auto":
        reserve_for(settings.solver, shape, count)
        return [Route(settings.solver, "it was asked for by name", settings.solver in single)]
    is_trivial = memory.is_trivial(memory_needed("full", shape, count) + 32 * p * min(p, n))
    if routes := plan(shape, count, math.inf if is_trivial else source.device.available()):
        return routes
    solvers = ("lanczos", "covariance_eigh", "gram")
    leanest = min(solvers, key=lambda solver: memory_needed(solver, shape, count))
    reserve_for(leanest, shape, count)
    return [Route(leanest, "no other route fits in memory")]


def suits_small_route(source: Source, settings: Settings) -> bool:
    """Whether the job is small, unweighted and centred, so that no plan could pay its way."""
    n, p = source.n_rows or 0, source.n_columns
    is_plain = settings.solver == "auto" and settings.center and settings.column_weights is None
    is_plain &= settings.scale != "binomial" and settings.given_scale is None
    side = min(n, p)
    is_small = n > 1 and side <= _SMALL_SIDE and n * p <= _SMALL_CELLS.get(source.storage, 0)
    is_small &= p < n or source.storage == "memory"
    if not (is_plain and is_small and source.dtype.kind in "iuf" and n >= settings.ddof + 1):
        return False
    answer = 8 * p * min(settings.count or side, side)
    if source.collect().weights is not None or not memory.is_trivial(40 * side * side + answer):
        return False
    return source.storage == "sparse" or not precision.is_single_quicker(source, n)
