"""What a command writes: all of it or none, and the user's own cells as they were."""

import io
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from truth import correlated

import karhunen as kh
from karhunen._cli.main import main

FRAME = pd.DataFrame(correlated(0, 16, 3).round(3), columns=["flow", "heat", "load"])
IDS = [str(2**60 + 3 * i + 1) for i in range(16)]
OWN = {
    "id": [*IDS[:5], "", *IDS[6:]],
    "code": [f"{i:03}" for i in range(16)],
    "day": [f"{day}/01/2024" for day in range(13, 29)],
    "taken": [f"2024-01-{day}T00:30:00+02:00" for day in range(13, 29)],
    "remark": ["-x", "+/-", "@ana", "시료", "two\nlines", "#N/A", "NA", "it’s"] * 2,
    "price": [f"${i}.50" for i in range(16)],
    "count": ["NA", *(str(i * i % 7) for i in range(15))],
}


def as_text(file):
    return pd.read_csv(file, dtype=str, keep_default_na=False, encoding="utf-8-sig")


@pytest.fixture
def sheet(run):
    table = FRAME.map("{:.4f}".format).assign(**OWN)
    table.loc[2, "flow"] = ""
    table.to_csv("rows.csv", index=False)
    return table


IMPUTE = ("impute", "rows.csv", "-k", "1", "--exclude", "id,count")


def test_impute_changes_only_the_blanks(run, sheet):
    printed = as_text(io.StringIO(run(*IMPUTE).out))
    run(*IMPUTE, "--out", "filled.csv")
    for table in (printed, as_text("filled.csv")):
        assert np.argwhere((table != sheet).to_numpy()).tolist() == [[2, 0]]
        assert np.isfinite(float(table.loc[2, "flow"]))


def test_typed_formats_keep_digits_and_zones(run, sheet):
    run(*IMPUTE, "--out", "filled.xlsx")
    run(*IMPUTE, "--out", "filled.parquet")
    cells = openpyxl.load_workbook("filled.xlsx").active.iter_cols(values_only=True)
    for table in (pd.DataFrame({x[0]: x[1:] for x in cells}), pd.read_parquet("filled.parquet")):
        for name in ("id", "code", "taken", "remark"):
            assert table[name].fillna("").tolist() == OWN[name]
        assert table["heat"].tolist() == FRAME["heat"].tolist()
        assert table["day"][0] == pd.Timestamp("2024-01-13")


def test_long_ids_of_a_typed_file_keep_their_digits(run):
    ids = pd.array([None, *map(int, IDS[1:])])
    FRAME.assign(id=ids, whole=list(map(int, IDS))).to_parquet("rows.parquet")
    run("impute", "rows.parquet", "--exclude", "id,whole", "--out", "filled.xlsx")
    rows = list(openpyxl.load_workbook("filled.xlsx").active.values)
    assert [row[-2:] for row in rows[2:]] == list(zip(IDS, IDS, strict=True))[1:]


def test_another_notation_is_rewritten_whole(run):
    FRAME.mask(FRAME.iloc[2, 0] == FRAME).to_csv("rows.csv", sep=";", decimal=",", index=False)
    table = pd.read_csv(io.StringIO(run("impute", "rows.csv", "-k", "1").out))
    pd.testing.assert_frame_equal(table.drop(2), FRAME.drop(2))


@pytest.mark.parametrize("cell", ["=A1", "-2+3", "+cmd|x!y", "@SUM(A1)"])
def test_a_formula_is_still_made_inert(run, cell):
    FRAME.assign(name=[cell, *"abcdefghijklmno"]).to_csv("rows.csv", index=False)
    assert as_text(io.StringIO(run("impute", "rows.csv").out))["name"][0] == f"'{cell}"


def test_piped_csv_is_utf_8_whatever_the_code_page(sheet, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(pipe := io.BytesIO(), "cp1252"))
    assert main(IMPUTE) == 0
    assert as_text(io.BytesIO(pipe.getvalue()))["remark"].tolist() == OWN["remark"]


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize(
    "command",
    [
        "reduce rows.npy earlier.npy -k 1",
        "pca rows.npy --out earlier.xlsx",
        "pca rows.npy --out new/tables",
        "eof rows.npy -k 1 --netcdf earlier.nc",
    ],
)
def test_a_failure_replaces_no_output(run, tmp_path, monkeypatch, command, failure):
    def savez(*_, **__):
        raise failure

    np.save("rows.npy", FRAME)
    for suffix in ("npy", "xlsx", "nc", "npz"):
        (tmp_path / f"earlier.{suffix}").write_bytes(b"earlier")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(np, "savez", savez)
    run(*command.split(), "--save", "earlier.npz", fails=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_tilde_is_the_home_folder(run, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    FRAME.to_csv(home / "x.csv", index=False)
    FRAME[["heat"]].rename(columns=str.upper).to_csv(home / "y.csv", index=False)
    np.save(home / "x.npy", correlated(0, 16, 6).reshape(16, 2, 3))
    run("pcr", "~/x.csv", "--y", "~/y.csv", "--out", "~/pcr", "--save", "~/pcr.npz")
    run("apply", "~/pcr.npz", "~/x.csv", "--out", "~/applied.csv")
    run("mpca", "~/x.npy")
    assert "is an input" in run("impute", "~/x.csv", "--out", "~/x.csv", fails=True).err
    result = kh.analyze(FRAME)
    assert kh.export(result, "~/tables") == home / "tables"
    assert kh.load(kh.save(result, "~/model.npz")).n_components_ == 2
    assert {path.name for path in tmp_path.iterdir()} == {"home"}
    assert {"pcr", "pcr.npz", "applied.csv", "model.npz"} < {path.name for path in home.iterdir()}
