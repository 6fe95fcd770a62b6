"""New genotypes matched to a model's, by the variants' names or positions, and their alleles."""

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
NOWHERE = "0:0"
"""The locus of a variant whose chromosome and position are unknown."""
_ALIASES = {"23:": "X:", "24:": "Y:", "26:": "MT:", "M:": "MT:"}
_MOST_AT_A_LOCUS = 64
"""A position that more variants share only stands in for an unknown one."""
_UNSEEN = ("0", ".")
"""What stands for an allele that no sample has."""
_PAIRS = str.maketrans("ACGT", "TGCA")
_STRAYS = 0.01
"""With more than this share of its variants from the other strand, a file keeps to neither."""


def alleles_of(data: Any) -> Array | None:
    """Return the counted and the other allele of each column, if this is a file of genotypes."""
    return data.alleles if isinstance(data, Source) else None


def loci_of(source: Source) -> Array | None:
    """Return the chromosome and position of each column, if this is a file of genotypes."""
    variants = getattr(source, "variants", None)
    return None if variants is None else np.asarray(variants.loci)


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


def _likeness(given: Array, wanted: Array) -> Array:
    """Rank how well pairs of alleles agree: best as they stand, then swapped, then complemented.

    It is zero where they do not. An allele that nobody has may stand only for a single base, since
    a site without variation says nothing of an insertion or deletion there.
    """
    given, wanted = _respelt(given, str.upper), _respelt(wanted, str.upper)
    opposite = _respelt(given, _on_other_strand)
    ways = [_agree(x, wanted) for x in (given, given[:, ::-1], opposite, opposite[:, ::-1])]
    ranks, both = np.select(ways, [4, 3, 2, 1]), np.hstack([given, wanted])
    is_open, is_long = np.isin(both, _UNSEEN).any(axis=1), (both.astype("U2") != both.astype("U1"))
    return np.asarray(np.where(is_open, ranks * ~is_long.any(axis=1), ranks + 4 * (ranks > 0)))


def _spelt_alike(given: Array, wanted: Array) -> tuple[pd.Series, pd.Series]:
    """Return two sets of loci with one name for each chromosome, and blanks for the unknown."""
    sides = [pd.Series(loci, dtype="string[pyarrow]") for loci in (given, wanted)]
    for alias, name in _ALIASES.items():
        has_name = [side.str.startswith(name).any() for side in sides]
        for j in (0, 1):
            if has_name[1 - j] and not has_name[j]:
                sides[j] = sides[j].str.replace(f"^{alias}", name, regex=True)
    ours, theirs = (x.mask(x.str.startswith("0:") | x.str.endswith(":0")) for x in sides)
    return ours, theirs


def _find_by_locus(
    given: pd.Series, given_alleles: Array, wanted: pd.Series, alleles: Array
) -> tuple[Array, Array]:
    """Return the place of the variant at each wanted locus that has the likest alleles, or -1.

    With it comes whether those agree.
    """
    codes = pd.factorize(pd.concat([given, wanted]))[0]
    codes[np.bincount(codes + 1)[codes + 1] > _MOST_AT_A_LOCUS] = -1
    ours, theirs = (pd.DataFrame({"locus": x}).reset_index() for x in np.split(codes, [len(given)]))
    pairs = theirs[theirs["locus"] >= 0].merge(ours, on="locus", suffixes=("", "_given"))
    pairs["rank"] = _likeness(given_alleles[pairs["index_given"]], alleles[pairs["index"]])
    best = pairs.sort_values("rank", ascending=False, kind="stable").drop_duplicates("index")
    places, agrees = np.full(len(wanted), -1), np.zeros(len(wanted), bool)
    places[best["index"]], agrees[best["index"]] = best["index_given"], best["rank"] > 0
    if 2 * agrees.sum() < len(best):  # On another build, a third of those that meet would agree.
        places[:], agrees[:] = -1, False
    return places, agrees


def _find_variants(
    source: Any, names: Sequence[Hashable], alleles: Array, loci: Array | None
) -> tuple[Array, Array]:
    """Return where a model's variants are in a file, or -1: by name, and else by locus and alleles.

    With that comes which are known only as a locus that has other alleles.
    """
    named = pd.Index(source.columns).get_indexer(list(names))
    if loci is None:
        return named, np.zeros(len(named), bool)
    is_named = (named >= 0) & ~_match(source.alleles[named], alleles, named >= 0).is_other
    given, wanted = _spelt_alike(source.variants.loci, loci)
    located, is_located = _find_by_locus(given, source.alleles, wanted, alleles)
    is_moved = (given.iloc[named].reset_index(drop=True) != wanted)[named >= 0].dropna()
    if 2 * is_moved.sum() > len(is_moved):
        # Either the positions are of another build or the names are mere counters. Whichever is
        # wrong would match some variants by chance, so only the other counts.
        takes_locus = np.full(len(named), is_located.sum() >= is_named.sum())
    else:
        takes_locus = ~is_named & (is_located | (named < 0))
    return np.where(takes_locus, located, named), takes_locus & (located >= 0) & ~is_located


def align_variants(
    source: Any, names: Sequence[Hashable], alleles: Array, loci: Array | None = None
) -> tuple[Any, list[str]]:
    """Return the model's variants, counting its alleles. Those that the file lacks are blank.

    They are sought on every chromosome, since the model has settled which of those count.
    """
    is_same = list(source.columns) == list(names) and np.array_equal(source.alleles, alleles)
    if is_same and (loci is None or np.array_equal(source.variants.loci, loci)):
        return source, []
    source, labels = source.variants.unfiltered(), pd.Index(names)
    places, is_other = _find_variants(source, names, alleles, loci)
    match = _match(source.alleles[places], alleles, (places >= 0) & ~is_other)
    lost = {
        "not in the file": places < 0,
        "of other alleles there": match.is_other | is_other,
        "A/T or C/G in a file whose strand cannot be told": match.is_undecided,
    }
    if (is_lost := np.logical_or.reduce(list(lost.values()))).all():
        remedy = (
            "The model knows no positions: fit it again, or give the variants the same names."
            if loci is None
            else "Give the variants the same names in both, or positions on the same build."
        )
        raise DataError(
            f"{source.paths[0]} has none of the model's variants, such as {listing(labels, 2)}, "
            f"with the same alleles on a known strand. {remedy}"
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
