"""The current rows of a Delta table, as its own library tells them."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from karhunen._files.copies import current_copies
from karhunen._sources.addresses import safe_name
from karhunen._sources.extras import require
from karhunen.errors import FileError, KarhunenError

_GROUP_BYTES = 2**22
_GROUPS_IN_A_FILE = 32
"""A file's list of its row groups is held in memory, so it must not grow with the table."""


def current_files(folder: Path) -> list[Path]:
    """Return Parquet files that hold the table's current rows and no others.

    They are its own, unless rows are marked as deleted within them or their columns have changed.
    """
    deltalake, copies = require("deltalake", "delta"), current_copies()
    try:
        table = deltalake.DeltaTable(str(folder.resolve()))
        files = [_own_file(folder, uri) for uri in table.file_uris()]
        if not files:
            raise FileError(f"{folder} is a Delta table that has no rows now.")
        if _is_plain(table, files):
            return files
        if (key := (folder, table.version())) not in copies.paths:
            _write_rows(table, copy := copies.new_folder(), safe_name(folder.resolve().name))
            copies.paths[key] = copy
        if not (parts := list(copies.paths[key].iterdir())):
            raise FileError(f"{folder} is a Delta table that has no rows now.")
        return parts
    except (KarhunenError, MemoryError):
        raise
    except Exception as error:  # The library raises the bare class too.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise FileError(
            f"{folder} is a Delta table that cannot be read ({cause}). Copy it again whole, or "
            "export it as plain Parquet."
        ) from None


def _own_file(folder: Path, uri: str) -> Path:
    path, top = Path(uri if Path(uri).exists() else unquote(uri)), folder.resolve()
    if "://" in uri or ".." in path.parts or not path.is_relative_to(top):
        raise FileError(
            f"{folder} is a Delta table that has its files elsewhere. Export it as plain Parquet."
        )
    if not path.is_file():
        raise FileError(f"{folder} is a Delta table that lacks {path.name}. Copy it again whole.")
    return folder / path.relative_to(top)


def _is_plain(table: Any, files: list[Path]) -> bool:
    """Whether each file, with the names of its folders, says all that there is to its rows."""
    import pyarrow.parquet as pq

    protocol, partitions = table.protocol(), table.metadata().partition_columns
    features = set(protocol.reader_features or ()) - {"timestampNtz", "v2Checkpoint", "variantType"}
    if protocol.min_reader_version == 2 or features - {"deletionVectors"}:
        return False
    if features and any(batch.num_rows for batch in table.deletion_vectors()):
        return False
    names = [field.name for field in table.schema().fields if field.name not in partitions]
    return all(
        pq.read_schema(file).names == names
        and all(f"/{name}=" in file.as_posix() for name in partitions)
        for file in files
    )


def _write_rows(table: Any, folder: Path, name: str) -> None:
    """Write the current rows as files, with partitions as categories, as folders give them."""
    import pyarrow.parquet as pq

    partitions = table.metadata().partition_columns
    plain = {"use_dictionary": False, "compression": "none", "write_statistics": False}
    engine = require("deltalake", "delta").QueryBuilder()
    for setting in ("target_partitions = 1", "batch_size = 2048"):  # Or each core reads far ahead.
        engine.execute(f"SET datafusion.execution.{setting}").read_all()
    rows = engine.register("delta", table).execute("SELECT * FROM delta")
    with pa.RecordBatchReader.from_stream(rows) as reader:
        text, schema = (
            pa.schema(x.with_type(kind) if x.name in partitions else x for x in reader.schema)
            for kind in (pa.string(), pa.dictionary(pa.int32(), pa.string()))
        )
        groups = _row_groups(reader)
        for number, first in enumerate(groups, 1):
            with pq.ParquetWriter(folder / f"{name}-{number}.parquet", schema, **plain) as writer:
                for group in chain([first], islice(groups, _GROUPS_IN_A_FILE - 1)):
                    writer.write_table(group.cast(text).cast(schema) if partitions else group)


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held, size = [], 0
    for batch in filter(len, batches):
        held.append(batch)
        if (size := size + batch.nbytes) >= _GROUP_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)
