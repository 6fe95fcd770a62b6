"""Several tables about the same rows: groups of columns, or matrices of distances."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from karhunen._cli.flags import LayoutFlags
from karhunen._cli.inputs.arrays import is_arrays
from karhunen._cli.inputs.tables import Input
from karhunen._files.atomic import expanded
from karhunen._files.reading.options import ReadOptions
from karhunen.errors import ParameterError


def _tables_in(file: str, layout: LayoutFlags, reading: ReadOptions) -> dict[str, Any]:
    """Read each file of a folder or pattern as a table, named after it."""
    from karhunen._cli.tables import read
    from karhunen._files.reading.shards import below_common_folder, find_paths

    paths = find_paths(file)
    names = [path.stem for path in paths]
    names = names if len(set(names)) == len(names) else below_common_folder(paths)
    frames = (read(str(path), layout, reading) for path in paths)
    return dict(zip(names, frames, strict=True))


@dataclass(frozen=True, kw_only=True)
class Groups(Input):
    """
    Parameters
    ----------
    group
        A group, as NAME=a,b,c or NAME=first:last or NAME=pattern*; repeat the flag for each.
        By default, each file of a folder or pattern, or else the first word of each name.
    """

    group: tuple[str, ...] = ()

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        if self.group:
            return super().read(file, layout, reading)
        tables = _tables_in(file, layout, reading)
        return tables if len(tables) > 1 else next(iter(tables.values()))

    def complete(self, model: Any, data: Any, roles: Any, layout: LayoutFlags) -> Any:
        from karhunen._tables.selection import selected, split_names

        groups: dict[str, list[Hashable]] = {}
        for text in self.group:
            name, _, members = text.partition("=")
            if not (name.strip() and members.strip()):
                raise ParameterError(
                    f'--group "{text}" needs a name and columns, as in --group taste=acid,sweet.'
                )
            own = selected(split_names([members], data.columns), list(data.columns))
            groups.setdefault(name.strip(), []).extend(own)
        model.groups = groups or None
        return roles


class Distances(Input):
    file_help = "A matrix; or several, in a folder, a pattern or a NumPy file."

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        from karhunen._files.arrays import read_arrays

        if not (is_arrays(file) and expanded(file).is_file()):
            return _tables_in(file, layout, reading)
        arrays = read_arrays(file)
        return arrays if len(arrays) > 1 else next(iter(arrays.values()))
