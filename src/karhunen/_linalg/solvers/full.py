"""The singular value decomposition, after QR where the data is tall."""

import numpy as np

from karhunen._linalg.basics.eigenproblem import Request, Spectrum
from karhunen._linalg.solvers.operator import Operator
from karhunen._linalg.summaries.scatter_root import ScatterRoot
from karhunen._sources.arrays import epsilon


def full(operator: Operator, request: Request) -> Spectrum:
    """Solve by the SVD of the QR triangle. Nothing is squared, so nothing is safer."""
    factor, gain, device = operator.summary, operator.summary_gain, operator.device
    assert isinstance(factor, ScatterRoot)
    # LAPACK is faster on the tall transpose.
    tall = device.put((factor.root * gain).T)
    axes, singular, _ = device.svd(tall)
    axes, singular = device.get(axes).T, device.get(singular)
    values = singular**2
    noise = 5 * epsilon(values.dtype) * singular[0]
    errors, rest = noise * (2 * singular + noise) + factor.looseness * values, 0.0
    if factor.slack.any():
        rest = max(operator.total - float(values.sum()), 0.0)
        errors += min(rest, np.max(factor.slack * gain * gain))
    return Spectrum(values, axes, errors, rest=rest).first(request.kept(values))
