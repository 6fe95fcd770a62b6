import json
import pickle

import array_api_strict as strict
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from truth import DATA, A, assert_same_model, correlated

import karhunen as kh
from karhunen._files.models import archive
from karhunen.errors import FileError, LimitError, ParameterError


@pytest.fixture
def path(tmp_path):
    return kh.save(kh.PCA().fit(A), tmp_path / "model.npz")


def rewrite(path, change):
    members = dict(np.load(path))
    manifest = json.loads(members["manifest"].item())
    change(manifest, members)
    np.savez(path, **members | {"manifest": np.array(json.dumps(manifest).encode())})


@pytest.mark.parametrize("shape", [(300, 5), (400, 90), (30, 200)])
@pytest.mark.parametrize("store", [np.float64, np.float32, sparse.csr_array])
def test_a_loaded_stream_goes_on(path, shape, store):
    X = correlated(0, *shape)
    pca = kh.PCA(3, scale=True).partial_fit(store(X[:-12])).partial_fit(store(X[-12:-10]))
    loaded = kh.load(kh.save(pca, path)).partial_fit(store(X[-10:]))
    assert_array_equal(loaded.transform(X), pca.partial_fit(store(X[-10:])).transform(X))


def test_a_stream_of_format_1_still_goes_on():
    X = correlated(0, 200, 70)
    for name, columns in (("triangle", 5), ("moments", 70)):
        loaded = kh.load(DATA / f"stream_{name}_format_1.npz").partial_fit(X[150:, :columns])
        assert_same_model(loaded, kh.PCA(2).fit(X[:, :columns]))


@pytest.mark.parametrize(
    "names",
    [["회분", "<b>\n"], [400, 402.5], [("a", 1), ("a", 2)], pd.date_range("2020", periods=2)],
)
def test_names_and_parameters_survive(path, names):
    frame = pd.DataFrame(A, columns=names)
    pca = kh.PCA(np.int64(2), column_weights={names[1]: 2.0}, rotation="promax", ddof=np.float32(1))
    loaded = kh.load(kh.save(pca.set_output(transform="pandas").fit(frame), path))
    assert loaded.get_params() == pca.get_params()
    pd.testing.assert_frame_equal(loaded.transform(frame.iloc[:, ::-1]), pca.transform(frame))


def test_a_model_from_a_device_loads_into_numpy(path):
    loaded = kh.load(
        kh.save(kh.PCA().fit(strict.asarray(A, device=strict.Device("device1"))), path)
    )
    assert_same_model(loaded, kh.PCA().fit(A))


def test_what_cannot_be_saved_leaves_the_old_file(path):
    before = path.read_bytes()
    with pytest.raises(NotFittedError):
        kh.save(kh.PCA(), path)
    with pytest.raises(ParameterError, match="cv holds a KFold"):
        kh.save(kh.PCR(cv=KFold(2)).fit(A, A[:, 0]), path)
    with pytest.raises(ParameterError, match="own estimators"):
        kh.save(type("PCA", (kh.PCA,), {})().fit(A), path)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [before]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest, _: manifest.update(format_version=3), "format 3, from a newer"),
        (lambda manifest, _: manifest.update(format="other"), "not a karhunen model"),
        (lambda manifest, _: manifest["model"].update({"class": "os.system"}), "os.system"),
        (lambda manifest, _: manifest["model"]["state"].update(fit=1), "fit is not an attribute"),
        (lambda manifest, _: manifest["model"].update(state={}), "damaged"),
        (lambda _, members: members.pop("array_1"), "lacks.*array_1"),
        (lambda _, members: members.update(array_1=np.ones(9)), "not the array"),
        (lambda _, members: members.update(array_1=np.array([print], object)), "allow_pickle"),
    ],
)
def test_altered_files(path, change, message):
    rewrite(path, change)
    with pytest.raises(FileError, match=message):
        kh.load(path)


def test_damaged_and_foreign_files(path):
    whole = path.read_bytes()
    start = whole.index(np.float64(19 / 3).tobytes()[2:])
    for content in (whole[:-30], whole[:start] + b"\0" + whole[start + 1 :]):
        path.write_bytes(content)
        with pytest.raises(FileError, match="damaged"):
            kh.load(path)
    for write in (
        lambda: path.write_bytes(pickle.dumps(A)),
        lambda: np.savez(path, A),
        path.unlink,
    ):
        write()
        with pytest.raises(FileError, match="model file"):
            kh.load(path)


def test_the_size_limit_is_checked_before_unpacking(path, monkeypatch):
    np.savez_compressed(path, **np.load(path), padding=np.zeros(10**6))
    monkeypatch.setattr(archive, "MAX_BYTES", 10**6)
    with pytest.raises(LimitError, match="limit for a model file"):
        kh.load(path)
