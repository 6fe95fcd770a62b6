import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits
from sklearn.decomposition import KernelPCA as Peer
from truth import A, RCase, correlated, dataset

import karhunen as kh
from karhunen._models.nonlinear.kernel import feature_axes, kernel_pca
from karhunen.errors import AccuracyWarning, DataError, LimitError, ParameterError

X = correlated(0, 120, 4)
LONG = correlated(1, 700, 5)
"""Long enough for several tiles and for Lanczos."""


def gaussian(a, b, gamma=0.1):
    return np.exp(-gamma * cdist(a, b, "sqeuclidean"))


def centred_values(K):
    return np.linalg.eigvalsh(K - K.mean(0) - K.mean(1)[:, None] + K.mean())[::-1]


def test_kernlab():
    case = RCase("kernel_pca")
    new, old = case.X.loc[case.params["new_rows"]], case.X.drop(case.params["new_rows"])
    model, n = kh.KernelPCA(5, gamma=0.2), len(old)
    scores = model.fit_transform(old)
    case.check(
        eigenvalues=model.eigenvalues_ / n,
        scores=scores * n**0.5,
        new_scores=model.transform(new.iloc[:, ::-1]) * n**0.5,
    )


@pytest.mark.parametrize("kernel", ["rbf", "poly", "cosine", "linear"])
@pytest.mark.parametrize("rows", [X, LONG], ids=["direct", "lanczos"])
def test_scikit_learn_gives_the_same_scores_and_signs(kernel, rows):
    ours, theirs = (each(3, kernel=kernel, gamma=0.1) for each in (kh.KernelPCA, Peer))
    np.testing.assert_allclose(ours.fit_transform(rows), theirs.fit_transform(rows), atol=1e-6)
    np.testing.assert_allclose(ours.eigenvalues_, theirs.eigenvalues_, 1e-10)
    np.testing.assert_allclose(
        ours.transform(rows[:9] + 1), theirs.transform(rows[:9] + 1), 0, 1e-6
    )


def test_the_laplacian_kernel():
    expected = centred_values(np.exp(-0.1 * cdist(LONG, LONG, "cityblock")))[:4]
    found = kh.KernelPCA(4, kernel="laplacian", gamma=0.1).fit(LONG).eigenvalues_
    np.testing.assert_allclose(found, expected, 1e-10)


def test_a_zero_eigenvalue_gives_zeros():
    model, rows = kh.KernelPCA(2, kernel="linear"), [[1, 1], [0, 0]]
    for scores in (model.fit_transform(rows), model.transform(rows)):
        np.testing.assert_allclose(scores, [[0.5**0.5, 0], [-(0.5**0.5), 0]])
    assert not kh.KernelPCA(2).fit_transform(np.full((5, 2), 0.1)).any()


@pytest.mark.parametrize("kernel", ["sigmoid", "precomputed", lambda x, y: np.tanh(x @ y)])
def test_an_indefinite_kernel_is_named(kernel):
    x = np.array([[1.0], [2], [3]])
    model = kh.KernelPCA(3, kernel=kernel, gamma=1, coef0=0)
    with pytest.warns(AccuracyWarning, match="eigenvalue -0.134"):
        scores = model.fit_transform(np.tanh(x @ x.T) if kernel == "precomputed" else x)
    assert np.isfinite(scores).all()
    np.testing.assert_allclose(model.explained_variance_ratio_, [1, 0, 0])


def test_a_large_indefinite_kernel_is_named_too():
    values = centred_values(np.tanh(0.3 * LONG @ LONG.T + 1))
    with pytest.warns(AccuracyWarning, match=f"eigenvalue {values[-1]:.3g},"):
        model = kh.KernelPCA(6, kernel="sigmoid", gamma=0.3).fit(LONG)
    np.testing.assert_allclose(model.eigenvalues_, values[:6], 1e-10)


def test_precomputed_and_callable_kernels():
    expected = kh.KernelPCA(3, gamma=0.1).fit(LONG).transform(X @ np.eye(4, 5))
    model = kh.KernelPCA(3, kernel="precomputed").fit(K := gaussian(LONG, LONG))
    np.testing.assert_allclose(model.transform(gaussian(X @ np.eye(4, 5), LONG)), expected, 0, 1e-7)
    np.testing.assert_array_equal(K, gaussian(LONG, LONG))
    model = kh.KernelPCA(2, kernel=lambda x, y: x @ y)
    np.testing.assert_allclose(model.fit_transform(A)[:, 0], [-2.4412, -1.86, 1.7437, 2.5574], 1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear"])
@pytest.mark.parametrize("n_landmarks", [None, 30])
def test_a_large_mean_cancels_nothing(kernel, n_landmarks):
    rows, model = np.round(X * 64) / 64, kh.KernelPCA(3, kernel=kernel, n_landmarks=n_landmarks)
    np.testing.assert_allclose(model.fit_transform(rows + 1e9), model.fit_transform(rows), 0, 1e-8)


def test_distant_clusters_and_wide_kernels_keep_their_digits():
    rows = np.r_[X[:60], X[60:] + 1e8]
    found = kh.KernelPCA(5, gamma=0.1).fit(rows).eigenvalues_
    np.testing.assert_allclose(found, centred_values(gaussian(rows, rows))[:5], 1e-7)
    wide = kh.KernelPCA(3, gamma=1e-14).fit(X).explained_variance_ / 2e-14
    np.testing.assert_allclose(wide, kh.PCA(3).fit(X).explained_variance_, 1e-9)


@pytest.mark.parametrize(("gamma", "tolerance"), [(0.1, 1e-5), (1e-4, 2e-7)])
def test_float32_is_stored_as_such_only_where_that_is_exact_enough(gamma, tolerance):
    rows, model = (LONG + 1e4).astype(np.float32), kh.KernelPCA(8, gamma=gamma)
    expected, values = model.fit_transform(rows.astype(float)), model.eigenvalues_
    for scores in (model.fit_transform(rows), model.transform(rows)):
        assert scores.dtype == np.float32
        assert np.all(np.abs(scores - expected) <= 1e-4 * np.abs(expected).max(axis=0))
    np.testing.assert_allclose(model.eigenvalues_, values, tolerance)


def test_repeated_eigenvalues_are_all_found():
    model = kh.KernelPCA(20, gamma=1e9).fit(LONG)
    np.testing.assert_allclose(model.eigenvalues_, 1, 1e-9)


def test_the_default_bandwidth_follows_the_unit():
    assert 1 / kh.KernelPCA(1).fit(X[:11]).gamma_ == pytest.approx(np.median(pdist(X[:11])) ** 2)
    for kernel in ("rbf", "laplacian", "poly"):
        model = kh.KernelPCA(2, kernel=kernel)
        np.testing.assert_allclose(model.fit_transform(X * 1e6), model.fit_transform(X), 1e-7)


@pytest.mark.parametrize("n_landmarks", [None, 200])
def test_a_share_keeps_just_enough(n_landmarks):
    model = kh.KernelPCA(0.9, gamma=0.1, n_landmarks=n_landmarks).fit(LONG)
    shares = np.cumsum(values := centred_values(gaussian(LONG, LONG))) / values.sum()
    fewest = np.sum(shares <= 0.9) + 1  # No other subspace holds as much as the exact one.
    assert model.n_components_ >= fewest if n_landmarks else model.n_components_ == fewest
    assert model.explained_variance_ratio_[:-1].sum() <= 0.9 < model.explained_variance_ratio_.sum()
    assert kh.KernelPCA(kernel="linear", n_landmarks=n_landmarks).fit(LONG).n_components_ == 5


@pytest.mark.parametrize(("kernel", "n_landmarks"), [("rbf", None), ("poly", 100)])
def test_weights_are_repeats(kernel, n_landmarks):
    weights = np.random.default_rng(0).integers(4, size=len(LONG))
    model = kh.KernelPCA(3, kernel=kernel, gamma=0.1, scale=True, n_landmarks=n_landmarks)
    weighted = model.fit_transform(LONG, sample_weight=weights)
    repeated = model.fit(LONG.repeat(weights, axis=0)).transform(LONG)
    np.testing.assert_allclose(np.abs(weighted), np.abs(repeated), atol=1e-6)


def test_landmarks_fall_short_by_no_more_than_they_say():
    exact = kh.KernelPCA(5).fit(LONG)
    for m in (15, 200):
        model = kh.KernelPCA(5, n_landmarks=m)
        scores = model.fit_transform(LONG)
        np.testing.assert_allclose(scores.T @ scores, np.diag(model.eigenvalues_), atol=1e-6)
        assert (model.eigenvalues_ <= exact.eigenvalues_).all()
        lost = exact.explained_variance_ratio_.sum() - model.explained_variance_ratio_.sum()
        assert lost <= 1 - model.landmark_coverage_
    assert model.landmark_coverage_ > 0.99
    np.testing.assert_allclose(np.abs(scores), np.abs(exact.transform(LONG)), atol=0.02)


def test_landmarks_give_one_answer_in_any_storage(tmp_path):
    da = pytest.importorskip("dask.array")
    model = kh.KernelPCA(3, n_landmarks=40, scale=True)
    expected = model.fit_transform(LONG)
    np.save(tmp_path / "rows.npy", LONG)
    for rows in (sparse.csr_array(LONG), kh.scan(tmp_path / "rows.npy"), da.from_array(LONG, 200)):
        np.testing.assert_allclose(np.asarray(model.fit_transform(rows)), expected, atol=1e-8)


@pytest.mark.parametrize("options", [{}, {"n_landmarks": 200}, {"kernel": "poly"}])
def test_preimages_denoise_better_than_pca(options):
    digits = load_digits().data / 16
    clean = digits[500:560]
    noisy = clean + np.random.default_rng(0).normal(0, 0.25, clean.shape)
    ours, linear = (
        np.mean((model.fit(digits[:500]).inverse_transform(model.transform(noisy)) - clean) ** 2)
        for model in (kh.KernelPCA(60, **options), kh.PCA(16))
    )
    assert ours < 0.95 * linear < 0.25**2 / 2


def test_preimages_are_exact_where_they_exist():
    for model in (kh.KernelPCA(kernel="linear", scale=True), kh.KernelPCA(gamma=1)):
        np.testing.assert_allclose(model.inverse_transform(model.fit_transform(X)), X, atol=1e-6)


def test_loops_that_stop_short_say_so(monkeypatch):
    monkeypatch.setattr(kernel_pca, "_MAX_STEPS", 1)
    model = kh.KernelPCA(2).fit(X)
    with pytest.warns(AccuracyWarning, match=r"pre-images did not converge.* \de-0\d"):
        model.inverse_transform(model.transform(X))
    monkeypatch.setattr(feature_axes, "_MAX_PASSES", 2)
    with pytest.warns(AccuracyWarning, match="did not converge in 2 passes"):
        model.fit(LONG)
    with pytest.warns(AccuracyWarning, match="rounding"):
        kh.KernelPCA(2, kernel="cosine").fit(X + 1e9)
    with pytest.warns(AccuracyWarning, match="landmarks span only"):
        kh.KernelPCA(0.99, n_landmarks=5).fit(X)


def test_what_cannot_fit_is_refused_at_once():
    rows = np.broadcast_to(np.nan, (3_000_000, 2))  # Reading a cell would raise another error.
    with pytest.raises(LimitError, match=r"3,000,000 rows needs about .* TB.*n_landmarks"):
        kh.KernelPCA(2).fit(rows)
    with pytest.raises(LimitError, match="Lower n_landmarks"):
        kh.KernelPCA(2, n_landmarks=2_000_000).fit(rows)


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({"kernel": "gauss"}, X, "one of 'rbf'"),
        ({"gamma": 0}, X, "above 0"),
        ({"n_components": 1.5}, X, "a share below 1"),
        ({"n_components": 5, "n_landmarks": 5}, X, "Raise n_landmarks"),
        ({"kernel": "precomputed"}, X, "120 x 4"),
        ({"kernel": "precomputed", "scale": True}, X, "neither scale"),
        ({"kernel": "precomputed"}, np.eye(300) + np.eye(300, k=299), "rows 0 and 299"),
        ({"kernel": lambda x, y: x[0] * y[1]}, A, "not symmetric"),
        ({"kernel": "poly", "degree": 400, "gamma": 9}, X, "NaN or infinite"),
        ({}, X * 1e200, "out of range"),
        ({}, X[:1], "1 sample"),
        ({}, X * 1j, "Complex"),
        ({}, pd.DataFrame({"a": [1, np.nan]}, ["p", "q"]), 'Row "q", column "a".*Drop the row, or'),
    ],
)
def test_bad_input(options, rows, message):
    with pytest.raises((DataError, ParameterError), match=message):
        kh.KernelPCA(**options).fit(rows)


def test_bad_scores_and_weights():
    with pytest.raises(DataError, match="3 columns, and the model has 2"):
        kh.KernelPCA(2).fit(X).inverse_transform(X[:, :3])
    with pytest.raises(ParameterError, match="no rows to go back to"):
        kh.KernelPCA(2, kernel="precomputed").fit(X @ X.T).inverse_transform(X[:, :2])
    with pytest.raises(DataError, match="weights sum to 1"):
        kh.KernelPCA(2).fit(A, sample_weight=[0.25] * 4)


def test_a_linear_kernel_gives_the_tables_of_pca():
    table, roles = dataset("usarrests"), {"supplementary_rows": ["Texas"]}
    ours = kh.analyze(table, kh.KernelPCA(2, kernel="linear", scale=True), **roles)
    theirs = kh.analyze(table, kh.PCA(2, scale=True), **roles)
    names = "components row_cos2 row_contributions supplementary_row_cos2 column_correlations"
    for name in names.split():
        pd.testing.assert_frame_equal(ours.tables[name].abs(), theirs.tables[name].abs())


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "cosine"])
def test_all_components_represent_every_row_wholly(kernel):
    result = kh.analyze(X[:20], kh.KernelPCA(kernel=kernel))
    np.testing.assert_allclose(result.rows.cos2.sum(axis=1), 1, 1e-8)
