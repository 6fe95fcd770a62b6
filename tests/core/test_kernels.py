"""The compiled kernels give what NumPy gives, in any layout and with vectors of either size."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import accuracy
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from truth import assert_same_model, correlated

import karhunen as kh
from karhunen._linalg.kernels import choice, compiler, scatter, thin
from karhunen._linalg.routes import decompose
from karhunen.errors import DataError

pytestmark = pytest.mark.skipif(bool(compiler.obstacle()), reason=compiler.obstacle())
SINGLE, DOUBLE = np.dtype("float32"), np.dtype("float64")
SHAPES = [(1, 1), (3, 7), (257, 16), (70, 25), (600, 49), (40, 301)]


@pytest.fixture(params=[32, 64])
def vectors(request, monkeypatch):
    """LLVM splits a vector that is too long for the processor, so both sizes run on any."""
    for module in (scatter, thin):
        monkeypatch.setattr(module, "vector_bytes", lambda: request.param)


@pytest.fixture
def calls(monkeypatch):
    """Send jobs of any size to the kernels, and list the calls."""
    found = []

    def counted(*arguments):
        found.append(arguments[0])
        compiler.run(*arguments)

    monkeypatch.setattr(choice, "DENSE_WORK", 0)
    monkeypatch.setattr(choice, "SPARSE_ENTRIES", 0)
    monkeypatch.setattr(decompose, "decompose_small", lambda *_: None)
    for module in (scatter, thin):
        monkeypatch.setattr(module, "run", counted)
    return found


def whole_numbers(shape, dtype=DOUBLE, seed=0):
    """Their products and sums are exact in either precision, in any order."""
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(dtype)


def layouts(values):
    """Yield the same numbers as they may lie in memory, some of them among NaNs."""
    yield values
    yield np.asfortranarray(values)
    yield values[::-1, ::-1].copy()[::-1, ::-1]
    for step in (1, 2):
        n, p = values.shape
        room = np.full((step * n + 2, step * p + 2), np.nan, values.dtype)
        room[1:-1:step, 1:-1:step] = values
        yield room[1:-1:step, 1:-1:step]


@pytest.mark.usefixtures("vectors")
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("dtype", "precision", "diagonal"),
    [(DOUBLE, DOUBLE, False), (SINGLE, SINGLE, False), (SINGLE, DOUBLE, True)],
)
def test_sums_and_products(dtype, precision, diagonal, is_weighted):
    for n, p in [*SHAPES, (70_000, 3)]:
        values, origin = whole_numbers((n, p), dtype), whole_numbers(p, seed=1)
        weights = (np.arange(n) % 3.0) ** 2 if is_weighted else np.ones(n)
        shifted = values - origin
        expected = shifted.T * weights @ shifted
        for laid in layouts(values):
            given = weights if is_weighted else None
            sums, products = scatter.sums_and_products(laid, origin, given, precision, diagonal)
            assert_array_equal(sums, weights @ shifted)
            assert_array_equal(products, expected.diagonal() if diagonal else expected)


@pytest.mark.usefixtures("vectors")
@pytest.mark.parametrize("dtype", [SINGLE, DOUBLE])
def test_inner_products(dtype):
    for p, n in [*SHAPES, (70_000, 3)]:
        values, (origin, offset, gain) = whole_numbers((n, p), dtype), whole_numbers((3, p), seed=1)
        standard = (values - origin - offset) * gain
        for laid in layouts(values):
            found = scatter.inner_products(laid, origin, offset, gain, dtype)
            assert_array_equal(found, standard @ standard.T)


@pytest.mark.usefixtures("vectors")
@pytest.mark.parametrize(("dtype", "width"), [(SINGLE, 5), (SINGLE, 32), (DOUBLE, 20)])
def test_thin_products(dtype, width):
    for n, p in [*SHAPES, (9, 1100)]:
        values = whole_numbers((n, p), dtype) * (whole_numbers((n, p), dtype, 1) > 3)
        factor = thin.zeros(p, width, dtype)
        factor[:, :width] = whole_numbers((p, width), seed=2)
        long = sparse.csc_array(values)
        long.indices, long.indptr = long.indices.astype(np.int64), long.indptr.astype(np.int64)
        for matrix in [*layouts(values), sparse.csr_array(values), long]:
            total = thin.zeros(n, width, dtype)
            total += 1
            thin.add_product(total, matrix, factor)
            assert_array_equal(total, 1 + values @ factor)


@pytest.mark.parametrize("name", accuracy.BUILDERS)
def test_hard_cases(name, calls):
    case = accuracy.make(name, seed=7)
    for solver in ("auto", "lanczos"):
        assert accuracy.run(case, partial(kh.PCA, svd_solver=solver)) == ("ok", "")
    assert calls or case.X.dtype not in (SINGLE, DOUBLE)


@pytest.mark.parametrize("solver", ["covariance_eigh", "gram", "lanczos", "randomized"])
@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_weights_and_scaling(solver, convert, calls):
    X, weights = correlated(0, 300, 40), np.arange(300) % 4
    expected = kh.PCA(3, scale=True, svd_solver="full").fit(np.repeat(X, weights, axis=0))
    model = kh.PCA(3, scale=True, svd_solver=solver).fit(convert(X), sample_weight=weights)
    assert_same_model(model, expected)
    assert calls or convert is sparse.csr_array


def test_repeated_values_in_single_precision(calls):
    """They round the same way in every sum, which is the worst case for the bound."""
    X = np.tile(correlated(0, 100, 70).astype(SINGLE), (1000, 1))
    model = kh.PCA(5).fit(X)
    truth = np.linalg.eigvalsh(np.cov(X.T))[::-1][:5]
    assert model.fit_info_.precision == "float32"
    assert_allclose(model.explained_variance_, truth, rtol=model.fit_info_.error)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("solver", ["covariance_eigh", "gram", "lanczos"])
def test_a_bad_cell_is_named(bad, solver, calls):
    X = correlated(0, 300, 21)
    X[299, 20] = bad
    with pytest.raises(DataError, match=r"299.*20"):
        kh.PCA(2, svd_solver=solver).fit(X)
    assert calls


def test_arrays_that_a_kernel_cannot_read_go_to_blas(calls):
    X = correlated(0, 300, 8).round()
    records = np.zeros(300, [("flag", "u1"), ("row", "f8", 8)])
    records["row"] = X
    for unusual in (X.astype(">f8"), X.astype(int), records["row"]):
        assert_same_model(kh.PCA(3).fit(unusual), kh.PCA(3, svd_solver="full").fit(X))
    assert not calls


def test_fits_at_once_repeat_to_the_bit(calls):
    X = correlated(0, 3000, 300)
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: kh.PCA(3).fit(X).components_, range(8))
    assert all(np.array_equal(first, other) for other in others)
    assert calls


@pytest.mark.parametrize(
    ("rows", "switch", "is_loaded"), [(9, "", False), (20_000, "", True), (20_000, "0", False)]
)
def test_the_compiler_is_not_loaded_for_small_jobs_or_when_switched_off(rows, switch, is_loaded):
    program = (
        "import sys, numpy, karhunen\n"
        f"karhunen.PCA(2).fit(numpy.eye({rows}, 512))\n"
        "print('llvmlite' in sys.modules)"
    )
    environment = {**os.environ, "KARHUNEN_KERNELS": switch}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.strip() == str(is_loaded)


def test_sums_of_a_sparse_column_are_joined_in_double_precision():
    """Each of these terms would be lost on a total of 2²⁴ in single precision."""
    column = np.r_[2.0**24, np.zeros(255), np.ones(1000)].astype(SINGLE)
    matrix = sparse.csc_array((column, np.zeros(1256, int), np.arange(1257)))
    factor, total = np.ones((1256, 16), SINGLE), thin.zeros(1, 16, DOUBLE)
    thin.add_product(total, matrix, factor)
    assert_array_equal(total, 2**24 + 1000)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("solver", ["covariance_eigh", "gram", "lanczos"])
@pytest.mark.usefixtures("calls")
def test_the_twin_runs_if_a_kernel_cannot_be_built(solver, convert, monkeypatch):
    def changed(*_):
        raise AttributeError("module 'llvmlite.binding' has no attribute 'Target'")

    X = correlated(0, 300, 40)
    expected = kh.PCA(3, svd_solver="full").fit(X)
    monkeypatch.setattr(compiler, "_failure", "")
    monkeypatch.setattr(compiler, "_loaded", changed)
    model = kh.PCA(3, svd_solver=solver).fit(convert(X))
    assert_same_model(model, expected)
    is_tried = solver == "lanczos" or convert is np.asarray
    assert ("llvmlite failed with AttributeError" in model.fit_info_.reason) == is_tried


@pytest.mark.parametrize(
    ("switch", "system", "version", "obstacle"),
    [
        ("", "win32", "0.45.0", "they have not been tested on win32"),
        ("1", "win32", "0.45.0", ""),
        ("1", "linux", "0.44.1", "llvmlite 0.44.1 is too old"),
        ("0", "linux", "0.45.0", "KARHUNEN_KERNELS is 0"),
    ],
)
def test_where_kernels_run(switch, system, version, obstacle, monkeypatch):
    monkeypatch.setenv("KARHUNEN_KERNELS", switch)
    monkeypatch.setattr(compiler, "sys", SimpleNamespace(platform=system))
    monkeypatch.setattr("llvmlite.__version__", version)
    found = compiler._processor.__wrapped__()[1]
    assert found.startswith(obstacle)
    assert bool(found) == bool(obstacle)


@pytest.mark.usefixtures("vectors")
@pytest.mark.parametrize("stored", ["f2", "i1", "u1", "i2", "u2"])
def test_narrow_types_are_read_exactly(stored):
    ends = [-2048, 2048] if stored == "f2" else [np.iinfo(stored).min, np.iinfo(stored).max]
    for shape in SHAPES:
        exact = np.random.default_rng(0).choice(ends, shape, p=[0.02, 0.98])
        # From the lowest value, the sums of bytes come nearest to leaving single precision.
        origin, moved = np.full(shape[1], float(ends[0])), exact - ends[0]
        for values in (exact.astype(stored), exact.astype(stored, order="F")):
            sums, products = scatter.sums_and_products(values, origin, None, DOUBLE, False)
            assert_array_equal(sums, moved.sum(axis=0))
            assert_array_equal(products, moved.T @ moved)


@pytest.mark.parametrize("solver", ["covariance_eigh", "gram", "lanczos"])
def test_images_give_the_answer_of_their_doubles(solver, calls):
    images = np.clip(100 + 9 * correlated(0, 300, 70), 0, 255).astype("u1")
    fitted = kh.PCA(3, svd_solver=solver).fit(images)
    assert calls
    assert_same_model(fitted, kh.PCA(3, svd_solver="full").fit(images.astype(float)))
