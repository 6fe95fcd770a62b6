"""Folders that are one table: Hive's partitions, and the logs of Delta Lake."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from karhunen._files.reading.options import ReadOptions
from karhunen.errors import FileError


def partitions(
    paths: Sequence[Path], folder: Path | None, options: ReadOptions
) -> list[dict[str, Any]]:
    """Return, as Arrow scalars, the columns that folders such as `site=north` give each file."""
    places = [path.absolute().parent for path in paths]
    if not any("=" in str(place) for place in places):
        return [{} for _ in paths]
    from pyarrow import dataset

    base = folder.absolute() if folder else Path(os.path.commonpath(places))
    names = [(place.relative_to(base) / str(i)).as_posix() for i, place in enumerate(places)]
    try:
        # Only the names are looked at, since the files' own schema is given.
        factory = dataset.FileSystemDatasetFactory(
            pa.fs.LocalFileSystem(),
            names,
            dataset.ParquetFileFormat(),
            dataset.FileSystemFactoryOptions(partitioning=dataset.HivePartitioning.discover()),
        )
        schema = factory.inspect(fragments=0)
        scheme = dataset.HivePartitioning(pa.schema((name, pa.string()) for name in schema.names))
        found = [dataset.get_partition_keys(scheme.parse(name)) for name in names]
        columns = {
            each.name: _typed(
                pa.array([x.get(each.name) for x in found], pa.string()), each, options
            )
            for each in schema
        }
    except pa.ArrowException as error:
        raise FileError(
            f"The partitions of {base} cannot be read ({error}). Rename them."
        ) from None
    return [{name: cells[i] for name, cells in columns.items()} for i in range(len(paths))]


def _typed(text: pa.Array, inferred: pa.Field, options: ReadOptions) -> pa.Array:
    """Take Arrow's type, unless it would change how a value is written, as with 007."""
    typed = text.cast(inferred.type)
    if inferred.name in options.numeric:
        return typed if pa.types.is_integer(typed.type) else text.cast(pa.float64())
    return text if inferred.name in options.text or typed.cast(pa.string()) != text else typed


def current_files(folder: Path) -> list[Path] | None:
    """Return the files in use, if the folder is a table that also keeps replaced ones."""
    if (folder / ".hoodie").is_dir():
        raise _versioned(folder, "a Hudi table")
    if any((folder / "metadata").glob("*.metadata.json")):
        raise _versioned(folder, "an Iceberg table")
    if not (log := folder / "_delta_log").is_dir():
        return None
    commits = sorted(each for each in log.glob("*.json") if each.stem.isdecimal())
    if not commits or [int(each.stem) for each in commits] != list(range(len(commits))):
        raise _versioned(folder, "a Delta table whose log starts from a checkpoint")
    files: set[str] = set()
    try:
        for commit in commits:
            actions = [
                json.loads(line) for line in commit.read_bytes().splitlines() if line.strip()
            ]
            added = [each["add"] for each in actions if "add" in each]
            settings = [x["metaData"].get("configuration", {}) for x in actions if "metaData" in x]
            is_mapped = any(x.get("delta.columnMapping.mode", "none") != "none" for x in settings)
            if is_mapped or any(each.get("deletionVector") for each in added):
                raise _versioned(folder, "a Delta table with deletion vectors or mapped columns")
            files -= {unquote(each["remove"]["path"]) for each in actions if "remove" in each}
            files |= {unquote(each["path"]) for each in added}
    except FileError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError):
        raise _versioned(folder, "a Delta table whose log is damaged") from None
    if not files or any(
        "://" in x or Path(x).is_absolute() or ".." in Path(x).parts for x in files
    ):
        raise _versioned(folder, "a Delta table that is empty, or has its files elsewhere")
    return [folder / name for name in files]


def _versioned(folder: Path, kind: str) -> FileError:
    return FileError(
        f"{folder} is {kind}, and its files may hold rows that have been deleted or replaced. "
        "Export it as plain Parquet; or, to read every file all the same, give the pattern "
        f'"{folder / "**" / "*.parquet"}".'
    )
