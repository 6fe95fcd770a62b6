import numpy as np
from jobs import Example

import karhunen as kh

_rng = np.random.default_rng(8)
_ARRAY = np.einsum("ir,jr,kr->ijk", *(_rng.standard_normal((size, 2)) for size in (12, 7, 5)))
_ARRAY += 0.05 * _rng.standard_normal(_ARRAY.shape)
_HOLED = np.where(_rng.random(_ARRAY.shape) < 0.05, np.nan, _ARRAY + 3)

EXAMPLES = [
    Example(kh.MPCA(2), _ARRAY, flags=("-k", "2")),
    Example(kh.Tucker((2, 2, 2)), _ARRAY, flags=("-k", "2,2,2"), exempt=None),
    Example(
        kh.PARAFAC(2, center=0, scale=1, n_init=2),
        _HOLED,
        flags=("-k", "2", "--center", "0", "--scale", "1", "--n-init", "2"),
        exempt=None,
    ),
]
