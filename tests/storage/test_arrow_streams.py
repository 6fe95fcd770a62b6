"""Queries, datasets, cursors and readers give the answer of the same rows in memory."""

import gc
import tempfile
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from adbc_driver_sqlite import dbapi
from numpy.testing import assert_allclose, assert_array_equal

import karhunen as kh
from karhunen._sources import stream
from karhunen._tables import arrow_rows
from karhunen._tables.table import as_table
from karhunen.errors import DataError, LimitError

RNG, N = np.random.default_rng(0), 600
X = RNG.normal(size=(N, 4)) @ RNG.normal(size=(4, 4)) + 5
FRAME, WEIGHTS = pd.DataFrame(X, columns=list("abcd")), RNG.integers(1, 5, N)
TABLE = pa.table(FRAME)
LABELLED = FRAME.assign(
    name=[f"r{i}" for i in range(N)], site=np.where(X[:, 0] > 5, "north", "south"), w=WEIGHTS
)
DUCK, CONNECTIONS = duckdb.connect(), []


def cursor(table):
    CONNECTIONS.append(connection := dbapi.connect(":memory:"))
    CONNECTIONS.append(own := connection.cursor())
    own.adbc_ingest("rows", table)
    own.execute("select * from rows")
    return own


@pytest.fixture(autouse=True)
def _closed():
    yield
    while CONNECTIONS:
        CONNECTIONS.pop().close()


KINDS = {
    "relation": DUCK.from_arrow,
    "lazy": lambda table: pl.from_arrow(table).lazy(),
    "dataset": ds.dataset,
    "reader": lambda table: table.to_reader(70),
    "cursor": cursor,
}
every_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture
def in_blocks(monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_BYTES", 8000)
    monkeypatch.setattr(arrow_rows, "_BATCH_BYTES", 3000)
    monkeypatch.setattr("karhunen._roles.streamed_study.available", lambda: 8000)


@pytest.fixture(params=["whole", "in blocks"])
def either_way(request):
    if request.param == "in blocks":
        request.getfixturevalue("in_blocks")


def assert_same(found, expected):
    assert_allclose(found.explained_variance_, expected.explained_variance_, rtol=1e-10)
    assert_allclose(found.components_, expected.components_, atol=1e-9)


@every_kind
def test_every_method_gives_the_answer_in_memory(kind, either_way):
    make, truth = KINDS[kind], kh.PCA(3).fit(FRAME)
    assert_same(pca := kh.PCA(3).fit(make(TABLE)), truth)
    assert list(pca.feature_names_in_) == list("abcd")
    turned = pa.table(LABELLED.iloc[:, ::-1])
    assert_allclose(pca.transform(make(turned)), truth.transform(FRAME), atol=1e-9)
    assert_allclose(kh.PCA(3).fit_transform(make(TABLE)), truth.transform(FRAME), atol=1e-9)
    assert_same(kh.PCA(3).partial_fit(make(TABLE[:250])).partial_fit(make(turned[250:])), truth)
    weighted = kh.PCA(3).fit(make(TABLE), sample_weight=WEIGHTS)
    assert_same(weighted, kh.PCA(3).fit(np.repeat(X, WEIGHTS, axis=0)))


@every_kind
def test_a_large_stream_is_not_held(kind, in_blocks):
    source = as_table(KINDS[kind](TABLE)).source
    assert max(len(block.values) for block in source.blocks()) < N / 4
    assert_array_equal(source.collect().values, X)


@pytest.mark.parametrize("kind", ["relation", "lazy", "reader"])
def test_lists_decimals_and_nulls_are_read_as_from_parquet(kind, either_way, tmp_path):
    lists = [None if i == 400 else row for i, row in enumerate(X.astype("f4").tolist())]
    embedded = {"id": range(N), "e": pa.array(lists, pa.list_(pa.float32())), "t": LABELLED.name}
    typed = {
        "price": [Decimal(f"{x:.3f}") for x in X[:, 0]],
        "count": [None if i == 400 else i for i in range(N)],
        "stamp": 2**60 + WEIGHTS,
    }
    for table in map(pa.table, (embedded, typed)):
        ds.write_dataset(table, folder := tmp_path / table.column_names[0], format="parquet")
        found, expected = as_table(KINDS[kind](table)), kh.scan(folder)
        assert found.columns == expected.columns
        assert found.whole().values.dtype == expected.collect().values.dtype
        assert_array_equal(found.whole().values, expected.collect().values)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["1.5"] * 500 + ["n.d."] * 100, r'Row 500, column "x": "n.d." is not a number'),
        ([[1.0, 2.0]] * 500 + [[1.0]] * 100, r'row 500, column "x": the list has 1 numbers'),
        (pd.date_range("2024", periods=N), r'"x" holds dates'),
        ([{"k": 1}] * N, r'"x" holds struct'),
    ],
)
def test_a_bad_cell_is_named(column, message, either_way):
    with pytest.raises(DataError, match=message):
        kh.PCA().fit(TABLE.append_column("x", pa.array(column)).to_reader(70))


@pytest.mark.parametrize("kind", ["reader", "cursor"])
def test_what_has_been_read_is_never_read_again(kind, either_way):
    pca = kh.PCA(2).fit(once := KINDS[kind](TABLE))
    with pytest.raises(DataError, match="only once"):
        pca.transform(once)


def test_a_reader_that_failed_gives_no_remainder(in_blocks, monkeypatch):
    monkeypatch.setattr(arrow_rows, "available", lambda: 20_000)
    reader = pa.table(LABELLED).to_reader(70)
    with pytest.raises(LimitError, match=r"too large for this method.*sample"):
        kh.FAMD(2).fit(reader)
    with pytest.raises(DataError, match="only once"):
        kh.PCA().fit(reader)


def test_a_query_that_uses_up_a_reader_is_refused(in_blocks):
    long = pa.concat_tables([TABLE] * 3)
    with pytest.raises(DataError, match=r"DuckDB Relation"):
        kh.PCA().fit(DUCK.from_arrow(long.to_reader(70)))


def test_the_copy_on_disk_is_removed(in_blocks, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    table = as_table(TABLE.to_reader(70))
    assert len(list(tmp_path.iterdir())) == 1
    pca = kh.PCA(2).fit(table)
    del table
    gc.collect()
    assert (pca.n_samples_, list(tmp_path.iterdir())) == (N, [])


def test_an_engines_error_and_an_empty_result_are_named():
    with pytest.raises(DataError, match=r"LazyFrame cannot be read.*name"):
        kh.PCA().fit(KINDS["lazy"](pa.table(LABELLED)).select(pl.col("name").cast(float)))
    with pytest.raises(DataError, match="Relation gave no rows"):
        kh.PCA().fit(DUCK.from_arrow(TABLE).filter("a > 1e9"))


def test_rows_in_a_changing_order_are_fitted_but_never_paired(either_way):
    shuffled = DUCK.from_arrow(TABLE).order("random()")
    assert_same(pca := kh.PCA(3).fit(shuffled), kh.PCA(3).fit(X))
    assert kh.PCA(3).fit(FRAME).partial_fit(shuffled).n_samples_ == 2 * N
    for call in (
        lambda: kh.PCA().fit(shuffled, sample_weight=WEIGHTS),
        lambda: kh.PLS(2).fit(shuffled, X[:, 0]),
        lambda: kh.analyze(shuffled, weights=WEIGHTS),
        lambda: pca.transform(shuffled),
        lambda: pca.partial_fit(shuffled, sample_weight=WEIGHTS),
        lambda: kh.PCA().fit_transform(shuffled),
    ):
        with pytest.raises(DataError, match="another order"):
            call()


def test_an_order_that_changes_only_late_is_refused(in_blocks):
    late = DUCK.sql("select a, b from (select *, row_number() over () i from FRAME) order by "
                    "case when i < 500 then i else 500 + random() end")  # fmt: skip
    with pytest.raises(DataError, match="another order"):
        kh.PCA().fit(late, sample_weight=WEIGHTS)
    assert DUCK.sql("select 1").fetchall() == [(1,)]


@pytest.mark.parametrize("kind", ["shuffled", "lazy", "reader"])
def test_an_analysis_keeps_labels_groups_and_weights_with_their_rows(kind, either_way):
    make = KINDS.get(kind, lambda table: DUCK.from_arrow(table).order("random()"))
    found, truth = (
        kh.analyze(x, kh.PCA(2, scale=True), weights="w", exclude="d")
        for x in (make(pa.table(LABELLED)), LABELLED)
    )
    assert found.active_columns == ("a", "b", "c")
    for name in ("row_coordinates", "groups"):
        pd.testing.assert_frame_equal(found.tables[name].loc[LABELLED.name], truth.tables[name])


def test_an_analysis_of_embeddings_takes_other_numbers_as_supplementary(either_way):
    table = pa.table({"id": range(N), "score": RNG.normal(size=N), "e": list(X)})
    result = kh.analyze(DUCK.from_arrow(table))
    assert result.active_columns == ("e_0", "e_1", "e_2", "e_3")
    expected = np.linalg.eigvalsh(np.corrcoef(X.T))[::-1]
    assert_allclose(result.eigenvalues["eigenvalue"][:2], expected[:2])
    assert "score" in result.tables["supplementary_values"]


def test_a_method_of_categories_collects_a_small_query():
    frame = LABELLED.drop(columns="name")
    lazy = pl.from_pandas(frame).lazy().with_columns(pl.col("site").cast(pl.Categorical))
    assert_allclose(kh.FAMD(2).fit_transform(lazy), kh.FAMD(2).fit_transform(frame), atol=1e-9)
