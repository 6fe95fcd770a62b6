"""Held-out figures refit all that learnt from the rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.model_selection import KFold, PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import karhunen as kh
from karhunen.errors import ParameterError

pytestmark = pytest.mark.filterwarnings("ignore:.*far outside the calibration")
RNG = np.random.default_rng(0)
NOISE = pd.DataFrame(RNG.normal(size=(40, 600))).add_prefix("g")
CLASSES, Y = pd.Series(["a", "b"] * 20, name="y"), pd.Series(RNG.normal(size=40), name="y")


@pytest.mark.parametrize(
    "step", [SelectKBest(k=12), ColumnTransformer([("best", SelectKBest(k=12), list(NOISE))])]
)
def test_noise_is_classified_by_chance(step):
    result = kh.analyze(NOISE, make_pipeline(step, kh.LDA()), y=CLASSES)
    assert result.statistics["training_accuracy"] > 0.9
    folds = PredefinedSplit(np.arange(40) // 2 % 10)  # A tenth of each class.
    predicted = cross_val_predict(make_pipeline(step, kh.LDA()), NOISE, CLASSES, cv=folds)
    assert list(result.tables["row_classes"]["held_out"]) == list(predicted)
    assert result.statistics["held_out_accuracy"] == np.mean(predicted == CLASSES) < 0.75
    assert "wilks_tests" not in result.tables


@pytest.mark.parametrize("kind", [kh.PLS, kh.PCR])
def test_errors_are_those_of_scikit_learns_cross_validation(kind):
    steps, folds = (StandardScaler(), SelectKBest(f_regression, k=8)), KFold(5)
    curve = kh.analyze(NOISE, make_pipeline(*steps, kind(cv=folds)), y=Y).tables["cross_validation"]
    for k in (1, 4):
        predicted = cross_val_predict(make_pipeline(*steps, kind(k)), NOISE, Y, cv=folds)
        assert curve.loc[k, "y"] == pytest.approx(np.sqrt(np.mean((predicted - Y) ** 2)))


def test_steps_and_estimates_of_blanks_are_refitted_together():
    X, folds = NOISE.iloc[:, :20].mask(RNG.random((40, 20)) < 0.03), KFold(4)
    model = kh.PLS(cv=folds, missing="impute", preprocess=["top:5"])
    predicted = np.empty(40)
    for seen, held in folds.split(X):
        top = X.iloc[seen].std().nlargest(5).index.sort_values(key=X.columns.get_indexer)
        imputer = kh.PCA(missing="impute").fit(X[top].iloc[seen])
        rows = imputer.impute(X[top])
        predicted[held] = kh.PLS(2).fit(rows.iloc[seen], Y[seen]).predict(rows.iloc[held])
    expected = np.sqrt(np.mean((predicted - Y) ** 2))
    assert model.fit(X, Y).cv_errors_[2] == pytest.approx(expected, rel=1e-3)


@pytest.mark.filterwarnings("ignore:A column-vector y")
def test_a_step_that_sees_the_second_table_is_refused():
    pipeline = make_pipeline(SelectKBest(f_regression, k=5), kh.RDA(1))
    with pytest.raises(ParameterError, match="learns from y"):
        kh.analyze(NOISE, pipeline, y=Y)


def test_a_fitted_pipeline_reads_codes_as_the_analysis_did():
    X = NOISE.iloc[:, :5].mask(RNG.random((40, 5)) < 0.05, -999)
    result = kh.analyze(X, make_pipeline(StandardScaler(), kh.PCA(2)))
    np.testing.assert_allclose(result.model.transform(X), result.rows.coordinates, atol=1e-8)
