"""Principal components of a matrix that has blank cells."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from karhunen._linalg.basics.axes import leading_phases
from karhunen._linalg.basics.eigenproblem import Settings
from karhunen._linalg.basics.finite import EmptyError
from karhunen._linalg.basics.iteration import Outcome, fixed_point
from karhunen._linalg.basics.rank import gavish_donoho_rank
from karhunen._linalg.blanks.filler import Filler, blanks_of
from karhunen._linalg.routes.decompose import decompose
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._linalg.routes.plan import MAX_PASSES
from karhunen._linalg.solvers.nipals import alternate
from karhunen._linalg.summaries.constancy import level_constants
from karhunen._messages import parameter
from karhunen._sources import memory
from karhunen._sources.arrays import Array, double, result_type
from karhunen._sources.integers import check_bits_kept
from karhunen._sources.source import Block, DenseSource, Source
from karhunen._sources.threads import single_threaded_blas
from karhunen.errors import ParameterError

_MAX_ITERATIONS = 1000
_COPIES = 4
_NARROW = 400
_FOLDS, _MOST_TRIED, _PATIENCE = 20, 40, 3
_SAMPLED_CELLS, _SAMPLED_COLUMNS, _TESTED_CELLS = 100_000, 500, 400
_RUNAWAY, _LOOSE = 0.5, 0.1
"""An estimate's distance from the known cells, in their ranges; and the share unexplained."""
_ROUGHLY = 0.02, 12
"""The change, in standard deviations, and the iterations at which a trial of a count stops."""


@dataclass(frozen=True)
class Incomplete:
    """A working copy of the data, whose blanks start at their columns' means."""

    block: Block
    blank: Array
    single: bool

    def decomposed(self, settings: Settings) -> Decomposition:
        fitted = decompose(DenseSource(self.block), settings)
        if not self.single:
            return fitted
        return replace(fitted, dtype=np.dtype("F" if fitted.dtype.kind == "c" else "f"))


def mean_filled(source: Source) -> Incomplete:
    n_rows, p, dtype = source.count_rows(), source.n_columns, double(source.dtype)
    memory.reserve(
        _COPIES * n_rows * p * dtype.itemsize,
        f"Estimating the blanks of {n_rows:,} x {p:,}",
        "Fit a sample of the rows, and complete the others with impute.",
    )
    check_bits_kept((block := source.collect()).values)
    values, blank = blanks_of(block)
    # Once in double precision, the rounding of single would pass for variation.
    values = (values if source.dtype == dtype else level_constants(values)).astype(dtype, order="C")
    weights = np.ones(n_rows) if block.weights is None else block.weights
    usable = ~blank & (weights > 0)[:, None]
    if not (has_value := usable.any(axis=0)).all():
        raise EmptyError("", None, int(np.argmin(has_value)))
    # Measured from one of its own values, a constant column stays exactly constant.
    origin = values[usable.argmax(axis=0), np.arange(p)]
    mean = origin + weights @ np.where(usable, values - origin, 0) / (weights @ usable)
    np.copyto(values, mean, where=blank)
    return Incomplete(Block(values, block.weights), blank, result_type(source.dtype) != dtype)


def by_imputation(source: Source, settings: Settings) -> tuple[Decomposition, Filler]:
    """Regularised iterative PCA (Josse and Husson 2012): fit, estimate the blanks, repeat."""
    data = mean_filled(source)
    fitted = data.decomposed(settings)
    count, outcome, passes = 0, None, 0
    # As many components as the data has would reproduce any estimate, and so improve none.
    is_chosen = settings.count is None or settings.count >= fitted.rank
    fixed = _validated_rank(data, settings) if settings.validates_fill else None
    is_chosen, fixed = is_chosen and fixed is None, fixed or settings.count or 0
    while outcome is None or is_chosen:
        wanted = _fill_rank(data, settings) if is_chosen else fixed
        if outcome is not None and wanted <= count:
            break
        count, outcome = wanted, _fill(data, replace(settings, n_components=wanted), fitted)
        passes += outcome.iterations
    if settings.validates_fill and (bounds := _runaway_bounds(data, outcome.result)) is not None:
        outcome = _fill(data, replace(settings, n_components=count), fitted, bounds=bounds)
        passes += outcome.iterations
    fitted = data.decomposed(settings)
    info = replace(
        fitted.info,
        reason=f"{fitted.info.reason}; {data.blank.sum():,} blank cells were estimated from "
        f"{count} components in {passes} iterations",
        passes=fitted.info.passes + 2 * passes,
        error=max(fitted.info.error, outcome.change),
        tolerance=outcome.tolerance,
        limited_by="blanks",
    )
    return replace(fitted, info=info), outcome.result


def _runaway_bounds(data: Incomplete, filler: Filler) -> Array | None:
    """Return the usual range of any column whose estimates have run far beyond its known cells.

    One extreme row can carry a loose relation there, and its estimates then confirm that relation.
    A column that the others nearly predict may be extrapolated, and has no bounds.
    """
    values, blank = data.block.values, data.blank
    if values.dtype.kind == "c" or filler.signal is None:
        return None
    low, high = (
        values.min(0, where=~blank, initial=np.inf),
        values.max(0, where=~blank, initial=-np.inf),
    )
    is_far = np.maximum(values.max(axis=0) - high, low - values.min(axis=0)) > _RUNAWAY * (
        high - low
    )
    if not is_far.any():
        return None
    bounds = np.repeat([[-np.inf], [np.inf]], len(is_far), axis=1)
    for j in np.flatnonzero(is_far)[:_MOST_TRIED]:
        rows, hidden = values[~blank[:, j]], np.arange(len(is_far)) == j
        predicted = filler.estimates(rows, np.tile(hidden, (len(rows), 1)))
        if np.var(rows[:, j] - predicted) > _LOOSE * np.var(rows[:, j]):
            bounds[:, j] = np.quantile(rows[:, j], [0.05, 0.95])
    return bounds if np.isfinite(bounds).any() else None


def _fill_rank(data: Incomplete, settings: Settings) -> int:
    """Err on the high side: shrinkage makes a spare component harmless."""
    fitted = data.decomposed(replace(settings, n_components=None, solver="auto"))
    values = fitted.shares[: fitted.rank]
    if fitted.rank < 2:
        return 1
    n = max(fitted.moments.weight, fitted.moments.n_weighted)
    above_noise = gavish_donoho_rank(values, n, data.blank.shape[1])
    return min(max(above_noise, int(np.sum(values > values.mean())), 1), fitted.rank - 1)


def _validated_rank(data: Incomplete, settings: Settings) -> int | None:
    """Hide known cells, and return the count that predicts them best (Josse and Husson 2012).

    None where there are too few cells to tell.
    """
    rng, (n, p) = np.random.default_rng(settings.seed), data.blank.shape
    columns = np.sort(rng.permutation(p)[:_SAMPLED_COLUMNS])
    rows = np.arange(n) if data.block.weights is None else np.flatnonzero(data.block.weights)
    rows = np.sort(rng.permutation(rows)[: _SAMPLED_CELLS // len(columns)])
    truth, blank = (each[np.ix_(rows, columns)] for each in (data.block.values, data.blank))
    weights = None if data.block.weights is None else data.block.weights[rows]
    if (most := min(len(rows) - 2, len(columns) - 1, _MOST_TRIED)) < 2 or np.sum(~blank) < 50:
        return None
    own = None if settings.column_weights is None else settings.column_weights[columns]
    settings = replace(settings, column_weights=own, solver="auto", tolerance=0.0)
    folds = rng.integers(_FOLDS, size=truth.shape)
    hidden = [
        (folds == x) & ~blank
        for x in range(min(1 + _TESTED_CELLS * _FOLDS // truth.size, _FOLDS // 2))
    ]
    means = truth.mean(axis=0)
    trials = [
        Incomplete(Block(np.where(x, means, truth), weights), x | blank, False) for x in hidden
    ]
    first = decompose(DenseSource(Block(truth, weights)), replace(settings, n_components=1))
    errors: list[float] = []
    while len(errors) < most and len(errors) - np.argmin(errors or [0]) <= _PATIENCE:
        counted, error = replace(settings, n_components=len(errors) + 1), 0.0
        for trial, cells in zip(trials, hidden, strict=True):  # Each starts from the last count's.
            _fill(trial, counted, first, rough=True)
            error += float(
                np.sum(
                    np.abs(((trial.block.values - truth) * first.gain)[cells] / (first.total or 1))
                    ** 2
                )
            )
        errors.append(error)
    return int(np.argmin(errors)) + 1


def _fill(
    data: Incomplete,
    settings: Settings,
    first: Decomposition,
    rough: bool = False,
    bounds: Array | None = None,
) -> Outcome[Filler]:
    values, blank = data.block.values, data.blank
    cells = np.flatnonzero(blank)
    columns = cells % blank.shape[1]
    mean, spread = first.moments.centre.value[columns], first.spread[columns]
    unit = np.where(spread > 0, spread, 1)

    def step(point: Array) -> tuple[Array, Filler]:
        values.ravel()[cells] = mean + point * spread
        filler = replace(Filler.of(decompose(DenseSource(data.block), settings)), bounds=bounds)
        return (filler.estimates(values, blank) - mean) / unit, filler

    # Estimates cannot settle more finely than the data's own rounding.
    rounding = 1e-15 * float(np.max(np.abs(mean) * (spread > 0) / unit))
    tolerance = max(settings.tolerance or (1e-4 if data.single else 1e-6), rounding)
    start = (values.ravel()[cells] - mean) / unit
    # BLAS's threads keep spinning after a call, and would slow the pass that follows it.
    with single_threaded_blas() if min(blank.shape) <= _NARROW else nullcontext():
        stop = _ROUGHLY if rough else (tolerance, _MAX_ITERATIONS)
        outcome = fixed_point(step, start, *stop, history=5)
    values.ravel()[cells] = mean + outcome.point * spread
    return outcome


def by_nipals(
    source: Source, settings: Settings, orthogonalise: bool
) -> tuple[Decomposition, Filler]:
    """Let both regressions skip the blanks. Means and scales are the observed cells'."""
    if settings.n_components == "mle":
        raise ParameterError(
            f"NIPALS cannot use {parameter('n_components', 'mle')} with blanks. Give a number."
        )
    data = mean_filled(source)
    fitted = data.decomposed(replace(settings, solver="auto"))
    observed = (~data.blank).astype(float)
    weights = np.ones(len(observed)) if data.block.weights is None else data.block.weights
    spread = fitted.moments.true_norms / np.sqrt(
        np.maximum(weights @ observed - settings.ddof, 1e-300)
    )
    scale = settings.divisors(spread, fitted.moments.centre)
    total = float(np.hypot.reduce(spread * fitted.importance / scale))
    mean, gain = fitted.moments.centre.value, fitted.importance / scale / (total or 1.0)
    residual = (data.block.values - mean) * gain * observed
    residual *= np.sqrt(weights / fitted.divisor)[:, None]
    count = len(fitted.axes)
    components = alternate(residual, observed, count, MAX_PASSES, settings.seed, orthogonalise)
    axes = np.array([each.axis for each in components]).reshape(fitted.axes.shape)
    axes *= leading_phases(axes, 1e-5).conj()[:, None]
    shares = np.array([each.energy for each in components])
    info = replace(
        fitted.info,
        solver="nipals",
        reason=f"it was asked for by name, and skipped {data.blank.sum():,} blank cells",
        passes=sum(2 * each.iterations for each in components),
        error=max((each.change for each in components), default=0.0),
        limited_by="blanks",
    )
    rest = total * float(np.linalg.norm(residual))
    fitted = replace(fitted, axes=axes, deviations=total * np.sqrt(shares), scale=scale)
    return replace(fitted, rest=rest, total=total, info=info), Filler(mean, gain, axes, None)
