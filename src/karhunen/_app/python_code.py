"""Python that repeats a run."""

import inspect
from pathlib import Path
from typing import Any

import pandas as pd

from karhunen._app.downloads import downloads_of
from karhunen._app.setup import Setup
from karhunen._cli.job import Job
from karhunen._files.annotated_files import is_annotated
from karhunen._files.netcdf import is_field

_KEYWORDS = {"fold_groups": "groups", "keeps_codes": "keep_codes"}
_ROLES = "y labels columns include exclude supplementary supplementary_rows weights".split()
_ROLES += ["weight_kind", "conditions", "protect", *_KEYWORDS]
_LINE = 64


def python_of_command(setup: Setup) -> str:
    """Return Python that runs the command itself."""
    words = [*setup.words, "--out", downloads_of(setup)["workbook"].name]
    listed = _call("", ["sys.executable", *map(repr, ("-m", "karhunen", *words))], "[]")
    lines = ["import subprocess", "import sys", "", f"command = {listed}"]
    return "\n".join([*lines, "subprocess.run(command, check=True)"])


def python_for(job: Job, data: Any, model: Any, roles: Any, result: Any) -> str:
    """Return calls of the library; or nothing, if the job uses what only the command does."""
    own = job.input_flags
    files = {"samples": job.roles.samples}
    if isinstance(roles.y, pd.DataFrame):
        files["y"] = own["y"] if isinstance(own["y"], str) else own["y"][0]
    given = {
        _KEYWORDS.get(name, name): getattr(roles, name) for name in _ROLES if name not in files
    }
    given |= {name: own.get(name) for name in ("bootstrap", "quantiles")}
    only_commands = [job.layout.transpose, job.roles.samples_reading, roles.new_rows is not None]
    only_commands += [own.get(name) for name in ("matrix", "window", "y_columns", "y_reading")]
    opening = _opening(job, data)
    if any(only_commands) or not opening or not isinstance(given.get("y"), list | None):
        return ""
    arguments = ["table", _estimator(model, result)]
    arguments += _keywords({name: value for name, value in given.items() if value})
    arguments += [f"{name}=kh.read_table({file!r})" for name, file in files.items() if file]
    lines = [*opening, f"result = {_call('kh.analyze', arguments)}"]
    return "\n".join(["import karhunen as kh", *lines, "kh.report(result, 'report.html')"])


def _opening(job: Job, data: Any) -> list[str]:
    """Return the lines that read the data."""
    arguments = [repr(job.file), *_keywords(job.reading.given)]
    if isinstance(data, pd.DataFrame):
        reading = f"table = {_call('kh.read_table', arguments)}"
        return ["", reading, "table.index += 1  # Rows without labels are numbered from 1."]
    if is_annotated(job.file):
        return ["", f"table = {_call('kh.scan', arguments)}"]
    if job.file.lower().endswith(".npy"):
        return ["import numpy as np", "", f"table = np.load({job.file!r})"]
    if is_field(path := Path(job.file)) and path.is_file():
        return ["import xarray as xr", "", f"table = xr.load_dataset({job.file!r})"]
    return []


def _estimator(model: Any, result: Any) -> str:
    defaults = inspect.signature(type(model)).parameters
    chosen = {x: value for x, value in model.get_params().items() if value != defaults[x].default}
    if "n_components" not in chosen and getattr(result.model, "n_components", None):
        chosen = {"n_components": result.model.n_components, **chosen}  # It may have been advised.
    return f"kh.{type(model).__name__}({', '.join(_keywords(chosen))})"


def _keywords(values: dict[str, Any]) -> list[str]:
    return [f"{name}={[*x] if isinstance(x, tuple) else x!r}" for name, x in values.items()]


def _call(function: str, arguments: list[str], brackets: str = "()") -> str:
    inner = ", ".join(arguments)
    if len(function + inner) > _LINE:
        inner = "".join(f"\n    {argument}," for argument in arguments) + "\n"
    return f"{function}{brackets[0]}{inner}{brackets[1]}"
