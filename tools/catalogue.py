"""Write what must be known without importing an estimator: `_catalogue.json`, and the stubs.

    python tools/catalogue.py [--check]

Importing an estimator loads scikit-learn, which takes seconds, so the commands' flags and help are
derived here, ahead of time, from each constructor and its docstring.
"""

import importlib
import inspect
import json
import pkgutil
import sys
from pathlib import Path

import karhunen
from karhunen._models.base.estimator import Estimator
from karhunen._stored import stored_name

PACKAGE = Path(karhunen.__file__).parent
HEADING = '"""Written by `make catalogue`."""\n\n'


def place(value):
    return f"{value.__module__.removeprefix('karhunen.')}:{value.__name__}"


def modules():
    for found in pkgutil.walk_packages(karhunen.__path__, "karhunen."):
        if not found.name.endswith(("__main__", "kernels.code")):
            yield importlib.import_module(found.name)


def catalogue():
    members = [
        (module, value)
        for module in modules()
        for value in vars(module).values()
        if getattr(value, "__module__", None) == module.__name__
    ]
    classes = {stored_name(x): x for _, x in members if inspect.isclass(x) and stored_name(x)}
    estimators = {name: kind for name, kind in classes.items() if issubclass(kind, Estimator)}
    from karhunen._cli.methods import METHODS

    return {
        "estimators": {name: place(estimators[name]) for name in sorted(estimators)},
        "records": {name: place(classes[name]) for name in sorted(classes.keys() - estimators)},
        "figures": {},
        "commands": {name: {"estimator": kind.estimator} for name, kind in METHODS.items()},
    }


def stub(places):
    pairs = sorted(each.split(":") for each in places)
    return "".join(f"from karhunen.{module} import {name} as {name}\n" for module, name in pairs)


def files():
    listed = catalogue()
    functions = [
        x for name, x in karhunen._PLACES.items() if name not in karhunen._catalogue.ESTIMATORS
    ]
    top = stub([*listed["estimators"].values(), *functions])
    packages = "from karhunen import errors as errors\nfrom karhunen import plot as plot\n"
    return {
        PACKAGE / "_catalogue.json": json.dumps(listed, indent=1, ensure_ascii=False) + "\n",
        PACKAGE / "__init__.pyi": f"{HEADING}{packages}{top}\n__version__: str\n",
    }


if __name__ == "__main__":
    wanted = files()
    stale = [x for x, text in wanted.items() if not x.exists() or x.read_text("utf-8") != text]
    if "--check" in sys.argv[1:]:
        sys.exit(f"Run `make catalogue`: {', '.join(map(str, stale))}" if stale else 0)
    for path in stale:
        path.write_text(wanted[path], "utf-8", newline="\n")
