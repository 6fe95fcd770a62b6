import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from truth import RCase

import karhunen as kh
from karhunen._cli.main import main
from karhunen.errors import DataError, KarhunenWarning

CASE = RCase("famd")
WINE, NUMBERS, CATEGORIES = CASE.X, CASE.params["quantitative"], CASE.params["qualitative"]


def test_every_value_of_factominer():
    result = kh.analyze(WINE, kh.FAMD(5))
    CASE.check(
        eigenvalues=result.model.eigenvalues_,
        percent=100 * result.model.explained_variance_ratio_,
        link=result.tables["links"],
        row_coord=result.rows.coordinates,
        row_cos2=result.rows.cos2,
        row_contrib=100 * result.rows.contributions,
        var_coord=result.columns.coordinates,
        var_contrib=100 * result.columns.contributions,
        category_coord=result.categories.coordinates,
        category_contrib=100 * result.categories.contributions,
        category_vtest=result.categories.v_test,
    )
    assert_allclose(result.tables["variable_contributions"] * CASE["eigenvalues"], CASE["link"])


def test_it_is_a_pca_of_numbers_and_an_mca_of_categories():
    pca = kh.analyze(WINE[NUMBERS], kh.PCA(3, scale=True, ddof=0))
    famd = kh.analyze(WINE[NUMBERS], kh.FAMD(3))
    for name in ("eigenvalues", "row_coordinates", "row_cos2", "column_cos2", "column_p_value"):
        assert_allclose(famd.tables[name], pca.tables[name])
    famd = kh.analyze(WINE[CATEGORIES], kh.FAMD())
    assert_allclose(famd.model.eigenvalues_, 2 * kh.MCA().fit(WINE[CATEGORIES]).eigenvalues_)


def test_units_offsets_and_constants_do_not_matter():
    table = WINE.assign(Plante=WINE["Plante"] * 1e200, Acidity=WINE["Acidity"] + 1e6, same=0.1)
    assert_allclose(kh.FAMD().fit_transform(table), kh.FAMD().fit_transform(WINE), atol=1e-7)


def test_supplementary_copies_fall_on_their_originals():
    table = WINE.assign(soil=WINE["Soil"], acid=WINE["Acidity"])
    table.loc["extra"] = table.iloc[3]
    result = kh.analyze(
        table, kh.FAMD(), supplementary=["soil", "acid"], supplementary_rows="extra"
    )
    found = result.categories.coordinates
    assert_allclose(found.loc["soil=Env1"], found.loc["Soil=Env1"])
    assert_allclose(result.categories.cos2.sum(axis=1), 1)
    placed = result.supplementary_columns.coordinates.loc["acid"]
    assert_allclose(placed, result.columns.correlations.loc["Acidity"])
    assert_allclose(result.supplementary_rows.coordinates.iloc[0], result.rows.coordinates.iloc[3])


def test_weights_are_repeats():
    weights = np.arange(21) % 3 + 1
    got = kh.FAMD().fit(WINE, sample_weight=weights).transform(WINE)
    assert_allclose(got, kh.FAMD().fit(WINE.iloc[np.repeat(range(21), weights)]).transform(WINE))


def test_blank_numbers_are_estimated_from_the_categories_too():
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=150)
    truth = pd.DataFrame({"kind": np.array(list("abc"))[kind], "noise": rng.normal(size=150)})
    truth["size"] = 10.0 * kind + rng.normal(size=150)
    table = truth.assign(size=truth["size"].where(truth.index >= 15))
    with pytest.raises(DataError, match=r'Row 0, column "size": .*missing="impute"'):
        kh.FAMD().fit(table)
    result = kh.analyze(table, kh.FAMD())
    error = result.tables["estimated_cells"]["estimate"] - truth["size"][:15]
    assert np.sqrt(np.mean(error**2)) < truth["size"].std() / 2
    assert result.model.total_inertia_ == pytest.approx(4)
    assert_allclose(result.model.transform(table), kh.FAMD(missing="impute").fit_transform(table))
    for k in (1, None):
        complete = kh.FAMD(k, missing="impute").fit(truth)
        first, expected = (complete.transform(each[:15])[:, 0] for each in (table, truth))
        assert np.abs(first - expected).max() < 0.6


def test_an_unseen_level_stands_at_its_variables_average():
    model, rows = kh.FAMD(3).fit(WINE), WINE.iloc[[0] * 21]
    expected = model.transform(rows.assign(Soil=WINE["Soil"].to_numpy())).mean(axis=0)
    with pytest.warns(KarhunenWarning, match='"Soil=clay"'):
        assert_allclose(model.transform(rows[:1].assign(Soil="clay"))[0], expected)


@pytest.mark.parametrize(
    ("column", "words"),
    [
        ([*map(str, range(20)), "n.d."], '"n.d." is not a number'),
        (pd.date_range("2020-01-01", periods=21), '"x" holds dates'),
        (np.nan, '"x" has only blanks'),
        (np.inf, 'column "x": the cell is infinite'),
        (1j, "Complex"),
    ],
)
def test_bad_columns(column, words):
    with pytest.raises(DataError, match=words):
        kh.FAMD(missing="impute").fit(WINE.assign(x=column))


def test_a_row_counter_is_set_aside():
    notes = kh.analyze(WINE.assign(no=range(21)), kh.FAMD(2)).notes
    assert any('Set aside as identifiers: "no"' in note for note in notes)


def test_codes_are_categories_when_named(tmp_path, capsys):
    coded = WINE.assign(**{name: pd.factorize(WINE[name])[0] for name in CATEGORIES})
    CASE.check(eigenvalues=kh.FAMD(5, categorical=CATEGORIES).fit(coded).eigenvalues_)
    with pytest.raises(DataError, match='Did you mean "Soil"'):
        kh.FAMD(categorical="soil").fit(coded)
    coded.to_csv(path := tmp_path / "wine.csv")
    assert main(["famd", str(path), "--categorical", "Label,Soil", "--json"]) == 0
    CASE.check(eigenvalues=json.loads(capsys.readouterr().out)["eigenvalues"][:5])
