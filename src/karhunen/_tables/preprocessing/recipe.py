"""Steps learnt from a table and applied to any other, block by block and in every storage."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.finite import CellError
from karhunen._linalg.summaries.survey import survey
from karhunen._messages import by_caller, listing, plural, quoted
from karhunen._sources.adjusted import adjust_rows
from karhunen._sources.arrays import Array, DType, Matrix, result_type
from karhunen._sources.mapped import map_blocks
from karhunen._sources.source import Block, DenseSource, Source, checked_weights
from karhunen._sources.sparse import row_view, with_entries
from karhunen._sources.stream import StreamSource
from karhunen._sources.threads import runs
from karhunen._tables.preprocessing.arithmetic import Refusal, dispersions, uneven_positions
from karhunen._tables.preprocessing.effects import fit_effects
from karhunen._tables.preprocessing.steps import Step, Steps, series_steps
from karhunen._tables.table import Table, as_table, named_cell
from karhunen._tables.times import strict_order
from karhunen.errors import DataError, ParameterError

_TILE_CELLS = 2**17
_LARGEST_LOGARITHM = 20
"""The logarithm of a million counts is 14."""
_Names = Sequence[Hashable] | None


@dataclass(frozen=True, kw_only=True)
class Preprocessed(Table):
    """Rows that have been through their steps, and so must not go through them again."""

    raw: Table
    steps: Steps

    @property
    def original(self) -> Table:
        return self.raw

    @property
    def spread_before_clipping(self) -> Array | None:
        spread = None
        for step in self.steps:
            if step.name == "clip" and step.learnt is not None:
                spread = np.ptp(step.learnt, axis=1) / (2 * (step.number or 1))
            elif spread is not None:
                spread = spread[step.learnt]
        return spread


@dataclass(frozen=True, kw_only=True)
class Derived(Table):
    """Rows made by something that learnt from them all: a pipeline, or estimates of blanks."""

    refit: Callable[[Array], Table]
    """Given weights, it makes all the rows again, having learnt only from those with weight."""

    @classmethod
    def of(cls, table: Table, refit: Callable[[Array], Table]) -> Self:
        return cls(**{x.name: getattr(table, x.name) for x in fields(Table)}, refit=refit)


def learns_from(table: Table) -> bool:
    """Whether these rows went through anything that learnt from them."""
    if isinstance(table, Preprocessed):
        return learns_from(table.raw) or any(x.rule.learns for x in requested_steps(table.steps))
    return isinstance(table, Derived)


def requested_steps(steps: Steps) -> Steps:
    """Return the steps that the user asked for, without any added to keep given columns."""
    return tuple(step for step in steps if step.name != "top" or step.number)


def reads_rows(steps: Steps) -> bool:
    return any(step.rule.reads_row for step in steps)


def names_after(steps: Steps, names: _Names) -> _Names:
    """Return the names of the columns that are left. Those without names keep their positions."""
    for step in steps:
        if step.rule.learns == "columns" and step.learnt is not None:
            kept = step.learnt.tolist()
            names = kept if names is None else [names[position] for position in kept]
    return names


def take_changes(table: Table, steps: Steps) -> tuple[Table, Array]:
    """Return the rows after the `series_steps`, and where each stood. The earliest is lost."""
    kept, series = np.arange(table.source.n_rows or 0), series_steps(steps)
    if table.source.storage != "memory":
        raise DataError(
            f"The step {quoted(str(series[-1]))} needs the whole series in memory. Pass a frame or "
            "an array, as from kh.read_table."
        )
    for place, step in enumerate(series):
        if step.rule.learns or step.rule.number == "window":
            raise ParameterError(
                f"Put the step {quoted(str(step))} after {quoted(str(series[-1]))}."
            )
        is_whole = table.source.dtype.kind in "iu" and step.name == "diff"  # It needs no rounding.
        cells = (
            (table if is_whole else _run_steps(table, series[: place + 1], place)).whole().exact()
        )
        if not step.rule.looks_back:
            table = table.with_values(cells)
            continue
        index = table.row_labels(len(cells))
        if len(order := strict_order(table.times, index)) < 2:
            raise DataError(
                f"The step {quoted(str(step))} needs two rows. Add the one before these."
            )
        before = np.empty_like(order)
        before[order[1:]] = order[:-1]
        rows = np.sort(order[1:])
        changes = (
            cells[rows].astype(np.int64) - cells[before[rows]].astype(np.int64)
            if is_whole
            else cells[rows] - cells[before[rows]]
        )
        kept, table = (
            kept[rows],
            replace(
                table.with_values(changes),
                index=index[rows],
                times=None if table.times is None else table.times.iloc[rows],
                conditions=table.conditions and table.conditions.of_rows(rows),
            ),
        )
    return table, kept


def fit_steps(table: Table, steps: Steps, weights: Any = None, done: int = 0) -> Preprocessed:
    """Fit each step on what the earlier ones give, and return the rows after them all.

    The table has been through the first `done`, which are those of `take_changes`.
    """
    if len(series := series_steps(steps)) > done:
        raise ParameterError(
            f"This method cannot take the step {quoted(str(series[-1]))}. Take the changes first."
        )
    fitted, rows = list(steps), table
    for place, step in enumerate(steps):
        earlier = tuple(fitted[:place])
        if step.rule.number == "window":
            names = names_after(earlier, table.columns)
            fitted[place] = replace(step, positions=uneven_positions(names, int(step.number or 0)))
        elif step.rule.learns and requested_steps((step,)):
            rows = _run_steps(rows, earlier, done)
            done = place
            fitted[place] = _fit_step(step, rows, weights)
    return _as_preprocessed(_run_steps(rows, tuple(fitted), done), table, tuple(fitted))


def refit_for_fold(table: Table, weights: Array) -> Table:
    """Return all the rows, with every step refitted on only the rows that have weight."""
    if isinstance(table, Preprocessed) and learns_from(table):
        steps = requested_steps(table.steps)
        return fit_steps(
            refit_for_fold(table.raw, weights), steps, weights, len(series_steps(steps))
        )
    return table.refit(weights) if isinstance(table, Derived) else table


def apply_steps(table: Table, steps: Steps) -> Preprocessed:
    """Apply fitted steps to other rows."""
    if done := len(series_steps(steps)):
        table = take_changes(table, steps)[0]
    return apply_later_steps(table, steps, done)


def apply_later_steps(table: Table, steps: Steps, done: int) -> Preprocessed:
    """Apply fitted steps to rows that have been through the first `done`."""
    return _as_preprocessed(_run_steps(table, steps, done), table, steps)


def narrow_columns(table: Preprocessed, positions: Array) -> Preprocessed:
    """Return only some columns, of these rows and of any that the steps meet later."""
    steps = (*table.steps, Step("top", None, positions))
    return _as_preprocessed(_run_steps(table, steps, len(table.steps)), table.raw, steps)


def insert_column_choice(steps: Steps, positions: Array) -> Steps:
    """Return steps that keep only some columns, once those that need whole rows have been taken.

    A library's size then comes from all its genes.
    """
    place = max((j + 1 for j, step in enumerate(steps) if step.rule.reads_row), default=0)
    return *steps[:place], Step("top", None, positions), *steps[place:]


def as_plain_table(table: Table) -> Table:
    """Return preprocessed rows as a plain table, which knows nothing of its steps."""
    return Table(table.source, table.columns, table.index, table.like)


def _as_preprocessed(table: Table, raw: Table, steps: Steps) -> Preprocessed:
    own = table.source, table.columns, table.index, table.like
    return Preprocessed(*own, conditions=table.conditions, raw=raw, steps=steps)


def _fit_step(step: Step, table: Table, weights: Any) -> Step:
    if step.rule.learns == "effects":
        _check_real(table.source)
        repeats = checked_weights(1 if weights is None else weights, table.source.count_rows())
        with table.naming_cells():
            effects, levels = fit_effects(table.source, table.conditions, repeats)
        return replace(step, learnt=effects.T, levels=levels)
    if step.name == "variable":
        counts = replace(
            table,
            source=map_blocks(table.source, _to_counts, table.source.n_columns, np.dtype(float)),
        )
        merit = dispersions(*_mean_and_spread(counts, weights)).round(9)
        order = np.argsort(-merit, kind="stable")[: max(np.count_nonzero(~np.isnan(merit)), 1)]
        return replace(step, learnt=np.sort(order[: int(step.number or 0)]))
    mean, spread = _mean_and_spread(table, weights)
    if step.rule.learns == "mean":
        return replace(step, learnt=mean)
    if step.rule.learns == "bounds":
        return replace(step, learnt=mean[:, None] + np.outer(spread, [-1, 1]) * (step.number or 0))
    # Spreads that differ only by rounding tie, so that every storage keeps the same columns.
    fractions, exponents = np.frexp(spread)
    order = np.argsort(-np.ldexp(fractions.round(11), exponents), kind="stable")
    return replace(step, learnt=np.sort(order[: int(step.number or 0)]))


def _to_counts(block: Block) -> Block:
    """Return the normalised counts of which these cells are the `log1p`."""
    is_sparse = sparse.issparse(block.values)
    cells = block.values.data if is_sparse else block.dense()
    if np.fmax.reduce(cells, None, initial=0) > _LARGEST_LOGARITHM or np.any(cells < 0):
        raise DataError(
            'The step "variable" takes logarithms of counts, and these cells are none. Put it '
            'after "total:10000,log1p".'
        )
    counts = np.expm1(cells, dtype=float)
    values = with_entries(block.values, counts) if is_sparse else counts
    return Block(values, block.weights, block.start, block.place)


def _mean_and_spread(table: Table, weights: Any) -> tuple[Array, Array]:
    """Return each column's mean and standard deviation, over the cells that are not blank."""
    source = table.weighted(weights).source
    try:
        moments = survey(source, np.dtype(float), center=True, diagonal=True)
        return moments.centre.value, moments.true_norms / max(moments.weight - 1, 1e-300) ** 0.5
    except CellError as error:
        if not np.isnan(error.value):
            raise table.named(error) from None
    cells = np.ma.masked_invalid(table.dense().astype(float, copy=False))
    repeats = source.collect().weights
    repeats = np.ones(len(cells)) if repeats is None else repeats
    mean: Any = np.ma.average(cells, 0, repeats)
    squares = repeats @ ((cells - mean) ** 2).filled(0)
    return mean.filled(0), np.sqrt(squares / np.maximum(repeats @ ~cells.mask - 1, 1e-300))


def _run_steps(table: Table, steps: Steps, done: int = 0) -> Table:
    """Return the rows after the steps, of which they have been through the first `done`."""
    if done == len(steps):
        return table
    source, width = table.source, table.source.n_columns
    _check_real(source)
    if not done:
        _check_not_logged(table, steps)
    for place, step in list(enumerate(steps))[done:]:
        if step.rule.learns == "effects":
            rows = _take_out_conditions(_run_steps(table, steps[:place], done), step)
            return _run_steps(rows, steps, place + 1)
    for step in steps[done:]:
        if step.rule.number == "window" and (step.number or 0) > width:
            raise ParameterError(
                f"The window of {quoted(str(step))} is wider than the data's "
                f"{plural(width, 'column')}. Give a narrower one."
            )
        width = width if step.learnt is None else len(step.learnt)
    namer = partial(named_cell, index=table.index, locate=source.locate)
    change = _Change(steps, done, table.columns, namer, width, result_type(source.dtype))
    columns = names_after(steps[done:], table.columns)
    return Table(change.over(source), columns, table.index, table.like, conditions=table.conditions)


def _take_out_conditions(table: Table, step: Step) -> Table:
    assert step.learnt is not None
    assert step.levels is not None
    source = adjust_rows(table.source, table.conditions.design, step.learnt.T, step.levels)
    return Table(source, table.columns, table.index, table.like, conditions=table.conditions)


def _check_real(source: Source) -> None:
    if source.dtype.kind == "c":
        raise DataError("Complex data not supported by preprocess or conditions. Leave them out.")


def _check_not_logged(table: Table, steps: Steps) -> None:
    """Refuse steps for counts on cells that are marked as logarithms, unless they are whole."""
    for_counts = [str(step) for step in steps if step.rule.needs_positive]
    if not (table.conventions.is_logged and for_counts):
        return
    source = table.source
    block = next(iter(source.read())) if isinstance(source, StreamSource) else source.collect()
    cells = block.values.data if sparse.issparse(block.values) else block.values[:100]
    if np.any(cells % 1 > 0) and cells.max() < _LARGEST_LOGARITHM:
        layer = by_caller(command="--vector", python="layer= of annotate, or vector= of scan")
        raise DataError(
            f'The cells are already logarithms, as uns["log1p"] says, and {listing(for_counts)} '
            f"would take them for counts. Choose a layer of counts with {layer}, or fit without "
            "those steps."
        )


@dataclass(frozen=True)
class _Change:
    """Steps as a function of one block. It holds no rows, as it may travel to a cluster."""

    steps: Steps
    done: int
    columns: _Names
    namer: Callable[..., CellError]
    width: int
    dtype: DType

    def over(self, source: Source) -> Source:
        if not isinstance(source, DenseSource) or self._stays_sparse(source.block):
            return map_blocks(source, self, self.width, self.dtype)
        values = source.map_rows(self._fill, self.width, self.dtype)
        return DenseSource(replace(source.block, values=values))

    def _stays_sparse(self, block: Block) -> bool:
        steps = self.steps[self.done :]
        return sparse.issparse(block.values) and all(step.rule.keeps_zeros for step in steps)

    def __call__(self, block: Block) -> Block:
        if self._stays_sparse(block):
            rows = self._apply(with_entries(block.values, block.values.data.astype(float)), block)
            cells = rows.data.astype(self.dtype, copy=False)
            return replace(block, values=with_entries(rows, cells))
        out = np.empty((block.values.shape[0], self.width), self.dtype)
        self._fill(block, out)
        return replace(block, values=out)

    def _fill(self, block: Block, out: Any) -> None:
        values = block.values
        for rows in runs(values.shape[0], max(_TILE_CELLS // values.shape[1], 1)):
            part = row_view(values, rows) if sparse.issparse(values) else values[rows, :]
            tile = replace(block, values=part, start=block.start + rows.start)
            changed = self._apply(tile.dense().astype(float, order="C"), tile)
            out[rows, :] = block.device.put(changed, self.dtype)

    def _apply(self, rows: Matrix, block: Block) -> Matrix:
        for place in range(self.done, len(self.steps)):
            try:
                rows = self.steps[place](rows)
            except Refusal as refusal:
                raise self._error(refusal, place, block) from None
        return rows

    def _error(self, refusal: Refusal, place: int, block: Block) -> DataError:
        cell = CellError(block.place, block.start + refusal.row, refusal.column)
        where = self.namer(cell, names_after(self.steps[self.done : place], self.columns)).where
        step, earlier = quoted(str(self.steps[place])), self.steps[:place]
        after = f"after {quoted(str(earlier[-1]))}, " if earlier else ""
        return DataError(f"{where}: {after}{step} cannot take {refusal.what}. {refusal.remedy}")


def irreversible_step(steps: Steps) -> Step | None:
    """Return the first step that cannot be undone."""
    return next((step for step in steps if step.rule.undo is None), None)


def weights_before(steps: Steps, weights: Array, n_columns: int) -> Array:
    """Return the matrix that does to raw rows what linear steps and then `weights` would do."""
    if not steps:
        return weights
    step = steps[0]
    if step.learnt is None:
        later = weights_before(steps[1:], weights, n_columns)
        return np.asarray(step.filter_matrix(n_columns) @ later)
    whole = np.zeros((n_columns, weights.shape[1]), weights.dtype)
    whole[step.learnt] = weights_before(steps[1:], weights, len(step.learnt))
    return whole


def undo_steps(rows: Any, steps: Steps) -> Any:
    """Undo the steps, last first, and return an array of the same kind in the raw units."""
    table = as_table(rows)
    source = table.source
    return table.in_kind(source.map_rows(partial(_undo, steps), source.n_columns, source.dtype))


def _undo(steps: Steps, block: Block, out: Any) -> None:
    values = block.dense()
    for step in steps[::-1]:
        assert step.rule.undo is not None
        values = step.rule.undo(values)
    out[:, :] = block.device.put(values, values.dtype)
