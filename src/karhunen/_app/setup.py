"""What the user has chosen so far: files, a method and options, which spell a command."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from karhunen._app.form_fields import APPLY, Field, fields_of, label_of
from karhunen._catalogue import COMMANDS
from karhunen._messages import quoted
from karhunen.errors import ParameterError

_RIVALS = {"exclude", "supplementary", "labels", "weights", "y", "include", "columns"}
"""A column can be named by only one of these."""
ROLE_FLAGS = (_RIVALS - {"columns"}) | {"numeric", "text"}
METHOD_FLAG, SECOND = "method of analysis", "second table"
"""They stand for a flag in a change, though they are none."""
Changes = Iterable[tuple[str, Sequence[str]]]


@dataclass(frozen=True)
class Setup:
    folder: Path | None = None
    names: tuple[str, ...] = ()
    """The files that the user has given, which lie in the folder."""
    file: str = ""
    model: str = ""
    """A saved model to apply to the file, in place of a method."""
    second: str = ""
    """A table about the same rows, which is the response of any method that needs one."""
    method: str = "pca"
    is_method_settled: bool = False
    values: Mapping[tuple[str, str], tuple[str, ...]] = field(default_factory=dict)
    """Each option's, by the command unless it holds for every method, and the flag."""
    shelved: Mapping[str, Self] = field(default_factory=dict, compare=False)
    """What was last chosen for each of the other files."""

    @property
    def command(self) -> str:
        return APPLY if self.model else self.method

    @property
    def fields(self) -> dict[str, Field]:
        return fields_of(self.command)

    def _key(self, flag: str) -> tuple[str, str]:
        is_own = self.model or (flag in self.fields and self.fields[flag].is_own)
        return self.command if is_own else "", flag

    def _values_of(self, flag: str) -> tuple[str, ...]:
        return self.values.get(self._key(flag), ())

    def _with_values(self, flag: str, values: Iterable[str]) -> Self:
        return replace(self, values={**self.values, self._key(flag): tuple(dict.fromkeys(values))})

    def _without(self, flag: str, values: Sequence[str]) -> Self:
        return self._with_values(flag, (x for x in self._values_of(flag) if x not in values))

    @property
    def options(self) -> dict[str, tuple[str, ...]]:
        """Those that hold for this command. A further file's need that file."""
        given = {x: self._values_of(x)[0 if y.is_list else -1 :] for x, y in self.fields.items()}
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
        if flag == METHOD_FLAG:
            return self.with_method(values[-1])
        if flag == SECOND:
            self._check_given(values)
            setup = self._with_values("y", values) if values else self._without("y", [self.second])
            return replace(setup, second="".join(values[-1:]))
        if not (declared := self.fields.get(flag)):
            raise ParameterError(f"This method has no option {quoted(label_of(flag))}.")
        values = [x for x in values if x.strip()][0 if declared.is_list else -1 :]
        if declared.names == ("FILE",):
            self._check_given(values)
        setup = self._with_values(flag, (x for x in values if x != declared.default))
        for rival in _RIVALS - {flag} if flag in _RIVALS else ():
            setup = setup._without(rival, values)
        return setup

    def adding(self, changes: Changes) -> Self:
        """Return the setup with these values, after any that an option already has of many."""
        setup = self
        for flag, values in changes:
            setup = setup.with_option(flag, [*setup._values_of(flag), *values])
        return setup

    def with_role(self, column: str, flags: Sequence[str]) -> Self:
        """Return the setup in which only these flags name a column. With none, it is guessed."""
        setup = self
        for flag in ROLE_FLAGS:
            setup = setup._without(flag, [column])
        return setup.adding((flag, [column]) for flag in flags)

    def with_method(self, method: str) -> Self:
        if method not in COMMANDS:
            raise ParameterError(f"There is no method {quoted(method)}.")
        return replace(self, method=method, is_method_settled=True, model="")

    def with_file(self, file: str) -> Self:
        """Return the setup for this data, as it last was for a file of that name."""
        self._check_given([file])
        earlier = self if file == self.file else self.shelved.get(file, type(self)(file=file))
        return replace(self.with_choices_of(earlier), model=self.model)

    def with_choices_of(self, other: Self) -> Self:
        """Return another setup, but with the present files."""
        shelved = {**self.shelved, self.file: replace(self, shelved={})}
        return replace(other, folder=self.folder, names=self.names, shelved=shelved)

    def _check_given(self, files: Sequence[str]) -> None:
        for name in set(files) - set(self.names):
            raise ParameterError(f"{quoted(name)} is not among your files. Add it first.")
