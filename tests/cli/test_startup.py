"""A command does not wait for libraries that it never calls."""

import subprocess
import sys
from pathlib import Path

SHEET = Path(__file__).parents[1] / "data" / "lab_sheet.csv"
PROGRAM = """
import inspect, sys
from karhunen._cli.main import main
from karhunen._cli.startup import hasten

hasten()
assert main(["pca", sys.argv[1]]) == 0
inspect.stack()
assert not {"scipy.stats.distributions", "scipy.optimize._optimize"} & set(sys.modules)
assert main(["pca", sys.argv[1], "--rotation", "oblimin", "--out", sys.argv[2]]) == 0
import scipy.stats.contingency
from scipy import optimize
from scipy.stats import norm
assert scipy.stats.norm is norm and abs(optimize.brentq(lambda x: norm.cdf(x) - 0.5, -1, 2)) < 1e-9
"""


def test_deferred_libraries_load_when_they_are_used(tmp_path):
    command = [sys.executable, "-c", PROGRAM, SHEET, tmp_path / "tables.xlsx"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "tables.xlsx").stat().st_size
