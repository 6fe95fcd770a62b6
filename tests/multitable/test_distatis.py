import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from truth import RCase, dataset

import karhunen as kh
from karhunen.errors import DataError, KarhunenWarning, ParameterError

CASE = RCase("statis")
GROUPS, Z = CASE.params["groups"], (CASE.X - CASE.X.mean()) / CASE.X.std(ddof=0)


def distances(rows=Z, columns=Z, metric="euclidean"):
    return {
        name: pd.DataFrame(cdist(rows[own], columns[own], metric), rows.index, columns.index)
        for name, own in GROUPS.items()
    }


def test_euclidean_distances_give_statis():
    result = kh.analyze(distances(), kh.DISTATIS(3))
    CASE.check(
        rv=result.model.rv_,
        rv_eigenvalues=result.tables["rv_eigenvalues"]["eigenvalue"],
        weights=result.model.weights_,
        compromise_eigenvalues=result.eigenvalues["eigenvalue"],
        row_coord=result.model.embedding_,
    )
    result = kh.analyze(distances(), kh.DISTATIS(3), supplementary_rows=["1CHA", "1VAU"])
    model = kh.STATIS(3, groups=GROUPS, scale=False)
    statis = kh.analyze(Z, model, supplementary_rows=["1CHA", "1VAU"])
    signs = np.sign(np.sum(result.rows.coordinates * statis.rows.coordinates, axis=0))
    for name in result.tables.keys() - {"row_standard_errors", "group_summary"}:
        got, expected = (each.tables[name].select_dtypes("number") for each in (result, statis))
        is_signed = "row_" in name and name.endswith("coordinates")
        assert_allclose(got * signs if is_signed else got, expected, atol=1e-9, err_msg=name)
    new = distances(Z.loc[["1CHA", "1VAU"]], Z[::-1])
    assert_allclose(result.model.transform(new), result.supplementary_rows.coordinates)


def test_one_matrix_gives_classical_scaling():
    X = dataset("usarrests")
    result = kh.analyze(pd.DataFrame(cdist(X, X), X.index, X.index), kh.DISTATIS())
    scores = kh.PCA().fit_transform(X)
    assert_allclose(np.abs(result.rows.coordinates), np.abs(scores), atol=1e-8)
    assert_allclose(result.model.transform(cdist(X[:3], X)), result.model.embedding_[:3])


@pytest.mark.parametrize("n", [5, 21])
def test_every_form_of_input_gives_the_same_map(n):
    tables = distances(Z[:n], Z[:n])
    expected, stack = kh.DISTATIS(2).fit_transform(tables), np.array(list(tables.values()))
    shuffled = tables | {"taste": tables["taste"].iloc[::-1, np.roll(np.arange(n), 2)] * 1000}
    lower = {name: x.where(np.tri(n, k=-1, dtype=bool)) for name, x in tables.items()}
    from_files = {name: x.reset_index() for name, x in shuffled.items()}
    from_files["odor"] = from_files["odor"].assign(remark="fine", empty=np.nan)
    from_files["visual"] = from_files["visual"].rename(columns={"2EL ": "X2EL.", "1CHA": "1cha"})
    for X in (stack, stack.transpose(1, 2, 0), stack.tolist(), shuffled, lower, from_files):
        assert_allclose(kh.DISTATIS(2).fit_transform(X), expected, atol=1e-9)
    assert_allclose(kh.DISTATIS(2, squared=True).fit(stack**2).transform(stack**2), expected)
    single = kh.DISTATIS(2).fit_transform(stack.astype("f4"))
    assert single.dtype == "f4"
    assert_allclose(single, expected, atol=1e-4)


def test_unscaled_tables_weigh_by_their_size():
    table = distances()["taste"]
    weights = kh.DISTATIS(scale=False).fit([table, 2 * table]).weights_
    assert_allclose(weights, np.array([1, 4]) / 17**0.5)


def test_negative_eigenvalues_are_reported():
    # A star of three unit arms has the eigenvalues 2, 2, 0 and -1/4.
    star = [[0, 1, 1, 1], [1, 0, 2, 2], [1, 2, 0, 2], [1, 2, 2, 0]]
    result = kh.analyze(star, kh.DISTATIS())
    assert_allclose(result.model.eigenvalues_, [0.5, 0.5])
    assert result.statistics["negative_share"] == pytest.approx(1 / 16)
    assert "row_cos2" not in result.tables


def test_bootstrap_errors_are_those_of_a_mean():
    rng = np.random.default_rng(0)
    views = rng.normal(size=(8, 2)) + 0.1 * rng.normal(size=(40, 8, 2))
    result = kh.analyze([cdist(x, x) for x in views], kh.DISTATIS(2))
    partial = result.rows.partial_coordinates.drop(columns="group")
    assert_allclose(
        result.rows.standard_errors, partial.groupby(level=0).std(ddof=0) / 40**0.5, 0.1
    )


def changed(row, column, value):
    tables = distances()
    tables["taste"] = tables["taste"].copy()
    tables["taste"].iloc[row, column] = value
    return tables


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (changed(1, 2, 9), '"taste", the distance from "1CHA" to "1FON" is 9, .* not symmetric'),
        (changed(1, 2, -1), "none can be negative"),
        (changed(1, 1, 1), "If the table holds similarities"),
        (changed([1, 2], [1, 2], np.nan), 'row "1CHA", column "1FON": the cell is missing'),
        (changed(slice(None), slice(None), 0), '"taste" are all zero'),
        (distances() | {"odd": distances(Z[1:], Z[1:])["taste"]}, 'no column for "2EL "'),
        ([np.ones((3, 3)) - np.eye(3), np.ones((2, 2))], "distances to 3 rows are needed"),
        (pd.DataFrame(1 - np.eye(2), ["a", "a"], ["a", "b"]), "Labels repeat"),
        (Z, "a matrix of distances is square"),
        ([[0]], "needs at least 2"),
    ],
)
def test_bad_matrices(X, message):
    with pytest.raises(DataError, match=message):
        kh.DISTATIS().fit(X)


def test_other_messages():
    one, other = np.zeros((2, 5, 5))
    one[0, 1] = one[1, 0] = other[0, 2] = other[2, 0] = 1
    with pytest.warns(KarhunenWarning, match='contrary to the other tables: "table 3"'):
        assert_allclose(kh.DISTATIS().fit([one, one, other]).weights_, [0.5**0.5, 0.5**0.5, 0])
    with pytest.raises(DataError, match='these lack "visual"'):
        kh.DISTATIS().fit(distances()).transform({"odor": distances()["odor"]})
    with pytest.raises(ParameterError, match="takes only distances"):
        kh.analyze(distances(), kh.DISTATIS(), supplementary="1CHA")
