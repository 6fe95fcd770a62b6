"""Arrays of any number of dimensions, from .npy and .npz files."""

import gzip
import io
import zipfile

import numpy as np
import pytest

from karhunen._files.numpy_files import read_arrays
from karhunen.errors import FileError, LimitError

CUBE = np.arange(24.0).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "array",
    [CUBE, CUBE.T, CUBE.astype(">f4"), CUBE * 1j, np.array(3), np.array(["é", "b"]), CUBE[:0]],
)
def test_an_array_comes_back_in_native_byte_order(array, tmp_path):
    np.save(tmp_path / "a.npy", array)
    np.savez_compressed(tmp_path / "a.npz", only=array)
    (tmp_path / "a.gz").write_bytes(gzip.compress((tmp_path / "a.npy").read_bytes()))
    for file in ("a.npy", "a.npz", "a.gz"):
        (got,) = read_arrays(tmp_path / file).values()
        np.testing.assert_array_equal(got, array.astype(got.dtype), strict=True)
        assert got.dtype == array.dtype.newbyteorder("=")
        assert got.flags.writeable


def test_arrays_by_name(tmp_path):
    np.savez(path := tmp_path / "a.npz", cube=CUBE, time=[1, 2])
    assert read_arrays(path)["time"].tolist() == [1, 2]
    assert {name: x.shape for name, x in read_arrays(path).items()} == {
        "cube": (2, 3, 4),
        "time": (2,),
    }


def test_standard_input(monkeypatch):
    np.save(buffer := io.BytesIO(), CUBE)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(buffer.getvalue())))
    np.testing.assert_array_equal(read_arrays("-")["arr_0"], CUBE)


def test_objects_are_refused(tmp_path):
    np.savez(path := tmp_path / "a.npz", cube=CUBE, names=np.array(["a", None]))
    with pytest.raises(FileError, match='array "names", holds Python objects'):
        read_arrays(path)


def test_missing_and_foreign_files(tmp_path):
    for path in (tmp_path / "none.npy", tmp_path):
        with pytest.raises(FileError, match="There is no file"):
            read_arrays(path)
    (tmp_path / "a.csv").write_text("a,b\n1,2\n")
    (tmp_path / "empty.npy").touch()
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "1")
    for file in ("a.csv", "empty.npy", "a.zip"):
        with pytest.raises(FileError, match="holds no NumPy array"):
            read_arrays(tmp_path / file)


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_truncated_files(save, tmp_path):
    save(buffer := io.BytesIO(), CUBE)
    for length in (7, 20, 100, len(buffer.getvalue()) - 5):
        (path := tmp_path / "cut").write_bytes(buffer.getvalue()[:length])
        with pytest.raises(FileError, match="cut is damaged"):
            read_arrays(path)


def test_arrays_saved_one_after_another(tmp_path):
    with (path := tmp_path / "two.npy").open("wb") as file:
        np.save(file, CUBE)
        np.save(file, CUBE)
    with pytest.raises(FileError, match="goes on after its first array"):
        read_arrays(path)


def test_the_size_is_checked_before_unpacking(tmp_path, monkeypatch):
    np.savez_compressed(path := tmp_path / "a.npz", large=np.zeros(10**6), small=CUBE)
    monkeypatch.setenv("KARHUNEN_MEMORY_MB", "2")
    with pytest.raises(LimitError, match='array "large" needs about 8 MB'):
        read_arrays(path)
