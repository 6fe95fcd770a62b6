"""Turning axes so that they rise with a column of the user's choice."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from karhunen._messages import parameter, plural, quoted
from karhunen._models.base import parameters as check
from karhunen._sources.arrays import Array
from karhunen._sources.device import device_of, on_host
from karhunen._tables.names import positions
from karhunen.errors import ParameterError

_AXIS = re.compile(r"(?:[PR]C)?\s*([1-9]\d*)", re.IGNORECASE)
_UNRELATED = 1e-6


def orient_axes(
    attributes: dict[str, Any],
    orient: Any,
    columns: Sequence[Hashable],
    others: Mapping[Hashable, Callable[[], Array]],
) -> dict[str, Any]:
    """Return a PCA's attributes that change when its axes are turned as `orient` asks.

    `others` gives, for each supplementary column, its correlations with the axes as they are.
    """
    if not isinstance(orient, Mapping):
        raise check.invalid("orient", orient, 'a column for each axis, as in {"PC1": "income"}')
    loadings = on_host(attributes["loadings_"])
    if loadings.dtype.kind == "c":
        raise ParameterError("Complex axes have no direction to rise in. Leave orient as None.")
    k, names = loadings.shape[1], [*columns, *others]
    between = on_host(attributes.get("factor_correlation_", np.eye(k)))
    spread = attributes["_decomposition"].spread * attributes["_decomposition"].gain
    signs = np.ones(k, loadings.dtype)
    for axis, name in orient.items():
        if not (number := _AXIS.fullmatch(str(axis))) or (j := int(number[1]) - 1) >= k:
            raise ParameterError(
                f"{parameter('orient')} names the axis {quoted(axis)}, and the model has "
                f"{plural(k, 'component')}. Name one as PC1, or keep more."
            )
        if (place := positions([name], names, "column of numbers")[0]) < len(columns):
            tie = loadings[place] @ between[:, j] / spread[place] if spread[place] else 0.0
        else:
            tie = others[names[place]]()[j]
        if not abs(tie) > _UNRELATED:
            raise ParameterError(
                f"{quoted(name)} is unrelated to PC{j + 1}, and so gives it no direction. Choose "
                "another column."
            )
        signs[j] = np.sign(tie)
    factors = {
        "components_": signs[:, None],
        "loadings_": signs,
        "rotation_matrix_": signs,
        "factor_correlation_": np.outer(signs, signs),
    }
    put = device_of(attributes["loadings_"]).put
    return {name: attributes[name] * put(x) for name, x in factors.items() if name in attributes}
