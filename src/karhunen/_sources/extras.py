"""Optional dependencies."""

from importlib import import_module
from typing import Any

from karhunen.errors import MissingExtraError


def require(module: str, extra: str) -> Any:
    """Import a module that comes with an extra, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which is not installed. "
            f'Install it with: pip install "karhunen[{extra}]"'
        ) from error
