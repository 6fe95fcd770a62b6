from jobs import Example
from truth import RCase

import karhunen as kh

EMPTY_ROWS = "The check's table has empty rows, and the warning about them is an error here."
SPARSE = [f"check_estimator_sparse_{kind}" for kind in ("tag", "array", "matrix")]
WEIGHTED = [f"check_sample_weights_{kind}" for kind in ("pandas_series", "not_an_array")]

EXAMPLES = [
    Example(
        kh.CA("auto"),
        RCase("ca").X,
        exempt=dict.fromkeys(SPARSE + WEIGHTED, EMPTY_ROWS),
    ),
    Example(
        kh.MCA(2, correction="greenacre"),
        RCase("mca").X.iloc[:100, -5:].rename(index="r{}".format),
        flags=("-k", "2", "--correction", "greenacre"),
        exempt={"check_sample_weight_equivalence_on_dense_data": "Its cells are not categories."},
    ),
    Example(kh.FAMD(2), RCase("famd").X.iloc[:, 4:], flags=("-k", "2")),
    Example(
        kh.DCA(),
        RCase("dca").X.rename(index="site{}".format),
        exempt=dict.fromkeys(SPARSE, EMPTY_ROWS),
    ),
]
