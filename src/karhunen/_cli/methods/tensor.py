"""The commands of the methods for arrays with more than two modes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from cyclopts import Parameter, Token

from karhunen._cli.flags import LayoutFlags
from karhunen._cli.methods.base import MethodFlags
from karhunen._files.reading.options import ReadOptions
from karhunen.errors import ParameterError


def _counts(_: Any, tokens: Sequence[Token]) -> Any:
    text = tokens[0].value.strip()
    parts = [part.strip() for part in text.lower().replace("x", ",").split(",")]
    if all(part.isdecimal() for part in parts):
        return tuple(map(int, parts)) if len(parts) > 1 else int(text)
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise ValueError("Give a number, one for each mode such as 3,2,2, or a share.") from None


def _modes(_: Any, tokens: Sequence[Token]) -> Any:
    parts = [part.strip() for part in tokens[0].value.split(",")]
    return tuple(int(part) if part.isdecimal() else part for part in parts)


Counts = Annotated[
    Any, Parameter(name=["--components", "-k"], converter=_counts, n_tokens=1, metavar="K")
]
Modes = Annotated[Any, Parameter(converter=_modes, n_tokens=1, metavar="MODES")]


@dataclass(frozen=True, kw_only=True)
class _TensorFlags(MethodFlags):
    """
    Parameters
    ----------
    array
        The array to analyse, in an .npz file. By default the one with the most modes.
    max_iter
        The most sweeps to make.
    """

    unlisted = ("layout", "roles", "reading")
    n_components: Counts = None
    array: str | None = None
    max_iter: int | None = None

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        from karhunen._files.tensors import read_tensor

        if layout.transpose or reading != ReadOptions():
            raise ParameterError(
                "--transpose and the flags for reading tables do not apply to an array. Save it "
                "with the samples along its first mode, and NaN for what is missing."
            )
        return read_tensor(file, self.array)

    def model(self, *dropped: str) -> Any:
        return super().model("array", *dropped)


@dataclass(frozen=True, kw_only=True)
class MPCAFlags(_TensorFlags):
    """Multilinear PCA of matrices or higher arrays, from a .npy or .npz file.

    Parameters
    ----------
    n_components
        What to keep of each mode of a sample: 3, or 3,2, or a share. By default 0.97.
    variant
        By default standard.
    """

    estimator = "MPCA"
    shown: ClassVar = {"modes": "Modes"}
    variant: Literal["standard", "uncorrelated", "nonnegative", "robust"] | None = None


@dataclass(frozen=True, kw_only=True)
class _DecompositionFlags(_TensorFlags):
    """
    Parameters
    ----------
    center
        Centre across these modes, by number or name. 0 is the samples.
    scale
        Scale within these modes, such as 1,2.
    nonnegative
        Allow no negative entry in the model.
    n_init
        How many starts to try.
    """

    center: Modes = None
    scale: Modes = None
    nonnegative: bool = False
    n_init: int | None = None


@dataclass(frozen=True, kw_only=True)
class TuckerFlags(_DecompositionFlags):
    """Tucker decomposition of an array, from a .npy or .npz file.

    Parameters
    ----------
    n_components
        The core's size: 3, or 3,2,2, or a share. By default, what stands above the noise.
    """

    estimator = "Tucker"
    shown: ClassVar = {"modes": "Modes", "core": "Largest entries of the core"}


@dataclass(frozen=True, kw_only=True)
class PARAFACFlags(_DecompositionFlags):
    """Parallel factor analysis (CP) of an array, from a .npy or .npz file.

    Parameters
    ----------
    n_components
        The number of components. By default, chosen by core consistency.
    """

    estimator = "PARAFAC"
    shown: ClassVar = {"parafac_trials": "Models tried", "modes": "Modes"}
