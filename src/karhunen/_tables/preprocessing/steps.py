"""The steps that there are, and how a user names them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from karhunen._messages import listed, quoted
from karhunen._sources.arrays import Array, Matrix
from karhunen._stored import stored
from karhunen._tables.preprocessing import arithmetic
from karhunen.errors import ParameterError


@dataclass(frozen=True)
class _Rule:
    change: Callable[..., Matrix]
    """Given the rows, and then what the step has learnt or else its number, if it has either."""
    words: str
    """For the Methods paragraph."""
    number: Literal["window", "count", "pseudocount", "amount"] | None = None
    reads_row: bool = True
    """Whether a cell's new value depends on the other cells of its row."""
    keeps_zeros: bool = False
    needs_positive: bool = False
    is_linear: bool = False
    derivative: int = 0
    looks_back: bool = False
    """Whether each row then becomes its change from the row before."""
    learns: Literal["mean", "columns", "bounds", "effects"] | None = None
    undo: Callable[[Array], Array] | None = None


def _of_cells(change: Any, words: str, undo: Any, keeps_zeros: bool = True) -> _Rule:
    return _Rule(change, words, None, False, keeps_zeros, needs_positive=True, undo=undo)


def _of_shares(change: Any, words: str) -> _Rule:
    return _Rule(change, words, keeps_zeros=True, needs_positive=True)


def _filter(derivative: int, what: str) -> _Rule:
    words = f"Savitzky-Golay {what}, of order 2 over {{:.0f}} points"
    change = partial(arithmetic.filter_evenly, derivative)
    return _Rule(change, words, "window", is_linear=True, derivative=derivative)


def _choice(words: str) -> _Rule:
    return _Rule(
        arithmetic.keep_columns, words, "count", False, True, is_linear=True, learns="columns"
    )


def _change(before: Any, words: str) -> _Rule:
    return _Rule(before, words, reads_row=False, looks_back=True)


def _square(roots: Array) -> Array:
    return np.asarray(np.maximum(roots, 0) ** 2)


RULES = {
    "log": _of_cells(arithmetic.log, "natural logarithms", np.exp, keeps_zeros=False),
    "log1p": _of_cells(arithmetic.log1p, "natural logarithms of one plus each value", np.expm1),
    "sqrt": _of_cells(arithmetic.sqrt, "square roots", _square),
    "total": replace(
        _of_shares(arithmetic.total, "each row divided by its total"), number="amount"
    ),
    "cpm": _of_shares(partial(arithmetic.total, amount=1e6), "counts per million"),
    "hellinger": _of_shares(arithmetic.hellinger, "square roots of each row's shares"),
    "clr": _Rule(arithmetic.clr, "centred log-ratios", "pseudocount", needs_positive=True),
    "snv": _Rule(arithmetic.snv, "standard normal variates"),
    "msc": _Rule(arithmetic.msc, "multiplicative scatter correction", learns="mean"),
    "smooth": _filter(0, "smoothing"),
    "derivative": _filter(1, "first derivatives"),
    "derivative2": _filter(2, "second derivatives"),
    "top": _choice("the {:,.0f} columns of largest variance"),
    "variable": _choice(
        "the {:,.0f} genes most dispersed for their means (Satija and others 2015)"
    ),
    "diff": _change(np.asarray, "each row's change from the one before"),
    "logdiff": _change(
        partial(arithmetic.log, for_zero='Use "diff", or make the cell blank.'),
        "the change in each natural logarithm from the row before",
    ),
}
_CLIP = _Rule(
    arithmetic.clip,
    "each value held within {:g} standard deviations of its column's mean",
    reads_row=False,
    keeps_zeros=True,
    learns="bounds",
    undo=np.asarray,
)
"""The last step of a PCA with `clip`."""
_CONDITIONS = _Rule(np.asarray, "", reads_row=False, learns="effects")
"""The step of a PCA that is given conditions. It needs those too, so the recipe takes it."""
_NUMBERS: dict[str, tuple[Callable[[float], bool], str]] = {
    "window": (lambda x: x >= 3 and x % 2 == 1, "an odd window of 3 or more, as in {}:11"),
    "count": (lambda x: x >= 1 and x % 1 == 0, "a number of columns, as in {}:500"),
    "amount": (lambda x: 0 < x < math.inf, "no number or a positive one, as in {}:10000"),
    "pseudocount": (lambda x: 0 < x < math.inf, "no number or a positive one, as in {}:0.5"),
}


@stored("Step")
@dataclass(frozen=True, eq=False)
class Step:
    name: str
    number: float | None = None
    learnt: Array | None = None
    """The mean row, each column's bounds or effects, or the positions of the columns kept."""
    positions: Array | None = None
    """For a window: the columns' runs and their places in those, unless they are one even run."""
    levels: Array | None = None
    """For conditions: the one value of each column that they wholly explain, or else NaN."""

    @property
    def rule(self) -> _Rule:
        return RULES.get(self.name) or {"clip": _CLIP, "conditions": _CONDITIONS}[self.name]

    @property
    def words(self) -> str:
        if self.rule.number == "pseudocount" and self.number:
            return f"{self.rule.words} after adding {self.number:g}"
        if self.rule.number == "amount" and self.number:
            return f"each row scaled to a total of {self.number:,.12g}"
        uneven = ", at the columns' own positions and stopping at gaps"
        return self.rule.words.format(self.number) + uneven * (self.positions is not None)

    def filter_matrix(self, n_columns: int) -> Matrix:
        """Return the sparse matrix that multiplies rows, for a step with a window."""
        even = np.array([np.zeros(n_columns), np.arange(n_columns)])
        positions = even if self.positions is None else self.positions
        return arithmetic.filter_matrix(self.rule.derivative, positions, int(self.number or 0))

    @cached_property
    def _uneven_filter(self) -> Matrix:
        assert self.positions is not None
        return self.filter_matrix(self.positions.shape[1])

    def __str__(self) -> str:
        return self.name if self.number is None else f"{self.name}:{self.number:.12g}"

    def __call__(self, rows: Matrix) -> Matrix:
        if self.rule.reads_row:
            arithmetic.check_complete(rows)
        if self.positions is not None:
            return np.ascontiguousarray(rows @ self._uneven_filter)
        setting = self.number if self.learnt is None else self.learnt
        return self.rule.change(rows) if setting is None else self.rule.change(rows, setting)


Steps = tuple[Step, ...]


def parse_steps(given: Any) -> Steps:
    """Parse `preprocess`, a list of names or one text with commas, into its steps."""
    if given is None:
        return ()
    texts = [given] if isinstance(given, str) else given
    is_ordered = isinstance(texts, Iterable) and not isinstance(texts, set | frozenset)
    if not is_ordered or not all(isinstance(x, str) for x in texts) or iter(texts) is texts:
        raise ParameterError(
            f'preprocess={given!r} is not valid. Give a list of steps, such as ["cpm", "log1p"].'
        )
    return tuple(_parse_step(part) for text in texts for part in text.split(",") if part.strip())


def series_steps(steps: Steps) -> Steps:
    """Return the steps up to the last that looks back at an earlier row, if any does."""
    places = [place for place, step in enumerate(steps, 1) if step.rule.looks_back]
    return steps[: max(places, default=0)]


def with_conditions(steps: Steps) -> Steps:
    """Return the steps with one that takes out the conditions: last, but before any clipping."""
    place = next((j for j, step in enumerate(steps) if step.name == "clip"), len(steps))
    return *steps[:place], Step("conditions"), *steps[place:]


def without_conditions(steps: Steps) -> Steps:
    return tuple(step for step in steps if step.name != "conditions")


def describe_steps(steps: Steps) -> str:
    return "; then ".join(f"{step.words} ({step})" for step in steps)


def _parse_step(text: str) -> Step:
    name, colon, digits = (part.strip() for part in text.lower().partition(":"))
    if name not in RULES:
        marks = {"window": ":W", "count": ":N"}
        known = [each + marks.get(rule.number or "", "") for each, rule in RULES.items()]
        raise ParameterError(
            f"There is no preprocessing step {quoted(text.strip())}. The steps are "
            f"{listed(known, len(known))}."
        )
    kind = RULES[name].number
    if not colon and kind in (None, "pseudocount", "amount"):
        return Step(name)
    is_valid, wanted = _NUMBERS[kind] if kind else (lambda _: False, "no number, as in {}")
    number = float(digits) if digits.replace(".", "", 1).isdecimal() else math.nan
    if not is_valid(number):
        raise ParameterError(f"The step {quoted(text.strip())} takes {wanted.format(name)}.")
    return Step(name, number)
