"""Which variants of a PLINK file are on autosomes, in any species.

Sex chromosomes and mitochondria would give axes of sex and of lineage, so plink2 leaves them out.
"""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from karhunen._option import Option
from karhunen._sources.arrays import Array
from karhunen._tables.names import listing, plural
from karhunen.errors import FileError

_NOT_AUTOSOMES = ("X", "Y", "Z", "W", "M", "MT")
_HUMAN_AUTOSOMES, _FEWEST_AUTOSOMES = 22, 18
"""The fewest are those of pigs and cats."""
_HUMAN_CODES = ("23", "24", "26")
"""X, Y and MT. The pseudo-autosomal XY, or 25, counts as an autosome."""
_TRAILING = 4
"""So many codes may follow a species' last autosome: X, Y, XY and MT."""
_SAMPLED_VARIANTS = 1000

Reader = Callable[[Array], Array]
"""Returns the calls of the variants at these places, with NaN for the missing."""


def chosen_variants(written: pd.Series, asked: str | None, read: Reader) -> tuple[Array, list[str]]:
    """Return which variants are on the chromosomes asked for, or else on autosomes; and a note."""
    places, found = pd.factorize(written)
    names = [_plain(name) for name in found]
    chromosomes = np.array(names, object)[places]
    if asked is not None:
        is_kept = np.isin(chromosomes, names if asked.lower() == "all" else _listed(asked))
    else:
        is_kept = ~np.isin(chromosomes, [*_NOT_AUTOSOMES, *_numbered_others(chromosomes, read)])
    if not is_kept.any():
        what = "an autosome" if asked is None else str(Option("chromosomes", asked))
        raise FileError(
            f"No variant is on {what}: the chromosomes are {listing(found, 30)}. To analyse those, "
            f"pass {Option('chromosomes', 'all')}."
        )
    if is_kept.all() or asked is not None:
        return is_kept, []
    return is_kept, [
        f"Left out {plural(int(np.sum(~is_kept)), 'variant')} on "
        f"{listing(written[~is_kept].unique())}, as not on autosomes ({Option('chromosomes')})."
    ]


def _plain(name: str) -> str:
    name = name.strip().upper().removeprefix("CHR")
    return str(int(name)) if name.isdecimal() else name


def _listed(asked: str) -> list[str]:
    names: list[str] = []
    for part in map(_plain, asked.split(",")):
        ends = re.fullmatch(r"(\d{1,4})-(?:CHR)?(\d{1,4})", part)
        names += map(str, range(int(ends[1]), int(ends[2]) + 1)) if ends else [part]
    return names


def _numbered_others(chromosomes: Array, read: Reader) -> list[str]:
    """Return the numbers that stand for sex chromosomes or mitochondria.

    They are those of humans, unless the file shows another species: by a number past 26, by having
    letters for them too, or by a 24 or 26 of which everyone has two copies. In any species, one
    of the last few is among them if many samples have a single copy.
    """
    names = set(chromosomes.tolist())
    numbers = sorted(int(name) for name in names if name.isdecimal())
    later = [str(number) for number in numbers if number > _HUMAN_AUTOSOMES]
    is_first = np.isin(chromosomes, list(map(str, range(1, _HUMAN_AUTOSOMES + 1))))
    is_whole = set(range(1, _HUMAN_AUTOSOMES + 1)) <= set(numbers)

    def is_single(name: str) -> bool:
        return _has_single_copies(
            read, chromosomes == name, is_first if is_first.any() else chromosomes != name
        )

    if is_whole and "X" in names:
        return []
    is_short = "X" not in names and max(numbers, default=0) <= _HUMAN_AUTOSOMES + 1
    if is_short and set(range(1, _FEWEST_AUTOSOMES + 1)) <= set(numbers):  # A mouse's X is 20.
        last = [str(x) for x in numbers[-_TRAILING:] if _FEWEST_AUTOSOMES < x <= _HUMAN_AUTOSOMES]
        is_usual = is_first & ~np.isin(chromosomes, last)
        return [*later, *(x for x in last if _has_single_copies(read, chromosomes == x, is_usual))]
    if not later:
        return []
    if numbers[-1] > 26 or (is_whole and any(not is_single(x) for x in ("24", "26") if x in names)):
        return [name for name in later[-_TRAILING:] if len(names) > 1 and is_single(name)]
    return list(_HUMAN_CODES)


def _has_single_copies(read: Reader, is_own: Array, is_autosome: Array) -> bool:
    """Whether a fifth of the samples have hardly a mixed call here, though they do elsewhere."""
    own, usual = (_mixed_shares(read, np.flatnonzero(each)) for each in (is_own, is_autosome))
    expected = usual * min(int(is_own.sum()), _SAMPLED_VARIANTS)
    is_telling = expected >= 3
    return bool(is_telling.any() and np.mean((own < 0.05 * usual)[is_telling]) >= 0.2)


def _mixed_shares(read: Reader, places: Array) -> Array:
    """Return the share of these variants at which each sample has one of each allele."""
    return np.asarray(np.mean(read(places[:: len(places) // _SAMPLED_VARIANTS + 1]) == 1, axis=1))
