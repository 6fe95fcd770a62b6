"""Which columns of words are the answers to a questionnaire."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator

import pandas as pd

from karhunen._messages import Option, by_caller, listing
from karhunen._roles.draft import GLANCE, Draft
from karhunen._roles.headings import BACKGROUND, words_of
from karhunen._roles.verdicts import Verdict
from karhunen._tables.categories import fold_text
from karhunen._tables.names import at_the_ends

BATTERY = 3
"""So many columns on one scale are the items of a questionnaire, and not groups."""
LONGEST_SCALE = 10
_FEWEST_ITEMS = 6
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


def items_in_words(draft: Draft) -> Iterator[Verdict]:
    """Make active the ordered columns that share a scale. One alone is a group."""
    if draft.roles.columns:
        return
    names = [name for name in draft.in_table(draft.undecided("text")) if name in draft.levels]
    sharing = Counter(tuple(draft.levels[name]) for name in names)
    items = [name for name in names if sharing[tuple(draft.levels[name])] >= BATTERY]
    if not items and len(draft.undecided("number")) < 2:
        items = names
    for name in (name for name in names if name in items or name in draft.measured):
        yield Verdict(name, "active", "answers in words", Option("supplementary", name), "known")


def yes_or_no(draft: Draft) -> Iterator[Verdict]:
    """Make active the columns of true and false, in a table that has next to nothing else."""
    if not (draft.roles.columns or draft.needs.takes_text) and len(draft.having("active")) < 2:
        for name in draft.in_table(draft.undecided("flag")):
            yield Verdict(name, "active", "true and false", Option("supplementary", name), "known")


def background(draft: Draft) -> Iterator[Verdict]:
    """Doubt columns such as age, if most of the others are ratings on one scale."""
    names = [name for name in draft.in_table(draft.numbers()) if name not in draft.verdicts]
    outer = (names[place] for place in at_the_ends(len(names)))
    headed = [name for name in outer if BACKGROUND.intersection(words_of(name))]
    if not headed or draft.needs.cells == "categories":
        return
    n_words = len(set(draft.levels).intersection(draft.having("active")))
    cells = draft.frame.iloc[:GLANCE][[name for name in names if name not in headed]]
    is_rating = (cells.isin(range(LONGEST_SCALE + 1)) | cells.isna()).mean() > 0.8
    if n_words + is_rating.sum() >= max(_FEWEST_ITEMS, 0.8 * (n_words + cells.shape[1])):
        for name in headed:
            yield Verdict(name, "supplementary", "the background to a questionnaire").as_doubt()


def _rung(word: str) -> int | None:
    return next((i for i, rung in enumerate(_RUNGS) if re.fullmatch(rung, fold_text(word))), None)


def is_rating(words: Iterable[str]) -> bool:
    return len({_rung(word) for word in words} - {None}) >= 3


def is_in_order(words: Iterable[str]) -> bool:
    """False if known answers are out of order, as when a program has numbered them from A to Z."""
    rungs = [rung for rung in map(_rung, words) if rung is not None]
    return len(set(rungs)) < 4 or rungs in (sorted(rungs), sorted(rungs, reverse=True))


def unordered_answers(frame: pd.DataFrame, names: Collection[Hashable]) -> str | None:
    """Return a sentence if several of these columns of text hold answers on one scale."""
    if len(names) < BATTERY:
        return None
    words = {name: list(map(str, frame[name].dropna().unique()[:13])) for name in names}
    words = {name: used for name, used in words.items() if len(used) <= 12}
    uses = Counter(word for used in words.values() for word in used)
    common = {word for word, count in uses.items() if count >= BATTERY}
    items = [x for x, used in words.items() if len(common & set(used)) >= 3 or is_rating(used)]
    if len(items) < BATTERY:
        return None
    scale = sorted({word for name in items for word in words[name]})
    rungs = {word: rung for word in scale if (rung := _rung(word)) is not None}
    if len(set(rungs.values())) == len(rungs) >= 3:
        how = str(Option("levels", ",".join(sorted(rungs, key=rungs.__getitem__))))
    else:
        how = f"{Option('levels')}, from among {listing(scale, 9)}"
    return (
        f"Columns {listing(items)} hold answers in words, and did not shape the axes. To score "
        f"them, give {by_caller(command='', python='read_table ')}the order from lowest to highest "
        f"with {how}."
    )
