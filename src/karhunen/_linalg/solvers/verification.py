"""A second look at an answer from products whose error bound is cautious."""

import numpy as np

from karhunen._linalg.basics.orthogonal import orthonormal
from karhunen._linalg.basics.spectrum import Request, Spectrum
from karhunen._linalg.basics.tiles import LONGEST_RUN
from karhunen._linalg.solvers.operator import Operator
from karhunen._sources.arrays import double, epsilon

_HOPELESS = 30
"""By how many times the bound may miss the tolerance, for the residuals to have a chance."""


def product_noise(operator: Operator, largest: float, current: float) -> float:
    """Return the rounding in a product once everything above `current` is projected off."""
    eps, first = epsilon(operator.precision), np.sqrt(largest + operator.uncentred)
    return float(4 * eps * first * (np.sqrt(current) + eps * first))


def drift(operator: Operator) -> float:
    """Return the relative error of a long sum whose terms all round the same way."""
    precision, terms = operator.precision, max(operator.moments.n_rows, len(operator.gain))
    longest = terms if precision == double(precision) else min(terms, LONGEST_RUN) + terms / 512
    return float(longest * epsilon(precision) / 4)


def verified(found: Spectrum, operator: Operator, request: Request) -> Spectrum:
    """Measure the residuals in double precision, if that is cheaper than solving again."""
    shortfall = request.relative_error(found) / request.tolerance
    side = min(operator.moments.n_rows, len(operator.gain))
    if not 1 < shortfall <= _HOPELESS or 5 * len(found.values) > side or request.enough:
        return found
    careful = operator.with_care()
    vectors = orthonormal(found.vectors.astype(careful.precision, copy=False))[0]
    image = careful.apply(vectors)
    values, mixtures = np.linalg.eigh(image @ vectors.conj().T)
    values, mixtures = np.maximum(values[::-1], 0), mixtures[:, ::-1].conj().T
    vectors = mixtures @ vectors
    residuals = np.linalg.norm(mixtures @ image - values[:, None] * vectors, axis=1)
    errors = residuals + product_noise(careful, values[0], values[0]) + drift(careful) * values
    return Spectrum(values, vectors, errors, found.passes + 1).below(found.ceiling)
