"""PLS-DA, SIMCA, and the intervals of a calibration."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import KFold, StratifiedKFold
from truth import dataset

import karhunen as kh
from karhunen.errors import DataError

pytestmark = pytest.mark.filterwarnings("ignore:.*far outside the calibration")
GLASS = dataset("fgl")
X, TYPES = GLASS.drop(columns="type"), GLASS["type"]
IRIS = dataset("iris")


def nipals(k):
    """mixOmics's plsda is this regression on indicators, with the class of the largest."""
    return PLSRegression(k, scale=True, tol=1e-22, max_iter=5000)


@pytest.mark.parametrize("form", [pd.Series, list, np.array, pd.Categorical, pd.DataFrame])
def test_a_response_of_classes_is_mixomics_plsda(form):
    model, indicators = kh.PLS(3, scale=True).fit(X, form(TYPES)), pd.get_dummies(TYPES)
    expected = nipals(3).fit(X, indicators).predict(X)
    assert_allclose(X @ model.coef_.T + model.intercept_, expected, atol=1e-7)
    assert model.predict(X).tolist() == indicators.columns[expected.argmax(axis=1)].tolist()
    assert model.score(X, TYPES) == np.mean(model.predict(X) == TYPES)


@pytest.mark.parametrize("n_columns", [9, 400])
def test_the_confusion_table_is_of_rows_that_were_held_out(n_columns):
    cells = X @ np.random.default_rng(0).normal(size=(9, n_columns)) if n_columns > 9 else X
    cv, indicators = KFold(5, shuffle=True, random_state=1), pd.get_dummies(TYPES)
    result = kh.analyze(cells, kh.PLS(3, scale=True, cv=cv), y=TYPES)
    expected = np.empty(len(X), object)
    for used, held in cv.split(X):
        fitted = nipals(3).fit(cells.iloc[used], indicators.iloc[used])
        expected[held] = indicators.columns[fitted.predict(cells.iloc[held]).argmax(axis=1)]
    assert result.tables["row_classes"]["held_out"].tolist() == expected.tolist()
    counts = pd.crosstab(TYPES.to_numpy(), expected)
    assert_allclose(result.tables["confusion"][counts.columns], counts)
    assert result.statistics["p_value"] == 0.005


def test_the_permutation_test_holds_its_level_and_keeps_subjects_whole():
    rejected = np.zeros(2)
    for seed in range(20):
        rng = np.random.default_rng(seed)
        cells = rng.normal(size=(12, 30)).repeat(2, axis=0) + 0.1 * rng.normal(size=(24, 30))
        y, model = np.repeat(list("ab"), 12), kh.PLS(2, cv=4)
        whole = kh.analyze(cells, model, y=y, groups=np.arange(24) // 2)
        apart = kh.analyze(cells[::2], kh.PLS(cv=StratifiedKFold(3)), y=y[::2])
        rejected += [each.statistics["p_value"] <= 0.05 for each in (whole, apart)]
    assert rejected.max() <= 3


def test_numbers_with_a_slip_are_no_classes():
    y = IRIS["Petal.Width"].astype(str).mask(IRIS.index == "9", "approx 2")
    with pytest.raises(DataError, match='"approx 2" is not a number'):
        kh.PLS(2).fit(IRIS.iloc[:, :3], y)
    with pytest.raises(DataError, match='one row cannot be checked: "setossa"'):
        kh.PLS(2).fit(IRIS.iloc[:, :3], IRIS["Species"].mask(IRIS.index == "9", "setossa"))
    model = kh.PLS(2).fit(IRIS.iloc[:, :3], IRIS["Species"])
    assert model.fit(IRIS.iloc[:, :3], np.arange(150) // 50).predict(IRIS).dtype == float


@pytest.mark.parametrize(("command", "heading"), [("pls", "predicted"), ("simca", "setosa")])
def test_the_commands_classify_rows_without_a_class(command, heading, run):
    IRIS.assign(Species=IRIS["Species"].mask(IRIS.index == "8")).to_csv("t.csv")
    said = run(command, "t.csv", "--y", "Species", "--labels", "id", "--save", "m.npz")
    assert "1 row has no y, and took no part in the fit: 8" in said.err
    table = pd.read_csv(io.StringIO(run("apply", "m.npz", "t.csv").out), index_col=0)
    assert table.columns[0] == heading
    assert table.loc[8, heading] == {"pls": "setosa", "simca": True}[command]


def test_simca_accepts_a_row_into_none_one_or_several():
    rng = np.random.default_rng(0)
    along = rng.normal(size=(3, 200, 1)) * [[[3, 3, 0, 0]], [[3, -3, 0, 0]], [[0, 0, 1, 1]]]
    rows = along + 0.2 * rng.normal(size=(3, 200, 4)) + np.array([0, 0, 20])[:, None, None]
    model = kh.SIMCA({"a": 1, "b": 1, "c": 2}, scale=False).fit(
        rows.reshape(-1, 4), np.repeat(list("abc"), 200)
    )
    accepted = model.check([[0, 0, 0, 0], [3, 3, 0, 0], [20, np.nan, 20, 20], [9, 0, 9, 0]])
    assert list(accepted) == list("abc")
    assert accepted.astype(int).to_numpy().tolist() == [[1, 1, 0], [1, 0, 0], [0, 0, 1], [0, 0, 0]]
    assert not model.check([[np.nan] * 4, [0, np.nan, np.nan, np.nan]]).any(axis=None)
    with pytest.raises(DataError, match='Class "b" has 3 samples'):
        kh.SIMCA().fit(rows[0], ["a"] * 197 + ["b"] * 3)


@pytest.mark.parametrize("model", [kh.PCR(), kh.PLS(None)])
def test_with_every_component_the_interval_is_that_of_least_squares(model, tmp_path, run):
    swiss = dataset("swiss")
    y = swiss.pop("Fertility")
    kh.save(model.set_params(n_components=None).fit(swiss, y), tmp_path / "m.npz")
    swiss[:2].to_csv("new.csv")
    table = pd.read_csv(io.StringIO(run("apply", "m.npz", "new.csv").out), index_col=0)
    assert list(table) == ["Fertility", "Fertility_lower", "Fertility_upper", "t2", "q"]
    design = np.c_[np.ones(47), swiss]
    slopes, squares = np.linalg.lstsq(design, y)[:2]
    leverage = np.diag(design @ np.linalg.pinv(design))[:2]
    reach = 2.019540970 * np.sqrt(squares / 41 * (1 + leverage))  # qt(0.975, 41)
    assert_allclose(table.iloc[:, 1:3], (design @ slopes)[:2, None] + np.outer(reach, [-1, 1]))
    assert_allclose(table[["t2", "q"]], np.c_[46 * (leverage - 1 / 47), [0, 0]], atol=1e-9)
