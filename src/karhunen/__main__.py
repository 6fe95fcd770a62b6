"""The programs: the commands, with the workbench that stands on them."""

import os
import sys

from karhunen._cli import main

_APP_HELP = "Open the workbench, a page in your browser in which a whole job needs no typing."


def run() -> None:
    """`karhunen`, and `python -m karhunen`."""
    if "app" not in (commands := main.build_app()):
        commands.command("karhunen._app.launch:app", name="app", help=_APP_HELP)
    main.run()


def run_app() -> None:
    """`karhunen-app`, for a double click. On Windows it has no streams."""
    nowhere = open(os.devnull, "w")  # noqa: PTH123, SIM115
    sys.stdout, sys.stderr = sys.stdout or nowhere, sys.stderr or nowhere
    sys.argv.insert(1, "app")
    run()


if __name__ == "__main__":
    run()
