"""Any bytes give a result or one of our errors."""

import gzip
import io
import json
import re
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from truth import correlated

import karhunen as kh
from karhunen._files.numpy_files import read_arrays
from karhunen.errors import KarhunenError, KarhunenWarning

pytestmark = pytest.mark.filterwarnings("ignore::karhunen.errors.KarhunenWarning")
drawn = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
TABLE = pd.DataFrame(correlated(0, 8, 3).round(2), columns=list("abc")).assign(
    name=list("stuvwxyz")
)


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


FILES = {
    "csv": TABLE.to_csv(index=False).encode(),
    "csv.gz": gzip.compress(TABLE.to_csv(index=False).encode(), mtime=0),
    "xlsx": saved(TABLE.to_excel),
    "parquet": saved(TABLE.assign(e=list(np.eye(8, 2))).to_parquet),
    "npy": saved(lambda file: np.save(file, correlated(0, 8, 3))),
    "npz": saved(lambda file: np.savez(file, x=correlated(0, 8, 3))),
}
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 1, 1, 9]), st.binary(max_size=2)),
    min_size=1,
    max_size=3,
)
WORDS = [*'"",,,;\t\t  \n\n\n\r#.-%\'(=xé\0\ufeff', "9" * 20, "sep=;\n"]
WORDS += "1 2.5 1,5 1e999 007 NA Total 2024-01-31".split()


def edited(content, edits):
    for share, length, bytes_ in edits:
        place = int(share * len(content))
        inserted = bytes_[:length].ljust(1, b"\xff") if length == 1 else bytes_
        content = content[:place] + inserted + content[place + length :]
    return content


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("bytes")


def read_every_way(path, content):
    path.write_bytes(content)
    with suppress(KarhunenError):
        assert len(kh.read_table(path))
    with suppress(KarhunenError):
        source = kh.scan(path)
        assert source.collect().values.shape[1] == source.n_columns
    with suppress(KarhunenError):
        assert read_arrays(path)


@drawn
@given(st.binary(max_size=200), st.sampled_from([b"", *(each[:8] for each in FILES.values())]))
def test_arbitrary_bytes(folder, content, start):
    read_every_way(folder / "file", start + content)


@settings(drawn, max_examples=300)
@given(st.lists(st.sampled_from(WORDS), max_size=40))
def test_arbitrary_text(folder, words):
    read_every_way(folder / "file.csv", "".join(words).encode())


@pytest.mark.parametrize("suffix", FILES)
@drawn
@given(EDITS)
def test_damaged_files(folder, suffix, edits):
    read_every_way(folder / f"file.{suffix}", edited(FILES[suffix], edits))


@settings(drawn, max_examples=200)
@given(
    st.lists(st.text("ab\"' #,", min_size=1, max_size=3), min_size=4, max_size=8),
    st.sampled_from(",;\t "),
)
def test_no_row_is_lost_without_a_word(folder, labels, sep):
    lines = [sep.join(["name", "a", "b"])]
    lines += [sep.join([label, f"{i}.25", f"{i * i}.5"]) for i, label in enumerate(labels)]
    (path := folder / "words.txt").write_text("\n".join(lines))
    with suppress(KarhunenError):
        table = kh.read_table(path)
        is_told = re.search("Skipped|quotes join", " ".join(table.attrs["notes"]))
        assert len(table) >= len(labels) or is_told


@pytest.fixture(scope="module")
def model_file(folder):
    return kh.save(kh.analyze(TABLE, kh.PCA(2)).model, folder / "model.npz")


def load_and_use(path):
    """Return the scores that a model file gives; None if it, or its model, refuses in words."""
    with suppress(KarhunenError), warnings.catch_warnings():
        warnings.simplefilter("ignore", KarhunenWarning)
        model = kh.load(path)
        assert isinstance(model, kh.PCA)
        return model.transform(TABLE)


@drawn
@given(EDITS)
def test_damaged_model_files(folder, model_file, edits):
    (path := folder / "damaged.npz").write_bytes(edited(model_file.read_bytes(), edits))
    scores = load_and_use(path)
    assert scores is None or np.array_equal(scores, kh.load(model_file).transform(TABLE))


def places(node):
    for key in range(len(node)) if isinstance(node, list) else node:
        yield node, key
        if isinstance(node[key], list | dict):
            yield from places(node[key])


JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["array", "Moments", "<f8", "O", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("type"), inner),
    max_leaves=3,
)


@settings(drawn, max_examples=200)
@given(st.integers(0, 10**6), JSON)
def test_altered_manifests(folder, model_file, place, value):
    members = dict(np.load(model_file))
    manifest = json.loads(members["manifest"].item())
    every = list(places(manifest))
    node, key = every[place % len(every)]
    node[key] = value
    np.savez(
        path := folder / "altered.npz", **members | {"manifest": json.dumps(manifest).encode()}
    )
    scores = load_and_use(path)
    assert scores is None or scores.shape == (len(TABLE), 2)
