"""What is kept of a stream of batches: enough to give the answer of all its rows.

Rows wait as they are while they take less room than a summary. They are then folded into a QR
triangle if there are few columns, the p x p moments if those fit, or else a sketch. Moments give
way to a triangle as soon as the spectrum is too graded to survive squaring.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.eigenproblem import Settings
from karhunen._linalg.basics.finite import check_finite
from karhunen._linalg.kernels import ops
from karhunen._linalg.routes import precision
from karhunen._linalg.routes.decompose import decompose, decompose_summary
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._linalg.solvers.covariance import rounding_error
from karhunen._linalg.solvers.eigen import eigenpairs
from karhunen._linalg.solvers.operator import Summary, build_operator, column_moments
from karhunen._linalg.summaries import moments, scatter_root
from karhunen._linalg.summaries.moments import Moments
from karhunen._linalg.summaries.scatter_root import ScatterRoot
from karhunen._linalg.summaries.survey import survey
from karhunen._sources import memory
from karhunen._sources.arrays import Array, DType, double, epsilon, reciprocal, result_type
from karhunen._sources.source import Block, DenseSource, Source
from karhunen._sources.sparse import in_memory
from karhunen._sources.stream import StreamSource
from karhunen._stored import stored
from karhunen.errors import DataError, LimitError, ParameterError

Form = Literal["triangle", "moments", "sketch"]

_TRIANGLE_COLUMNS = 64
_MATRICES_HELD = 6
"""p x p matrices alive at the peak of an update or a solve."""
_SKETCH_BUFFER_BYTES = 2**27
_MAX_WAITING_BLOCKS = 256
_GROWTH = 8


@stored("Running")
@dataclass(frozen=True)
class StreamState:
    """What is kept of the batches so far. It is immutable, so a rejected one changes nothing."""

    n_columns: int
    dtype: DType
    center: bool
    form: Form
    summary: Summary | None = None
    waiting: tuple[Block, ...] = ()
    checked_variances: Array | None = None
    """The columns' variances when single precision was last found enough; empty if it was not."""
    checked_squares: Array | None = None
    """The columns' sums of squares when the moments were last found accurate enough."""

    @property
    def n_rows(self) -> int:
        folded = 0 if self.summary is None else column_moments(self.summary).n_rows
        return folded + sum(int(block.values.shape[0]) for block in self.waiting)


def _form_for(n_columns: int, dtype: DType, solver: str) -> Form:
    """Return the kind of summary that suits so many columns."""
    if not memory.fits(_MATRICES_HELD * n_columns**2 * double(dtype).itemsize):
        return "sketch"
    is_narrow = n_columns <= _TRIANGLE_COLUMNS and solver != "covariance_eigh"
    return "triangle" if is_narrow or solver == "full" else "moments"


def start(n_columns: int, dtype: DType, settings: Settings) -> StreamState:
    """Return the state before any rows."""
    form = _form_for(n_columns, dtype, settings.solver)
    return StreamState(n_columns, result_type(dtype), settings.center, form)


def resume(fitted: Decomposition, settings: Settings) -> StreamState:
    """Return the state that continues a finished fit."""
    summary, p = fitted.summary, len(fitted.scale)
    form: Form = "triangle" if isinstance(summary, ScatterRoot) else "moments"
    if isinstance(summary, Moments) and summary.scatter.ndim == 1:
        summary = _root_of_components(fitted)
        is_exact = not summary.slack.any() and _form_for(p, fitted.dtype, "full") != "sketch"
        form = "triangle" if is_exact else "sketch"
    return StreamState(p, fitted.dtype, settings.center, form, summary)


def _check_compatible(state: StreamState, dtype: DType, center: bool) -> DType:
    """Refuse rows that cannot join the state, and return the type of the results with them."""
    if center != state.center:
        raise ParameterError(
            f"The rows so far were fitted with center={state.center}, which cannot change now. "
            "Set it back, or start again with fit."
        )
    if (dtype.kind == "c") != (state.dtype.kind == "c"):
        raise DataError("Real and complex batches cannot be mixed. Pass all of them as complex.")
    return np.promote_types(state.dtype, result_type(dtype))


def _bytes(block: Block) -> int:
    values = block.values
    cells = 2 * values.nnz if sparse.issparse(values) else values.size
    return int(cells * values.dtype.itemsize)


def _waiting_room(state: StreamState) -> int:
    """Return how many bytes of rows may wait before they are summarised."""
    p = state.n_columns
    if state.form == "sketch":
        return min(_SKETCH_BUFFER_BYTES, memory.available() // 16)
    return max(p, 64) * p * state.dtype.itemsize


def _stacked(blocks: tuple[Block, ...]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    parts = [block.values for block in blocks]
    if any(sparse.issparse(part) for part in parts):
        values = sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    else:
        values = np.concatenate(parts)
    if all(block.weights is None for block in blocks):
        return Block(values)
    return Block(values, np.concatenate([_weights(block) for block in blocks]))


def _weights(block: Block) -> Array:
    return np.ones(block.values.shape[0]) if block.weights is None else block.weights


def faded(state: StreamState, ratio: float) -> StreamState:
    """Multiply the weight of every row so far."""
    joined = [_stacked(state.waiting)] if state.waiting else []
    waiting = tuple(replace(block, weights=_weights(block) * ratio) for block in joined)
    return replace(state, summary=state.summary and state.summary.faded(ratio), waiting=waiting)


def reordered(state: StreamState, order: list[int]) -> StreamState:
    waiting = tuple(replace(block, values=block.values[:, order]) for block in state.waiting)
    summary = state.summary and state.summary.reordered(order)
    return replace(
        state, summary=summary, waiting=waiting, checked_variances=None, checked_squares=None
    )


def reflected(state: StreamState, is_reflected: Array, total: float) -> StreamState:
    """Return the state with `total - x` in place of x in some columns."""
    waiting = tuple(
        replace(block, values=np.where(is_reflected, total - block.dense(), block.dense()))
        for block in state.waiting
    )
    summary = state.summary and state.summary.reflected(np.where(is_reflected, -1.0, 1.0), total)
    return replace(state, summary=summary, waiting=waiting)


def without_rows(state: StreamState, settings: Settings) -> StreamState:
    """Return an equivalent state that holds summaries alone."""
    is_wide = state.summary is None and state.n_rows < state.n_columns
    if is_wide and state.form == "moments":  # Their triangle is smaller than a p x p matrix.
        state = replace(state, form="triangle")
    summary = (state := _flush(state, settings)).summary
    if summary is None:
        return state
    moments = replace(own := column_moments(summary), centre=own.centre.normalised())
    if isinstance(summary, ScatterRoot):
        return replace(state, summary=replace(summary.triangular(), columns=moments))
    return replace(state, summary=moments)


def add(state: StreamState, batch: Source, settings: Settings) -> StreamState:
    """Return the state with a batch added."""
    state = replace(state, dtype=_check_compatible(state, batch.dtype, settings.center))
    if not (isinstance(batch, DenseSource) and batch.device.is_host):
        return _fold(state, batch, settings)
    block, room = batch.block, _waiting_room(state)
    if _bytes(block) > room:
        return _fold(state, batch, settings)
    check_finite(block)
    weights = None if block.weights is None else block.weights.copy()
    return _wait(state, (Block(block.values.copy(), weights),), settings)


def _wait(state: StreamState, blocks: tuple[Block, ...], settings: Settings) -> StreamState:
    """Let blocks wait, and summarise all that do if they then take too much room."""
    waiting = state.waiting + blocks
    if len(waiting) > _MAX_WAITING_BLOCKS:
        waiting = (_stacked(waiting),)
    state = replace(state, waiting=waiting)
    is_full = sum(_bytes(block) for block in waiting) > _waiting_room(state)
    return _flush(state, settings) if is_full else state


def _flush(state: StreamState, settings: Settings) -> StreamState:
    """Return the state with the waiting rows summarised."""
    if not state.waiting:
        return state
    return _fold(replace(state, waiting=()), in_memory(_stacked(state.waiting)), settings)


def _fold(state: StreamState, batch: Source, settings: Settings) -> StreamState:
    """Summarise a batch into the state, in the cheapest form that is accurate enough."""
    if state.form == "moments":
        earlier = column_moments(state.summary).n_rows if state.summary else 0
        if _may_use_single(state, batch, settings):
            added = survey(batch, state.dtype, state.center, False, earlier)
            single = _absorb(state, added, settings)
            if (checked := _accept_single(single, settings)) is not None:
                return checked
            state = replace(state, checked_variances=np.zeros(0))
        added = survey(batch, double(state.dtype), state.center, False, earlier)
        if (checked := _accept_squaring(_absorb(state, added, settings), settings)) is not None:
            return checked
        state = replace(state, form="triangle")
    if state.form == "triangle":
        return _absorb(state, scatter_root.factorise(batch, state.center), settings)
    if isinstance(batch, StreamSource):
        for block in batch.blocks():
            state = _fold(state, in_memory(block), settings)
        return state
    whole = in_memory(batch.collect())
    step = max(_waiting_room(state) // (8 * state.n_columns), _sketch_rows(state, settings))
    for first in range(0, whole.n_rows, min(step, 2000)):
        block = whole.part(slice(first, min(first + min(step, 2000), whole.n_rows)))
        state = _absorb(state, scatter_root.factor_of(block, state.center), settings)
    return state


def _may_use_single(state: StreamState, batch: Source, settings: Settings) -> bool:
    if state.checked_variances is not None and not len(state.checked_variances):
        return False
    if state.dtype == double(state.dtype) or batch.storage != "memory" or not settings.count:
        return False
    return precision.is_single_quicker(batch, batch.count_rows())


def _accept_single(state: StreamState, settings: Settings) -> StreamState | None:
    """Return the state if its rounding is well within the tolerance, while a batch can be redone.

    The spectrum is looked at again only when the columns' variances have moved.
    """
    summary, count = state.summary, settings.count or 1
    assert isinstance(summary, Moments)
    if summary.weight <= max(settings.ddof, count):
        return None
    variances, checked = summary.norms**2 / summary.weight, state.checked_variances
    if checked is not None and np.all(np.abs(variances - checked) <= checked / 3):
        return state
    is_enough = precision.was_single_enough(summary, count, settings, state.dtype)
    return replace(state, checked_variances=variances) if is_enough else None


def _accept_squaring(state: StreamState, settings: Settings) -> StreamState | None:
    """Return the state if its moments give the wanted eigenvalues, while a batch can be redone.

    Rows only raise eigenvalues, so the spectrum is looked at again only when a column's sum of
    squares has changed by as much as the margin that was left.
    """
    summary, checked = state.summary, state.checked_squares
    assert isinstance(summary, Moments)
    squares = summary.norms**2
    is_as_it_was = checked is not None and np.all(
        np.abs(squares - checked) <= _GROWTH * np.minimum(squares, checked)
    )
    if is_as_it_was or settings.solver == "covariance_eigh" or summary.is_single:
        return state
    try:
        info = decompose_summary(summary, settings, state.dtype, "").info
    except (DataError, ParameterError):  # There are too few rows as yet.
        return None
    is_enough = 2 * _GROWTH * info.error <= info.tolerance
    return replace(state, checked_squares=squares) if is_enough else None


def _sketch_rows(state: StreamState, settings: Settings) -> int:
    p = state.n_columns
    if settings.count is None:
        raise LimitError(
            f"With {p:,} columns only a sketch of the rows is kept, and its size depends on the "
            "number of components. Give n_components as a number."
        )
    rows = _rows_for(settings.count)
    purpose = f"A sketch for {settings.count:,} components of {p:,} columns"
    memory.reserve(10 * rows * p * 8, purpose, "Ask for fewer components.")
    return rows


def _absorb(state: StreamState, new: Summary, settings: Settings) -> StreamState:
    """Merge a summary into the state's own, in the state's form."""
    summary: Summary
    if state.form == "moments":
        parts = [
            x.squared() if isinstance(x, ScatterRoot) else x for x in (state.summary, new) if x
        ]
        summary = parts[0] if len(parts) == 1 else moments.merge(*parts)
    else:
        roots = [
            _root_of_moments(x) if isinstance(x, Moments) else x for x in (state.summary, new) if x
        ]
        summary = roots[0] if len(roots) == 1 else scatter_root.merge(*roots)
        if state.form == "sketch":
            summary = _truncate(summary, _sketch_rows(state, settings), settings)
    return replace(state, summary=summary)


def merge(a: StreamState, b: StreamState, settings: Settings) -> StreamState:
    """Return the state of the rows of both."""
    forms: tuple[Form, ...] = ("sketch", "moments", "triangle")
    form = next(form for form in forms if form in (a.form, b.form))
    state = replace(a, dtype=_check_compatible(a, b.dtype, b.center), form=form)
    if b.summary is not None:
        theirs = _as_if_correlated(b.summary, a.summary)
        joined: StreamState | None = _absorb(state, theirs, settings)
        if joined and form == "moments":
            joined = _accept_squaring(replace(joined, checked_squares=None), settings)
        state = joined or _absorb(replace(state, form="triangle"), theirs, settings)
    return _wait(state, b.waiting, settings)


def _as_if_correlated(new: Summary, old: Summary | None) -> Summary:
    """Return the new summary with its grain widened, as two fits round shared rows alike."""
    if not (isinstance(new, Moments) and isinstance(old, Moments)):
        return new
    if new.grain is None or old.grain is None:
        return new
    return replace(new, grain=np.hypot(new.grain, old.grain * old.unit / new.unit))


def solve(state: StreamState, settings: Settings) -> Decomposition:
    """Return the decomposition of all the rows so far."""
    if state.summary is None:
        nothing = Block(np.empty((0, state.n_columns), state.dtype))
        block = _stacked(state.waiting or (nothing,))
        return decompose(in_memory(block), settings)
    summary = _flush(state, settings).summary
    assert summary is not None
    if state.form != "sketch":
        reason = f"the batches were summarised exactly, by their {state.form}"
        if state.form == "moments":
            reason += ops.absence_clause(state.n_rows * state.n_columns)
        fitted = decompose_summary(summary, settings, state.dtype, reason)
        return replace(fitted, info=replace(fitted.info, limited_by="batches"))
    reason = (
        f"only a sketch of the {state.n_columns:,} columns' strongest directions was kept, "
        "not the p x p matrix"
    )
    fitted = decompose_summary(summary, settings, state.dtype, reason)
    return replace(fitted, info=replace(fitted.info, solver="sketch", limited_by="sketch"))


# A factor cut to a fixed number of rows, with a bound on what was dropped. This is Frequent
# Directions (Liberty 2013) without its shrinking. Each cut drops a positive semi-definite part of
# known norm, so the eigenvalues are low by at most the sum of those norms.


def _rows_for(count: int) -> int:
    return 2 * count + 32


def _truncate(factor: ScatterRoot, rows: int, settings: Settings) -> ScatterRoot:
    """Keep the strongest directions, as the analysis weighs the columns."""
    if len(factor.root) <= rows or not factor.columns.weight:
        return replace(factor, root=factor.root[:rows])
    gain = build_operator(None, factor, replace(settings, ddof=0), factor.root.dtype).summary_gain
    scaled = factor.root * gain
    spectrum = eigenpairs(scaled @ scaled.conj().T, rows + 1)
    dropped = spectrum.values[rows] + 10 * epsilon(scaled.dtype) * spectrum.values[0]
    slack = factor.slack + dropped * reciprocal(gain) ** 2
    return replace(factor, root=spectrum.vectors[:rows] @ factor.root, slack=slack)


def _root_of_moments(moments: Moments) -> ScatterRoot:
    """Return a root of the scatter matrix. The rounding of its products becomes slack."""
    norms = np.sqrt(moments.squares)
    inverse = reciprocal(norms)
    spectrum = eigenpairs(moments.scatter * inverse * inverse[:, None], len(norms))
    root = np.sqrt(spectrum.values)[:, None] * spectrum.vectors * norms
    slack = rounding_error(moments, inverse, spectrum.values[:1]) * moments.squares
    return ScatterRoot(replace(moments, scatter=moments.squares.copy()), root, slack)


def _root_of_components(fitted: Decomposition) -> ScatterRoot:
    """Return the sketch that a fit amounts to when it found only the leading components."""
    moments = fitted.moments
    size = fitted.total or 1.0
    gain = (moments.squares > 0) * (moments.unit * fitted.gain) / size
    to_units = np.sqrt(fitted.divisor) * reciprocal(gain)
    root = (fitted.deviations / size)[:, None] * fitted.axes * to_units
    dropped = fitted.deviations.min(initial=fitted.rest) / size
    return ScatterRoot(moments, root, (dropped * to_units) ** 2)
