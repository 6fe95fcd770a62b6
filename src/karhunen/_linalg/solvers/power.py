"""Power iteration, one component at a time, with deflation by projection."""

import numpy as np

from karhunen._linalg.basics.axes import extension, project_off, random_extension
from karhunen._linalg.basics.spectrum import Request, Spectrum
from karhunen._linalg.solvers.lanczos import bound_left_behind, join_stages, product_noise
from karhunen._linalg.solvers.operator import Operator


def power(operator: Operator, request: Request) -> Spectrum:
    """Take each component down to the noise, since its error passes to all that follow."""
    operator, rng = operator.with_care(), np.random.default_rng(request.seed)
    locked = np.empty((0, len(operator.gain)), operator.precision)
    stages: list[Spectrum] = []
    largest = 0.0
    for _ in range(request.count):
        vector = random_extension(locked, 1, rng)
        for passes in range(1, request.max_passes + 1):
            image = project_off(operator.apply(vector), locked)
            value = max(float(np.vdot(vector, image).real), 0.0)
            largest = max(largest, value)
            residual = np.linalg.norm(project_off(image - value * vector, locked))
            noise = product_noise(operator, largest, value)
            if residual <= noise or passes == request.max_passes:
                break
            vector = extension(image, locked, rng)
        stages.append(Spectrum(np.array([value]), vector, np.array([residual + noise]), passes))
        locked = np.concatenate([locked, vector])
    return bound_left_behind(join_stages(stages), operator, request)
