"""What the user has chosen so far: files, a method and options, which spell a command."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from karhunen._app.form_fields import APPLY, METHOD, Field, fields_of, label_of
from karhunen._messages import quoted
from karhunen.errors import ParameterError

ROLE_FLAGS = ("exclude", "supplementary", "labels", "weights", "y", "numeric", "text", "columns")
_RIVALS = {"exclude", "supplementary", "labels", "weights", "y", "columns"}
"""A column can be named by only one of these."""


@dataclass(frozen=True)
class Setup:
    folder: Path | None = None
    names: tuple[str, ...] = ()
    """The files that the user has given, which lie in the folder."""
    file: str = ""
    model: str = ""
    """A saved model to apply to the file, in place of a method."""
    second: str = ""
    """A table about the same rows, which becomes the response of a method that needs one."""
    method: str = "pca"
    is_method_settled: bool = False
    values: Mapping[tuple[str, ...], tuple[str, ...]] = field(default_factory=dict)
    """Each option's, by the file, the command unless it holds for every method, and the flag."""

    @property
    def command(self) -> str:
        return APPLY if self.model else self.method

    @property
    def fields(self) -> dict[str, Field]:
        return fields_of(self.command)

    def _key(self, flag: str) -> tuple[str, ...]:
        if flag not in self.fields:
            raise ParameterError(f"This method has no option {quoted(label_of(flag))}.")
        is_shared = not self.model and self.fields[flag].group != METHOD
        return self.file, "" if is_shared else self.command, flag

    @property
    def options(self) -> dict[str, tuple[str, ...]]:
        """Those that hold for this command. A further file's need that file."""
        given = {flag: self.values.get(self._key(flag), ()) for flag in self.fields}
        return {x: given[x] for x, y in self.fields.items() if given[x] and given[y.reads or x]}

    @property
    def words(self) -> list[str]:
        """The command, without the name of the program."""
        words = [self.command, *filter(None, [self.model]), self.file]
        for flag, values in self.options.items():
            for value in values:
                if value in ("true", "false") and "true" in self.fields[flag].choices:
                    words.append(f"--{'no-' * (value == 'false')}{flag}")
                else:
                    words += [f"--{flag}={value}"] if value[0] == "-" else [f"--{flag}", value]
        return words

    def with_option(self, flag: str, values: Sequence[str]) -> Self:
        """Return the setup with these values for an option; with none, it has its default."""
        key, declared = self._key(flag), self.fields[flag]
        values = [x for x in values if x.strip() and x != declared.default]
        if declared.names == ("FILE",):
            self.check_given(values)
        kept = tuple(dict.fromkeys(values) if declared.is_list else values[-1:])
        setup = replace(self, values={**self.values, key: kept})
        for rival in _RIVALS & {*self.options} - {flag} if flag in _RIVALS else ():
            setup = setup._without(rival, values)
        return setup

    def adding(self, flag: str, values: Sequence[str]) -> Self:
        """Return the setup with these values for an option, after its others if it takes many."""
        return self.with_option(flag, [*self.options.get(flag, ()), *values])

    def _without(self, flag: str, values: Sequence[str]) -> Self:
        kept = tuple(x for x in self.options.get(flag, ()) if x not in values)
        return replace(self, values={**self.values, self._key(flag): kept})

    def with_role(self, column: str, flags: Sequence[str], active: Sequence[str]) -> Self:
        """Return the setup in which only these flags name a column. With none, its role is guessed.

        `active` are the columns now analysed, which a first use of "columns" must keep.
        """
        setup = self
        for flag in {*self.options} & {*ROLE_FLAGS} - {"columns"}:
            setup = setup._without(flag, [column])
        if "columns" in flags and "columns" not in self.options:
            setup = setup.with_option("columns", active)
        for flag in flags:
            setup = setup.adding(flag, [column])
        return setup

    def with_file(self, file: str) -> Self:
        """Return the setup for this data, with any options that a file of its name had before."""
        self.check_given([file])
        if file == self.file:
            return self
        return replace(self, file=file, second="", method="pca", is_method_settled=False)

    def with_method(self, method: str) -> Self:
        setup = replace(self, method=method, is_method_settled=True, model="")
        needs_response = "y" in setup.fields and "y" not in setup.options
        return setup.with_option("y", [self.second]) if needs_response else setup

    def check_given(self, files: Sequence[str]) -> None:
        for name in set(files) - set(self.names):
            raise ParameterError(f"{quoted(name)} is not among your files. Add it first.")
