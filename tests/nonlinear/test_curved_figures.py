import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch
from scipy.spatial.transform import Rotation
from truth import correlated

import karhunen as kh
from karhunen.errors import ParameterError
from karhunen.plot._gallery import Steering, gallery

ROWS = correlated(0, 40, 3)
RNG = np.random.default_rng(0)
TURNS = Rotation.from_rotvec(ROWS / 9).as_matrix()


def axes():
    return Figure().add_subplot()


def test_a_curve_in_two_columns_is_drawn_in_their_units():
    result = kh.analyze(ROWS[:, :2], kh.PrincipalCurve(scale=True))
    ax = kh.plot.manifold(result, ax=axes())
    np.testing.assert_allclose(ax.lines[0].get_xydata(), result.model.nodes_)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), ROWS[:, :2])


def test_a_grid_is_drawn_on_the_linear_plane():
    result = kh.analyze(ROWS, kh.ElasticMap(n_nodes=(5, 3)))
    lines = kh.plot.manifold(result, ax=axes()).collections[1].get_segments()
    assert [len(line) for line in lines] == [3] * 5 + [5] * 3
    np.testing.assert_allclose(lines[0], kh.PCA(2).fit(ROWS).transform(result.model.nodes_[0]))


def test_contours_are_the_scores_of_their_places():
    result = kh.analyze(ROWS[:, :2], kh.KernelPCA(2, scale=True))
    lines = kh.plot.kernel_contours(result, "PC2", ax=axes()).collections[-1]
    level, points = lines.levels[7], lines.get_paths()[7].vertices
    np.testing.assert_allclose(result.model.transform(points)[:, 1], level, atol=0.01)


@pytest.mark.parametrize(
    ("points", "strokes"),
    [
        (TURNS[:, 0], 1),
        (TURNS.reshape(40, 9) / 3**0.5, 1),
        (TURNS, 3),
        (TURNS @ np.diag([1, 2, 3]) @ TURNS.mT, 4),
        (RNG.normal(RNG.normal(size=(5, 3)), 0.1, (9, 5, 3)), 1),
    ],
)
def test_each_manifold_has_its_drawings(points, strokes):
    result = kh.analyze(points, kh.PGA(2))
    assert "principal-geodesics" in [each.name for each in gallery(result)]
    ax = kh.plot.geodesics(result, 2, ax=axes())
    assert len(ax.lines) == 5 * 2 * strokes
    assert ax.get_yticklabels()[0].get_text().startswith("PG2 (")


@pytest.mark.parametrize("name", ["manifold", "kernel_contours", "geodesics"])
def test_another_method_is_told_which_to_use(name):
    with pytest.raises(ParameterError, match=r"Analyse .*with kh\."):
        getattr(kh.plot, name)(kh.analyze(ROWS, kh.PCA(2)), ax=axes())


def test_arrows_are_regressions_on_the_chosen_axes():
    scores = kh.PCoA(3, metric="euclidean").fit_transform(ROWS)
    table = pd.DataFrame(ROWS, columns=list("abc")).assign(rise=scores @ [0, 3, -4])
    result = kh.analyze(table, kh.PCoA(2, metric="euclidean"), supplementary="rise")
    (exhibit,) = (x for x in gallery(result, Steering((2, 3))) if x.name == "supplementary-numbers")
    (ax,) = exhibit.render()[0].axes
    (tip,) = (x._posA_posB[1] for x in ax.patches if isinstance(x, FancyArrowPatch))
    assert ax.get_ylabel().startswith("PCoA3")
    np.testing.assert_allclose(tip / np.hypot(*tip), [0.6, -0.8])
