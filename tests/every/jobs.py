"""One small job for each estimator. Each `examples_*.py` beside this lists a family's."""

from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Example:
    model: Any
    data: Any
    """What `analyze` takes."""
    roles: dict = field(default_factory=dict)
    """Its further arguments."""
    flags: tuple = ()
    """The flags with which the command does the same job."""
    exempt: dict | None = field(default_factory=dict)
    """scikit-learn's checks that cannot apply, with reasons. None if X is not a plain matrix."""
    warns: str | None = None
    """The start of the warnings that the random data of those checks deserves."""

    def write(self, folder):
        """Save the data as the command reads it, and return the file."""
        if isinstance(self.data, pd.DataFrame):
            self.data.to_csv(path := folder / "data.csv", index=self.data.index.name is not None)
        elif isinstance(self.data, np.ndarray):
            np.save(path := folder / "data.npy", self.data)
        else:
            self.data.to_netcdf(path := folder / "data.nc")
        return path


def all_examples():
    modules = sorted(path.stem for path in Path(__file__).parent.glob("examples_*.py"))
    examples = [each for module in modules for each in import_module(module).EXAMPLES]
    return {type(each.model).__name__: each for each in examples}
