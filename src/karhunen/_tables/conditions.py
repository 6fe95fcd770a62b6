"""Known conditions of the rows, such as their batch, coded as numbers to regress on."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._messages import Option, listed, listing, quoted
from karhunen._sources.arrays import Array, Matrix, reciprocal
from karhunen._stored import stored
from karhunen._tables.categories import BLANK, Coding
from karhunen._tables.kinds import kind_of
from karhunen.errors import DataError

_ALIASED = 1e-10
"""Of the largest eigenvalue of a design's cross-products, scaled to a diagonal of ones."""


@stored("Terms")
@dataclass(frozen=True)
class Terms:
    """How some columns are coded: an indicator for each category, and numbers standardised."""

    categories: Coding
    numbers: list[Hashable]
    means: Array
    spreads: Array

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        numbers = [name for name, column in frame.items() if kind_of(column) == "number"]
        values = _known_numbers(frame, numbers)
        spreads = values.std(axis=0) * (np.ptp(values, axis=0) > 0)
        return cls(Coding.of(frame.drop(columns=numbers)), numbers, values.mean(axis=0), spreads)

    @property
    def names(self) -> list[Hashable]:
        return [*self.categories.columns, *self.numbers]

    @property
    def words(self) -> str:
        """Each column, and what it was taken for."""
        counts = zip(self.categories.columns, map(len, self.categories.levels), strict=True)
        parts = [f"{quoted(name)} ({count:,} categories)" for name, count in counts]
        return listed([*parts, *(f"{quoted(name)} (a number)" for name in self.numbers)], 20)

    def design(self, frame: pd.DataFrame) -> Matrix:
        """Return a sparse row of numbers for each row of the frame."""
        codes = self.categories.codes(frame)
        for row, column in np.argwhere(codes < 0)[:1]:
            name = self.categories.columns[column]
            if codes[row, column] == BLANK:
                raise _blank_error(frame.index[row], name)
            raise DataError(
                f"Row {quoted(frame.index[row])} has {quoted(frame[name].iloc[row])} for "
                f"{quoted(name)}, whose effect is not known: the fit had only "
                f"{listing(self.categories.levels[column])}. Fit again with these rows among them."
            )
        numbers = (_known_numbers(frame, self.numbers) - self.means) * reciprocal(self.spreads)
        return sparse.hstack([self.categories.indicator(codes), sparse.csr_array(numbers)], "csr")

    def centred(self, effects: Array) -> Array:
        """Return effects that sum to zero over each column's categories, as in limma."""
        effects, owners = effects.copy(), self.categories.owners
        for place in range(len(self.categories.columns)):
            own = np.flatnonzero(owners == place)
            effects[own] -= effects[own].mean(axis=0)
        return effects


def _known_numbers(frame: pd.DataFrame, names: list[Hashable]) -> Array:
    values = frame[names].apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        raise _blank_error(frame.index[row], names[column])
    return np.asarray(values)


def _blank_error(row: Hashable, name: Hashable) -> DataError:
    return DataError(
        f"Row {quoted(row)} has no usable value for the condition {quoted(name)}. Fill it in, or "
        "leave the row out."
    )


@dataclass(frozen=True)
class Conditions:
    """The conditions of a table's rows."""

    terms: Terms
    design: Matrix
    protected_terms: Terms | None = None
    protected: Matrix | None = None
    """The design of the effects that must stay. Only the rows of a fit need it."""

    @classmethod
    def of(cls, removed: pd.DataFrame, protected: pd.DataFrame | None = None) -> Self:
        terms = Terms.of(removed)
        if protected is None:
            return cls(terms, terms.design(removed))
        kept = Terms.of(protected)
        return cls(terms, terms.design(removed), kept, kept.design(protected))

    def of_rows(self, rows: Array) -> Self:
        protected = None if self.protected is None else self.protected[rows]
        return replace(self, design=self.design[rows], protected=protected)

    def whole_design(self, weights: Array) -> Matrix:
        """Return a constant, the protected effects and then the conditions, side by side.

        Refuse conditions that cannot be told from what is protected, or that leave nothing.
        """
        parts = [sparse.csr_array(np.ones((len(weights), 1))), self.protected, self.design]
        whole = sparse.hstack([part for part in parts if part is not None], "csr")
        products = cross_products(whole, weights)
        places = np.arange(len(products))
        kept, own = np.split(places, [len(places) - self.design.shape[1]])
        ranks = [_rank(products[np.ix_(x, x)]) for x in (places, kept, np.r_[0, own])]
        if self.protected_terms and ranks[0] < ranks[1] + ranks[2] - 1:
            raise DataError(
                f"The effects of {listing(self.terms.names)} cannot be told from those of "
                f"{listing(self.protected_terms.names)}, as when a batch holds a whole group and "
                f"no other. Leave out {Option('protect').label} to remove both, or that condition."
            )
        if ranks[2] >= np.count_nonzero(weights):
            raise DataError(
                f"{listing(self.terms.names)} would explain every row exactly, and leave nothing. "
                "Give fewer conditions, or merge their categories."
            )
        return whole


def cross_products(design: Matrix, weights: Array) -> Array:
    return np.asarray((design.T @ design.multiply(weights[:, None])).toarray())


def _rank(products: Array) -> int:
    gain = reciprocal(np.sqrt(products.diagonal()))
    values = np.linalg.eigvalsh(products * gain * gain[:, None])
    return int(np.count_nonzero(values > _ALIASED * values[-1]))


def least_squares_inverse(products: Array) -> Array:
    """Return a generalised inverse of a design's cross-products, or of a stack of them."""
    gain = reciprocal(np.sqrt(np.maximum(np.diagonal(products, 0, -2, -1), 0)))
    gains = gain[..., None] * gain[..., None, :]
    return np.asarray(np.linalg.pinv(products * gains, _ALIASED, hermitian=True) * gains)
