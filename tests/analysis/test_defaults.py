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
    counted = kh.analyze(table.assign(step=range(7, 57)))
    assert '"step" seems to hold a running count' in notes(counted)
    assert '"Assault" dominates' in notes(kh.analyze(table, kh.PCA(2)))
    assert "dominates" not in notes(kh.analyze(dataset("iris"), kh.PCA(2)))


def test_repeated_labels_are_numbered(table):
    table.loc[[1, 2], "state"] = ["Alabama", None]
    assert list(kh.analyze(table).rows.cos2.index[:3]) == ["Alabama", "Alabama (2)", "row 3"]


@pytest.mark.parametrize("share", [0.02, 0.03])
def test_weights_that_are_shares(table, share):
    assert_allclose(
        kh.analyze(table, weights=np.full(50, share)).rows.coordinates,
        kh.analyze(table).rows.coordinates,
    )


def test_weights_are_matched_by_label(table):
    weights = pd.Series(np.arange(1, 51), table["state"])
    expected = kh.analyze(table, weights=weights.to_numpy(), weight_kind="repeats").eigenvalues
    found = kh.analyze(table, weights=weights[::-1], weight_kind="repeats")
    assert_allclose(found.eigenvalues, expected)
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


def test_a_mask_picks_rows_and_columns(table):
    is_urban = table["UrbanPop"] > 80
    result = kh.analyze(table.drop(columns="state"), supplementary_rows=is_urban)
    assert list(result.supplementary_rows.coordinates.index) == list(table.index[is_urban])
    numbers = table.drop(columns="state").to_numpy()
    assert kh.analyze(numbers, exclude=np.arange(4) == 3).active_columns == (0, 1, 2)
    assert "Supplementary rows" not in notes(kh.analyze(table, supplementary_rows=[False] * 50))
    with pytest.raises(DataError, match="has 50 rows, and the mask of true and false has 2"):
        kh.analyze(numbers, supplementary_rows=[True, False])
    with pytest.raises(DataError, match="is not the name of a row"):
        kh.analyze(numbers, supplementary_rows=[[1, 2]])


def test_rows_are_found_by_date_and_by_a_number_that_repeats(table):
    daily = table.set_axis(pd.date_range("2020-01-01", periods=50))
    rows = kh.analyze(daily, supplementary_rows="2020-01-03").supplementary_rows
    assert list(rows.coordinates.index) == [daily.index[2]]
    stacked = table.drop(columns="state").set_axis([*range(49), 0])
    assert list(kh.analyze(stacked, supplementary_rows=7).supplementary_rows.cos2.index) == ["7"]


def test_a_sorted_table_is_not_paired_with_unsorted_values(table):
    numbers = table.drop(columns="state")
    y = numbers @ np.arange(4.0)
    for X, given in ((numbers.sort_values("Rape"), y), (numbers, y.sort_values())):
        with pytest.raises(DataError, match="y have the same row numbers in different orders"):
            kh.PCR(4).fit(X, given)
        with pytest.raises(DataError, match="y have the same row numbers"):
            kh.analyze(X, kh.PCR(4), y=given)
        with pytest.raises(DataError, match="weights have the same row numbers"):
            kh.analyze(X, weights=given)
        assert_allclose(kh.PCR(4).fit(X, given.loc[X.index]).coef_, np.arange(4), atol=1e-9)


def test_values_follow_identifiers_that_are_also_row_numbers(table):
    numbers = table.drop(columns="state").set_axis(range(1, 51))
    ids = pd.Index(range(50, 0, -1), name="id")
    y = (numbers @ np.arange(4.0)).set_axis(ids)
    result = kh.analyze(numbers.assign(id=ids), kh.PCR(4), y=y, labels="id")
    assert_allclose(result.model.coef_, np.arange(4), atol=1e-9)


def test_columns_may_be_named_as_pandas_gives_them(table):
    assert kh.analyze(table, kh.PCR(1), y=table.columns[1:3]).active_columns == ("UrbanPop", "Rape")
    years = table.drop(columns="state").set_axis([2001, 2002, 2003, 2004], axis=1)
    assert kh.analyze(years, weights=years.columns[0]).active_columns == (2002, 2003, 2004)


def test_a_column_of_lists_is_set_aside(table):
    result = kh.analyze(table.assign(tags=[["a", "b"]] * 50))
    assert 'Set aside as lists or records: "tags"' in notes(result)


@pytest.mark.filterwarnings("error::FutureWarning")
def test_a_dask_frame_with_text(table):
    dd = pytest.importorskip("dask.dataframe")
    result = kh.analyze(dd.from_pandas(table, npartitions=3))
    assert_allclose(result.rows.coordinates.loc[table["state"]], kh.analyze(table).rows.coordinates)
    assert "Keeping 2 components, more than the 1 recommended" in notes(result)
