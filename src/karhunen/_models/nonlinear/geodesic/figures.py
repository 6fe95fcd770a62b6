"""What changes along each principal geodesic, as a row of small drawings."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from karhunen._drawing.canvas import FAINT, MAIN, PALETTE, finish, start
from karhunen._drawing.selection import Components, axis_titles, chosen_components, require_table
from karhunen._results.result import Result
from karhunen._sources.arrays import Array

_USUAL, _STEPS = 3, 5
_CELL = 0.44
"""How far a drawing may reach from the middle of its unit square."""
_TURN = np.linspace(0, 2 * np.pi, 73)
_OBLIQUE = np.array([[-0.5, -0.354], [0.866, -0.204], [0, 0.913]])
"""Space as seen from above and to one side."""

_Strokes = list[Array]


def _on_page(points: Array) -> Array:
    """Return the first three coordinates of points as they fall on the page."""
    d = points.shape[1]
    return np.pad(points, ((0, 0), (0, 2 - d))) if d <= 2 else points[:, :3] @ _OBLIQUE


def _square(entries: Array) -> Array:
    return entries.reshape(math.isqrt(len(entries)), -1)


def _direction(entries: Array, names: pd.Index) -> _Strokes:
    if len(entries) > 3:
        return [np.c_[np.linspace(-1, 1, len(entries)) * np.abs(entries).max(), entries]]
    return [_on_page(np.array([0 * entries, entries]))]


def _rotation(entries: Array, names: pd.Index) -> _Strokes:
    return [_on_page(np.array([0 * axis, axis])) for axis in _square(entries).T[:3]]


def _matrix(entries: Array, names: pd.Index) -> _Strokes:
    values, axes = np.linalg.eigh(_square(entries)[:3, :3])
    radii = (axes * np.sqrt(np.maximum(values, 0))).T
    seen = _on_page(radii)
    _, lengths, directions = np.linalg.svd(seen, full_matrices=False)
    outline = np.c_[np.cos(_TURN), np.sin(_TURN)][:, : len(lengths)] * lengths @ directions
    return [outline, *(np.array([-radius, radius]) for radius in seen)]


def _shape(entries: Array, names: pd.Index) -> _Strokes:
    d = 2 if names[2] == "x2" else 3 if names[2] == "z1" else sum(n.endswith("_1") for n in names)
    landmarks = entries.reshape(-1, d)
    return [_on_page(np.r_[landmarks, landmarks[:1]])]


_KINDS: dict[str, tuple[Callable[[Array, pd.Index], _Strokes], str]] = {
    "geodesic_directions": (
        _direction,
        "A direction is a line from the centre or, past three coordinates, their profile.",
    ),
    "geodesic_rotations": (
        _rotation,
        "A rotation is shown by where it takes the axes: x in blue, y in orange, z in green.",
    ),
    "geodesic_matrices": (
        _matrix,
        "A matrix is the ellipsoid of its first three variables, with its axes.",
    ),
    "geodesic_shapes": (_shape, "A shape is its landmarks, joined in their order."),
}


def geodesics(
    result: Result, components: Components = None, *, caption: bool = True, ax: Axes | None = None
) -> Axes:
    """Draw the points from -2 to +2 standard deviations along principal geodesics.

    Parameters
    ----------
    components : numbers or names
        Among the first ten. By default the first three.
    result, caption, ax
        As for `scores`.
    """
    known = getattr(result, "tables", ())
    kind = next((name for name in _KINDS if name in known), "geodesic_shapes")
    points, (draw, reading) = require_table(result, kind, "Analyse with kh.PGA()."), _KINDS[kind]
    traced = result.tables["components"].index[: len(points) // _STEPS]
    names = chosen_components(result, components, traced, _USUAL)
    series = points.to_numpy().reshape(len(traced), _STEPS, -1)[traced.get_indexer(names)]
    drawings = [[draw(point, points.columns) for point in line] for line in series]
    size = _CELL / max(np.abs(each).max() for line in drawings for cell in line for each in cell)
    style = "-" if kind == "geodesic_matrices" else "o-"
    ax = start(ax, (7.2, 1.1 + 1.25 * len(names)), grid=None)
    for row, line in enumerate(drawings):
        for step, strokes in enumerate(line, -2):
            for number, (stroke, mean) in enumerate(zip(strokes, line[2], strict=True)):
                colour = PALETTE[number] if kind == "geodesic_rotations" else MAIN
                ax.plot(*(mean * size + (step, -row)).T, color=FAINT, linewidth=0.9)
                ax.plot(*(stroke * size + (step, -row)).T, style, color=colour, lw=1.4, ms=2.5)
    ax.set(xlim=(-2.5, 2.5), ylim=(0.5 - len(names), 0.5), aspect="equal")
    ax.set_xticks(range(-2, 3), ["−2 SD", "−1 SD", "mean", "+1 SD", "+2 SD"])
    ax.set_yticks(-np.arange(len(names)), axis_titles(result, names))
    opening = "Each row walks along one geodesic through the Fréchet mean, which is in grey."
    return finish(ax, [opening, reading], caption)
