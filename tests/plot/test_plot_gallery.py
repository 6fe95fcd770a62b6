import subprocess
import sys

import numpy as np
import pytest
from drawn import assert_tidy, axes, lab, noise

import karhunen as kh
from karhunen import plot
from karhunen._catalogue import ESTIMATORS, located
from karhunen.errors import ParameterError
from karhunen.plot._gallery import gallery

ALWAYS = {"scree-plot", "loadings", "contributions", "outlier-map"}
MAPS = {"map-of-the-rows", "biplot", "correlation-circle"}
COMPLEX = noise(30, 3).to_numpy() + 1j * noise(30, 3).to_numpy()[::-1]
CASES = {
    "lab sheet": (lab, ALWAYS | MAPS),
    "one component": (lambda: kh.analyze(noise(30, 4), kh.PCA(1)), ALWAYS | {"map-of-the-rows"}),
    "complex": (lambda: kh.analyze(COMPLEX, kh.PCA(2)), ALWAYS),
    "a line": (lambda: kh.analyze(np.outer([1.0, 2, 4], [1, 2]), kh.PCA(2)), ALWAYS | MAPS),
}

UNTOUCHED = """
import io, sys
import matplotlib, numpy as np
import karhunen as kh
from karhunen import plot
from karhunen.plot._gallery import gallery

result = kh.analyze(np.random.default_rng(0).normal(size=(20, 3)), kh.PCA(2))
before = matplotlib.rcParams.copy()
for exhibit in gallery(result):
    exhibit.render()[0].savefig(io.BytesIO(), dpi=30)
assert "matplotlib.pyplot" not in sys.modules
assert all(matplotlib.rcParams[key] == before[key] for key in before if key != "backend")
matplotlib.use("agg")
assert plot.scree(result).figure is sys.modules["matplotlib.pyplot"].gcf()
"""


@pytest.mark.parametrize("case", CASES)
def test_the_gallery_draws_what_suits_the_result(case):
    analyse, expected = CASES[case]
    exhibits = gallery(analyse())
    assert sorted(each.name for each in exhibits) == sorted(expected)
    for exhibit in exhibits:
        figure, words = exhibit.render()
        (ax,) = figure.axes
        assert_tidy(ax)
        assert words.endswith(".")
        assert not ax.get_title()
        assert not [text for text in ax.texts if text.get_text()[:20] == words[:20]]


@pytest.mark.parametrize(
    ("model", "y", "first"),
    [
        (kh.PCA(2), None, "biplot"),
        (kh.PCA(1), None, "map-of-the-rows"),
        (kh.PCA(2, rotation="varimax"), None, "loadings"),
        (kh.PCR(2), "x0", "observed-against-predicted"),
        (kh.PCAMonitor(2), None, "control-chart"),
        (kh.RDA(2, n_permutations=0), ["x0", "x1"], "triplot"),
    ],
)
def test_the_main_figure_is_the_one_that_users_look_for(model, y, first):
    assert gallery(kh.analyze(noise(40, 5), model, y=y))[0].name == first


def test_no_method_leads_with_its_scree_plot_or_puts_it_before_a_map():
    for name, place in ESTIMATORS.items():
        titles = list(dict.fromkeys(each.title for each in located(place)._method.figures))
        if "Scree plot" in titles:
            after = titles[titles.index("Scree plot") :]
            assert after != titles, name
            assert not [x for x in after if x.startswith(("Map", "Biplot", "Triplot"))], name


@pytest.mark.parametrize("draw", [plot.biplot, plot.correlation_circle])
@pytest.mark.parametrize(
    ("case", "words"), [("one component", "n_components=2"), ("complex", "moduli")]
)
def test_a_result_without_a_map_says_what_to_use(draw, case, words):
    with pytest.raises(ParameterError, match=words):
        draw(CASES[case][0](), ax=axes())


def test_pyplot_is_used_only_for_a_new_figure():
    subprocess.run([sys.executable, "-c", UNTOUCHED], check=True)
