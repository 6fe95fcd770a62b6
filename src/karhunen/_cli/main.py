"""The `karhunen` command: a user's mistake gets a short message and a status, and no traceback."""

import errno
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import zip_longest
from typing import Any

from cyclopts import App, CycloptsError, Parameter

from karhunen import __version__
from karhunen._catalogue import COMMANDS
from karhunen._cli.commands.apply_impute import apply, impute
from karhunen._cli.commands.demo import demo
from karhunen._cli.commands.doctor import doctor
from karhunen._cli.commands.export_model import export
from karhunen._cli.commands.reduce import reduce
from karhunen._cli.flags import LONE_HYPHEN, strictly
from karhunen._cli.reporting import ARGUMENTS
from karhunen._cli.terminal import tell
from karhunen._files.copies import keeping_copies
from karhunen._messages import naming_flags
from karhunen.errors import KarhunenError

_SPELLINGS = {
    "reduce": {"n_components": "components"}
    | {x: x for x in ("scale", "center", "missing", "preprocess")},
    # It has no axes on which to place a column.
    "impute": {"n_components": "components", "scale": "scale", "supplementary": "exclude"},
}
_MISUSE, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141


@cache
def build_app() -> App:
    plain = Parameter(
        converter=strictly,
        negative_bool=(),
        negative_iterable=(),
        json_list=False,
        show_default=False,
        parse="^(?!known$)",  # What a model knows of its file is no flag.
    )
    app = App(
        name="karhunen",
        help="Principal component analysis and its family, from a spreadsheet to a report.",
        version=__version__,
        default_parameter=plain,
        help_format="plaintext",
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for name, listed in COMMANDS.items():
        place = f"karhunen._cli.commands.analysis:{name}"  # Built only if it is used.
        app.command(
            place, name=name, help=listed["summary"], group="Methods", sort_key=name != "pca"
        )
    for command in (apply, impute, reduce, export, demo, doctor):
        app.command(command)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. An expected error becomes a short message."""
    given = sys.argv[1:] if arguments is None else arguments
    with keeping_copies() as copies:
        return _run_command([copies.withhold(word) for word in given])


@contextmanager
def as_command(given: Sequence[str]) -> Iterator[list[str]]:
    """Yield the words as cyclopts takes them. Within, messages and reports name this command."""
    ARGUMENTS.set(tuple(given))
    arguments = _spell_out_scale([LONE_HYPHEN if text == "-" else text for text in given])
    with naming_flags(_spellings(arguments[:1])):
        yield arguments


def _run_command(given: list[str]) -> int:
    try:
        with warnings.catch_warnings(), as_command(given) as arguments:
            warnings.showwarning = partial(_show_warning, set())
            build_app()(arguments, print_error=False, exit_on_error=False)
            sys.stdout.flush()
    except CycloptsError as error:
        tell("error", [" ".join(str(error).replace(LONE_HYPHEN, "-").split())])
        return _MISUSE
    except (KarhunenError, OSError, MemoryError) as error:
        if _is_closed_pipe(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _PIPE_CLOSED
        tell("error", [str(error) or "There is not enough memory."])
        return 1
    except KeyboardInterrupt:
        tell("error", ["Interrupted."])
        return _INTERRUPTED
    return 0


def _is_closed_pipe(error: Exception) -> bool:
    """Windows calls it an invalid argument, and names no file."""
    if sys.platform == "win32" and type(error) is OSError:
        return error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError)


def _spellings(command: list[str]) -> dict[str, str]:
    """Return the flag for each parameter of a command's method."""
    name = "".join(command)
    flags = COMMANDS.get(name, {}).get("flags", {})
    own = {x: flag.get("names", [x])[0].removeprefix("--") for x, flag in flags.items()}
    return own | _SPELLINGS.get(name, {})


def _spell_out_scale(arguments: list[str]) -> list[str]:
    """Rewrite a bare --scale as --scale=true, lest it take the name of a file for its value."""
    command = COMMANDS.get(arguments[0], {}) if arguments else {}
    names = [name for name, x in command.get("flags", {}).items() if x["reads"] == "scaling"]
    names += ["scale"] * (arguments[:1] == ["reduce"])
    switches = {f"--{name.replace('_', '-')}" for name in names}
    pairs = zip_longest(arguments, arguments[1:])
    return [
        f"{x}=true" if x in switches and after not in ("pareto", "binomial") else x
        for x, after in pairs
    ]


def _show_warning(shown: set[str], message: Any, *_: Any, **__: Any) -> None:
    """Several passes over the rows may each have the same to say."""
    tell("warning", {str(message)} - shown)
    shown.add(str(message))


def run() -> None:
    """The entry point, which alone changes the process's streams, signals and interpreter."""
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):  # So that partial files are removed.
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would write to a pipe or a file in a code page, which lacks most letters.
            is_chosen = stream.isatty() or "PYTHONIOENCODING" in os.environ
            stream.reconfigure(encoding=None if is_chosen else "utf-8", errors="backslashreplace")
    gc.set_threshold(200_000)  # Imports make very many objects, and next to no garbage.
    sys.setswitchinterval(1e-4)  # A thread that is back from Arrow should not wait 5 ms.
    status = main()
    gc.freeze()  # Or the interpreter would look through every object on its way out.
    sys.exit(status)
