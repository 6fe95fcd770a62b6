"""Optional dependencies."""

from importlib import import_module
from typing import Any

from karhunen.errors import MissingExtraError


def require(module: str, extra: str) -> Any:
    """Import a module that comes with an extra, or say how to install what the extra needs."""
    try:
        return import_module(module)
    except ImportError as error:
        from importlib.metadata import requires

        listed = (each.partition(";") for each in requires("karhunen") or ())
        needed = [f'"{name.strip()}"' for name, _, marker in listed if f"'{extra}'" in marker]
        raise MissingExtraError(
            f"This needs {module}, which is not installed. "
            f"Install it with: pip install {' '.join(needed)}"
        ) from error
