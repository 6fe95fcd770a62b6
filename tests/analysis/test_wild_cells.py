"""A slipped decimal point is named in the sheet's own units, whatever the skew or the method."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sheets import measurements
from truth import dataset

import karhunen as kh
from karhunen._roles.wild_cells import wild_cells
from karhunen.errors import KarhunenWarning


def calibration():
    rng, grid = np.random.default_rng(3), np.arange(1100, 1300, 4)
    amounts = rng.uniform(0.5, 1.5, (80, 3))
    bands = np.exp(-(((grid - np.array([[1140], [1200], [1260]])) / 25) ** 2))
    table = pd.DataFrame(
        rng.normal(amounts @ bands, 0.002), [f"S{i}" for i in range(80)], grid.astype(str)
    )
    return table.assign(fat=rng.normal(40 * amounts[:, 0], 0.3).round(1))


@pytest.mark.parametrize("column", ["Mn", "Fe", "Al", "Mo", "N", "Baresoil"])
def test_a_tenfold_error_in_a_real_table(column):
    table = dataset("varechem").astype(float)
    table.loc[row := table[column].nlargest(3).index[-1], column] *= 10
    result = kh.analyze(table)
    assert result.tables["outliers"].loc[row, ["column", "value"]].tolist() == [
        column,
        table.loc[row, column],
    ]
    assert f'"{column}" reads {table.loc[row, column]:.7g}, far from' in " ".join(result.findings)


@pytest.mark.parametrize(
    "model",
    [
        kh.PCA(2, preprocess="log"),
        kh.PCA(2, preprocess="clr"),
        kh.FactorAnalysis(1),
        kh.KernelPCA(2),
    ],
)
def test_any_method_names_it_as_it_was_typed(model):
    table = measurements()
    table.loc[17, "mass"] = 753.0
    with warnings.catch_warnings(action="ignore"):
        result = kh.analyze(table, model)
    assert any(x.startswith('In row 17, "mass" reads 753, far from') for x in result.findings)
    if "outliers" in result.tables:
        assert result.tables["outliers"].loc[17, "value"] == 753


def test_errors_do_not_hide_each_other_and_honest_columns_have_none():
    rng = np.random.default_rng(0)
    values = np.c_[rng.normal(50, 2, (60, 200)), rng.poisson(0.1, 60) * 9, rng.integers(1, 6, 60)]
    rows, names = pd.RangeIndex(60), pd.RangeIndex(202)
    assert wild_cells(values, rows, names).empty
    values[[3, 8, 20], 5], values[9, 201] = [500, 510, 5], 44
    found = wild_cells(values, rows, names)
    assert sorted(zip(found.index, found["column"], strict=True)) == [
        (3, 5),
        (8, 5),
        (9, 201),
        (20, 5),
    ]


@pytest.mark.parametrize("method", [kh.PLS, kh.PCR])
def test_a_mistyped_reference_value_does_not_spoil_a_calibration(method):
    table = calibration()
    expected = kh.analyze(table.drop(index="S17"), method(), y="fat").model.predict(table)
    table.loc["S17", "fat"] *= 10
    result = kh.analyze(table, method(), y="fat")
    assert result.findings[1].startswith('Left out of the fit, as mistyped: in row "S17", "fat"')
    np.testing.assert_allclose(result.model.predict(table), expected)
    with pytest.warns(KarhunenWarning, match='In row "S17", "fat" reads'):
        assert kh.analyze(table, method(), y="fat", numeric="fat").n_rows == 80


def test_a_high_value_that_the_spectrum_bears_out_stays():
    table = calibration()
    table.loc["S17"] *= 5
    assert kh.analyze(table, kh.PLS(), y="fat").n_rows == 80


def test_a_wrong_value_within_the_range_is_named():
    table = calibration()
    assert not any(
        "where the model predicts" in x for x in kh.analyze(table, kh.PLS(), y="fat").findings
    )
    table.loc[row := table["fat"].idxmax(), "fat"] = 25.0
    assert any(
        x.startswith(f'In row "{row}", "fat" reads 25 where')
        for x in kh.analyze(table, kh.PLS(), y="fat").findings
    )


def test_other_assays_are_predictors_only_if_asked_for():
    table = calibration().assign(water=lambda x: 80 - x["fat"] + np.sin(np.arange(80)))
    assert "water" not in kh.analyze(table, kh.PLS(), y="fat").active_columns
    assert "water" in kh.analyze(table, kh.PLS(), y="fat", numeric="water").active_columns
