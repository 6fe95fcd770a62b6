from jobs import Example
from truth import dataset

import karhunen as kh

EXAMPLES = [
    Example(
        kh.RobustPCA(2, scale=True), dataset("hbk").rename(index="r{}".format), {}, ("-k", "2")
    ),
    Example(kh.WeightedPCA(2, scale=True), dataset("swiss"), flags=("-k", "2")),
    Example(
        kh.PrincipalComponentPursuit(scale=True, tol=1e-5),
        dataset("swiss"),
        flags=("--tol", "1e-5"),
    ),
    Example(
        kh.SparsePCA(2, n_nonzero=3, scale=True),
        dataset("swiss"),
        flags=("-k", "2", "--n-nonzero", "3"),
    ),
]
