"""A command's messages in the page's terms, with a button for each remedy that they name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from karhunen._app.form_fields import label_of, spoken
from karhunen._app.setup import METHOD_FLAG, SECOND, Setup
from karhunen._catalogue import COMMANDS
from karhunen._messages import Option, printable, shortened

Change = tuple[str, tuple[str, ...]]
"""A flag, and values to give it."""
_LONGEST_VALUE, _MOST_ANSWERS = 60, 30
_METHOD = r"`karhunen (?P<method>[\w-]+)`"
_BARE_FLAG = r"(?<![\w-])--(?:no-)?[a-z][a-z-]*(?:/-\w)?"
_ASIDE = re.compile(r" \((?:“[^“”]*”(?:, )?)+\)| \(n_\w+ ?= ?\d+\)")
"""Options in brackets, for which the buttons stand; and counts in scikit-learn's words."""


@dataclass(frozen=True)
class Answer:
    words: str
    changes: tuple[Change, ...] = ()
    field: str = ""
    """The flag of the field that it leads to, if it has no value to give."""

    @classmethod
    def of(cls, *changes: Change) -> "Answer":
        return cls("; ".join(describe_option(*change) for change in changes), changes)


@dataclass(frozen=True)
class Notice:
    text: str
    answers: tuple[Answer, ...] = ()
    may_pass: bool = False
    """Whether it tells of a failure that a second try may not meet."""


def describe_option(flag: str, values: Sequence[str]) -> str:
    if flag == METHOD_FLAG:
        return f"Use {method_name(values[0])}"
    if not values or list(values) == ["true"]:
        return label_of(flag)
    said = shortened(", ".join(map(spoken, values)), _LONGEST_VALUE)
    return f"{label_of(flag)}: {printable(said)}"


def method_name(command: str) -> str:
    name = COMMANDS[command]["estimator"]
    return re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=.)(?=[A-Z][a-z]{2})", " ", name)


def offer_files(files: Sequence[str]) -> Notice:
    """Return the notice on further tables that came with the data."""
    answers = (Answer.of((flag, (file,))) for file in files[:3] for flag in ("samples", SECOND))
    return Notice("More than one file came. The largest is taken as the data.", tuple(answers))


def notice_of(message: str, named: Sequence[tuple[str, Option]], setup: Setup) -> Notice:
    """Reword a message. `named` has the options as it wrote them."""
    options = {text: x for text, x in named if x.value is not None and text in message}
    texts = (rf"{re.escape(text)}(?![\w-])" for text in sorted(options, key=len, reverse=True))
    flag = "|".join([*texts, _BARE_FLAG])
    answers: list[Answer] = []

    def reword(match: re.Match[str]) -> str:
        """Reword a method, a run of flags, or both: together they are one remedy."""
        if match[0].startswith('"') or match["method"] not in (None, *COMMANDS):
            return match[0]
        changes = [_change(text, options) for text in re.findall(flag, match[0])]
        words = " and ".join(f"“{describe_option(*change)}”" for change in changes)
        if method := match["method"]:
            changes.insert(0, (METHOD_FLAG, (method,)))
            words = method_name(method) + f" with {words}" * bool(words)
        answers.extend(_answers(changes, named, setup))
        return words

    flags = f"(?:{flag})(?: (?:{flag}))*"
    text = re.sub(f'{_METHOD}(?: with {flags})?|{flags}|"[^"]*"', reword, printable(message))
    text = re.sub(r"\bPass(?= “)", "Choose", re.sub(r"\bpass(?= “)", "choose", text))
    return Notice(_ASIDE.sub("", text), tuple(dict.fromkeys(answers))[:_MOST_ANSWERS])


def _change(text: str, options: dict[str, Option]) -> Change:
    if not (option := options.get(text)):
        return re.sub("^--(no-)?|/.*", "", text), ("false",) * text.startswith("--no-")
    given = option.value if isinstance(option.value, list) else [option.value]
    return option.name, tuple(str(x).lower() if isinstance(x, bool) else str(x) for x in given)


def _answers(
    changes: list[Change], named: Sequence[tuple[str, Option]], setup: Setup
) -> list[Answer]:
    """Return the buttons for a remedy; none if the form lacks it, or it has been followed."""
    (flag, values), after = changes[0], setup
    if flag == METHOD_FLAG:
        after = setup.with_method(values[0])
    if not all(name == METHOD_FLAG or name in after.fields for name, _ in changes):
        return []
    if not values and setup.fields[flag].choices == ("true", "false"):
        changes = [(flag, ("true",))]
    elif not values:
        choices = [x for _, option in named if option.name == flag for x in option.choices]
        return [Answer.of((flag, (x,))) for x in choices] or [Answer(label_of(flag), field=flag)]
    if setup.adding(changes).words == setup.words:
        return [Answer(label_of(flag), field=flag)] * (flag != METHOD_FLAG)
    return [Answer.of(*changes)]
