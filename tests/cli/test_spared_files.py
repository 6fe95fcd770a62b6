"""No output replaces an input or a file of the user's, and a folder holds one analysis."""

import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from truth import correlated

import karhunen as kh
from karhunen._files.folders import LEDGER
from karhunen.errors import FileError


@pytest.fixture(autouse=True)
def tables(run):
    for seed, name in enumerate(("first", "second")):
        table = pd.DataFrame(correlated(seed, 30, 4), columns=list("abcd")).rename("s{}".format)
        table = table.assign(site=["upland", "valley"] * 15) if name == "first" else table
        table.to_csv(f"{name}.csv", index_label="name")


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def refused(run, *words):
    """Return the message, having checked that nothing changed."""
    before, message = contents(), run(*words, fails=True).err
    assert contents() == before
    return message


@pytest.mark.parametrize(
    ("file", "flags"),
    [
        ("notes.csv", "--out ."),
        ("captions.txt", "--figures ."),
        ("book.xlsx", "--out book.xlsx"),
        ("page.html", "--report page.html"),
        ("arrays.npz", "--save arrays.npz"),
    ],
)
def test_a_users_file_is_replaced_only_by_force_and_karhunens_own_always(run, file, flags):
    writers = {".xlsx": openpyxl.Workbook().save, ".npz": lambda x: np.savez(x, np.ones(3))}
    writers.get(Path(file).suffix, lambda x: Path(x).write_text("the pump was changed"))(file)
    assert "--force" in refused(run, "pca", "first.csv", *flags.split())
    run("pca", "first.csv", *flags.split(), "--force")
    first = Path(file).read_bytes()
    run("pca", "second.csv", *flags.split())
    assert Path(file).read_bytes() != first


def test_what_the_user_has_edited_is_theirs(run):
    run("pca", "first.csv", "--out", "book.xlsx")
    (book := openpyxl.load_workbook("book.xlsx")).create_sheet("mine")
    book.save("book.xlsx")
    assert "changed since" in refused(run, "pca", "first.csv", "--out", "book.xlsx")
    run("pca", "first.csv", "--out", "tables")
    Path("tables/groups.csv").write_text("mine")
    assert "groups.csv" in refused(run, "pca", "second.csv", "--out", "tables")


def test_python_spares_the_table_that_it_read(run):
    run("impute", "first.csv", "--out", "full.xlsx")
    result = kh.analyze(kh.read_table("full.xlsx"))
    with pytest.raises(FileError, match="data of the fit"):
        kh.export(result, "full.xlsx")
    run("impute", "second.csv", "--out", "full.xlsx")


def test_not_even_force_replaces_an_input(run):
    run("pca", "second.csv", "--save", "m.npz", "--out", "tables")
    for words in (
        "apply m.npz second.csv --samples first.csv --out first.csv",
        "pca tables/row_coordinates.csv --out tables",
        "pca second.csv --samples tables/diagnostics.csv --out tables",
    ):
        assert "is an input" in refused(run, *words.split(), "--force")


def test_nor_what_goes_with_one(run):
    calls = np.random.default_rng(0).binomial(2, 0.4, (20, 50)).astype("f4")
    pytest.importorskip("bed_reader").to_bed("cohort.bed", calls)
    assert "is an input" in refused(run, *"reduce cohort.bed s.csv -k 2 --save cohort.fam".split())


def test_a_folder_holds_one_analysis(run):
    run("pca", "first.csv", "--out", "all", "--figures", "all", "--figure-format", "svg")
    run("pca", "first.csv", "--out", "all")
    assert Path("all/captions.txt").exists()
    Path("all/mine.csv").write_text("upland")
    run("pca", "second.csv", "--out", "all")
    run("pca", "second.csv", "--out", "alone")
    assert {x.name for x in contents("all")} == {x.name for x in contents("alone")} | {"mine.csv"}


def test_a_ledger_cannot_reach_outside_its_folder(run):
    run("pca", "first.csv", "--out", "tables")
    Path("tables", LEDGER).write_text(json.dumps({"analysis": "", "files": {"../first.csv": ""}}))
    run("pca", "second.csv", "--out", "tables", "--force")
    assert Path("first.csv").exists()


@pytest.mark.parametrize("is_source", [True, False])
def test_a_locked_file_leaves_the_folder_as_it_was(run, monkeypatch, is_source):
    """On Windows, a file that a spreadsheet has open cannot be replaced or moved."""
    run("pca", "first.csv", "--out", "tables")
    move = Path.replace

    def guarded(source, target):
        is_locked = (source if is_source else target).name == "row_cos2.csv"
        if is_locked and source.suffix != ".old":
            raise PermissionError(13, os.strerror(13))
        return move(source, target)

    monkeypatch.setattr(Path, "replace", guarded)
    assert "row_cos2.csv" in refused(run, "pca", "second.csv", "--out", "tables", "--save", "m.npz")


def test_the_file_of_a_fit_is_known_by_its_content(run):
    pd.read_csv("first.csv").to_excel("book.xlsx", index=False)
    result, before = kh.analyze(kh.read_table("book.xlsx")), contents()
    for write in (kh.save, partial(kh.export, force=True)):
        with pytest.raises(FileError, match="data of the fit"):
            write(result, "book.xlsx")
    assert contents() == before
    run("pca", "first.csv", "--save", "m.npz")
    assert "data of the fit" in refused(run, "apply", "m.npz", "second.csv", "--out", "first.csv")


def test_a_model_replaces_only_a_model(run):
    assert "--force" in refused(run, "pca", "first.csv", "--save", "second.csv")


def test_nothing_is_written_among_shards(run):
    Path("shards").mkdir()
    Path("second.csv").rename("shards/part.csv")
    assert "within an input" in refused(run, "pca", "shards", "--out", "shards")
    assert "within an input" in refused(run, "reduce", "shards", "shards/scores.csv", "-k", 2)


def test_a_report_may_go_into_the_new_folder(run):
    run("pca", "first.csv", "--out", "new", "--save", "new/m.npz")
    assert kh.load("new/m.npz").n_features_in_ == 4
