"""Each method's command, as a dataclass of flags whose docstring is its help."""

from karhunen._cli.methods import linear
from karhunen._cli.methods.base import MethodFlags

METHODS: dict[str, type[MethodFlags]] = {
    "pca": linear.PCAFlags,
    "monitor": linear.MonitorFlags,
    "pcr": linear.PCRFlags,
}
