"""Shared by the benchmarks: contestants take turns, and the best time of each counts."""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any


def race(
    contestants: dict[str, Callable[[], Any]], repeat: int = 3
) -> dict[str, tuple[float, Any]]:
    """Return each contestant's best time and its last result."""
    results = dict.fromkeys(contestants, (float("inf"), None))
    for _ in range(repeat):
        for name, run in contestants.items():
            time.sleep(0.1)  # The last contestant's BLAS threads may still be spinning.
            start = time.perf_counter()
            value = run()
            results[name] = min(results[name][0], time.perf_counter() - start), value
    return results


def peak_bytes(run: Callable[[], Any]) -> int:
    """Return the most memory that Python and NumPy held at once, beyond what they had before."""
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
