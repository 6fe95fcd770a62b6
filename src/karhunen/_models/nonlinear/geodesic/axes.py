"""The principal axes of tangent vectors."""

import numpy as np

from karhunen._linalg.basics.orthogonal import random_extension
from karhunen._linalg.basics.signs import leading_phases
from karhunen._models.base.n_components import Wanted, enough
from karhunen._models.nonlinear.geodesic.geometry import Manifold
from karhunen._models.pca.estimator import PCA
from karhunen._sources.arrays import Array
from karhunen.errors import ParameterError

_BEYOND = 15
"""Variances found beyond those asked for, so that a scree plot shows what was left out."""
_NEGLIGIBLE = 1e-7
"""Of the first standard deviation."""
_TIE = 1e-5


def tangent_axes(
    manifold: Manifold, base: Array, vectors: Array, weights: Array, wanted: Wanted, noise: float
) -> tuple[Array, Array, float]:
    """Return the axes, the leading variances and their total. A spread under `noise` is none."""
    normals = manifold.normals(base)
    most = vectors.shape[1] - len(normals)
    if isinstance(wanted, int) and wanted > most:
        raise ParameterError(
            f"n_components={wanted} is more than the {most} dimensions in which these "
            f"{manifold.noun} can differ. Ask for fewer."
        )
    count = min(most, len(vectors), wanted + _BEYOND if isinstance(wanted, int) else most)
    pca = PCA(count, center=False).fit(vectors, sample_weight=weights)
    deviations, total = pca._fitted.deviations, float(pca._fitted.total) ** 2
    variances = deviations[deviations > noise + _NEGLIGIBLE * deviations[0]] ** 2
    k = enough(variances, wanted, total)
    axes = pca.components_[: min(k, len(variances))]
    if k > len(axes):  # Axes without variance must still be tangent.
        spare = random_extension(np.r_[normals, axes], k - len(axes), np.random.default_rng(0))
        axes = np.r_[axes, spare * leading_phases(spare, _TIE)[:, None]]
    return axes, np.pad(variances, (0, max(k - len(variances), 0))), total
