import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import make_smoothing_spline
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.datasets import make_s_curve
from truth import DATA, RCase, correlated

import karhunen as kh
from karhunen._models.nonlinear.curves.principal_curve import _smooth
from karhunen.errors import AccuracyWarning, DataError, LimitError, ParameterError

SHEET = make_s_curve(1200, noise=0.03, random_state=0)[0]
LINE = np.outer(np.arange(9.0), [3, 4])
MODELS = [kh.PrincipalCurve, kh.ElasticMap, lambda **options: kh.ElasticMap(1, **options)]


def arc(turn, seed=0, n=400):
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 2 * np.pi * turn, n)
    return np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, 0.08, (n, 2)), angles


def nearest(model, rows):
    return model.inverse_transform(model.transform(rows))


def error(model, rows):
    return np.mean(np.sum((rows - nearest(model, rows)) ** 2, axis=1))


def test_princurve():
    case = RCase("principal_curve")
    result = kh.analyze(case.X, kh.PrincipalCurve(degrees_of_freedom=5))
    totals = result.tables["curved_fit"]["mean_squared_distance"] * len(case.X)
    case.check(
        total_squared_distance=totals["curve"],
        line_squared_distance=totals["PCA line"],
        projections=nearest(result.model, case.X),
    )
    assert abs(spearmanr(result.rows.coordinates["PC1"], case["lambda"])[0]) > 0.999
    assert result.model.length_ == pytest.approx(case["lambda"].max(), rel=0.01)


def test_the_smoother_is_a_smoothing_spline_of_that_freedom():
    x = np.r_[0, np.sort(np.random.default_rng(0).uniform(size=38)), 1]
    exact = np.transpose([make_smoothing_spline(x, y, lam=1e-3)(x) for y in np.eye(40)])
    ours = _smooth(x, np.eye(40), np.full(40, 1 / 40), np.trace(exact), False, x)
    assert np.trace(ours) == pytest.approx(np.trace(exact))
    np.testing.assert_allclose(ours, exact, atol=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_arc_and_circle_are_recovered(seed):
    rows, angles = arc(0.5, seed)
    curve = kh.PrincipalCurve().fit(rows)
    assert np.abs(np.hypot(*nearest(curve, rows).T) - 1).mean() < 0.03
    assert abs(np.corrcoef(curve.transform(rows)[:, 0], angles)[0, 1]) > 0.99
    rows, angles = arc(1, seed)
    loop = kh.PrincipalCurve(closed=True).fit(rows)
    assert np.abs(np.hypot(*loop.nodes_.T) - 1).max() < 0.04
    assert loop.length_ == pytest.approx(2 * np.pi, rel=0.02)
    turns = np.exp(2j * np.pi * loop.transform(rows)[:, 0] / loop.length_)
    assert max(abs(np.mean(turns * np.exp(way * 1j * angles))) for way in (1, -1)) > 0.99
    np.testing.assert_allclose(*loop.inverse_transform([[1], [1 - loop.length_]]))


def test_new_rows_get_their_arc_length_even_past_the_ends():
    curve = kh.PrincipalCurve().fit(LINE)
    places = curve.transform([[0, 0], [7, 1], [-3, -4], [30, 40]])
    np.testing.assert_allclose(places[:, 0], [0, 5, -5, 50], atol=1e-6)
    np.testing.assert_allclose(curve.inverse_transform([[50]]), [[30, 40]], 1e-6)


def test_two_degrees_of_freedom_give_the_first_component():
    rows = correlated(0, 200, 4)
    curve = kh.PrincipalCurve(degrees_of_freedom=2).fit(rows)
    np.testing.assert_allclose(nearest(curve, rows), nearest(kh.PCA(1).fit(rows), rows), atol=1e-5)


def test_a_sketch_unrolls_a_spiral():
    def spiral(t):
        return pd.DataFrame({"x": t * np.cos(t), "y": t * np.sin(t)})

    t, sketch = np.linspace(3, 14, 400), spiral(np.linspace(3, 14, 12))[["y", "x"]]
    rows = spiral(t) + np.random.default_rng(0).normal(0, 0.2, (400, 2))
    curve = kh.PrincipalCurve(degrees_of_freedom=25, start=sketch)
    assert spearmanr(curve.fit_transform(rows)[:, 0], t)[0] > 0.999


@pytest.mark.parametrize("k", [1, 2])
def test_energy_never_rises_within_a_stage(k):
    model = kh.ElasticMap(k, n_folds=None).fit(SHEET)
    assert len(model.energies_) == 4
    for energies in model.energies_:
        assert (np.diff(energies) <= 1e-12 * energies[0]).all()
        assert energies[-1] < energies[0]


def test_the_energy_is_the_one_documented():
    model = kh.ElasticMap(1, n_nodes=11, stretching=1e-3, bending=1e-4).fit(SHEET)
    edges, ribs = (np.sum(np.diff(model.nodes_, order, axis=0) ** 2) for order in (1, 2))
    distances = cdist(SHEET, model.nodes_, "sqeuclidean").min(axis=1)
    expected = distances.mean() + 1e-3 * edges * 10 + 1e-4 * ribs * 10**3
    assert model.energies_[-1][-1] == pytest.approx(expected)


def test_a_curved_sheet_is_followed_on_new_rows():
    old, new = SHEET[:800], SHEET[800:]
    assert error(kh.ElasticMap().fit(old), new) < 0.05 * error(kh.PCA(2).fit(old), new)


@pytest.mark.parametrize("bending", [1e3, 1e12])
@pytest.mark.parametrize("k", [1, 2])
def test_a_stiff_map_is_the_plane_even_on_a_saddle(k, bending):
    u, v = np.random.default_rng(0).uniform(-1, 1, (2, 1000))
    rows = np.c_[2 * u, v, u * v]
    stiff, flat = kh.ElasticMap(k, bending=bending).fit(rows), kh.PCA(k).fit(rows)
    np.testing.assert_allclose(nearest(stiff, rows), nearest(flat, rows), atol=0.02)
    assert error(stiff, rows) == pytest.approx(error(flat, rows), rel=1e-3)


def test_the_moduli_mean_the_same_on_any_grid():
    coarse, fine = (
        error(kh.ElasticMap(n_nodes=n, bending=3e-4).fit(SHEET), SHEET) for n in (12, 24)
    )
    assert coarse == pytest.approx(fine, rel=0.25)


def test_rows_go_to_the_very_nearest_point_of_the_surface():
    model, rng = kh.ElasticMap(n_nodes=(8, 5)).fit(SHEET), np.random.default_rng(0)
    scores = model.transform(SHEET)
    assert len(np.unique(scores.round(9), axis=0)) > 0.95 * len(SHEET)
    np.testing.assert_allclose(scores.mean(axis=0), 0, atol=1e-9)
    places = rng.uniform(scores.min(axis=0), scores.max(axis=0), (5000, 2))
    points, rows = model.inverse_transform(places), rng.normal(size=(100, 3))
    np.testing.assert_allclose(model.transform(points[:200]), places[:200], atol=1e-6)
    found = np.linalg.norm(rows - nearest(model, rows), axis=1)
    assert (found <= cdist(rows, points).min(axis=1) + 1e-9).all()


@pytest.mark.parametrize("make", MODELS)
def test_origin_units_weights_and_precision(make):
    rows, weights = np.round(SHEET[:150] * 256) / 256, np.arange(150) % 3
    expected = make().fit_transform(rows)
    np.testing.assert_allclose(make().fit_transform(rows * 1024 + 1e9) / 1024, expected, atol=1e-5)
    single = make().fit_transform(rows.astype(np.float32))
    np.testing.assert_allclose(single, expected.astype(np.float32), atol=1e-5, strict=True)
    weighted = make(scale=True).fit(rows, sample_weight=weights).transform(rows)
    repeated = make(scale=True).fit(rows.repeat(weights, axis=0) * [1, 1e3, 1e-3])
    np.testing.assert_allclose(repeated.transform(rows * [1, 1e3, 1e-3]), weighted, atol=1e-5)


@pytest.mark.parametrize("make", MODELS)
def test_stopping_short_is_reported_and_a_failure_changes_nothing(make):
    with pytest.warns(AccuracyWarning, match=r"did not converge in 2 iterations.* \d\.\de-0\d"):
        model = make(max_iter=2, tol=1e-9).fit(SHEET)
    before = model.transform(SHEET[:5])
    with pytest.raises(DataError, match="No column varies"):
        model.fit(np.full((9, 2), 0.1))
    np.testing.assert_array_equal(model.transform(SHEET[:5]), before)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (kh.PrincipalCurve(closed=True), "one straight line. Use closed=False"),
        (kh.PrincipalCurve(degrees_of_freedom=1), "2 to 200"),
        (kh.PrincipalCurve(start=[[0, 0], [0, 0]]), "2 or more different points"),
        (kh.PrincipalCurve(start=[[90, 80], [60, 80], [60, 99]]), "nearest the same point"),
        (kh.ElasticMap(), "one straight line. Use n_components=1"),
        (kh.ElasticMap(3), "2 for a surface"),
        (kh.ElasticMap(1, n_nodes=(4, 4)), "one for each component"),
        (kh.ElasticMap(1, n_nodes=2), "3 or more"),
        (kh.ElasticMap(1, n_nodes=10**10), "Lower n_nodes"),
        (kh.ElasticMap(1, stretching=0, bending=0), "nothing holds"),
        (kh.ElasticMap(1, softening=()), "factors above 0"),
    ],
)
def test_bad_input(model, message):
    with pytest.raises((DataError, ParameterError, LimitError), match=message):
        model.fit(LINE)


def test_an_analysis_names_the_furthest_row_and_prints():
    table = pd.DataFrame(arc(0.5)[0], columns=["x", "y"]).rename(index="r{}".format)
    table.loc["r7"] = [0, 0.2]
    result = kh.analyze(table, kh.PrincipalCurve(), supplementary_rows=["r3"])
    assert 'furthest from it are "r7"' in repr(result)
    assert "best straight line" in result._repr_html_()
    assert result.supplementary_rows.residuals.loc["r3", "distance"] < 0.3
    assert "leads only to" not in repr(result)


def test_a_row_that_draws_the_curve_out_is_named():
    result = kh.analyze(kh.read_table(DATA / "lab_sheet.csv"), kh.PrincipalCurve(scale=True))
    assert 'of the curve leads only to "S020"' in " ".join(result.findings)
