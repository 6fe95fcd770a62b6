"""MFA and STATIS."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.utils.estimator_checks import check_estimator
from truth import RCase, dataset

import karhunen as kh
from karhunen.errors import DataError, KarhunenWarning, ParameterError

WINE, GROUPS = dataset("wine"), RCase("mfa").params["groups"]
NUMBERS = WINE.iloc[:, 2:]
both = pytest.mark.parametrize("method", [kh.MFA, kh.STATIS])


def partial_points(result):
    table = result.rows.partial_coordinates.drop(columns="group")
    return table.to_numpy().reshape(result.n_rows, -1, table.shape[1])


def test_factominer():
    case = RCase("mfa")
    result = kh.analyze(WINE, kh.MFA(5, groups=GROUPS))
    tables, partial = result.tables, result.rows.partial_coordinates
    partial.index = partial.index + "." + partial.pop("group").astype(str).to_numpy()
    found = {
        "eigenvalues": result.eigenvalues["eigenvalue"],
        "group_first_eigenvalues": tables["group_summary"]["first_eigenvalue"],
        "rv": result.model.rv_,
        "lg": result.model.lg_,
        "row_coord": result.rows.coordinates,
        "partial_row_coord": partial,
        "row_cos2": result.rows.cos2,
        "row_contrib": 100 * result.rows.contributions,
        "var_coord": result.columns.coordinates,
        "var_contrib": 100 * result.columns.contributions,
        "group_coord": tables["group_coordinates"],
        "group_contrib": 100 * tables["group_contributions"],
    }
    assert found.keys() == case.case["values"].keys()
    case.check(**found)
    case.check(row_coord=result.model.transform(WINE.iloc[:, ::-1]))
    assert list(tables["groups"]) == ["Soil", "Label"]


def test_ade4():
    case = RCase("statis")
    result = kh.analyze(case.X, kh.STATIS(3, groups=[5, 3, 10, 9, 2]))
    found = {
        "rv": result.model.rv_.to_numpy(),
        "rv_eigenvalues": result.tables["rv_eigenvalues"]["eigenvalue"],
        "weights": result.model.weights_,
        "compromise_eigenvalues": result.eigenvalues["eigenvalue"],
        "row_coord": result.rows.coordinates,
    }
    assert found.keys() == case.case["values"].keys()
    case.check(**found)
    means = np.average(partial_points(result), 1, result.model.weights_)
    assert_allclose(means, result.rows.coordinates, atol=1e-12)


def coded(column):
    if column.dtype.kind == "f":
        return ((column - column.mean()) / column.std(ddof=0)).to_numpy()[:, None]
    ones = pd.get_dummies(column).to_numpy(float)
    return (ones - ones.mean(axis=0)) / np.sqrt(ones.mean(axis=0))


@pytest.mark.parametrize("origin", [["Label", "Soil"], ["Soil", "Typical", "Label"]])
def test_categorical_mixed_and_unscaled_groups_by_their_definition(origin):
    groups = {"origin": origin, "odor": GROUPS["odor"], "visual": GROUPS["visual"]}
    blocks = [np.hstack([coded(WINE[name]) for name in own]) for own in groups.values()]
    blocks[2] *= WINE[groups["visual"]].std(ddof=0).to_numpy()
    blocks = [block / np.linalg.norm(block, 2) for block in blocks]
    left, values, right = np.linalg.svd(np.hstack(blocks), full_matrices=False)
    result = kh.analyze(WINE, kh.MFA(groups=groups, scale=["origin", "odor"]))
    assert_allclose(result.model.eigenvalues_, values[values > 1e-9] ** 2)
    scores = result.rows.coordinates.to_numpy()
    signs = np.sign(np.sum(scores[:, :3] * left[:, :3], axis=0))
    view = 3 * 21**0.5 * blocks[0] @ right[:3, : blocks[0].shape[1]].T * signs
    assert_allclose(partial_points(result)[:, 0, :3], view, atol=1e-9)
    assert_allclose(partial_points(result).mean(axis=1), scores[:, :10], atol=1e-9)
    assert_allclose(result.rows.cos2.sum(axis=1), 1)
    centres = result.rows.coordinates.groupby(WINE["Soil"]).mean()
    assert_allclose(result.categories.coordinates.filter(like="Soil", axis=0), centres, atol=1e-9)
    assert_allclose(
        result.tables["links"].loc["Soil"], result.tables["eta2"].loc["Soil"], atol=1e-9
    )
    with pytest.warns(KarhunenWarning, match='Not seen in training: "Soil=clay"'):
        result.model.transform(WINE.replace("Env1", "clay"))


@both
@pytest.mark.parametrize("n", [6, 21])
def test_weights_are_repeats_in_wide_and_tall_tables(method, n):
    repeats, X = np.resize([2, 1, 0, 3], n), NUMBERS[:n]
    model = method(3, groups=GROUPS).fit(X, sample_weight=repeats)
    expected = method(3, groups=GROUPS).fit(X.iloc[np.repeat(np.arange(n), repeats * 4)])
    assert_allclose(model.rv_, expected.rv_)
    assert_allclose(model.transform(X), expected.transform(X), atol=1e-9)


@both
def test_every_form_of_input_gives_the_same_scores(method):
    expected = method(2, groups=GROUPS).fit_transform(WINE)
    apart = {name: WINE[own].sample(frac=1, random_state=1) for name, own in GROUPS.items()}
    apart["odor"] = WINE[GROUPS["odor"]]
    levelled = pd.concat({name: WINE[own] for name, own in GROUPS.items()}, axis=1)
    prefixed = levelled.set_axis(list(map("_".join, levelled.columns)), axis=1)
    prefixed.columns = prefixed.columns.str.replace("odor_shaken", "shaken")
    for X in (apart, levelled, prefixed, [WINE[own].to_numpy() for own in GROUPS.values()]):
        assert_allclose(method(2).fit_transform(X), expected, atol=1e-9)
        assert_allclose(kh.analyze(X, method(2)).rows.coordinates, expected, atol=1e-9)
    for X in (sparse.csr_array(NUMBERS.to_numpy()), NUMBERS.to_numpy() * 1e200):
        assert_allclose(method(2, groups=[5, 3, 10, 9, 2]).fit_transform(X), expected, atol=1e-9)
    places = {"a": [0, 1], "b": [4]}
    assert_allclose(
        method(groups=places).fit_transform(NUMBERS.to_numpy()),
        method(groups=[2, 1]).fit_transform(NUMBERS.iloc[:, [0, 1, 4]]),
    )


@both
def test_protocol_without_groups(method):
    check_estimator(method(), on_skip=None)


def test_orthogonal_tables_weigh_alike():
    X = [[1, 1], [1, -1], [-1, 1], [-1, -1]]
    assert_allclose(kh.STATIS().fit(X).weights_, 0.5**0.5)


@both
def test_roles(method):
    blanked = WINE.assign(Nuance=WINE["Nuance"].mask(WINE.index == "1CHA"), Acidity=1.0)
    groups = {name: own for name, own in GROUPS.items() if name != "overall"}
    result = kh.analyze(
        blanked, method(2, groups=groups), supplementary=GROUPS["odor"], supplementary_rows="1FON"
    )
    notes = " ".join(result.notes)
    assert 'constant: "Acidity"' in notes
    assert 'supplementary: "Overall.quality" and "Typical"' in notes
    assert 'do not shape the axes: "odor"' in notes
    assert "1 missing cell was estimated" in notes
    assert notes.count("estimated") == 1
    assert len(result.supplementary_columns.correlations) == 7
    scores = result.model.transform(blanked.loc[["1FON"]])
    assert_allclose(result.supplementary_rows.coordinates, scores)
    views = result.supplementary_rows.partial_coordinates.drop(columns="group")
    assert_allclose(np.average(views, 0, result.model._votes), scores[0])


def test_a_supplementary_group_is_placed_as_an_active_one_would_be():
    copies = WINE[["Soil", *GROUPS["odor"]]].add_suffix(" again")
    groups = {**GROUPS, "odor": ["Soil", *GROUPS["odor"]], "again": list(copies)}
    for method in (kh.MFA, kh.STATIS):
        result = kh.analyze(WINE.join(copies), method(3, groups=groups), supplementary=list(copies))
        placed = result.tables["supplementary_group_coordinates"].loc["again"]
        assert_allclose(placed, result.tables["group_coordinates"].loc["odor"])


@both
@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"a": ["Nuance", "Spice"], "b": ["Spice"]}, '"Spice" is listed twice, in "a" and "b"'),
        ({"a": ["Nuanse"]}, 'Did you mean "Nuance"'),
        ({"a": []}, 'Group "a" has no columns'),
        ({}, "at least one group"),
        ([5, 3], "add up to 8, and there are 29"),
        ("odor", "a mapping from each group's name"),
    ],
)
def test_bad_groups(method, groups, message):
    with pytest.raises((DataError, ParameterError), match=message):
        method(groups=groups).fit(NUMBERS)


@both
def test_bad_data(method):
    model = method(groups=GROUPS)
    with pytest.raises(DataError, match='Row "2EL ", column "Nuance": the cell is missing'):
        model.fit(WINE.assign(Nuance=np.nan))
    with pytest.raises(DataError, match='No column varies from row to row in "overall"'):
        model.fit(WINE.assign(**dict.fromkeys(GROUPS["overall"], 0.1)))
    with pytest.raises(DataError, match="too large or too small"):
        method(groups=GROUPS, scale=False).fit(NUMBERS * 1e200)
    with pytest.raises(DataError, match='table "b" lacks "2EL "'):
        method().fit({"a": NUMBERS, "b": NUMBERS[1:]})
    with pytest.raises(DataError, match="There are no tables"):
        method().fit({})
    with pytest.raises(ParameterError, match="Leave groups as None"):
        model.fit({"a": NUMBERS})
    with pytest.raises(ParameterError, match="No column of any group is left"):
        kh.analyze(WINE, model, exclude=list(NUMBERS))
    with pytest.raises(ParameterError, match="at most 20"):
        method(21, groups=GROUPS).fit(WINE)
