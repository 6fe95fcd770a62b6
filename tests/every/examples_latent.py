from jobs import Example
from truth import dataset

import karhunen as kh

WIDE = {
    f"check_sample_weight_equivalence_on_{storage}_data": "Its data has more columns than rows."
    for storage in ("dense", "sparse")
}
UNRELATED = {
    f"check_sample_weights_{name}": "Its columns are exactly uncorrelated, and so have no factor."
    for name in ("pandas_series", "not_an_array")
}
CONSTANT = {
    f"check_sample_weights_{name}": "One of its columns is constant within each class."
    for name in ("shape", "not_overwritten")
}

EXAMPLES = [
    Example(
        kh.ProbabilisticPCA(scale=True),
        dataset("airquality").rename(index="day{}".format),
    ),
    Example(
        kh.FactorAnalysis(rotation="oblimin"),
        dataset("bfi").iloc[:, 10:20].rename(index="person{}".format),
        exempt=WIDE | UNRELATED,
        warns="Heywood case|Two columns cannot",
    ),
    Example(
        kh.CanonicalCorrelation(),
        dataset("lifecyclesavings"),
        {"y": ["pop15", "pop75"]},
        ("--y", "pop15,pop75"),
        exempt=WIDE,
    ),
    Example(
        kh.LDA(),
        dataset("iris").rename(index="flower{}".format),
        {"y": "Species"},
        ("--y", "Species"),
        exempt=WIDE | CONSTANT | {"check_supervised_y_2d": "A table of one column is a valid y."},
        warns="The covariance within the classes is singular",
    ),
]
