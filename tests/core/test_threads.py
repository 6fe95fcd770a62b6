"""BLAS's thread limits belong to the user, and workers stop when their caller does."""

import multiprocessing
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits
from truth import assert_same_model, correlated

import karhunen as kh
from karhunen._sources import threads
from karhunen._sources.threads import runs
from karhunen.errors import DataError

X = correlated(0, 20_000, 20)


def limits():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


def test_a_blas_without_limits_leaves_the_count_to_openmp(monkeypatch):
    """As Apple's Accelerate does."""
    monkeypatch.setattr(threads, "_libraries", dict)
    for count in (1, 3):
        with threadpool_limits(count, "openmp"):
            assert threads.thread_count() == count
            assert_allclose(kh.PCA().fit(X).explained_variance_.sum(), X.var(0, ddof=1).sum())


def test_limits_survive_overlapping_and_failing_fits():
    expected, bad = kh.PCA(3).fit(X), np.where(X > 3, np.nan, X)
    with threadpool_limits(2, "blas"):
        before = limits()
        with ThreadPoolExecutor(4) as pool:
            for model in pool.map(lambda _: kh.PCA(3).fit(X), range(12)):
                assert_same_model(model, expected)
        with pytest.raises(DataError):
            kh.PCA(3).fit(bad)
        assert limits() == before


@pytest.mark.parametrize("shape", [(900, 31), (2000, 200)])
def test_another_threads_hold_changes_no_bit(shape):
    rows, weights = correlated(0, *shape), np.arange(shape[0]) % 3
    expected = kh.PCA(5).fit(rows, None, weights).components_
    with ThreadPoolExecutor(1) as other:
        other.submit((hold := threads.single_threaded_blas()).__enter__).result()
        found = kh.PCA(5).fit(rows, None, weights).components_
        other.submit(hold.__exit__, None, None, None).result()
    assert np.array_equal(found, expected)


def test_a_limit_of_one_starts_no_threads(monkeypatch):
    monkeypatch.setattr(threads, "_pool", None)
    with threadpool_limits(1):
        assert kh.PCA(3).fit_transform(X).shape == (len(X), 3)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_fit():
    expected = kh.PCA(3).fit(X)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same_model(pool.apply_async(kh.PCA(3).fit, [X]).get(60), expected)


def overlap(look):
    """Take holds on two threads, of which the first ends first. Return what each then sees."""
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        holds = [(pool, threads.single_threaded_blas()) for pool in (first, second)]
        for pool, hold in holds:
            pool.submit(hold.__enter__).result()
        during = [pool.submit(look).result() for pool, _ in holds]
        for pool, hold in holds:
            pool.submit(hold.__exit__, None, None, None).result()
        return during, [pool.submit(look).result() for pool, _ in holds]


def test_the_hold_that_began_first_may_end_first():
    before = limits()
    during, after = overlap(lambda: (limits(), threads.thread_count()))
    assert during == [([1] * len(before), min(before))] * 2
    assert after == [(before, min(before))] * 2


def test_the_user_can_set_limits_after_a_fit_on_a_thread_that_lives_on():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(kh.PCA(3).fit, X).result()
        with threadpool_limits(1, "blas"):
            assert set(limits()) == {1}


class PerThread(threading.local):
    """A library that keeps a limit for each thread, as MKL does."""

    num_threads = 4

    def set_num_threads(self, count):
        self.num_threads = count


def test_limits_that_belong_to_each_thread(monkeypatch):
    library = PerThread()
    monkeypatch.setattr(threads, "_libraries", lambda: {"mkl": library})
    assert overlap(lambda: library.num_threads) == ([1, 1], [4, 4])
    assert threads.in_parallel(lambda _: library.num_threads, range(3)) == [1, 1, 1]
    assert library.num_threads == 4


def test_an_interrupt_stops_the_other_workers_at_their_next_tile():
    started, ends = threading.Event(), []

    def work(share):
        if share == 0:
            started.wait()
            raise KeyboardInterrupt
        try:
            for _ in runs(10**8, 1):
                started.set()
        except CancelledError:
            ends.append(share)

    with pytest.raises(KeyboardInterrupt):
        threads.in_parallel(work, range(2))
    assert ends == [1]
