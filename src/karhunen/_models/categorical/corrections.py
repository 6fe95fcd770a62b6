"""The eigenvalues of an MCA, less the inertia that coding each variable creates."""

import numpy as np
import pandas as pd

from karhunen._models.recoding.mixed import Mixed
from karhunen._sources.arrays import Array
from karhunen._tables.names import component_names
from karhunen.errors import ParameterError

CORRECTIONS = {"benzecri": "Benzécri's (1979) method", "greenacre": "Greenacre's (1993) method"}


def corrected(
    eigenvalues: Array, mixed: Mixed, is_active: Array, correction: str
) -> tuple[Array, float]:
    """Given the whole spectrum, return it corrected, and the total of which it is a share."""
    q, owners = len(mixed.variables), mixed.coding.owners
    if q < 2:
        raise ParameterError(
            "A correction needs two variables, and there is 1 feature(s). Leave correction as None."
        )
    excess = eigenvalues - 1 / q
    values = (q / (q - 1) * np.where(excess > 1e-12, excess, 0)) ** 2
    if correction == "benzecri":
        return values, float(values.sum())
    # The Burt matrix's inertia, less its diagonal blocks': (J - Q) / Q² if every level is active.
    left_out = 1 - np.bincount(owners, mixed.shares * is_active)
    diagonal = (is_active.sum() - q + np.sum(left_out**2)) / q**2
    return values, max(q / (q - 1) * float(np.sum(eigenvalues**2) - diagonal), float(values.sum()))


def correction_table(eigenvalues: Array, mixed: Mixed, is_active: Array) -> pd.DataFrame:
    """Return the axes that survive correction, with their shares by each method."""
    columns = {"uncorrected": eigenvalues}
    for name in CORRECTIONS:
        values, total = corrected(eigenvalues, mixed, is_active, name)
        columns |= {"eigenvalue": values, name: values / (total or 1)}
    return pd.DataFrame(columns, component_names(len(eigenvalues)))[values > 0]
