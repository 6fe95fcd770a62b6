"""R's answers, and small inputs on which other tools have gone wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from truth import A, RCase, correlated, dataset, variances

import karhunen as kh
from karhunen.errors import AccuracyWarning

SOLVERS = "auto covariance_eigh gram full lanczos arpack randomized power nipals".split()


@pytest.mark.parametrize("name", ["pca_covariance", "pca_correlation", "pca_wide", "pca_iris_100"])
def test_prcomp(name):
    r = RCase(name)
    pca = kh.PCA(scale=r.params["scale"]).fit(r.X)
    r.check(
        center=pca.mean_,
        scale=pca.scale_,
        sdev=np.sqrt(pca.explained_variance_[: len(r["sdev"])]),
        rotation=pca.components_.T,
        scores=pca.transform(r.X),
    )


def test_complex_prcomp():
    r = RCase("complex_pca")
    Z = r.X.iloc[:, :5].to_numpy() + 1j * r.X.iloc[:, 5:].to_numpy()
    pca = kh.PCA().fit(Z)
    axes, scores = pca.components_.conj().T, pca.transform(Z)
    r.check(sdev=np.sqrt(pca.explained_variance_), rotation_re=axes.real, rotation_im=axes.imag)
    r.check(scores_re=scores.real, scores_im=scores.imag)
    assert_allclose(pca.inverse_transform(scores), Z, rtol=1e-9)


@pytest.mark.parametrize(("offset", "dtype"), [(1e4, np.float32), (1e9, np.float64)])
def test_a_large_mean_does_not_cancel_the_variance(offset, dtype):
    X = (np.tile(np.eye(2), (10, 1)) + offset).astype(dtype)
    assert kh.PCA().fit(X).explained_variance_[0] == pytest.approx(10 / 19, rel=1e-6)


def test_scaling_and_covariance_share_a_divisor():
    X = dataset("iris").iloc[:, :4]
    for ddof in (0, 1):
        values = kh.PCA(scale=True, ddof=ddof).fit(X).explained_variance_
        assert values[0] == pytest.approx(2.9185, abs=5e-5)
        assert values.sum() == pytest.approx(4)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
def test_signs_do_not_depend_on_solver_storage_or_call(solver, storage):
    pca = kh.PCA(svd_solver=solver)
    for scores in (pca.fit_transform(storage(A)), pca.transform(storage(A))):
        assert_allclose(scores[:, 0], [-2.4412, -1.8600, 1.7437, 2.5574], atol=5e-5)


@pytest.mark.parametrize("solver", SOLVERS)
def test_tied_entries_give_the_first_the_positive_sign(solver):
    axes = kh.PCA(scale=True, svd_solver=solver).fit(A).components_
    assert_allclose(axes, np.array([[1, 1], [1, -1]]) / 2**0.5, atol=1e-9)


@pytest.mark.parametrize("count", [None, 5])
def test_reruns_are_identical(count):
    X = np.random.default_rng(0).standard_normal((600, 200))
    assert_array_equal(kh.PCA(count).fit_transform(X), kh.PCA(count).fit_transform(X))


def test_row_weights():
    pca = kh.PCA().fit(A, sample_weight=[2, 1, 1, 1])
    assert_allclose(pca.explained_variance_, [5.9487, 0.1513], atol=5e-5)


def test_loadings_are_scaled_axes():
    assert_allclose(kh.PCA().fit(A).loadings_[:, 0], [2.0479, 1.4628], atol=5e-5)


def test_without_centring_it_is_the_plain_svd():
    X = correlated(0, 30, 5)
    pca = kh.PCA(center=False).fit(X)
    assert_allclose(pca.singular_values_, np.linalg.svd(X, compute_uv=False))
    assert not pca.mean_.any()


@pytest.mark.parametrize("copies", [20, 40])
def test_lanczos_finds_more_copies_of_an_eigenvalue_than_a_block_holds(copies):
    rng = np.random.default_rng(0)
    left = np.linalg.qr(rng.standard_normal((500, 400)))[0]
    singular = np.r_[[3.0] * copies, np.linspace(2.5, 0.1, 400 - copies)]
    pca = kh.PCA(copies + 3, center=False, svd_solver="lanczos").fit(left * singular)
    assert_allclose(pca.singular_values_, singular[: copies + 3], rtol=1e-7)


def test_a_solver_that_stops_short_gives_the_error_it_reached():
    X = np.random.default_rng(0).standard_normal((40, 6))
    X = np.linalg.qr(X - X.mean(axis=0))[0] * [1, 0.9999, 0.5, 0.4, 0.3, 0.2]
    with pytest.warns(AccuracyWarning, match=r"power solver reached a relative error of \d"):
        pca = kh.PCA(1, svd_solver="power").fit(X)
    assert abs(pca.explained_variance_[0] / variances(X)[0] - 1) <= 10 * pca.fit_info_.error


def test_auto_moves_to_a_safer_route_and_says_why():
    X = correlated(0, 500, 6) * [1, 1, 1, 3e-5, 1e-8, 1e-13]
    pca = kh.PCA().fit(X)
    assert pca.fit_info_.solver == "full"
    assert "covariance_eigh in float64 could only bound its error" in pca.fit_info_.reason
    assert kh.PCA(1).fit(X).fit_info_.solver == "covariance_eigh"


@pytest.mark.parametrize(("smallest", "precision"), [(0.3, "float32"), (1e-3, "float64")])
@pytest.mark.usefixtures("either_way")
def test_single_precision_products_are_kept_only_where_they_are_enough(
    smallest, precision, arithmetic
):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.standard_normal((80, 80)))[0]
    X = (rng.standard_normal((50_000, 80)) * np.geomspace(1, smallest, 80) @ axes + 5).astype("f")
    for data in (X, iter([X[:4000], X[4000:]])):
        pca = kh.PCA(79).fit(data)
        assert_allclose(pca.explained_variance_, variances(X)[:79], rtol=1e-3)
    assert kh.PCA(79).fit(X).fit_info_.precision == arithmetic(precision)


@pytest.mark.parametrize("columns", [3, 8, 70])
def test_repeated_values_whose_roundings_add_up(columns):
    rng = np.random.default_rng(0)
    step = np.sort(rng.random((300_000 // columns, 1)) < 0.3, axis=0) * rng.uniform(1, 9, columns)
    X = (step + 0.1 * np.round(rng.standard_normal(step.shape))).astype("f")
    assert_allclose(kh.PCA(3).fit(X).explained_variance_, variances(X)[:3], rtol=1e-3)


@pytest.mark.parametrize("shape", [(30_000, 400), (300, 8000), (1500, 1100)])
@pytest.mark.parametrize("order", "CF")
def test_matrices_large_enough_for_threads_and_tiles(shape, order):
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape) + rng.standard_normal((shape[0], 4)) @ rng.random((4, shape[1]))
    X = np.asarray(X + 0.5, order=order)
    pca, Z = kh.PCA(4).fit(X), X - X.mean(axis=0)
    truth = np.linalg.eigvalsh(Z.T @ Z if shape[0] > shape[1] else Z @ Z.T)[::-1] / (len(X) - 1)
    assert_allclose(pca.explained_variance_, truth[:4], rtol=1e-6)
    assert_allclose(pca.transform(X).var(axis=0, ddof=1), truth[:4], rtol=1e-6)


@pytest.mark.parametrize("solver", ["auto", "covariance_eigh", "gram", "lanczos"])
def test_axes_at_the_noise_floor_stay_orthonormal_beside_constant_columns(solver):
    X = np.random.default_rng(0).standard_normal((60, 12))
    X = (np.outer(X[:, 0], X[0]) * 1e8 + X * 1e-3).astype("f")
    X[:, [2, 7]], X[:, 8:] = 1, X[:, [0]]
    axes = kh.PCA(svd_solver=solver).fit(X).components_
    assert_allclose(axes @ axes.T, np.eye(12), atol=1e-6)


@pytest.mark.usefixtures("without_kernels")
def test_single_precision_is_verified_where_its_bound_is_too_cautious():
    X = correlated(0, 5000, 200, np.float32).round(1)
    pca = kh.PCA(40).fit(X)
    assert (pca.fit_info_.precision, pca.fit_info_.passes) == ("float32", 2)
    assert np.abs(pca.explained_variance_ / variances(X)[:40] - 1).max() <= pca.fit_info_.error


@pytest.mark.parametrize(
    ("shape", "decay", "scale", "precision"),
    [
        ((32_000, 100), 0.5, False, "float32"),
        ((32_000, 100), 3, False, "float64"),
        ((32_000, 100), 3, True, "float32"),
        ((100, 32_000), 3, False, "float64"),
    ],
)
@pytest.mark.usefixtures("either_way")
def test_a_steep_spectrum_is_not_first_tried_in_single_precision(
    shape, decay, scale, precision, arithmetic
):
    sizes = np.arange(1.0, 101) ** -decay
    X = np.random.default_rng(0).standard_normal((32_000, 100)) * sizes + 0.1
    X = X if scale else X @ np.linalg.qr(X[:100])[0]
    X = (X if X.shape == shape else X.T).astype("f")
    pca = kh.PCA(20, scale=scale).fit(X)
    assert pca.fit_info_.precision == arithmetic(precision)
    assert "could only bound" not in pca.fit_info_.reason
    truth = variances(X / X.std(axis=0, ddof=1, dtype=float) if scale else X)
    assert_allclose(pca.explained_variance_, truth[:20], rtol=1e-3)


def test_lanczos_is_verified_before_it_starts_again_in_double_precision():
    X = np.random.default_rng(0).standard_normal((400, 400)) * np.arange(1, 401) ** -1.5
    pca = kh.PCA(20, svd_solver="lanczos").fit(X := X.astype("f"))
    assert pca.fit_info_.passes <= 10  # Solving twice takes 14.
    assert np.abs(pca.explained_variance_ / variances(X)[:20] - 1).max() <= pca.fit_info_.error


def test_lanczos_gives_way_on_a_flat_spectrum():
    X = np.eye(1200, 1500) * np.cos(np.linspace(0, 1, 1500))
    pca = kh.PCA(3).fit(X)
    assert "lanczos in float64 could only bound" in pca.fit_info_.reason
    assert_allclose(pca.explained_variance_, variances(X)[:3])


@pytest.mark.parametrize("stored", ["f8", "f4", "f2", "u1"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("n", "offset"), [(900, 3), (9000, 3), (9000, 200)])
def test_scores_whether_or_not_the_mean_can_wait(stored, order, n, offset):
    X = np.clip(offset + correlated(0, n, 70) / 8, 0, 255).astype(stored, order=order)
    pca = kh.PCA(0.9)
    scores, centred = pca.fit_transform(X), X.astype(float) - X.mean(axis=0, dtype=float)
    centred -= centred.mean(axis=0)  # NumPy sums down a column one term at a time.
    values = np.linalg.svd(centred, compute_uv=False) ** 2
    assert pca.n_components_ == np.count_nonzero(np.cumsum(values) <= 0.9 * values.sum()) + 1
    error = np.abs(scores - centred @ pca.components_.T).max() / centred.std()
    assert error < (1e-11 if scores.dtype == float else 2e-5)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("k", [3, 0.9, None])
@pytest.mark.parametrize("kind", ["f8", "f4", "u1", "c16", "sparse"])
@pytest.mark.parametrize(
    "options", [{}, {"scale": True, "whiten": True}, {"center": False}, {"svd_solver": "gram"}]
)
def test_a_wide_fit_gives_the_scores_that_transform_would(k, kind, options):
    X = np.random.default_rng(0).poisson(np.linspace(0.5, 9, 700), (25, 700))
    X[:, 3] = 2
    X = sparse.csr_array(X * 1.0) if kind == "sparse" else X.astype(kind)
    X = X * np.exp(1j * np.arange(25))[:, None] if kind == "c16" else X
    scores = (model := kh.PCA(k, **options)).fit_transform(X)
    expected = model.transform(X)
    assert scores.dtype == expected.dtype
    assert_allclose(scores, expected, 0, (1e-5 if kind == "f4" else 1e-11) * abs(expected).max())


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8"])
@pytest.mark.parametrize("seed", range(8))
def test_a_wide_fit_with_repeated_rows_gives_its_scores_the_signs_of_its_axes(dtype, seed):
    rng = np.random.default_rng(seed)
    X = (np.eye(60)[rng.integers(9, size=12)] * 10 ** rng.uniform(0, 2, 60)).astype(dtype)
    scores = (model := kh.PCA()).fit_transform(X)
    assert_allclose(scores, model.transform(X), 0, 1e-5 * abs(scores).max())
