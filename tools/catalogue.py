"""Write what must be known without importing an estimator: `_catalogue.json`, and the stubs.

    python tools/catalogue.py

Importing an estimator loads scikit-learn, which takes seconds, so the commands' flags and help are
derived here, ahead of time, from each constructor and its docstring.
"""

import importlib
import inspect
import json
import pkgutil
import re
from dataclasses import replace
from pathlib import Path
from typing import get_args

import docstring_parser

import karhunen
from karhunen._cli.inputs import INPUTS
from karhunen._models.base.estimator import Estimator
from karhunen._models.base.method import Flag
from karhunen._stored import stored_name
from karhunen._tables.preprocessing.steps import RULES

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
    figures = {x.__name__: x for _, x in members if is_figure(x)}
    commands = {
        kind._method.command.name: command(name, estimators) for name, kind in estimators.items()
    }
    assert len(commands) == len(estimators), "Two methods have the same command."
    return {
        "estimators": {name: place(estimators[name]) for name in sorted(estimators)},
        "records": {name: place(classes[name]) for name in sorted(classes.keys() - estimators)},
        "figures": {name: place(figures[name]) for name in sorted(figures)},
        "commands": {name: commands[name] for name in sorted(commands)},
        "steps": dict(example_of(name, rule) for name, rule in RULES.items()),
    }


def example_of(name, rule):
    """Return a step as it is typed, with a usual number if it needs one, and what it does."""
    number = {"window": 11, "count": 500}.get(rule.number)
    return f"{name}:{number}" if number else name, rule.words.format(number)


def is_figure(value):
    """A public function of a result that takes `ax` and `caption` joins `kh.plot`."""
    if not inspect.isfunction(value) or value.__name__.startswith("_"):
        return False
    first, *others = [*inspect.signature(value).parameters] or [None]
    return first == "result" and {"ax", "caption"} <= set(others)


def documented(kind, parameter, estimators):
    """Return the type line and the first line of the description, from the docstring."""
    for entry in docstring_parser.parse(inspect.getdoc(kind)).params:
        if entry.args[0] == "param" and parameter in entry.arg_name.split(", "):
            line = (entry.description or "").partition("\n")[0]
            if other := re.match(r"As in `(\w+)`", line):
                return documented(estimators[other[1]], parameter, estimators)
            return entry.type_name or "", line
    return "", ""


def converter(parameter):
    """Return how a flag is read: as the first plain type that is annotated, or the default's."""
    types = get_args(parameter.annotation) or [parameter.annotation]
    if parameter.name == "n_components" and float in types:
        return "count_or_share"
    plain = [x for x in (*types, type(parameter.default)) if x in (bool, int, float, str)]
    return plain[0].__name__ if plain else "str"


def command(name, estimators):
    kind = estimators[name]
    declared, parameters = kind._method.command, inspect.signature(kind).parameters
    assert declared.reads in INPUTS, f"{name} reads an unknown kind of input."
    flags, helps = {}, {}
    shared = [Flag("preprocess", reads="steps")] * ("preprocess" in parameters)
    for flag in (Flag(x) if isinstance(x, str) else x for x in (*declared.flags, *shared)):
        types, line = documented(kind, key := flag.parameter, estimators)
        helps[key] = flag.help or line
        assert helps[key].endswith("."), f"{name}: describe {key} in a whole first line."
        assert not re.search(r"`|\b(None|True|False)\b", helps[key]), (
            f"{name}: {key} speaks Python."
        )
        if hasattr(INPUTS[declared.reads], key):
            continue  # The input's own flag, in this method's words.
        if types in ('bool or "pareto"', 'bool, "pareto" or "binomial"'):
            flag, types = replace(flag, reads="scaling"), ""
            helps[key] += " Follow it with pareto to divide by the root of that spread."
        is_count = key == "n_components"
        choices = [] if is_count else [*re.findall(r'"(\w+)"', types), *flag.words]
        optional = {
            "names": flag.names or ["--components", "-k"] * is_count,
            "choices": choices,
            "words": flag.words,
            "usual": flag.usual,
        }
        flags[key] = {
            "reads": flag.reads or ("str" if choices else converter(parameters[key])),
            "default": declared.defaults.get(key, parameters[key].default),
            **{field: value for field, value in optional.items() if value},
        }
    assert declared.defaults.keys() <= flags.keys(), f"{name} has a default without a flag."
    assert {*declared.main} <= flags.keys(), f"{name} has a main flag that it does not list."
    main = ("n_components", *declared.main, "scale", "preprocess")
    summary = inspect.getdoc(kind).partition("\n")[0].replace("`", "")
    return {
        "estimator": name,
        "summary": summary,
        "question": declared.question or summary,
        "is_common": declared.is_common,
        "cells": kind._method.needs.cells,
        "response": kind._method.needs.response,
        "reads": declared.reads,
        "main": [*INPUTS[declared.reads].main, *(x for x in main if x in flags)],
        "flags": flags,
        "help": helps,
    }


def stub(places, package):
    pairs = sorted(each.split(":") for each in places)
    return [f"from {package}.{module} import {name} as {name}\n" for module, name in pairs]


def files():
    listed = catalogue()
    lines = (PACKAGE / "__init__.pyi").read_text("utf-8").splitlines(keepends=True)
    others = [line for line in lines if not line.startswith("from ._models")]
    estimators = stub(listed["estimators"].values(), "")
    figures = stub(listed["figures"].values(), "karhunen")
    return {
        PACKAGE / "_catalogue.json": json.dumps(listed, indent=1, ensure_ascii=False) + "\n",
        PACKAGE / "__init__.pyi": "".join(others + estimators),
        PACKAGE / "plot" / "__init__.pyi": "".join([HEADING, *figures]),
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, "utf-8", newline="\n")
