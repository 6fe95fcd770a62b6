"""A command does not wait for libraries that it never calls."""

import subprocess
import sys
from pathlib import Path

import pytest

SHEET = Path(__file__).parents[1] / "data" / "lab_sheet.csv"
PROGRAM = """
import sys
from karhunen._cli.main import main

assert main(sys.argv[2:]) == 0
assert not set(sys.argv[1].split()) & set(sys.modules), set(sys.argv[1].split()) & set(sys.modules)
"""


@pytest.mark.parametrize(
    ("arguments", "unused"),
    [
        (["--help"], "numpy pandas scipy sklearn"),
        (["pca", SHEET], "matplotlib jinja2 xlsxwriter pyarrow.parquet sklearn.pipeline llvmlite"),
    ],
)
def test_unused_libraries_are_not_loaded(arguments, unused):
    command = [sys.executable, "-c", PROGRAM, unused, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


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


def test_the_entry_point_can_be_called_again():
    program = """
import sys
from importlib.metadata import entry_points

for sys.argv[1:] in (["--help"], ["app", "--help"]):
    try:
        entry_points(group="console_scripts")["karhunen"].load()()
    except SystemExit as end:
        assert end.code == 0
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert b"--no-browser" in done.stdout
