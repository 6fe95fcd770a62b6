import io
import pickle

import numpy as np
import pandas as pd
import pytest
from drawn import (
    assert_tidy,
    axes,
    caption,
    decathlon,
    ellipses,
    inside,
    lab,
    names,
    noise,
    points,
    reference,
    tips,
    with_tables,
)
from matplotlib.figure import Figure
from scipy import stats

import karhunen as kh
from karhunen import plot
from karhunen.errors import ParameterError

A = np.array([[1.0, 1], [1, 2], [4, 4], [5, 4]])


@pytest.mark.parametrize("draw", [plot.correlation_circle, plot.biplot])
@pytest.mark.parametrize("size", [(9, 4), (4, 7)])
def test_the_angle_on_the_page_gives_the_correlation(draw, size):
    ax = draw(kh.analyze(A, kh.PCA(scale=True)), ax=axes(size))
    ax.figure.draw_without_rendering()
    u, v = ax.transData.transform(tips(ax)) - ax.transData.transform((0, 0))
    assert u @ v / np.hypot(*u) / np.hypot(*v) == pytest.approx(0.9432, abs=5e-4)


def test_a_biplot_shows_the_tables_and_states_its_factor():
    result = lab()
    ax = plot.biplot(result, (3, "PC1"), color="cultivar", ax=axes())
    factor = float(caption(ax).split("multiplied by ")[1].split(". ")[0])
    loadings = result.columns.coordinates.loc[names(ax)[:13], ["PC3", "PC1"]]
    np.testing.assert_allclose(tips(ax), factor * loadings)
    scores = result.rows.coordinates[["PC3", "PC1"]]
    np.testing.assert_allclose(np.sort(points(ax), axis=0), np.sort(scores, axis=0))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("PC3 (11.1%)", "PC1 (35.9%)")
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["A", "B", "C"]
    centres = result.categories.coordinates[["PC3", "PC1"]]
    np.testing.assert_allclose([each.center for each in ellipses(ax)], centres)


@pytest.mark.parametrize("draw", [plot.biplot, plot.correlation_circle])
@pytest.mark.parametrize("layout", ["constrained", None])
def test_labels_neither_overlap_nor_clip_at_any_size(draw, layout):
    ax = draw(lab(), ax=axes((6.4, 4.8), layout))
    assert_tidy(ax)
    assert set(lab().active_columns) <= set(names(ax))
    ax.figure.set_size_inches(9, 6)
    ax.figure.set_dpi(200)
    assert_tidy(ax)
    ax.set(xlim=(0, 1), ylim=(0, 1))
    assert_tidy(ax)
    assert "malic_acid" not in names(ax)


def test_every_state_is_named():
    ax = plot.biplot(kh.analyze(reference("usarrests")), ax=axes())
    assert_tidy(ax)
    assert len(names(ax)) == 54


def test_labels_without_room_are_hidden():
    ax = plot.scores(lab(), labels=True, caption=False, ax=axes((3.5, 3)))
    assert_tidy(ax)
    assert 20 < len(names(ax)) < 178


def test_panels_may_share_axes_and_be_pickled():
    figure = Figure((11, 5), layout="constrained")
    for ax, pair in zip(
        figure.subplots(1, 2, sharex=True, sharey=True), [(1, 2), (1, 3)], strict=True
    ):
        plot.biplot(lab(), pair, ax=ax)
    for ax in pickle.loads(pickle.dumps(figure)).axes:
        assert_tidy(ax)


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_an_ellipse_holds_its_share_of_normal_rows(level):
    result, halves = kh.analyze(noise(20_000, 4), kh.PCA(2)), np.arange(20_000) % 2
    ax = plot.scores(result, color=halves, level=level, ax=axes())
    for half, ellipse in enumerate(ellipses(ax)):
        own = result.rows.coordinates.to_numpy()[halves == half]
        assert inside(ellipse, own).mean() == pytest.approx(level, abs=0.01)
    assert f"{level:.0%} of a normal" in caption(ax)


def test_the_edge_of_a_confidence_ellipse_is_where_hotellings_test_gives_five_percent():
    ax = plot.scores(lab(), ellipses="mean", ax=axes())
    own = lab().rows.coordinates.to_numpy()[:59, :2]
    offsets = ellipses(ax)[0].get_patch_transform().transform([[1, 0], [0.6, 0.8]]) - own.mean(0)
    t2 = 59 * np.sum(offsets @ np.linalg.inv(np.cov(own.T)) * offsets, axis=1)
    np.testing.assert_allclose(stats.f.sf(t2 * 57 / (2 * 58), 2, 57), 0.05)
    assert "confidence" in caption(ax)


def test_weights_move_the_group_means():
    weights = np.arange(1.0, 42)
    result = kh.analyze(
        reference("decathlon"), kh.PCA(2, scale=True), weights=weights, weight_kind="repeats"
    )
    ax = plot.scores(with_tables(result, row_weights=pd.DataFrame({"weight": weights})), ax=axes())
    np.testing.assert_allclose(
        [each.center for each in ellipses(ax)], result.categories.coordinates
    )


def test_supplementary_elements_are_drawn():
    result = decathlon()
    ax = plot.scores(result, color="Points", ax=axes())
    assert_tidy(ax)
    assert "Karpov" in names(ax)
    np.testing.assert_allclose(points(ax)[-1], result.supplementary_rows.coordinates.iloc[0, :2])
    assert ax.child_axes[0].get_ylabel() == "Points"
    ax = plot.correlation_circle(result, columns=["Rank"], ax=axes())
    np.testing.assert_allclose(tips(ax), result.supplementary_columns.correlations.iloc[:1, :2])


def test_a_series_of_colours_is_matched_by_label():
    groups = lab().tables["groups"]["cultivar"]
    expected = points(plot.scores(lab(), ax=axes()))
    for color in (groups[::-1], groups.to_numpy(), list(groups), groups.reset_index(drop=True)):
        np.testing.assert_array_equal(points(plot.scores(lab(), color=color, ax=axes())), expected)


def test_many_groups_stay_distinct_and_no_row_is_lost():
    color = [None, *(f"g{row % 30}" for row in range(177))]
    ax = plot.scores(lab(), color=color, ellipses=None, ax=axes())
    assert_tidy(ax)
    keys = ax.get_legend().legend_handles
    assert len({(key.get_color(), key.get_marker()) for key in keys}) == len(keys) == 21
    assert [key.get_label() for key in keys[-2:]] == ["11 other groups", "(missing)"]
    assert len(points(ax)) == 178


def test_a_density_puts_the_rows_where_they_are_and_keeps_a_wild_one():
    rng = np.random.default_rng(0)
    xy = np.r_[
        rng.normal((-8, 3), 1, (150_000, 2)), rng.normal((8, -3), 1, (50_000, 2)), [[900, 0]]
    ]
    result = with_tables(lab(), row_coordinates=pd.DataFrame(xy, columns=["PC1", "PC2"]))
    ax = plot.scores(result, color=False, ax=axes())
    shades, (left, right, bottom, top) = ax.images[0].get_array()[..., 3], ax.images[0].get_extent()
    row, column = np.argwhere(shades == shades.max()).mean(axis=0) / len(shades)
    peak = left + column * (right - left), bottom + row * (top - bottom)
    assert peak == pytest.approx((-8, 3), abs=0.4)
    assert points(ax).tolist() == [[900, 0]]
    assert "200,001 rows" in caption(ax)


@pytest.mark.parametrize("n", [1000, 3000, 100_000])
def test_an_svg_stays_small(n):
    rng = np.random.default_rng(0)
    xy = pd.DataFrame(rng.uniform(-1, 1, (n, 2)), columns=["PC1", "PC2"])
    ax = plot.biplot(with_tables(lab(), row_coordinates=xy), color=rng.random(n), ax=axes())
    ax.figure.savefig(file := io.BytesIO(), format="svg", dpi=150)
    assert len(file.getvalue()) < 400_000


def test_of_many_columns_the_strongest_are_drawn():
    result = kh.analyze(noise(30, 5000), kh.PCA(2, scale=True))
    ax = plot.correlation_circle(result, ax=axes())
    assert_tidy(ax)
    assert set(names(ax)) == set(result.columns.cos2.sum(axis=1).nlargest(20).index)
    assert "Of 5,000 columns" in caption(ax)


def test_axes_give_rotated_shares_or_none():
    result = kh.analyze(reference("decathlon"), kh.PCA(3, scale=True, rotation="promax"))
    ax, components = plot.biplot(result, ax=axes()), result.tables["components"]
    assert ax.get_xlabel() == f"RC1 ({components['proportion'].iloc[0]:.1%})"
    assert "are correlated" in caption(ax)
    unshared = with_tables(result, components=components.assign(proportion=np.nan))
    assert plot.biplot(unshared, ax=axes()).get_xlabel() == "RC1"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"components": (0, 1)}, "numbered from 1"),
        ({"components": (1, 4)}, "kept 3"),
        ({"components": (1, 1.5)}, "no component 1.5"),
        ({"components": (2, 2)}, "different"),
        ({"components": (1, 2, 3)}, "two components"),
        ({"components": 1}, "two components"),
        ({"color": "cultivra"}, 'Did you mean "cultivar"'),
        ({"color": [1, 2]}, "178 active rows"),
        ({"color": pd.Series([1], ["S000"])}, 'lacks "S001"'),
        ({"columns": ["alcohl"]}, 'Did you mean "alcohol"'),
        ({"labels": "S20"}, '"S020"|"S120"'),
        ({"labels": -1}, "negative"),
        ({"ellipses": "hull"}, '"rows", "mean"'),
        ({"level": 95}, "0.95"),
        ({"ax": [None]}, "one matplotlib Axes"),
    ],
)
def test_a_bad_argument_is_named(arguments, words):
    with pytest.raises(ParameterError, match=words):
        plot.biplot(lab(), **arguments)
