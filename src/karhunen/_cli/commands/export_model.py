"""A saved model in a form that other programs can serve."""

from pathlib import Path

from karhunen._cli.terminal import tell


def export(model: Path, out: Path, /) -> None:
    """Write a linear model as ONNX or safetensors, to be served without karhunen.

    Parameters
    ----------
    model
        A file from --save.
    out
        An .onnx or .safetensors file.
    """
    import karhunen as kh
    from karhunen._cli.outputs import check_outputs

    check_outputs([out], [model])
    tell("wrote", [kh.export(kh.load(model), out)])
