"""A grouping is credited with its own effect alone, and tested on its own units."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from truth import dataset

import karhunen as kh


def batches(rng, effect=0.0, n=60):
    """Most of the ill were measured late."""
    is_ill = np.arange(n) % 2
    is_late = is_ill ^ (rng.random(n) < 0.25)
    means = np.outer(is_ill, rng.normal(0, 2, 8)) + np.outer(is_late, rng.normal(0, effect, 8))
    table = pd.DataFrame(rng.normal(means)).add_prefix("x")
    return table.assign(
        run=np.take(["early", "late"], is_late), state=np.take(["well", "ill"], is_ill)
    )


def animals(rng, effect=0.0, n=14, repeats=4):
    own = rng.normal(size=(n, 6)) + effect * (np.arange(n) % 2)[:, None]
    table = pd.DataFrame(rng.normal(own.repeat(repeats, axis=0), 0.5)).add_prefix("x")
    table["animal"] = np.repeat([f"A{i}" for i in range(n)], repeats)
    return table.assign(diet=np.repeat(["lean", "rich"] * (n // 2), repeats))


def share_rejected(make, name, count, **options):
    results = (
        kh.analyze(make(np.random.default_rng(seed), **options), kh.PCA(2, scale=True))
        for seed in range(count)
    )
    return np.mean([x.tables["group_tests"]["marginal_p_value"][name] <= 0.05 for x in results])


def test_marginal_shares_are_those_of_least_squares():
    table = batches(np.random.default_rng(0), 0.5)
    cells, design = (
        table.iloc[:, :8].to_numpy(),
        pd.get_dummies(table[["run", "state"]]).astype(float),
    )

    def left(columns):
        return np.sum(
            (cells - design[columns] @ np.linalg.lstsq(design[columns], cells)[0]).to_numpy() ** 2
        )

    tests, total = (
        kh.analyze(table, kh.PCA(2)).tables["group_tests"],
        59 * cells.var(0, ddof=1).sum(),
    )
    expected = [
        (left(x) - left(list(design))) / total for x in (list(design)[2:], list(design)[:2])
    ]
    np.testing.assert_allclose(tests["marginal_r2"], expected)


def test_a_batch_is_not_credited_with_the_disease():
    result = kh.analyze(batches(np.random.default_rng(1), n=100))
    tests = result.tables["group_tests"]
    assert tests["p_value"]["run"] == 0.001
    (said,) = [x for x in result.findings if '"run"' in x]
    assert said.startswith('"run" goes with "state". Alone it accounts for')
    assert list(result.tables["groups"]) == ["state", "run"]


@pytest.mark.long
def test_size_and_power_beside_another_grouping():
    assert share_rejected(batches, "run", 40) <= 0.15
    assert share_rejected(batches, "run", 8, effect=1) >= 0.75


@pytest.mark.long
def test_size_and_power_for_whole_subjects():
    assert share_rejected(animals, "diet", 40) <= 0.15
    assert share_rejected(animals, "diet", 8, effect=1.3) >= 0.75


def test_whole_subjects_are_tested_by_their_means():
    table = animals(np.random.default_rng(2), 0.3).assign(x1=lambda x: 1e-9 * x["x1"])[
        ["x0", "x1", "animal", "diet"]
    ]
    result = kh.analyze(table, kh.PCA(2))
    means = table.groupby(["diet", "animal"])["x0"].mean()
    test = result.tables["group_tests"].loc["diet"]
    assert test["f"] == pytest.approx(stats.f_oneway(means["lean"], means["rich"]).statistic)
    assert test["units"] == "animal"
    assert list(result.tables["groups"]) == ["diet"]


def test_visits_that_differ_between_subjects_are_allowed_for():
    """The rich were seen late more often, and only the visit matters."""
    rng = np.random.default_rng(3)
    table = animals(rng, n=30)
    is_late = np.where(table["diet"] == "rich", table.index % 4 > 0, table.index % 4 == 0)
    table.iloc[:, :6] += 8 * is_late[:, None]
    tests = kh.analyze(table.assign(visit=np.where(is_late, "late", "early"))).tables["group_tests"]
    assert tests["p_value"]["diet"] < 0.01 < 0.05 < tests["marginal_p_value"]["diet"]


def test_the_combinations_of_two_factors_are_no_subjects():
    table = batches(np.random.default_rng(4)).assign(dose=np.repeat(list("abcde"), 12))
    table["condition"] = table["state"] + table["dose"]
    test = kh.analyze(table).tables["group_tests"].loc["state"]
    assert (test["units"], test["marginal_p_value"]) == ("", 0.001)


def test_weights_that_count_repeats_give_the_shares_of_the_repeated_rows():
    table, repeats = batches(np.random.default_rng(5), 1), np.arange(60) % 3 + 1
    weighted, repeated = (
        kh.analyze(table, weights=repeats),
        kh.analyze(table.loc[table.index.repeat(repeats)].reset_index(drop=True)),
    )
    columns = ["r2", "f", "marginal_r2"]
    np.testing.assert_allclose(*(x.tables["group_tests"][columns] for x in (weighted, repeated)))


def test_identifiers_and_remarks_do_not_colour_the_map():
    table = batches(np.random.default_rng(6), n=200)
    table.insert(0, "id", np.tile(np.arange(1.0, 101), 2))
    table.insert(0, "key", pd.Series(["1 = petrol", "2 = diesel", "3 = electric"]))
    result = kh.analyze(table)
    assert result.tables["roles"]["role"][["id", "key"]].tolist() == ["subjects", "set aside"]
    legend = kh.plot.scores(result, ax=Figure().subplots()).get_legend()
    assert legend.get_title().get_text() == "state"


@pytest.mark.parametrize("size", [3, 6])
def test_blanks_that_follow_a_group_are_told(size):
    rng = np.random.default_rng(size)
    table = (
        pd.DataFrame(rng.normal(20, 1, (2 * size, 60)))
        .add_prefix("p")
        .assign(arm=["sham"] * size + ["dosed"] * size)
    )
    below = table.copy()
    below.iloc[:size, 20:30] = np.nan
    at_random = table.mask(np.c_[rng.random((2 * size, 60)) < 0.08, np.zeros(2 * size, bool)])
    told = [
        any(
            x.startswith('Blanks follow the groups of "arm"')
            for x in kh.analyze(each, kh.PCA(2, missing="impute")).findings
        )
        for each in (below, at_random)
    ]
    assert told == [True, False]


def test_the_constraints_that_pass_their_tests_are_named():
    species, soil = dataset("varespec"), dataset("varechem")[["Al", "P", "Mo", "Baresoil"]]
    result = kh.analyze(species, kh.RDA(2, n_permutations=199), y=soil)
    passed, failed = next(x for x in result.findings if "their own tests" in x).split("Not shown")
    for name, p in result.tables["constraint_tests"]["p_value"].items():
        assert f'"{name}"' in (passed if p <= 0.05 else failed)


@pytest.mark.parametrize(("heading", "groups"), [("jar", "jar"), ("sample", None)])
def test_lda_holds_replicates_out_together(heading, groups):
    rng = np.random.default_rng(6)
    table = pd.DataFrame(rng.normal(rng.normal(size=(30, 40)).repeat(3, axis=0), 0.05)).add_prefix(
        "x"
    )
    table[heading] = np.repeat([f"S{i}" for i in range(30)], 3)
    table["origin"] = np.repeat(["north", "south"] * 15, 3)
    result = kh.analyze(table, kh.LDA(regularization=0.1), y="origin", groups=groups)
    assert result.statistics["held_out_accuracy"] < 0.75 < result.statistics["training_accuracy"]


@pytest.mark.parametrize(
    "model", [kh.RobustPCA(2), kh.FactorAnalysis(1), kh.KernelPCA(2, gamma=0.01)]
)
def test_no_method_credits_a_batch_with_the_disease(model):
    result = kh.analyze(batches(np.random.default_rng(7), n=100), model)
    assert not any(x.startswith('The groups of "run" s') for x in result.findings)
    assert any(x.startswith('"run" goes with "state"') for x in result.findings)


@pytest.mark.parametrize("form", ["with blanks", "as labels", "one changes diet"])
def test_subjects_are_found_as_sheets_have_them(form):
    table, roles = animals(np.random.default_rng(8)), {}
    if form == "with blanks":
        table.loc[[0, 5], "animal"] = None
    elif form == "as labels":
        roles = {"labels": "animal"}
    else:
        table.loc[3, "diet"] = "rich"
    assert kh.analyze(table, **roles).tables["group_tests"]["units"]["diet"] == "animal"


def test_a_number_that_belongs_to_subjects_is_tested_by_their_count():
    table = animals(np.random.default_rng(9)).assign(age=np.repeat(np.arange(14.0) % 5, 4))
    tables = kh.analyze(table, supplementary="age").tables
    r = tables["supplementary_column_correlations"].loc["age", "PC1"]
    expected = 2 * stats.t.sf(abs(r) * (12 / (1 - r**2)) ** 0.5, 12)
    assert tables["supplementary_column_p_value"].loc["age", "PC1"] == pytest.approx(expected)


def test_three_subjects_against_three_can_differ():
    table = animals(np.random.default_rng(10), effect=20, n=6)
    assert kh.analyze(table).tables["group_tests"]["p_value"]["diet"] < 0.01


def test_a_grouping_and_its_copy_keep_their_share():
    iris = dataset("iris").assign(kind=lambda x: x["Species"].str.upper())
    findings = " ".join(kh.analyze(iris).findings)
    assert findings.count("Alone it accounts for 72.2%, but its effect cannot be told") == 1
    assert 'The groups of "Species" separate' in findings


@pytest.mark.parametrize(("smallest", "is_shuffled"), [(30, True), (1000, False)])
def test_only_groups_that_are_all_large_get_the_f_distribution(smallest, is_shuffled):
    rng = np.random.default_rng(0)
    arm = np.where(np.arange(2500) < smallest, "a", "b")
    table = pd.DataFrame(rng.normal(size=(2500, 1)), columns=["x"])
    table = table.assign(y=2 * table["x"] + 1e-6 * rng.normal(size=2500), arm=arm)
    test = kh.analyze(table).tables["group_tests"].loc["arm"]
    assert bool(test["permutations"]) == is_shuffled
    truth = stats.f_oneway(*(x for _, x in table["x"].groupby(arm))).pvalue
    assert test["p_value"] == pytest.approx(truth, abs=0.06 if is_shuffled else 1e-4)
