"""The commands of the robust methods, and of sparse PCA."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from cyclopts import Parameter, Token

from karhunen._cli.flags import Components, Switch
from karhunen._cli.methods.base import MethodFlags

_LOADINGS = "Loadings (axes times their standard deviations)"


def _counts(_: Any, tokens: Sequence[Token]) -> tuple[int, ...]:
    parts = [part.strip() for token in tokens for part in token.value.split(",")]
    if not all(part.isdecimal() for part in parts):
        raise ValueError("Give whole numbers, such as 4 or 5,3,2.")
    return tuple(map(int, parts))


@dataclass(frozen=True, kw_only=True)
class RobustPCAFlags(MethodFlags):
    """PCA that outlying rows cannot bend, and a list of those rows.

    Parameters
    ----------
    n_components
        A number of components, or a share of the variance. By default, as recommended.
    scale
        Standardise the columns, by the regular rows.
    support_fraction
        The share of the rows known to be regular, from 0.5 to 1. By default 0.75.
    """

    estimator = "RobustPCA"
    shown: ClassVar = {"column_coordinates": _LOADINGS, "outliers": "Rows that stand out"}
    n_components: Components = None
    scale: Switch = True
    support_fraction: float | None = None


@dataclass(frozen=True, kw_only=True)
class WeightedPCAFlags(RobustPCAFlags):
    """PCA that gives each row a weight by its distance from the model.

    Parameters
    ----------
    max_iter
        The most rounds of reweighting.
    """

    estimator = "WeightedPCA"
    max_iter: int | None = None


@dataclass(frozen=True, kw_only=True)
class PursuitFlags(MethodFlags):
    """Split a table into a low-rank part and its corrupted cells.

    Parameters
    ----------
    sparsity
        The cost of calling a cell corrupted. By default 1 / sqrt(the longer side).
    scale
        Centre and scale the columns, by their medians and median absolute deviations.
    tol
        The relative misfit at which to stop.
    max_iter
        The most iterations.
    """

    estimator = "PrincipalComponentPursuit"
    shown: ClassVar = {"corrupted_cells": "Cells furthest from the low-rank part"}
    sparsity: float | None = None
    scale: Switch = True
    tol: float | None = None
    max_iter: int | None = None


@dataclass(frozen=True, kw_only=True)
class SparsePCAFlags(MethodFlags):
    """Principal components that each use few columns.

    Parameters
    ----------
    n_components
        The number of components. By default, as recommended.
    n_nonzero
        How many columns a component may use. A list such as 5,3,2 gives each its own.
    alpha
        The L1 penalty, in place of a number of columns. 0 gives PCA.
    scale
        Standardise the columns.
    """

    estimator = "SparsePCA"
    shown: ClassVar = {"axes": "Axes (unit vectors)", "sparsity": "Variance kept, beside PCA's"}
    n_components: Components = None
    n_nonzero: Annotated[tuple[int, ...] | None, Parameter(converter=_counts)] = None
    alpha: float | None = None
    scale: Switch = True
