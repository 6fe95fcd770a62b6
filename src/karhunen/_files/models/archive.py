"""Saving and loading fitted models, without pickle."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from karhunen import __version__
from karhunen._catalogue import ESTIMATORS
from karhunen._files.atomic import Location, atomic, expanded, sparing_data_of
from karhunen._files.models.encoding import Encoder, decode, is_listed
from karhunen._files.numpy_files import damage_reported, reserve_for
from karhunen._messages import by_caller, plural, warn
from karhunen._results.result import Result
from karhunen._sources.memory import format_bytes
from karhunen.errors import FileError, KarhunenWarning, LimitError, ParameterError

FORMAT = "karhunen-model"
FORMAT_VERSION = 2
MAX_BYTES = 16 * 10**9
MAX_MANIFEST_BYTES = 256 * 10**6
_MANIFEST = "manifest"
_OF_THE_INPUT = (
    "columns",
    "steps",
    "levels",
    "alleles",
    "knows_means",
    "label_column",
    "blank_estimator",
)


def save(model: Any, path: Location) -> Path:
    """Write a fitted estimator, or the model of a `Result`, to an .npz file.

    The file holds no training rows, unless the method needs them; a warning then says so.

    Examples
    --------
    >>> import tempfile, karhunen as kh
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     kh.load(kh.save(kh.PCA(1).fit([[1, 1], [1, 2], [4, 4]]), f"{folder}/model.npz"))
    PCA(n_components=1)
    """
    model = model.model if isinstance(model, Result) else model
    if not is_listed(model, ESTIMATORS):
        raise ParameterError(
            f"Only karhunen's own estimators can be saved, not {type(model).__name__}."
        )
    model._check_fitted()
    encoder = Encoder()
    encoded = encoder.encode(model, "model")
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "checksum": _checksum(encoded),
        "model": encoded,
    }
    text = json.dumps(manifest, allow_nan=False).encode()
    members: dict[str, Any] = {_MANIFEST: np.array(text), **encoder.arrays}
    _check_sizes(path, len(text), sum(array.nbytes for array in members.values()))
    with sparing_data_of(model), atomic(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **members)
    if count := model._held_rows():
        warn(
            f"{Path(path).name} holds {plural(count, 'row')} of the data, as this "
            f"{type(model).__name__} keeps all that it takes to rebuild them. Share it only as you "
            "would the data.",
            KarhunenWarning,
        )
    return expanded(path)


def _checksum(encoded: Any) -> int:
    return zlib.crc32(json.dumps(encoded).encode())


def _check_sizes(path: Location, manifest: int, total: int) -> None:
    for size, limit, part in (
        (manifest, MAX_MANIFEST_BYTES, "manifest"),
        (total, MAX_BYTES, "content"),
    ):
        if size > limit:
            raise LimitError(
                f"The {part} of {path} takes {format_bytes(size)}, and the limit for a model file "
                f"is {format_bytes(limit)}. Keep fewer components or columns."
            )


def load(path: Location) -> Any:
    """Return the estimator that `save` wrote. Nothing in the file is run as code."""
    if not expanded(path).is_file():
        raise FileError(f"There is no model file {path}. Check the name and the folder.")
    with damage_reported(path), expanded(path).open("rb") as file:
        if file.read(2) != b"PK":
            raise _foreign(path)
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return _read(archive, path)


def _foreign(path: Location) -> FileError:
    source = by_caller(command="--save", python="kh.save")
    return FileError(f"{path} is not a karhunen model file. Give one from {source}.")


def _read(archive: Any, path: Location) -> Any:
    sizes = {info.filename: info.file_size for info in archive.zip.infolist()}
    if f"{_MANIFEST}.npy" not in sizes:
        raise _foreign(path)
    _check_sizes(path, sizes[f"{_MANIFEST}.npy"], sum(sizes.values()))
    reserve_for(path, sum(sizes.values()))
    manifest = json.loads(archive[_MANIFEST].item())
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise _foreign(path)
    if manifest["format_version"] > FORMAT_VERSION:
        raise FileError(
            f"{path} is in format {manifest['format_version']}, from a newer karhunen, and this "
            f"one reads up to format {FORMAT_VERSION}. To upgrade, run `pip install .` in a newer "
            "copy of the source."
        )
    is_unchanged = manifest.get("checksum") in (None, _checksum(manifest["model"]))
    model = decode(migrated(manifest["model"], manifest["format_version"]), dict(archive))
    if not is_unchanged:
        raise ValueError("its manifest was changed after it was saved")
    model._check_fitted()
    return model


# Manifests of earlier formats, rewritten as those of the present one.


def migrated(node: Any, version: int) -> Any:
    """Return a manifest's model as the present format would have it."""
    return _with_schemas(node) if version < 2 else node


def _with_schemas(node: Any) -> Any:
    """In format 1, each estimator had the fields of its `InputSchema` among its own attributes."""
    if isinstance(node, list):
        return [_with_schemas(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {name: _with_schemas(item) for name, item in node.items()}
    if node.get("type") == "estimator":
        state = node["state"]
        fields = {name: state.pop(f"_{name}") for name in _OF_THE_INPUT if f"_{name}" in state}
        conventions = {"type": "Conventions", "vector": state.pop("_vector", None)}
        state["_schema"] = {"type": "InputSchema", "conventions": conventions, **fields}
    return node
