"""What people call a method's axes. The tables label them PC1, PC2 and so on, for any method."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from karhunen._text import listed

_LABEL = re.compile(r"PC(\d+)")


@dataclass(frozen=True)
class AxisNames:
    prefix: str = "PC"
    noun: str = "component"
    last: float = math.inf
    """Later axes keep their labels, as do those that a rotation leaves alone."""

    def __call__(self, label: object) -> str:
        found = _LABEL.match(text := str(label))
        return self.prefix + text[2:] if found and int(found[1]) <= self.last else text

    def at(self, place: int) -> str:
        return f"{self.prefix}{place + 1}"

    def listing(self, labels: Iterable[object], limit: int = 5) -> str:
        return listed(map(self, labels), limit)


PRINCIPAL = AxisNames()
DIMENSIONS = AxisNames("Dim ", "dimension")
FACTORS, EOFS = AxisNames("Factor ", "factor"), AxisNames("EOF ", "mode")
