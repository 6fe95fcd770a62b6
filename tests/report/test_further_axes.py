"""What a report gets beyond the tables: the axes that were not kept, and the cells."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import karhunen as kh
from karhunen._analysis.origin import with_further_axes
from karhunen._report.map import interactive_map
from karhunen._report.reasons import reason_data
from karhunen.plot._gallery import Steering


def planted(n=60, p=14):
    rng = np.random.default_rng(0)
    return (
        rng.normal(size=(n, p)) * np.geomspace(9, 1, p) @ np.linalg.qr(rng.normal(size=(p, p)))[0]
    )


def page_data(result, budget=10**6):
    drawn = interactive_map(
        wide := with_further_axes(result, 10), Steering(), 10**6, with_data=True, listed=[]
    )
    return json.loads(drawn.data), json.loads(
        reason_data(result, wide, drawn, budget, with_data=True)[0]
    )


@pytest.mark.parametrize("rotation", [None, "promax"])
@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
def test_further_axes_are_those_of_the_svd(rotation, storage):
    values = planted()
    result = kh.analyze(storage(values), kh.PCA(2, rotation=rotation))
    left, sizes, _ = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    scores = with_further_axes(result, 10).rows.coordinates
    assert scores.iloc[:, :2].equals(result.rows.coordinates)
    assert np.allclose(scores.iloc[:, 2:].abs(), np.abs(left * sizes)[:, 2:10])
    titles = [axis["title"] for axis in page_data(result)[0]["axes"]]
    assert titles[1].startswith("RC2" if rotation else "PC2")
    assert titles[2] == f"PC3 ({sizes[2] ** 2 / np.sum(sizes**2):.1%})"


def test_axes_that_are_only_rounding_are_not_offered():
    values = planted()[:, :4]
    assert len(page_data(kh.analyze(np.c_[values, values @ planted(4)], kh.PCA(2)))[0]["axes"]) == 4


def test_a_changed_array_is_not_explained():
    result = kh.analyze(values := planted(), kh.PCA(2))
    assert page_data(result)[1]["cells"]["isExact"]
    values[3, 4] = 0
    drawn, told = page_data(result)
    assert (len(drawn["axes"]), told.get("cells")) == (2, None)


def test_a_pickle_holds_no_data():
    result = kh.analyze(values := planted(), kh.PCA(2))
    assert values[5].tobytes()[:8] not in (saved := pickle.dumps(result))
    assert len(page_data(pickle.loads(saved))[0]["axes"]) == 2


def test_the_cells_keep_to_their_room():
    result = kh.analyze(planted(300, 120), kh.PCA(2))
    for budget, depth in ((500_000, 0), (300_000, 5), (60_000, 2), (9_000, None)):
        told = page_data(result, budget)[1]
        assert len(json.dumps(told, separators=(",", ":"))) <= budget
        assert (told["cells"] or {}).get("depth") == depth


def test_a_mixed_table_is_told_in_its_own_units():
    table = pd.DataFrame(planted()[:, :2] + 100, columns=["a", "b"])
    table["kind"] = np.resize(["x", "y", "y"], len(table))
    drawn, told = page_data(kh.analyze(table, kh.FAMD(2)))
    assert drawn["labels"][len(table) :] in (["kind=x", "kind=y"], ["kind=y", "kind=x"])
    assert told["cells"]["means"] == pytest.approx([*table[["a", "b"]].mean(), 1 / 3, 2 / 3])


def test_an_ordination_goes_on_to_its_residual_axes_and_is_coloured_by_its_constraints():
    table = pd.DataFrame(planted()[:, :4], columns=list("abcd")).assign(
        use=np.resize(["x", "y"], 60)
    )
    drawn = page_data(kh.analyze(table, kh.RDA(n_permutations=0), y="use"))[0]
    assert [axis["name"] for axis in drawn["axes"]][:3] == ["RDA1", "RES1", "RES2"]
    assert [each["name"] for each in drawn["colourings"]] == ["use"]


def test_a_monitors_rows_are_set_aside_by_their_times():
    table = pd.DataFrame(planted()[:, :4]).add_prefix("x")
    table["time"] = pd.date_range("2021-01-04", periods=60, freq="h")
    result = kh.analyze(table, kh.PCAMonitor(2, lags=1), supplementary_rows=["2021-01-06 11:00:00"])
    assert list(result.supplementary_rows.coordinates.index) == [table["time"].iloc[-1]]
    assert page_data(result)[1]["cells"]["isExact"]


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.filterwarnings("ignore::RuntimeWarning:karhunen._models")  # Variances overflow.
def test_cells_of_any_size_are_told(unit):
    told = page_data(kh.analyze(planted() * unit, kh.PCA(2, scale=True)))[1]["cells"]
    assert np.allclose(np.divide(told["deviations"], unit), planted().std(axis=0))


def test_a_scanned_file_gives_further_axes_while_it_is_unchanged(tmp_path):
    pd.DataFrame(planted()).add_prefix("x").to_csv(path := tmp_path / "t.csv", index=False)
    result = kh.analyze(kh.scan(path), kh.PCA(2))
    expected = kh.PCA(10).fit_transform(planted())
    assert np.allclose(with_further_axes(result, 10).rows.coordinates, expected)
    pd.DataFrame(planted()[::-1]).add_prefix("x").to_csv(path, index=False)
    assert with_further_axes(result, 10).rows.coordinates.shape[1] == 2


@pytest.mark.parametrize(
    ("model", "count"),
    [
        (kh.PLS(2), 5),
        (kh.ProbabilisticPCA(2), 4),
        (kh.DCA(2), 4),
        (kh.KernelPCA(2, n_landmarks=6), 5),
        (kh.RDA(2, n_permutations=0), 3),
    ],
    ids=repr,
)
def test_one_refit_gives_all_the_axes_that_a_method_has(model, count, monkeypatch):
    table = pd.DataFrame(planted()[:, :5] + 40).add_prefix("x")
    y = pd.DataFrame(planted()[:, 5:8]).add_prefix("y") if model._method.needs.response else None
    result = kh.analyze(table, model, y=y)
    fits, learn = [], type(model)._learn_study
    monkeypatch.setattr(type(model), "_learn_study", lambda *given: fits.append(learn(*given)))
    assert with_further_axes(result, 10).rows.coordinates.shape[1] == count
    assert len(fits) == 1
