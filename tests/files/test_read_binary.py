"""Workbooks, Parquet and .npy."""

import zipfile
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from karhunen import read_table
from karhunen._files.reading import input_file
from karhunen.errors import FileError, LimitError, ParameterError

DATA = Path(__file__).parents[1] / "data"
ROWS = [["id", "x", "y"], ["001", 1.234, 5], ["002", 2.345, 845], ["003", 0.1 + 0.2, 7]]


@pytest.fixture
def workbook(tmp_path):
    def write(edit=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if edit:
            edit(book.worksheets[0])
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return write


def test_xlsx_and_xls_give_the_csv_table(tmp_path):
    truth = pd.read_csv(DATA / "lab_sheet.csv")
    truth.to_excel(tmp_path / "t.xlsx", startrow=2, startcol=1)
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.xlsx"), truth)
    head = read_table(DATA / "lab_sheet_head.xls")
    pd.testing.assert_frame_equal(head, truth[:10], check_dtype=False)


def test_ods(tmp_path):
    def cell(value):
        if isinstance(value, str):
            text = f"<text:p>{value}</text:p>"
            return f'<table:table-cell office:value-type="string">{text}</table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    rows = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in ROWS)
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        table = f'<table:table table:name="One">{rows}</table:table>'
        archive.writestr(
            "content.xml", f"<office:document-content>{table}</office:document-content>"
        )
    assert read_table(tmp_path / "t.ods").to_numpy().tolist() == ROWS[1:]


def test_the_content_decides_the_format(tmp_path, workbook):
    (tmp_path / "export.xls").write_text("x\ty\n1\t2\n")
    assert read_table(tmp_path / "export.xls").to_numpy().tolist() == [[1, 2]]
    assert read_table(workbook(Data=ROWS).rename(tmp_path / "t.csv")).shape == (3, 3)


def test_the_sheet_with_numbers_is_chosen_and_another_can_be(workbook):
    path = workbook(About=[["Made by", "the lab"], ["Year", 2024]], Data=ROWS, More=ROWS[:3])
    assert 'sheet "Data", and not "About" and "More"' in read_table(path).attrs["notes"][0]
    assert len(read_table(path, sheet="more")) == len(read_table(path, sheet=3)) == 2
    with pytest.raises(ParameterError, match='"About", "Data" and "More"'):
        read_table(path, sheet="Results")


def test_no_notation_applies_to_cells_stored_as_numbers(workbook):
    frame = read_table(workbook(Data=[*ROWS[:3], ["003", "2,5", "1.200"], ["004", "#N/A", 1]]))
    assert list(frame["id"]) == ["001", "002", "003", "004"]
    assert_array_equal(frame[["x", "y"]], [[1.234, 5], [2.345, 845], [2.5, 1200], [np.nan, 1]])


def test_a_number_that_the_spreadsheet_turned_into_a_date_is_named(workbook):
    with pytest.raises(FileError, match='row 7, column "x": "2024-05-01"'):
        read_table(workbook(Data=[[], [], *ROWS, ["004", date(2024, 5, 1), 1]]))


def test_dates_and_merged_groups(workbook):
    when = [datetime(2024, 1, 31), datetime(2024, 2, 1, 8, 30), datetime(2024, 2, 2)]
    rows = [["group", "when", "x"], ["A", when[0], 1], [None, when[1], 2], ["B", when[2], 4]]
    frame = read_table(workbook(lambda sheet: sheet.merge_cells("A2:A3"), Data=rows))
    assert (list(frame["group"]), list(frame["when"])) == (["A", "A", "B"], when)


def test_formulas_without_results_are_noted(workbook):
    frame = read_table(workbook(Data=[*ROWS, ["004", 1, "=B2*2"]]))
    assert "no saved result" in frame.attrs["notes"][0]


def test_a_far_cell_is_refused_unless_it_is_only_formatted(workbook):
    with pytest.raises(LimitError, match="column XFD and row 1,000,000"):
        read_table(workbook(lambda sheet: sheet.cell(10**6, 16384, "x"), Data=ROWS))
    path = workbook(lambda sheet: setattr(sheet["XFD1000000"], "number_format", "0.0"), Data=ROWS)
    assert read_table(path).shape == (3, 3)


def test_a_workbook_that_expands_too_far_is_refused(workbook, monkeypatch):
    monkeypatch.setattr(input_file, "MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(LimitError, match="expands"):
        read_table(workbook(Data=ROWS))


@pytest.mark.parametrize("name", ["t.xlsx", "t.xls", "t.parquet", "t.npy"])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_truncated_file_is_named(tmp_path, workbook, name, share):
    workbook(Data=ROWS)
    (tmp_path / "t.xls").write_bytes((DATA / "lab_sheet_head.xls").read_bytes())
    pq.write_table(pa.table({"x": [1.0, 2.0]}), tmp_path / "t.parquet")
    np.save(tmp_path / "t.npy", np.ones((20, 3)))
    path = tmp_path / name
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(FileError, match=f"{name} is truncated"):
        read_table(path)


def test_parquet_keeps_its_types_and_puts_the_index_first(tmp_path):
    pd.DataFrame(
        {
            "x": np.array([1.5, -999], "f4"),
            "price": [Decimal("0.10"), Decimal("2.35")],
            "n": pd.array([1, None], "Int64"),
            "day": [date(2024, 1, 31)] * 2,
            "e": [[1.0, 2.0], None],
        },
        index=pd.Index([70, 31], name="patient"),
    ).to_parquet(tmp_path / "t.parquet")
    frame = read_table(tmp_path / "t.parquet", na=-999)
    assert list(frame.columns) == ["patient", "x", "price", "n", "day", "e_0", "e_1"]
    assert list(frame["patient"]) == ["70", "31"]
    assert (frame["x"].dtype, frame["day"].dtype.kind) == (np.float32, "M")
    expected = [[1.5, 0.1, 1, 1, 2], [np.nan, 2.35, np.nan, np.nan, np.nan]]
    assert_array_equal(frame.select_dtypes("number"), expected)


def test_npy(tmp_path):
    path, X = tmp_path / "t.npy", np.asfortranarray(np.arange(6, dtype=">f4").reshape(3, 2))
    np.save(path, X)
    expected = pd.DataFrame(X.astype("f4"), columns=["V1", "V2"])
    pd.testing.assert_frame_equal(read_table(path), expected)
    np.save(path, np.array([(b"a", 1.5)], [("id", "S3"), ("x", "f8")]))
    assert read_table(path).to_dict("list") == {"id": ["a"], "x": [1.5]}
    for array, words in ((np.array([{}]), "Python objects"), (np.ones((2, 2, 2)), "shape")):
        np.save(path, array)
        with pytest.raises(FileError, match=words):
            read_table(path)


def test_a_folder_is_stacked_by_column_name(tmp_path):
    (tmp_path / "2.csv").write_text("x,y\n1,2\n")
    (tmp_path / "10.csv").write_text("y;x\n4,5;3\n")
    assert read_table(tmp_path).to_numpy().tolist() == [[1, 2], [3, 4.5]]
    with pytest.raises(FileError, match="does not exist"):
        read_table(tmp_path / "3.csv")
