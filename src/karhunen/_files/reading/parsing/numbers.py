"""One column of text to numbers, in whichever notation it is written."""

import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.body import Strings, as_mask, blanked
from karhunen._files.reading.parsing.spellings import (
    EITHER_WAY,
    LOOKALIKES,
    MISSING,
    OTHER_MARK,
    SYMBOLS,
    is_missing,
    is_number,
    number_pattern,
    rough_value,
)
from karhunen._messages import Option
from karhunen._sources.arrays import Array

_PLAIN = {mark: re.compile(number_pattern(mark, "")) for mark in ".,"}
_EITHER_WAY = re.compile(EITHER_WAY)
_WHOLE = re.compile("-?[0-9]+")
_GLANCE = 16
_MULTIPLES = {"K": 3, "M": 6, "B": 9, "T": 12}


@dataclass
class Numbers:
    """A column read as numbers, and what that reading rests on."""

    values: Array
    bad: Array | None = None
    """Which cells are neither numbers nor missing, if any."""
    decimal: str | None = None
    """The decimal mark, if a cell shows which it is."""
    doubtful: int | None = None
    """The position of a cell such as 1,234, where no other cell settles it."""
    is_code: bool = False
    """Whether it is all digits, with leading zeros or more than a number can hold."""
    missing: set[str] = field(default_factory=set)
    remarks: list[str] = field(default_factory=list)
    symbol: str = ""
    """Such as % or $, if the numbers carried one."""

    @property
    def is_plain(self) -> bool:
        return self.bad is None and self.doubtful is None and not (self.is_code or self.remarks)


def _cast(text: Strings, kind: pa.DataType) -> Array | None:
    """Convert chunk by chunk into one array, which saves a copy. Whole numbers with gaps become
    floats."""
    values, start = np.empty(len(text), float if text.null_count else kind.to_pandas_dtype()), 0
    try:
        for chunk in getattr(text, "chunks", [text]):
            values[start : start + len(chunk)] = chunk.cast(kind).to_numpy(zero_copy_only=False)
            start += len(chunk)
    except pa.ArrowInvalid:
        return None
    return values


def _matches(text: Strings, pattern: str) -> Array:
    return as_mask(pc.match_substring_regex(text, pattern))


def without_missing(text: Strings, spellings: frozenset[str], seen: set[str]) -> Strings:
    """Strip the cells, and blank those that spell "missing"; add the spellings met to `seen`."""
    text = pc.utf8_trim_whitespace(text)
    absent = pc.is_in(pc.ascii_lower(text), pa.array(["", *spellings], pa.string()))
    if not pc.any(absent).as_py():
        return text
    seen.update(filter(None, pc.unique(text.filter(absent)).to_pylist()))
    return blanked(text, as_mask(absent))


def _plain(text: Strings, decimal: str | None) -> Numbers | None:
    """Read a column of plain numbers by one cast, or return None. A cast that fails is slow, so
    the first cells decide whether to try."""
    glance = [cell for cell in text[:_GLANCE].to_pylist() if cell is not None]
    if all(map(_WHOLE.fullmatch, glance)) and (values := _cast(text, pa.int64())) is not None:
        padded = pc.and_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 1))
        if (
            values.dtype.kind == "f" and (np.abs(values) >= 2**53).any()
        ):  # Gaps made floats of them.
            return Numbers(values, is_code=True, remarks=["digits after the 15th are lost"])
        return None if pc.any(padded).as_py() else Numbers(values)
    mark = decimal or ("," if any("," in cell for cell in glance) else ".")
    if not all(map(_PLAIN[mark].match, glance)):
        return None
    if mark == "," and pc.any(pc.match_substring(text, ".")).as_py():
        return None
    values = _cast(pc.replace_substring(text, ",", ".") if mark == "," else text, pa.float64())
    if values is None:
        return None
    if any(mark in cell and not _EITHER_WAY.match(cell) for cell in glance):
        return Numbers(values, decimal=mark)
    marked = as_mask(pc.match_substring(text, mark))
    if not marked.any():
        return None
    if decimal or (marked & ~_matches(text, EITHER_WAY)).any():
        return Numbers(values, decimal=mark)
    return Numbers(values, doubtful=int(marked.argmax()))


def _undressed(text: Strings, result: Numbers) -> tuple[Strings, Array | None]:
    """Rewrite signs as plain ones, and take off the commonest symbol; return where that was."""
    if not pc.all(pc.string_is_ascii(text)).as_py():
        for written, plain in LOOKALIKES.items():
            text = pc.replace_substring(text, written, plain)
    carries, remarks = None, result.remarks
    if _matches(text, f"[{SYMBOLS}]").any():
        found = {symbol: as_mask(pc.match_substring(text, symbol)) for symbol in SYMBOLS}
        symbol = max(found, key=lambda each: found[each].sum())
        carries, result.symbol = found[symbol], symbol
        text = pc.replace_substring_regex(text, f"^([-+(]?)[{symbol}] *", r"\1")
        text = pc.replace_substring_regex(text, rf" *[{symbol}](\)?)$", r"\1")
        remarks.append(
            f"the sign {symbol} is dropped, and the numbers are as written ({Option('text')})"
        )
    for pattern, form in ((r"^\(([0-9.,][0-9.,' ]*)\)$", "(1)"), (r"^([0-9.,][0-9.,' ]*)-$", "1-")):
        if _matches(text, pattern).any():
            text = pc.replace_substring_regex(text, pattern, r"-\1")
            remarks.append(f"numbers written as {form} are negative ({Option('text')})")
    return text, carries


def _without_multiples(text: Strings, result: Numbers) -> Strings:
    """Write 1.5K and 2M as powers of ten. One letter throughout may as well be a unit."""
    found = {letter: _matches(text, rf"^[-+$€£]?[0-9][0-9.,]*{letter}$") for letter in _MULTIPLES}
    has_fractions = _matches(text, r"[0-9]\.[0-9]+[KMBT]$").any()
    if has_fractions and sum(each.any() for each in found.values()) > 1:
        for letter, power in _MULTIPLES.items():
            text = pc.replace_substring_regex(text, rf"([0-9]){letter}$", rf"\1e{power}")
        result.remarks.append(
            f"the suffixes K, M, B and T are read as thousands to trillions ({Option('text')})"
        )
    return text


def _dressed(text: Strings, decimal: str | None, thousands: str | None) -> Numbers:
    """Read a column that has thousands marks, symbols, accountants' signs or bad cells."""
    present = as_mask(pc.is_valid(text))
    if not _matches(text, r"^[^\pL]*[0-9０-９]|^[+-]?(?i:inf)").any():
        return Numbers(np.full(len(text), np.nan), present if present.any() else None)
    result = Numbers(np.empty(0))
    digits = _matches(text, "^[0-9]+$")
    result.is_code = bool((digits == present).all() and _matches(text, "^0.|^.{19}").any())
    text, carries = _undressed(_without_multiples(text, result), result)
    valid = {mark: _matches(text, number_pattern(mark, thousands)) for mark in ".,"}
    votes = {mark: int((valid[mark] & ~valid[OTHER_MARK[mark]]).sum()) for mark in ".,"}
    mark = decimal or max(votes, key=votes.__getitem__)
    either = _matches(text, EITHER_WAY)
    if decimal or votes[mark]:
        result.decimal = mark
    elif either.any():
        result.doubtful = int(either.argmax())
    good = valid[mark]
    text = blanked(text, ~good)
    for group in OTHER_MARK[mark] + " '":
        if pc.any(pc.match_substring(text, group)).as_py():
            text = pc.replace_substring(text, group, "")
            called = {",": "commas", ".": "points", " ": "spaces", "'": "apostrophes"}[group]
            result.remarks.append(f"{called} separate thousands ({Option('thousands')})")
    for written, plain in ((",", "."), ("D", "e"), ("d", "e")):
        text = pc.replace_substring(text, written, plain)
    values = pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)
    if carries is not None and (bare := good & ~carries & (values != 0)).any():
        # Beside 12%, a bare 0.12 may be the same share or a hundredth of it.
        fractions = np.abs(values[bare]).max() <= 1
        if fractions or 2 * carries.sum() < good.sum():
            good = good & ~(bare if 2 * carries.sum() >= good.sum() else carries)
    result.values = np.where(good, values, np.nan)
    if (present & ~good).any():
        result.bad = present & ~good
    return result


def _only_words(text: Strings, options: ReadOptions) -> bool:
    """Whether every cell starts with a letter: a quick way to pass over a column of labels."""
    first = text[0].as_py() if len(text) else None
    if not first or not first[0].isalpha() or is_missing(first.strip(), options.na):
        return False
    ends = pc.min_max(text).as_py()
    return not is_number(first.strip()) and ends["min"] >= "A" and ends["max"] < "{"


def given_decimal(options: ReadOptions) -> str | None:
    return options.decimal or OTHER_MARK.get(options.thousands or "")


def blank_codes(values: Array, options: ReadOptions) -> Array:
    """Blank the numbers that `--na` names, however they are written: -999 is also -999.0."""
    codes = [code for code in map(rough_value, options.na) if not np.isnan(code)]
    if codes and values.dtype.kind == "f":
        codes = list(np.array(codes, values.dtype))
    if codes and (coded := np.isin(values, codes)).any():
        return np.where(coded, np.nan, values)
    return values


def read_numbers(
    text: Strings, stored: Array | None, options: ReadOptions, decimal: str | None
) -> Numbers:
    """Read a column with this decimal mark, or with the one that its cells show.

    `stored` holds the cells that are numbers already, to which no notation applies.
    """
    is_zero = None
    if options.zero:
        is_zero = as_mask(
            pc.is_in(pc.utf8_trim_whitespace(text), pa.array(options.zero, text.type))
        )
        text = blanked(text, is_zero)
    if stored is not None:
        text = blanked(text, ~np.isnan(stored))
    elif not options.numeric and _only_words(text, options):
        return Numbers(np.full(len(text), np.nan), as_mask(pc.is_valid(text)))
    seen: set[str] = set()
    result = None if options.na else _plain(text, decimal)
    if result is None:
        text = without_missing(text, MISSING | {each.lower() for each in options.na}, seen)
        result = _plain(text, decimal) or _dressed(text, decimal, options.thousands)
    result.missing = seen
    if stored is not None:
        values = np.where(np.isnan(stored), result.values, stored)
        whole = (np.abs(values) < 2**53).all() and (values == np.round(values)).all()
        result.values = values.astype(np.int64) if whole else values
    # Beside nothing but words, such as "+", a dash is one of them.
    if is_zero is not None and (result.bad is None or np.isfinite(result.values).any()):
        result.values = np.where(is_zero, 0, result.values)
    result.values = blank_codes(result.values, options)
    return result
