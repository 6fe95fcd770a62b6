import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from matplotlib.quiver import Quiver
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from truth import RCase, dataset

import karhunen as kh
from karhunen.errors import ParameterError
from karhunen.plot._gallery import gallery

SPECIES, SOIL = dataset("varespec"), dataset("varechem")[["Al", "P", "K"]]


def drawn(function, result, **arguments):
    return function(result, ax=Figure().add_subplot(), caption=False, **arguments)


def points(ax):
    return np.asarray(ax.collections[-1].get_offsets())


def test_scaling_1_puts_rows_at_the_centres_of_their_species():
    result = kh.analyze(SPECIES, kh.CanonicalCA(n_permutations=0), y=SOIL)
    ax = drawn(kh.plot.triplot, result, scaling=1)
    species = next(line for line in ax.lines if line.get_marker() == "+").get_xydata()
    assert_allclose(points(ax), SPECIES.div(SPECIES.sum(axis=1), axis=0) @ species)
    ax = drawn(kh.plot.triplot, result, fitted=True)
    assert_allclose(points(ax), result.rows.fitted_coordinates.iloc[:, :2])
    with pytest.raises(ParameterError, match="scaling must be 1 or 2"):
        drawn(kh.plot.triplot, result, scaling=3)
    with pytest.raises(ParameterError, match="It is for Coinertia"):
        drawn(kh.plot.paired_scores, result)


def test_one_constraint_is_mapped_against_the_residuals():
    result = kh.analyze(SPECIES, kh.RDA(n_permutations=0), y=SOIL["Al"] > 100)
    assert "triplot" in [each.name for each in gallery(result)]
    ax = drawn(kh.plot.triplot, result)
    assert ax.get_ylabel().startswith("RES1 (")
    assert np.corrcoef(points(ax)[:, 1], SOIL["Al"] > 100)[0, 1] == pytest.approx(0, abs=1e-12)
    assert {"Al=True", "Al=False"} <= {text.get_text() for text in ax.texts}


def test_arrows_vanish_between_a_table_and_its_turned_copy():
    turned = 5 * SOIL.to_numpy() @ np.linalg.qr(np.vander([1, 2, 3]))[0]
    result = kh.analyze(SOIL, kh.Coinertia(n_permutations=0), y=turned)
    arrows = drawn(kh.plot.paired_scores, result).findobj(Quiver)[0]
    assert_allclose([arrows.U, arrows.V], 0, atol=1e-9)
    assert_allclose(np.std([arrows.X, arrows.Y], axis=1), 1)


def test_partial_points_surround_their_row():
    result = kh.analyze(dataset("wine"), kh.MFA(3, groups=RCase("mfa").params["groups"]))
    ax = drawn(kh.plot.partial_points, result, components=(1, 3), rows=["1CHA"])
    tails, heads = np.array(ax.collections[1].get_segments()).transpose(1, 0, 2)
    assert_allclose([tails[0], heads.mean(axis=0)], result.rows.coordinates.iloc[[1, 1], [0, 2]])
    assert len(ax.get_legend().get_texts()) == len(heads) == 5


def test_an_ellipse_is_as_large_as_normal_theory_says():
    rng = np.random.default_rng(0)
    views = rng.normal(size=(8, 2)) + 0.1 * rng.normal(size=(40, 8, 2))
    result = kh.analyze([cdist(x, x) for x in views], kh.DISTATIS(2))
    (ellipse,) = drawn(kh.plot.bootstrap_ellipses, result, rows=[3], level=0.9).findobj(Ellipse)
    expected = -2 * np.log(0.1) * np.sum(result.rows.standard_errors.loc[3] ** 2)
    assert (ellipse.width**2 + ellipse.height**2) / 4 == pytest.approx(expected, rel=0.1)
