"""The fitted attributes that a decomposition gives."""

from typing import Any

import numpy as np

from karhunen._linalg import rotation
from karhunen._linalg.decomposition import Decomposition
from karhunen._models.linear.pca.options import Options
from karhunen._models.warn import warn
from karhunen._sources.arrays import real_type
from karhunen._sources.device import Device
from karhunen.errors import ParameterError

SOLVED = frozenset(
    "components_ explained_variance_ explained_variance_ratio_ singular_values_ loadings_ mean_ "
    "scale_ noise_variance_ n_components_ fit_info_ rotation_matrix_ factor_correlation_ "
    "_fitted _score_deviations".split()
)
"""What exists only once the eigenproblem has been solved."""


def _report_accuracy(fitted: Decomposition) -> None:
    info = fitted.info
    if info.error <= info.tolerance:
        return
    if info.solver == "sketch":
        remedy = "For the exact answer, pass all the rows to fit, as an array or kh.scan(path)."
    elif "batches" in info.reason:
        remedy = "Stream with svd_solver='full', or pass all the rows to fit."
    elif "blank" in info.reason:
        remedy = "Ask for fewer components, or drop the emptiest rows and columns."
    elif "by name" in info.reason:
        remedy = "Leave svd_solver as 'auto'."
    else:
        remedy = "Ask for fewer components, standardise with scale=True, or raise tol."
    warn(
        f"The {info.solver} solver reached a relative error of {info.error:.1e}, where "
        f"{info.tolerance:g} was wanted ({info.reason}). {remedy}"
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


def attributes_of(fitted: Decomposition, options: Options, device: Device) -> dict[str, Any]:
    _report_accuracy(fitted)
    dtype, real = fitted.dtype, real_type(fitted.dtype)
    axes, deviations, shares = fitted.axes, fitted.deviations, fitted.shares
    score_deviations, rotated = np.where(fitted.is_null, 0, deviations), {}
    if options.rotation:
        found = _rotated(fitted, options.rotation, options.kaiser)
        lengths = np.linalg.norm(found.pattern, axis=0)
        axes, score_deviations = (found.pattern / lengths).T, lengths * fitted.total
        shares = found.variances
        deviations = np.sqrt(shares) * fitted.total
        rotated = {"rotation_matrix_": found.matrix, "factor_correlation_": found.correlation}
    with np.errstate(over="ignore", under="ignore"):
        numbers = {
            "components_": axes.astype(dtype, copy=False),
            "loadings_": (axes.T * (score_deviations if rotated else deviations)).astype(dtype),
            "explained_variance_": (deviations**2).astype(real),
            "explained_variance_ratio_": shares.astype(real),
            "singular_values_": (deviations * np.sqrt(fitted.divisor)).astype(real),
            "mean_": fitted.moments.centre.value.astype(dtype),
            "scale_": fitted.scale.astype(real),
            **{name: value.astype(real) for name, value in rotated.items()},
        }
        noise_variance = real.type(np.float64(fitted.noise) ** 2)
    variances = numbers["explained_variance_"]
    if np.isinf(variances).any() or (fitted.total and len(variances) and not variances[0]):
        warn(
            f"The standard deviation of PC1 is {deviations[0]:.1e}, and {real} cannot hold its "
            "square in explained_variance_. Rescale the data, or use scale=True."
        )
    return {
        **{name: device.put(value) for name, value in numbers.items()},
        "noise_variance_": noise_variance,
        "n_components_": len(axes),
        "fit_info_": fitted.info,
        "_fitted": fitted,
        "_score_deviations": score_deviations,
    }
