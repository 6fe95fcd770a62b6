"""What `analyze` decides by itself, and how it says so."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from truth import DATA, correlated, dataset, low_rank

import karhunen as kh
from karhunen.errors import AccuracyWarning, DataError, ParameterError


@pytest.fixture
def table():
    return dataset("usarrests").reset_index(names="state")


def notes(result):
    return "\n".join(result.notes)


@pytest.mark.parametrize("name", ["lab_sheet", "lab_sheet_semicolons", "lab_sheet_korean"])
def test_the_lab_sheet(name):
    sheet = kh.read_table(DATA / f"{name}.csv")
    result = kh.analyze(sheet)
    assert (result.n_rows, result.active_columns) == (178, tuple(sheet.columns[2:]))
    assert list(result.tables["groups"]) == [sheet.columns[1]]
    assert len(result.tables["estimated_cells"]) == 12
    assert result.model.n_components_ == result.statistics["recommended_components"] == 3
    worst = result.tables["outliers"].iloc[0]
    assert (worst.name, worst["column"], worst["value"]) == ("S020", sheet.columns[6], 1260)
    assert 90 < worst["predicted"] < 130
    assert_allclose(
        result.eigenvalues, kh.analyze(kh.read_table(DATA / "lab_sheet.csv")).eigenvalues
    )


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_each_kind_of_column_gets_its_role(table, convert):
    messy = table.assign(
        day=pd.date_range("2020-01-01", periods=50),
        batch=0.1,
        unused=np.nan,
        region=["north", "south"] * 25,
        coastal=np.arange(50) < 20,
        remark=[f"remark {i}" for i in range(50)],
    )
    messy.loc[3, table.columns[1:]] = np.nan
    result = kh.analyze(convert(messy))
    assert list(result.rows.coordinates.index) == list(table["state"].drop(3))
    assert list(result.tables["groups"]) == ["region", "coastal"]
    assert_allclose(result.eigenvalues, kh.analyze(table.drop(3)).eigenvalues)
    for said in (
        'times: "day"',
        'constant: "batch"',
        'empty: "unused"',
        '"remark"',
        'empty: "Arkansas"',
        "standardised",
    ):
        assert said in notes(result)


def test_a_counter_and_a_dominant_column_are_pointed_out(table):
    assert "counter" not in notes(kh.analyze(table))
    assert '"run" looks like a row counter' in notes(kh.analyze(table.assign(run=range(7, 57))))
    assert '"Assault" dominates' in notes(kh.analyze(table, kh.PCA(2)))
    assert "dominates" not in notes(kh.analyze(dataset("iris"), kh.PCA(2)))


def test_repeated_labels_are_numbered(table):
    table.loc[[1, 2], "state"] = ["Alabama", None]
    assert list(kh.analyze(table).rows.cos2.index[:3]) == ["Alabama", "Alabama (2)", "row 3"]


def test_weights_that_are_shares(table):
    assert_allclose(
        kh.analyze(table, weights=np.full(50, 0.02)).rows.coordinates,
        kh.analyze(table).rows.coordinates,
    )


def test_weights_are_matched_by_label(table):
    weights = pd.Series(np.arange(1, 51), table["state"])
    expected = kh.analyze(table, weights=weights.to_numpy()).eigenvalues
    assert_allclose(kh.analyze(table, weights=weights[::-1]).eigenvalues, expected)
    with pytest.raises(DataError, match='lacks "Alabama"'):
        kh.analyze(table, weights=weights[1:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"supplementary": "murdr"}, 'no column "murdr". Did you mean "Murder"'),
        ({"supplementary_rows": ["Texs"]}, 'no row "Texs". Did you mean "Texas"'),
        ({"weights": "state"}, "weight of row 0"),
        ({"exclude": "Rape", "supplementary": "Rape"}, "as excluded and as supplementary"),
        ({"exclude": ["Murder", "Assault", "UrbanPop", "Rape"]}, "no numeric column"),
        ({"columns": ["state", "Rape"]}, '"Alabama" is not a number'),
        ({"y": "Rape"}, "takes no y"),
        ({"model": "pca"}, "one of karhunen's estimators"),
    ],
)
def test_mistakes(table, options, message):
    with pytest.raises((DataError, ParameterError), match=message):
        kh.analyze(table, **options)


def test_one_bad_cell_does_not_turn_numbers_into_categories(table):
    table["Rape"] = table["Rape"].astype(object).mask(table.index == 9, "approx 2.4")
    with pytest.raises(DataError, match=r'Row 9, column "Rape": "approx 2.4" is not a number'):
        kh.analyze(table)


@pytest.mark.parametrize("shape", [(2, 2), (3, 1), (3, 40), (12, 400)])
def test_small_and_wide_tables(shape):
    result = kh.analyze(correlated(0, *shape))
    assert result.eigenvalues["eigenvalue"].sum() == pytest.approx(shape[1])


def test_a_warning_stays_with_the_result():
    with pytest.warns(AccuracyWarning):
        result = kh.analyze(correlated(0, 50, 4) * [1, 1, 1, 1e-9], kh.PCA(svd_solver="gram"))
    assert "relative error" in notes(result)


def test_relations_are_written_in_the_datas_units():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(50, 10, (200, 4)), columns=["celsius", "fat", "protein", "other"])
    X["fahrenheit"] = 1.8 * X["celsius"] + 32
    X["total"] = X["fat"] + X["protein"] + rng.normal(0, 0.1, 200)
    X.iloc[5, 1] = np.nan
    relations = kh.analyze(X).tables["relations"]
    assert list(relations.index) == ["fahrenheit", "total"]
    assert relations.loc["fahrenheit", "equation"] == "fahrenheit = 1.8 × celsius + 32"
    assert "other" not in relations.loc["total", "equation"]
    assert list(relations["residual_sd"]) == pytest.approx([0, 0.1], rel=0.15)
    assert kh.analyze(X.iloc[:, :4]).tables["relations"].empty


def test_the_subset_takes_one_variable_from_each_block():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.standard_normal((300, 3)), [5, 3, 2], axis=1) + rng.normal(0, 0.2, (300, 10))
    subset = kh.analyze(X).tables["variable_subset"]
    assert list(np.digitize(subset.index[:3], [5, 8])) == [0, 1, 2]
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    left = np.linalg.lstsq(Z[:, subset.index[:3]], Z)[1].sum() / Z.size
    assert subset["cumulative"].iloc[2] == pytest.approx(1 - left)


@pytest.mark.parametrize("factor", [3, 10, 1000])
def test_a_slip_is_blamed_on_its_cell(factor):
    X, signal = low_rank(0, 150, 12, 2, 0.05)
    X, signal = X + 10, signal + 10
    X[40, 7] *= factor
    X[40, 2] = np.nan
    worst = kh.analyze(X).tables["outliers"].iloc[0]
    assert (worst.name, worst["column"]) == (40, 7)
    assert worst["predicted"] == pytest.approx(signal[40, 7], abs=0.2)


def test_clean_tables_seldom_have_outliers():
    tables = (low_rank(seed, 100, 10, 3, 0.5)[0] for seed in range(40))
    assert sum(len(kh.analyze(X, kh.PCA(3)).tables["outliers"]) > 0 for X in tables) <= 5
