"""A model file of any release opens in every later one.

model_format.txt has a line for each class, parameter, attribute and field, as files spell it. Lines
may be added, with `make catalogue`, and never changed or removed but by a migration: to rename an
attribute, give its old name to `@stored`.
"""

import dataclasses
import inspect
import json
import typing
from pathlib import Path

import numpy as np
import pytest

import karhunen as kh
from karhunen._analysis.application import apply_model
from karhunen._catalogue import ESTIMATORS, RECORDS, located
from karhunen._files.models.archive import migrate
from karhunen._stored import spellings_of

SNAPSHOT = Path(__file__).parents[1] / "model_format.txt"
SAVED = Path(__file__).parent / "saved"
FILES = sorted([*SAVED.glob("*.npz"), *(Path(__file__).parents[1] / "data").glob("*.npz")])
DERIVED = {"PCA._score_deviations"}
"""Held by early files, and worked out afresh."""
TRAINING_ROWS = {"PrincipalComponentPursuit.low_rank_", "PrincipalComponentPursuit.sparse_"}
"""They are read from the files that have them, and not written again."""


def lines_of(name, kind):
    yield name
    if dataclasses.is_dataclass(kind):
        declared = [field.name for field in dataclasses.fields(kind)]
    else:
        parameters = inspect.signature(kind).parameters
        yield from (f"{name}({parameter})" for parameter in parameters)
        bases = [base for base in kind.__mro__ if base.__module__.startswith("karhunen")]
        declared = [
            attribute
            for base in bases
            for attribute, hint in inspect.get_annotations(base).items()
            if typing.ClassVar not in (hint, typing.get_origin(hint))
            and attribute not in parameters
        ]
    yield from (f"{name}.{spellings_of(kind).get(each, each)}" for each in declared)


def declared():
    classes = (ESTIMATORS | RECORDS).items()
    return {line for name, place in classes for line in lines_of(name, located(place))}


def names_in(node):
    """Yield a line for each name that a manifest uses."""
    if isinstance(node, dict) and node.get("type") == "estimator":
        yield from (f"{node['class']}({name})" for name in node["parameters"])
        yield from (f"{node['class']}.{name}" for name in node["state"])
    elif isinstance(node, dict) and str(node.get("type"))[0].isupper() and "type" in node:
        yield from (f"{node['type']}.{name}" for name in node if name != "type")
    for child in (
        node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    ):
        yield from names_in(child)


def written(path):
    with np.load(path) as archive:
        manifest = json.loads(archive["manifest"].item())
    return set(names_in(migrate(manifest["model"], manifest["format_version"])))


@pytest.fixture(scope="module")
def snapshot():
    return set(SNAPSHOT.read_text("utf-8").splitlines())


def test_no_stored_name_is_lost(snapshot):
    assert sorted(snapshot - declared()) == []


def test_every_stored_name_is_listed(snapshot):
    assert sorted(declared() - snapshot) == []


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_kept_file_holds_declared_names_and_is_saved_under_them_again(path, snapshot, tmp_path):
    names = written(path)
    assert names - DERIVED <= snapshot
    names = {name for name in names if not name.startswith("Block.")}  # Rows that waited.
    assert names - TRAINING_ROWS <= written(kh.save(kh.load(path), tmp_path / "again.npz"))


@pytest.mark.parametrize("name", [path.stem for path in FILES if "-" in path.stem])
def test_a_variant_holds_only_declared_names_and_its_kept_file_agrees(name, snapshot, tmp_path):
    from variants import VARIANTS

    example = VARIANTS[name]
    model = kh.analyze(example.data, example.model, **example.roles).model
    assert written(kh.save(model, tmp_path / "model.npz")) <= snapshot
    got = apply_model(kh.load(SAVED / f"{name}.npz"), example.data)[0].select_dtypes("number")
    kept = np.load(SAVED / f"{name}.npy")  # Later releases may write further columns after these.
    np.testing.assert_allclose(got.iloc[:5, : kept.shape[1]], kept, rtol=1e-7, atol=1e-9)


if __name__ == "__main__":
    kept = SNAPSHOT.read_text("utf-8").splitlines() if SNAPSHOT.exists() else []
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted({*kept, *declared()})), "utf-8")
