"""Changes from row to row, windows, and the figures of dated rows and ordered columns."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from truth import correlated, dataset

import karhunen as kh
from karhunen.errors import DataError, ParameterError

DAYS = pd.bdate_range("2020-01-01", periods=80, name="date")
PRICES = pd.DataFrame(
    100 * np.exp(correlated(0, 80, 5).cumsum(axis=0) / 500), DAYS, ["3M", "1Y", "2Y", "30Y", "10Y"]
)
CHANGES = {"diff": PRICES.diff()[1:], "logdiff": np.log(PRICES).diff()[1:]}
CHANGES |= {"log,diff": CHANGES["logdiff"], "diff,diff": PRICES.diff().diff()[2:]}


@pytest.mark.parametrize("steps", CHANGES)
@pytest.mark.parametrize("form", ["index", "column", "text"])
def test_changes_go_by_the_dates(steps, form):
    rows = PRICES.sample(frac=1, random_state=0)
    table = rows if form == "index" else rows.reset_index()
    table = table.assign(date=table["date"].dt.strftime("%d/%m/%Y")) if form == "text" else table
    expected = kh.PCA(2).fit(CHANGES[steps])
    model = kh.PCA(2, preprocess=steps)
    scores = model.fit_transform(table)
    in_order = CHANGES[steps].reindex(rows.index).dropna()
    assert_allclose(scores, expected.transform(in_order), atol=1e-10)
    assert_allclose(model.transform(table), scores, atol=1e-10)
    assert_allclose(kh.analyze(table, model).rows.coordinates, scores, atol=1e-10)


@pytest.mark.parametrize("is_dated", [True, False])
def test_weights_groups_and_rows_set_aside_keep_to_their_changes(is_dated):
    table = PRICES.assign(w=np.arange(80) % 3 + 1, year=np.repeat(list("ab"), 40))
    changes = table.assign(**CHANGES["diff"])[1:]
    if not is_dated:
        table, changes = table.set_axis(range(80)), changes.set_axis(range(1, 80))
    given = {"weights": "w", "supplementary_rows": [table.index[30]]}
    found = kh.analyze(table, kh.PCA(2, preprocess="diff"), **given)
    expected = kh.analyze(changes, kh.PCA(2), **given)
    for name in ("row_coordinates", "supplementary_row_coordinates", "category_coordinates"):
        pd.testing.assert_frame_equal(found.tables[name], expected.tables[name], check_freq=False)


def test_a_regression_on_changes():
    table = PRICES.assign(y=CHANGES["diff"] @ np.arange(5.0)).fillna(0)
    result = kh.analyze(table, kh.PLS(None, preprocess="diff,top:5"), y="y")
    assert_allclose(result.model.coef_, range(5), atol=1e-8)


def test_apply_leaves_the_first_row_blank(run):
    PRICES[::-1].to_csv("t.csv")
    run("pca", "t.csv", "--preprocess", "logdiff", "--no-scale", "-k", 2, "--save", "m.npz")
    said = run("apply", "m.npz", "t.csv")
    scores = pd.read_csv(io.StringIO(said.out), index_col=0)[::-1]
    assert scores.iloc[0].isna().all()
    assert_allclose(scores[1:], kh.PCA(2).fit_transform(CHANGES["logdiff"]), atol=1e-10)


@pytest.mark.parametrize(
    ("job", "error", "words"),
    [
        (lambda model: model.fit(pd.concat([PRICES] * 2)), DataError, "not one series"),
        (lambda model: model.fit(PRICES.rename({DAYS[3]: pd.NaT})), DataError, "has no date"),
        (lambda model: model.partial_fit(PRICES), ParameterError, "batch by batch"),
        (lambda model: model.fit(PRICES).transform(PRICES[:1]), DataError, "needs two rows"),
        (lambda model: model.fit(PRICES).transform(iter([PRICES])), DataError, "whole series"),
        (lambda _: kh.PCA(preprocess="top:3,diff").fit(PRICES), ParameterError, "after"),
        (lambda _: kh.PCAMonitor(preprocess="diff").fit(PRICES), ParameterError, "lags"),
        (lambda _: kh.rolling(PRICES), DataError, "shorter window"),
        (lambda _: kh.rolling(PRICES, kh.PCA(5), 4), ParameterError, "cannot have 5"),
        (lambda _: kh.rolling(PRICES, kh.PCA(rotation="varimax"), 9), ParameterError, "rotation"),
    ],
)
def test_refusals(job, error, words):
    with pytest.raises(error, match=words):
        job(kh.PCA(preprocess="diff"))


def axes_of(result):
    k = result.tables["window_shares"].shape[1]
    axes = result.tables["window_axes"].iloc[:, 1:].to_numpy()
    return axes.reshape(-1, len(result.active_columns), k).mT


@pytest.mark.parametrize(
    ("p", "window", "step", "options"),
    [
        (6, 30, 1, {}),
        (6, 30, 4, {"scale": True}),
        (6, 10, 25, {"center": False, "ddof": 0}),
        (60, 25, 3, {"scale": "pareto", "column_weights": np.arange(1.0, 61)}),
        (40, 8, 9, {}),
    ],
)
def test_each_window_is_its_own_fit_even_after_a_wild_row(p, window, step, options):
    cells = correlated(1, 130, p) + 1e5 * options.get("center", True)
    cells[20] += 3e7
    cells[60:100, 2] = 7
    result = kh.rolling(cells, kh.PCA(3, **options), window, step)
    values, shares = (result.tables[f"window_{x}"] for x in ("eigenvalues", "shares"))
    assert values.index.tolist() == list(range(129, window - 2, -step))[::-1]
    for end, axes in zip(values.index, axes_of(result), strict=True):
        own = kh.PCA(3, svd_solver="full", **options).fit(cells[end + 1 - window : end + 1])
        order = np.argsort(-values.loc[end].to_numpy())
        assert_allclose(values.loc[end].iloc[order], own.explained_variance_, rtol=1e-6)
        assert_allclose(shares.loc[end].iloc[order], own.explained_variance_ratio_, rtol=1e-6)
        assert_allclose(abs(np.sum(axes[order] * own.components_, axis=1)), 1, atol=1e-6)


def test_axes_keep_their_place_and_sign_where_eigenvalues_cross():
    time = np.arange(400)
    fading = np.c_[np.sin(time * np.pi / 2) * (500 - time), np.cos(time * np.pi / 2) * (100 + time)]
    result = kh.rolling(fading @ [[1, -1, 0], [1, 1, 0]], kh.PCA(2), window=40)
    values, axes = result.tables["window_eigenvalues"], axes_of(result)
    assert (values["PC1"] > values["PC2"]).iloc[[0, -1]].tolist() == [True, False]
    assert np.sum(axes[1:] * axes[:-1], axis=2).min() > 0.7


def test_the_command_follows_changes_in_windows(run, tmp_path):
    PRICES[::-1].to_csv("t.csv")
    flags = "--preprocess", "diff", "--no-scale", "-k", 2, "--window", 30, "--step", 7
    said = run("pca", "t.csv", *flags, "--json", "--report", "r.html", "--out", "tables.xlsx")
    table = json.loads(said.out)["tables"]["window_eigenvalues"]
    assert table["index"][-1].startswith("2020-04-21")
    assert_allclose(table["data"][-1], kh.PCA(2).fit(CHANGES["diff"][-30:]).explained_variance_)
    assert "Shares through time" in (tmp_path / "r.html").read_text("utf-8")


def test_dated_scores_and_maturities_are_drawn_as_lines():
    result = kh.analyze(PRICES[::-1], kh.PCA(2))
    line = kh.plot.score_series(result).lines[0]
    assert_allclose(line.get_ydata(), result.rows.coordinates["PC1"][::-1])
    ticks = [text.get_text() for text in kh.plot.lines(result).get_xticklabels()]
    assert ticks == ["3M", "1Y", "2Y", "10Y", "30Y"]


def test_numbered_columns_are_a_curve_only_if_it_is_smooth():
    spectra = dataset("gasoline").iloc[:, 1:269].set_axis(range(1, 269), axis=1).add_prefix("nir")
    assert kh.analyze(spectra).tables["column_positions"]["position"].iloc[-1] == 268
    items = dataset("bfi").iloc[:, :25].set_axis(range(1, 26), axis=1).add_prefix("Q")
    assert "column_positions" not in kh.analyze(items).tables
