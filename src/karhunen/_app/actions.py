"""What the user can do on the page. An action may say what the page is to do next."""

from pathlib import Path
from typing import Any

from karhunen._app.runs import Run
from karhunen._app.setup import SECOND
from karhunen._app.workbench import Workbench
from karhunen.errors import ParameterError


def batch_folder(bench: Workbench, batch: int) -> Path:
    return bench.folder / f"upload-{int(batch)}"


def _pane(run: Run | None = None) -> dict[str, Any]:
    """Return the answer that leads to a run, or else to the data."""
    return {"pane": f"run-{run.number}" if run else "table"}


async def act(bench: Workbench, request: dict[str, Any]) -> dict[str, Any]:
    setup, values = bench.setup, [str(value) for value in request.get("values", ())]
    if (run := bench.runs.by_number.get(int(request.get("run", 0)))) is None and "run" in request:
        raise ParameterError("That run has been removed.")
    match request["action"], request:
        case "demo", _:
            await bench.fetch(None)
            return _pane()
        case "add", {"batch": batch} if run:
            return _pane(await bench.apply(run, batch_folder(bench, batch)) or run)
        case "add", {"batch": batch}:
            await bench.add(batch_folder(bench, batch), flag := request.get("flag", ""))
            return {"pane": "methods"} if flag == SECOND and "y" not in setup.fields else _pane()
        case "file", _:
            bench.change(setup.with_file(values[0]))
            return _pane()
        case "method", _:
            bench.change(setup.with_method(values[0]))
            return _pane()
        case "set", {"flag": flag}:
            bench.change(setup.with_option(flag, values))
        case "answer", {"changes": changes} if run:  # To what a run said, which is then repeated.
            bench.change(setup.with_choices_of(run.setup).adding(changes))
            return _pane(bench.runs.add(bench.setup))
        case "answer", {"changes": changes}:
            bench.change(setup.adding(changes))
        case "accept", _:
            bench.accepted.update(values)
        case "role", {"column": column, "flags": flags}:
            bench.change(setup.with_role(column, flags))
        case "find", {"page": page}:
            bench.sought, bench.page = values[0], max(int(page), 0)
            bench.change(setup)
        case "run", _ if setup.file:
            return _pane(bench.runs.add(setup))
        case "restore", _ if run:
            bench.change(setup.with_choices_of(run.setup))
            return _pane()
        case "resume", _ if run:
            bench.runs.resume(run)
        case "cancel", _ if run:
            bench.runs.cancel(run)
        case "discard", _ if run:
            bench.runs.discard(run)
        case "make", _ if run:
            return {"isMade": bool(await bench.runs.make(run, values[0]))}
        case "quit", _:
            bench.is_closed = True
        case _:
            raise ParameterError("That cannot be done now.")
    return {}
