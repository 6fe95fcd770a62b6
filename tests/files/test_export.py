import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from truth import dataset

import karhunen as kh
from karhunen._files import export
from karhunen.errors import FileError

TEXTS = ["=1+1", "{=1+1}", "@SUM(A1)", "+x", "-5", "a\rb", "http://example.org", "회분"]


@pytest.fixture(scope="module")
def result():
    table = dataset("usarrests").rename(columns={"Rape": "=A1"}).rename_axis("=id")
    table = table.rename(index=dict(zip(table.index, TEXTS, strict=False)))
    return kh.analyze(table.assign(group=["=a", "b"] * 25), supplementary="UrbanPop")


def test_csv_keeps_every_digit_and_runs_no_formula(result, tmp_path):
    folder = kh.export(result, tmp_path / "new" / "tables")
    assert {path.stem for path in folder.glob("*.csv")} == {"notes", *result.tables}
    rows = pd.read_csv(folder / "row_coordinates.csv", index_col=0, dtype=str)
    assert_allclose(rows.map(float), result.rows.coordinates, rtol=0)
    assert list(rows.index[:8]) == ["'=1+1", "{=1+1}", "'@SUM(A1)", "'+x", *TEXTS[4:]]
    for path in folder.glob("*.csv"):
        cells = pd.read_csv(path, header=None, dtype=str).fillna("").to_numpy().ravel()
        assert not any(cell.startswith(("=", "@")) for cell in cells)


def test_a_workbook_holds_text_as_text(result, tmp_path):
    book = openpyxl.load_workbook(kh.export(result, tmp_path / "tables.xlsx"))
    assert not any(
        cell.data_type == "f" or cell.hyperlink for sheet in book for row in sheet for cell in row
    )
    assert [cell.value for cell in book["row_coordinates"]["A"][:6]] == ["=id", *TEXTS[:5]]
    assert book["eigenvalues"]["B2"].value == pytest.approx(result.eigenvalues.iloc[0, 0])


def test_a_failure_replaces_no_file(result, tmp_path, monkeypatch):
    (tmp_path / "notes.csv").write_text("old")

    def fail_late(table, out):
        if "t2" in table:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(export, "write_csv", fail_late)
    with pytest.raises(FileError, match="No space left"):
        kh.export(result, tmp_path, force=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_one_csv_cannot_hold_the_tables(result, tmp_path):
    with pytest.raises(FileError, match="need a folder"):
        kh.export(result, tmp_path / "tables.csv")


def test_columns_with_two_levels_of_names(tmp_path):
    names = pd.MultiIndex.from_product([["=a", "b"], [1, 2]])
    kh.export(kh.analyze(dataset("usarrests").set_axis(names, axis=1)), tmp_path)
    assert list(pd.read_csv(tmp_path / "axes.csv", index_col=0).index) == list(map(str, names))
