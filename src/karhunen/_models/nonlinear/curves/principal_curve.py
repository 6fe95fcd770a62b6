"""Principal curves (Hastie and Stuetzle 1989), and the smoothing splines that fit them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg, optimize, sparse

from karhunen._messages import parameter, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import checked_cells
from karhunen._models.base.method import Command
from karhunen._models.nonlinear.curves import projector
from karhunen._models.nonlinear.curves.piecewise_linear import Polyline
from karhunen._models.nonlinear.curves.projector import FOLDS, ROUGHLY, Projector, Start
from karhunen._results.description import Description
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array
from karhunen._stored import stored
from karhunen._tables.preprocessing.recipe import Preprocessed, apply_steps
from karhunen._tables.table import as_table
from karhunen.errors import ParameterError

_OPEN_FREEDOMS, _CLOSED_FREEDOMS = (5.0, 7.0, 10.0, 14.0, 20.0, 28.0), (9.0, 13.0, 18.0, 25.0, 36.0)
_MOST_FREEDOM, _ROWS_A_FREEDOM = 200, 8
_SEGMENTS_A_KNOT = 3
_NEGLIGIBLE = 1e-8
"""A share of the variance. Changes in a smaller distance are judged against this."""
_FEWEST_KNOTS = 48
_LOG_PENALTIES = (-18.0, 30.0)


@stored("PrincipalCurve")
class PrincipalCurve(Projector):
    """A smooth curve through the middle of the rows. A row's score is its arc length along it.

    Parameters
    ----------
    closed : bool
        Fit a loop.
    degrees_of_freedom : float or None
        2 is a straight line, and more bends more. By default, held-out rows choose.
        They then start from 5, or 9 for a loop. They are those of each column's smoothing spline.
    start : array, frame or None
        Points, in order and in the data's units, that sketch the curve. By default the first
        principal component, or for a loop an ellipse in the plane of the first two.
    scale : bool or "pareto"
        Standardise the columns.
    tol : float
        Stop when the mean squared distance changes by less than this share of itself.
    max_iter : int
        The most iterations.
    preprocess : list of str or None
        As in `PCA`.

    Attributes
    ----------
    nodes_ : array of shape (nodes, p)
        Points along the curve, in the data's units.
    length_ : float
    mean_squared_distance_, explained_variance_ratio_ : float
        Of the rows from the curve, and one less its share of their variance.
    mean_, scale_ : arrays of shape (p,)
    n_iter_, n_components_, n_features_in_, feature_names_in_

    Notes
    -----
    Each column is smoothed against arc length by a cubic spline, and the rows are projected again.
    Scores run from 0 to `length_`, in standard deviations if `scale=True`. An open curve goes
    straight on past its ends, so a new row can score outside that range.

    By default the degrees of freedom, up to 28, are judged in four folds on up to 1,500 rows. A
    longer curve lies nearer new rows too, so its extent counts against it. The stiffest fit within
    a standard error of the best is kept. Under 20 rows there is no such test. Blanks are as in
    `KernelPCA`.

    Examples
    --------
    >>> import numpy as np, karhunen as kh
    >>> angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    >>> curve = kh.PrincipalCurve(closed=True).fit(np.c_[np.cos(angles), np.sin(angles)])
    >>> round(curve.length_, 1), curve.inverse_transform(curve.transform([[2, 2]])).round(1)
    (6.3, array([[0.7, 0.7]]))
    """

    _method = Projector._method.extended(
        command=Command(
            "principal-curve",
            question="Do the rows lie along one curve?",
            main=["closed"],
            flags=["closed", "degrees_of_freedom", "scale", "max_iter"],
            defaults={"scale": True},
            prints={"curved_fit": "Fit"},
        ),
    )
    length_: float
    n_iter_: int
    _freedom: float

    def __init__(
        self,
        *,
        closed: bool = False,
        degrees_of_freedom: float | None = None,
        start: Any = None,
        scale: bool | str = False,
        tol: float = 1e-4,
        max_iter: int = 200,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.closed = closed
        self.degrees_of_freedom = degrees_of_freedom
        self.start = start
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.preprocess = preprocess

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Smooth the columns against arc length and project the rows, in turn."""
        closed = check.flag("closed", self.closed)
        tol, max_iter = check.number("tol", self.tol), check.whole("max_iter", self.max_iter)
        table, weights = self._training(X, sample_weight)
        start = projector.start_of(table, weights, self.scale, 1 + closed, "Use closed=False.")
        freedoms = self._freedoms(start.distinct())
        tested = None
        if len(freedoms) > 1:
            tested = projector.cross_validate(start, self._path, 1, FOLDS, chooses=True)
        *earlier, freedom = freedoms[: 1 + (tested.stage if tested else 0)]
        shares = self._first_shares(start, closed)
        for each in earlier:
            shares = _relax(start, shares, each, closed, ROUGHLY, max_iter).shares
        relaxed = _relax(start, shares, freedom, closed, tol, max_iter)
        if relaxed.change > tol:
            warn(
                f"The curve did not converge in {max_iter} iterations: its mean squared distance "
                f"last changed by {min(relaxed.change, 1):.1e} of itself, and tol is {tol:g}. "
                f"Raise {parameter('max_iter')}, or change {parameter('degrees_of_freedom')}."
            )
        curve = relaxed.curve
        state: dict[str, Any] = {"_validation": tested, "length_": float(curve.ticks[-1])}
        state |= {"n_iter_": relaxed.iterations, "_freedom": freedom}
        self._adopt_shape(start, curve, curve.nodes, start.project(curve)[1], state)
        return self

    def _freedoms(self, start: Start) -> list[float]:
        least = 3 if self.closed else 2
        if (freedom := self.degrees_of_freedom) is not None:
            return [check.number("degrees_of_freedom", freedom, least, _MOST_FREEDOM)]
        first, *others = _CLOSED_FREEDOMS if self.closed else _OPEN_FREEDOMS
        return [first, *(each for each in others if _ROWS_A_FREEDOM * each <= start.n_rows)]

    def _directions(self) -> int:
        return 1 + bool(self.closed)

    def _path(self, start: Start) -> Iterator[Polyline]:
        shares = self._first_shares(start, self.closed)
        for freedom in self._freedoms(start):
            relaxed = _relax(start, shares, freedom, self.closed, ROUGHLY, self.max_iter)
            shares = relaxed.shares
            yield relaxed.curve

    def _first_shares(self, start: Start, closed: bool) -> Array:
        if self.start is None:
            scores = start.rows @ start.axes.T / start.deviations
            if closed:
                return np.asarray(np.arctan2(scores[:, 1], scores[:, 0]) / (2 * np.pi) % 1)
            return np.asarray((scores[:, 0] - scores.min()) / np.ptp(scores))
        if isinstance(table := start.table, Preprocessed):
            sketched = as_table(self.start, table.raw.columns)
            is_whole = sketched.source.n_columns == table.raw.source.n_columns
            sketched = apply_steps(sketched, table.steps) if is_whole else sketched
        else:
            sketched = as_table(self.start, table.columns)
        points = checked_cells(sketched, dtype=float)
        if points.shape[1] != len(start.mean) or len(np.unique(points, axis=0)) < 2 + closed:
            raise ParameterError(
                f"start has the shape {points.shape}. Give {2 + closed} or more different points, "
                f"each with the data's {len(start.mean):,} columns."
            )
        points = (points - start.mean) / start.scale
        sketch = Polyline(np.r_[points, points[:1]] if closed else points, closed)
        return _shares(start.project(sketch)[0][:, 0], sketch)

    def _describe(self, study: Study) -> Description:
        closed = isinstance(self._shape, Polyline) and self._shape.is_closed
        description = self._description(
            study,
            "Principal curve analysis",
            f"{'A closed' if closed else 'An open'} curve was fitted by Hastie and Stuetzle's "
            f"(1989) iteration, with smoothing splines of {self._freedom:g} degrees of freedom.",
        )
        description.statistics["length"] = self.length_
        first = self._method.axis_names.at(0)
        where = "round the loop, whose two ends meet" if closed else "from one end"
        meaning = f"{first} is the arc length {where}: from 0 to {self.length_:.4g}."
        description.findings.insert(1, meaning)
        return description


@dataclass(frozen=True)
class _Relaxed:
    curve: Polyline
    shares: Array
    """Where each row lies along it."""
    iterations: int
    change: float


def _relax(
    start: Start, shares: Array, freedom: float, closed: bool, tol: float, max_iter: int
) -> _Relaxed:
    at = np.linspace(0, 1, _SEGMENTS_A_KNOT * _interval_count(freedom) + 1)
    distances = [np.inf]
    for _ in range(max_iter):
        curve = Polyline(_smooth(shares, start.rows, start.masses, freedom, closed, at), closed)
        places, distance = start.project(curve)
        shares = _shares(places[:, 0], curve)
        change = abs(distances[-1] - distance) / max(distance, _NEGLIGIBLE * start.variance)
        distances.append(distance)
        if change <= tol:
            break
    curve = curve if closed else curve.between(places.min(), places.max())
    return _Relaxed(curve, shares, len(distances) - 1, change)


def _shares(places: Array, curve: Polyline) -> Array:
    """Return arc lengths as shares of the stretch that the rows cover."""
    if not np.ptp(places):
        raise ParameterError(
            "Every row lies nearest the same point of the curve. Give a start that runs "
            "through the rows."
        )
    if curve.is_closed:
        return np.asarray(places / curve.ticks[-1])
    return np.asarray((places - places.min()) / np.ptp(places))


def _interval_count(freedom: float) -> int:
    """Return enough intervals that the penalty, and not their number, sets the smoothness."""
    return max(_FEWEST_KNOTS, int(4 * freedom))


def _basis(places: Array, intervals: int, is_closed: bool) -> sparse.csr_array:
    """Return the cubic B-splines on equal intervals of [0, 1], at these places."""
    cell = np.minimum((places * intervals).astype(int), intervals - 1)
    t = places * intervals - cell
    s = 1 - t
    splines = [s * s * s, 4 - 3 * t * t * (1 + s), 4 - 3 * s * s * (1 + t), t * t * t]
    values = np.column_stack(splines)
    size = intervals if is_closed else intervals + 3
    columns = (cell[:, None] + np.arange(4)) % size
    starts = np.arange(0, values.size + 1, 4)
    return sparse.csr_array((values.ravel() / 6, columns.ravel(), starts), (len(places), size))


def _smooth(
    places: Array, rows: Array, masses: Array, freedom: float, is_closed: bool, at: Array
) -> Array:
    """Smooth each column against places in [0, 1], and return its values `at` others."""
    intervals = _interval_count(freedom)
    basis = _basis(places, intervals, is_closed)
    weighted = basis.T.multiply(masses).tocsr()
    gram, identity = (weighted @ basis).toarray(), np.eye(basis.shape[1])
    bends = np.diff(np.r_[identity, identity[:2]] if is_closed else identity, 2, axis=0)
    # Demmler and Reinsch's basis makes both matrices diagonal, so a penalty's trace is a sum.
    fidelity, modes = linalg.eigh(gram, gram + bends.T @ bends)
    roughness = np.sum((bends @ modes) ** 2, axis=0)
    fidelity = np.maximum(fidelity, 0)

    def excess(log_penalty: float) -> float:
        return float(np.sum(fidelity / (fidelity + np.exp(log_penalty) * roughness))) - freedom

    low, high = _LOG_PENALTIES
    if excess(low) > 0 > excess(high):
        log_penalty = optimize.brentq(excess, low, high)
    else:  # Too few distinct places for that freedom, or a straight line.
        log_penalty = low if excess(low) <= 0 else high
    gains = 1 / (fidelity + np.exp(log_penalty) * roughness)
    coefficients = (modes * gains) @ (modes.T @ (weighted @ rows))
    return np.asarray(_basis(at, intervals, is_closed) @ coefficients)
