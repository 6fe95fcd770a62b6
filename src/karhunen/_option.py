"""Options as messages name them: flags on the command line, and keywords in Python."""

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

_BARE = re.compile(r"[a-z0-9][a-z0-9,:_-]*|-?[\d.]+(e[+-]?\d+)?|[,.]")
_SAFE_IN_QUOTES = re.compile(r'[^"$`\\!]*')

_spellings: Mapping[str, str] | None = None
"""None unless a command is running. It holds for every thread, as readers have their own."""


@contextmanager
def naming_flags(spellings: Mapping[str, str]) -> Iterator[None]:
    """Have messages name flags. `spellings` has the flags of a command's method, and any others
    that are not their keywords: `sheet` may be `samples-sheet`."""
    global _spellings
    before, _spellings = _spellings, {**(_spellings or {}), **spellings}
    try:
        yield
    finally:
        _spellings = before


def parameter(name: str, value: Any = None) -> str:
    """Return an estimator's parameter for a message. A command may have no flag for it."""
    option = Option(name, value)
    words = name if value is None else option.keyword
    return by_caller(
        command=option.flag if name in (_spellings or ()) else f"{words} (in Python)", python=words
    )


def by_caller(*, command: str, python: str) -> str:
    """Return the words that suit whoever will read the message."""
    return python if _spellings is None else command


@dataclass(frozen=True)
class Option:
    """As text it can be typed as it stands. Without a value, it only names the option."""

    name: str
    """The keyword. The flag has hyphens in place of its underscores."""
    value: Any = None
    """A list repeats the flag."""

    @property
    def flag(self) -> str:
        name = (_spellings or {}).get(self.name, self.name).replace("_", "-")
        if self.value is None or isinstance(self.value, bool):
            return f"--{'no-' * (self.value is False)}{name}"
        values = self.value if isinstance(self.value, list) else [self.value]
        return " ".join(f"--{name}{_argument(str(value))}" for value in values)

    @property
    def keyword(self) -> str:
        return f"{self.name}={'' if self.value is None else _literal(self.value)}"

    @property
    def label(self) -> str:
        """The name alone, as the subject of a sentence."""
        return by_caller(command=Option(self.name).flag, python=self.name)

    def __str__(self) -> str:
        return by_caller(command=self.flag, python=self.keyword)


def _argument(text: str) -> str:
    """Return what follows a flag, quoted for a shell. A leading hyphen would begin another flag."""
    if _BARE.fullmatch(text):
        return f" {text}"
    typed = f'"{text}"' if _SAFE_IN_QUOTES.fullmatch(text) else shlex.quote(text)
    return f"{'=' if re.match('-.', text) else ' '}{typed}"


def _literal(value: Any) -> str:
    if isinstance(value, list):
        items = ", ".join(map(_literal, value))
        return items if len(value) == 1 else f"[{items}]"
    if not isinstance(value, str):
        return str(value)
    return f'"{value}"' if value.isprintable() and not set(value) & set('"\\') else repr(str(value))
