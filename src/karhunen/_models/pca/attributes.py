"""The fitted attributes that a decomposition gives."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from karhunen._linalg.fitted import rotation
from karhunen._linalg.routes.decomposition import Decomposition, FitInfo
from karhunen._models.base.warn import warn
from karhunen._models.pca.options import Options
from karhunen._option import parameter
from karhunen._sources.arrays import real_type
from karhunen._sources.device import Device
from karhunen._tables.names import listing
from karhunen.errors import KarhunenWarning, ParameterError

ARRAYS = frozenset(
    "components_ explained_variance_ explained_variance_ratio_ singular_values_ loadings_ mean_ "
    "scale_ rotation_matrix_ factor_correlation_".split()
)
SOLVED = ARRAYS | {"noise_variance_", "n_components_", "fit_info_", "_decomposition"}
"""What exists only once the eigenproblem has been solved."""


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


def _rotated(fitted: Decomposition, method: str, kaiser: bool) -> rotation.Rotation:
    if fitted.is_null.any():
        raise ParameterError(
            "A component without variance cannot be rotated. "
            f"Ask for at most {np.count_nonzero(~fitted.is_null)} components."
        )
    found = rotation.rotate(fitted.axes.T * (fitted.deviations / fitted.total), method, kaiser)
    if found.error > rotation.TOLERANCE:
        warn(f"The {method} rotation stopped {found.error:.0e} short. Rotate fewer components.")
    return found


def _report_rounding(fitted: Decomposition, columns: Sequence[Hashable] | None) -> None:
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
    _warn_if_inaccurate(fitted.info)
    if options.settings.scale:
        _report_rounding(fitted, columns)
    dtype, real = fitted.dtype, real_type(fitted.dtype)
    axes, deviations, shares = fitted.axes, fitted.deviations, fitted.shares
    lengths, rotated = deviations, {}
    if options.rotation:
        found = _rotated(fitted, options.rotation, options.kaiser)
        lengths, shares = np.linalg.norm(found.pattern, axis=0), found.variances
        axes, lengths = (found.pattern / lengths).T, lengths * fitted.total
        deviations = np.sqrt(shares) * fitted.total
        rotated = {"rotation_matrix_": found.matrix, "factor_correlation_": found.correlation}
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
