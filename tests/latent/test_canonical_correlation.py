import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import linalg, stats
from truth import RCase

import karhunen as kh
from karhunen.errors import AccuracyWarning, DataError, ParameterError

CASE = RCase("cancor")
X, Y = (CASE.table[CASE.params[name]] for name in ("x_columns", "y_columns"))


def test_it_matches_cancor():
    model = kh.CanonicalCorrelation().fit(X, Y)
    CASE.check(
        correlations=model.correlations_,
        x_coefficients=model.x_coefficients_ / 7,
        y_coefficients=model.y_coefficients_ / 7,
    )


def test_variates_and_structure():
    model = kh.CanonicalCorrelation().fit(X, Y.iloc[::-1])
    u, v = model.transform(X.iloc[:, ::-1], Y.iloc[:, ::-1])
    between = np.diag(model.correlations_)
    expected = np.block([[np.eye(2), between], [between, np.eye(2)]])
    assert_allclose(np.cov(u.T, v.T), expected, atol=1e-12)
    assert_allclose(model.x_loadings_, np.corrcoef(X.T, u.T)[:2, 2:])
    assert_allclose(model.y_loadings_, np.corrcoef(Y.T, v.T)[:3, 3:])


def test_wilks_tests_and_redundancy():
    result = kh.analyze(X, kh.CanonicalCorrelation(), y=Y)
    tests, centred = result.tables["wilks_tests"], (Y - Y.mean()).to_numpy()
    design = np.c_[np.ones(50), X]
    errors = centred - design @ np.linalg.lstsq(design, centred)[0]
    wilks = np.linalg.det(errors.T @ errors) / np.linalg.det(centred.T @ centred)
    assert tests["wilks_lambda"].iloc[0] == pytest.approx(wilks)
    exact = stats.f.sf((wilks**-0.5 - 1) * 45 / 3, 6, 90)  # For two columns, Rao's F is exact.
    assert tests["p_value"].iloc[0] == pytest.approx(exact, rel=1e-9, abs=0)
    assert tests[["df", "residual_df"]].to_numpy().tolist() == [[6, 90], [2, 46]]
    explained = np.mean(1 - errors.var(axis=0) / centred.var(axis=0))
    assert result.tables["redundancy"]["y_by_other"].sum() == pytest.approx(explained)


def test_one_response_gives_the_test_of_a_correlation():
    result = kh.analyze(CASE.table, kh.CanonicalCorrelation(), columns="pop15", y="sr")
    expected = stats.pearsonr(X["pop15"], Y["sr"])
    assert result.model.correlations_[0] == pytest.approx(-expected.statistic)
    assert result.tables["wilks_tests"]["p_value"].item() == pytest.approx(expected.pvalue)


def test_a_ridge_on_wide_tables():
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((12, 30)) * np.arange(1, 31), rng.standard_normal((12, 20))
    with pytest.raises(DataError, match=r"singular.*regularization"):
        kh.CanonicalCorrelation().fit(a, b)
    result = kh.analyze(a, kh.CanonicalCorrelation(3, regularization=(0.5, 2)), y=b)
    R = np.corrcoef(a.T, b.T)
    across = R[:30, 30:] @ np.linalg.solve(R[30:, 30:] + 2 * np.eye(20), R[30:, :30])
    values, vectors = linalg.eigh(across, R[:30, :30] + 0.5 * np.eye(30))
    assert_allclose(result.model.correlations_**2, values[:-4:-1])
    ratios = result.tables["x_standardized"]["PC1"] / vectors[:, -1]
    assert_allclose(ratios, ratios[0])
    assert_allclose(result.rows.coordinates.std(), 1)
    assert "wilks_tests" not in result.tables


def test_nearly_dependent_columns_weights_and_units():
    expected = kh.CanonicalCorrelation().fit(X, Y).correlations_
    mixed = X.to_numpy() @ [[1, 1], [0, 1e-7]]
    assert_allclose(kh.CanonicalCorrelation().fit(mixed, Y * 1e200).correlations_, expected, 1e-6)
    counts = np.arange(50) % 3
    repeated = kh.CanonicalCorrelation().fit(*(x.to_numpy().repeat(counts, 0) for x in (X, Y)))
    weighted = kh.CanonicalCorrelation().fit(X + 1e7, Y, sample_weight=counts)
    assert_allclose(weighted.x_coefficients_, repeated.x_coefficients_, 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_dependent_column_is_named_and_changes_nothing(dtype):
    wider = Y.assign(total=Y["sr"] + Y["ddpi"]).astype(dtype)
    with pytest.warns(AccuracyWarning, match=r'of Y is singular.*"sr", "ddpi" and "total"'):
        model = kh.CanonicalCorrelation().fit(X, wider)
    assert_allclose(model.correlations_, CASE["correlations"], 1e-6)


def test_blanks_in_the_second_table():
    table = CASE.table.copy()
    table.loc["Chile", list(Y)] = table.loc["Japan", "sr"] = np.nan
    result = kh.analyze(table, kh.CanonicalCorrelation(), y=list(Y))
    assert list(result.supplementary_rows.coordinates.index) == ["Chile"]
    assert any("1 missing cell of y" in note for note in result.notes)
    filled = kh.PCA(scale=True, missing="impute").fit(known := table[list(Y)].drop("Chile"))
    expected = kh.CanonicalCorrelation().fit(X.drop("Chile"), filled.impute(known))
    assert_allclose(result.model.correlations_, expected.correlations_)


def test_the_figure_shows_one_pair():
    result = kh.analyze(X, kh.CanonicalCorrelation(), y=Y)
    ax = kh.plot.variates(result, 2, ax=Figure().add_subplot())
    assert ax.get_ylabel() == "CV2 of the second table"
    with pytest.raises(ParameterError, match="one pair"):
        kh.plot.variates(result, (1, 2))


def test_messages():
    with pytest.raises(ParameterError, match="2 independent columns"):
        kh.CanonicalCorrelation(3).fit(X, Y)
    with pytest.raises(ParameterError, match="one for X and one for Y"):
        kh.CanonicalCorrelation(regularization=[1]).fit(X, Y)
    with pytest.raises(DataError, match="too many for 5 rows"):
        kh.CanonicalCorrelation().fit(X[:5], Y[:5])
    with pytest.raises(DataError, match="No column of Y varies"):
        kh.CanonicalCorrelation().fit(X, np.full(50, 0.1))
    with pytest.raises(DataError, match=r'"Australia", column "pop15".*kh.analyze'):
        kh.CanonicalCorrelation().fit(X.mask(X == 29.35), Y)
    with pytest.raises(DataError, match="Y has 1 column"):
        kh.CanonicalCorrelation().fit(X, Y).transform(X, Y["sr"])
