"""Calls of kernels that are shared out among threads, which need no interpreter to take them.

A board lists the calls and counts those that are left. Whoever lowers the count makes that call, so
nobody waits for a helper that has not begun.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from karhunen._linalg.kernels.programs.program import INDEX, program

if TYPE_CHECKING:
    from karhunen._linalg.kernels.programs.code import Code, Pointer
    from karhunen._linalg.kernels.programs.values import Value

CALL_WORDS = 17
"""A kernel's address, that of its scratch or else zero for the thread's own, and its arguments."""
BOARD_WORDS = 16
_LEFT, _TOTAL, _CALLS, PATIENCE, YIELD, _DONE = 0, 1, 2, 3, 4, 8
"""The places on a board. `YIELD` has the address of the system's function that lets another thread
run. The last has a cache line to itself."""
_PAUSES = 128
"""Between two offers of the core to any thread that has work."""


def _make_call(code: Code, call: Pointer, scratch_at: Value) -> None:
    """A kernel ignores the arguments beyond its own."""
    kernel, own, *arguments = ((call + i).load() for i in range(CALL_WORDS))
    code.call(kernel, own.differs(0).choose(own, scratch_at), *arguments)


def _take_call(code: Code, board: Pointer, scratch_at: Value, turn: Value) -> Value:
    """Make a call if one is left, or else pause. Return how many were left."""
    left = (board + _LEFT).load_shared()
    with code.either(left > 0) as (some, none):
        with some, code.when((board + _LEFT).replace_shared(left, left - 1)):
            calls = code.pointer((board + _CALLS).load(), INDEX)
            _make_call(code, calls + ((board + _TOTAL).load() - left) * CALL_WORDS, scratch_at)
            (board + _DONE).add_shared(left.like(1))
        with none:
            code.pause()
            give_way = (board + YIELD).load()  # Zero on a board that has no helpers.
            with code.when((turn & (_PAUSES - 1)).equals(_PAUSES - 1) & give_way.differs(0)):
                code.call(give_way)
    return left


def post(code: Code, board_at: Value, calls_at: Value, count: Value, scratch_at: Value) -> None:
    """Offer all calls but the first to the helpers, and go on once all have been made."""
    board = code.pointer(board_at, INDEX)
    for place, value in ((_TOTAL, count), (_CALLS, calls_at), (_DONE, count.like(1))):
        (board + place).store(value)
    (board + _LEFT).store_shared(count - 1)
    _make_call(code, code.pointer(calls_at, INDEX), scratch_at)
    stop = code.variable(1)
    for turn in code.range(0, stop):
        _take_call(code, board, scratch_at, turn)
        stop.set(((board + _DONE).load_shared() < count).choose(turn + 2, 0))


@program()
def share_out(
    code: Code, scratch_at: Value, board_at: Value, calls_at: Value, count: Value
) -> None:
    post(code, board_at, calls_at, count, scratch_at)


@program()
def help_out(code: Code, scratch_at: Value, board_at: Value) -> None:
    """Make calls as they are offered, until there has been none for `PATIENCE` pauses."""
    board, stop, last_call = code.pointer(board_at, INDEX), code.variable(1), code.variable()
    for turn in code.range(0, stop):
        left = _take_call(code, board, scratch_at, turn)
        last_call.set((left > 0).choose(turn, last_call.value))
        stop.set(last_call.value + (board + PATIENCE).load_shared())
