from jobs import Example
from truth import dataset

import karhunen as kh

EXAMPLES = [
    Example(
        kh.PCA(2, scale=True),
        dataset("airquality").rename(index="day{}".format),
        flags=("-k", "2"),
        exempt={"check_complex_data": "Complex data is analysed, not refused."},
    ),
    Example(kh.PCAMonitor(), dataset("usjudgeratings")),
    Example(
        kh.PCR(scale=True),
        dataset("swiss"),
        {"y": "Fertility"},
        ("--y", "Fertility"),
    ),
    Example(
        kh.SIMCA(2),
        dataset("iris")[::2],
        {"y": "Species"},
        ("--y", "Species", "-k", "2"),
        exempt={"check_fit2d_1feature": "Its classes are too small for a model of each."},
    ),
    Example(kh.PLS(scale=True), dataset("swiss"), {"y": "Fertility"}, ("--y", "Fertility")),
]
