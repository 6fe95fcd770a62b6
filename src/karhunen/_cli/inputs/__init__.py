"""The kinds of input that a method's command can read. Each adds its own flags to the method's."""

from karhunen._cli.inputs import beyond_tables, single_table

INPUTS: dict[str, type[single_table.Input]] = {
    "table": single_table.Input,
    "table_or_matrix": single_table.TableOrMatrix,
    "conditioned": single_table.WithConditions,
    "resampled": single_table.Resampled,
    "checked": single_table.WithRowsToCheck,
    "response": single_table.Response,
    "classes": single_table.Replicated,
    "calibration": single_table.Calibration,
    "mixed": single_table.MixedColumns,
    "kernel": single_table.TableOrKernel,
    "groups": beyond_tables.Groups,
    "distances": beyond_tables.Distances,
    "points": beyond_tables.Points,
    "tensor": beyond_tables.Tensor,
    "field": beyond_tables.Field,
    "stimulus": beyond_tables.Stimulus,
    "waveforms": beyond_tables.Waveforms,
}
