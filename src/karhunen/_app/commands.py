"""In a worker: a setup taken as its command takes it, with messages in the page's terms."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd
from cyclopts import CycloptsError

from karhunen._app.notices import Notice, notice_of
from karhunen._app.records import Refusal
from karhunen._app.setup import Setup
from karhunen._catalogue import COMMANDS
from karhunen._cli.commands.analysis import build_job
from karhunen._cli.job import Job
from karhunen._cli.main import as_command, build_app
from karhunen._files.copies import keeping_copies
from karhunen._messages import Option, collected_options, printable, quoted
from karhunen.errors import KarhunenError, KarhunenWarning, ParameterError

_last_read: dict[str, Any] = {}
"""One table, so that a change of options does not read it again."""


class Command:
    """A command while it runs."""

    def __init__(
        self, setup: Setup, words: list[str], named: list[tuple[str, Option]], caught: list[Any]
    ) -> None:
        self.setup, self._words, self._named, self._caught = setup, words, named, caught

    def say(self, message: object) -> Notice:
        return notice_of(str(message), self._named, self.setup)

    def reword(self, sentences: Iterable[str]) -> dict[str, Notice]:
        """Return, for those of a report's sentences that name options, what the page says."""
        said = {printable(sentence): self.say(sentence) for sentence in sentences}
        return {text: notice for text, notice in said.items() if notice.text != text}

    @property
    def warnings(self) -> list[Notice]:
        own = (x.message for x in self._caught if issubclass(x.category, KarhunenWarning))
        return list(dict.fromkeys(map(self.say, own)))

    def run(self) -> None:
        build_app()(self._words, print_error=False, exit_on_error=False)

    def job(self) -> Job:
        bound = build_app().parse_args(self._words, print_error=False, exit_on_error=False)[1]
        return build_job(self.setup.command, *bound.args, **bound.kwargs)

    def read(self, job: Job) -> tuple[Any, Any]:
        """Return the data and any sample sheet. No file but the user's own may be named."""
        how = COMMANDS[job.command]["reads"], job.input_flags, job.layout, job.reading
        key = self.setup.folder, job.file, how, job.roles.samples, job.roles.samples_reading
        if _last_read.get("key") == key:
            self._named += _last_read["named"]
            data, samples = _last_read["data"]
        else:
            _last_read.clear()
            data, samples = job.read()
            if isinstance(data, pd.DataFrame):
                _last_read.update(key=key, named=list(self._named), data=(data, samples))
        # A response is looked for among the columns first.
        for name in set(job.inputs) - {*self.setup.names, *getattr(data, "columns", ())}:
            raise ParameterError(f"{quoted(name)} is neither a column nor one of your files.")
        return data, samples


@contextmanager
def command_of(setup: Setup, further: Sequence[str] = ()) -> Iterator[Command]:
    """Enter the folder of the user's files, and turn any error into a `Refusal`."""
    os.chdir(setup.folder or ".")
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        collected_options() as named,
        as_command([*setup.words, *further]) as words,
        keeping_copies(),
    ):
        command = Command(setup, words, named, caught)
        try:
            yield command
        except (KarhunenError, CycloptsError) as error:
            text = " ".join(str(error).split()) if isinstance(error, CycloptsError) else error
            raise Refusal(command.say(text)) from None


def as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, KarhunenError | OSError | MemoryError):
        return Refusal(notice_of(str(error) or "There is not enough memory.", [], Setup()))
    return Refusal(Notice(f"karhunen met a fault of its own: {type(error).__name__}: {error}"))
