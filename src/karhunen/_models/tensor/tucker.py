"""Tucker's decomposition."""

from functools import partial

import numpy as np
import pandas as pd

from karhunen._messages import percent
from karhunen._models.base import parameters as check
from karhunen._models.base.method import Command
from karhunen._models.tensor.algebra import ranks
from karhunen._models.tensor.algebra.descent import Parts
from karhunen._models.tensor.algebra.forms import Cored, Form
from karhunen._models.tensor.algebra.modes import unit_columns
from karhunen._models.tensor.algebra.search import Effort, Target
from karhunen._models.tensor.factorisation import FLAGS, Factorisation, State
from karhunen._models.tensor.labelled_modes import mode_counts
from karhunen._results.captions import Caption
from karhunen._results.description import Description
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array
from karhunen._stored import stored
from karhunen._tables.names import component_names
from karhunen._tables.tensors import Tensor, dimensions

_LISTED = 1000


@stored("Tucker")
class Tucker(Factorisation):
    """An array as a small core times a factor for each mode.

    It needs the extra `tensor`.

    Parameters
    ----------
    n_components : int, tuple, float or None
        The core's size: 3, or 3,2,2, or a share. By default, what stands above the noise.
        The share is of each mode's sum of squares, and the default is at most 10 a mode.
    nonnegative : bool
        Keep the core and the factors from going below zero. Otherwise factors are orthonormal.
    center, scale, n_init, tol, max_iter, random_state
        As in `PARAFAC`.

    Attributes
    ----------
    factors_ : list of arrays
        One for each mode, with columns of unit length, the most important first.
    core_ : array
    explained_variance_, explained_variance_ratio_ : arrays
        What each component of mode 0 explains, so the shares sum to the model's.
    n_components_ : int
        Those of mode 0, which give the samples' scores.
    n_iter_ : int

    Notes
    -----
    Data, blanks and starts are as in `PARAFAC`. Each factor's largest entry is positive, and the
    core takes what sign is left. An unconstrained core is turned so that its slices are orthogonal
    in every mode. Non-negative factors are seldom unique, and converge slowly.

    Examples
    --------
    >>> import numpy as np, karhunen as kh
    >>> X = np.arange(60.0).reshape(3, 4, 5)
    >>> model = kh.Tucker(2).fit(X)
    >>> model.core_.shape, np.allclose(model.reconstruct(), X)
    ((2, 2, 2), True)
    """

    _method = Factorisation._method.extended(
        command=Command(
            "tucker",
            question="What are the main patterns in each mode of an array?",
            is_common=True,
            flags=FLAGS,
            prints={"modes": "Modes", "core": "Largest entries of the core"},
            reads="tensor",
        ),
        captions={
            "core": Caption(
                "Largest entries of the core",
                "Each joins one component of every mode.",
                is_main=True,
                axis_cells="mode_",
            )
        },
    )
    core_: Array

    def _nonnegative_modes(self, tensor: Tensor) -> tuple[int, ...]:
        check.flag("nonnegative", self.nonnegative)
        return super()._nonnegative_modes(tensor)

    def _choose_form(self, tensor: Tensor, target: Target, effort: Effort) -> tuple[Form, State]:
        wanted, modes = self.n_components, range(tensor.values.ndim)
        if wanted is None:
            counts = ranks.core_size(target, ranks.ranks_above_noise, effort)
        else:
            by_share = partial(ranks.ranks_for_share, among=modes, share=wanted)
            counts = mode_counts(wanted, tensor, modes) or ranks.core_size(target, by_share, effort)
        usable = ranks.usable(counts)
        if np.ndim(wanted) and list(usable) != counts:
            expected = f"{usable}, as no mode can use more than the product of the others"
            raise check.invalid("n_components", wanted, expected)
        return Cored(usable, self._nonnegative_modes(tensor)), {}

    def _fitted_attributes(self, parts: Parts, residual: Array, middle: Array) -> State:
        return {"core_": middle}

    def _basis(self) -> tuple[Array, Array]:
        size = float(np.abs(self.core_).max())
        parts = [each.astype(float) for each in (self.core_, *self.factors_)]
        columns, lengths = unit_columns(Cored.basis([parts[0] / size, *parts[1:]]).T)
        # A slice that is mere rounding has no direction for new samples to be placed on.
        return columns.T * (lengths > 1e-12)[:, None], lengths * size

    def _describe(self, study: Study) -> Description:
        core, tensor = self.core_.astype(float), study.data
        algorithm = "alternating least squares" if self._nonnegative else "orthogonal iteration"
        size = dimensions(core.shape)
        methods = f"A core of {size} (Tucker 1966) was fitted by {algorithm} with TensorLy."
        description = self._shared_description("Tucker decomposition", methods, tensor)
        largest = np.argsort(-np.abs(core), axis=None, kind="stable")[:_LISTED]
        places = np.unravel_index(largest, core.shape)
        table = pd.DataFrame(index=pd.RangeIndex(1, len(largest) + 1))
        for mode, count in enumerate(core.shape):
            table[f"mode_{mode}"] = np.array(component_names(count))[places[mode]]
        table["entry"] = core[places]
        description.findings.append(f"The core is {size}.")
        if not self._nonnegative:  # Only orthogonal factors split the variance among the entries.
            squares = (core / np.abs(core).max()) ** 2
            explained = description.statistics["explained_variance_ratio"]
            table["proportion"] = squares[places] / squares.sum() * explained
            table["cumulative"] = table["proportion"].cumsum()
            parts = (f"component {at[0] + 1} of {tensor.name(j)}" for j, at in enumerate(places))
            description.findings[-1] += (
                f" Its largest entry joins {', '.join(parts)}, and holds "
                f"{percent(table['proportion'].iloc[0])} of the {description.measure}."
            )
        description.tables["core"] = table
        notes = description.notes
        notes.append("The eigenvalues and the rows' scores belong to the samples' mode.")
        if self.n_components is None:
            notes.append(
                f"Each mode keeps the components that stand above the noise, up to {ranks.MOST}."
            )
        return description
