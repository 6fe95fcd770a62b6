import numpy as np
from examples_categorical import EMPTY_ROWS, SPARSE
from jobs import Example
from scipy.spatial.distance import cdist
from truth import dataset

import karhunen as kh

SOIL = ["Al", "P", "K"]
LICHENS = dataset("varespec").iloc[:, :8].join(dataset("varechem")[SOIL]).rename(index="s{}".format)
WINES = dataset("wine").iloc[:8, 2:10].rename(index=str.strip)
GROUPS = {"odour": list(WINES)[:5], "look": list(WINES)[5:]}
GROUP_FLAGS = ("-k", "2", *(f"--group={name}={own[0]}:{own[-1]}" for name, own in GROUPS.items()))
PAIRED = ({"y": SOIL}, ("--y", "Al,P,K", "--n-permutations", "19"))
_TASTED = WINES.to_numpy().reshape(8, 4, 2).transpose(1, 0, 2)

EXAMPLES = [
    Example(
        kh.CanonicalCA("auto", n_permutations=19),
        LICHENS,
        *PAIRED,
        dict.fromkeys(SPARSE, EMPTY_ROWS),
    ),
    Example(kh.RDA("auto", scale=True, n_permutations=19), LICHENS, *PAIRED),
    Example(kh.Coinertia("auto", scale_x=True, scale_y=True, n_permutations=19), LICHENS, *PAIRED),
    Example(kh.MFA(2, groups=GROUPS), WINES, flags=GROUP_FLAGS, exempt=None),
    Example(kh.STATIS(2, groups=GROUPS), WINES, flags=GROUP_FLAGS, exempt=None),
    Example(
        kh.DISTATIS(2), np.array([cdist(x, x) for x in _TASTED]), flags=("-k", "2"), exempt=None
    ),
]
