"""Parallel factor analysis."""

import numpy as np
import pandas as pd

from karhunen._messages import plural, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.method import Command
from karhunen._models.tensor.algebra import ranks
from karhunen._models.tensor.algebra.descent import Parts
from karhunen._models.tensor.algebra.forms import Form, Polyadic
from karhunen._models.tensor.algebra.modes import outer_rows
from karhunen._models.tensor.algebra.search import Effort, Target
from karhunen._models.tensor.factorisation import FLAGS, Factorisation, State
from karhunen._results.captions import Caption
from karhunen._results.description import Description
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array
from karhunen._sources.memory import reserve
from karhunen._stored import stored
from karhunen._tables.tensors import Tensor, dimensions
from karhunen.errors import KarhunenWarning

_DEGENERATE = -0.85
"""Krijnen's bound on the cosine between two components."""


@stored("PARAFAC")
class PARAFAC(Factorisation):
    """An array as a sum of outer products: the CP model.

    It needs the extra `tensor`.

    Parameters
    ----------
    n_components : int or None
        The number of components. By default, chosen by core consistency.
        That is the most, up to 10, that stand above the noise and keep the core consistent.
    center : bool, mode or modes
        Centre across these modes, given by number or by name. 0 is the samples.
        True means 0.
    scale : bool, mode or modes
        Give each slice of these modes, such as 1,2, a mean square of one.
        True means 1.
    nonnegative : bool, mode or modes
        Keep the factors from going below zero.
        With modes, only theirs.
    n_init : int
        How many starts to try: each mode's leading directions, then random ones.
    tol : float
        Stop when a sweep moves the model by less than this share of the data's size.
    max_iter : int
        The most sweeps to make.
    random_state : int, generator or None

    Attributes
    ----------
    factors_ : list of arrays of shape (size, k)
        One for each mode, with columns of unit length.
    weights_ : array of shape (k,)
        The size of each component, the largest first.
    explained_variance_, explained_variance_ratio_ : arrays of shape (k,)
        What each component explains beyond those before it, so the shares sum to the model's.
    core_consistency_ : float
        Near 1 if the model suits the data, and low or negative with too many components.
    n_components_, n_iter_ : int

    Notes
    -----
    Data may be an array, a masked array, a list of samples, a DataArray, or a Series with a level
    for each mode, whose absent combinations are blanks. Other text along a DataArray's samples
    gives groups. In an `.npz` file, modes of one length need a vector of labels each, saved in
    order. New samples are matched by mode name and by label, where both sides have them. A saved
    model can be used without the extra.

    A centred mode can be neither scaled nor non-negative. Without centring, shares are of the sum
    of squares about zero. `weights_` is in the centred and scaled units, and `reconstruct()` in the
    data's own. Each factor's largest entry is positive, and what sign is left goes to the first
    mode that may be negative.

    Each start runs for up to 200 sweeps, and the best goes on to `tol`; it may be a local optimum.
    An analysis lists the counts that were tried in `parafac_trials`. Two components that largely
    cancel, with a cosine below -0.85, give a warning.

    With blanks, the means are estimated with the model, since those of the seen cells are biased.
    No slice may be wholly blank, and across a centred mode a wholly blank fibre stays NaN. Blank
    corners can hide a component from a slice, where least squares would put spikes. If under 1% of
    the usual amount is seen, that slice's blanks are drawn towards zero with the weight of the
    unexplained share, at most 0.01.

    Examples
    --------
    >>> import numpy as np, karhunen as kh
    >>> X = np.einsum("i,j,k->ijk", [1.0, 2, 2], [3.0, 4], [1.0, 0, 2])
    >>> X[2, 1, 2] = np.nan
    >>> model = kh.PARAFAC(1).fit(X)
    >>> model.factors_[1].ravel().round(3), float(model.reconstruct()[2, 1, 2].round(3))
    (array([0.6, 0.8]), 16.0)
    """

    _method = Factorisation._method.extended(
        command=Command(
            "parafac",
            question="Which pure components add up to an array?",
            is_common=True,
            main=["nonnegative"],
            flags=FLAGS,
            prints={"parafac_trials": "Models tried", "modes": "Modes"},
            reads="tensor",
        ),
        captions={
            "parafac_trials": Caption(
                "Models tried",
                "Core consistency is near 100% while the model suits the data, and then falls.",
                formats={"explained": "percent", "core_consistency": "percent"},
                is_main=True,
            )
        },
    )
    weights_: Array
    core_consistency_: float
    _trials: Array | None

    def _choose_form(self, tensor: Tensor, target: Target, effort: Effort) -> tuple[Form, State]:
        shape, nonnegative = tensor.values.shape, self._nonnegative_modes(tensor)
        enough = tensor.values.size // max(shape)
        trials = None
        if self.n_components is None:
            trials = ranks.polyadic_trials(target, nonnegative, effort)
            is_sound = (trials[:, 1] >= ranks.CONSISTENT) & (trials[:, 2] > 0)
            count = int(np.flatnonzero(is_sound).max(initial=0)) + 1
        elif (count := check.whole("n_components", self.n_components)) > enough:
            expected = f"at most {enough:,}, which fit any {dimensions(shape)} array exactly"
            raise check.invalid("n_components", count, expected)
        cells = count * target.values.size // min(shape) + count ** len(shape)
        reserve(16 * cells, f"A model of {count:,} components", "Fit fewer.")
        return Polyadic((count,) * len(shape), nonnegative), {"_trials": trials}

    def _fitted_attributes(self, parts: Parts, residual: Array, middle: Array) -> State:
        cosines = np.prod([factor.T @ factor for factor in parts[1:]], axis=0)
        if cosines.min() < _DEGENERATE:
            first, second = sorted(divmod(int(cosines.argmin()), len(cosines)))
            warn(
                f"Components {first + 1} and {second + 1} largely cancel each other (cosine "
                f"{cosines.min():.2f}): the model is degenerate, and they mean nothing apart. Fit "
                "fewer components, make them non-negative, or use Tucker.",
                KarhunenWarning,
            )
        return {"weights_": middle, "core_consistency_": ranks.core_consistency(parts, residual)}

    def _basis(self) -> tuple[Array, Array]:
        return outer_rows([each.astype(float) for each in self.factors_[1:]]), self.weights_

    def _describe(self, study: Study) -> Description:
        methods = (
            "The model (Harshman 1970) was fitted by alternating least squares with TensorLy, and "
            "checked by its core consistency (Bro and Kiers 2003)."
        )
        title = "Parallel factor analysis (PARAFAC)"
        description = self._shared_description(title, methods, study.data)
        tables = description.tables
        tables["components"] = tables["components"].assign(weight=self.weights_)
        description.statistics["core_consistency"] = consistency = self.core_consistency_
        if self.n_components_ > 1:
            verdict = "there are too many components, or the data does not follow this model"
            if consistency >= 0.9:
                verdict = "the components hardly interact, as the model assumes"
            elif consistency >= 0.5:
                verdict = "the model is only roughly right"
            figure = f"{consistency:.0%}" if consistency >= 0 else "below zero"
            description.findings.append(f"Core consistency is {figure}: {verdict}.")
        if self._trials is not None:
            counts = pd.RangeIndex(1, len(self._trials) + 1, name="components")
            trials = pd.DataFrame(self._trials[:, :2], counts, ["explained", "core_consistency"])
            tables["parafac_trials"] = trials.assign(above_noise=self._trials[:, 2] > 0)
            reason = (
                f"The number of components, {self.n_components_}, is the largest that stood above "
                f"the noise with a core consistency of {ranks.CONSISTENT:.0%} or more, among "
                f"{plural(len(counts), 'model')} tried."
            )
            if not self._trials[0, 2]:
                reason = "No component stood clearly above the noise, and one was kept regardless."
            description.notes.append(reason)
            description.methods += f" {reason}"
        return description
