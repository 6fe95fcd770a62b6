"""The manual's examples run, and its links lead somewhere."""

import doctest
import re
import shlex
from collections import Counter
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest
from manual_files import write_files_named_in

import karhunen as kh
from karhunen._catalogue import COMMANDS
from karhunen._cli.main import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = re.compile(r"^```(python|sh|text)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield
    plt.close("all")


def run_examples(text, capsys):
    """Run a page's examples. A block of text is what the one before it prints, however wrapped."""
    names, blocks, printed = {}, BLOCKS.findall(text), ""
    write_files_named_in("".join(code for _, code in blocks))
    for language, code in blocks:
        if language == "text":
            assert code.split() == printed.split()
        elif language == "python":
            exec(code, names)
        for line in code.replace("\\\n", " ").splitlines() if language == "sh" else ():
            # The workbench would not return, and has its own tests.
            if line.startswith("karhunen ") and not line.startswith("karhunen app "):
                assert main(shlex.split(line, comments=True)[1:]) == 0, line
        printed = "".join(capsys.readouterr())


@pytest.mark.usefixtures("empty_folder")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, capsys):
    run_examples(page.read_text("utf-8"), capsys)


@pytest.mark.usefixtures("empty_folder")
@pytest.mark.parametrize("function", [kh.read_table, kh.scan, kh.report, kh.annotate])
def test_docstrings_that_need_files_run(function):
    code = "".join(x.source for x in doctest.DocTestParser().get_examples(function.__doc__))
    write_files_named_in(code)
    exec(code, {})


@pytest.mark.usefixtures("empty_folder")
@pytest.mark.parametrize("block", ["sh\nkarhunen pca lost.csv", "python\nopen('lost.csv')"])
def test_an_example_whose_file_is_missing_fails(block, capsys):
    with pytest.raises((AssertionError, FileNotFoundError), match=r"lost\.csv"):
        run_examples(f"```{block}\n```", capsys)


def test_every_public_name_and_command_is_listed():
    listed = "".join((ROOT / "docs" / name).read_text("utf-8") for name in ("api.md", "methods.md"))
    assert [
        name for name in (*kh.__all__, *COMMANDS) if not re.search(f"`{name}[`(]", listed)
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\(([\w./-]+\.(?:md|png|py))", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_files_that_are_named_exist(page):
    folders = ("src", "tests", "benchmarks", "tools", "examples")
    present = [path.as_posix() for x in folders for path in (ROOT / x).rglob("*.py")]
    named = re.findall(r"`([\w/]+\.py)`", page.read_text("utf-8"))
    assert [x for x in named if not any(path.endswith(f"/{x}") for path in present)] == []


def test_no_two_modules_share_a_name():
    """But for each family's figures."""
    names = Counter(path.stem.lstrip("_") for path in (ROOT / "src").rglob("*.py"))
    assert {name for name, count in names.items() if count > 1} == {"init__", "figures"}
