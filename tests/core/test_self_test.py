"""Kernels that have not passed on a real system run only after a self-test in a child process."""

import os
import sys

import numpy as np
import pytest
from truth import assert_same_model, correlated

import karhunen as kh
from karhunen._linalg.kernels import machine, ops, self_test, trial

pytestmark = pytest.mark.skipif(bool(machine.obstacle()), reason=machine.obstacle())
LARGE, MODEST = correlated(0, 2000, 10), correlated(0, 1000, 10)
SPEEDS = dict.fromkeys(machine.OPERATIONS, 2.0)


@pytest.fixture(autouse=True)
def loaded(monkeypatch, tmp_path):
    """Be a new machine of an unproven target. Return the kernels that this process loads."""
    unproven, names, load = machine.target()._replace(is_proven=False), set(), machine._map_code

    def counted(program, variant, target):
        names.add(program.file_name(variant, target))
        return load(program, variant, target)

    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "cache")
    monkeypatch.setattr(machine, "find_target", lambda: unproven)
    monkeypatch.setattr(machine, "_map_code", counted)
    monkeypatch.setattr(machine, "_status", None)
    monkeypatch.setattr(machine, "LARGE_CELLS", LARGE.size)
    monkeypatch.setattr(trial, "_SECONDS", 1000)  # An emulator is fifty times as slow.
    monkeypatch.delenv("KARHUNEN_KERNELS")
    return names


@pytest.fixture
def child(monkeypatch):
    """Have some other program stand in for the self-test."""
    return lambda program: monkeypatch.setattr(trial, "_CHILD", ("-c", program))


def reports(speeds):
    return f"import json; print('Anything.', json.dumps({speeds}), sep='\\n', end='')"


def start_another_process():
    machine._status = None


def test_the_kernels_pass_and_the_doctor_says_so(run):
    printed = run("doctor").out
    assert "Self-test       passed" in printed
    for fact in (np.__version__, "BLAS", "Threads", machine.target().instructions.name):
        assert fact in printed
    assert str(os.path.expanduser("~")) not in printed  # noqa: PTH111
    assert trial.recall().speeds.keys() == machine.OPERATIONS


def test_the_first_large_fit_waits_for_it_and_later_processes_remember(child, loaded):
    child(reports(SPEEDS))
    expected = kh.PCA(3).fit(MODEST)
    assert (machine.status(), trial.recall(), loaded) == (machine.UNTESTED, None, set())
    assert "in place of the kernels" not in kh.PCA(3).fit(LARGE).fit_info_.reason
    assert loaded
    child("raise SystemExit('It ran twice.')")
    start_another_process()
    assert machine.status().operations == machine.OPERATIONS
    assert_same_model(kh.PCA(3).fit(MODEST), expected)


def test_only_the_quicker_operations_are_kept(child, run):
    child(reports(SPEEDS | {"cross_products": 0.9, "product": 0.4}))
    assert machine.status(LARGE.size).operations == {"sparse", "calls", "eigenpairs"}
    assert "product         0.4 times" in run("doctor").out
    child(reports(dict.fromkeys(SPEEDS, 0.5)))
    assert "calls, eigenpairs, sparse" in run("doctor").out
    assert "none was quicker" in run("doctor", "--retest").out


BROKEN = """
import runpy
from karhunen._linalg.kernels import loader
loader.load_or_compile = lambda *_: {}
runpy.run_module("karhunen._linalg.kernels.self_test", run_name="__main__")
"""


@pytest.mark.parametrize(
    ("program", "fault"),
    [
        (BROKEN.format("bytes.fromhex('0f0b0000')"), ""),  # These are no instruction.
        (BROKEN.format("1 / 0"), "loading one failed with ZeroDivisionError"),
        ("import time; time.sleep(600)", "it had not ended"),
        ("pass", "it ended with status 0"),
    ],
    ids=["crash", "refused", "hang", "silent"],
)
def test_a_failure_in_the_child_leaves_the_fit_to_the_twins(
    program, fault, child, loaded, monkeypatch
):
    child(program)
    monkeypatch.setattr(trial, "_SECONDS", 0.1 if "sleep" in program else trial._SECONDS)
    for _ in range(2):
        model = kh.PCA(3).fit(LARGE)
        assert f"they failed their self-test: {fault}" in model.fit_info_.reason
        child(reports(SPEEDS))
        start_another_process()
    assert not loaded
    assert_same_model(model, kh.PCA(3, svd_solver="full").fit(LARGE))


@pytest.fixture
def in_this_process(monkeypatch):
    monkeypatch.setattr(machine, "_status", machine.Status(machine.OPERATIONS))
    monkeypatch.setattr(self_test, "_ROUNDS", 1)


@pytest.mark.usefixtures("in_this_process")
def test_one_wrong_number_fails_it(monkeypatch):
    def slightly_wrong(*given):
        counts = right(*given)
        counts[-1, -1] += 1
        return counts

    right = ops.call_products.count_codes
    monkeypatch.setattr(ops.call_products, "count_codes", slightly_wrong)
    monkeypatch.setattr(self_test, "JOBS", {"calls": self_test.JOBS["calls"]})
    with pytest.raises(SystemExit, match="a kernel of calls gave a wrong answer"):
        self_test.compare_with_twins()


@pytest.mark.usefixtures("in_this_process")
def test_it_runs_every_kernel_that_this_machine_would(loaded, monkeypatch):
    compiler = pytest.importorskip("karhunen._linalg.kernels.programs.compiler")
    monkeypatch.setattr("karhunen._linalg.kernels.crew._crew", ops.scatter.crew._Crew())
    for make in self_test.JOBS.values():
        for job in make():
            self_test._answer_and_time(job)
    target = machine.target()
    chosen = {machine.arithmetic_for(1), machine.arithmetic_for(4), ops.scatter.DOUBLES}
    unused = {(x,) for x in target.instructions.arithmetics if x not in chosen}
    missed = [
        (name, variant)
        for name, program in compiler.PROGRAMS.items()
        for variant in set(program.variants(target.instructions)) - unused
        if program.file_name(variant, target) not in loaded
    ]
    assert missed == []


@pytest.mark.parametrize("name", ["executable", "orig_argv"])
def test_a_frozen_or_embedding_program_is_never_started_again(name, monkeypatch):
    monkeypatch.setattr(sys, name, "qgis.exe" if name == "executable" else [])
    monkeypatch.setattr(trial, "run", None)
    assert "inside another program" in kh.PCA(3).fit(LARGE).fit_info_.reason


def test_a_child_that_cannot_start_is_not_remembered(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    assert "could not be started" in kh.PCA(3).fit(LARGE).fit_info_.reason
    assert trial.recall() is None


def test_another_numpy_or_processor_is_tested_anew(monkeypatch):
    names = {trial.file_name()}
    monkeypatch.setattr(np, "__version__", "99")
    names.add(trial.file_name())
    monkeypatch.setattr(trial.targets, "processor_features", frozenset)
    assert len(names | {trial.file_name()}) == 3


def test_kernels_that_are_turned_off_are_not_tested(monkeypatch, run):
    monkeypatch.setenv("KARHUNEN_KERNELS", "0")
    monkeypatch.setattr(trial, "run", None)
    assert "KARHUNEN_KERNELS is 0" in kh.PCA(3).fit(LARGE).fit_info_.reason
    assert "none runs, as KARHUNEN_KERNELS is 0" in run("doctor").out
