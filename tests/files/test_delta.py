"""Delta tables give their current rows, as their own library reads them."""

import json
import struct
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from numpy.testing import assert_array_equal

from karhunen import read_table, scan
from karhunen._cli.main import main
from karhunen.errors import FileError, MissingExtraError

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=list("abc"))
FRAME = FRAME.assign(id=range(40), site=["a b/c", "süd"] * 20, year=np.repeat([2023, 2024], 20))


def assert_rows(folder, expected):
    read = read_table(folder).sort_values("id")
    assert sorted(read) == sorted(expected)
    pd.testing.assert_frame_equal(
        read[list(expected)].astype(expected.dtypes).reset_index(drop=True),
        expected.reset_index(drop=True),
    )
    source = scan(folder)
    order = np.argsort(pa.concat_tables(source.read_labels())["id"])
    assert "year" not in source.columns
    assert_array_equal(source.collect().values[order], expected[source.columns])


@pytest.mark.parametrize(
    "settings",
    [{}, {"delta.columnMapping.mode": "name"}],
    ids=["plain", "mapped columns"],
)
def test_deleted_and_replaced_rows_are_left_out(settings, tmp_path):
    folder, layout = tmp_path / "my 100% table", {"partition_by": ["site", "year"]}
    write_deltalake(folder, FRAME.assign(a=1e6), configuration=settings, **layout)
    write_deltalake(folder, FRAME, mode="overwrite", **layout)
    (table := DeltaTable(folder)).delete("id < 5")
    table.create_checkpoint()
    (folder / "_delta_log" / f"{0:020}.json").unlink()
    assert_rows(folder, FRAME[5:])
    assert main(["reduce", str(folder), str(tmp_path / "out.npy"), "-k", "2"]) == 0
    assert np.load(tmp_path / "out.npy").shape == (35, 2)


def test_rows_that_a_deletion_vector_marks_are_left_out(tmp_path):
    settings = {"delta.enableDeletionVectors": "true"}
    write_deltalake(tmp_path, FRAME, configuration=settings, partition_by=["year"])
    assert all(path.is_relative_to(tmp_path) for path in scan(tmp_path).paths)
    log = (tmp_path / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    added = next(json.loads(x)["add"] for x in log if x.startswith('{"add"') and "year=2023" in x)
    # The library writes none, so this is the protocol's: a roaring bitmap of rows 3 and 7, in Z85.
    bitmap = struct.pack("<IQIIIHHIHH", 1681511377, 1, 0, 12346, 1, 0, 1, 16, 3, 7)
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
    words = struct.unpack(">9I", bitmap)
    text = "".join(digits[word // 85**i % 85] for word in words for i in range(4, -1, -1))
    vector = {"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": 36, "cardinality": 2}
    removed = {"path": added["path"], "dataChange": True, "deletionTimestamp": 1}
    actions = [{"remove": removed}, {"add": added | {"deletionVector": vector}}]
    (tmp_path / "_delta_log" / f"{1:020}.json").write_text("\n".join(map(json.dumps, actions)))
    assert_rows(tmp_path, FRAME.drop([3, 7]))


def test_a_column_that_was_added_is_blank_in_older_rows(tmp_path):
    write_deltalake(tmp_path, FRAME[:20].drop(columns="c"), partition_by=["year"])
    write_deltalake(tmp_path, FRAME[20:], mode="append", schema_mode="merge")
    assert_rows(tmp_path, FRAME.assign(c=FRAME.c.where(FRAME.id >= 20)))


def test_a_table_that_cannot_be_read_is_named(tmp_path, monkeypatch):
    write_deltalake(tmp_path, FRAME)
    next(tmp_path.glob("*.parquet")).unlink()
    with pytest.raises(FileError, match=f"{tmp_path.name} is a Delta table that lacks part"):
        read_table(tmp_path)
    (tmp_path / "_delta_log" / f"{0:020}.json").write_text("{")
    with pytest.raises(FileError, match=f"{tmp_path.name} is a Delta table that cannot be read"):
        scan(tmp_path)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(MissingExtraError, match="deltalake"):
        read_table(tmp_path)
