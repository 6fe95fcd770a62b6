import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from truth import RCase, dataset

import karhunen as kh


def polychoric(table, count=1):
    model = kh.FactorAnalysis(count, correlation="polychoric", method="minres")
    return kh.analyze(table, model)


def items(seed, n, cuts, loading=0.7):
    """Two factors, with items whose levels are cut at these places."""
    rng = np.random.default_rng(seed)
    common = rng.normal(size=(n, 2))[:, np.arange(len(cuts)) % 2]
    hidden = loading * common + rng.normal(0, (1 - loading**2) ** 0.5, common.shape)
    columns = {f"q{j}": np.digitize(hidden[:, j], each) for j, each in enumerate(cuts)}
    return pd.DataFrame(columns)


def test_polychoric_against_psych():
    case = RCase("polychoric")
    with pytest.warns(UserWarning, match="repaired"):
        case.check(rho=polychoric(case.X, 5).tables["column_intercorrelations"])


def test_polychoric_maximises_the_likelihood():
    table = items(0, 400, [[-1, 0, 0.7], [0.2], [-0.5, 0.9], [0], [0.4], [-0.3]])
    counts = pd.crosstab(table["q0"], table["q2"]).to_numpy()
    cuts = [np.r_[-9, stats.norm.ppf(counts.sum(i).cumsum()[:-1] / 400), 9] for i in (1, 0)]
    corners = np.stack(np.meshgrid(*cuts, indexing="ij"), axis=-1)

    def cost(r):
        below = stats.multivariate_normal(cov=[[1, r], [r, 1]]).cdf(corners)
        return -np.sum(counts * np.log(np.diff(np.diff(below, axis=0), axis=1)))

    best = optimize.minimize_scalar(cost, bounds=(-0.9, 0.9), options={"xatol": 1e-7}).x
    found = polychoric(table, 2).tables["column_intercorrelations"].loc["q0", "q2"]
    assert found == pytest.approx(best, abs=1e-5)


def test_binary_items_give_the_planted_count_and_loadings():
    table = items(1, 3000, np.linspace(-1.2, 1.2, 12)[:, None])
    model = kh.FactorAnalysis(correlation="polychoric", rotation="varimax").fit(table)
    assert model.n_components_ == 2
    np.testing.assert_allclose(np.abs(model.loadings_).max(axis=1), 0.7, atol=0.08)
    assert "polychoric" in " ".join(kh.analyze(table, kh.FactorAnalysis()).notes)


@pytest.mark.filterwarnings("ignore::karhunen.errors.KarhunenWarning")
def test_an_indefinite_matrix_is_repaired_and_said_to_be():
    result = polychoric(items(2, 40, np.linspace(-1, 1, 16)[:, None], 0.9), 2)
    assert np.linalg.eigvalsh(result.tables["column_intercorrelations"])[0] > 0
    assert "repaired" in " ".join(result.notes + result.findings)


def test_reliability_against_psych():
    case = RCase("reliability")
    result = kh.analyze(case.X, kh.FactorAnalysis(1))
    scales, each = result.tables["reliability"], result.tables["item_reliability"]
    case.check(**scales[["alpha", "omega"]], **each[["item_rest", "alpha_if_dropped"]])
    assert each.index[each["reversed"]].tolist() == ["C4", "C5"]
    assert '"C4" and "C5"' in " ".join(result.findings)


def test_loadings_as_journals_print_them(tmp_path):
    result = kh.analyze(dataset("bfi"), kh.FactorAnalysis(5, rotation="oblimin"))
    table = result.tables["sorted_loadings"]
    sizes = table.iloc[:, :5].abs()
    assert sizes.idxmax(axis=1).is_monotonic_increasing
    assert table["cross_loading"].equals((sizes >= 0.3).sum(axis=1) > 1)
    kh.report(result, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert page.count('class="faint"') == np.count_nonzero(sizes < 0.3)


@pytest.mark.parametrize("rotation", [None, "oblimin"])
def test_a_factor_points_the_way_of_its_scale_although_its_best_item_is_reversed(rotation):
    rng, loadings = np.random.default_rng(0), np.array([0.6, 0.6, 0.6, 0.6, -0.9])
    traits = rng.normal(size=(500, 2 if rotation else 1))
    items = np.kron(traits, loadings) + np.tile(
        (1 - loadings**2) ** 0.5, traits.shape[1]
    ) * rng.normal(size=(500, 5 * traits.shape[1]))
    model = kh.FactorAnalysis(traits.shape[1], rotation=rotation).fit(items)
    assert np.all((traits.T @ model.transform(items) / 500).max(axis=1) > 0.7)
