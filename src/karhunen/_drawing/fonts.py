"""Users' text as text: never read as mathematics, and drawn in a font that has its letters."""

import re
import unicodedata
import warnings
from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import cache, partial

from matplotlib import font_manager
from matplotlib.ft2font import LoadFlags
from matplotlib.text import Text

from karhunen._messages import as_text, kept_apart, printable, shortened
from karhunen.errors import KarhunenWarning

_LONGEST = 32
WHOLE = 110
"""So many letters hold any ordinary name. A group's level may be an answer, and gets them all."""
_PIECES = re.compile(r"\S+?(?:[_/=+…-]+|(?<=[\u2e80-\ud7ff])|(?=\s|$))\s*|\S\s*")
"""What lies between the places where a line may break."""
_PLACEHOLDERS = "Last Resort High-Efficiency"
"""Matplotlib's font of boxes. Named outright, it is used without a warning for every letter."""
_CJK_SCRIPTS = {"CJK", "Hangul", "Hiragana", "Katakana", "Ideographic", "Fullwidth", "Halfwidth"}


def plain_name(name: Hashable, longest: int = _LONGEST) -> str:
    """Return a name as one short line, with control characters written as their escapes."""
    text = _one_line(name)
    return shortened(text, max(longest * len(text) // max(width_in_letters(text), 1), 4))


def plain_names(names: Iterable[Hashable], longest: int = _LONGEST) -> list[str]:
    cut = partial(plain_name, longest=longest)
    return kept_apart(list(map(_one_line, names)), cut, min(longest, _LONGEST) // 4)


def fitted_names(names: Iterable[Hashable], width: float, size: float, lines: int = 2) -> list[str]:
    """Wrap names to a width in points, and shorten those that would need more lines.

    An answer is never cut, and so may take further lines.
    """

    def cut(text: str) -> str:
        letters = int(len(text) * lines * width / max(width_of(text, size), 1))
        for limit in range(max(min(letters, len(text)), 8), 7, -2):
            if len(_lines(short := shortened(text, limit), width, size)) <= lines:
                return short
        return shortened(text, max(letters, 8))

    texts = kept_apart(list(map(_one_line, names)), cache(cut), _LONGEST // 4)
    return [wrapped(text, width, size) for text in texts]


def wrapped(text: str, width: float, size: float) -> str:
    """Break text into lines of about one length, none of more than `width` points."""
    if (whole := width_of(text, size)) <= width:
        return text
    lines = _lines(text, width, size)
    least = max(whole / len(lines), *(width_of(x.rstrip(), size) for x in _PIECES.findall(text)))
    for share in (0.1, 0.3, 0.6) if least < width else ():
        if len(even := _lines(text, least + share * (width - least), size)) == len(lines):
            return "\n".join(even)
    return "\n".join(lines)


def _lines(text: str, width: float, size: float) -> list[str]:
    lines, used = [""], 0.0
    for word in _PIECES.findall(text):
        for piece in [word] if width_of(word.rstrip(), size) <= width else word:
            if lines[-1] and used + width_of(piece.rstrip(), size) > width:
                lines, used = [*lines, ""], 0.0
            lines[-1] += piece
            used += width_of(piece, size)
    return [line.strip() for line in lines if line.strip()] or [""]


def width_of(text: str, size: float) -> float:
    """Return the points that the longest line takes, without the cost of laying it out."""
    return size * max(sum(map(_advance, line)) for line in text.split("\n"))


@cache
def _advance(letter: str) -> float:
    """Return a letter's width as a share of the type size. Those of other fonts are square."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    if not font.get_char_index(ord(letter)):
        return 1.0
    font.set_size(100, 72)
    return font.load_char(ord(letter), LoadFlags.NO_HINTING).linearHoriAdvance / 65536 / 100


def _one_line(name: Hashable) -> str:
    return printable(" ".join(unicodedata.normalize("NFC", as_text(name)).split()))


def width_in_letters(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def keep_as_text(texts: Iterable[Text]) -> None:
    """Turn off mathematics, and add fonts for the letters that the usual one lacks."""
    texts = [text for text in texts if text.get_text()]
    if not texts:
        return
    letters = [set(map(ord, text.get_text().replace("\n", ""))) for text in texts]
    usual = font_manager.findfont(texts[0].get_fontproperties())
    lacking = set[int]().union(*letters) - _letters_in(usual)
    families = _families_for(lacking)
    for text, used in zip(texts, letters, strict=True):
        text.set(parse_math=False, usetex=False)
        if used & lacking:  # Such fonts often come in one weight.
            text.set(fontfamily=[*text.get_fontfamily(), *families], fontweight="normal")


def _letters_in(path: str) -> set[int]:
    return set(font_manager.get_font(path).get_charmap())


def _families_for(letters: set[int]) -> list[str]:
    families: list[str] = []
    while letters:
        family, covered = _best_family(frozenset(letters))
        if not covered:
            warnings.warn(_advice(letters), KarhunenWarning, stacklevel=5)
            return [*families, _PLACEHOLDERS]
        families.append(family)
        letters = letters - covered
    return families


@cache
def _best_family(letters: frozenset[int]) -> tuple[str, frozenset[int]]:
    best: tuple[str, frozenset[int]] = ("", frozenset())
    for family in _installed_families():
        # A font may be damaged, or have been removed since it was listed.
        with suppress(OSError, RuntimeError, ValueError):
            properties = font_manager.FontProperties(family=[family])
            path = font_manager.findfont(properties, rebuild_if_missing=False)
            if len(covered := letters & _letters_in(path)) > len(best[1]):
                best = family, covered
        if best[1] == letters:
            break
    return best


@cache
def _installed_families() -> list[str]:
    """Return the families that have a regular face, the plainest first."""
    manager = font_manager.fontManager
    # Matplotlib lists the fonts once for good, and would miss one installed on our advice.
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError):  # Bitmap fonts, which it cannot draw.
            manager.addfont(path)
    names = {
        font.name
        for font in manager.ttflist
        if font.style == "normal"
        and font.weight in (400, "normal")
        and not font.name.replace(" ", "").lstrip(".").startswith("LastResort")
    }
    return sorted(names, key=lambda x: ("Sans" not in x and "Gothic" not in x, len(x), x))


def _advice(letters: set[int]) -> str:
    names = {unicodedata.name(chr(letter), "unnamed").split()[0] for letter in letters}
    scripts = sorted(name if name == "CJK" else name.title() for name in names)
    if known := [script for script in scripts if script in _CJK_SCRIPTS]:
        what, font, package = " and ".join(known), "Noto Sans CJK", "fonts-noto-cjk"
    elif chr(min(letters)).isalpha():
        what = unicodedata.name(chr(min(letters)), "these").split()[0].title()
        font, package = f"Noto Sans {what}", "fonts-noto-core"
    else:
        what, font, package = f"U+{min(letters):04X} and like", "Symbola", "fonts-symbola"
    return (
        f"No installed font has {what} characters, so they are drawn as boxes. Install the font "
        f"{font} (on Debian and Ubuntu, the package {package}) and start Python again."
    )
