"""All that the page shows: the setup, its preview and the runs. Any tab sees the same."""

import asyncio
import os
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from karhunen._app.notices import Notice, offer_files
from karhunen._app.records import Preview, Refusal
from karhunen._app.runs import Run, Runs
from karhunen._app.setup import Setup
from karhunen._app.suitability import sorted_methods
from karhunen._app.uploads import adopt, spare
from karhunen._app.workers import Pool
from karhunen.errors import KarhunenError


class Workbench:
    def __init__(self, folder: Path) -> None:
        self.folder, self.pool, self._numbers = folder, Pool(folder), count(1)
        self.setup, self.preview = Setup(), Preview()
        self.runs = Runs(folder, self.pool, self.announce, self.start)
        self.sought, self.page = "", 0
        """Which columns the preview shows."""
        self.accepted: set[str] = set()
        """The questions to which the answer was that all is right."""
        self.message: Notice | None = None
        self.version, self.changed, self.is_closed = 0, asyncio.Event(), False
        self.n_arriving = 0
        self._looking: asyncio.Task[Any] | None = None
        self._tasks: set[asyncio.Task[Any]] = set()

    def announce(self) -> None:
        """Have every open page drawn again."""
        self.version += 1
        self.changed.set()
        self.changed = asyncio.Event()

    def start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Do some work in the background, whatever becomes of the page that asked for it."""
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        self.is_closed = True
        self.announce()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for worker in self.pool.workers:
            worker.stop()

    @contextmanager
    def telling_errors(self) -> Iterator[None]:
        """Show at the top of the page why something that the user did was refused."""
        self.message = None
        try:
            yield
        except Refusal as refusal:
            self.message = refusal.args[0]
        except (KarhunenError, OSError) as error:
            self.message = Notice(str(error))
        finally:
            self.announce()

    # The setup and its preview.

    @property
    def is_looking(self) -> bool:
        return bool(self.n_arriving or (self._looking and not self._looking.done()))

    def change(self, setup: Setup) -> None:
        before, self.setup = self.setup, setup
        if (setup.file, setup.model) != (before.file, before.model):
            self.preview, self.sought, self.page, self.accepted = Preview(), "", 0, set()
            if self._looking:
                self._looking.cancel()
                self._looking = None
        if (setup.file or setup.model) and (not self._looking or self._looking.done()):
            self._looking = self.start(self._look())

    async def _look(self) -> None:
        """Renew the preview until it is that of the present setup."""
        seen = None
        while seen != (self.setup, self.sought, self.page):
            await asyncio.sleep(0.15)  # A run often follows a change at once, and goes first.
            await asyncio.sleep(0.8 if self.runs.analysing.locked() else 0)
            seen = self.setup, self.sought, self.page
            try:
                async with self.pool.borrow() as worker:
                    preview = await worker.call("looking:look", *seen)
            except Refusal as refusal:
                preview = Preview(problem=refusal.args[0])
            preview.traits = preview.traits or self.preview.traits
            if preview.traits and not (self.setup.is_method_settled or self.setup.model):
                self.setup = self.setup.with_method(sorted_methods(preview.traits)[0][0])
            if self.setup.command == seen[0].command:
                self.preview = preview
        self.announce()

    # Files.

    async def fetch(self, path: Path | None) -> None:
        """Take the file that was named at the launch, or else the demo."""
        batch = self.folder / f"given-{next(self._numbers)}"
        with self.telling_errors():
            await self._ask_about_files("intake:copy_files", path, batch)
            await self.add(batch)

    async def _ask_about_files(self, task: str, *arguments: Any) -> Any:
        self.n_arriving += 1
        self.announce()
        try:
            async with self.pool.borrow() as worker:
                return await worker.call(task, *arguments)
        finally:
            self.n_arriving -= 1

    async def _adopt(self, batch: Path) -> tuple[list[str], str]:
        """Add a folder of new files to the others. Return its data, and any model."""
        found: tuple[list[str], str] = await self._ask_about_files("intake:sort_files", batch)
        self.setup = replace(self.setup, folder=batch, names=adopt(batch, self.setup.folder))
        return found

    async def add(self, batch: Path, flag: str = "") -> None:
        """Take a folder of new files: as the data or a model, or else as an option's value."""
        if flag:
            spare(batch, self.setup.file)
        files, model = await self._adopt(batch)
        if flag == "model" and not model:
            raise Refusal(Notice(f"{files[0]} is no model that karhunen saved. Those end in .npz."))
        if flag not in ("", "model"):
            return self.change(self.setup.with_option(flag, files[:1] or [model]))
        setup = self.setup.with_file(files[0]) if files else self.setup
        self.message = offer_files(files[1:]) if files[1:] and not model else None
        return self.change(replace(setup, model=model or setup.model))

    async def apply(self, run: Run, batch: Path) -> Run | None:
        """Apply the model of a run to a folder of new files. The present choices stay."""
        if not (path := await self.runs.make(run, "model")):
            return None
        spare(batch, self.setup.file)
        os.link(path, batch / (model := run.name_of(path)))
        if not (files := (await self._adopt(batch))[0]):
            raise Refusal(Notice("That is a model. Choose a file of new rows."))
        self.change(self.setup)
        return self.runs.add(Setup(batch, self.setup.names, files[0], model))
