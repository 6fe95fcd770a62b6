import gc
import os
from types import SimpleNamespace

import pytest
from devices import WANTED, placer

from karhunen._cli.main import main
from karhunen._linalg.kernels import machine

# The tests are of every kernel, whether or not it is the quicker on this machine.
os.environ.setdefault("KARHUNEN_KERNELS", "all")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command in an empty folder, and check its status."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments, fails=False):
        status = main([str(each) for each in arguments])
        out, err = capsys.readouterr()
        assert (status != 0) == fails, err
        return SimpleNamespace(out=out, err=err)

    return command


@pytest.fixture
def without_kernels(monkeypatch):
    monkeypatch.setattr(machine, "_status", machine.Status(obstacle="they are turned off"))


@pytest.fixture(params=["kernels", "twins"])
def either_way(request):
    if request.param == "twins":
        request.getfixturevalue("without_kernels")


@pytest.fixture
def arithmetic():
    """Return what `fit_info_.precision` calls the direct routes' products of either precision."""
    is_rounded = not machine.obstacle() and machine.arithmetic_for(4).cell == "i2"
    return lambda name: "int16" if name == "float32" and is_rounded else name


@pytest.fixture(params=WANTED)
def put(request, monkeypatch):
    return placer(request.param, monkeypatch)


def pytest_collection_finish():
    """The libraries' objects are millions, and each full collection would walk them all."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
