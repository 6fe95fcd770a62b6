"""Parquet as pipelines write it: in partitions, and with several lists in a row."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from karhunen import read_table, scan
from karhunen.errors import FileError

X = np.random.default_rng(0).normal(size=(40, 3))
FRAME = pd.DataFrame(X, columns=list("abc"))


def labels_of(source):
    return pa.concat_tables(source.read_labels()).to_pandas()


@pytest.mark.parametrize("below", ["", "**/*.parquet"])
def test_partitions_are_the_columns_that_arrow_gives(below, tmp_path):
    sites = np.repeat(["a b/c", "north", "south", "süd"], 10)
    table = FRAME.assign(site=sites, year=np.tile(np.repeat([2023, 2024], 5), 4))
    table.to_parquet(folder := tmp_path / "run=1", partition_cols=["site", "year"], index=False)
    expected, read = pq.read_table(folder).to_pandas(), read_table(folder / below)
    expected = expected.drop(columns="run", errors="ignore")
    pd.testing.assert_frame_equal(read, expected, check_categorical=False)
    assert any('"site" and "year"' in note for note in read.attrs["notes"])
    source = scan(folder / below)
    assert_array_equal(source.collect().values, expected[list("abc")])
    assert_array_equal(labels_of(source)[["site", "year"]], expected[["site", "year"]])
    assert read_table(folder, numeric="year")["year"].sum() == table["year"].sum()


def test_a_blank_partition_and_files_without_a_suffix(tmp_path):
    for name, rows in (("__HIVE_DEFAULT_PARTITION__", FRAME[:10]), ("north", FRAME[10:])):
        (tmp_path / f"site={name}").mkdir()
        rows.to_parquet(tmp_path / f"site={name}" / "000000_0", index=False)
    read = read_table(tmp_path)
    assert_array_equal(read[list("abc")], X)
    assert (read["site"].isna().sum(), (read["site"] == "north").sum()) == (10, 30)


def test_an_iceberg_table_is_named(tmp_path):
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata" / "v1.metadata.json").touch()
    with pytest.raises(FileError, match="Iceberg"):
        read_table(tmp_path)


def with_lists(path, **lists):
    pq.write_table(pa.table({"e": list(X), **lists}), path)
    return path


def both(path, **options):
    table, source = read_table(path, **options), scan(path, **options)
    assert_array_equal(table, source.collect().values)
    return table.to_numpy(), (" ".join(table.attrs["notes"]), " ".join(source.notes))


@pytest.mark.parametrize(
    "tokens", [[[7, 8]] * 40, [[7] * (i % 3) for i in range(40)], [[0.5] * i for i in range(40)]]
)
def test_tokens_beside_an_embedding_are_left_out_and_named(tokens, tmp_path):
    values, notes = both(with_lists(tmp_path / "t.parquet", token_ids=tokens))
    assert_array_equal(values, X)
    assert all('"token_ids"' in each for each in notes)


def test_flags_decide_among_lists(tmp_path):
    path = with_lists(tmp_path / "t.parquet", f=list(2 * X), ids=[[7, 8]] * 40)
    values, notes = both(path)
    assert_array_equal(values, np.c_[X, 2 * X])
    assert all("side by side" in each for each in notes)
    assert_array_equal(both(path, text="f", numeric="ids")[0], np.c_[X, [[7, 8]] * 40])
