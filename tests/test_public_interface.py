"""The public names, parameters and flags change only on purpose.

public_interface.txt is a snapshot of them, which `make catalogue` rewrites. Review its difference:
whatever the manual shows must stay.
"""

import dataclasses
import inspect
import runpy
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest

import karhunen as kh
from karhunen._cli.main import build_app
from karhunen._sources.extras import require
from karhunen.errors import MissingExtraError

SNAPSHOT = Path(__file__).with_name("public_interface.txt")


def parameters(name, function):
    yield name
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(given):
        place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"position {position}"
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        yield f"{name}({parameter.name}{default}) {place}"


def members(name, value):
    if not inspect.isclass(value):
        yield from parameters(name, value)
        return
    if dataclasses.is_dataclass(value):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(value))
    else:
        yield from parameters(name, value)
    for owner in value.__mro__:
        own = vars(owner) if owner.__module__.startswith("karhunen") else {}
        for member in (each for each in own if not each.startswith(("_", "set_"))):
            found = inspect.getattr_static(value, member)
            is_method = inspect.isfunction(found)
            yield from parameters(f"{name}.{member}", found) if is_method else [f"{name}.{member}"]


def interface():
    lines = {f"errors.{name}" for name in kh.errors.__all__}
    for name in set(kh.__all__) - {"errors", "plot"}:
        lines.update(members(name, getattr(kh, name)))
    for name in kh.plot.__all__:
        lines.update(members(f"plot.{name}", getattr(kh.plot, name)))
    return "\n".join([*sorted(lines), *command_lines()]) + "\n"


def flags_by_group(app, command):
    groups = defaultdict(list)
    arguments = app[command].assemble_argument_collection(default_parameter=app.default_parameter)
    for argument in arguments:  # A parameter of the command comes before the flags in it.
        if not argument.keys:
            parameter = argument.field_info.name
        owner = (parameter, *argument.keys[:-1])[-1]
        if argument.parse and (names := [x for x in argument.names if x != "*"]):
            groups[owner].append("/".join(names))
    return groups


def command_lines():
    """Yield each command's own flags. A group that several have is named, and listed once."""
    app = build_app()
    commands = {x: flags_by_group(app, x) for x in sorted(app) if not x.startswith("-")}
    uses = Counter(tuple(flags) for groups in commands.values() for flags in groups.values())
    shared = {}
    for command, groups in commands.items():
        for group, flags in groups.items():
            if group != "method" and len(flags) > 1 < uses[tuple(flags)]:
                yield f"karhunen {command} <{shared.setdefault(tuple(flags), group)}>"
            else:
                yield from (f"karhunen {command} {flag}" for flag in flags)
    for flags, group in shared.items():
        yield from (f"<{group}> {flag}" for flag in flags)


def test_the_snapshot_is_up_to_date():
    assert interface().splitlines() == SNAPSHOT.read_text("utf-8").splitlines()


def test_the_catalogue_is_up_to_date():
    written = runpy.run_path(str(SNAPSHOT.parents[1] / "tools" / "catalogue.py"))["files"]()
    stale = [path.name for path, text in written.items() if path.read_text("utf-8") != text]
    assert stale == [], "Run `make catalogue`."


def test_importing_is_light():
    script = "import sys, karhunen; assert not {'sklearn', 'pandas', 'numpy'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask", None)
    with pytest.raises(MissingExtraError, match=r'pip install "dask\[array,\S+>=[\d.]+"$'):
        require("dask", "dask")


if __name__ == "__main__":
    SNAPSHOT.write_text(interface(), "utf-8")
