"""One file and `make catalogue` give a method its command, captions, figures and model file."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from truth import correlated

ROOT = Path(__file__).parents[2]
USE = """
import karhunen as kh
from karhunen._cli.main import main

assert main(["levelled-pca", "--help"]) == 0
assert main("levelled-pca t.csv --tables --report r.html --save m.npz --out tables".split()) == 0
assert main("apply m.npz t.csv --out scores.csv".split()) == 0
assert isinstance(kh.load("m.npz"), kh.LevelledPCA) and "levels" in kh.plot.__all__

from karhunen._app.form_fields import fields_of
from karhunen._app.suitability import suits

assert suits("levelled-pca", ["rows", "measurements"]) and not suits("levelled-pca", ["array"])
assert fields_of("levelled-pca")["levelling"].choices == ("pareto", "none")
"""


def test_a_method_in_one_file(tmp_path):
    package = shutil.copytree(ROOT / "src" / "karhunen", tmp_path / "karhunen")
    shutil.copy(Path(__file__).with_name("toy_method.py"), package / "_models" / "linear")
    X = correlated(0, 40, 4) * [1, 10, 100, 5]
    pd.DataFrame(X, columns=list("abcd")).to_csv(tmp_path / "t.csv", index=False)

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "COLUMNS": "200"}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, encoding="utf-8")

    python(ROOT / "tools" / "catalogue.py")
    printed = python("-c", USE)
    assert "or leave it. [choices: pareto, none] [default: pareto]" in printed
    assert "Weights of the columns" in printed
    page = (tmp_path / "r.html").read_text("utf-8")
    for words in ("Levels", "s weight.", "Bars of the levels", "A taller bar", "Scree plot"):
        assert words in page
    assert b'"_pca"' in np.load(tmp_path / "m.npz")["manifest"].item()
    expected = np.linalg.eigvalsh(np.cov((X / np.sqrt(X.std(axis=0, ddof=1))).T))[:-3:-1]
    assert_allclose(pd.read_csv(tmp_path / "scores.csv", index_col=0).var(), expected)
    assert "LevelledPCA" in (package / "__init__.pyi").read_text("utf-8")
