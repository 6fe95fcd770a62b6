"""`impute` changes the blanks and nothing else."""

import datetime as dt
import io
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter
from numpy.testing import assert_allclose
from truth import correlated

import karhunen as kh

WHOLE = pd.DataFrame(10 + correlated(0, 30, 4), columns=list("abcd"))
TABLE = WHOLE.assign(a=WHOLE["a"].mask(WHOLE.index == 2))
CLOCKS = [dt.time(8 + i % 9, i, 5) for i in range(30)]
DAYS = [dt.date(2024, 1, 1 + i) for i in range(30)]
SPANS = [dt.timedelta(hours=25 + i) for i in range(30)]


def estimate():
    return kh.PCA(1, scale=True, missing="impute").fit(TABLE).impute(TABLE).loc[2, "a"]


def test_parquet_keeps_every_column_and_type(run):
    others = {
        "tags": pa.array([["x", "y"]] * 30),
        "tokens": pa.array([[1] * (1 + i % 3) for i in range(30)]),
        "place": pa.array([{"shelf": i} for i in range(30)]),
        "day": pa.array(DAYS),
        "clock": pa.array(CLOCKS),
        "when": pa.array(pd.date_range("2024-01-01", periods=30, tz="Asia/Seoul")),
        "site": pa.array(["u", "v"] * 15).dictionary_encode(),
        "ticket_id": pa.array([None, *range(2**60, 2**60 + 29)]),
    }
    given = pa.table({**TABLE, **others}).replace_schema_metadata({"origin": "lab"})
    pq.write_table(given, "t.parquet")
    run("impute", "t.parquet", "-k", 1, "--out", "full.parquet", "--exclude", "ticket_id")
    found, given = pq.read_table("full.parquet"), pq.read_table("t.parquet")
    assert found.schema.equals(given.schema, check_metadata=True)
    assert found.drop(["a"]).equals(given.drop(["a"]))
    assert_allclose(found["a"], TABLE["a"].fillna(estimate()), rtol=1e-12)
    run("impute", "t.parquet", "-k", 1, "--out", "full.xlsx", "--exclude", "ticket_id")
    sheet = pd.read_excel("full.xlsx", dtype=object)
    assert sorted(sheet.columns) == sorted(given.column_names)
    assert list(sheet["clock"]) == CLOCKS
    assert sheet["ticket_id"][1] == str(2**60)


def test_a_column_with_blanks_keeps_its_type_too(run):
    holed = WHOLE.mask(np.eye(30, 4, dtype=bool))
    columns = {
        "a": pa.array(holed["a"].round(), pa.int8(), from_pandas=True),
        "b": pa.array(holed["b"], pa.float32(), from_pandas=True),
        "c": pa.array([None if np.isnan(x) else Decimal(f"{x:.2f}") for x in holed["c"]]),
        "e": pa.array([None if i == 5 else list(row) for i, row in WHOLE.iterrows()]),
    }
    pq.write_table(pa.table(columns), "t.parquet")
    assert 'Rounded the estimates in "a"' in run("impute", "t.parquet", "--out", "full.parquet").err
    found, given = pq.read_table("full.parquet"), pq.read_table("t.parquet")
    assert found.schema == given.schema
    for name in columns:
        assert found[name].null_count == 0
        assert found[name].filter(given[name].is_valid()).equals(given[name].drop_null())
    assert_allclose(found["b"][1].as_py(), WHOLE["b"][1], atol=0.3)


def write_workbook(error=None):
    with xlsxwriter.Workbook("t.xlsx") as book:
        book.add_worksheet("about").write(0, 0, "Spring campaign")
        sheet = book.add_worksheet("data & more")
        sheet.write(0, 1, "Results")
        sheet.write_row(2, 1, ["clock", "span", "day", *"abcd", "note"])
        styles = [book.add_format({"num_format": x}) for x in ("hh:mm:ss", "[h]:mm", "dd.mm.yy")]
        for i, row in TABLE.iterrows():
            for j, cell in enumerate((CLOCKS[i], SPANS[i], DAYS[i])):
                sheet.write_datetime(3 + i, 1 + j, cell, styles[j])
            sheet.write_row(3 + i, 4, [None if np.isnan(x) else x for x in row])
            sheet.write_formula(3 + i, 8, '="ok"', value="ok")
        if error:
            sheet.write_formula(5, 4, error, value="#DIV/0!")
        (chart := book.add_chart({"type": "line"})).add_series({"values": "='data & more'!E4:E33"})
        sheet.insert_chart("K2", chart)


def test_a_workbook_comes_back_whole(run):
    write_workbook()
    for _ in range(2):
        run("impute", "t.xlsx", "-k", 1, "--out", "full.xlsx")
    given, found = (openpyxl.load_workbook(name) for name in ("t.xlsx", "full.xlsx"))
    assert found.sheetnames == given.sheetnames
    assert found.worksheets[1]["E6"].value == pytest.approx(estimate())
    found.worksheets[1]["E6"] = None
    assert [list(x.values) for x in found] == [list(x.values) for x in given]
    assert found.worksheets[1]["D4"].number_format == "dd.mm.yy"
    with zipfile.ZipFile("t.xlsx") as old, zipfile.ZipFile("full.xlsx") as new:
        assert new.read("xl/charts/chart1.xml") == old.read("xl/charts/chart1.xml")
    assert list(kh.read_table("full.xlsx")["note"]) == ["ok"] * 30


@pytest.mark.parametrize("formula", ["=1/0", "=F6/L6"])
def test_a_blank_that_is_a_formula_is_filled_unless_it_follows_other_cells(run, formula):
    write_workbook(error=formula)
    run("impute", "t.xlsx", "-k", 1, "--out", "full.xlsx")
    found = openpyxl.load_workbook("full.xlsx").worksheets[1]["E6"].value
    assert found == (formula if "F6" in formula else pytest.approx(estimate()))
    run("impute", "t.xlsx", "--out", "full.parquet")
    assert pq.read_table("full.parquet")["clock"].to_pylist() == CLOCKS


def test_an_estimate_among_percentages_is_one(run):
    TABLE.assign(a=TABLE["a"].map("{}%".format, na_action="ignore")).to_csv("t.csv", index=False)
    found = pd.read_csv(io.StringIO(run("impute", "t.csv", "-k", 1).out))["a"]
    assert found.str.endswith("%").all()
    assert float(found[2][:-1]) == pytest.approx(estimate())


def test_refusals_and_spans_of_days_survive_from_spss(run):
    pyreadstat.write_sav(
        TABLE.assign(sex=[1.0, 2, 9] * 10, stay=200000.0 + 86400 * np.arange(30)),
        "t.sav",
        variable_value_labels={"sex": {1: "m", 2: "f", 9: "Refused"}},
        missing_ranges={"sex": [9]},
        variable_format={"stay": "DTIME11"},
    )
    found = pd.read_csv(io.StringIO(run("impute", "t.sav").out))
    assert list(found["sex"]) == ["m", "f", "Refused"] * 10
    assert pd.to_timedelta(found["stay"][1]).total_seconds() == 286400


def test_a_new_workbook_keeps_old_dates_and_every_digit(run):
    days = ["1850-03-01", "1899-12-31", "1900-01-01", "1900-02-28", "1950-06-01"] * 6
    TABLE.assign(day=days).to_csv("t.csv", index=False)
    run("impute", "t.csv", "--out", "full.xlsx")
    found = kh.read_table("full.xlsx")
    assert [str(each)[:10] for each in found["day"]] == days
    assert list(found["b"]) == list(TABLE["b"])


def test_text_too_long_for_a_workbook_is_refused(run):
    TABLE.assign(gene=["ACGT" * 9000, *["A"] * 29]).to_csv("t.csv", index=False)
    assert "36,000 characters" in run("impute", "t.csv", "--out", "full.xlsx", fails=True).err


def test_a_clear_code_is_a_blank_and_an_answer_in_words_gets_a_word(run):
    TABLE.fillna(-999).to_csv("t.csv", index=False)
    found = pd.read_csv(io.StringIO(run("impute", "t.csv", "-k", 1).out))
    assert_allclose(found, TABLE.fillna(estimate()))
    scale = ["low", "mid", "high"]
    words = pd.DataFrame({name: np.repeat(scale, 10) for name in "abcd"})
    words.mask(TABLE.isna()).to_csv("t.csv", index=False)
    found = pd.read_csv(io.StringIO(run("impute", "t.csv", "--levels", ",".join(scale)).out))
    assert found.equals(words)


@pytest.mark.parametrize("storage", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("steps", [{"clip": 2}, {"preprocess": ["log"]}])
def test_a_model_with_steps_keeps_the_known_cells(storage, steps):
    given = TABLE.abs().assign(b=lambda x: x["b"].mask(x.index == 0, 90)).to_numpy()
    found = np.asarray(
        kh.PCA(2, scale=True, missing="impute", **steps).fit(given).impute(storage(given))
    )
    assert np.array_equal(found[known := ~np.isnan(given)], given[known])
    assert np.isfinite(found).all()


@pytest.mark.parametrize("header", ["", ",a,b,c\n", "x,a,a,c\n", "x,a  (mg),,c\n"])
def test_headings_stay_as_written(run, header):
    rows = "0,1,2,3\n1,2,,5\n2,3,5,6.5\n3,4,4,4\n4,7,6,2\n"
    Path("t.csv").write_text(header + rows)
    assert run("impute", "t.csv", "--rename-duplicates").out.startswith(f"{header}0,1,2,3\n")
