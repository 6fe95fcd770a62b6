"""Having a child process run the kernels' self-test, and remembering how it came out.

Whatever goes wrong in the child, a crash included, leaves this process to work without kernels.

A kind of operation is kept only if its kernel was also the quicker. The outcome is remembered in
~/.cache/karhunen, ~/Library/Caches/karhunen or karhunen under %LOCALAPPDATA%, until karhunen,
Python, NumPy, SciPy or the system changes. That folder can be deleted at any time.
"""

import hashlib
import json
import os
import platform
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy

from karhunen._linalg.kernels import loader, targets
from karhunen._linalg.kernels.programs.program import sources_digest

_CHILD = ("-m", "karhunen._linalg.kernels.self_test")
_SECONDS = 120
"""After which the child is taken to hang. It needs about two."""


class Outcome(NamedTuple):
    speeds: dict[str, float]
    """For each operation, how many times as quick as its twin the kernel was."""
    fault: str = ""
    """What went wrong, if anything did. There are then no speeds."""


def can_start_child() -> bool:
    """Whether this is Python itself. In a frozen or embedding program, no child would be alike."""
    programs = (sys.executable or "", sys.orig_argv[0] if sys.orig_argv else "")
    return all(Path(each).name.lower().startswith("python") for each in programs)


def file_name() -> str:
    """Return a name that changes with the kernels, the twins' libraries and the kind of machine.

    The machines of a cluster share a home, and each container has a new name for the same machine.
    """
    machine = platform.release(), os.cpu_count(), sorted(targets.processor_features())
    key = repr((machine, sys.executable, sys.version, np.__version__, scipy.__version__))
    return f"{hashlib.sha256(sources_digest() + key.encode()).hexdigest()[:32]}.outcome"


def recall() -> Outcome | None:
    """Return the outcome of an earlier self-test on this machine, if there was one."""
    content = loader.read_kept(file_name())
    return Outcome(*json.loads(content)) if content else None


def run() -> Outcome:
    """Run the self-test, and remember its outcome."""
    places = os.pathsep.join(str(Path(each).absolute()) for each in sys.path)
    try:
        child = subprocess.run(
            [sys.executable, "-P", *_CHILD],
            env=os.environ | {"KARHUNEN_KERNELS": "all", "PYTHONPATH": places},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            # Ctrl-C must not reach the child, where it would be remembered as a failure.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        outcome = _read_outcome(child)
    except subprocess.TimeoutExpired:
        outcome = Outcome({}, f"it had not ended after {_SECONDS} seconds")
    except OSError as error:  # This says nothing of the kernels, so the next process tries again.
        return Outcome({}, f"it could not be started ({error})")
    loader.keep(file_name(), json.dumps(outcome).encode())
    return outcome


def _read_outcome(child: subprocess.CompletedProcess[bytes]) -> Outcome:
    if child.returncode == 0 and child.stdout.endswith(b"}"):
        return Outcome(json.loads(child.stdout.splitlines()[-1]))
    complaint = child.stderr.decode(errors="replace").strip().splitlines()
    is_explained = child.returncode == 1 and complaint
    return Outcome(
        {}, complaint[-1] if is_explained else f"it ended with status {child.returncode}"
    )
