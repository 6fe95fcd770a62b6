"""What differs between Linux, macOS and Windows. `make test-windows` runs these under Wine."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import karhunen as kh
from karhunen import _messages
from karhunen._files.netcdf import read_field
from karhunen._messages import command_line
from karhunen._sources import integers, memory
from karhunen.errors import AccuracyWarning, DataError

IS_WINDOWS = sys.platform == "win32"
CELLS = np.random.default_rng(0).normal(size=(40, 4)) @ np.triu(np.ones((4, 4)))
TABLE = pd.DataFrame(CELLS, columns=["수온", "염분", "größe", "δ18O"])


def test_blanks_are_estimated_whatever_a_long_double_is():
    cells = np.where(np.eye(40, 4), np.nan, CELLS)
    doubles, longer = (kh.PCA(2, missing="impute").fit(cells.astype(each)) for each in "dg")
    assert_allclose(longer.components_, doubles.components_, atol=1e-9)
    assert kh.analyze(cells).n_rows == 40


@pytest.mark.parametrize("kind", ["objects", "text", "frame", "csv", "parquet"])
def test_without_long_doubles_integers_are_never_rounded_in_silence(kind, monkeypatch, tmp_path):
    monkeypatch.setattr(integers, "_HAS_LONG_DOUBLES", False)

    def total_variance(step):
        frame = pd.DataFrame({"t": 2**60 + step * np.arange(9), "x": np.arange(9) % 3 / 2})
        forms = {"objects": frame.astype(object), "text": frame.astype(str), "frame": frame}
        if kind not in forms:
            getattr(frame, f"to_{kind}")(path := tmp_path / f"{step}.{kind}", index=False)
        data = forms[kind] if kind in forms else kh.scan(path)
        return kh.PCA(1).fit(data).explained_variance_[0]

    with pytest.raises(DataError, match="lose its last digits"):
        total_variance(1)
    with pytest.warns(AccuracyWarning, match="rounded by up to 3e-05 of its range"):
        assert_allclose(total_variance(10**6), 7.5e12, 1e-4)


@pytest.mark.parametrize("is_chunked", [False, True])
def test_netcdf_in_a_folder_of_any_name(is_chunked, run, tmp_path, monkeypatch):
    field = xr.DataArray(CELLS.reshape(40, 2, 2), dims=("time", "y", "x"), name="sst")
    field.to_netcdf("plain.nc")
    (folder := tmp_path / "José 바다").mkdir()
    (tmp_path / "plain.nc").rename(folder / "수온.nc")
    if is_chunked:
        pytest.importorskip("dask")
        monkeypatch.setattr(memory, "fits", lambda size: size != 4 * CELLS.nbytes)
        assert read_field(folder / "수온.nc")["sst"].chunks
    for _ in range(2):  # The second run reads its own output, and then replaces it.
        said = run("eof", folder / "수온.nc", "-k", 2, "--netcdf", folder / "모드.nc", "--json")
    expected = np.linalg.eigvalsh(np.cov(CELLS.T))[:1:-1]
    assert_allclose(json.loads(said.out)["eigenvalues"][:2], expected)
    assert read_field(folder / "모드.nc")["sst_patterns"].shape == (2, 2, 2)


def test_an_output_that_is_open_elsewhere_is_replaced_or_left_whole(run, tmp_path):
    TABLE.to_csv("t.csv", index=False)
    run("pca", "t.csv", "-k", 1, "--save", "m.npz")
    with (tmp_path / "m.npz").open("rb"):
        said = run("pca", "t.csv", "-k", 2, "--save", "m.npz", fails=IS_WINDOWS)
    assert ("Close it in any program" in said.err) == IS_WINDOWS
    assert kh.load("m.npz").n_components_ == (1 if IS_WINDOWS else 2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.npz", "t.csv"]


def start(program, *arguments):
    """Start the command's entry point, with a stand-in for what the command would do."""
    lines = "import signal, sys", "from karhunen._cli import main", program, "main.run()"
    environment = {name: x for name, x in os.environ.items() if name != "PYTHONIOENCODING"}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", "\n".join(lines), *map(str, arguments)]
    return subprocess.Popen(command, env=environment, **pipes)


def test_a_closed_pipe_ends_the_command_in_silence():
    program = "main.build_app = lambda: lambda *_, **__: print(input() * 100_000)"
    with start(program) as process:
        process.stdout.close()
        process.stdin.write(b"row\n")
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_pipes_carry_utf_8_whatever_the_code_page():
    program = """
for stream in (sys.stdout, sys.stderr):
    stream.reconfigure(encoding="cp1252")
main.main = lambda: print("\\uc218", end="") or print("\\u03b4", end="", file=sys.stderr)
"""
    assert start(program).communicate() == ("수".encode(), "δ".encode())


@pytest.mark.parametrize("name", ["SIGTERM", "SIGBREAK" if IS_WINDOWS else "SIGHUP"])
def test_a_signal_leaves_no_partial_file(name, tmp_path):
    program = f"""
from karhunen._files.atomic import atomic
signal.signal({getattr(signal, name)}, signal.SIG_DFL)
def write(*_, **__):
    with atomic(sys.argv[1]) as temporary:
        temporary.write_text("half")
        signal.raise_signal({getattr(signal, name)})
main.build_app = lambda: write
"""
    process = start(program, tmp_path / "out.csv")
    assert process.communicate()[1].strip() == b"error: Interrupted."
    assert not list(tmp_path.iterdir())


def test_the_systems_shell_reads_a_command_back(tmp_path):
    words = ["my lab.csv", "--na=n/a", "a&b", "it's", "(1) > 2; #3", "", "a,b", r"C:\a b\c", "*"]
    words += [] if IS_WINDOWS else ["$HOME", "`id`", 'a"b', "end\\", "no!"]
    (script := tmp_path / "echo.py").write_text("import sys, json; print(json.dumps(sys.argv[1:]))")
    command = command_line([sys.executable, str(script), *words])
    said = subprocess.run(command, shell=True, input="", capture_output=True, text=True, check=True)
    assert json.loads(said.stdout) == words


def test_powershell_gets_its_own_quotes(monkeypatch):
    monkeypatch.setattr(_messages, "_IS_WINDOWS", True)
    assert command_line(["it's $5", "“it’s”", "it's"]) == """'it''s $5' '“it’’s”' "it's\""""
