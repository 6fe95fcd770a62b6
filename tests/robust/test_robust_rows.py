import numpy as np
import pandas as pd
import pytest
from scipy.linalg import subspace_angles
from truth import DATA, RCase, assert_same_model, correlated

import karhunen as kh
from karhunen.errors import AccuracyWarning, DataError, LimitError, ParameterError

both = pytest.mark.parametrize("kind", [kh.RobustPCA, kh.WeightedPCA])
DAMAGE = {
    "shifted": lambda X, off, rng: X + 20 * off[0],
    "one point": lambda X, off, rng: 12 * off[0] + 0 * X,
    "three clusters": lambda X, off, rng: X + 20 * off[np.arange(len(X)) % 3],
    "scattered": lambda X, off, rng: rng.normal(0, 15, X.shape),
    "wild": lambda X, off, rng: X * 1e200,
}


def planted(seed, n, p, damage="shifted", share=0.2):
    """Return rows near a plane of three axes, the axes, and how many first rows are outliers."""
    rng, m = np.random.default_rng(seed), int(share * n)
    axes = np.linalg.qr(rng.standard_normal((p, 6)))[0].T
    X = rng.standard_normal((n, 3)) * [8, 6, 4] @ axes[:3] + rng.normal(0, 0.05, (n, p))
    X[:m] = DAMAGE[damage](X[:m], axes[3:], rng)
    return X, axes[:3], m


def degrees(model, axes):
    return np.degrees(subspace_angles(model.components_.T.astype(float), axes.T).max())


@both
@pytest.mark.parametrize("name", ["robpca_mcd", "robpca_projection"])
def test_the_outliers_are_rrcovs(kind, name):
    case = RCase(name)
    for seed in range(3):
        model = kind(2, random_state=seed).fit(case.X)
        flagged = set(case.X.index[model.outliers_])
        assert flagged >= set(case["clear_outliers"])
        assert not flagged & set(case["clear_inliers"])
        if kind is kh.RobustPCA:
            case.check(
                center=model.mean_,
                score_cutoff=model.score_cutoff_,
                orthogonal_cutoff=model.orthogonal_cutoff_,
                score_distance=model.score_distances_,
                orthogonal_distance=model.orthogonal_distances_,
            )


@both
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("shape", [(150, 10), (50, 200)])
def test_a_fifth_of_outliers_leaves_the_plane_in_place(kind, damage, shape):
    X, axes, m = planted(1, *shape, damage)
    model = kind(3).fit(X)
    assert degrees(model, axes) < 5
    assert damage == "wild" or degrees(kh.PCA(3).fit(X), axes) > 20
    assert model.outliers_[:m].all()
    assert model.outliers_[m:].mean() < 0.15
    assert not model.weights_[:m].any()


@both
def test_normal_data_gets_its_variances_and_the_stated_false_alarms(kind):
    X = planted(2, 6000, 8, share=0)[0]
    model = kind(3).fit(X)
    np.testing.assert_allclose(
        model.explained_variance_, kh.PCA(3).fit(X).explained_variance_, 0.03
    )
    assert np.mean(model.score_distances_ > model.score_cutoff_) == pytest.approx(0.025, abs=0.007)
    assert model.outliers_.mean() == pytest.approx(0.05, abs=0.012)


def test_half_support_withstands_two_fifths():
    X, axes, m = planted(3, 200, 10, share=0.4)
    model = kh.RobustPCA(3, support_fraction=0.5).fit(X)
    assert degrees(model, axes) < 1
    assert model.outliers_[:m].all()


def test_full_support_is_pca():
    X = correlated(0, 40, 5)
    assert_same_model(kh.RobustPCA(2, support_fraction=1).fit(X), kh.PCA(2).fit(X))


def test_new_rows_get_their_kind():
    X, axes, _ = planted(4, 200, 8)
    off = np.linalg.svd(axes)[2][-1]
    model = kh.RobustPCA(3).fit(X)
    new = model.mean_ + np.array([0 * off, 40 * model.components_[0], off, 40 * axes[0] + off])
    kinds = ["regular", "good leverage", "orthogonal", "bad leverage"]
    assert model.check(new)["kind"].tolist() == kinds
    assert np.array_equal(model.check(X)["outlier"], model.outliers_)


@both
def test_units_and_offsets_do_not_matter(kind):
    X, units = planted(5, 100, 6)[0], 10.0 ** np.arange(-6, 12, 3)
    for scale, other in ((True, (X + 1e4) * units), (False, X * 1e-100)):
        first, second = (kind(3, scale=scale).fit(each) for each in (X, other))
        np.testing.assert_allclose(second.weights_, first.weights_, atol=1e-6)
        np.testing.assert_allclose(second.components_, first.components_, atol=1e-6)


@both
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("k", [1, 2, 4])
def test_an_exact_fit_flags_just_the_rows_off_it(kind, dtype, k):
    X = np.outer(np.linspace(-1, 1, 60), [1, 2, 3, 0]) + 5
    X[:10] += np.random.default_rng(6).normal(0, 0.1, (10, 4))
    model = kind(k).fit(X.astype(dtype))
    assert np.flatnonzero(model.outliers_).tolist() == list(range(10))
    assert model.components_.dtype == dtype


@both
@pytest.mark.parametrize("scale", [False, True])
def test_repeated_rows_and_constant_columns(kind, scale):
    X = np.ones((40, 3))
    assert not kind(scale=scale).fit(X).outliers_.any()
    X[:5, :2] = correlated(7, 5, 2)
    assert np.flatnonzero(kind(1, scale=scale).fit(X).outliers_).tolist() == list(range(5))


@both
def test_blanks_are_estimated_from_the_regular_rows(kind):
    X, axes, m = planted(8, 150, 10)
    X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
    model = kind(3, missing="impute").fit(X)
    assert degrees(model, axes) < 1
    assert model.outliers_[:m].all()
    assert model.outliers_[m:].mean() < 0.15


def test_the_number_of_components_is_that_of_the_regular_rows():
    X = planted(9, 200, 40)[0]
    assert [kh.RobustPCA(k).fit(X).n_components_ for k in (None, 0.99)] == [3, 3]


def test_the_weights_are_graded_and_give_the_model():
    X = correlated(10, 300, 5)
    model = kh.WeightedPCA(2).fit(X)
    assert np.sum((model.weights_ > 0) & (model.weights_ < 1)) > 10
    weighted = kh.PCA(2).fit(X, sample_weight=model.weights_)
    np.testing.assert_allclose(model.components_, weighted.components_, atol=1e-10)
    with pytest.warns(AccuracyWarning, match=r"still changed by \d.* after 1 iteration,"):
        kh.WeightedPCA(2, max_iter=1).fit(X)


@pytest.mark.parametrize("scale", [False, True])
def test_the_weights_settle_where_there_is_no_structure(scale):
    rng = np.random.default_rng(11)
    for X in (rng.standard_cauchy((40, 20)), rng.random((40, 4)) < 0.2):
        model = kh.WeightedPCA(1, scale=scale).fit(X)
        assert model.n_iter_ < 300
        assert model.weights_.sum() > 15


@both
def test_the_slip_in_the_lab_sheet_is_named(kind):
    result = kh.analyze(kh.read_table(DATA / "lab_sheet.csv"), kind(scale=True))
    worst = result.tables["outliers"].iloc[0]
    assert (worst.name, worst["value"]) == ("S020", 1260)
    assert 85 < worst["predicted"] < 135
    assert len(result.tables["outliers"]) == result.model.outliers_.sum()
    assert len(result.tables["estimated_cells"]) == 12


def test_a_group_of_nothing_but_outliers_can_be_reported(tmp_path):
    X, _, m = planted(12, 60, 6)
    table = pd.DataFrame(X).add_prefix("x").assign(batch=["bad"] * m + ["a", "b"] * 24)
    result = kh.analyze(table, kh.RobustPCA(3), supplementary_rows=[0, 59])
    assert result.tables["new_row_diagnostics"]["spe_alarm"].tolist() == [True, False]
    assert not result.rows.weights["weight"].iloc[: m - 1].any()
    assert "<figure" in kh.report(result, tmp_path / "report.html").read_text("utf-8")


@both
def test_bad_input_is_refused(kind, monkeypatch):
    X = pd.DataFrame(correlated(0, 20, 3), columns=list("abc"))
    gapped, model = X.assign(b=X["b"].where(X.index != 4)), kind(1).fit(X)
    for call, error, words in [
        (lambda: model.fit(gapped), DataError, 'Row 4, column "b".*missing="impute"'),
        (lambda: model.check(gapped), DataError, 'Row 4, column "b"'),
        (lambda: kind(missing="impute").fit(X.assign(c=np.nan)), DataError, '"c": every cell'),
        (lambda: model.fit(X * 1j), DataError, "Complex"),
        (lambda: kind(0).fit(X), ParameterError, "n_components=0"),
        (lambda: kind(4).fit(X), ParameterError, "at most 3"),
        (lambda: kind(support_fraction=0.4).fit(X), ParameterError, "0.5 to 1"),
    ]:
        with pytest.raises(error, match=words):
            call()
    monkeypatch.setenv("KARHUNEN_MEMORY_MB", "1")
    with pytest.raises(LimitError, match="sample of the rows"):
        model.fit(np.zeros((10_000, 10)))


@pytest.mark.parametrize("kind", [kh.RobustPCA, kh.WeightedPCA])
@pytest.mark.parametrize("scale", [False, True])
def test_good_new_rows_of_a_wide_table_pass(kind, scale):
    rates = []
    for rng in map(np.random.default_rng, range(5)):
        X = rng.normal(size=(230, 3)) @ rng.normal(size=(3, 300)) + rng.normal(size=(230, 300))
        model = kind(3, scale=scale).fit(X[:30])
        assert list(model.check(X[:30][::-1])["outlier"]) == list(model.outliers_[::-1])
        faulty = X[30:] + 1.5 * rng.normal(size=(200, 300))
        rates.append([model.check(rows)["outlier"].mean() for rows in (X[30:], faulty)])
    good, bad = np.mean(rates, axis=0)
    assert good < 0.08
    assert bad > 0.95
