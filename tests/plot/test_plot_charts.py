import numpy as np
import pandas as pd
import pytest
from drawn import assert_tidy, axes, caption, lab, names, noise, points, reference, with_tables

import karhunen as kh
from karhunen import plot
from karhunen.errors import ParameterError


def line(ax, label):
    return next(each for each in ax.lines if each.get_label() == label)


def ticks(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


def test_scree_shows_eigenvalues_chance_and_intervals():
    result = kh.analyze(reference("usarrests"), bootstrap=20)
    ax = plot.scree(result, ax=axes())
    assert_tidy(ax)
    heights = [bar.get_height() for bar in ax.patches]
    assert heights == pytest.approx([2.4802, 0.9898, 0.3566, 0.1734], abs=1e-4)
    assert names(ax) == ["62.0%", "24.7%", "8.9%", "4.3%"]
    chance = result.tables["component_thresholds"]["parallel_analysis"]
    np.testing.assert_allclose(line(ax, "parallel analysis").get_ydata(), chance)
    whiskers = np.array(ax.collections[0].get_segments())[..., 1]
    np.testing.assert_allclose(whiskers, result.tables["eigenvalue_intervals"][["lower", "upper"]])


def test_each_cell_of_the_heat_map_is_beside_its_name():
    ax = plot.loadings(lab(), (3, 1), ax=axes())
    assert_tidy(ax)
    mesh = ax.collections[0]
    np.testing.assert_allclose(
        mesh.get_array(), lab().columns.coordinates.loc[ticks(ax), ["PC3", "PC1"]]
    )
    assert (mesh.norm.vmin, mesh.norm.vmax) == (-1, 1)


def test_a_weak_component_keeps_its_places_in_the_heat_map():
    values = np.zeros((100, 2))
    values[:90, 0], values[90:, 1] = np.linspace(9, 5, 90), np.linspace(0.2, 0.1, 10)
    result = with_tables(lab(), column_coordinates=pd.DataFrame(values, columns=["PC1", "PC2"]))
    assert ticks(plot.loadings(result, columns=4, ax=axes())) == ["0", "1", "90", "91"]


def test_pooled_contributions_are_shares_of_the_planes_variance():
    ax = plot.contributions(lab(), (1, 2), ax=axes())
    squares = (lab().columns.coordinates[["PC1", "PC2"]] ** 2).sum(axis=1)
    expected = (squares / squares.sum()).sort_values(ascending=False)
    assert ticks(ax) == list(expected.index)
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], expected)
    assert ax.lines[0].get_xdata()[0] == 1 / 13
    rows = plot.contributions(lab(), 2, of="rows", top=3, ax=axes())
    assert ticks(rows) == list(lab().rows.contributions["PC2"].nlargest(3).index)


def test_the_outlier_map_names_the_slip():
    ax = plot.outlier_map(lab(), ax=axes())
    assert_tidy(ax)
    assert sorted(names(ax)) == sorted(lab().tables["outliers"].index)
    np.testing.assert_allclose(
        points(ax)[-4:] ** 2, lab().tables["outliers"].sort_index()[["t2", "spe"]]
    )
    limits = ax.lines[0].get_xdata()[0] ** 2, ax.lines[1].get_ydata()[0] ** 2
    assert limits == pytest.approx((lab().statistics["t2_limit"], lab().statistics["spe_limit"]))


def test_new_rows_follow_the_models_own_in_a_control_chart():
    table = noise(120, 6)
    table.loc[110, "x2"] += 50
    result = kh.analyze(table, kh.PCAMonitor(2), supplementary_rows=range(100, 120))
    spe = pd.concat([result.tables[name] for name in ("control_chart", "new_row_diagnostics")]).spe
    ax = plot.control_chart(result, statistic="spe", ax=axes())
    assert_tidy(ax)
    np.testing.assert_allclose(line(ax, "SPE").get_ydata(), spe)
    assert line(ax, "limit").get_ydata()[0] == result.model.spe_limit_
    assert names(ax)[0] == "110"
    assert "of 20 new rows" in caption(ax)
    both = plot.control_chart(result, ax=axes())
    np.testing.assert_allclose(line(both, "SPE").get_ydata(), spe / result.model.spe_limit_)


def test_a_long_control_chart_keeps_a_single_spike():
    checks = pd.DataFrame(np.random.default_rng(0).random((200_000, 2)), columns=["t2", "spe"])
    checks.loc[123_456, "t2"] = 99
    checks["t2_alarm"] = checks["t2"] > 1
    ax = plot.control_chart(with_tables(lab(), diagnostics=checks), statistic="t2", ax=axes())
    drawn = line(ax, "T²").get_xydata().tolist()
    assert len(drawn) <= 1200
    assert [123_457, 99] in drawn


def test_regression_figures():
    table = reference("gasoline").iloc[:, ::10]
    result = kh.analyze(table, kh.PCR(), y="octane")
    ax = plot.predictions(result, ax=axes())
    assert_tidy(ax)
    np.testing.assert_allclose(points(ax), np.c_[result.model.predict(table), table["octane"]])
    curve, chosen, _ = plot.cross_validation(result, response="octane", ax=axes()).lines
    np.testing.assert_allclose(curve.get_ydata(), result.model.cv_errors_)
    assert chosen.get_xdata()[0] == result.model.n_components_
    with pytest.raises(ParameterError, match='Did you mean "octane"'):
        plot.predictions(result, response="octan")


@pytest.mark.parametrize(
    ("draw", "arguments", "words"),
    [
        (plot.predictions, {}, "kh.PCR"),
        (plot.cross_validation, {}, "kh.PCR"),
        (plot.control_chart, {"statistic": "q"}, '"t2", "spe"'),
        (plot.contributions, {"of": "cells"}, '"columns" or "rows"'),
        (plot.loadings, {"columns": 0}, "at least one"),
        (plot.scree, {"n_components": 0}, "whole number"),
    ],
)
def test_what_cannot_be_drawn_is_explained(draw, arguments, words):
    with pytest.raises(ParameterError, match=words):
        draw(lab(), **arguments)


@pytest.mark.parametrize("name", plot.__all__)
def test_an_estimator_is_not_a_result(name):
    with pytest.raises(ParameterError, match=r"kh\.analyze"):
        getattr(plot, name)(kh.PCA())
