"""BLAS's thread limits belong to the user."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits
from truth import assert_same_model, correlated

import karhunen as kh
from karhunen._sources import threads
from karhunen.errors import DataError

X = correlated(0, 20_000, 20)


def limits():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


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
