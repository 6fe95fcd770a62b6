"""Files read in blocks give the rows that were written, in order."""

import gzip
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import karhunen as kh
from karhunen import PCA, read_table, scan
from karhunen._files.reading.formats import parquet
from karhunen._files.reading.formats.text import delimited, regular
from karhunen._sources import stream
from karhunen.errors import DataError, FileError

X = np.random.default_rng(0).normal(size=(203, 20)).astype("f4")
IDS = [f"{i:04}" for i in range(len(X))]
GROUPS = ["EU", *["NA"] * 202]
FRAME = pd.DataFrame(X, columns=[f"x{j}" for j in range(20)])


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_BYTES", 4000)
    monkeypatch.setattr(delimited, "PIECE_CHARACTERS", 3000)
    monkeypatch.setattr(delimited, "_TAIL_CHARACTERS", 500)


def check(source, expected, dtype):
    for _ in range(2):
        blocks = list(source.blocks())
        assert {block.values.dtype for block in blocks} == {source.dtype} == {np.dtype(dtype)}
        assert max(block.values.nbytes for block in blocks) <= 4000
        assert_array_equal(np.concatenate([block.values for block in blocks]), expected)


def labels(source):
    return pa.concat_tables(source.read_labels()).to_pydict()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("stored", "read"),
    [
        ("f4", "f4"),
        (">f4", "f4"),
        (">f8", "f8"),
        ("f2", "f4"),
        ("i1", "f8"),
        ("?", "f8"),
        ("c8", "c8"),
    ],
)
def test_npy(tmp_path, order, stored, read):
    array = (10 * X).astype(stored, order=order)
    np.save(tmp_path / "t.npy", array)
    source = scan(tmp_path / "t.npy")
    assert (source.n_rows, source.columns, source.read_labels) == (203, None, None)
    check(source, array, read)


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_text_leaves_out_labels_and_can_read_them(tmp_path, name):
    frame = FRAME.astype("f8").assign(code=IDS, user_id=range(203), group=GROUPS)
    frame.to_csv(tmp_path / name, sep=";", decimal=",", index=False)
    source = scan(tmp_path / name)
    assert (source.n_rows, source.columns) == (None, list(FRAME.columns))
    assert '"code", "user_id" and "group"' in source.notes[-1]
    check(source, X, "f8")
    assert labels(source) == {
        "code": IDS,
        "user_id": [str(i) for i in range(203)],
        "group": GROUPS,
    }
    assert scan(tmp_path / name, numeric="user_id").n_columns == 21


@pytest.mark.parametrize("decoder_bytes", [0, 2**26], ids=["through disk", "directly"])
def test_parquet(tmp_path, monkeypatch, decoder_bytes):
    monkeypatch.setattr(parquet, "DECODER_BYTES", decoder_bytes)
    FRAME.set_axis(IDS).to_parquet(tmp_path / "t.parquet", row_group_size=90)
    source = scan(tmp_path / "t.parquet")
    assert (source.n_rows, labels(source)) == (203, {"row": IDS})
    check(source, X, "f4")


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float32()), pa.large_list(pa.float32()), pa.list_(pa.float32(), 20)]
)
def test_embeddings(tmp_path, kind):
    table = pa.table({"year": range(203), "embedding": pa.array(list(X), kind)})
    pq.write_table(table, tmp_path / "t.parquet")
    source = scan(tmp_path / "t.parquet")
    assert labels(source) == {"year": list(range(203))}
    check(source, X, "f4")


def test_an_embedding_of_another_length_is_named(tmp_path):
    pq.write_table(
        pa.table({"e": [*X[:150], X[0, :3]]}), tmp_path / "t.parquet", row_group_size=100
    )
    with pytest.raises(FileError, match=r't\.parquet, row 151, column "e": the list has 3'):
        scan(tmp_path / "t.parquet").collect()


def test_shards_are_read_in_natural_order_with_their_places(tmp_path):
    for number, rows in ((1, X[:60]), (2, X[60:100]), (3, X[:0]), (10, X[100:])):
        np.save(tmp_path / f"part-{number}.npy", rows)
    for other in ("_SUCCESS", "._part-1.npy", "README.txt", "meta.json"):
        (tmp_path / other).write_text("other")
    paths = [tmp_path / f"part-{number}.npy" for number in (1, 2, 3, 10)]
    for given in (tmp_path, str(tmp_path / "part-*.npy"), paths):
        source = scan(given)
        assert (source.paths, source.n_rows) == (paths, 203)
        check(source, X, "f4")
    places = [(block.place, block.start) for block in source.blocks()]
    assert places[:4] == [
        ("part-1.npy", 0),
        ("part-1.npy", 50),
        ("part-2.npy", 0),
        ("part-10.npy", 0),
    ]
    chosen = source.select([3, 1]).weighted(np.ones(203))
    assert chosen.paths == paths
    assert_array_equal(chosen.collect().values, X[:, [3, 1]])


def test_shards_are_matched_by_column_name(tmp_path):
    (tmp_path / "a.csv").write_text("code,x,y\n007,1,2\n")
    (tmp_path / "b.csv").write_text("y;code;x\n4,5;123;-999\n")
    (tmp_path / "c.csv").write_text("code,x,y\n")
    source = scan(tmp_path, na=-999)
    check(source, [[1, 2], [np.nan, 4.5]], "f8")
    assert labels(source) == {"code": ["007", "123"]}


def test_shards_that_disagree_are_named(tmp_path):
    np.save(tmp_path / "a.npy", X)
    np.save(tmp_path / "b.npy", X[:, :19])
    FRAME.to_parquet(tmp_path / "a.parquet")
    FRAME.rename(columns={"x3": "z"}).to_parquet(tmp_path / "b.parquet")
    FRAME.astype({"x3": str}).to_parquet(tmp_path / "c.parquet")
    for pattern, words in {
        "*.npy": "b.npy disagrees with a.npy: it has 19 columns instead of 20",
        "[ab].parquet": 'b.parquet disagrees with a.parquet: it lacks column "x3" and adds',
        "[ac].parquet": 'c.parquet disagrees with a.parquet: column "x3" holds numbers in only',
        "a.*": "only one of them names its columns",
        "": "holds .npy and .parquet files",
        "*.csv": "matches no file",
    }.items():
        with pytest.raises(FileError, match=words):
            scan(tmp_path / pattern)


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        ("z,oops,1\n", 'row 1003, column "x": "oops" is not a number'),
        ('z,"1,5",1\n', 'row 1003, column "x": "1,5" is not a number'),
        ("z,1", "row 1003, has 2 cells"),
        ("Total,1,1\n", "row 1003.*totals"),
        (",1500,499500\n", "row 1003.*sums"),
    ],
)
def test_a_fault_far_into_a_text_file_is_named(tmp_path, ending, words):
    rows = "".join(f"s{i},1.5,{i}\n" for i in range(1000))
    (tmp_path / "t.csv").write_text("name,x,y\n\n" + rows + ending)
    source = scan(tmp_path / "t.csv")
    with pytest.raises(FileError, match="t.csv, " + words):
        source.collect()
    assert len(scan(tmp_path / "t.csv", drop_rows=1003).collect().values) == 1000


def test_truncated_files_are_named(tmp_path):
    np.save(tmp_path / "t.npy", X)
    FRAME.to_parquet(tmp_path / "t.parquet")
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(FRAME.to_csv().encode()))
    for path in list(tmp_path.iterdir()):
        opened_before = scan(path)
        path.write_bytes(path.read_bytes()[:-100])
        for attempt in (opened_before.collect, lambda path=path: scan(path).collect()):
            with pytest.raises(FileError, match=f"{path.name} is truncated"):
                attempt()


@pytest.mark.parametrize("order", "CF")
def test_a_pass_holds_only_a_few_blocks(tmp_path, monkeypatch, order):
    monkeypatch.setattr(stream, "BLOCK_BYTES", 100_000)
    np.save(tmp_path / "t.npy", np.ones((100_000, 10), order=order))
    source = scan(tmp_path / "t.npy")
    tracemalloc.start()
    total = sum(block.values.sum() for block in source.blocks())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert total == 10**6
    assert peak < 10 * stream.BLOCK_BYTES


def test_very_wide_text(tmp_path, monkeypatch):
    monkeypatch.setattr(regular, "_WIDEST", 5)
    FRAME.astype("f8").to_csv(tmp_path / "t.csv")
    check(scan(tmp_path / "t.csv"), X, "f8")
    assert_array_equal(read_table(tmp_path / "t.csv"), X)


def test_a_pipe_is_refused():
    with pytest.raises(FileError, match="only once"):
        scan("-")


def test_a_bad_cell_has_the_row_that_a_spreadsheet_shows(tmp_path):
    table = FRAME.copy()
    table.loc[150, "x2"] = np.inf
    lines = table.to_csv(index=False).splitlines()
    (tmp_path / "b.csv").write_text("\n".join(["A title", "", *lines[:100], "", *lines[100:]]))
    FRAME.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(DataError, match=r'b\.csv, row 155, column "x2"'):
        PCA(2).fit(scan(tmp_path))


@pytest.mark.parametrize("name", ["t.npy", "t.csv", "t.parquet"])
def test_a_file_that_was_replaced_since_the_scan_is_refused(tmp_path, name):
    def write(values):
        frame = pd.DataFrame(values).add_prefix("x")
        writers = {
            ".npy": lambda x: np.save(x, values),
            ".csv": frame.to_csv,
            ".parquet": frame.to_parquet,
        }
        writers[(path := tmp_path / name).suffix](path)
        return path

    source = scan(write(values := np.random.default_rng(0).normal(size=(60, 5))))
    write(values.reshape(50, 6))
    with pytest.raises(FileError, match="since it was opened"):
        kh.PCA(2).fit(source)


def test_named_years_that_pandas_saved_as_a_range_label_the_rows(tmp_path):
    table = pd.DataFrame(np.eye(30, 3), pd.RangeIndex(1991, 2021, name="year"), list("abc"))
    table.to_parquet(path := tmp_path / "t.parquet")
    assert list(kh.read_table(path)["year"].astype(int)) == list(table.index)
    assert next(iter(scan(path).read_labels()))["year"].to_pylist() == list(table.index)
