import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from truth import RCase, assert_same_model, correlated, dataset, low_rank, needs_long_doubles

import karhunen as kh
from karhunen.errors import DataError


def hide(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


@pytest.mark.parametrize("options", [{"n_components": 1}, {"n_components": 1, "scale": True}, {}])
def test_a_blank_on_a_line(options):
    X = np.array([[1, 2], [2, 4], [3, np.nan], [4, 8]])
    assert kh.PCA(missing="impute", **options).fit(X).impute(X)[2, 1] == pytest.approx(6, abs=1e-4)


@pytest.mark.parametrize("count", [4, 8, None, 0.9])
@pytest.mark.parametrize("shape", [(300, 30), (40, 150)])
def test_hidden_cells_are_recovered_to_near_the_noise(count, shape):
    X, _ = low_rank(0, *shape, 4, 0.2)
    blanked = hide(X, 0.25)
    pca = kh.PCA(count, missing="impute")
    scores = pca.fit_transform(blanked)
    filled, blank = pca.impute(blanked), np.isnan(blanked)
    assert_array_equal(filled[~blank], X[~blank])
    assert np.sqrt(np.mean((filled - X)[blank] ** 2)) < 0.26
    assert_allclose(scores.var(axis=0, ddof=1), pca.explained_variance_, rtol=1e-4, atol=1e-6)


def test_the_estimates_are_the_fixed_point_of_regularised_iterative_pca():
    X = hide(low_rank(1, 80, 7, 2, 0.5)[0] * np.arange(1, 8), 0.15)
    blank, filled = np.isnan(X), np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    for _ in range(500):
        mean, sd = filled.mean(axis=0), filled.std(axis=0, ddof=1)
        u, s, vt = np.linalg.svd((filled - mean) / sd, full_matrices=False)
        noise = np.mean(s[2:] ** 2) * 79 / 77
        filled[blank] = (u[:, :2] * (s[:2] - noise / s[:2]) @ vt[:2] * sd + mean)[blank]
    assert_allclose(kh.PCA(2, scale=True, missing="impute").fit(X).impute(X), filled, atol=1e-4)


def test_a_new_rows_blanks_get_their_conditional_mean():
    X = correlated(0, 200, 6)
    pca, covariance = kh.PCA().fit(X), np.cov(X.T)
    for known in ([0, 1, 2, 3, 4], [2]):
        row = np.full((1, 6), np.nan)
        row[0, known] = X[0, known]
        slopes = np.linalg.solve(covariance[np.ix_(known, known)], covariance[known])
        expected = pca.mean_ + (X[0] - pca.mean_)[known] @ slopes
        assert_allclose(pca.impute(row)[0], expected, atol=0.02)


@pytest.mark.parametrize("solver", ["auto", "nipals"])
def test_weights_are_repeats(solver):
    X, repeats = hide(correlated(0, 40, 6), 0.1), np.arange(40) % 3
    pca = kh.PCA(2, missing="impute", scale=True, svd_solver=solver)
    expected = kh.PCA(**pca.get_params()).fit(np.repeat(X, repeats, axis=0))
    assert_same_model(pca.fit(X, sample_weight=repeats), expected, 1e-4)


def test_other_types_and_storages():
    X = hide(correlated(0, 60, 5), 0.1)
    expected = kh.PCA(2, missing="impute").fit_transform(X)
    assert_allclose(
        kh.PCA(2, missing="impute").fit_transform(sparse.csr_array(X)), expected, atol=1e-9
    )
    single = kh.PCA(2, missing="impute").fit_transform(X.astype("f"))
    assert single.dtype == np.float32
    assert_allclose(single, expected, atol=2e-3)
    turned = kh.PCA(2, missing="impute").fit(X * 1j).impute(X * 1j)
    assert_allclose(turned / 1j, kh.PCA(2, missing="impute").fit(X).impute(X), atol=1e-4)


def test_a_frame_comes_back_with_only_its_blanks_changed():
    air = dataset("airquality").assign(site="New York")
    filled = kh.PCA(2, scale=True, missing="impute").fit(air.iloc[:, :4]).impute(air.iloc[:, ::-1])
    assert not filled.isna().any(axis=None)
    pd.testing.assert_frame_equal(filled.mask(air.isna()), air.iloc[:, ::-1])


def test_textbook_nipals_matches_ade4():
    r = RCase("nipals_regression")
    pca = kh.PCA(3, scale=True, ddof=0, svd_solver="nipals", reorthogonalize=False).fit(r.X)
    n = len(r.X)  # ade4 scales by n, and divides the eigenvalues by n - 1.
    r.check(eigenvalues=pca.explained_variance_ * n / (n - 1))
    r.check(loadings=pca.components_.T, scores=pca.transform(r.X))


def test_nipals_stays_orthogonal_despite_blanks():
    X, _ = low_rank(0, 200, 20, 3, 0.05)
    blanked = hide(X, 0.1)
    pca = kh.PCA(3, svd_solver="nipals").fit(blanked)
    assert_allclose(pca.components_ @ pca.components_.T, np.eye(3), atol=1e-12)
    assert_allclose(pca.explained_variance_, kh.PCA(3).fit(X).explained_variance_, rtol=0.15)
    assert np.std(pca.impute(blanked) - X) < 0.15
    assert "skipped by NIPALS" in " ".join(kh.analyze(blanked, pca).notes)
    with pytest.raises(DataError, match="NaN"):
        pca.set_params(missing="raise").fit(blanked)


@pytest.mark.parametrize("solver", ["auto", "nipals"])
def test_empty_rows_and_columns_are_named(solver):
    X, pca = dataset("usarrests").astype(float), kh.PCA(2, missing="impute", svd_solver=solver)
    with pytest.raises(DataError, match='Column "Rape": every cell is missing'):
        pca.fit(X.assign(Rape=np.nan))
    pca.fit(X)
    X.loc["Utah"] = np.nan
    for method in (pca.fit, pca.transform, pca.impute):
        with pytest.raises(DataError, match='Row "Utah": every cell is missing'):
            method(X)


def test_infinity_is_not_a_blank():
    with pytest.raises(DataError, match=r"Row 2, column 0.*infinite"):
        kh.PCA(1, missing="impute").fit([[np.nan, 1], [1, 2], [np.inf, 3]])


@needs_long_doubles
@pytest.mark.parametrize(
    "how", [{"missing": "impute"}, {"missing": "mean"}, {"missing": "impute", "whiten": True}]
)
def test_long_integers_keep_their_digits_beside_a_blank(how):
    X = pd.DataFrame(correlated(0, 30, 4), columns=list("abcd"))
    X = X.assign(a=X["a"].mask(X.index == 2), tick=(10 * X["b"]).round().astype("int64"))
    far = X.assign(tick=X["tick"] + 17 * 10**17)
    model = kh.PCA(2, scale=True, **how)
    np.testing.assert_allclose(model.fit_transform(far), model.fit_transform(X), atol=1e-9)
    with pytest.raises(DataError, match="last digits"):
        kh.RobustPCA(2, missing="impute").fit(far)


def test_one_extreme_row_does_not_carry_the_estimates_away():
    rng = np.random.default_rng(0)
    size, sleep = np.r_[60, rng.lognormal(-0.5, 0.6, 79)], rng.normal(size=80)
    cycle = np.log(size) + rng.normal(0, 0.5, 80)
    table = pd.DataFrame(np.c_[size, rng.normal(size, 0.2), cycle, sleep, rng.normal(sleep, 0.3)])
    table.iloc[::2, 2] = np.nan
    estimates = kh.analyze(table).tables["estimated_cells"]["estimate"]
    assert estimates.max() < 1.5 * table[2].max()


def test_rows_that_are_mostly_blank_are_named():
    table = pd.DataFrame(correlated(0, 40, 8))
    table.iloc[[3, 17], 2:] = np.nan
    table.iloc[5, :3] = np.nan
    said = "2 rows are mostly blank, and so placed mostly by estimates: 3 and 17."
    assert kh.analyze(table).notes.count(said) == 1
