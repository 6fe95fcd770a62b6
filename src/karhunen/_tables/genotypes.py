"""New genotypes matched to a model's, by the names of the variants and their alleles."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from karhunen._messages import listing, plural
from karhunen._sources.arrays import Array
from karhunen._sources.source import Source
from karhunen.errors import DataError

FAMILY_AND_MEMBER = "FID_IID"
"""The name of the samples' labels where IIDs repeat, and so each is joined to its FID."""
_UNSEEN = ("0", ".")
"""What stands for an allele that no sample has."""
_PAIRS = str.maketrans("ACGT", "TGCA")
_STRAYS = 0.01
"""With more than this share of its variants from the other strand, a file keeps to neither."""


def alleles_of(data: Any) -> Array | None:
    """Return the counted and the other allele of each column, if this is a file of genotypes."""
    return data.alleles if isinstance(data, Source) else None


def _agree(given: Array, wanted: Array) -> Array:
    """Return which pairs of alleles are the same, as far as both have been seen."""
    is_same = given == wanted
    is_open = np.isin(given, _UNSEEN) | np.isin(wanted, _UNSEEN)
    return np.asarray((is_same | is_open).all(axis=1) & (is_same.any(axis=1) | is_open.all(axis=1)))


def _respelt(alleles: Array, spell: Callable[[str], str]) -> Array:
    codes, spellings = pd.factorize(alleles.ravel())
    return np.asarray(np.array(list(map(spell, spellings)), object)[codes].reshape(alleles.shape))


def _on_other_strand(allele: str) -> str:
    return allele.translate(_PAIRS)[::-1]


@dataclass(frozen=True)
class _Match:
    is_swapped: Array
    """Which variants count the other allele."""
    is_other: Array
    """Which have other alleles on either strand."""
    is_undecided: Array
    """Which are A/T or C/G, in a file that does not keep to one strand."""


def _match(given: Array, wanted: Array, is_present: Array) -> _Match:
    """Compare a file's alleles with a model's, on either strand.

    A/T and C/G read the same on both strands, so they follow the strand of all the others.
    """
    given, wanted = _respelt(given, str.upper), _respelt(wanted, str.upper)
    opposite = _respelt(given, _on_other_strand)
    same, swapped = (_agree(x, wanted) & is_present for x in (given, given[:, ::-1]))
    turned, turned_swapped = (_agree(x, wanted) & is_present for x in (opposite, opposite[:, ::-1]))
    forward, reverse = same | swapped, turned | turned_swapped
    is_either = forward & reverse
    n_forward, n_reverse = (int(np.sum(x & ~is_either)) for x in (forward, reverse))
    is_reversed = n_reverse > n_forward
    is_mixed = min(n_forward, n_reverse) > _STRAYS * (n_forward + n_reverse)
    by_reverse = reverse & (~forward | is_reversed)
    is_swapped = np.where(by_reverse, ~turned, ~same) & (forward | reverse)
    # Where both strands give the same count, as for an insertion of AT, there is nothing to decide.
    is_open = is_either & (same != turned)
    is_unknown = is_mixed or (not n_forward + n_reverse and bool(is_swapped.any()))
    return _Match(is_swapped, is_present & ~(forward | reverse), is_open & is_unknown)


def align_variants(source: Any, names: Sequence[Hashable], alleles: Array) -> tuple[Any, list[str]]:
    """Return the model's variants, counting its alleles. Those that the file lacks are blank.

    They are sought on every chromosome, since the model has settled which of those count.
    """
    if list(source.columns) == list(names) and np.array_equal(source.alleles, alleles):
        return source, []
    source = source.variants.unfiltered()
    places, labels = pd.Index(source.columns).get_indexer(list(names)), pd.Index(names)
    match = _match(np.asarray(alleles_of(source))[places], alleles, places >= 0)
    lost = {
        "not in the file": places < 0,
        "of other alleles there": match.is_other,
        "A/T or C/G in a file whose strand cannot be told": match.is_undecided,
    }
    if (is_lost := np.logical_or.reduce(list(lost.values()))).all():
        raise DataError(
            f"{source.paths[0]} has none of the model's variants, such as {listing(labels, 2)}, "
            "with the same alleles on a known strand. Give the variants the same names in both."
        )
    warnings = [
        f"Of the model's variants, {plural(count, 'is', 'are')} {why}, and taken as blank: "
        f"{listing(labels[which], 3)}."
        for why, which in lost.items()
        if (count := int(which.sum()))
    ]
    places = np.where(is_lost, -1, places)
    return source.variants.rearranged(places, match.is_swapped, list(names), alleles), warnings


def swapped_alleles(given: Array, wanted: Array, names: Sequence[Hashable]) -> Array:
    """Return which variants count the other allele. None may be in doubt."""
    match = _match(given, wanted, np.ones(len(given), bool))
    if (is_lost := match.is_other | match.is_undecided).any():
        raise DataError(
            f"The two models have other alleles, or an unknown strand, at "
            f"{listing(pd.Index(names)[is_lost], 3)}. Leave those variants out of both."
        )
    return match.is_swapped
