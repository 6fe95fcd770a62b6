"""A result's sentences in the order of their importance, for any summary."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from karhunen._messages import Caution, Detail, Headline

_FEWEST_MAIN, _MOST_MAIN = 3, 4


@dataclass(frozen=True)
class Outline:
    """Each finding and each note is in one part."""

    main: list[str]
    cautions: list[str]
    further: list[str]
    choices: list[str]

    @classmethod
    def of(cls, findings: Sequence[str], notes: Sequence[str]) -> Self:
        own = [note for note in notes if note not in findings]
        plain = [x for x in findings if not isinstance(x, Caution)]
        ranked = sorted(plain, key=lambda x: (isinstance(x, Detail), not isinstance(x, Headline)))
        n_weighty = sum(not isinstance(x, Detail) for x in plain)
        main = ranked[: min(max(n_weighty, _FEWEST_MAIN), _MOST_MAIN)]
        return cls(
            main,
            [x for x in (*findings, *own) if isinstance(x, Caution)],
            [x for x in plain if x not in main],
            [x for x in own if not isinstance(x, Caution)],
        )
