"""Save a new example's or variant's model and its output, to be opened by every later version.

PYTHONPATH=tests python tests/every/keep_model.py NAME
"""

import sys
from pathlib import Path

import numpy as np
from jobs import all_examples
from variants import VARIANTS

import karhunen as kh
from karhunen._analysis.application import applied

if __name__ == "__main__":
    for name in sys.argv[1:]:
        example = (all_examples() | VARIANTS)[name]
        if (path := Path(__file__).parent / "saved" / f"{name}.npz").exists():
            sys.exit(f"{path} exists, and must stay as it is.")
        model = kh.analyze(example.data, example.model, **example.roles).model
        kh.save(model, path)
        output = applied(model, example.data)[0].select_dtypes("number")
        np.save(path.with_suffix(".npy"), output[:5].to_numpy())
