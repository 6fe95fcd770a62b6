"""How people write a number, and how they write that there is none.

The patterns suit both Python's `re` and Arrow's RE2.
"""

import re
from collections.abc import Collection

NEVER_A_CATEGORY = frozenset(
    "#n/a #div/0! #value! #ref! #name? #num! #null! #spill! #calc! #error! #nv #wert! #zahl! "
    "#bezug! #valeur! #nombre! #n/d #¡div/0! #¡valor! err:502 err:503 <na> \\n".split()
)
"""Missing in any column. Lower case, like `MISSING`."""
MISSING = NEVER_A_CATEGORY | frozenset(
    "na n/a n.a. n.a nan -nan nat null none nil missing . .. ... - -- --- – — − ? k.a.".split()
)
"""Missing among numbers or dates. Among text, NA may be Namibia and None a dose."""

SYMBOLS = "%‰$€£¥₩₹"
LOOKALIKES = {
    **{chr(0xFF10 + digit): str(digit) for digit in range(10)},
    **dict.fromkeys("−–‐‑－", "-"),
    **dict.fromkeys("\xa0\u202f\u2009", " "),
    "．": ".",
    "，": ",",
    "＋": "+",
    "％": "%",
    "’": "'",
}
PLAIN_SIGNS = str.maketrans(LOOKALIKES)
OTHER_MARK = {".": ",", ",": "."}
EITHER_WAY = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
"""1,234 and 1.234: a little over one, or a little over a thousand."""


def number_pattern(decimal: str, thousands: str | None = None) -> str:
    """Return the pattern of a number. Thousands must be grouped properly: 1.5 is never 15."""
    marks = OTHER_MARK[decimal] + " '" if thousands is None else thousands
    wholes = ["[0-9]+", *(f"[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}})+" for mark in marks)]
    if "," in marks:
        wholes.append("[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}")  # Lakhs and crores.
    fraction = r"(?:\.[0-9]*)?" if decimal == "." else "(?:,[0-9]+)?"
    digits = f"(?:(?:{'|'.join(wholes)}){fraction}|[{decimal}][0-9]+)"
    # Fortran's D needs its sign, or the well 1D2 would be a hundred.
    return f"^[+-]?(?:{digits}(?:[eE][+-]?[0-9]+|[dD][+-][0-9]+)?|(?i:inf|infinity))$"


_NUMBER = re.compile(f"{number_pattern('.')}|{number_pattern(',')}")


def is_number(cell: str) -> bool:
    """Whether a cell is a number in any notation."""
    if not cell.isascii():
        cell = cell.translate(PLAIN_SIGNS)
    return _NUMBER.match(cell.strip(SYMBOLS + "()- ")) is not None


def is_missing(cell: str, extra: Collection[str] = ()) -> bool:
    """Whether a cell is empty, or spells "missing" in a usual or an `extra` way."""
    return not cell or cell.lower() in MISSING or cell in extra


def is_counter(cells: list[str]) -> bool:
    """Whether the cells count up from 0 or from 1."""
    return cells in ([str(i + start) for i in range(len(cells))] for start in (0, 1))


def rough_value(cell: str) -> float:
    """Return a plain number with either decimal mark, and NaN for anything else."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return float("nan")
