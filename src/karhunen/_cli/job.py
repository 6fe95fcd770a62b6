"""What a method's command was asked to do: its file and flags, and the steps to a result."""

from contextlib import nullcontext
from dataclasses import dataclass, field, fields, replace
from typing import Any

from karhunen._catalogue import COMMANDS, ESTIMATORS, located
from karhunen._cli.flags import FigureFlags, LayoutFlags, OutputFlags, RoleFlags
from karhunen._cli.inputs import INPUTS
from karhunen._cli.inputs.single_table import Input
from karhunen._files.reading.options import ReadOptions


@dataclass(frozen=True)
class Job:
    command: str
    file: str
    method: Input
    layout: LayoutFlags = field(default_factory=LayoutFlags)
    roles: RoleFlags = field(default_factory=RoleFlags)
    output: OutputFlags = field(default_factory=OutputFlags)
    figures: FigureFlags = field(default_factory=FigureFlags)
    reading: ReadOptions = field(default_factory=ReadOptions)

    @property
    def inputs(self) -> list[str]:
        """Every file that is read."""
        return [self.file, *self.method.further_files(), *filter(None, [self.roles.samples])]

    @property
    def input_flags(self) -> dict[str, Any]:
        """The flags that come with the kind of input, such as --y, and not with the estimator."""
        kind = INPUTS[COMMANDS[self.command]["reads"]]
        return {each.name: getattr(self.method, each.name) for each in fields(kind)}

    def read(self) -> tuple[Any, Any]:
        """Return the data, and any sample sheet."""
        from karhunen._cli.loading import read_samples

        samples, reading = read_samples(
            self.roles.samples, self.roles.samples_reading, self.layout, self.reading
        )
        return self.method.read(self.file, self.layout, reading), samples

    def prepare(self, data: Any, samples: Any) -> tuple[Any, Any]:
        """Return the estimator and the roles that the flags ask for, reading any further file."""
        from karhunen._cli.loading import roles_of

        listed, parameters = COMMANDS[self.command], {}
        for name, flag in listed["flags"].items():
            given = getattr(self.method, name)
            value = flag["default"] if given is None else given
            parameters[name] = flag["words"].get(value, value) if "words" in flag else value
        model = located(ESTIMATORS[listed["estimator"]])(**parameters)
        roles = replace(roles_of(data, self.layout, self.roles), samples=samples)
        return model, self.method.complete(model, data, roles, self.layout)

    def analyse(self, data: Any, model: Any, roles: Any, progress: Any = None) -> Any:
        """Return the `Result`. Passes over a file are counted by `progress`, or on a terminal."""
        from karhunen._cli.progress import watched
        from karhunen._sources.stream import StreamSource

        with watched(progress) if isinstance(data, StreamSource) else nullcontext() as watch:
            return self.method.analyse(watch.over(data, "Reading") if watch else data, model, roles)
