"""Threads that help a kernel's caller.

Waking a thread and handing it the interpreter takes longer than many a product. So a helper waits
inside a kernel of its own, for about a millisecond after each call, and only then goes to sleep.
Meanwhile it gives way to any other work for its core.
"""

import atexit
import os
import threading
from array import array
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from karhunen._linalg.kernels import loader, machine
from karhunen._linalg.kernels.machine import Kernel, aligned
from karhunen._linalg.kernels.programs import sharing
from karhunen._linalg.kernels.programs.program import INDEX
from karhunen._sources.arrays import Array

SCRATCH_BYTES = 2**20
"""Of each thread's own scratch."""
_PATIENCE = 30_000
"""Pauses, of 20 to 50 ns each."""
_BYTE = np.dtype(np.uint8)
_NO_ARGUMENTS = (0,) * sharing.CALL_WORDS


class _Own(threading.local):
    """A thread's scratch, and a board that no helper watches."""

    def __init__(self) -> None:
        self.scratch, self.scratch_at = aligned((SCRATCH_BYTES,), _BYTE, is_zero=False)
        self.board, self.board_at = aligned((sharing.BOARD_WORDS,), INDEX)


class _Crew:
    """The helpers and their board, which serve one caller at a time."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.board, self.board_at = aligned((sharing.BOARD_WORDS,), INDEX)
        self._helpers: list[tuple[threading.Thread, threading.Lock]] = []
        self._is_dismissed = False

    def wake(self, count: int) -> None:
        """Wake so many helpers, or as many as the system allows."""
        with suppress(RuntimeError):
            while len(self._helpers) < count and not self._is_dismissed:
                self.board[[sharing.PATIENCE, sharing.YIELD]] = _PATIENCE, loader.yield_address()
                given = machine.load_kernel(sharing.help_out), threading.Lock()
                thread = threading.Thread(None, self._help, "karhunen", given, daemon=True)
                thread.start()
                self._helpers.append((thread, given[1]))
        for _, asleep in self._helpers[:count]:
            if asleep.locked():
                asleep.release()

    def _help(self, kernel: Kernel, asleep: threading.Lock) -> None:
        while asleep.acquire() and not self._is_dismissed:
            kernel.run(_own.scratch_at, self.board_at)

    def dismiss(self) -> None:
        """End the helpers, before the interpreter frees what they read."""
        with self.lock:
            self._is_dismissed, self.board[sharing.PATIENCE] = True, 0
            self.wake(len(self._helpers))
        for thread, _ in self._helpers:
            thread.join()


_own, _crew = _Own(), _Crew()


def _start_afresh() -> None:
    global _crew
    _crew = _Crew()


atexit.register(lambda: _crew.dismiss())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def run(
    kernel: Kernel,
    calls: Sequence[Sequence[int]],
    n_threads: int,
    scratch_bytes: int = 0,
    leader: tuple[Kernel, Sequence[int]] | None = None,
) -> None:
    """Call a kernel with each list of arguments, after the address of some scratch.

    The calls may be made in any order, on so many threads. A `leader` is a kernel that posts them
    itself, as often as it likes, with its arguments beyond those of `share_out`.
    """
    is_large = scratch_bytes > SCRATCH_BYTES
    if len(calls) == 1 and not (leader or is_large):
        kernel.run(_own.scratch_at, *calls[0])
        return
    scratches = [aligned((scratch_bytes,), _BYTE, False) for _ in calls] if is_large else None
    words = array("q")
    for i, call in enumerate(calls):
        own = scratches[i][1] if scratches else 0
        words.extend((kernel.address, own, *call, *_NO_ARGUMENTS[len(call) + 2 :]))
    first, further = leader or (machine.load_kernel(sharing.share_out), ())
    given = words.buffer_info()[0], len(calls), *further
    if n_threads == 1 or _crew.lock.locked():
        first.run(_own.scratch_at, _own.board_at, *given)
        return
    with _crew.lock:
        _crew.wake(n_threads - 1)
        first.run(_own.scratch_at, _crew.board_at, *given)


def call_table(kernel: Kernel, *arguments: int | Array) -> Array:
    """Return many calls of a kernel, as `share_out` reads them. An array has an entry for each."""
    table = np.zeros((max(map(np.size, arguments)), sharing.CALL_WORDS), INDEX)
    for place, argument in enumerate((kernel.address, 0, *arguments)):
        table[:, place] = argument
    return table


def run_table(table: Array) -> None:
    """Make the calls of a `call_table` on this thread, without coming back to the interpreter."""
    share_out = machine.load_kernel(sharing.share_out)
    share_out.run(_own.scratch_at, _own.board_at, machine.address_of(table), len(table))
