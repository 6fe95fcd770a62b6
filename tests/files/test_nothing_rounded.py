"""Identifiers, partitions, lists and quoted cells come through a file as they went in."""

from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from karhunen import read_table, scan
from karhunen._cli.main import main
from karhunen.errors import FileError, ParameterError

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(12, 1)) + RNG.normal(size=(12, 3)) / 5, columns=list("abc"))
IDS = RNG.integers(10**17, 10**18, 12).tolist()


@pytest.mark.parametrize(("rows", "blank"), [(12, 4), (60_000, 59_000)])
def test_long_identifiers_with_a_blank(tmp_path, rows, blank):
    ids = ["" if i == blank else str(IDS[0] + i) for i in range(rows)]
    lines = (f"{each},{i % 7}.5,{i % 5}.25\n" for i, each in enumerate(ids))
    (path := tmp_path / "t.csv").write_text("id,a,b\n" + "".join(lines))
    assert read_table(path)["id"].fillna("").tolist() == ids
    assert "15th" in " ".join(read_table(path, numeric="id").attrs["notes"])


@pytest.mark.parametrize("digits", [0, 10])
def test_whole_decimals(tmp_path, digits):
    ids = [each * 10**digits + 1 for each in IDS]
    column = pa.array(map(Decimal, ids), pa.decimal128(38, 0))
    pq.write_table(pa.table({"id": column, **FRAME}), path := tmp_path / "t.parquet")
    assert list(map(int, read_table(path)["id"])) == ids
    assert scan(path).columns == list("abc")


def test_impute_keeps_the_known_cells_of_long_integers(tmp_path):
    pq.write_table(pa.table({"user": [None, *IDS[1:]], **FRAME}), path := tmp_path / "t.parquet")
    assert main(["impute", str(path), "-k", "1", "--out", str(tmp_path / "o.parquet")]) == 0
    assert pq.read_table(tmp_path / "o.parquet")["user"].to_pylist()[1:] == IDS[1:]


def test_impute_keeps_a_workbook_s_flags(tmp_path):
    table = FRAME.assign(flag=[True, False] * 6, b=FRAME["b"].mask(FRAME.index == 2))
    table.to_excel(path := tmp_path / "t.xlsx", index=False)
    assert main(["impute", str(path), "-k", "1", "--out", str(tmp_path / "o.xlsx")]) == 0
    rows = list(openpyxl.load_workbook(tmp_path / "o.xlsx").active.values)
    assert [row[3] for row in rows[1:3]] == [True, False]


def test_an_embedding_with_an_empty_list_is_not_passed_over(tmp_path):
    lists = {"emb": [[], *RNG.normal(size=(11, 8)).tolist()], "mask": [[0, 1, 1, 0]] * 12}
    pq.write_table(pa.table(lists), path := tmp_path / "t.parquet")
    with pytest.raises(FileError, match='column "emb"'):
        read_table(path)


def test_a_quantised_embedding_beside_coordinates(tmp_path):
    lists = {"emb": RNG.integers(-99, 99, (12, 16)).tolist(), "place": FRAME.values[:, :2].tolist()}
    pq.write_table(pa.table(lists), path := tmp_path / "t.parquet")
    assert scan(path).n_columns == 18


def test_partitions_follow_the_flags_and_keep_their_zeros(tmp_path):
    for place in ("zip=007/rate=0.1/year=2020", "zip=7/rate=0.2/year=2021"):
        (tmp_path / place).mkdir(parents=True)
        FRAME.to_parquet(tmp_path / place / "0.parquet")
    read = read_table(tmp_path, text="year", numeric="rate").iloc[[0, -1], 3:]
    assert read.to_numpy().tolist() == [["007", 0.1, "2020"], ["7", 0.2, "2021"]]
    assert next(iter(scan(tmp_path, text="year").read_labels()))["year"][0].as_py() == "2020"
    with pytest.raises(ParameterError, match="only be a label"):
        scan(tmp_path, numeric="rate")


@pytest.mark.parametrize("place", [0, 3])
def test_a_quoted_cell_of_two_lines_between_spaces(tmp_path, place):
    table = FRAME.round(2)
    table.insert(place, "address", ["x", "Main Street 5\nBerlin", *"abcdefghij"])
    table.to_csv(path := tmp_path / "t.txt", sep=" ", index=False)
    assert read_table(path)["address"].tolist() == table["address"].tolist()


@pytest.mark.parametrize("name", ["δ¹³C", "Ω", "اسم", "✓", "ÅÄÖ", "Größe"])
def test_utf_8_is_right_however_odd_it_looks(tmp_path, name):
    (path := tmp_path / "t.csv").write_text(f"{name},x\n0.1,0.5\n0.7,0.2\n0.3,0.9\n", "utf-8")
    assert read_table(path).columns[0] == name
