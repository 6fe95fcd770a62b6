import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from truth import RCase

import karhunen as kh
from karhunen._cli.main import main
from karhunen.errors import DataError, KarhunenWarning, ParameterError

CASE = RCase("mca")
TEA = CASE.X
FEW = TEA[["Tea", "How", "how", "where", "price"]]
BLANKED = FEW.mask(np.random.default_rng(0).random(FEW.shape) < 0.05)


def subset_ca(frame, passive):
    """Greenacre and Pardo's subset analysis of the indicator matrix, with its full margins."""
    P = pd.get_dummies(frame.fillna("(missing)"), prefix_sep="=") / frame.size
    expected = np.outer(P.sum(axis=1), P.sum(axis=0))
    S = ((P - expected) / np.sqrt(expected)).loc[:, [not passive(name) for name in P]]
    values = np.linalg.svd(S, compute_uv=False) ** 2
    return values[values > 1e-12], S


def test_every_value_of_factominer():
    result = kh.analyze(TEA, kh.MCA(5))
    corrected = result.tables["corrected_eigenvalues"]
    CASE.check(
        eigenvalues=result.eigenvalues["eigenvalue"],
        adjusted_eigenvalues=corrected["eigenvalue"],
        benzecri_percent=100 * corrected["benzecri"],
        greenacre_percent=100 * corrected["greenacre"],
        eta2=result.tables["eta2"],
        row_coord=result.rows.coordinates,
        row_cos2=result.rows.cos2,
        row_contrib=100 * result.rows.contributions,
        category_coord=result.categories.coordinates,
        category_cos2=result.categories.cos2,
        category_contrib=100 * result.categories.contributions,
        category_vtest=result.categories.v_test,
    )
    pd.testing.assert_frame_equal(result.columns.coordinates, result.categories.coordinates)
    CASE.check(eigenvalues=kh.MCA().fit(TEA).eigenvalues_, row_coord=kh.MCA(5).fit_transform(TEA))


@pytest.mark.parametrize("correction", ["benzecri", "greenacre"])
def test_corrections(correction):
    result, shares = (
        kh.analyze(TEA, kh.MCA(3, correction=correction)),
        CASE[f"{correction}_percent"],
    )
    assert_allclose(result.model.eigenvalues_, CASE["adjusted_eigenvalues"][:3])
    assert_allclose(result.model.explained_variance_ratio_, shares[:3] / 100)
    assert_allclose(result.eigenvalues["proportion"], shares / 100)
    assert_allclose(result.rows.coordinates, kh.MCA(3).fit_transform(TEA))
    assert kh.MCA(0.6, correction=correction).fit(TEA).n_components_ == 2


def test_greenacres_correction_of_two_variables_is_their_ca():
    mca = kh.MCA(2, correction="greenacre").fit(TEA[["where", "price"]])
    ca = kh.CA().fit(pd.crosstab(TEA["where"], TEA["price"]))
    assert_allclose(mca.eigenvalues_, ca.eigenvalues_)
    assert_allclose(mca.explained_variance_ratio_, ca.explained_variance_ratio_)


@pytest.mark.parametrize(
    ("options", "passive"),
    [
        ({}, lambda name: False),
        ({"missing": "skip"}, lambda name: "(missing)" in name),
        ({"missing": "skip", "min_frequency": 10}, None),
        ({"missing": "skip", "min_frequency": 10 / 300}, None),
    ],
)
def test_blanks_and_rare_levels(options, passive):
    counts = pd.get_dummies(BLANKED, prefix_sep="=").sum()
    values, S = subset_ca(BLANKED, passive or (lambda name: counts.get(name, 0) < 10))
    result = kh.analyze(BLANKED, kh.MCA(**options))
    assert_allclose(result.model.eigenvalues_, values)
    assert set(result.categories.contributions.index) == set(S)
    assert "Tea=(missing)" in result.categories.coordinates.index
    assert_allclose(result.rows.cos2.sum(axis=1), 1)
    assert f"{BLANKED.isna().sum().sum()} blank categories were" in " ".join(result.notes)
    burt, owners = (S.T @ S).to_numpy(), np.array([name.split("=")[0] for name in S])
    between = np.sum(burt[owners[:, None] != owners] ** 2) * 5 / 4
    corrected = result.tables["corrected_eigenvalues"]
    assert_allclose(corrected["greenacre"], corrected["eigenvalue"] / between)


def test_a_box_that_is_ticked_or_blank_is_analysed():
    table = FEW.assign(pub=TEA["pub"].where(TEA["pub"] == "pub"))
    expected = kh.MCA().fit(FEW.assign(pub=TEA["pub"])).eigenvalues_
    assert_allclose(kh.analyze(table, kh.MCA()).model.eigenvalues_, expected)


def test_supplementary_copies_fall_on_their_originals():
    table = FEW.assign(copy=FEW["Tea"], code=pd.factorize(FEW["how"])[0])
    table["age"] = kh.MCA(1).fit_transform(FEW)[:, 0]
    table.loc["extra"] = table.iloc[7]
    result = kh.analyze(
        table, kh.MCA(3), supplementary=["copy", "code"], supplementary_rows="extra"
    )
    for name in ("coordinates", "cos2", "v_test"):
        found = getattr(result.categories, name)
        assert_allclose(found.loc["copy=green"], found.loc["Tea=green"])
        assert_allclose(found.loc["code=0"], found.loc["how=tea bag"])
    assert_allclose(result.supplementary_rows.cos2.iloc[0], result.rows.cos2.iloc[7])
    assert_allclose(result.tables["links"].loc["age"], [1, 0, 0], atol=1e-12)
    assert result.categories.members.loc["copy=green", "role"] == "supplementary"
    groups = [line.split('"')[1] for line in result.findings if line.startswith("The groups")]
    assert sorted(groups) == ["code", "copy"]


def test_weights_are_repeats():
    weights = np.arange(300) % 3
    got = kh.analyze(BLANKED, kh.MCA(3), weights=weights)
    expected = kh.analyze(BLANKED.iloc[np.repeat(range(300), weights)], kh.MCA(3))
    for name in ("eigenvalues", "category_coordinates", "category_cos2", "category_v_test", "eta2"):
        assert_allclose(got.tables[name], expected.tables[name])


def test_the_type_of_the_cells_does_not_matter():
    codes = BLANKED.apply(lambda column: column.astype("category").cat.codes).where(BLANKED.notna())
    expected, model = kh.MCA(3).fit_transform(BLANKED), kh.MCA(3).fit(codes)
    for table in (codes, codes.astype("Int8"), codes.astype("category"), codes.to_numpy()):
        assert_allclose(kh.MCA(3).fit_transform(table), expected)
        assert_allclose(model.transform(table), expected)
    assert_allclose(kh.analyze(codes, kh.MCA(3)).rows.coordinates, expected)
    assert_allclose(model.transform(codes.iloc[:1, ::-1]), expected[:1])


@pytest.mark.parametrize(("cell", "name"), [("oolong", "oolong"), (None, r"\(missing\)")])
def test_an_unseen_level_is_named_and_stands_at_its_variables_average(cell, name):
    model, rows = kh.MCA(3).fit(FEW), FEW.iloc[[4] * 300]
    expected = model.transform(rows.assign(Tea=FEW["Tea"].to_numpy())).mean(axis=0)
    with pytest.warns(KarhunenWarning, match=f'"Tea={name}", in 1 cell from row "5"'):
        assert_allclose(model.transform(rows[:1].assign(Tea=cell))[0], expected)


def test_columns_that_are_not_categories():
    named = FEW.assign(who=[f"p{number}" for number in range(300)])
    with pytest.raises(DataError, match=r'"who" has 300 different values .* identifies rows'):
        kh.MCA().fit(named)
    with pytest.warns(KarhunenWarning, match='"who" has a different value in every row'):
        kh.MCA().fit(named[:10])
    with pytest.warns(KarhunenWarning, match='"size" looks like a measurement'):
        kh.MCA(2).fit(FEW.assign(size=np.arange(300) % 40 / 4))
    with pytest.raises(DataError, match="Complex"):
        kh.MCA().fit(FEW.assign(z=1j))
    assert kh.analyze(named.reset_index(drop=True), kh.MCA(2)).rows.coordinates.index[0] == "p0"


@pytest.mark.parametrize("slip", ["Green", "green.", " green", "ｇｒｅｅｎ"])
def test_levels_that_look_alike_are_named(slip):
    table = FEW.copy()
    table.iloc[0, 0] = slip
    note = next(x for x in kh.analyze(table, kh.MCA(2)).notes if "look alike" in x)
    assert '"green"' in note
    assert f'"{slip}"' in note


def test_a_rare_category_that_makes_an_axis_is_named():
    table = FEW.copy()
    table.iloc[:2, :3] = "refused"
    assert '"Tea=refused"' in next(x for x in kh.analyze(table, kh.MCA(2)).notes if "of Dim 1" in x)


@pytest.mark.parametrize(
    ("options", "table", "words"),
    [
        ({"correction": "burt"}, FEW, "correction='burt' is not valid"),
        ({"correction": "benzecri"}, FEW[["Tea"]], "needs two variables"),
        ({"missing": "drop"}, FEW, "missing='drop' is not valid"),
        ({"min_frequency": 2.5}, FEW, "min_frequency=2.5 is not valid"),
        ({"min_frequency": 299}, FEW, "leaves out every category"),
        ({"n_components": 15}, FEW, "at most 14"),
    ],
)
def test_bad_parameters(options, table, words):
    with pytest.raises(ParameterError, match=words):
        kh.MCA(**options).fit(table)


@pytest.mark.parametrize(
    ("table", "weights", "words"),
    [
        (iter([FEW]), None, "all its rows at once"),
        (FEW[:1], None, "needs at least 2"),
        (FEW, np.zeros(300), "Every sample_weight is zero"),
        (FEW.iloc[[0, 0, 0]], None, "No column varies"),
    ],
)
def test_nothing_to_analyse(table, weights, words):
    with pytest.raises(DataError, match=words):
        kh.MCA().fit(table, sample_weight=weights)


def test_the_command(tmp_path, capsys):
    BLANKED.to_csv(path := tmp_path / "tea.csv", index=False)
    assert main(["mca", str(path), "--missing", "skip", "--min-frequency", "5%", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    expected = kh.MCA(missing="skip", min_frequency=15).fit(BLANKED).eigenvalues_
    assert printed["n_components"] == 5
    assert_allclose(printed["eigenvalues"], expected)
