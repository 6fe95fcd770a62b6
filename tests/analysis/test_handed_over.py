"""Scale scores, the adequacy of rotated components, oriented axes and quantile groups."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from truth import dataset

import karhunen as kh
from karhunen.errors import DataError, ParameterError

BFI = dataset("bfi").iloc[:, :25]
ARRESTS = dataset("usarrests")


def test_scale_scores_are_psychs_and_apply_repeats_them(run):
    """psych: scoreItems(list(A = c("-A1", "A2", "A3", "A4", "A5")), bfi)."""
    BFI.to_csv("t.csv")
    run("factor-analysis", "t.csv", "--labels", "id", "-k", 5, "--save", "m.npz", "--out", "out")
    result = kh.analyze(BFI, kh.FactorAnalysis(5, rotation="oblimin"))
    scales, scores = result.tables["reliability"], result.tables["scale_scores"]
    factor = scales.index[scales["items"] == "-A1, A2, A3, A4, A5"][0]
    assert_allclose(scores[factor][:3], [4.0, 4.2, 3.8])
    assert "turned as 7 - x" in result.methods
    new = BFI[:3].astype(float)
    new.iloc[1, :1], new.iloc[2, :3] = np.nan, np.nan
    new.to_csv("new.csv")
    table = pd.read_csv(io.StringIO(run("apply", "m.npz", "new.csv").out))
    assert_allclose(table[f"{factor}_scale"], [4, BFI.iloc[1, 1:5].mean(), np.nan])


def test_answers_in_words_are_turned_on_their_whole_scale():
    words = pd.CategoricalDtype(list("abcdefg"), ordered=True)
    table = BFI.iloc[:, :5].apply(lambda x: pd.Categorical.from_codes(x - 1, dtype=words))
    scores = kh.analyze(table, kh.FactorAnalysis(1)).tables["scale_scores"]
    assert scores.iloc[0, 0] == pytest.approx(4.2)


def test_a_rotated_pca_has_kmo_bartletts_test_and_reliability():
    """psych: KMO, cortest.bartlett and scoreItems."""
    result = kh.analyze(BFI, kh.PCA(5, scale=True, rotation="varimax"))
    assert result.statistics["kmo"] == pytest.approx(0.7858767023, 1e-9)
    assert result.tables["factor_tests"].iloc[0, 0] == pytest.approx(2176.089239, 1e-9)
    scales = result.tables["reliability"].set_index("items")
    assert scales.loc["-A1, A2, A3, A4, A5", "alpha"] == pytest.approx(0.7219613008, 1e-9)
    assert any("alpha of" in x and "for RC1" in x for x in result.findings)
    assert "kmo" not in kh.analyze(BFI, kh.PCA(5)).statistics


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("rotation", [None, "promax"])
def test_an_axis_rises_with_its_column(rotation, sign):
    table = ARRESTS.assign(Murder=sign * ARRESTS["Murder"])
    plain = kh.PCA(2, scale=True, rotation=rotation)
    model = kh.PCA(2, scale=True, rotation=rotation, orient={"PC1": "Murder", 2: "Rape"})
    scores, usual = model.fit_transform(table), plain.fit_transform(table)
    assert np.corrcoef(scores[:, 0], table["Murder"])[0, 1] > 0
    assert np.corrcoef(scores[:, 1], table["Rape"])[0, 1] > 0
    assert_allclose(abs(scores), abs(usual))
    assert_allclose(model.inverse_transform(scores), plain.inverse_transform(usual))
    streamed = kh.PCA(**model.get_params()).partial_fit(table[:20]).partial_fit(table[20:])
    assert_allclose(streamed.transform(table), scores, atol=1e-6)
    if rotation:
        assert_allclose(model.factor_correlation_, np.corrcoef(scores.T), atol=1e-9)


def test_a_wide_table_is_oriented_too():
    cells = np.random.default_rng(0).normal(size=(8, 60))
    for column in range(4):
        scores = kh.PCA(1, orient={"PC1": column}).fit_transform(cells)
        assert scores[:, 0] @ cells[:, column] > 0


@pytest.mark.parametrize(
    ("orient", "error", "words"),
    [
        ({"PC3": "Rape"}, ParameterError, "2 components"),
        ({"PC1": "rape"}, DataError, 'Did you mean "Rape"'),
        ({"PC1": "same"}, ParameterError, "unrelated"),
        ("Rape", ParameterError, "a column for each axis"),
    ],
)
def test_a_direction_that_cannot_be_had_is_refused(orient, error, words):
    with pytest.raises(error, match=words):
        kh.PCA(2, orient=orient).fit(ARRESTS.assign(same=1))


@pytest.mark.parametrize("flag", ["safety", "PC1=safety,pc2=UrbanPop"])
def test_a_wealth_index(flag, run):
    weights = np.random.default_rng(0).uniform(0.5, 2, 50)
    ARRESTS.assign(safety=-(ARRESTS["Assault"] ** 2.0), w=weights).to_csv("t.csv")
    flags = "--supplementary", "safety", "--weights", "w", "--orient", flag, "--quantiles", 5
    said = run("pca", "t.csv", *flags, "--bootstrap", 20, "--save", "m.npz", "--out", "o", "--json")
    groups = pd.read_csv("o/quantiles.csv", index_col=0)
    assert groups["PC1"].corr(ARRESTS["Assault"]) < -0.8
    cuts = np.quantile(groups["PC1"], np.arange(1, 5) / 5, weights=weights, method="inverted_cdf")
    assert groups["quantile"].tolist() == (1 + np.searchsorted(cuts, groups["PC1"])).tolist()
    assert "quantile_groups" in json.loads(said.out)["tables"]
    again = pd.read_csv(io.StringIO(run("apply", "m.npz", "t.csv").out), index_col=0)
    assert_allclose(again[["PC1", "quantile"]], groups)


def test_like_rows_stay_in_one_quantile():
    owns = np.random.default_rng(0).random((300, 1)) < [0.2, 0.3, 0.4]
    result = kh.analyze(pd.DataFrame(owns.astype(float)).add_prefix("a"), kh.PCA(1), quantiles=5)
    groups = result.tables["quantiles"]
    assert groups.groupby(owns.sum(axis=1))["quantile"].nunique().max() == 1
    assert any("uneven" in sentence for sentence in result.findings)
