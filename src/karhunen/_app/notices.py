"""A command's messages in the page's terms, with a button for each remedy that they name."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from karhunen._app.form_fields import label_of, spoken
from karhunen._catalogue import COMMANDS
from karhunen._messages import Option, printable, shortened

_LONGEST_VALUE, _MOST_ANSWERS = 60, 30
_PARTS = (
    r'`karhunen (?P<method>[\w-]+)`|"[^"]*"|(?<![\w-])--(?:no-)?(?P<flag>[a-z][a-z-]*)(?:/-\w)?'
)
"""A method, users' text, or a flag."""


@dataclass(frozen=True)
class Answer:
    words: str
    flag: str
    values: tuple[str, ...]
    """With none, the button only leads to the option's field."""


@dataclass(frozen=True)
class Notice:
    text: str
    answers: tuple[Answer, ...] = ()
    may_pass: bool = False
    """Whether it tells of a failure that a second try may not meet."""


def describe_option(flag: str, values: Sequence[str]) -> str:
    if not values or list(values) == ["true"]:
        return label_of(flag)
    said = shortened(", ".join(map(spoken, values)), _LONGEST_VALUE)
    return f"{label_of(flag)}: {printable(said)}"


def method_name(command: str) -> str:
    return re.sub(
        r"(?<=[a-z]{2})(?=[A-Z])|(?<=.)(?=[A-Z][a-z]{2})", " ", COMMANDS[command]["estimator"]
    )


def notice_of(message: str, named: Sequence[tuple[str, Option]], flags: Collection[str]) -> Notice:
    """Reword a message. `named` has the options as it wrote them, and `flags` are the form's."""
    options = {text: option for text, option in named if option.value is not None}
    answers = []

    def reword(match: re.Match[str]) -> str:
        if match["method"] in COMMANDS:
            answers.append(Answer(f"Use {method_name(match['method'])}", "", (match["method"],)))
            return method_name(match["method"])
        option = options.get(match[0], Option(match["flag"] or ""))
        if not option.name:
            return match[0]
        given = option.value if isinstance(option.value, list) else [option.value]
        values = tuple(str(x).lower() if x is bool(x) else str(x) for x in given if x is not None)
        choices = [(x,) for _, each in named if each.name == option.name for x in each.choices]
        if option.name in flags:
            for each in choices if choices and not values else [values]:
                answers.append(Answer(describe_option(option.name, each), option.name, each))
        return f"“{describe_option(option.name, values)}”"

    texts = [rf"{re.escape(x)}(?![\w-])" for x in sorted(options, key=len)[::-1] if x in message]
    text = re.sub("|".join([*texts, _PARTS]), reword, printable(message))
    text = re.sub(r"\bPass(?= “)", "Choose", re.sub(r"\bpass(?= “)", "choose", text))
    return Notice(text, tuple(dict.fromkeys(answers))[:_MOST_ANSWERS])
