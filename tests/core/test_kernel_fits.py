"""A fit gives the same answer by the kernels as by their twins, and says when it had none."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import accuracy
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sweep_accuracy import leaning
from truth import assert_same_model, correlated

import karhunen as kh
from karhunen._linalg.kernels import machine, ops
from karhunen._linalg.routes import small
from karhunen._sources.sparse import transposed
from karhunen.errors import DataError

pytestmark = pytest.mark.skipif(bool(machine.obstacle()), reason=machine.obstacle())


@pytest.fixture
def calls(monkeypatch):
    """Send jobs of any size to the kernels, and list those that ran."""
    found, load = [], machine._map_code

    def counted(program, variant, target):
        found.append(program.describe.__name__)
        return load(program, variant, target)

    monkeypatch.setattr(ops, "FEWEST_CELLS", 0)
    monkeypatch.setattr(small, "_TINY_CELLS", 0)
    monkeypatch.setattr(machine, "_map_code", counted)
    return found


@pytest.mark.parametrize("name", accuracy.BUILDERS)
def test_hard_cases(name, calls):
    case = accuracy.make(name, seed=7)
    for solver in ("auto", "lanczos"):
        assert accuracy.run(case, partial(kh.PCA, svd_solver=solver)) == ("ok", "")
    assert calls or case.X.dtype.char not in "fd"


@pytest.mark.parametrize("name", accuracy.BUILDERS)
@pytest.mark.usefixtures("without_kernels")
def test_hard_cases_without_kernels(name):
    case = accuracy.make(name, seed=7)
    for solver in ("auto", "lanczos"):
        assert accuracy.run(case, partial(kh.PCA, svd_solver=solver)) == ("ok", "")


@pytest.mark.parametrize("solver", ["covariance_eigh", "gram", "lanczos", "randomized"])
@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("cut", [-np.inf, 1.3])
def test_weights_and_scaling(solver, convert, cut, calls):
    X, weights = correlated(0, 300, 40), np.arange(300) % 4
    X = np.where((X - X.mean(axis=0)) / X.std(axis=0) > cut, X, 0)
    X[:, 0] += 1e6
    expected = kh.PCA(3, scale=True, svd_solver="full").fit(np.repeat(X, weights, axis=0))
    calls.clear()
    model = kh.PCA(3, scale=True, svd_solver=solver).fit(convert(X), sample_weight=weights)
    assert_same_model(model, expected)
    assert calls
    assert_allclose(model.transform(convert(X)), expected.transform(X), atol=1e-6)


@pytest.mark.parametrize("is_wide", [False, True])
def test_repeated_values_in_single_precision(is_wide, arithmetic):
    """They would round the same way in every sum, which is the worst case for a bound."""
    X = np.tile(correlated(0, 100, 70).astype("f"), (1000, 1))
    X = X.T if is_wide else X
    model = kh.PCA(5).fit(X)
    truth = np.linalg.svd(X - X.mean(axis=0, dtype=float), compute_uv=False)[:5] ** 2 / (len(X) - 1)
    assert model.fit_info_.precision == arithmetic("float32")
    assert model.fit_info_.passes == (3 if is_wide else 1)
    assert_allclose(model.explained_variance_, truth, rtol=model.fit_info_.error)
    axes = model.components_.astype(float)  # A sum of 100,000 products in float32 is itself off.
    assert_allclose(axes @ axes.T, np.eye(5), atol=1e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("offset", [0, 1e3])
def test_a_wide_sparse_table_is_solved_from_its_short_side(dtype, center, offset):
    X, weights = np.maximum(30 * correlated(0, 150, 2000) - 45, 0).astype(dtype), np.arange(150) % 3
    X[:, 0] += offset
    expected = kh.PCA(4, center=center, svd_solver="full").fit(X.astype(float), None, weights)
    model = kh.PCA(4, center=center, svd_solver="lanczos").fit(sparse.csr_array(X), None, weights)
    assert_same_model(model, expected, 1e-4 if dtype == "f4" else 1e-8)
    X[:, 1:] *= np.random.default_rng(0).random((150, 1999)) < 0.5
    expected = kh.PCA(4, center=center, svd_solver="full").fit(X.astype(float))
    model = kh.PCA(4, center=center, svd_solver="gram").fit(sparse.csr_array(X))
    assert_same_model(model, expected, 1e-6 if dtype == "f4" else 1e-9)


@pytest.mark.parametrize(("n", "p", "k"), [(12_000, 300, 5), (20_000, 260, 120), (200, 9000, 30)])
@pytest.mark.parametrize("spectrum", ["falling", "flat"])
def test_axes_from_rounded_cells_keep_their_bound(n, p, k, spectrum, arithmetic):
    rng, side = np.random.default_rng(n), min(n, p)
    sizes = np.arange(1.0, side + 1) ** -0.4 if spectrum == "falling" else 1 + (np.arange(side) < k)
    cells = (
        rng.standard_normal((max(n, p), side)) * sizes @ np.linalg.qr(rng.random((side, side)))[0]
    )
    case = accuracy.Case((cells if n > p else cells.T).astype("f"), k)
    model = kh.PCA(k).fit(case.X)
    assert model.fit_info_.precision == arithmetic("float32")
    assert leaning(case, model) == []
    model.components_[0] += case.axes[-1]
    assert leaning(case, model)


def test_a_distant_batch_does_not_swell_the_bound_on_earlier_rounding(arithmetic):
    X = np.random.default_rng(0).standard_normal((22_000, 128), "f")
    model = kh.PCA(5).fit(X)
    assert model.fit_info_.precision == arithmetic("float32")
    truth = np.linalg.eigvalsh(np.cov(np.r_[X, X[:300] + 1e5].T))[::-1][:5]
    assert_allclose(model.partial_fit(X[:300] + 1e5).explained_variance_, truth, 1e-4)


def test_whitened_scores_that_overflow_are_refused():
    X = correlated(0, 500, 30).astype("f")
    model = kh.PCA(3, whiten=True).fit(X * 1e-6)
    X[3, 3] = 1e36
    with pytest.raises(DataError, match="too large for float32"):
        model.transform(X)


def test_a_model_merged_with_itself_claims_no_more_accuracy(arithmetic):
    X = correlated(0, 70_000, 70).astype("f")
    model = kh.PCA(5).fit(X)
    assert model.fit_info_.precision == arithmetic("float32")
    before, variances = model.fit_info_.error, model.explained_variance_
    for _ in range(4):
        model.merge(model)
    assert model.fit_info_.error == pytest.approx(before, rel=0.1)
    assert_allclose(model.explained_variance_, variances, rtol=1e-4)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("solver", ["auto", "covariance_eigh", "gram", "lanczos"])
def test_a_bad_cell_is_named(bad, solver, calls):
    X = correlated(0, 300, 21)
    model = kh.PCA(2, svd_solver=solver).fit(X)
    X[299, 20] = bad
    for method in (model.transform, model.fit):
        with pytest.raises(DataError, match=r"299.*20"):
            method(X)
    assert calls


@pytest.mark.parametrize("bad", [np.nan, 1e25])
def test_a_cell_that_cannot_be_rounded_to_an_integer(bad):
    X = correlated(0, 70_000, 70).astype("f")
    X[69_999, 20] = bad
    if np.isnan(bad):
        with pytest.raises(DataError, match=r"69999.*20"):
            kh.PCA(2).fit(X)
    else:
        assert_same_model(
            kh.PCA(2, scale=True).fit(X), kh.PCA(2, scale=True).fit(X.astype(float)), 1e-4
        )


def test_arrays_that_a_kernel_cannot_read_go_to_blas(calls):
    X = correlated(0, 300, 8).round()
    expected = kh.PCA(3, svd_solver="full").fit(X)
    calls.clear()
    longer = [X.astype("g")] if np.dtype("g").itemsize > 8 else []
    for unusual in (X.astype(">f8"), X.astype(int) + 2**60, *longer):
        assert_allclose(kh.PCA(3).fit(unusual).components_, expected.components_, atol=1e-9)
    assert not calls


def test_fits_at_once_repeat_to_the_bit():
    X = correlated(0, 3000, 300).astype("f")
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: kh.PCA(3).fit_transform(X), range(8))
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("solver", ["covariance_eigh", "gram", "lanczos"])
@pytest.mark.usefixtures("calls")
def test_the_twin_runs_if_a_kernel_cannot_be_loaded(solver, convert, monkeypatch):
    def refused(*_):
        raise OSError("Permission denied")

    X = correlated(0, 300, 40)
    expected = kh.PCA(3, svd_solver="full").fit(X)
    monkeypatch.setattr(machine, "LARGE_CELLS", 0)
    monkeypatch.setattr(machine, "_status", machine.status())
    monkeypatch.setattr(machine, "_map_code", refused)
    model = kh.PCA(3, svd_solver=solver).fit(convert(X))
    assert_same_model(model, expected)
    assert "loading one failed with OSError: Permission denied" in model.fit_info_.reason


PROGRAMS = {
    "cross_products": {"fill", "add_products", "mirror"},
    "product": {"fill", "multiply"},
    "sparse": {"gather", "spread", "add_columns", "add_pairs"},
}


@pytest.mark.parametrize("operation", PROGRAMS)
def test_each_operation_is_enabled_on_its_own(operation, calls, monkeypatch):
    monkeypatch.setattr(machine, "_status", machine.Status(frozenset({operation})))
    X = correlated(0, 300, 40)
    X *= np.random.default_rng(0).random(X.shape) < 0.1
    expected = kh.PCA(3, svd_solver="full").fit(X)
    for convert in (np.asarray, sparse.csr_array):
        for solver in ("covariance_eigh", "gram", "lanczos"):
            assert_same_model(kh.PCA(3, svd_solver=solver).fit(convert(X)), expected)
    assert set(calls) - {"share_out", "help_out"} == PROGRAMS[operation]


@pytest.mark.parametrize("solver", ["covariance_eigh", "gram", "lanczos"])
def test_images_give_the_answer_of_their_doubles(solver, calls):
    images = np.clip(100 + 9 * correlated(0, 300, 70), 0, 255).astype("u1")
    fitted = kh.PCA(3, svd_solver=solver).fit(images)
    assert calls
    assert_same_model(fitted, kh.PCA(3, svd_solver="full").fit(images.astype(float)))


@pytest.mark.parametrize("shape", [(3, 5000), (40, 900), (900, 40)])
def test_a_sparse_matrix_is_transposed_by_bands(shape, monkeypatch):
    monkeypatch.setattr("karhunen._sources.sparse._BAND_ENTRIES", 700)
    X = np.maximum(np.random.default_rng(0).standard_normal(shape), 0)
    X[1], X[:, :30] = 0, 0
    turned = transposed(sparse.csr_array(X))
    assert turned.format == "csr"
    assert np.array_equal(turned.toarray(), X.T)
