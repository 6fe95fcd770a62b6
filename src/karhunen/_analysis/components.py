"""How many components to keep."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from karhunen._analysis.readying import ready_study
from karhunen._linalg.basics import rank
from karhunen._linalg.basics.eigenproblem import Settings, leading
from karhunen._linalg.routes.decompose import decompose
from karhunen._messages import plural
from karhunen._models.base import parameters as check
from karhunen._models.pca.component_count import ParallelAnalysis, parallel_analysis
from karhunen._models.pca.fitting import options_of
from karhunen._models.pca.pca import PCA
from karhunen._results.description import variance_table
from karhunen._roles.study import Roles, Study
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.source import Block, DenseSource
from karhunen.errors import ParameterError

RULES = {
    "parallel_analysis": "eigenvalues above those of unrelated columns, or clear of the noise left",
    "cumulative_share": "the fewest components that reach the share of variance",
    "kaiser": "eigenvalues above their mean",
    "broken_stick": "shares above those of a stick broken at random",
    "cross_validation": "the least error in predicting each cell of held-out rows from the others",
    "minka": "the greatest Bayesian evidence",
    "gavish_donoho": "singular values above the optimal hard threshold",
}
_FOLDS = 7
_TRIED = 50
_TESTED_CELLS = 200_000
_UNASKED_WORK = 2 * 10**9


@dataclass(frozen=True, eq=False)
class Choice:
    """A recommended number of components.

    Attributes
    ----------
    recommended : int
        Zero if the data shows no structure.
    reason : str
    table : DataFrame
        What each rule would keep. A rule that does not apply to the data has no number.
    eigenvalues : DataFrame
        The spectrum, with the values that the rules compare it with.
    """

    recommended: int
    reason: str
    table: pd.DataFrame
    eigenvalues: pd.DataFrame

    def __repr__(self) -> str:
        return f"{self.reason}\n\n{self.table.to_string()}"


def choose_components(
    X: Any,
    *,
    scale: bool | str = False,
    rule: str = "parallel_analysis",
    share: float = 0.9,
    weights: Any = None,
    weight_kind: str | None = None,
    random_state: Any = 0,
    preprocess: Sequence[str] | None = None,
) -> Choice:
    """Recommend a number of components, beside what the other rules would keep.

    Parameters
    ----------
    X : table
        Its numeric columns are used, and may have blanks.
    scale : bool or "pareto"
        Whether the PCA will standardise the columns.
    rule : str
        Which rule recommends: "parallel_analysis", "cumulative_share", "kaiser", "broken_stick",
        "cross_validation", "minka" or "gavish_donoho". On a large table, cross-validation runs
        only if it is the rule.
    share : float
        The share of the variance for "cumulative_share".
    weights : column name or array
    weight_kind : "repeats" or "sampling"
        As in `analyze`.
    random_state : int, generator or None
    preprocess : list of str or None
        The steps that the PCA will take first.

    Notes
    -----
    Parallel analysis shuffles tables of up to 50,000 cells, and draws normal ones for larger or
    weighted tables. Blanks stand at their columns' means, so its eigenvalues differ slightly from
    the fit's.

    A dominant component leaves the rest less than chance would. So a later one also counts if it
    passes Gavish and Donoho's (2014) threshold for noise, and has at least four times the median
    variance. The last to count in that way needs 0.7 of the mean variance (from 1% to 3% of the
    whole), or 0.1% and four times that of the next. Spectra would otherwise keep dozens.

    "cross_validation" predicts each cell of held-out rows from the row's other cells.
    """
    check.choice("rule", rule, RULES)
    pca = PCA(scale=scale, random_state=random_state, preprocess=preprocess)
    study = ready_study(X, pca, Roles(weights=weights, weight_kind=weight_kind))
    settings = options_of(pca, study.table).settings
    validate = rule == "cross_validation" or is_affordable(study)
    return choose(study, settings, rule, check.fraction("share", share), validate)


def is_affordable(study: Study) -> bool:
    """Whether a few more fits of this table would take too little time to matter."""
    n, p = study.n_rows, study.table.source.n_columns
    return n * p * min(n, p) <= _UNASKED_WORK


def choose(
    study: Study,
    settings: Settings,
    rule: str = "parallel_analysis",
    share: float = 0.9,
    validate: bool = False,
) -> Choice:
    """Return the number of components that a rule recommends, beside those of the other rules."""
    horn = parallel_analysis(study.table, study.weights, settings)
    fitted, n = horn.fitted, study.sample_size
    shares = fitted.shares[: len(horn.chance)]
    p = int(np.count_nonzero(fitted.spread * fitted.gain))
    spectrum = variance_table(fitted.deviations[: len(shares)] ** 2, shares)
    stick = rank.broken_stick(fitted.rank)[: len(shares)]
    spectrum["parallel_analysis"] = horn.chance * fitted.total**2
    spectrum["broken_stick"] = stick * fitted.total**2
    counts = {"parallel_analysis": horn.count, "broken_stick": leading(shares > stick)}
    if shares.sum() >= share:
        counts["cumulative_share"] = int(np.argmax(np.cumsum(shares) >= share)) + 1
    if len(shares) == fitted.rank:
        counts["kaiser"] = int(np.sum(shares > (1 + 1e-9) / p))
        counts["gavish_donoho"] = rank.gavish_donoho_rank(shares, n, p)
        if len(shares) == p:
            counts["minka"] = rank.minka_rank(shares, n)
    if validate and horn.source.storage == "memory" and study.n_rows > 3:
        errors = _prediction_errors(horn, study.blank, settings)
        counts["cross_validation"] = int(np.argmax(errors <= errors.min() * (1 + 1e-3) + 1e-20))
        spectrum["cross_validation"] = pd.Series(errors[1:], spectrum.index[: len(errors) - 1])
    if rule not in counts:
        raise ParameterError(
            f"The rule {rule!r} does not apply to this data. Use one of {list(counts)}."
        )
    columns = {"components": pd.Series(counts, dtype="Int64"), "criterion": RULES}
    table = pd.DataFrame(columns, RULES)
    reason = f"The {rule} rule recommends {plural(counts[rule], 'component')}: {RULES[rule]}."
    reason = horn.reason if rule == "parallel_analysis" else reason
    return Choice(counts[rule], reason, table.rename_axis("rule"), spectrum)


def _prediction_errors(horn: ParallelAnalysis, blank: Array | None, settings: Settings) -> Array:
    """Return the error with 0, 1, 2, ... components, relative to that with none.

    A cell is predicted from the rest of its row, by axes that never saw the row (Bro, Kjeldahl,
    Smilde and Kiers 2008). Leaving out cell j divides its residual by one minus its leverage.
    """
    block = horn.source.collect()
    n, p = block.values.shape
    folds = min(_FOLDS, n)
    own = block.weights
    weights = np.ones(n) if own is None else own * max(1, n / own.sum())
    order = np.random.default_rng(settings.seed).permutation(n)
    count = max(min(horn.fitted.rank - 1, n - n // folds - 3, _TRIED), 0)
    errors = np.zeros(count + 1)
    for fold in range(folds):
        training = weights.copy()
        training[order[fold::folds]] = 0
        source = DenseSource(Block(block.values, training))
        fitted = decompose(source, replace(settings, n_components=count))
        rows = order[fold::folds][: max(_TESTED_CELLS // p, 10)]
        centred = block.values[rows] - fitted.moments.centre.value
        residual = centred * horn.fitted.gain / horn.fitted.total
        counted = weights[rows, None] * (1 if blank is None else ~blank[rows])
        leverage = np.zeros(p)
        for k in range(count + 1):
            errors[k] += np.sum(counted * np.abs(residual / np.maximum(1 - leverage, 1e-12)) ** 2)
            if k < count:
                residual -= np.outer(residual @ fitted.axes[k].conj(), fitted.axes[k])
                leverage += np.abs(fitted.axes[k]) ** 2
    return np.asarray(errors * reciprocal(errors[:1]))
