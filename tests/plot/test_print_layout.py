"""Figures at the width of a journal's column: whole names, clear points, bands and loadings."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from drawn import axes, labels, names, noise, points, reference
from matplotlib.text import Text

import karhunen as kh
from karhunen import plot
from karhunen._drawing.canvas import TINY
from karhunen._drawing.fonts import fitted_names, width_of
from karhunen._roles.ordered_columns import leading_names
from karhunen.plot._gallery import gallery

ANSWERS = ["Dissatisfied", "Neither satisfied nor dissatisfied", "Satisfied"]
QUESTION = "How satisfied are you, all in all, with part {} of the service?"


def printed(result, name):
    """Return a figure's axes and caption. No text is small, clipped or on any other."""
    figure, words = next(x for x in gallery(result) if x.name == name).render(4.2)
    ax = figure.axes[0]
    texts = [*labels(ax), ax.xaxis.label, ax.yaxis.label]
    texts += ax.get_legend().get_texts() if ax.get_legend() else []
    texts += ax.get_yticklabels() * (name == "loadings")
    figure.set_dpi(288)
    figure.draw_without_rendering()
    boxes = np.array([Text.get_window_extent(x).extents for x in texts if x.get_text()])
    assert min(text.get_fontsize() for text in texts) >= TINY
    assert (boxes >= 0).all()
    assert (boxes[:, 2:] <= figure.bbox.max).all()
    are_met = (boxes[:, None, :2] < boxes[:, 2:]) & (boxes[:, None, 2:] > boxes[:, :2])
    assert are_met.all(axis=2).sum() == len(boxes)
    return ax, words


def unwrapped(texts):
    return [" ".join(text.get_text().split()) for text in texts]


def test_an_answer_is_wrapped_and_never_cut():
    given = [f"{QUESTION.format(1)}={answer}" for answer in ANSWERS]
    for width in (40, 90, 200):
        for answer, words in zip(ANSWERS, fitted_names(given, width, TINY), strict=True):
            assert "".join(words.split()).endswith("=" + answer.replace(" ", ""))
            assert width_of(words, TINY) <= width


def test_a_legend_has_whole_levels_and_long_names_have_a_key():
    table = noise(200, 12).set_axis([QUESTION.format(j) for j in range(12)], axis=1)
    result = kh.analyze(table.assign(overall=np.resize(ANSWERS, 200)), kh.PCA(2, scale=True))
    ax, _ = printed(result, "biplot")
    assert set(ANSWERS) <= set(unwrapped(ax.get_legend().get_texts()))
    (key,) = (text.get_text() for text in ax.texts if text.get_gid() == "key")
    lengths = np.hypot(*result.columns.coordinates.T.to_numpy())
    assert key.split("\n") == [
        f"[{j + 1}] {x}" for j, x in enumerate(table.columns[np.argsort(-lengths)])
    ]
    assert names(ax)[:12] == [f"[{j + 1}]" for j in range(12)]


def test_a_numbered_question_keeps_its_answers():
    cells = noise(150, 4).apply(lambda x: pd.qcut(x, 3, labels=ANSWERS).astype(str))
    result = kh.analyze(cells.rename(columns=QUESTION.format), kh.MCA(2))
    ax, _ = printed(result, "map-of-the-categories")
    shown = [x for x in unwrapped(labels(ax)) if "=" in x]
    assert {x.partition("=")[2].strip() for x in shown} == set(ANSWERS)


def test_no_label_hides_a_point_and_the_caption_counts_those_left_out():
    ax, words = printed(kh.analyze(reference("tea"), kh.MCA(2)), "map-of-rows-and-categories")
    spots = ax.transData.transform(points(ax))
    assert not [x for x in labels(ax) if x.get_window_extent().padded(4).count_contains(spots)]
    assert 10 < len(labels(ax)) < len(ax.texts)
    assert f"{len(ax.texts) - len(labels(ax))} of the {len(ax.texts)} names are left out" in words


def test_a_row_that_is_asked_for_is_named_even_in_a_crowd():
    result = kh.analyze(noise(2500, 3), kh.PCA(2))
    middle = (result.rows.coordinates**2).sum(axis=1).idxmin()
    ax = plot.scores(result, labels=[middle], caption=False, ax=axes((2, 2)))
    ax.set(xlim=(-1, 1), ylim=(-1, 1))
    ax.figure.draw_without_rendering()
    assert names(ax) == [str(middle)]


def test_a_questionnaire_leads_with_all_its_items_by_factor():
    rng = np.random.default_rng(0)
    values = np.tile(rng.normal(size=(200, 2)), 16) + 0.6 * rng.normal(size=(200, 32))
    table = pd.DataFrame(values).rename(columns=QUESTION.format)
    result = kh.analyze(table, kh.FactorAnalysis(2, rotation="varimax"))
    figures = [each.name for each in gallery(result)]
    assert figures[0] == "loadings"
    assert "biplot" not in figures
    ax, _ = printed(result, "loadings")
    assert unwrapped(ax.get_yticklabels()) == list(result.tables["sorted_loadings"].index)
    mesh = ax.collections[0]
    assert ((np.ravel(mesh.get_alpha()) < 1) == (abs(mesh.get_array()) < 0.3).ravel()).all()


def test_bands_are_runs_of_neighbours_that_stop_at_a_gap():
    positions = pd.Series({f"{x} nm": x for x in (*range(900, 920, 2), *range(1200, 1220, 2))})
    strengths = pd.Series({"902 nm": 3, "916 nm": 1, "918 nm": 1, "1200 nm": 2, "1202 nm": 2})
    expected = ["1200–1202 nm", "902 nm", "916–918 nm"]
    assert leading_names(strengths, positions) == expected
    assert leading_names(strengths, positions[::-1]) == expected
    assert leading_names(strengths[:0], positions) == []
    assert leading_names(strengths, None)[0] == "902 nm"


@cache
def calibration():
    """One peak, at 1,250 nm, follows the response."""
    rng, nm = np.random.default_rng(0), np.arange(1100, 1500, 5)
    y, other = rng.normal(size=(2, 60, 1))
    spectra = y * np.exp(-(((nm - 1250) / 20) ** 2)) + 0.02 * rng.normal(size=(60, len(nm)))
    table = pd.DataFrame(spectra + 0.1 * other, columns=[f"{x} nm" for x in nm])
    return kh.analyze(table.assign(y=y + 0.1 * rng.normal(size=y.shape)), kh.PLS(), y="y")


def test_vip_is_a_line_with_its_band_named_or_else_bars():
    result = calibration()
    ax, _ = printed(result, "importance-of-the-predictors")
    np.testing.assert_allclose(ax.lines[0].get_ydata(), result.model.vip_)
    assert ax.lines[1].get_ydata()[0] == 1
    assert names(ax) == ["1230–1270 nm"]
    assert 'The most important band is "1230–1270 nm".' in result.findings
    assert any(x.startswith("LV1") and "–" in x for x in result.findings)
    bars = plot.vip(result, top=3, ax=axes())
    np.testing.assert_allclose(
        [x.get_width() for x in bars.patches], np.sort(result.model.vip_)[:-4:-1]
    )


def test_the_dashed_line_is_one_standard_error_above_the_least_error():
    table, folds = noise(40, 4), np.arange(40) % 5
    splits = [(np.flatnonzero(folds != j), np.flatnonzero(folds == j)) for j in range(5)]
    result = kh.analyze(table, kh.PCR(cv=splits), y="x0")
    X, y = table.iloc[:, 1:].to_numpy(), table["x0"].to_numpy()
    best, squares = int(result.model.cv_errors_.argmin()), []
    for seen, held in splits:
        centred = X - X[seen].mean(axis=0)
        scores = centred @ np.linalg.svd(centred[seen])[2][:best].T
        slopes = np.linalg.lstsq(scores[seen], y[seen] - y[seen].mean())[0]
        squares.append(np.mean((y[held] - y[seen].mean() - scores[held] @ slopes) ** 2))
    curve, ring, limit = plot.cross_validation(result, ax=axes()).lines
    expected = np.sqrt(np.mean(squares) + np.std(squares, ddof=1) / np.sqrt(5))
    assert limit.get_ydata()[0] == pytest.approx(expected)
    assert ring.get_xdata()[0] == np.argmax(curve.get_ydata() <= expected)


def test_every_class_has_its_coefficients_and_a_thin_map_is_spread_out():
    rng, codes = np.random.default_rng(0), np.arange(60) % 6
    values = 9 * (codes + rng.normal(size=60))[:, None] + np.eye(6, 20)[codes] * 5
    table = pd.DataFrame(values + rng.normal(size=(60, 20)), columns=range(900, 940, 2))
    result = kh.analyze(table.assign(oil=np.array(list("abcdef"))[codes]), kh.PLS(5), y="oil")
    charts = plot.lines(result, table="coefficients", ax=axes()).child_axes
    assert [chart.get_title() for chart in charts] == list("abcdef")
    np.testing.assert_allclose([x.lines[0].get_ydata() for x in charts], result.model.coef_)
    ax, words = printed(result, gallery(result)[0].name)
    assert np.ptp(ax.transData.transform(points(ax))[:, 1]) > ax.bbox.height / 3
    assert "different scales" in words
