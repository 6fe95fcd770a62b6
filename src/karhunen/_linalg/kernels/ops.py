"""The operations that take a fit's time. The rest of the package reaches the kernels only here.

Each runs as a compiled kernel where that is enabled and the job suits it, and otherwise as its twin
on BLAS or SciPy. Size and type alone decide, so that a fit repeats to the bit.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any, Self

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.eigenproblem import ORTHOGONAL
from karhunen._linalg.basics.operands import Affine, InnerProducts, Standardised, Sums
from karhunen._linalg.basics.tiles import rescale_tile, root_weights, tiles
from karhunen._linalg.kernels import (
    call_products,
    eigenpairs,
    machine,
    scatter,
    sparse_products,
    twins,
)
from karhunen._linalg.kernels import product as dense_products
from karhunen._linalg.kernels.programs import lookups
from karhunen._linalg.kernels.programs.accumulate import LENGTH, PEAK, TILE
from karhunen._linalg.kernels.programs.panels import READABLE
from karhunen._linalg.kernels.programs.program import DOUBLE, SINGLE
from karhunen._sources.arrays import Array, DType, Matrix, double, epsilon
from karhunen._sources.device import HOST, Device
from karhunen._sources.source import UNSPLIT, Block, Source, T
from karhunen._sources.sparse import transposed_view

FEWEST_CELLS = 2**13
"""For no more cells than these, preparing a kernel's call takes longer than its twin would."""
_STACKED_SIDE = 100
DEVIATIONS = 6
"""A margin, in standard deviations, that is passed with a chance of about 10⁻⁸."""


GRAIN_SHARE = 2 * TILE / (2 * PEAK) ** 2
"""The most that rounding to integers adds to a column's sum of squares, as a share of it."""

SLAB = lookups.WIDTH
"""The vectors that two-bit calls are multiplied by at once."""

CrossProducts = twins.CrossProducts
"""For a caller that makes its own tiles. It has no kernel."""


# Which of the two runs


def is_compiled(
    operation: machine.Operation,
    values: Matrix,
    precision: DType = DOUBLE,
    origin: Array | None = None,
) -> bool:
    """Whether a kernel does this operation on a matrix, less an origin, in this precision."""
    if isinstance(values, np.ndarray):
        # A double would have no room for the low bits of such integers.
        is_long = values.dtype.kind == "i" and origin is not None and np.abs(origin).max() > 2**52
        is_suited = values.size > FEWEST_CELLS and not is_long
        return is_suited and _is_enabled(operation, values.dtype, precision, values.size)
    is_suited = sparse.issparse(values) and values.nnz > FEWEST_CELLS and values.dtype.kind != "c"
    return is_suited and _is_enabled("sparse", precision, precision, values.nnz)


def is_compiled_for(operation: machine.Operation, source: Source) -> bool:
    """Whether a kernel will do this operation on a source's blocks, as far as can be foreseen."""
    if source.storage in ("memory", "sparse"):
        return is_compiled(operation, source.collect().values)
    n_cells = (source.n_rows or 0) * source.n_columns
    return source.storage != "device" and _is_enabled(operation, source.dtype, DOUBLE, n_cells)


def rounds_to_integers(source: Source) -> bool:
    """Whether a source's cross-products in single precision are taken as 16-bit integers."""
    is_kernel = is_compiled_for("cross_products", source)
    return is_kernel and machine.arithmetic_for(SINGLE.itemsize).cell == "i2"


def _is_enabled(
    operation: machine.Operation, stored: DType, precision: DType = DOUBLE, n_cells: int = 0
) -> bool:
    return (stored, precision) in READABLE and operation in machine.status(n_cells).operations


def _kernel_or_twin(
    is_suited: bool, kernel: Callable[..., T], twin: Callable[..., T], *given: Any
) -> T:
    if is_suited:
        with suppress(machine.KernelError):
            return kernel(*given)
    return twin(*given)


def absence_clause(n_cells: int) -> str:
    """Return a clause for `fit_info_.reason`, if a large job had to do without the kernels."""
    if n_cells < machine.LARGE_CELLS or not machine.obstacle():
        return ""
    return f"; BLAS and SciPy ran in place of the kernels, as {machine.obstacle()}"


def describe_kernels(retest: bool) -> list[tuple[str, str]]:
    """Return topics and texts that say which kernels run here, after their self-test if need be."""
    target, outcome = machine.find_target(), machine.self_test(retest)
    operations, obstacle = machine.status()
    lines = [
        ("Kernels", f"none runs, as {obstacle}" if obstacle else ", ".join(sorted(operations)))
    ]
    if target:
        tested = "tested" if target.is_proven else "not tested on a real machine"
        lines.append(("Target", f"{target.instructions.name} on {target.system}; {tested}"))
    if outcome:
        lines.append(("Self-test", f"failed: {outcome.fault}" if outcome.fault else "passed"))
        lines += [(x, f"{speed:.1f} times its twin's speed") for x, speed in outcome.speeds.items()]
    return lines


# Sums and cross-products


def sums_and_products(
    block: Block,
    origin: Array,
    gain: Array | None,
    precision: DType,
    diagonal: bool,
    earlier_rows: int,
) -> Sums:
    """Return the weighted sums and cross-products of the columns of `(values - origin) * gain`.

    With `diagonal`, only the sums of squares. `earlier_rows` counts the table's rows before the
    block's source, so that no two blocks draw the same random numbers for their rounding.
    """
    values, is_sparse = block.values, sparse.issparse(block.values)
    if is_sparse and (diagonal or _is_quicker_by_pairs(values)):
        return _sparse_sums_and_products(block, origin, gain, diagonal)
    is_plain = gain is None and not is_sparse
    return _kernel_or_twin(
        is_plain and is_compiled("cross_products", values, precision, origin),
        lambda: scatter.of_block(block, origin, precision, diagonal, earlier_rows),
        lambda: twins.sums_and_products(block, origin, gain, precision, diagonal),
    )


def _sparse_sums_and_products(
    block: Block, origin: Array, gain: Array | None, diagonal: bool
) -> Sums:
    stored, wide = block.values.dtype, double(block.values.dtype)
    is_plain = gain is None and block.weights is None and not origin.any()
    read_as = stored if is_plain and stored == np.float32 else wide
    columns, pairs, coarseness = np.zeros((2, len(origin)), wide), None, 1.0
    for rows, tile in tiles(block, origin, read_as, 0, keep_sparse=True):
        roots = root_weights(block, rows, wide)
        tile = rescale_tile(tile, roots, gain)
        is_suited = is_compiled("sparse", tile)
        kernel = sparse_products.sums_and_squares
        twin = partial(twins.sparse_sums_and_squares, roots=roots)
        columns += _kernel_or_twin(is_suited and roots is None, kernel, twin, tile)
        if not diagonal:
            products = _kernel_or_twin(
                is_suited, sparse_products.cross_products, twins.sparse_cross_products, tile
            )
            pairs = products if pairs is None else pairs + products
            # For a short tile, its length will do as a bound on that of its columns.
            n = tile.shape[0]
            longest = n if n <= 2**13 else np.bincount(tile.indices).max(initial=0)
            coarseness = max(coarseness, sparse_products.coarseness(longest))
    return Sums(columns[0], columns[1].real if pairs is None else pairs, epsilon(wide) * coarseness)


def _is_quicker_by_pairs(values: Matrix) -> bool:
    """Whether a sparse matrix's cross-products are quicker by pairs of entries than made dense."""
    rates = Rates(frozenset({"sparse"} if is_compiled("sparse", values) else ()))
    by_pairs, by_tiles = rates.sparse_cross_products(values.nnz, *values.shape)
    return by_pairs < by_tiles


def plain_sums_and_products(values: Array, origin: Array) -> Sums:
    """Return the sums and cross-products of a modest array's shifted columns, with few calls."""
    return _kernel_or_twin(
        is_compiled("cross_products", values),
        lambda: scatter.sums_and_products(machine.Shifted(values, columns=machine.Side(origin))),
        lambda: twins.plain_sums_and_products(values, origin),
    )


def scratch_of_sums(source: Source, precision: DType, diagonal: bool) -> int:
    """Return the bytes that `sums_and_products` holds for a block, for `Source.reduce`."""
    p, is_sparse = source.n_columns, source.storage == "sparse"
    by_pairs = is_sparse and not diagonal and _is_quicker_by_pairs(source.collect().values)
    if is_compiled_for("cross_products", source) and (by_pairs or not is_sparse):
        return UNSPLIT  # A kernel shares out its own work.
    tile = twins.rows_in_tile(p, precision, diagonal) * p * precision.itemsize
    return tile if diagonal else tile + p * p * (precision.itemsize + double(precision).itemsize)


def inner_products(z: Standardised) -> InnerProducts:
    """Return ZZᴴ, the products of the rows with each other."""
    values, is_sparse = z.block.values, sparse.issparse(z.block.values)
    is_suited = is_compiled("cross_products", values, z.precision, z.mean.origin)
    if is_suited and is_sparse:
        is_suited = _is_quicker_by_pairs(transposed_view(values))
    kernel = sparse_products.inner_products if is_sparse else scatter.inner_products
    return _kernel_or_twin(is_suited, kernel, twins.inner_products, z)


def grain_error(eigenvalues: Array, grain: Array, squares: Array) -> Array:
    """Return how far rounding the columns to integers may have moved each eigenvalue.

    The errors E are independent and have mean zero, so their part in the span of the columns is a
    square random matrix, whose norm is about the sum of those of its longest row and column
    (Bandeira and van Handel 2016). That moves the singular values, and EᵀE the eigenvalues.
    """
    inside = (len(grain) ** 0.5 + DEVIATIONS) * grain.max() + np.linalg.norm(grain)
    inside += epsilon(SINGLE) * squares.sum() ** 0.5  # Shifting and scaling round too.
    whole = inside + (GRAIN_SHARE * squares.max()) ** 0.5
    return np.asarray(2 * np.sqrt(eigenvalues) * inside + whole**2)


def expected_grain(deviations: Array) -> Array:
    """Return the grain that rounding to integers usually has, in columns of these deviations."""
    return np.asarray(deviations * (1.1 * (2 * TILE) ** 0.5 / (2 * LENGTH)))


# Products with a few vectors


def product(left: Array, right: Array) -> Array:
    """Return `left @ right`, without waking BLAS's threads if a kernel can do it."""
    is_suited = left.dtype == right.dtype and left.dtype in (SINGLE, DOUBLE)
    is_suited = is_suited and _is_enabled("product", left.dtype)
    return _kernel_or_twin(is_suited, dense_products.product, np.matmul, left, right)


def shifted_product(block: Block, affine: Affine, out: Any) -> bool:
    """Write the map of a block's rows into `out`, and return whether that is finite."""
    is_suited = is_compiled("product", block.values, affine.precision, affine.origin)
    is_suited = is_suited and out.dtype == affine.precision and out.flags.c_contiguous
    kernel = _products_for(block).shifted_product
    return _kernel_or_twin(is_suited, kernel, twins.shifted_product, block, affine, out)


def normal_product(block: Block, vectors: Array, origin: Array | None, offsets: Array) -> Array:
    """Return a block's part of one pass of an iterative solver: YᵀT, above the column sums of T.

    Y is the block less the origin. T holds its scores along the vectors, less the offsets, and then
    times the rows' weights.
    """
    is_suited = is_compiled("product", block.values, vectors.dtype, origin)
    kernel = _products_for(block).normal_product
    return _kernel_or_twin(is_suited, kernel, twins.normal_product, block, vectors, origin, offsets)


def scratch_of_products(source: Source) -> int:
    """Return the scratch of `normal_product`, whose dense kernel shares out its own work."""
    return UNSPLIT if source.storage == "memory" and is_compiled_for("product", source) else 0


def combine_rows(z: Standardised, multiples: Array) -> Array:
    """Return `multiples @ Z`, for multiples that cancel any mean."""
    is_suited = is_compiled("product", z.block.values, z.precision, z.mean.origin)
    kernel = _products_for(z.block).combine_rows
    return _kernel_or_twin(is_suited, kernel, twins.combine_rows, z, multiples)


def _products_for(block: Block) -> ModuleType:
    return sparse_products if sparse.issparse(block.values) else dense_products


def sparse_product(tile: Matrix, factor: Array, out: Array) -> None:
    """Write `tile @ factor` into `out`, which has the type of the sparse tile."""
    _kernel_or_twin(
        is_compiled("sparse", tile, tile.dtype),
        lambda: sparse_products.write_product(tile, factor, out, np.zeros(1)),
        lambda: np.copyto(out, tile @ factor),
    )


def sparse_transposed_product(tile: Matrix, factor: Array) -> Array:
    """Return `tileᵀ @ factor`, for a sparse tile."""
    return _kernel_or_twin(
        is_compiled("sparse", tile, tile.dtype),
        lambda: sparse_products.transposed_product(tile, factor),
        lambda: np.asarray(tile.T @ factor),
    )


# Two-bit calls. A band has a row of `codes` for each variant, whose `levels` say what each of the
# four stands for. Vectors come in slabs, so that a sample's entries in one lie side by side.


def new_slabs(count: int, length: int, dtype: DType) -> Array:
    """Return zeros for so many vectors, by slab, padded entry and vector."""
    shape = -(-count // SLAB), machine.rounded_up(length, lookups.STRIP), SLAB
    return machine.aligned(shape, dtype)[0]


def count_codes(codes: Array, n_samples: int) -> Array:
    """Return how many of each variant's calls have each of the four codes."""
    kernel, twin = call_products.count_codes, twins.count_codes
    return _kernel_or_twin(_is_for_calls(codes), kernel, twin, codes, n_samples)


def sum_over_samples(codes: Array, levels: Array, vectors: Array, totals: Array) -> Array:
    """Return the band times slabs of float32 vectors, whose entries have these `totals`.

    The levels of no, one and two copies must be evenly spaced.
    """
    kernel, twin = call_products.sum_over_samples, twins.sum_over_samples
    given = codes, levels, vectors, totals
    return _kernel_or_twin(_is_for_calls(codes), kernel, twin, *given)


def sum_over_variants(codes: Array, levels: Array, weights: Array, out: Array) -> None:
    """Add the band's transpose times slabs of weights to `out`, which has slabs of doubles."""
    kernel, twin = call_products.sum_over_variants, twins.sum_over_variants
    _kernel_or_twin(_is_for_calls(codes), kernel, twin, codes, levels, weights, out)


def _is_for_calls(codes: Array) -> bool:
    return "calls" in machine.status(4 * codes.size).operations


# Eigenpairs


def leading_eigenpairs(
    matrix: Array,
    count: int,
    enough: float | None = None,
    device: Device = HOST,
    overlap: float = ORTHOGONAL,
) -> tuple[Array, Array]:
    """Return a Hermitian matrix's largest eigenvalues, and their vectors as rows.

    There may be fewer than `count`, if their sum passes `enough`. The vectors may `overlap` by so
    much. The matrix may be overwritten.
    """
    pairs = _eigenpairs_by_kernel(matrix, count, enough, overlap) if device.is_host else None
    return pairs or twins.leading_eigenpairs(matrix, count, enough, device)


def stacked_eigenpairs(matrices: Array, count: int) -> tuple[Array, Array]:
    """Return the `leading_eigenpairs` of each of a stack of real matrices."""
    if matrices.shape[-1] > _STACKED_SIDE:
        values, vectors = zip(*(leading_eigenpairs(x, count) for x in matrices), strict=True)
        return np.array(values), np.array(vectors)
    if matrices.size > FEWEST_CELLS and _is_enabled("eigenpairs", matrices.dtype):
        with suppress(machine.KernelError):
            found, axes, is_lost = eigenpairs.stacked_pairs(matrices, count)
            found[is_lost], axes[is_lost] = twins.stacked_eigenpairs(matrices[is_lost], count)
            return found, axes
    return twins.stacked_eigenpairs(matrices, count)


def all_eigenpairs(lower: Array) -> tuple[Array, Array]:
    """Return every eigenpair, largest first, of the Hermitian matrix with this lower triangle."""
    whole = np.where(np.tri(len(lower), dtype=bool), lower, lower.T)
    if pairs := _eigenpairs_by_kernel(whole, len(lower), None, ORTHOGONAL):
        return pairs
    values, vectors = np.linalg.eigh(lower)
    return values[::-1], vectors[:, ::-1].conj().T


def _eigenpairs_by_kernel(
    matrix: Array, count: int, enough: float | None, overlap: float
) -> tuple[Array, Array] | None:
    if len(matrix) > twins.TINY_SIDE and _is_enabled("eigenpairs", matrix.dtype):
        with suppress(machine.KernelError):
            return eigenpairs.leading_pairs(matrix, count, enough, overlap)
    return None


def largest_one_thread_side(dtype: DType) -> int:
    """Return the side up to which eigenpairs are found sooner without BLAS's threads."""
    return eigenpairs.LARGE_SIDE if _is_enabled("eigenpairs", dtype) else 900


def largest_direct_side(dtype: DType) -> int:
    """Return the side of a matrix beyond which an iteration finds a few eigenpairs sooner."""
    return 1000 if _is_enabled("eigenpairs", dtype) else 640


# What the planner needs to know


@dataclass(frozen=True)
class Rates:
    """What the operations cost on some source, in multiply-adds of a large product of doubles."""

    compiled: frozenset[machine.Operation]
    """The operations that kernels do there."""

    @classmethod
    def of(cls, source: Source) -> Self:
        return cls(frozenset(x for x in machine.OPERATIONS if is_compiled_for(x, source)))

    def cross_speedup(self, cell_bytes: int) -> float | None:
        """Return how many times as quick as doubles a kernel multiplies such cells, if one does."""
        is_kernel = "cross_products" in self.compiled
        return machine.arithmetic_for(cell_bytes).speedup if is_kernel else None

    @property
    def sparse_multiply(self) -> float:
        """The cost of one multiply-add with a stored entry."""
        return 2 if "sparse" in self.compiled else 7

    @property
    def call_multiply(self) -> float:
        """The cost of multiplying a two-bit call by one slab."""
        return 5 if "calls" in self.compiled else 40

    def sparse_cross_products(self, n_stored: int, length: int, side: int) -> tuple[float, float]:
        """Return the cost of a `side` x `side` product: by pairs of entries, and by dense tiles."""
        pair = sparse_products.PAIR_WORK if "sparse" in self.compiled else 500
        making_dense = 250
        return pair * n_stored**2 / (2 * max(length, 1)), length * side * (making_dense + side / 2)

    def eigenpairs(self, side: int, count: int) -> float:
        """Return the cost of so many leading eigenpairs of a dense matrix."""
        direct = side * side * (3.5 * side + 6 * count + 500)
        if "eigenpairs" in self.compiled and side <= eigenpairs.LARGE_SIDE:
            stops_early = 3 * (32 + 3 * count) <= side
            direct = (
                side * side * (700 + 16 * count if stops_early else 1.3 * side + 3 * count + 400)
            )
        iterative = 400 * side * side + 5e8 + 6e7 * count
        return min(direct, iterative) if 40 * count <= side else direct
