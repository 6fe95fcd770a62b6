"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from truth import DATA, correlated, dataset

import karhunen as kh
from karhunen._catalogue import COMMANDS
from karhunen._cli.main import build_app, main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture
def files(tmp_path, monkeypatch):
    """The files that the pages take for granted."""
    monkeypatch.chdir(tmp_path)
    sheet = pd.read_csv(DATA / "lab_sheet.csv")
    sheet.to_csv("lab_sheet.csv", index=False)
    sheet.drop(20).dropna().to_csv("good_rows.csv", index=False)
    sheet[18:22].to_csv("new_rows.csv", index=False)
    dataset("bfi").to_csv("answers.csv")
    dataset("gasoline")[:50].to_csv("gasoline.csv")
    dataset("gasoline")[50:].to_csv("gasoline_test.csv")
    for name in ("dune", "dune_env"):
        dataset(name).to_csv(f"{name}.csv")
    for name in ("plant_good.csv", "plant_new.csv"):
        shutil.copy(DATA / name, name)
    np.save("embeddings.npy", correlated(0, 300, 140, np.float32))
    matplotlib.use("agg")
    yield
    plt.close("all")


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page):
    names = {}
    for language, code in BLOCKS.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("karhunen "):
                run_command(shlex.split(line, comments=True)[1:])


def run_command(words):
    """A command on a reader's own files has its flags checked, and is not run."""
    inputs = words[1:3] if words[0] == "apply" else words[1:2]
    if all(Path(name).exists() for name in inputs):
        assert main(words) == 0, words
    else:
        build_app().parse_args(words, print_error=False, exit_on_error=False)


def test_every_public_name_and_command_is_listed():
    listed = "".join((ROOT / "docs" / name).read_text("utf-8") for name in ("api.md", "methods.md"))
    assert [
        name for name in (*kh.__all__, *COMMANDS) if not re.search(f"`{name}[`(]", listed)
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\(([\w./-]+\.(?:md|png|py))", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
