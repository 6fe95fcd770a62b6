"""The colours, markers and sizes that all figures share."""

PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#6B5B1E")
"""Six of Okabe and Ito's colours for colour-blind readers, then two that differ by being dark."""
MARKERS = ("o", "^", "s", "D", "v", "P", "X")
"""One fewer than the colours, so that a colour that comes round again has another marker."""

MAIN, ALARM, SUPPLEMENTARY = PALETTE[0], PALETTE[5], "#882255"
INK, MUTED, FAINT, GRID = "#22262B", "#5F6670", "#B4BAC2", "#ECEEF1"
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"

TEXT, SMALL, TINY = 10.0, 8.5, 7.5
"""Sizes of type, in points."""
LETTER_WIDTH = 0.56
"""Of prose, as a share of the type size."""
MAP, CHART = (7.2, 6.0), (7.2, 4.4)
"""Sizes of figures, in inches."""
