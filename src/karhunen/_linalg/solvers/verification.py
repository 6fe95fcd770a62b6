"""A second look at an answer from single-precision products, whose error bound is cautious."""

import numpy as np

from karhunen._linalg.operator import Operator
from karhunen._linalg.solvers.deflation import product_noise
from karhunen._linalg.spectrum import Request, Spectrum

_HOPELESS = 30
"""By how many times the bound may miss the tolerance, for the residuals to have a chance."""


def verified(found: Spectrum, operator: Operator, request: Request) -> Spectrum:
    """Measure the residuals in double precision, if that is cheaper than solving again."""
    shortfall = request.relative_error(found) / request.tolerance
    side = min(operator.moments.n_rows, len(operator.gain))
    if not 1 < shortfall <= _HOPELESS or 5 * len(found.values) > side or request.enough:
        return found
    careful, vectors = operator.with_care(), found.vectors
    image = careful.apply(vectors)
    values, mixtures = np.linalg.eigh(image @ vectors.conj().T)
    values, mixtures = np.maximum(values[::-1], 0), mixtures[:, ::-1].conj().T
    vectors = mixtures @ vectors
    residuals = np.linalg.norm(mixtures @ image - values[:, None] * vectors, axis=1)
    errors = residuals + product_noise(careful, values[0], values[0])
    return Spectrum(values, vectors, errors, found.passes + 1)
