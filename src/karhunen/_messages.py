"""The pieces of what is said to users: their text made fit to show, options, and warnings."""

import re
import shlex
import sys
import unicodedata
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import takewhile
from typing import Any

from karhunen.errors import AccuracyWarning, KarhunenWarning

_UNPRINTED = ("Cc", "Cs", "Zl", "Zp")
_REORDERING = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufffe\uffff")
QUOTED_LETTERS = 60
_CONTEXT = 4
_LONGEST_ANSWER = 100
_QUESTION = re.compile(r"(?:\([^()]*\)|\[[^][]*\]|[^=])++(?<![ <>!])(?==.)")
"""All before the first equals sign that stands outside brackets."""
MIDNIGHT = " 00:00:00"
_BARE = re.compile(r"[a-z0-9][a-z0-9,:_-]*|-?[\d.]+(e[+-]?\d+)?|[,.]")
_PLAIN_WORD = re.compile(r"[\w.,:/=+-]+")
_IS_WINDOWS = sys.platform == "win32"
_UNSAFE_IN_QUOTES = frozenset('"“”„$`' + ("" if _IS_WINDOWS else "\\!"))

_spellings: Mapping[str, str] | None = None
"""None unless a command is running. It holds for every thread, as readers have their own."""
_named_options: list[tuple[str, "Option"]] | None = None
_COLLECTED: ContextVar[list[str]] = ContextVar("collected")


def as_text(value: object) -> str:
    """A date is written as it was typed, without the time of day that pandas gives it."""
    return str(value).removesuffix(MIDNIGHT) if isinstance(value, datetime) else str(value)


def printable(value: object) -> str:
    """Write out as an escape whatever a display would obey and not show."""
    text = as_text(value)
    if text.isprintable():
        return text
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in _UNPRINTED or c in _REORDERING else c
        for c in text
    )


def shortened(text: str, limit: int) -> str:
    """Cut long text in the middle. Of "question=answer", only the question is cut to fit.

    The whole answer is kept even if it passes the limit, since a part may mean its opposite.
    """
    if len(text) <= limit or not (question := _QUESTION.match(text)):
        return _without_middle(text, limit)
    answer = _without_middle(text[question.end() :], max(limit, _LONGEST_ANSWER))
    return _without_middle(question[0], max(limit - len(answer), limit // 3, 4)) + answer


def question_of(text: str) -> str:
    """Return the part of "question=answer" before its equals sign; all of any other text."""
    return question[0] if (question := _QUESTION.match(text)) else text


def _without_middle(text: str, limit: int) -> str:
    """Keep the end, where names often differ, from the start of a word if there is one near."""
    if len(text) <= limit:
        return text
    start = len(text) - max((limit - 1) // 3, 1)
    earliest = len(text) - 2 * (limit - 1) // 3
    for place in (*range(start, earliest - 1, -1), *range(start, len(text))):
        if not text[place - 1 : place + 1].isalpha():
            start = place
            break
    return f"{text[: limit - 1 - (len(text) - start)]}…{text[start:]}"


def quoted(name: object) -> str:
    """Return a name on one short line, in quotes if it is text."""
    text = printable(shortened(as_text(name), QUOTED_LETTERS))
    return f'"{text}"' if isinstance(name, str) else text


def listed(items: Iterable[object], limit: int = 5) -> str:
    """Return `a, b and c`, with a count in place of the items past the limit."""
    items = list(items)
    words = [str(item) for item in items[:limit]]
    if len(items) > limit:
        words.append(f"{len(items) - limit:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def listing(names: Iterable[Hashable], limit: int = 5) -> str:
    """Return `"a", "b" and "c"`, with a count in place of the names past the limit."""
    names = list(names)
    return listed([*map(quoted, names[:limit]), *names[limit:]], limit)


def plural(count: int, noun: str, nouns: str = "") -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def percent(share: float) -> str:
    """Return a share to one decimal, but never round up to the whole or down to nothing."""
    if 1e-12 < share < 0.0005:
        return "under 0.1%"
    return "over 99.9%" if 0.9995 <= share < 1 - 1e-12 else f"{share:.1%}"


def kept_apart(texts: Sequence[str], cut: Callable[[str], str], head: int) -> list[str]:
    """Cut names short. Any that would then be alike show their head, and where they differ."""
    alike: dict[str, set[str]] = {}
    for text in texts:
        alike.setdefault(cut(text), set()).add(text)
    shown: dict[str, str] = {}
    for short, group in alike.items():
        if len(group) == 1:
            shown[group.pop()] = short
            continue
        shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*group, strict=False))
        start = sum(1 for _ in shared) - _CONTEXT
        if start <= head + 1:
            shown |= dict.fromkeys(group, short)
        else:  # Some may differ again further on.
            joined = [f"{text[:head]}…{text[start:]}" for text in group]
            shown |= zip(group, kept_apart(joined, cut, head + _CONTEXT + 3), strict=True)
    return [shown[text] for text in texts]


def natural_order(text: str) -> list[str | int]:
    """Return a key that sorts part-2 before part-10."""
    pieces = re.split(r"([0-9]{1,100})", text)
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]


# Findings are text. Their types tell a summary where each belongs.


class Headline(str):
    """The answer, which stands before all else."""


class Caution(str):
    """A finding or a note that needs the reader's attention."""


class Detail(str):
    """A finding that a summary can do without."""


class Instance(Caution, Detail):
    """One case of what a caution has told."""


# Options as messages name them: flags on the command line, and keywords in Python.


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


@contextmanager
def collected_options() -> Iterator[list[tuple[str, "Option"]]]:
    """Keep each option that a message names, with its text there, so that it can be acted on."""
    global _named_options
    before, _named_options = _named_options, []
    try:
        yield _named_options
    finally:
        _named_options = before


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
    choices: tuple[str, ...] = ()
    """The values that would do, where the message lists them in its own words."""

    @property
    def flag(self) -> str:
        name = (_spellings or {}).get(self.name, self.name).replace("_", "-")
        if self.value is None or isinstance(self.value, bool):
            text = f"--{'no-' * (self.value is False)}{name}"
        else:
            values = self.value if isinstance(self.value, list) else [self.value]
            text = " ".join(f"--{name}{_argument(str(value))}" for value in values)
        if _named_options is not None:
            _named_options.append((text, replace(self, name=name)))
        return text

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
    return f"{'=' if re.match('-.', text) else ' '}{_in_quotes(text)}"


def command_line(words: Iterable[str]) -> str:
    """Return a command as it would be typed."""
    return " ".join(word if _PLAIN_WORD.fullmatch(word) else _in_quotes(word) for word in words)


def _in_quotes(text: str) -> str:
    """Double quotes mean the same to sh, cmd and PowerShell, but do not tame every character."""
    if _UNSAFE_IN_QUOTES.isdisjoint(text) and not text.endswith("\\"):
        return f'"{text}"'
    if _IS_WINDOWS:  # For PowerShell, which takes curly quotes for straight ones.
        return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", text) + "'"
    return shlex.quote(text)


def _literal(value: Any) -> str:
    if isinstance(value, list):
        items = ", ".join(map(_literal, value))
        return items if len(value) == 1 else f"[{items}]"
    if not isinstance(value, str):
        return str(value)
    return f'"{value}"' if value.isprintable() and not set(value) & set('"\\') else repr(str(value))


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Keep the text of each warning, so that it can stay with a result."""
    token = _COLLECTED.set(messages := list[str]())
    try:
        yield messages
    finally:
        _COLLECTED.reset(token)


def warn(message: str, category: type[KarhunenWarning] = AccuracyWarning) -> None:
    _COLLECTED.get([]).append(message)
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("karhunen.", "sklearn.")
    ):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
