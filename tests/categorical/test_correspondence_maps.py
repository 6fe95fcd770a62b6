import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from truth import RCase

import karhunen as kh
from karhunen.errors import ParameterError
from karhunen.plot._gallery import gallery

CHILDREN = RCase("ca").table.iloc[:14]
TEA = RCase("mca").X.iloc[:, -6:]


def named_points(draw, result, **options):
    """Before the figure is drawn, each name stands on its point."""
    ax = draw(result, ax=Figure().add_subplot(), caption=False, **options)
    return {text.get_text(): text.get_position() for text in ax.texts}


@pytest.fixture(scope="module")
def ca():
    return kh.analyze(CHILDREN, kh.CA(), supplementary=["thirty", "fifty", "more_fifty"])


@pytest.fixture(scope="module")
def mca():
    return kh.analyze(TEA, kh.MCA(2, correction="greenacre"), supplementary="price")


def test_the_symmetric_map_shows_principal_coordinates(ca):
    points = named_points(kh.plot.correspondence_map, ca, components=(1, 3))
    for name, kind in (("war", ca.rows), ("cep", ca.columns), ("fifty", ca.supplementary_columns)):
        assert_allclose(points[name], kind.coordinates.loc[name, ["PC1", "PC3"]])


@pytest.mark.parametrize("scaling", ["rows", "columns"])
def test_in_an_asymmetric_map_one_cloud_averages_the_other(ca, scaling):
    points, counts = (
        named_points(kh.plot.correspondence_map, ca, scaling=scaling),
        CHILDREN.iloc[:, :5],
    )
    counts = counts if scaling == "rows" else counts.T
    for name, row in counts.iterrows():
        assert_allclose(points[name], np.average([points[each] for each in counts], 0, row))


def test_the_maps_of_an_mca(mca):
    points = named_points(kh.plot.category_map, mca)
    for name in ("Tea=green", "price=p_upscale"):
        assert_allclose(points[name], mca.categories.coordinates.loc[name])
    assert list(named_points(kh.plot.category_map, mca, categories=["Tea=black"])) == ["Tea=black"]
    assert_allclose(named_points(kh.plot.variable_map, mca)["how"], mca.tables["eta2"].loc["how"])
    points = named_points(kh.plot.correspondence_map, mca, scaling="columns")
    rows = mca.rows.coordinates / mca.rows.coordinates.std(ddof=0)
    assert_allclose(points["Tea=green"], rows[TEA["Tea"] == "green"].mean())


def test_each_report_has_its_own_maps_and_no_biplot(ca, mca):
    dca = kh.analyze(RCase("dca").X, kh.DCA())
    for result, own in (
        (ca, {"map-of-rows-and-columns", "asymmetric-map"}),
        (mca, {"map-of-the-categories", "map-of-the-variables", "map-of-rows-and-categories"}),
        (dca, {"map-of-rows-and-columns"}),
    ):
        shared = {"scree-plot", "map-of-the-rows", "contributions"}
        assert {each.name for each in gallery(result)} == own | shared
    with pytest.raises(ParameterError, match="scaling must be 'rows', not 'symmetric'"):
        kh.plot.correspondence_map(dca, scaling="symmetric")


def test_a_map_of_another_method_is_refused(ca):
    with pytest.raises(ParameterError, match="Analyse with CA"):
        kh.plot.correspondence_map(kh.analyze(CHILDREN, kh.PCA(2)))
    with pytest.raises(ParameterError, match=r"Analyse with kh\.MCA"):
        kh.plot.variable_map(ca)
