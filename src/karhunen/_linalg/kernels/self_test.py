"""A program that has each kernel and its twin do the same jobs, for `trial.py`.

It prints how many times as quick the kernels of each operation were, or fails at the first wrong
answer. The cells are small whole numbers, so most answers must be the same to the bit.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import product
from operator import add
from typing import NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from karhunen._linalg.basics.operands import Affine
from karhunen._linalg.kernels import machine, ops
from karhunen._linalg.kernels.programs.panels import READABLE
from karhunen._linalg.kernels.programs.program import DOUBLE, SINGLE
from karhunen._sources.arrays import Array, DType, Matrix
from karhunen._sources.calls import SLACK
from karhunen._sources.source import Block
from karhunen._sources.sparse import in_memory
from karhunen._sources.threads import single_threaded_blas

_RAGGED = (1031, 53)
"""A shape that leaves a part over of every vector, block and tile."""
_ROUNDS = 3


class Job(NamedTuple):
    run: Callable[[], Array]
    is_timed: bool = False
    tolerance: float = 0
    """As a share of the answer's largest entry."""


def _cells(shape: tuple[int, ...], dtype: DType = DOUBLE, seed: int = 0) -> Array:
    return np.random.default_rng(seed).integers(0, 10, shape, np.int8).astype(dtype)


def _layouts(values: Array) -> list[Array]:
    return [values, np.asfortranarray(values), np.repeat(values, 2, axis=1)[::-1, ::2]]


def _sparse_cells(shape: tuple[int, int], dtype: DType, index_type: type) -> Matrix:
    """Return a matrix with 20 entries in each row, one in each of as many bands of columns."""
    (n, p), width = shape, shape[1] // 20
    columns = np.random.default_rng(0).integers(0, width, (n, 20)) + width * np.arange(20)
    matrix = sparse.csr_array(
        (_cells((n * 20,), dtype), columns.ravel(), 20 * np.r_[: n + 1]), (n, p)
    )
    matrix.indices, matrix.indptr = (
        matrix.indices.astype(index_type),
        matrix.indptr.astype(index_type),
    )
    return matrix


# Each operation as a fit calls it, so that the twins too have their threads.


def _cross_products(values: Matrix, precision: DType = DOUBLE, diagonal: bool = False) -> Array:
    source = in_memory(Block(values))
    origin = np.zeros(source.n_columns) if sparse.issparse(values) else _cells(values.shape[1:])

    def of_block(block: Block) -> Array:
        return np.vstack(ops.sums_and_products(block, origin, None, precision, diagonal, 0)[:2])

    total: Array = source.reduce(of_block, add, ops.scratch_of_sums(source, precision, diagonal))
    return total


def _scores(values: Matrix, precision: DType, is_shifted: bool = False) -> Array:
    source, p = in_memory(Block(values)), values.shape[1]
    origin = _cells((p,)) if is_shifted else None
    affine = Affine(origin, None, _cells((p, 11), precision), np.arange(11.0), precision)

    def of_block(block: Block, out: Array) -> None:
        ops.shifted_product(block, affine, out)

    return np.asarray(source.map_rows(of_block, 11, precision, ops.scratch_of_products(source)))


def _iteration(values: Matrix, count: int) -> Array:
    source, vectors = in_memory(Block(values)), _cells((count, values.shape[1]), values.dtype)
    offsets = np.ones(count, values.dtype)
    of_block = partial(ops.normal_product, vectors=vectors, origin=None, offsets=offsets)
    total: Array = source.reduce(of_block, add, ops.scratch_of_products(source))
    return total


def _calls(codes: Array, n_samples: int) -> Array:
    levels = np.tile([2.0, -1, 1, 0], (len(codes), 1))
    vectors, out = (ops.new_slabs(ops.SLAB, n_samples, each) for each in (SINGLE, DOUBLE))
    vectors[:, :n_samples] = _cells((n_samples, ops.SLAB))
    with single_threaded_blas():
        sums = ops.sum_over_samples(codes, levels, vectors, vectors.sum(axis=1))
        ops.sum_over_variants(codes, levels, sums % 7, out)
    return np.concatenate([sums, out[:, :n_samples], ops.count_codes(codes, n_samples)], axis=None)


def _eigenpairs(matrix: Array, count: int) -> Array:
    """Return the eigenvalues, beside the vectors with their signs settled."""
    with single_threaded_blas():
        values, vectors = ops.leading_eigenpairs(matrix.copy(), count)
    signs = np.sign(vectors[np.arange(count), np.abs(vectors).argmax(axis=1)])
    return np.column_stack([values / values[0], vectors * signs[:, None]])


def _stacked_eigenpairs(matrices: Array) -> Array:
    values, vectors = ops.stacked_eigenpairs(matrices, 3)
    return np.concatenate([values / values[0, 0], np.abs(vectors)], axis=None)


# The jobs. Between them they run every variant of every program that this machine would.


def _jobs_of_cross_products() -> Iterator[Job]:
    for stored, precision in sorted(READABLE, key=str):
        is_rounded = precision == SINGLE and stored.kind == "f"
        for values in _layouts(_cells(_RAGGED, stored)):
            yield Job(partial(_cross_products, values, precision), tolerance=1e-4 * is_rounded)
            yield Job(partial(_cross_products, values, precision, diagonal=True))
    yield Job(partial(_cross_products, _cells((300, 431))))
    yield Job(partial(_cross_products, _cells((20_000, 100))), is_timed=True)
    yield Job(partial(_cross_products, _cells((6000, 384), SINGLE), SINGLE), True, 1e-4)


def _jobs_of_product() -> Iterator[Job]:
    for precision, is_shifted in product((SINGLE, DOUBLE), (False, True)):
        for values in _layouts(_cells(_RAGGED, precision)):
            yield Job(partial(_scores, values, precision, is_shifted))
    yield Job(partial(_iteration, _cells((301, 531)), 19))
    yield Job(partial(_scores, _cells((20_000, 100)), DOUBLE, True), is_timed=True)
    yield Job(partial(_iteration, _cells((2000, 1000), SINGLE), 16), True, 1e-5)


def _jobs_of_sparse() -> Iterator[Job]:
    for dtype, index_type in product((SINGLE, DOUBLE), (np.int32, np.int64)):
        matrix = _sparse_cells((1031, 400), dtype, index_type)
        yield Job(partial(_cross_products, matrix))
        yield Job(partial(_iteration, matrix, 70), tolerance=1e-5 * (dtype == SINGLE))
    large = _sparse_cells((12_000, 2000), DOUBLE, np.int32)
    yield Job(partial(_iteration, large, 24), is_timed=True)


def _jobs_of_calls() -> Iterator[Job]:
    for n_samples, n_variants, is_timed in ((*_RAGGED, False), (2048, 1024, True)):
        size = n_variants * -(-n_samples // 4)
        codes = np.random.default_rng(0).integers(0, 256, size + SLACK, np.uint8)
        codes[np.arange(len(codes)) % 11 > 0] &= 0b10101010  # Blanks are few.
        yield Job(partial(_calls, codes[:size].reshape(n_variants, -1), n_samples), is_timed)


def _jobs_of_eigenpairs() -> Iterator[Job]:
    for side, count, is_timed in ((53, 53, False), (251, 10, True), (251, 251, True)):
        noise = np.random.default_rng(0).random((side, side))
        matrix = (noise + noise.T) / 8 + np.diag(np.arange(side, 0, -1.0) ** 2) / side
        yield Job(partial(_eigenpairs, matrix, count), is_timed, 1e-9)
    corners = np.array([matrix[i : i + 29, i : i + 29] for i in range(12)])
    yield Job(partial(_stacked_eigenpairs, corners), False, 1e-9)


JOBS: dict[machine.Operation, Callable[[], Iterator[Job]]] = {
    "cross_products": _jobs_of_cross_products,
    "product": _jobs_of_product,
    "sparse": _jobs_of_sparse,
    "calls": _jobs_of_calls,
    "eigenpairs": _jobs_of_eigenpairs,
}


def _answer_and_time(job: Job) -> tuple[Array, float]:
    """Return a job's answer, and its least time."""
    times = []
    # Helpers are tested even if this process is allowed only one thread.
    with nullcontext() if job.is_timed else threadpool_limits(2):
        for _ in range(_ROUNDS if job.is_timed else 1):
            start = time.perf_counter()
            answer = job.run()
            times.append(time.perf_counter() - start)
    return answer, min(times)


def compare_with_twins() -> dict[str, float]:
    """Return each operation's speed, as a multiple of its twin's. Exit if any answer differs."""
    jobs = [(operation, job) for operation, make in JOBS.items() for job in make()]
    # All the kernels run first, since BLAS's threads spin for a while after their work.
    by_kernels = [_answer_and_time(job) for _, job in jobs]
    if machine.obstacle():
        sys.exit(machine.obstacle())
    machine.turn_off("the twins are being timed")
    ratios: dict[str, list[float]] = {operation: [] for operation in JOBS}
    for (operation, job), (answer, seconds) in zip(jobs, by_kernels, strict=True):
        expected, twins_seconds = _answer_and_time(job)
        if not np.abs(answer - expected).max() <= job.tolerance * np.abs(expected).max():
            sys.exit(f"a kernel of {operation} gave a wrong answer")
        if job.is_timed:
            ratios[operation].append(twins_seconds / seconds)
    return {operation: statistics.geometric_mean(each) for operation, each in ratios.items()}


if __name__ == "__main__":
    sys.stdout.write("\n" + json.dumps(compare_with_twins()))
