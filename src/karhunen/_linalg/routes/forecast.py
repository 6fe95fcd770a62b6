"""Whether single precision would be wasted work, judged by the spectrum of a small sample.

A wrong forecast costs only time, since every route bounds its own error.
"""

import numpy as np

from karhunen._linalg.basics.settings import Settings
from karhunen._linalg.basics.spectrum import product_error
from karhunen._sources.arrays import double, epsilon, result_type
from karhunen._sources.source import Source

_CELLS_PER_ENTRY = 100
"""With so many cells for each entry of the sample's products, they take about 2% of a fit."""


def single_shortfall(source: Source, settings: Settings, count: int) -> float:
    """Return by how many times single precision will miss the tolerance; zero if unknown."""
    n, p, size = source.n_rows or 0, source.n_columns, 2 * count + 32
    if source.storage != "memory" or n * p < _CELLS_PER_ENTRY * size * size:
        return 0.0
    # Evenly spaced rows could fall in step with a period in the data.
    dtype, some = result_type(source.dtype), np.random.default_rng(0).integers(max(n, p), size=size)
    rows, columns = (some, slice(None)) if n >= p else (slice(None), some)
    sample = source.collect().values[rows, columns].astype(double(dtype))
    with np.errstate(all="ignore"):
        if settings.center:
            sample -= sample.mean(axis=0)
        if settings.scale:
            lengths = np.linalg.norm(sample, axis=0)
            sample /= np.where(lengths > 0, lengths, 1)
        sample *= settings.importance(p)[columns]
        sample = min(sample, sample.T, key=len)
        products = sample @ sample.conj().T
    if not np.isfinite(products).all() or not products.any():
        return 0.0
    spectrum = np.linalg.eigvalsh(products)[::-1]
    allowed = settings.tolerance_for(dtype) * spectrum[count - 1]
    error = product_error(epsilon(dtype), spectrum[0], spectrum.sum())
    return float(error / allowed) if allowed > 0 else np.inf
