import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from truth import DATA, RCase, dataset

import karhunen as kh
from karhunen._cli.main import main
from karhunen.errors import AccuracyWarning, DataError, ParameterError

CASE = RCase("lda")
X, KINDS = CASE.X, CASE.table["type"]
IRIS = dataset("iris")


def test_it_matches_mass():
    result = kh.analyze(CASE.table, kh.LDA(), y="type")
    model = result.model
    CASE.check(
        priors=model.priors_,
        means=model.means_,
        svd=np.sqrt(result.eigenvalues["eigenvalue"] * (214 - 6) / 5),
        proportion_of_trace=model.explained_variance_ratio_,
        scaling=model.scalings_,
        scores=model.transform(X),
        posterior=model.predict_proba(X),
    )
    assert kh.LDA(1).fit(X, KINDS).predict(X.iloc[:, ::-1]).tolist() == CASE["predicted"].tolist()


def test_held_out_classes_are_those_of_refitting():
    table = CASE.table.groupby("type").head(7).drop(columns=["Ba", "Fe"])
    values, kinds = table.iloc[:, :-1].to_numpy(), table["type"].to_numpy()
    model = kh.LDA(priors=[1, 2, 3, 1, 2, 3])
    result = kh.analyze(table, model, y="type")
    expected = [
        model.fit(np.delete(values, i, 0), np.delete(kinds, i)).predict(values[[i]])[0]
        for i in range(len(values))
    ]
    assert result.rows.classes["held_out"].tolist() == expected
    assert result.statistics["held_out_accuracy"] < result.statistics["training_accuracy"]
    assert np.trace(result.tables["confusion"]) == np.sum(kinds == np.array(expected))


def test_one_column_gives_the_analysis_of_variance():
    tests = kh.analyze(CASE.table, kh.LDA(), y="type", columns="Fe").tables["wilks_tests"]
    expected = stats.f_oneway(*(part for _, part in X["Fe"].groupby(KINDS)))
    assert_allclose(tests[["f", "p_value"]].iloc[0], [expected.statistic, expected.pvalue])


def test_a_ridge_on_wide_data():
    rng = np.random.default_rng(0)
    kinds = np.arange(15) % 3
    wide = rng.standard_normal((15, 40)) * np.arange(1, 41) + kinds[:, None]
    with pytest.raises(DataError, match=r"singular, as 15 rows are too few.*regularization"):
        kh.LDA().fit(wide, kinds)
    model = kh.analyze(wide, kh.LDA(regularization=3), y=kinds).model
    within = np.cov((wide - model.means_[kinds]).T, ddof=3)
    within += 3 * np.diag(within.diagonal())
    new = rng.standard_normal((9, 40)) * 10
    logs = [stats.multivariate_normal.logpdf(new, mean, within) for mean in model.means_]
    assert_allclose(model.predict_proba(new), special.softmax(logs, axis=0).T)


def test_priors_move_only_the_predictions():
    equal, plain = kh.LDA(priors="equal").fit(X, KINDS), kh.LDA().fit(X, KINDS)
    odds = plain.predict_proba(X) / plain.priors_
    assert_allclose(equal.predict_proba(X), odds / odds.sum(axis=1, keepdims=True))
    assert_allclose(equal.scalings_, plain.scalings_)
    named = kh.LDA(priors=KINDS.value_counts().to_dict()).fit(X, KINDS)
    assert_allclose(named.priors_, plain.priors_)


def test_weights_offsets_and_units():
    counts = np.arange(214) % 3
    plain = kh.LDA().fit(X.to_numpy().repeat(counts, 0), KINDS.to_numpy().repeat(counts))
    result = kh.analyze(X + 1e7, kh.LDA(), y=KINDS, weights=counts)
    assert_allclose(result.model.scalings_, plain.scalings_, atol=1e-5)
    assert result.tables["confusion"].to_numpy().sum() == counts.sum()
    huge = kh.LDA().fit(X * 1e200, KINDS, sample_weight=counts)
    assert_allclose(huge.transform(X * 1e200), plain.transform(X), atol=1e-9)


def test_the_classes_colour_the_maps_and_rows_without_one_are_classified():
    table = IRIS.assign(half=["a", "b"] * 75)
    table.loc[["1", "150"], "Species"] = None
    table.loc["1", "Sepal.Width"] = np.nan
    result = kh.analyze(table, kh.LDA(), y="Species")
    assert list(result.tables["groups"]) == ["Species", "half"]
    assert list(result.tables["eta2"].index) == ["half"]
    assert result.tables["new_row_classes"]["predicted"].tolist() == ["setosa", "virginica"]
    assert "between the 3 classes" in result.findings[0]


def test_the_lab_sheet_with_its_blanks(capsys):
    assert main(["lda", str(DATA / "lab_sheet.csv"), "--y", "cultivar"]) == 0
    assert "left out of the fit" in capsys.readouterr().out


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_dependent_column_is_named_and_changes_nothing(dtype):
    wider = X.assign(both=X["Na"] + X["K"]).astype(dtype)
    with pytest.warns(AccuracyWarning, match=r'singular.*"Na", "K" and "both"'):
        model = kh.LDA().fit(wider, KINDS)
    assert_allclose(model.predict_proba(wider), CASE["posterior"], atol=1e-4)


CODES = pd.factorize(KINDS)[0]


@pytest.mark.parametrize(
    ("arguments", "data", "y", "message"),
    [
        ({}, X, KINDS.mask(KINDS.index == "7", "Winf"), 'class of one row.*"Winf", in row "7"'),
        ({}, X, KINDS.mask(KINDS.index == "7"), 'Row "7" has no class'),
        ({}, X, ["a"] * 214, "one class"),
        ({}, X, X["Na"], "continuous numbers"),
        ({}, X, X, "y has 9 columns"),
        ({}, X.assign(code=CODES / 10), KINDS, 'singular: "code" never varies'),
        ({}, X.assign(hid=X["K"] + CODES), KINDS, 'combination of "K" and "hid"'),
        ({}, X * 0, KINDS, "No column varies"),
        ({"n_components": 6}, X, KINDS, "have 5 axes"),
        ({"priors": {"Con": 1}}, X, KINDS, "a positive number for"),
    ],
)
def test_refusals(arguments, data, y, message):
    with pytest.raises((DataError, ParameterError), match=message):
        kh.LDA(**arguments).fit(data, y)
