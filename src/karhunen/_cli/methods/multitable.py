"""The commands of the methods for two or more tables."""

from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from karhunen._cli.flags import Components, LayoutFlags, Switch
from karhunen._cli.methods.base import MethodFlags, ResponseFlags
from karhunen._files.atomic import expanded
from karhunen._files.reading.options import ReadOptions
from karhunen.errors import ParameterError

_CONSTRAINED = {
    "permutation_tests": "Permutation tests",
    "constraint_tests": "Each constraint, given the others",
    "constraint_coordinates": "Correlations of the constraints with the axes",
    "constraint_centroids": "Centres of the constraints' categories",
    "column_coordinates": "Scores of the columns",
}
_GROUPED = {
    "group_summary": "Groups",
    "rv": "RV coefficients",
    "group_contributions": "Contributions of the groups",
}


@dataclass(frozen=True, kw_only=True)
class _PairedFlags(ResponseFlags):
    """
    Parameters
    ----------
    n_components
        A number of axes, or a share of what the two tables have in common. By default, up to 5.
    n_permutations
        How many shuffles of the rows to test against: 999 by default, and 0 for no test.
    """

    n_components: Components = None
    n_permutations: int | None = None

    def parameters(self) -> dict[str, Any]:
        return {"n_components": "auto"} | super().parameters()


@dataclass(frozen=True, kw_only=True)
class CanonicalCAFlags(_PairedFlags):
    """Canonical correspondence analysis: explain a table of counts by constraints.

    Parameters
    ----------
    y
        The constraints: the names of columns, or a second file with the same rows.
    """

    estimator = "CanonicalCA"
    shown: ClassVar = {"eigenvalues": "Constrained inertia", **_CONSTRAINED}


@dataclass(frozen=True, kw_only=True)
class RDAFlags(_PairedFlags):
    """Redundancy analysis: explain a table of measurements by constraints.

    Parameters
    ----------
    y
        The constraints: the names of columns, or a second file with the same rows.
    scale
        Standardise the responses. vegan's rda does not.
    """

    estimator = "RDA"
    shown: ClassVar = {"eigenvalues": "Constrained variance", **_CONSTRAINED}
    scale: Switch = True


@dataclass(frozen=True, kw_only=True)
class CoinertiaFlags(_PairedFlags):
    """Co-inertia analysis: find what two tables about the same rows have in common.

    Parameters
    ----------
    y
        The second table: the names of columns, or a file with the same rows.
    scale_x
        Standardise the first table's columns.
    scale_y
        Standardise the second table's columns.
    """

    estimator = "Coinertia"
    shown: ClassVar = {
        "eigenvalues": "Co-inertia",
        "score_pairs": "Pairs of scores",
        "axes": "Axes of the first table",
        "y_axes": "Axes of the second table",
    }
    scale_x: Switch = True
    scale_y: Switch = True


def _tables_in(file: str, layout: LayoutFlags, reading: ReadOptions) -> dict[str, Any]:
    """Read each file of a folder or pattern as a table, named after it."""
    from karhunen._cli.tables import read
    from karhunen._files.reading.shards import find_paths

    paths = find_paths(file)
    names = [path.stem for path in paths]
    names = names if len(set(names)) == len(names) else list(map(str, paths))
    frames = (read(str(path), layout, reading) for path in paths)
    return dict(zip(names, frames, strict=True))


@dataclass(frozen=True, kw_only=True)
class _GroupedFlags(MethodFlags):
    """
    Parameters
    ----------
    n_components
        A number of components, or a share of the variance. By default, up to 5.
    group
        A group, as NAME=a,b,c or NAME=first:last or NAME=pattern*; repeat the flag for each.
        By default, each file of a folder or pattern, or else the first word of each name.
    scale
        Standardise the numeric columns.
    """

    n_components: Components = None
    group: tuple[str, ...] = ()
    scale: Switch = True

    def parameters(self) -> dict[str, Any]:
        return {"n_components": "auto"} | super().parameters()

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        if self.group:
            return super().read(file, layout, reading)
        tables = _tables_in(file, layout, reading)
        return tables if len(tables) > 1 else next(iter(tables.values()))

    def analyse(self, data: Any, roles: Any, read: Any) -> Any:
        from karhunen._analysis.analyze import analyze_with

        groups: dict[str, list[Hashable]] = {}
        for text in self.group:
            name, _, members = text.partition("=")
            if not (name.strip() and members.strip()):
                raise ParameterError(
                    f'--group "{text}" needs a name and columns, as in --group taste=acid,sweet.'
                )
            groups.setdefault(name.strip(), []).extend(_members(members, list(data.columns)))
        return analyze_with(data, self.model("group").set_params(groups=groups or None), roles)


def _members(text: str, columns: list[Hashable]) -> list[Hashable]:
    from fnmatch import fnmatchcase

    from karhunen._cli.tables import split_names
    from karhunen._tables.names import positions

    found: list[Hashable] = []
    for part in map(str, split_names([text], columns)):
        if part in columns:
            found.append(part)
        elif part.count(":") == 1:
            first, last = sorted(positions(map(str.strip, part.split(":")), columns, "column"))
            found += columns[first : last + 1]
        else:
            found += [name for name in columns if fnmatchcase(str(name), part)] or [part]
    return found


@dataclass(frozen=True, kw_only=True)
class MFAFlags(_GroupedFlags):
    """Multiple factor analysis: a PCA of groups of columns, in which no group dominates."""

    estimator = "MFA"
    shown: ClassVar = _GROUPED


@dataclass(frozen=True, kw_only=True)
class STATISFlags(_GroupedFlags):
    """STATIS: the compromise of several tables, weighted by their agreement."""

    estimator = "STATIS"
    shown: ClassVar = _GROUPED


@dataclass(frozen=True, kw_only=True)
class DISTATISFlags(MethodFlags):
    """DISTATIS: one map from distance matrices, in a folder, a pattern or a NumPy file.

    Parameters
    ----------
    n_components
        A number of components, or a share of the variance. By default, up to 5.
    scale
        Give every matrix the same size, so that its unit does not matter.
    squared
        The cells are squared distances already.
    """

    estimator = "DISTATIS"
    shown: ClassVar = {
        "group_summary": "Weights of the tables",
        "rv": "RV coefficients",
        "row_coordinates": "The compromise",
    }
    n_components: Components = None
    scale: Switch = True
    squared: bool = False

    def parameters(self) -> dict[str, Any]:
        return {"n_components": "auto"} | super().parameters()

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        from karhunen._files.arrays import read_arrays

        if Path(file).suffix.lower() not in (".npy", ".npz") or not expanded(file).is_file():
            return _tables_in(file, layout, reading)
        arrays = read_arrays(file)
        return arrays if len(arrays) > 1 else next(iter(arrays.values()))
