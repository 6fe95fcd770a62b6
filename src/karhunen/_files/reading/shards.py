"""The files that a path, folder, pattern or list stands for, and whether they can be stacked."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa

from karhunen._files.reading.delta import current_files
from karhunen._files.reading.formats.registry import FORMATS
from karhunen._files.reading.input_file import InputFile, input_at
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.scanned_file import Shard
from karhunen._files.reading.wording import columns_named
from karhunen._files.remote import local_path
from karhunen._messages import Option, listed, natural_order, quoted
from karhunen._sources.addresses import public_form
from karhunen._tables.attached import LABELS, attach, attached, conventions_of
from karhunen._tables.conventions import Conventions
from karhunen.errors import FileError, ParameterError

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_SUFFIXES = "|".join(suffix for kind in FORMATS for suffix in kind.suffixes)
_SHARD = re.compile(rf"\.({_SUFFIXES})(\.gz|\.bz2|\.xz)?$", re.IGNORECASE)


def _natural_key(path: Path) -> list[str | int]:
    return natural_order(path.as_posix())


def _data_suffix(path: Path) -> str | None:
    """Return a data file's suffix. Hive and Athena give Parquet files none, as in `000000_0`."""
    if match := _SHARD.search(path.name):
        return match[1].lower()
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return "parquet" if file.read(4) == b"PAR1" else None
    return None


def _files_in_folder(folder: Path) -> list[Path]:
    """Return a folder's data files, without markers such as `_SUCCESS`, hidden files or READMEs."""
    if (logged := _files_in_use(folder)) is not None:
        return sorted(logged, key=_natural_key)
    suffixes = {
        path: kind
        for path in folder.rglob("*")
        if not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
        and not path.name.lower().startswith(("readme", "license", "licence"))
        and not path.is_dir()
        and (kind := _data_suffix(path))
    }
    kinds = sorted(set(suffixes.values()))
    if not kinds:
        raise FileError(f"The folder {folder} holds no .npy, Parquet or CSV files. Name a file.")
    if len(kinds) > 1:
        raise FileError(
            f"The folder {folder} holds {listed('.' + kind for kind in kinds)} files. "
            f'Choose one kind with a pattern, such as "{folder / ("*." + kinds[0])}".'
        )
    return sorted(suffixes, key=_natural_key)


def _expand(location: str | os.PathLike[str]) -> list[Path]:
    """Return the files that one path, folder or pattern stands for."""
    if not isinstance(location, str | os.PathLike):
        raise ParameterError(f"Expected the path of a file, and got a {type(location).__name__}.")
    path = local_path(location)
    try:
        if str(path) == "-" or (path.exists() and not path.is_dir()):
            return [path]
        if path.is_dir() and os.fspath(location):
            return _files_in_folder(path)
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
        raise FileError(f"{public_form(location)} {problem}. Check the path.") from None
    matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207  It may be absolute.
    if files := sorted((match for match in matches if match.is_file()), key=_natural_key):
        return files
    problem = "matches no file" if re.search(r"[*?]", str(path)) else "does not exist"
    raise FileError(f'"{public_form(location)}" {problem}. Check the name and the folder.')


def find_paths(locations: Paths) -> list[Path]:
    """Return the files that are meant: a folder's or pattern's in natural order, a list's as is."""
    many = isinstance(locations, Iterable) and not isinstance(locations, str)
    paths = [path for each in (locations if many else [locations]) for path in _expand(each)]  # type: ignore[union-attr, arg-type]
    if not paths:
        raise ParameterError("The list of files is empty. Give at least one.")
    return paths


def distinct_paths(paths: Sequence[Path]) -> list[str]:
    """Return as much of each path as tells it from the others."""
    parts = [path.absolute().parts for path in paths]
    levels = zip(*(each[:-1] for each in parts), strict=False)
    shared = sum(1 for _ in takewhile(lambda names: len(set(names)) == 1, levels))
    return ["/".join(each[shared:]) for each in parts]


def inputs_at(paths: Sequence[Path], location: Paths, options: ReadOptions) -> list[InputFile]:
    """Return an `InputFile` for each path, with any columns that the folders below `location` give.

    Each is called by its file's name, or by its path where names repeat.
    """
    uses = Counter(path.name for path in paths)
    names = zip(paths, distinct_paths(paths), strict=True)
    sources = [input_at(path, path.name if uses[path.name] == 1 else name) for path, name in names]
    top = local_path(location) if isinstance(location, str | os.PathLike) else None
    is_top = top and top.is_dir() and paths[0].is_relative_to(top)  # Not so for a copy of its rows.
    keys = _partition_values(paths, top if is_top else None, options)
    return [replace(source, partition=key) for source, key in zip(sources, keys, strict=True)]


def partition_notes(sources: Sequence[InputFile], options: ReadOptions) -> list[str]:
    """Return the note, if any, on the columns that the names of folders gave."""
    names = [name for name in sources[0].partition if name not in options.numeric]
    return [f"The folders' names give {columns_named(names)}, as categories."] * bool(names)


# Files that are stacked must agree in their columns and units.


def stack_frames(frames: list[tuple[str, pd.DataFrame]]) -> pd.DataFrame:
    """Return the rows of the named files' frames as one, and refuse any unlike the first."""
    (first, model), *others = frames
    for name, frame in others:
        _check_same_columns(name, list(frame.columns), first, list(model.columns))
        _check_same_units(name, conventions_of(frame), first, conventions_of(model))
        for column in model.columns:
            pair = model[column], frame[column]
            numeric = [pd.api.types.is_numeric_dtype(values) for values in pair]
            if numeric[0] != numeric[1] and all(values.notna().any() for values in pair):
                raise _mixed_column_error(name, first, column)
    stacked = pd.concat([frame for _, frame in frames], ignore_index=True) if others else model
    attach(stacked, LABELS, attached(model, LABELS))
    return stacked


def check_agrees(shard: Shard, first: Shard) -> None:
    """Refuse a file of a scan whose columns or units are not those of the first."""
    _check_same_units(shard.name, shard.conventions, first.name, first.conventions)
    if shard.columns is not None and first.columns is not None:
        have, want = shard.columns + shard.labels, first.columns + first.labels
        _check_same_columns(shard.name, have, first.name, want)
        if differing := set(shard.columns) ^ set(first.columns):
            raise _mixed_column_error(shard.name, first.name, min(differing))
    elif shard.columns != first.columns:
        raise disagreement_error(shard.name, first.name, "only one of them names its columns")
    elif shard.n_columns != first.n_columns:
        difference = f"it has {shard.n_columns:,} columns instead of {first.n_columns:,}"
        raise disagreement_error(shard.name, first.name, difference)


def _check_same_columns(name: str, columns: list[str], first: str, wanted: list[str]) -> None:
    have, want = set(columns), set(wanted)
    differences = []
    if lacking := [column for column in wanted if column not in have]:
        differences.append(f"lacks {columns_named(lacking)}")
    if extra := [column for column in columns if column not in want]:
        differences.append(f"adds {columns_named(extra)}")
    if differences:
        raise disagreement_error(name, first, "it " + " and ".join(differences))


def _check_same_units(name: str, conventions: Conventions, first: str, wanted: Conventions) -> None:
    for column, unit in conventions.units.items():
        if wanted.units.get(column, unit) != unit:
            difference = f"column {quoted(column)} is in {unit} and not {wanted.units[column]}"
            raise disagreement_error(name, first, difference)


def _mixed_column_error(name: str, first: str, column: str) -> FileError:
    difference = f"column {quoted(column)} holds numbers in only one of them ({Option('text')})"
    return disagreement_error(name, first, difference)


def disagreement_error(name: str, first: str, difference: str) -> FileError:
    return FileError(
        f"{name} disagrees with {first}: {difference}. Export it again, or leave it out."
    )


# Folders that are one table: Hive's partitions, and tables that keep their versions.


def _partition_values(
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
        keys = [dataset.get_partition_keys(scheme.parse(name)) for name in names]
        columns = {field.name: _partition_column(keys, field, options) for field in schema}
    except pa.ArrowException as error:
        raise FileError(
            f"The partitions of {base} cannot be read ({error}). Rename them."
        ) from None
    return [{name: cells[i] for name, cells in columns.items()} for i in range(len(paths))]


def _partition_column(
    keys: list[dict[str, str]], inferred: pa.Field, options: ReadOptions
) -> pa.Array:
    """Return a partition's values in Arrow's type, unless that changes how one looks, as 007."""
    text = pa.array([each.get(inferred.name) for each in keys], pa.string())
    typed = text.cast(inferred.type)
    if inferred.name in options.numeric:
        return typed if pa.types.is_integer(typed.type) else text.cast(pa.float64())
    return text if inferred.name in options.text or typed.cast(pa.string()) != text else typed


def _files_in_use(folder: Path) -> list[Path] | None:
    """Return the files in use, if the folder is a table that also keeps replaced ones."""
    if (folder / ".hoodie").is_dir():
        raise _versioned_error(folder, "a Hudi table")
    if any((folder / "metadata").glob("*.metadata.json")):
        raise _versioned_error(folder, "an Iceberg table")
    return current_files(folder) if (folder / "_delta_log").is_dir() else None


def _versioned_error(folder: Path, kind: str) -> FileError:
    return FileError(
        f"{folder} is {kind}, and its files may hold rows that have been deleted or replaced. "
        "Export it as plain Parquet; or, to read every file all the same, give the pattern "
        f'"{folder / "**" / "*.parquet"}".'
    )
