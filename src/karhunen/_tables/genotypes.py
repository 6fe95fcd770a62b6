"""New genotypes matched to a model's, by the names of the variants and their alleles."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from karhunen._sources.arrays import Array
from karhunen._tables.names import listing, plural
from karhunen.errors import DataError

_UNSEEN = ("0", ".")
"""What stands for an allele that no sample has."""


def alleles_of(data: Any) -> Array | None:
    """Return the counted and the other allele of each column, if this is a file of genotypes."""
    variants = getattr(data, "__dict__", {}).get("variants")
    return None if variants is None else np.asarray(variants.alleles)


def aligned_variants(
    source: Any, names: Sequence[Hashable], alleles: Array
) -> tuple[Any, list[str]]:
    """Return the model's variants, counting its alleles. Those that the file lacks are blank."""
    places = pd.Index(source.columns).get_indexer(list(names))
    given = np.asarray(alleles_of(source))[places]

    def agrees(pairs: Array) -> Array:
        is_same = pairs == alleles
        is_open = np.isin(pairs, _UNSEEN) | np.isin(alleles, _UNSEEN)
        return np.asarray(
            (is_same | is_open).all(axis=1) & (is_same.any(axis=1) | is_open.all(axis=1))
        )

    is_flipped = ~(is_same := agrees(given)) & agrees(given[:, ::-1])
    is_absent, labels, notes = places < 0, pd.Index(names), []
    is_other = ~(is_absent | is_same | is_flipped)
    if (is_absent | is_other).all():
        raise DataError(
            f"{source.paths[0]} has none of the model's variants, such as {listing(labels, 2)}, "
            "with the same alleles. Give the variants the same names in both."
        )
    for which, why in ((is_absent, "not in the file"), (is_other, "of other alleles there")):
        if count := int(which.sum()):
            notes.append(
                f"Of the model's variants, {plural(count, 'is', 'are')} {why}, and taken as "
                f"blank: {listing(labels[which], 3)}."
            )
    places = np.where(is_other, -1, places)
    return source.variants.rearranged(places, is_flipped, list(names), alleles), notes
