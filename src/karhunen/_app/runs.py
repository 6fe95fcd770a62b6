"""The runs, and the work that each waits for: its findings, its report and its downloads."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from karhunen._app.downloads import IN_PLACE, downloads_of
from karhunen._app.notices import Notice
from karhunen._app.records import Outcome, Refusal
from karhunen._app.setup import Setup
from karhunen._app.workers import Pool, Worker

_MOMENT = 0.4
"""Seconds. A stage that ends within these is not worth drawing the page for."""
_CANCELLED = Notice("You cancelled this. Nothing else is affected.", may_pass=True)


@dataclass
class Run:
    number: int
    setup: Setup
    folder: Path
    outcome: Outcome | None = None
    problem: Notice | None = None
    files: dict[str, Path] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)
    """About those files."""
    stage: str = ""
    """What is being done for it; nothing when it is at rest."""
    share: float | None = None
    started: float = 0
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    worker: Worker | None = None
    """The one that may still hold its result."""

    def name_of(self, path: Path) -> str:
        """Return the name under which one of its files is saved."""
        return f"{Path(self.setup.file).stem}-{self.number}-{path.name}"


class Runs:
    def __init__(
        self,
        folder: Path,
        pool: Pool,
        announce: Callable[[], None],
        start: Callable[[Coroutine[Any, Any, Any]], asyncio.Task[Any]],
    ) -> None:
        self._folder, self._pool, self._announce, self._start = folder, pool, announce, start
        self._numbers = count(1)
        self.by_number: dict[int, Run] = {}
        self.analysing = asyncio.Lock()
        """One analysis runs at a time, which leaves a worker for the preview."""

    def add(self, setup: Setup) -> Run:
        number = next(self._numbers)
        self.by_number[number] = run = Run(number, setup, self._folder / f"run-{number}")
        run.folder.mkdir()
        self.resume(run)
        return run

    def discard(self, run: Run) -> None:
        self.cancel(run)
        del self.by_number[run.number]

    def resume(self, run: Run) -> None:
        """Do what is still needed to show a run: its findings, and then its report."""
        self._start_for(run, IN_PLACE)

    async def make(self, run: Run, kind: str) -> Path | None:
        """Return one of a run's downloads, or None if it was refused or cancelled."""
        if kind in downloads_of(run.setup) and kind not in run.files:
            await asyncio.wait([self._start_for(run, kind)])
        return run.files.get(kind)

    def cancel(self, run: Run) -> None:
        for task in run.tasks:
            task.cancel()
            run.stage, run.problem = "", _CANCELLED

    def _start_for(self, run: Run, kind: str) -> asyncio.Task[Any]:
        if not run.stage:
            is_queued = self.analysing.locked() and not run.outcome
            run.stage = "Waiting its turn" if is_queued else "Starting"
            run.share, run.started, run.problem = None, time.time(), None
        run.tasks.add(task := self._start(self._work(run, kind)))
        self._announce()
        return task

    async def _work(self, run: Run, kind: str) -> None:
        def on_stage(words: str, share: float | None) -> None:
            run.stage, run.share = words, share
            asyncio.get_running_loop().call_later(_MOMENT, announce_if_still, words)

        async def call(task: str, *arguments: Any) -> Any:
            async with self._pool.borrow(run.worker) as run.worker:
                return await run.worker.call(task, *arguments, on_stage=on_stage)

        def announce_if_still(words: str) -> None:
            if run.stage == words:
                self._announce()

        try:
            async with run.turn:
                if not run.outcome:
                    async with self.analysing:
                        run.outcome = await call("running:run", run.setup, run.folder)
                if kind not in run.files and (kind != IN_PLACE or run.outcome.has_report):
                    run.stage, run.share = downloads_of(run.setup)[kind].stage, None
                    self._announce()
                    run.files[kind], said = await call("running:write", run.setup, kind, run.folder)
                    run.warnings += said
        except Refusal as refusal:
            run.problem = refusal.args[0]
        finally:
            run.tasks = {x for x in run.tasks if not x.done() and x is not asyncio.current_task()}
            run.stage = run.stage if run.tasks else ""
            self._announce()
