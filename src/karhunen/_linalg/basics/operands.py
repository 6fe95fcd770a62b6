"""What the operations of `kernels/ops.py` take and give."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from karhunen._sources.arrays import Array, Centre, DType
from karhunen._sources.source import Block


@dataclass(frozen=True)
class Affine:
    """The map from rows to `(rows - origin) @ diag(gain) @ matrix + constant`."""

    origin: Array | None
    gain: Array | None
    matrix: Array
    constant: Array
    precision: DType

    @cached_property
    def scaled_matrix(self) -> Array:
        """`diag(gain) @ matrix`, in the precision of the arithmetic."""
        matrix = self.matrix if self.gain is None else self.matrix * self.gain[:, None]
        return np.asarray(matrix, self.precision)


@dataclass(frozen=True)
class Standardised:
    """The matrix Z = diag(√w) (X - 1 meanᵀ) diag(gain), where one block holds X and w."""

    block: Block
    mean: Centre
    """With an origin that `precision` can hold."""
    gain: Array
    precision: DType
    squares: Array
    """The sum of squares of each centred column, in any unit."""
    defer_mean: Callable[[], Centre]
    """Returns the mean, with an origin of zero wherever centring can wait until after a product."""

    @cached_property
    def is_scaled_alike(self) -> bool:
        """Whether all the columns that vary have the same gain."""
        return bool(np.ptp(self.gain[self.squares > 0]) == 0)


class Sums(NamedTuple):
    """The sums and cross-products of a matrix's columns, with its rows weighted."""

    sums: Array
    products: Array
    """p x p, or its diagonal alone."""
    epsilon: float
    """The precision of the products."""
    rounded_sums: Array | None = None
    """If the cells were rounded to integers for the products, the sums of the rounded cells."""
    grain: Array | None = None
    """If the cells were rounded: half the largest step of that rounding, in each column."""


class InnerProducts(NamedTuple):
    """The n x n matrix ZZᴴ."""

    matrix: Array
    epsilon: float
    """The precision of the products."""
    uncentred: Array | None = None
    """Any part of the mean that was not taken off the rows."""
    grain: Array | None = None
    """If the cells were rounded to integers: half the largest step of that, in each row."""
