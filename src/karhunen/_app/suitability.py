"""Which methods suit the data, by what they declare that they take."""

from collections.abc import Collection

from karhunen._catalogue import COMMANDS
from karhunen._cli.inputs import INPUTS

_SPECIFIC = ("categories", "measurements", "counts", "mixed")
"""The order in which methods are offered. Categories are a trait only where they prevail."""


def suits(command: str, traits: Collection[str]) -> bool:
    """Whether data with these traits is of the kind that a method reads, with what it needs."""
    listed = COMMANDS[command]
    kinds = set(INPUTS[listed["reads"]].takes).intersection(traits)
    return bool(kinds) and (
        kinds != {"rows"} or (listed["cells"] in traits and listed["response"] in (None, *traits))
    )


def sorted_methods(traits: Collection[str]) -> tuple[list[str], list[str], list[str]]:
    """Return the common methods that suit the data, the others that do, and the rest."""

    def rank(command: str) -> tuple[object, ...]:
        listed = COMMANDS[command]
        cells = _SPECIFIC.index(listed["cells"]) if listed["cells"] in _SPECIFIC else len(_SPECIFIC)
        is_second_best = not set(INPUTS[listed["reads"]].takes[:1]) & set(traits)
        is_of_one_table = "table" not in traits or listed["response"] != "table"
        return (
            not listed["is_common"],
            is_of_one_table,
            cells,
            command != "pca",
            is_second_best,
            command,
        )

    traits = traits or ("rows", "measurements", "numbers", "labels")  # Nothing is known yet.
    ranked = sorted(COMMANDS, key=rank)
    suited = [command for command in ranked if suits(command, traits)]
    first = [x for x in suited if COMMANDS[x]["is_common"]] or suited or ["pca"]
    return (
        first,
        [x for x in suited if x not in first],
        [x for x in ranked if x not in suited + first],
    )
