"""The kinds of input that a method's command can read. Each adds its own flags to the method's."""

from karhunen._cli.inputs import arrays, groups, recordings, tables

INPUTS: dict[str, type[tables.Input]] = {
    "table": tables.Input,
    "table_or_matrix": tables.TableOrMatrix,
    "resampled": tables.Resampled,
    "checked": tables.Checked,
    "response": tables.Response,
    "classes": tables.Replicated,
    "calibration": tables.Calibration,
    "mixed": tables.MixedColumns,
    "kernel": tables.TableOrKernel,
    "groups": groups.Groups,
    "distances": groups.Distances,
    "points": arrays.Points,
    "tensor": arrays.Tensor,
    "field": arrays.Field,
    "stimulus": recordings.Stimulus,
    "waveforms": recordings.Waveforms,
}
