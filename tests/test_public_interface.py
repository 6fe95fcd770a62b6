"""What a release offered must keep working.

public_interface.txt has a line for each public name, parameter and flag. Lines may be added, with
`python tests/test_public_interface.py`, and never changed or removed.
"""

import dataclasses
import inspect
import runpy
import subprocess
import sys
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
    app = build_app()
    for command in (name for name in app if not name.startswith("-")):
        for argument in app[command].assemble_argument_collection(
            default_parameter=app.default_parameter
        ):
            flags = set(argument.names) - {"*"} if argument.parse else ()
            lines.update(f"karhunen {command} {flag}" for flag in flags)
    return lines


def test_nothing_has_been_taken_away_or_changed():
    assert sorted(set(SNAPSHOT.read_text("utf-8").splitlines()) - interface()) == []


def test_nothing_is_public_by_accident():
    assert sorted(interface() - set(SNAPSHOT.read_text("utf-8").splitlines())) == []


def test_the_catalogue_is_up_to_date():
    written = runpy.run_path(str(SNAPSHOT.parents[1] / "tools" / "catalogue.py"))["files"]()
    stale = [path.name for path, text in written.items() if path.read_text("utf-8") != text]
    assert stale == [], "Run `make catalogue`."


def test_importing_is_light():
    script = "import sys, karhunen; assert not {'sklearn', 'pandas', 'numpy'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask", None)
    with pytest.raises(MissingExtraError, match=r'pip install "karhunen\[dask\]"'):
        require("dask", "dask")


if __name__ == "__main__":
    earlier = SNAPSHOT.read_text("utf-8").splitlines() if SNAPSHOT.exists() else []
    SNAPSHOT.write_text("\n".join(sorted({*earlier, *interface()})) + "\n", "utf-8")
