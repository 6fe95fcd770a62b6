"""Cross-validation of a regression: the folds, and the count that their errors choose."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, check_cv

from karhunen._messages import parameter, plural
from karhunen._models.base import parameters as check
from karhunen._models.base.response import group_codes
from karhunen._sources.arrays import Array, reciprocal
from karhunen._tables.table import Table
from karhunen.errors import DataError, ParameterError


@dataclass(frozen=True)
class Folds:
    splits: list[tuple[Array, Array]]
    """The positions of the rows to fit, and of those to predict."""
    words: str

    @property
    def most_components(self) -> int:
        return min(len(training) for training, _ in self.splits) - 1

    def labels(self, n: int) -> Array | None:
        """Return each row's fold, if each is held out once from a fit to all the other folds."""
        labels = np.full(n, -1)
        for fold, (training, held) in enumerate(self.splits):
            uses = np.bincount(np.r_[training, held], minlength=n)
            if (uses != 1).any() or (labels[held] >= 0).any():
                return None
            labels[held] = fold
        return labels if labels.min() >= 0 else None


def folds_of(cv: Any, Y: Array, groups: Any, table: Table, random_state: Any) -> Folds:
    if (n := len(Y)) < 3:
        raise DataError(
            f"Cross-validation needs 3 rows, and the data has {plural(n, 'sample')}. "
            f"Give {parameter('n_components')} as a number."
        )
    codes = None if groups is None else group_codes(groups, table.row_labels(n))
    if check.is_whole(cv):
        count = min(check.whole("cv", cv, 2), n if codes is None else int(codes.max()) + 1)
        kind = KFold if codes is None else GroupKFold
        cv = kind(count, shuffle=True, random_state=check.seed(random_state))
    try:
        target = Y[:, 0] if Y.shape[1] == 1 else Y
        splits = [tuple(map(np.asarray, each)) for each in check_cv(cv).split(Y, target, codes)]
    except ValueError as error:
        raise ParameterError(
            f"cv could not split the rows: {error} Give a number of folds or a splitter, and "
            "groups to fit if the splitter needs them."
        ) from None
    rows = np.arange(n)
    folds = [(rows[training], rows[held]) for training, held in splits]
    if codes is not None and any(np.isin(codes[held], codes[used]).any() for used, held in folds):
        raise ParameterError(
            "cv parts the rows of a group. Give a number of folds, or a splitter like GroupKFold."
        )
    together = " that kept each group together" * (codes is not None)
    return Folds(folds, f"{plural(len(folds), 'fold')}{together}")


def chosen_count(squares: Array, sizes: Array) -> tuple[int, Array]:
    """Return the least count within one standard error of the best, and the mean squared errors.

    `squares` are sums by fold, count and response, and `sizes` the folds' weights.
    """
    squares, sizes = squares[sizes > 0], sizes[sizes > 0]
    errors = squares.sum(axis=0) / sizes.sum()
    # Each response counts by its own spread, so that its unit does not matter.
    by_fold = squares @ reciprocal(errors[0]) / sizes[:, None]
    shares = sizes / sizes.sum()
    means = shares @ by_fold
    best = int(np.argmin(means))
    doubt = np.sqrt(shares @ (by_fold[:, best] - means[best]) ** 2 / max(len(sizes) - 1, 1))
    return int(np.argmax(means <= means[best] * (1 + 1e-9) + doubt + 1e-15)), errors


def held_out_squares(
    residuals: Array, scores: Array, slopes: Array, weights: Array, count: int
) -> Array:
    """Return the weighted sums of squares that 0 to `count` components leave of the residuals.

    A fold whose steps have left fewer columns than that gains nothing from further components.
    """
    found = [weights @ residuals**2]
    for score, slope in zip(scores.T, slopes, strict=True):
        residuals = residuals - np.outer(score, slope)
        found.append(weights @ residuals**2)
    return np.array(found + found[-1:] * (count + 1 - len(found)))
