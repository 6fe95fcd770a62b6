"""The kernels' helpers make every call once, for many callers, and end with the process."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from karhunen._linalg.kernels import crew, machine
from karhunen._linalg.kernels.machine import Shifted
from karhunen._linalg.kernels.product import write_product

pytestmark = pytest.mark.skipif(bool(machine.obstacle()), reason=machine.obstacle())


def add_products(seed, times=300):
    """A call that was lost, or made twice, would show in the total."""
    rng = np.random.default_rng(seed)
    left, right = (
        rng.integers(0, 9, (200, 9)).astype(float),
        rng.integers(0, 9, (9, 7)).astype(float),
    )
    total = np.zeros((200, 7))
    for _ in range(times):
        write_product(Shifted(left), Shifted(right), total, None)
    np.testing.assert_array_equal(total, times * left @ right)


def test_several_callers_at_once(monkeypatch):
    monkeypatch.setattr(machine, "threads_for", lambda _: 4)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add_products, range(6)))


def test_a_caller_that_gets_no_helper_does_all_the_work(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(machine, "threads_for", lambda _: 4)
    monkeypatch.setattr(crew, "_crew", crew._Crew())
    monkeypatch.setattr("threading.Thread.start", refuse)
    add_products(0, 3)


def test_a_limit_of_one_wakes_no_helper(monkeypatch):
    monkeypatch.setattr(crew, "_crew", None)
    rows = Shifted(np.ones((500, 500)))
    with threadpool_limits(1):
        assert write_product(rows, rows, np.empty((500, 500)))


def test_a_process_may_end_while_its_helpers_wait():
    program = """
import numpy as np
from karhunen._linalg.kernels import crew, machine, product
machine.threads_for, crew._PATIENCE = lambda _: 3, 10**12
print(product.product(np.ones((300, 300)), np.ones((300, 300))).min())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout.strip(), done.stderr) == (0, b"300.0", b"")
