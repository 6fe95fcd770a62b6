"""Results to draw, and ways to measure what was drawn."""

from dataclasses import replace
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, FancyArrowPatch

import karhunen as kh
from karhunen._results.result import Named

TESTS = Path(__file__).parents[1]


@cache
def lab(name="lab_sheet.csv"):
    return kh.analyze(kh.read_table(TESTS / "data" / name))


def reference(name):
    return pd.read_csv(TESTS / "reference" / "data" / f"{name}.csv", index_col=0)


@cache
def decathlon():
    extras = {"supplementary": ["Rank", "Points"], "supplementary_rows": ["Karpov"]}
    return kh.analyze(reference("decathlon"), kh.PCA(3, scale=True), **extras)


def noise(n, p):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(n, 2)) @ rng.normal(size=(2, p)) + rng.normal(size=(n, p))
    return pd.DataFrame(values).add_prefix("x")


def with_tables(result, **tables):
    return replace(result, tables=Named({**result.tables, **tables}))


def axes(size=(7.2, 6), layout="constrained"):
    return FigureCanvasAgg(Figure(size, layout=layout)).figure.add_subplot()


def caption(ax):
    return next(text.get_label() for text in ax.texts if text.get_gid() == "caption")


def labels(ax):
    return [text for text in ax.texts if text.get_visible() and text.get_gid() != "caption"]


def names(ax):
    return [text.get_text() for text in labels(ax)]


def points(ax):
    return np.concatenate(
        [each.get_offsets() for each in ax.collections if hasattr(each, "_sizes")]
    )


def tips(ax):
    return np.array([each._posA_posB[1] for each in ax.patches if type(each) is FancyArrowPatch])


def ellipses(ax):
    return [each for each in ax.patches if type(each) is Ellipse]


def inside(ellipse, xy):
    return np.hypot(*ellipse.get_patch_transform().inverted().transform(xy).T) <= 1


def assert_tidy(ax):
    """No label overlaps another or leaves the axes, and nothing leaves the figure."""
    ax.figure.draw_without_rendering()
    boxes = [(text.get_text(), text.get_window_extent()) for text in labels(ax)]
    assert not [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)]
    for name, box in boxes:
        assert all(ax.bbox.contains(*corner) for corner in box.corners()), name
    page = ax.figure.bbox.padded(1)
    assert all(page.contains(*corner) for corner in ax.get_tightbbox().corners())
