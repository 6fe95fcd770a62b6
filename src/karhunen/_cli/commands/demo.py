"""A first analysis, of data that comes with the install."""

from pathlib import Path
from typing import Any

from karhunen._cli.commands.analysis import deliver
from karhunen._cli.flags import FigureFlags, OutputFlags
from karhunen._cli.inputs.single_table import Input
from karhunen._cli.terminal import tell

CREDIT = "UCI Wine (Forina and others; CC BY 4.0), as shipped with scikit-learn."


def wine_table() -> Any:
    from sklearn.datasets import load_wine

    wine = load_wine(as_frame=True)
    table = wine.data
    table.insert(0, "wine", [f"W{number:03}" for number in range(1, len(table) + 1)])
    table.insert(1, "cultivar", wine.target.map(dict(enumerate("ABC"))))
    return table


def demo(*, report: Path = Path("karhunen-demo.html"), force: bool = False) -> None:
    """Analyse the chemistry of 178 Italian wines, and write a report.

    Parameters
    ----------
    report
        Where the report goes.
    force
        Replace a page that is no report of karhunen's.
    """
    from karhunen._analysis.analyze import analyze
    from karhunen._cli.outputs import check_outputs

    check_outputs([report], [], force)
    tell("data", [CREDIT])
    output = OutputFlags(report=report, with_data=True)
    deliver(analyze(wine_table()), Input(), output, FigureFlags(), [])
