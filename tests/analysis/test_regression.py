import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, LeaveOneOut
from truth import RCase, dataset, low_rank

import karhunen as kh
from karhunen.errors import DataError, ParameterError


@pytest.mark.parametrize("name", ["pcr", "pcr_scaled"])
def test_matches_r(name):
    r = RCase(name)
    y, k, scale = r.table[r.params["response"]], r.params["k"], r.params["scale"]
    models = [kh.PCR(count, scale=scale).fit(r.X, y) for count in range(k + 1)]
    units = r.X.std().to_numpy() if scale else 1  # pls gives them for the scaled columns.
    r.check(
        coefficients=np.transpose([model.coef_ * units for model in models[1:]]),
        intercepts=[model.intercept_ for model in models[1:]],
        x_variance_percent=100 * models[-1].pca_.explained_variance_ratio_,
        rmsep_training=[np.sqrt(np.mean((model.predict(r.X) - y) ** 2)) for model in models],
        rmsep_loo=kh.PCR(scale=scale, cv=LeaveOneOut()).fit(r.X, y).cv_errors_[: k + 1],
    )


def test_several_responses_with_all_components_are_least_squares():
    rng = np.random.default_rng(0)
    X, Y, weights = rng.normal(5, 2, (50, 4)), rng.normal(size=(50, 2)), rng.integers(1, 4, 50)
    pcr = kh.PCR(None, scale=True).fit(X, Y, sample_weight=weights)
    design = np.repeat(np.c_[np.ones(50), X], weights, axis=0)
    expected = np.linalg.lstsq(design, np.repeat(Y, weights, axis=0))[0]
    assert_allclose(np.c_[pcr.intercept_, pcr.coef_], expected.T)
    assert_allclose(pcr.predict(X), X @ pcr.coef_.T + pcr.intercept_)


def test_a_duplicated_column_shares_its_coefficient():
    x = np.random.default_rng(0).normal(size=20)
    assert_allclose(kh.PCR(None).fit(np.c_[x, x], 2 * x).coef_, [1, 1])


def test_cross_validation_takes_one_decomposition_a_fold(monkeypatch):
    X, signal = low_rank(0, 100, 30, 3, 0.01)
    y = signal[:, 0] + np.random.default_rng(0).normal(0, 0.3, 100)
    fits, fit = [], kh.PCA.fit
    monkeypatch.setattr(
        kh.PCA, "fit", lambda *given, **named: fits.append(1) or fit(*given, **named)
    )
    assert 3 <= kh.PCR(cv=5).fit(X, y).n_components_ <= 6
    assert len(fits) == 5 + 1


def test_analysis_with_blanks_and_rows_to_predict():
    air = dataset("airquality")
    with pytest.raises(DataError, match='Row "5", response "Ozone"'):
        kh.analyze(air, kh.PCR(), y="Ozone")
    unknown = air.index[air["Ozone"].isna()]
    result = kh.analyze(air, kh.PCR(5, scale=True), y="Ozone", supplementary_rows=unknown)
    assert list(result.tables["new_row_predictions"].index) == list(unknown)
    assert 0.55 < result.tables["fit"].loc["Ozone", "r2"] < 0.65


def test_a_response_that_no_component_predicts(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(40, 6))).assign(group=["a", "b"] * 20, y=rng.random(40))
    result = kh.analyze(table, kh.PCR(), y="y", supplementary=5)
    assert result.model.n_components_ == 0
    assert_allclose(result.tables["predictions"], table["y"].mean())
    assert "chose 0 components" in kh.report(result, tmp_path / "r.html").read_text("utf-8")


def test_a_splitter_that_needs_groups():
    X, groups = np.random.default_rng(0).normal(size=(30, 3)), np.arange(30) % 3
    y, splitter = X @ [1, 2, 3], GroupKFold(3)
    with pytest.raises(ParameterError, match="groups to fit"):
        kh.PCR(cv=splitter).fit(X, y)
    assert_allclose(kh.PCR(cv=list(splitter.split(X, y, groups))).fit(X, y).coef_, [1, 2, 3])


def test_single_precision_stays_single():
    X = low_rank(0, 30, 4, 2, 0.1)[0].astype("f")
    assert kh.PCR(2).fit(X, X[:, 0]).predict(X).dtype == np.float32
