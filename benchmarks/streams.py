"""Peak memory of a fit to each kind of stream, at ten times the budget.

python benchmarks/streams.py FOLDER [BUDGET_MB [KIND ...]]

Figures are growth in resident memory after the imports. "Alone" is the same stream read by its
own library, with nothing done to the rows.
"""

import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

KINDS = "reader cursor dataset duckdb polars delta delta-copied address".split()
COLUMNS, ROWS_A_GROUP = 100, 10_000


def batches(budget: int):
    import numpy as np
    import pyarrow as pa

    rng, names = np.random.default_rng(0), [f"x{j}" for j in range(COLUMNS)]
    for _ in range(10 * budget * 10**6 // (8 * COLUMNS * ROWS_A_GROUP)):
        cells = rng.random((COLUMNS, ROWS_A_GROUP)) / np.arange(1, COLUMNS + 1)[:, None]
        yield pa.record_batch(list(cells), names=names)


def write(folder: str, budget: int, kinds: list[str]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq
    from adbc_driver_sqlite import dbapi
    from deltalake import DeltaTable, Field, convert_to_deltalake

    schema = next(batches(budget)).schema
    for name in ("delta", "delta-copied"):
        Path(folder, name).mkdir()
    with pq.ParquetWriter(f"{folder}/rows.parquet", schema, use_dictionary=False) as writer:
        for batch in batches(budget):
            writer.write_batch(batch)
    for name in ("delta", "delta-copied"):
        os.link(f"{folder}/rows.parquet", f"{folder}/{name}/rows.parquet")
        convert_to_deltalake(f"{folder}/{name}")
    DeltaTable(f"{folder}/delta-copied").alter.add_columns(Field("remark", "string"))
    if "cursor" in kinds:
        with dbapi.connect(f"{folder}/rows.db", autocommit=True) as db, db.cursor() as cursor:
            cursor.adbc_ingest("rows", pa.RecordBatchReader.from_batches(schema, batches(budget)))


def opener(kind: str, folder: str, budget: int):
    """Import what the kind needs, and return the function that opens it."""
    import pyarrow as pa
    import pyarrow.dataset as ds

    import karhunen as kh

    file, scan = f"{folder}/rows.parquet", kh.scan
    if kind == "reader":
        return lambda: pa.RecordBatchReader.from_batches(
            next(batches(budget)).schema, batches(budget)
        )
    if kind == "cursor":
        from adbc_driver_sqlite import dbapi

        (cursor := dbapi.connect(f"{folder}/rows.db").cursor()).execute("select * from rows")
        return lambda: cursor
    if kind == "duckdb":
        import duckdb

        return partial(
            duckdb.connect(config={"memory_limit": f"{budget // 2}MB"}).read_parquet, file
        )
    if kind == "polars":
        import polars

        return partial(polars.scan_parquet, file)
    if kind == "address":
        import fsspec.implementations.http  # noqa: F401

        handler = partial(SimpleHTTPRequestHandler, directory=folder)
        server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return partial(scan, f"http://127.0.0.1:{server.server_port}/rows.parquet")
    if kind == "dataset":
        return partial(ds.dataset, file)
    import deltalake  # noqa: F401

    return partial(scan, f"{folder}/{kind}")


def measure(kind: str, job: str, folder: str, budget: int) -> None:
    import psutil

    import karhunen as kh
    from karhunen._tables.arrow_rows import _run

    make, model = opener(kind, folder, budget), kh.PCA(2)
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    if job == "alone":
        sum(map(len, _run(make())))
    else:
        model.fit(make())
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before
    print(f"{kind}, {job}: {grown / 1e6:.0f} MB, {time.perf_counter() - start:.0f} s", flush=True)


# Each in a process of its own: a child inherits its parent's peak.
if sys.argv[1] == "--write":
    sys.exit(write(sys.argv[2], int(sys.argv[3]), sys.argv[4:]))
if sys.argv[1] == "--measure":
    sys.exit(measure(*sys.argv[2:5], int(sys.argv[5])))
megabytes, chosen = (sys.argv[2:] or ["200"])[0], sys.argv[3:] or KINDS
with tempfile.TemporaryDirectory(dir=sys.argv[1]) as place:
    run = partial(subprocess.run, check=True, env=os.environ | {"KARHUNEN_MEMORY_MB": megabytes})
    run([sys.executable, __file__, "--write", place, megabytes, *chosen])
    for each in chosen:
        for task in ["alone"] * (each in KINDS[:5]) + ["fit"]:
            run([sys.executable, __file__, "--measure", each, task, place, megabytes])
