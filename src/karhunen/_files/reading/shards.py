"""The files that a path, folder, pattern or list stands for."""

import glob
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

import pyarrow as pa

from karhunen._files.atomic import expanded
from karhunen._files.reading.formats.registry import FORMATS
from karhunen._files.reading.input_file import Input, input_at
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.wording import columns_named
from karhunen._messages import listed, natural_order, quoted
from karhunen._tables.conventions import Conventions
from karhunen.errors import FileError, ParameterError

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_SUFFIXES = "|".join(suffix for kind in FORMATS for suffix in kind.suffixes)
_SHARD = re.compile(rf"\.({_SUFFIXES})(\.gz|\.bz2|\.xz)?$", re.IGNORECASE)


def _natural(path: Path) -> list[str | int]:
    return natural_order(path.as_posix())


def _kind_of(path: Path) -> str | None:
    """Hive and Athena give their Parquet files names such as `000000_0`."""
    if match := _SHARD.search(path.name):
        return match[1].lower()
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return "parquet" if file.read(4) == b"PAR1" else None
    return None


def _in_folder(folder: Path) -> list[Path]:
    """Return the data files, without markers such as `_SUCCESS`, hidden files or a README."""
    if (logged := current_files(folder)) is not None:
        return sorted(logged, key=_natural)
    found = {
        path: kind
        for path in folder.rglob("*")
        if not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
        and not path.name.lower().startswith(("readme", "license", "licence"))
        and not path.is_dir()
        and (kind := _kind_of(path))
    }
    kinds = sorted(set(found.values()))
    if not kinds:
        raise FileError(f"The folder {folder} holds no .npy, Parquet or CSV files. Name a file.")
    if len(kinds) > 1:
        raise FileError(
            f"The folder {folder} holds {listed('.' + kind for kind in kinds)} files. "
            f'Choose one kind with a pattern, such as "{folder / ("*." + kinds[0])}".'
        )
    return sorted(found, key=_natural)


def _expand(given: str | os.PathLike[str]) -> list[Path]:
    if not isinstance(given, str | os.PathLike):
        raise ParameterError(f"Expected the path of a file, and got a {type(given).__name__}.")
    if "://" in str(given):
        raise FileError(f"{given} is an address. Download the file, and give its path.")
    path = expanded(given)
    try:
        if str(path) == "-" or (path.exists() and not path.is_dir()):
            return [path]
        if path.is_dir() and os.fspath(given):
            return _in_folder(path)
    except OSError as error:
        raise FileError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207  It may be absolute.
    if files := sorted((match for match in matches if match.is_file()), key=_natural):
        return files
    problem = "matches no file" if re.search(r"[*?]", str(path)) else "does not exist"
    raise FileError(f'"{os.fspath(given)}" {problem}. Check the name and the folder.')


def find_paths(given: Paths) -> list[Path]:
    """Return the files. A folder or pattern is in natural order; a list keeps its own."""
    many = isinstance(given, Iterable) and not isinstance(given, str)
    paths = [path for each in (given if many else [given]) for path in _expand(each)]  # type: ignore[union-attr, arg-type]
    if not paths:
        raise ParameterError("The list of files is empty. Give at least one.")
    return paths


def below_common_folder(paths: Sequence[Path]) -> list[str]:
    """Return as much of each path as tells it from the others."""
    parts = [path.absolute().parts for path in paths]
    levels = zip(*(each[:-1] for each in parts), strict=False)
    shared = sum(1 for _ in takewhile(lambda names: len(set(names)) == 1, levels))
    return ["/".join(each[shared:]) for each in parts]


def inputs_at(paths: Sequence[Path], given: Paths, options: ReadOptions) -> list[Input]:
    """Return the inputs, each called by its name, or by its path where names repeat."""
    uses = Counter(path.name for path in paths)
    names = zip(paths, below_common_folder(paths), strict=True)
    sources = [input_at(path, path.name if uses[path.name] == 1 else name) for path, name in names]
    top = expanded(given) if isinstance(given, str | os.PathLike) else None
    found = partitions(paths, top if top and top.is_dir() else None, options)
    return [replace(each, partition=own) for each, own in zip(sources, found, strict=True)]


def partition_notes(sources: Sequence[Input], options: ReadOptions) -> list[str]:
    names = [name for name in sources[0].partition if name not in options.numeric]
    return [f"The folders' names give {columns_named(names)}, as categories."] * bool(names)


def check_same_columns(
    name: str, columns: Sequence[str], first: str, wanted: Sequence[str]
) -> None:
    have, want = set(columns), set(wanted)
    if have == want:
        return
    lacking, extra = [c for c in wanted if c not in have], [c for c in columns if c not in want]
    differences = [f"lacks {columns_named(lacking)}"] * bool(lacking)
    differences += [f"adds {columns_named(extra)}"] * bool(extra)
    raise disagreement(name, first, "it " + " and ".join(differences))


def disagreement(name: str, first: str, difference: str) -> FileError:
    return FileError(
        f"{name} disagrees with {first}: {difference}. Export it again, or leave it out."
    )


def check_same_units(name: str, own: Conventions, first: str, theirs: Conventions) -> None:
    for column, unit in own.units.items():
        if theirs.units.get(column, unit) != unit:
            difference = f"column {quoted(column)} is in {unit} and not {theirs.units[column]}"
            raise disagreement(name, first, difference)


# Folders that are one table: Hive's partitions, and the logs of Delta Lake.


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
