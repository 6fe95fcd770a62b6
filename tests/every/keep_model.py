"""Save the model and output of each new example or variant, for every later version to open."""

from pathlib import Path

import numpy as np
from jobs import all_examples
from variants import VARIANTS

import karhunen as kh
from karhunen._analysis.application import apply_model

if __name__ == "__main__":
    for name, example in (all_examples() | VARIANTS).items():
        if not (path := Path(__file__).parent / "saved" / f"{name}.npz").exists():
            model = kh.analyze(example.data, example.model, **example.roles).model
            kh.save(model, path)
            output = apply_model(model, example.data)[0].select_dtypes("number")
            np.save(path.with_suffix(".npy"), output[:5].to_numpy())
