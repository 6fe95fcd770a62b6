"""PCA's parameters, checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from karhunen._linalg.basics.settings import Settings
from karhunen._linalg.fitted.rotation import ROTATIONS
from karhunen._linalg.routes.decompose import SOLVERS
from karhunen._models.base import parameters as check
from karhunen._models.pca.shrinkage import FEWEST_VARIANTS
from karhunen._sources.arrays import Array
from karhunen._stored import stored
from karhunen._tables.names import positions
from karhunen._tables.table import Table
from karhunen.errors import ParameterError

_NORMALIZERS = ("auto", "QR", "LU", "none")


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
