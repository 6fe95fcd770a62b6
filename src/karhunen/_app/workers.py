"""The processes that do the work, so that a crash or a cancel costs the server nothing."""

import asyncio
import gc
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from importlib import import_module
from pathlib import Path
from threading import Thread
from typing import Any

from karhunen._app.notices import Notice
from karhunen._app.records import Refusal
from karhunen._catalogue import located

_COUNT = 2
"""So that the table can be looked at, or a rerun started, while a report is being drawn."""
_CRASH = Notice(
    "The work stopped unexpectedly, perhaps for lack of memory. Your files and earlier runs are "
    "safe, and you can try again.",
    may_pass=True,
)
_to_server: Any = None


class Worker:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_work, args=(theirs, self._folder), daemon=True)
        self._process.start()
        theirs.close()

    def stop(self) -> None:
        self._process.kill()
        self._process.join()

    async def call(
        self, task: str, *arguments: Any, on_stage: Callable[..., None] = lambda *_: None
    ) -> Any:
        """Run a function such as "looking:look". If this is cancelled, the process is replaced."""
        if not self._process.is_alive():
            self._start()
        try:
            await asyncio.to_thread(self._pipe.send, (task, arguments))
            while isinstance(reply := await asyncio.to_thread(self._pipe.recv), _Stage):
                on_stage(*reply)
        except (asyncio.CancelledError, EOFError, OSError) as error:
            self.stop()
            self._start()
            if isinstance(error, asyncio.CancelledError):
                raise
            raise Refusal(_CRASH) from None
        if isinstance(reply, Refusal):
            raise reply
        return reply


class Pool:
    def __init__(self, folder: Path) -> None:
        self.workers = [Worker(folder) for _ in range(_COUNT)]
        self._free, self._turns = list(self.workers), asyncio.Semaphore(_COUNT)

    @asynccontextmanager
    async def borrow(self, wanted: Worker | None = None) -> AsyncIterator[Worker]:
        """Wait for a worker: the wanted one if it is free, or else the one that read data last."""
        async with self._turns:
            worker = wanted if wanted and wanted in self._free else self._free[-1]
            self._free.remove(worker)
            place = 0  # One that was stopped has to start up again.
            try:
                yield worker
                place = _COUNT
            finally:
                self._free.insert(place, worker)


class _Stage(tuple[str, float | None]):
    """What a worker is doing, and the share of it that is done if that is known."""


def tell_stage(words: str, share: float | None = None) -> None:
    if _to_server:
        _to_server.send(_Stage((words, share)))


def _work(pipe: Any, folder: Path) -> None:
    global _to_server
    _to_server, tempfile.tempdir = pipe, str(folder)  # Whatever it leaves is removed with that.
    sys.stdout = sys.stderr = open(os.devnull, "w", encoding="utf-8")  # noqa: PTH123, SIM115
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the server to act on.
    Thread(target=_outlive_no_server, args=[folder], daemon=True).start()
    gc.set_threshold(200_000)  # Imports make very many objects, and next to no garbage.
    warming = _warm_up()
    with suppress(EOFError, OSError):
        while True:
            while not pipe.poll() and next(warming, None):
                pass
            task, arguments = pipe.recv()
            try:
                reply = located(f"_app.{task}")(*arguments)
            except Exception as error:
                reply = located("_app.commands:as_refusal")(error)
            pipe.send(reply)
    _outlive_no_server(folder)


def _warm_up() -> Iterator[object]:
    """Load, a step at a time, what a first run would otherwise wait for."""
    for module in ("_app.intake", "_app.looking", "_app.running", "_report.report"):
        yield import_module(f"karhunen.{module}")
    yield located("_analysis.analyze:analyze")(located("_cli.commands.demo:wine_table")())
    gc.freeze()
    gc.set_threshold(5_000)


def _outlive_no_server(folder: Path) -> None:
    """If the server is killed, remove the user's data and go too."""
    if server := multiprocessing.parent_process():
        server.join()
        os.chdir(folder.parent)
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)
