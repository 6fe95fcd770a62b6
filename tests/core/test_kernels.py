"""The kernels give what NumPy gives, at ragged sizes, in any layout, for each instruction set."""

import ctypes
import mmap
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from karhunen._linalg.basics.eigenproblem import product_error
from karhunen._linalg.kernels import call_products, eigenpairs, machine, targets, twins
from karhunen._linalg.kernels import sparse_products as sparse_kernel
from karhunen._linalg.kernels.machine import Shifted, Side
from karhunen._linalg.kernels.ops import SLAB, grain_error, new_slabs
from karhunen._linalg.kernels.product import write_product
from karhunen._linalg.kernels.programs.panels import READABLE
from karhunen._linalg.kernels.scatter import sums_and_products
from karhunen._sources.calls import SLACK

pytestmark = pytest.mark.skipif(bool(machine.obstacle()), reason=machine.obstacle())
SINGLE, DOUBLE = np.dtype("float32"), np.dtype("float64")
SHAPES = [(1, 1), (3, 7), (257, 16), (70, 25), (600, 49), (40, 301), (530, 210)]
FEATURES = targets.processor_features()
CHOICES = [
    pytest.param(
        (target, arithmetic), id=f"{target.instructions.level}-{'-'.join(arithmetic[::2])}"
    )
    for target in targets.TARGETS
    if target.system == sys.platform and set(target.instructions.needs.split()) <= FEATURES
    for arithmetic in ([] if machine.obstacle() else machine._usable_arithmetics(target)[:-1])
]
"""Each target that this machine can run, with each arithmetic that may be a processor's best."""


@pytest.fixture(params=CHOICES, autouse=True)
def processor(request, monkeypatch):
    target, best = request.param
    offered = target.instructions.arithmetics
    monkeypatch.setattr(machine, "find_target", lambda: target)
    monkeypatch.setattr(machine, "_usable_arithmetics", lambda _: offered[offered.index(best) :])


@pytest.fixture(params=[1, 3])
def threads(request, monkeypatch):
    """Also cut the work into many calls."""
    monkeypatch.setattr(machine, "threads_for", lambda _: request.param)
    monkeypatch.setattr(machine, "CALL_WORK", 10**12 if request.param == 1 else 10**6)


def whole_numbers(shape, dtype=DOUBLE, seed=0):
    """Their products and sums are exact in either precision, in any order."""
    return np.random.default_rng(seed).integers(0, 10, shape).astype(dtype)


def layouts(values):
    """Yield the same numbers as they may lie in memory, some of them among NaNs."""
    yield values
    yield np.asfortranarray(values)
    yield values[::-1].copy()[::-1]
    for step, order in ((1, "C"), (1, "F"), (2, "C")):
        n, p = values.shape
        junk = np.nan if values.dtype.kind == "f" else 99
        room = np.full((step * n + 2, step * p + 2), junk, values.dtype, order)
        room[1:-1:step, 1:-1:step] = values
        yield room[1:-1:step, 1:-1:step]


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("is_scaled", [False, True])
def test_sums_and_products(is_scaled):
    for n, p in [*SHAPES, (140_000, 3)]:
        values, (origin, gain) = whole_numbers((n, p)), whole_numbers((2, p), seed=1)
        roots = np.arange(n) % 3.0 if is_scaled else np.ones(n)
        sides = (Side(None, roots), Side(origin, gain)) if is_scaled else (Side(), Side(origin))
        shifted = (values - origin) * roots[:, None] * (gain if is_scaled else 1)
        for laid in layouts(values):
            found = sums_and_products(Shifted(laid, *sides))
            assert_array_equal(found.sums, roots @ shifted)
            assert_array_equal(found.products, shifted.T @ shifted)
            squares = sums_and_products(Shifted(laid, *sides), diagonal=True).products
            assert_array_equal(squares, found.products.diagonal())
        if n < 1000:
            turned = sums_and_products(Shifted(values, *sides).T)
            assert_array_equal(turned.products, shifted @ shifted.T)


def test_threads_that_share_a_triangle_over_several_runs(monkeypatch):
    monkeypatch.setattr(machine, "threads_for", lambda _: 3)
    monkeypatch.setattr("karhunen._linalg.kernels.scatter.DOUBLE_RUN", 100)
    values = whole_numbers((350, 205))
    assert_array_equal(sums_and_products(Shifted(values)).products, values.T @ values)


@pytest.mark.parametrize(("stored", "precision"), sorted(READABLE, key=str), ids=str)
def test_every_type_is_read_exactly(stored, precision):
    limits = np.iinfo(stored) if stored.kind != "f" else np.iinfo("i1")
    ends = np.clip([limits.min, limits.max], -(2**17), 2**17)
    for n, p in SHAPES:
        exact = np.random.default_rng(0).choice(ends, (n, p), p=[0.02, 0.98])
        # From the lowest value, the sums of bytes come nearest to leaving their range.
        origin, moved = np.full(p, float(ends[0])), exact - ends[0]
        for values in (exact.astype(stored), exact.astype(stored, order="F")):
            matrix, out = Shifted(values, columns=Side(origin)), np.empty((n, p), precision)
            assert write_product(matrix, Shifted(np.eye(p, dtype=precision)), out)
            assert_array_equal(out, moved)
            assert_array_equal(sums_and_products(matrix).products, moved.T @ (1.0 * moved))


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("dtype", ["i1", "u1"])
def test_bytes_are_multiplied_exactly_whichever_side_is_shifted(dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    for n, p in [(3, 17), (70, 25), (1030, 49), (40, 301)]:
        values = rng.integers(limits.min, limits.max + 1, (n, p)).astype(dtype)
        by_row, by_column = values[:, 1].astype(float), values[1].astype(float)
        for sides, moved in [
            ((), values.astype(float)),
            ((Side(), Side(by_column)), values - by_column),
            ((Side(by_row),), values - by_row[:, None]),
        ]:
            found = sums_and_products(Shifted(values, *sides))
            assert_array_equal(found.sums, moved.sum(axis=0))
            assert_array_equal(found.products, moved.T @ moved)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f8", "f4", "u1"])
def test_nothing_past_the_last_cell_is_read(dtype, order):
    """The next page is forbidden, so a stray load would end the process."""
    pages = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), np.uint8)
    fence = ctypes.c_void_p(pages.ctypes.data + 2 * mmap.PAGESIZE), ctypes.c_size_t(mmap.PAGESIZE)
    if sys.platform == "win32":
        assert ctypes.windll.kernel32.VirtualProtect(*fence, 1, ctypes.byref(ctypes.c_uint32()))
    else:
        assert ctypes.CDLL(None).mprotect(*fence, 0) == 0
    values = pages[: 2 * mmap.PAGESIZE].view(dtype)[-37 * 19 :].reshape((37, 19), order=order)
    values[:] = exact = whole_numbers((37, 19))
    assert_array_equal(sums_and_products(Shifted(values)).products, exact.T @ exact)
    out = np.empty((37, 19), np.promote_types(dtype, "f4"))
    write_product(Shifted(values), Shifted(np.eye(19, dtype=out.dtype)), out)
    assert_array_equal(out, exact)


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("dtype", [SINGLE, DOUBLE])
def test_products(dtype):
    for (n, p), k in zip(
        [*SHAPES, (9, 1100), (7000, 5)], [1, 2, 17, 500, 49, 3, 200, 5, 9], strict=True
    ):
        values, factor = whole_numbers((n, p), dtype), whole_numbers((p, k), dtype, 1)
        (origin, gain), constant = whole_numbers((2, p), seed=2), np.arange(k)
        for laid in layouts(values):
            out = np.empty((n, k), dtype)
            assert write_product(Shifted(laid), Shifted(factor), out)
            assert_array_equal(out, values @ factor)
            right = Shifted(np.asfortranarray(factor), Side(factors=gain))
            assert write_product(Shifted(laid, columns=Side(origin)), right, out, constant)
            assert_array_equal(out, (values - origin) * gain @ factor + constant)
        values[-1, -1] = np.inf
        assert not write_product(Shifted(values), Shifted(factor), out)


def rounded_cases():
    rng = np.random.default_rng(0)
    mixed = rng.standard_normal((3000, 40)) @ (rng.standard_normal((40, 40)) * 0.9 ** np.c_[:40])
    yield "mixed", mixed
    yield "units", mixed * 10 ** rng.uniform(-3, 3, 40)
    yield "one-hot", (np.arange(20_000)[:, None] % 64 == np.arange(64)) * 0.3
    yield "repeated", np.tile(mixed[:64], (200, 1))
    yield "copies", mixed[:, [0] * 33]
    yield "wild", np.r_[mixed, 1e4 * mixed[:1]]
    yield "tiny then ordinary", np.r_[mixed * 1e-21, mixed * 1e-27, mixed]


@pytest.mark.usefixtures("threads")
def test_single_precision_stays_within_its_bound():
    for name, cells in rounded_cases():
        values = cells.astype(SINGLE)
        exact = values.T.astype(float) @ values
        found = sums_and_products(Shifted(values), seed=0)
        truth, estimates = (np.linalg.eigvalsh(each).clip(0) for each in (exact, found.products))
        if found.grain is None:
            bound = product_error(found.epsilon, truth[-1], truth.sum())
        else:
            bound = grain_error(estimates, found.grain, found.products.diagonal())
        assert np.all(abs(estimates - truth) <= bound), name
        assert 0 < abs(estimates[-1] - truth[-1]) < 2e-4 * truth[-1], name
        assert_allclose(found.sums, values.sum(0, float), atol=1e-6 * abs(values).sum(0).max())


def test_rounding_has_no_bias_and_differs_with_the_seed():
    """Rounding to the nearest would be off the same way in every tile of these columns."""
    if machine.arithmetic_for(4).cell != "i2":
        pytest.skip("Nothing is rounded to integers here.")
    values = np.tile(np.linspace(0.1, 0.9, 17, dtype=SINGLE), (100_000, 1))
    first, second = (sums_and_products(Shifted(values), seed=seed) for seed in (0, 100_000))
    errors = [each.rounded_sums - values.sum(0, float) for each in (first, second)]
    assert np.all(np.abs(errors) < 5 * first.grain * len(values) ** 0.5 + 0.02)
    assert not np.array_equal(*errors)


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("dtype", [SINGLE, DOUBLE])
def test_sparse_products(dtype, index_type):
    for (n, p), k in zip([*SHAPES, (9, 1100)], [1, 2, 17, 33, 49, 64, 70, 5], strict=True):
        values = whole_numbers((n, p), dtype) * (whole_numbers((n, p), dtype, 1) > 3)
        matrix, factor = sparse.csr_array(values), whole_numbers((p, k), seed=2)
        matrix.indices, matrix.indptr = (
            x.astype(index_type) for x in (matrix.indices, matrix.indptr)
        )
        sparse_kernel.write_product(matrix, factor, out := np.empty((n, k), dtype), np.arange(k))
        assert_array_equal(out, values @ factor + np.arange(k))
        assert_array_equal(sparse_kernel.transposed_product(matrix, out % 7), values.T @ (out % 7))
        assert_array_equal(sparse_kernel.cross_products(matrix), values.T @ values)


def test_sparse_entries_may_be_out_of_order_or_repeated():
    matrix = sparse.csr_array(([1.0, 2, 3, 4], [2, 0, 2, 1], [0, 3, 4]))
    expected = matrix.toarray().T @ matrix.toarray()
    assert_array_equal(sparse_kernel.cross_products(matrix), expected)


def test_sums_of_a_sparse_column_are_joined_in_double_precision():
    """Each of these terms would be lost on a total of 2²⁴ in single precision."""
    column = np.r_[2.0**24, np.zeros(255), np.ones(1000)].astype(SINGLE)
    matrix = sparse.csr_array((column, np.zeros(1256, int), np.arange(1257)))
    assert sparse_kernel.transposed_product(matrix, np.ones((1256, 1))) == 2**24 + 1000


def planted(values, seed=0):
    axes = np.linalg.qr(np.random.default_rng(seed).standard_normal((len(values),) * 2))[0]
    return axes * values @ axes.T


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("size", [1, 2, 7, 8, 33, 100, 150])
def test_eigenpairs(size, monkeypatch):
    monkeypatch.setattr(eigenpairs, "LARGE_SIDE", 120)
    monkeypatch.setattr(eigenpairs, "_BLOCK", 48)
    monkeypatch.setattr(eigenpairs, "_BLOCKED_SIDE", 100)
    monkeypatch.setattr(eigenpairs, "_ROWS_FOR_A_THREAD", 10)
    falling = np.linspace(2, 1, size)
    matrices = [
        planted(falling),
        planted(falling - 1.6) * 1e60,
        planted(np.geomspace(1, 1e-6, size)),
        np.diag(falling),
        np.kron(np.diag([1, 0.1]), planted(falling)),
    ]
    for matrix in matrices:
        truth, norm = np.linalg.eigvalsh(matrix)[::-1], np.linalg.norm(matrix, 2)
        for count in {1, len(matrix)}:
            values, vectors = eigenpairs.leading_pairs(matrix, count, None)
            assert_allclose(values, truth[:count], 0, 1e-14 * norm)
            assert_allclose(vectors @ vectors.T, np.eye(count), 0, 2e-14)
            assert_allclose(vectors @ matrix, values[:, None] * vectors, 0, 2e-14 * norm)


@pytest.mark.parametrize("size", [1, 2, 7, 8, 33])
def test_stacked_eigenpairs(size):
    falling = np.linspace(2, 1, size)
    matrices = np.array([planted(falling), planted(falling**9) * 1e60, np.diag(falling)])
    truth = np.linalg.eigvalsh(matrices)[:, ::-1]
    for count in {1, size}:
        values, vectors, is_lost = eigenpairs.stacked_pairs(matrices, count)
        assert not is_lost[[0, 2]].any()
        for j in np.flatnonzero(~is_lost):
            assert_allclose(values[j], truth[j, :count], 0, 1e-14 * truth[j, 0])
            images = values[j, :, None] * vectors[j]
            assert_allclose(vectors[j] @ matrices[j], images, 0, 2e-14 * truth[j, 0])
    assert eigenpairs.stacked_pairs(np.array([np.eye(9), np.zeros((9, 9))]), 2)[2].all()


@pytest.mark.parametrize("floor", [0, 0.2])
def test_a_reduction_that_stops_early_misses_nothing(floor):
    """The reduction starts from the first column, and cannot reach the other block for long."""
    falling = planted(np.maximum(1 / np.arange(1, 151) ** 1.5, floor * np.linspace(1, 0.9, 150)))
    for hidden in (0.01, 0.5, 5):
        matrix = np.kron(np.diag([1, hidden]), falling)
        values, vectors = eigenpairs.leading_pairs(matrix, 2, None)
        assert_allclose(values, np.linalg.eigvalsh(matrix)[::-1][:2], 1e-13)
        assert_allclose(vectors @ matrix, values[:, None] * vectors, 0, 1e-13 * values[0])


def test_only_the_eigenpairs_that_pass_a_sum_are_found():
    values, vectors = eigenpairs.leading_pairs(planted(np.arange(50.0, 0, -1)), 50, 100)
    assert_allclose(values, [50, 49, 48])
    assert len(vectors) == 3


@pytest.mark.parametrize("matrix", [np.eye(30), np.zeros((30, 30)), planted(np.arange(30) // 2)])
def test_tied_eigenvalues_are_left_to_lapack(matrix):
    assert eigenpairs.leading_pairs(matrix, 5, None) is None


@pytest.mark.parametrize(("n", "p"), [(1, 1), (31, 33), (128, 64), (2181, 70), (45, 1100)])
@pytest.mark.parametrize("module", [call_products, twins])
def test_products_of_two_bit_calls(module, n, p):
    rng, width = np.random.default_rng(n), -(-n // 4)
    # The bits after a variant's last call, and the bytes after the band, may hold anything.
    codes = rng.integers(0, 256, p * width + SLACK, np.uint8)[: p * width].reshape(p, width)
    codes[::3] &= 0b10101010  # No blanks.
    codes[1::7] = 0b01010101  # Nothing else.
    each = (codes[:, :, None] >> np.arange(0, 8, 2) & 3).reshape(p, -1)[:, :n].astype(int)
    counts = np.array([np.bincount(row, minlength=4) for row in each])
    assert_array_equal(module.count_codes(codes, n), counts)

    start, step, blank = rng.integers(-4, 5, (3, p))
    step = np.sign(step) * 2.0 ** np.abs(step)
    levels = np.c_[start + 2 * step, start + blank * step, start + step, start]
    cells = np.take_along_axis(levels, each, axis=1)
    vectors, out = new_slabs(32, n, SINGLE), new_slabs(32, n, DOUBLE)
    vectors[:, :n], weights = whole_numbers((2, n, SLAB)), whole_numbers((2, p, SLAB))
    sums = module.sum_over_samples(codes, levels, vectors, vectors.sum(axis=1))
    assert_array_equal(sums, cells @ vectors[:, :n])
    for _ in range(2):
        module.sum_over_variants(codes, levels, weights, out)
    assert_array_equal(out[:, :n], 2 * cells.T @ weights)
