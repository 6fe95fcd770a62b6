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


def test_every_command_parses_its_flags_beside_pydantic():
    """Other libraries load it, and cyclopts then checks each value against its annotation."""
    program = """
import pydantic
from karhunen._catalogue import COMMANDS
from karhunen._cli.main import main

for name, listed in COMMANDS.items():
    count = ["-k", "2"] * ("n_components" in listed["flags"])
    main([name, "absent.csv"])
    main([name, "absent.csv", *count, "--figures", "f", "--axes", "2,3"])
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert done.stderr.count("absent.csv") >= 60
    assert "pydantic" not in done.stderr
