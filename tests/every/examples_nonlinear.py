import numpy as np
from jobs import Example
from truth import dataset

import karhunen as kh

_BONES = np.random.default_rng(0).normal([[0, 0], [4, 0], [5, 2], [2, 4], [0, 2]], 0.3, (30, 5, 2))

EXAMPLES = [
    Example(kh.KernelPCA(3, scale=True), dataset("usarrests"), flags=("-k", "3")),
    Example(kh.PCoA(3), dataset("usarrests"), flags=("-k", "3")),
    Example(kh.PrincipalCurve(scale=True), dataset("usarrests")),
    Example(kh.ElasticMap(n_nodes=5, scale=True), dataset("usarrests"), flags=("--nodes", "5")),
    Example(kh.PGA(3), _BONES, flags=("-k", "3"), exempt=None),
]
