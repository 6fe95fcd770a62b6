"""From PCA's parameters and a table, or batches of one, to its fitted attributes."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from karhunen._linalg.basics.eigenproblem import Settings
from karhunen._linalg.basics.finite import CellError
from karhunen._linalg.blanks.filler import Filler
from karhunen._linalg.blanks.fit import by_imputation, by_nipals
from karhunen._linalg.fitted import rotation
from karhunen._linalg.fitted.rotation import ROTATIONS
from karhunen._linalg.routes import streams
from karhunen._linalg.routes.decompose import SOLVERS, decompose_with_scores
from karhunen._linalg.routes.decomposition import Decomposition, FitInfo
from karhunen._linalg.routes.streams import StreamState
from karhunen._linalg.summaries.scatter_root import ScatterRoot
from karhunen._messages import listing, parameter, warn
from karhunen._models.base import parameters as check
from karhunen._models.pca.shrinkage import FEWEST_VARIANTS
from karhunen._results.description import Description
from karhunen._roles.matrices import standardise_matrix
from karhunen._sources.arrays import Array, Centre, real_type
from karhunen._sources.device import Device
from karhunen._sources.integers import is_long_double, near_zero
from karhunen._sources.source import checked_weights
from karhunen._stored import stored
from karhunen._tables.names import positions
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError, KarhunenWarning, ParameterError

ARRAYS = frozenset(
    "components_ explained_variance_ explained_variance_ratio_ singular_values_ loadings_ mean_ "
    "scale_ rotation_matrix_ factor_correlation_".split()
)
SOLVED = ARRAYS | {"noise_variance_", "n_components_", "fit_info_", "_decomposition"}
"""What exists only once the eigenproblem has been solved."""
_NORMALIZERS = ("auto", "QR", "LU", "none")
_ROUNDING = 1e-12
_PRINTING = 0.02
"""Times √p: how far below zero the rounding to two decimals might take an eigenvalue."""
_OF_ROWS = ("row_", "diagnostics", "outliers", "skewed_cells", "relations")


@stored("Options")
@dataclass(frozen=True)
class Options:
    """The parameters as they stood at the fit: changing one later changes no result."""

    settings: Settings
    whiten: bool
    """Model files hold this, but the estimator's own parameter decides."""
    allows_blanks: bool
    reorthogonalize: bool
    rotation: str | None
    kaiser: bool
    forgetting: float
    has_genotypes: bool = False
    shrinks_blanks: bool = False
    """With missing="mean": whether blanks are estimated by a ridge, or by least squares."""


def options_of(pca: Any, table: Table) -> Options:
    """Check a PCA's parameters, and decide how blanks and genotypes are treated."""
    solver = check.choice("svd_solver", pca.svd_solver, ("auto", *SOLVERS, "arpack"))
    missing = check.choice("missing", pca.missing, (None, "raise", "impute", "impute_cv", "mean"))
    rotation = check.choice("rotation", pca.rotation, (None, *ROTATIONS))
    if rotation and table.source.dtype.kind == "c":
        raise ParameterError("Rotation needs real data. Leave rotation as None.")
    check.choice("power_iteration_normalizer", pca.power_iteration_normalizer, _NORMALIZERS)
    check.flag("copy", pca.copy)
    forgetting = check.number("forgetting_factor", pca.forgetting_factor, at_most=1)
    if not forgetting:
        raise check.invalid("forgetting_factor", forgetting, "a number above 0, and at most 1")
    if (is_binomial := isinstance(pca.scale, str) and pca.scale == "binomial") and not pca.center:
        raise ParameterError('scale="binomial" needs center=True.')
    check.flag("normalize", pca.normalize)
    powers = 0 if pca.iterated_power == "auto" else pca.iterated_power
    settings = Settings(
        n_components=checked_components(pca.n_components),
        center=check.flag("center", pca.center),
        scale="binomial" if is_binomial else check.scale(pca.scale),
        ddof=check.number("ddof", pca.ddof),
        column_weights=_column_weights(pca.column_weights, table),
        solver="lanczos" if solver == "arpack" else solver,
        tolerance=check.number("tol", pca.tol),
        seed=check.seed(pca.random_state),
        oversamples=check.whole("n_oversamples", pca.n_oversamples),
        min_iterations=check.whole("iterated_power", powers, at_least=0),
        validates_fill=missing == "impute_cv",
        fills_mean=missing == "mean",
        given_scale=table.spread_before_clipping,
    )
    is_wide = table.source.n_columns >= FEWEST_VARIANTS and settings.center
    has_genotypes = is_wide and (is_binomial or table.original.source.alleles is not None)
    return Options(
        settings=settings,
        whiten=check.flag("whiten", pca.whiten),
        allows_blanks=missing in ("impute", "impute_cv", "mean")
        or (missing is None and solver == "nipals"),
        reorthogonalize=check.flag("reorthogonalize", pca.reorthogonalize),
        rotation=rotation,
        kaiser=check.flag("kaiser_normalization", pca.kaiser_normalization),
        forgetting=forgetting,
        has_genotypes=has_genotypes,
        shrinks_blanks=not has_genotypes,
    )


def checked_components(value: Any) -> int | float | Literal["mle"] | None:
    if value is None:
        return None
    if check.is_whole(value) and value >= 0:
        return int(value)
    if isinstance(value, Real) and 0 < float(value) < 1:
        return float(value)
    if isinstance(value, str) and value == "mle":
        return "mle"
    expected = "a whole number, a share of the variance between 0 and 1, 'mle' or None"
    raise check.invalid("n_components", value, expected)


def _column_weights(given: Any, table: Table) -> Array | None:
    """Return a checked weight for each column, from a list or from a mapping by name."""
    if given is None:
        return None
    p = table.source.n_columns
    is_named = isinstance(given, Mapping) or (
        isinstance(given, pd.Series)
        and table.columns is not None
        and not isinstance(given.index, pd.RangeIndex)
    )
    try:
        weights = np.array([given[name] for name in given.keys()] if is_named else given, float)  # noqa: SIM118
    except (TypeError, ValueError):
        raise check.invalid("column_weights", given, "numbers, in a list or by name") from None
    if is_named:
        named, weights = weights, np.ones(p)
        weights[positions(given.keys(), table.columns or range(p), "column")] = named
    if weights.shape != (p,):
        raise ParameterError(
            f"column_weights has shape {weights.shape}. Give one weight for each of the "
            f"{p:,} columns, or a mapping from names to weights."
        )
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise ParameterError(
            f"column_weights is {weights[bad[0]]} for column {table.column_name(int(bad[0]))}. "
            "A weight must be finite and not negative."
        )
    if not weights.any():
        raise ParameterError("Every column weight is zero. At least one must be positive.")
    return weights


def _weigh_rows(table: Table, weights: Any, forgetting: float) -> tuple[Table, float]:
    """Return the rows with their weights, and how far they make earlier rows fade."""
    if forgetting == 1:
        return table.weighted(weights), 1.0
    n_rows = table.source.count_rows()
    with np.errstate(under="ignore"):
        fading = forgetting ** np.arange(n_rows - 1.0, -1, -1)
    given = 1.0 if weights is None else checked_weights(weights, n_rows)
    return table.weighted(fading * given), forgetting**n_rows


class TableFit(NamedTuple):
    decomposition: Decomposition
    filler: Filler | None = None
    """What estimates blanks, if there were any."""
    scores: Array | None = None
    """Of the rows along the unrotated axes, if the fit found them on its way."""


def fit_table(table: Table, weights: Any, options: Options) -> TableFit:
    """Decompose a table, and estimate its blanks if that is allowed."""
    settings = options.settings
    source = _weigh_rows(table, weights, options.forgetting)[0].source
    has_long_integers = is_long_double(source.dtype) and source.storage == "memory"
    if has_long_integers and options.allows_blanks and settings.center:
        return _fit_near_zero(table, weights, options)
    try:
        fitted, scores = decompose_with_scores(source, settings)
        return TableFit(fitted, scores=scores)
    except CellError as error:  # The sums show a blank, so complete data needs no search.
        if settings.fills_mean or not (options.allows_blanks and np.isnan(error.value)):
            raise table.named(error) from None
    with table.naming_cells():
        if settings.solver == "nipals":
            return TableFit(*by_nipals(source, settings, options.reorthogonalize))
        return TableFit(*by_imputation(source, settings))


def _fit_near_zero(table: Table, weights: Any, options: Options) -> TableFit:
    """Fit long integers as distances from their least, since blanks are estimated in doubles."""
    cells, origin = near_zero(table.source.collect().values)
    fitted, filler, _ = fit_table(table.with_values(cells), weights, options)

    def moved(centre: Centre) -> Centre:
        return Centre(
            np.where(origin, origin, centre.origin), np.where(origin, centre.value, centre.offset)
        )

    moments = replace(fitted.moments, centre=moved(fitted.moments.centre))
    own = fitted.summary
    summary = replace(own, columns=moments) if isinstance(own, ScatterRoot) else moments
    if filler is not None:
        mean = Centre(origin, filler.mean).rounded(np.dtype(float))
        filler = replace(filler, mean=mean.origin, lost=mean.offset, bounds=None)
    return TableFit(replace(fitted, summary=summary), filler)


def add_batch(
    state: StreamState | None, table: Table, weights: Any, options: Options
) -> StreamState:
    """Return the summary of a stream with one more batch in it."""
    source, settings = table.source, options.settings
    state = state or streams.start(source.n_columns, source.dtype, settings)
    weighted, fading = _weigh_rows(table, weights, options.forgetting)
    try:
        with table.naming_cells():
            state = state if fading == 1 else streams.faded(state, fading)
            return streams.add(state, weighted.source, settings)
    except CellError as error:
        if not np.isnan(error.value):
            raise
        raise DataError(
            f"{error.where}: the cell is missing (NaN), and blanks cannot be estimated batch by "
            'batch. Fit all the rows at once with missing="impute" or "mean", or complete each '
            "batch first with a fitted model's impute."
        ) from None


def _warn_if_inaccurate(info: FitInfo) -> None:
    if info.error <= info.tolerance:
        return
    remedies = {
        "sketch": "For the exact answer, pass all the rows to fit, as an array or kh.scan(path).",
        "batches": f"Stream with {parameter('svd_solver', 'full')}, or pass all the rows to fit.",
        "blanks": "Ask for fewer components, or drop the emptiest rows and columns.",
        "solver": f"Leave {parameter('svd_solver')} as 'auto'.",
        "rounding": f"Ask for fewer components, standardise with {parameter('scale', True)}, or "
        "raise tol.",
    }
    subject = f"The {info.solver} solver"
    if info.limited_by == "blanks":
        subject = "The estimates of the blanks did not settle: they"
    warn(
        f"{subject} reached a relative error of {info.error:.1e}, where "
        f"{info.tolerance:g} was wanted ({info.reason}). {remedies[info.limited_by]}"
    )


def _rotate(fitted: Decomposition, method: str, kaiser: bool) -> rotation.Rotation:
    """Return the rotation of the loadings towards simple structure."""
    if fitted.is_null.any():
        raise ParameterError(
            "A component without variance cannot be rotated. "
            f"Ask for at most {np.count_nonzero(~fitted.is_null)} components."
        )
    result = rotation.rotate(fitted.axes.T * (fitted.deviations / fitted.total), method, kaiser)
    if result.error > rotation.TOLERANCE:
        warn(f"The {method} rotation stopped {result.error:.0e} short. Rotate fewer components.")
    return result


def _warn_of_rounding(fitted: Decomposition, columns: Sequence[Hashable] | None) -> None:
    """Warn of columns that vary only in their last bits, and were taken as constant."""
    moments = fitted.moments
    if moments.band is None:
        return
    if level := np.flatnonzero(moments.norms > moments.true_norms).tolist():
        names = listing(level if columns is None else [columns[j] for j in level])
        warn(
            f"Only the last bits vary in column {names}, which was therefore taken as constant. "
            f"If that variation is real, subtract the offset before rounding to {fitted.dtype}.",
            KarhunenWarning,
        )


def attributes_of(
    fitted: Decomposition, options: Options, device: Device, columns: Sequence[Hashable] | None
) -> dict[str, Any]:
    """Return a PCA's fitted attributes, rotated if asked. Warn of any that cannot be trusted."""
    _warn_if_inaccurate(fitted.info)
    if options.settings.scale:
        _warn_of_rounding(fitted, columns)
    dtype, real = fitted.dtype, real_type(fitted.dtype)
    axes, deviations, shares = fitted.axes, fitted.deviations, fitted.shares
    lengths, rotated = deviations, {}
    if options.rotation:
        turn = _rotate(fitted, options.rotation, options.kaiser)
        lengths, shares = np.linalg.norm(turn.pattern, axis=0), turn.variances
        axes, lengths = (turn.pattern / lengths).T, lengths * fitted.total
        deviations = np.sqrt(shares) * fitted.total
        rotated = {"rotation_matrix_": turn.matrix, "factor_correlation_": turn.correlation}
    with np.errstate(over="ignore", under="ignore"):
        numbers = {
            "components_": axes,
            "loadings_": np.multiply(axes, lengths[:, None], out=np.empty(axes.shape, dtype)).T,
            "explained_variance_": deviations * deviations,
            "explained_variance_ratio_": shares,
            "singular_values_": deviations * fitted.divisor**0.5,
            "mean_": fitted.moments.centre.value,
            "scale_": fitted.scale.copy(),
            **rotated,
        }
        if dtype != axes.dtype:
            numbers = {
                name: x.astype(dtype if x.dtype.kind == "c" else real, copy=False)
                for name, x in numbers.items()
            }
        noise = fitted.noise
        noise_variance = real.type(noise * noise)
    variances = numbers["explained_variance_"]
    if fitted.total and len(variances) and not 0 < variances[0] < np.inf:
        warn(
            f"The standard deviation of PC1 is {deviations[0]:.1e}, and {real} cannot hold its "
            f"square in explained_variance_. Rescale the data, or use {parameter('scale', True)}."
        )
    return {
        **(numbers if device.is_host else {name: device.put(x) for name, x in numbers.items()}),
        "noise_variance_": noise_variance,
        "n_components_": len(axes),
        "fit_info_": fitted.info,
        "_decomposition": fitted,
    }


def stand_ins(matrix: Table, n: int, ddof: float) -> tuple[Table, Array]:
    """Return rows of mean zero that have this matrix, and weights that make them count as n."""
    correlations, spread = standardise_matrix(matrix)
    values, vectors = np.linalg.eigh(correlations)
    problem = f"The correlations have an eigenvalue of {values[0]:.2g}, which no rows could give"
    if values[0] < -_PRINTING * len(values) ** 0.5:
        raise DataError(f"{problem}. Look for a slip in the matrix, such as a lost minus sign.")
    if values[0] < -_ROUNDING * values[-1]:
        warn(
            f"{problem}, as happens after rounding or pairwise deletion. It was taken as zero.",
            KarhunenWarning,
        )
    values[values < _ROUNDING * values[-1] / 100] = 0
    root = (vectors * np.sqrt(values)).T * spread
    rows = np.r_[root, -root] * np.sqrt(len(root) * max(n - ddof, 0) / n)
    return replace(as_table(rows), columns=matrix.columns), np.full(len(rows), n / len(rows))


def without_rows(description: Description) -> Description:
    """Return a description without what only real rows, and not their stand-ins, could tell."""
    tables = {name: x for name, x in description.tables.items() if not name.startswith(_OF_ROWS)}
    tables["column_summary"] = tables["column_summary"].drop(columns="mean")
    methods = f"Only their matrix of correlations or covariances was given. {description.methods}"
    return replace(description, tables=tables, statistics={}, methods=methods)
