"""Which columns of words are the answers to a questionnaire."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable

import pandas as pd

from karhunen._tables.levels import Levels, folded
from karhunen._tables.names import listing

BATTERY = 3
"""So many columns on one scale are the items of a questionnaire, and not groups."""
_RUNGS = [
    r"(strongly|completely|totally|very|extremely) (dis|un|in)\w+|never|not at all|very poor",
    r"(dis|un|in)(agree|satisfied|likely|accurate|important)|rarely|seldom|poor",
    r"(somewhat|slightly|moderately|tend to) (dis|un|in)\w+|a little",
    r"neutral|neither.*|undecided|sometimes|fair",
    r"(somewhat|slightly|moderately|tend to) \w+",
    r"agree|satisfied|likely|accurate|important|often|good",
    r"(strongly|completely|totally|very|extremely) \w+|always|excellent",
]
"""The usual English answers. They only propose an order, for the user to confirm."""


def items_among(levels: Levels, has_numbers: bool) -> list[Hashable]:
    """Return the ordered columns that are there to be analysed. One alone is a group."""
    sharing = Counter(map(tuple, levels.values()))
    items = [name for name, own in levels.items() if sharing[tuple(own)] >= BATTERY]
    return items if items or has_numbers else list(levels)


def _rung(word: str) -> int | None:
    return next((i for i, rung in enumerate(_RUNGS) if re.fullmatch(rung, folded(word))), None)


def is_rating(words: Iterable[str]) -> bool:
    return len({_rung(word) for word in words} - {None}) >= 3


def is_in_order(words: Iterable[str]) -> bool:
    """False if known answers are out of order, as when a program has numbered them from A to Z."""
    rungs = [rung for rung in map(_rung, words) if rung is not None]
    return len(set(rungs)) < 4 or rungs in (sorted(rungs), sorted(rungs, reverse=True))


def unordered_answers(frame: pd.DataFrame, names: Collection[Hashable]) -> str | None:
    """Return a sentence if several of these columns of text hold answers on one scale."""
    words = {name: list(map(str, frame[name].dropna().unique()[:13])) for name in names}
    words = {name: own for name, own in words.items() if len(own) <= 12}
    uses = Counter(word for own in words.values() for word in own)
    common = {word for word, count in uses.items() if count >= BATTERY}
    items = [x for x, own in words.items() if len(common & set(own)) >= 3 or is_rating(own)]
    if len(items) < BATTERY:
        return None
    scale = sorted({word for name in items for word in words[name]})
    rungs = {word: rung for word in scale if (rung := _rung(word)) is not None}
    if len(set(rungs.values())) == len(rungs) >= 3:
        how = f'--levels "{",".join(sorted(rungs, key=rungs.__getitem__))}"'
    else:
        how = f"--levels, from among {listing(scale, 9)}"
    return (
        f"Columns {listing(items)} hold answers in words, and did not shape the axes. To score "
        f"them, give the order from lowest to highest with {how}."
    )
