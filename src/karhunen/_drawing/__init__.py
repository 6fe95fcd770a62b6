"""What figures are drawn with: the canvas, labels, colours and points."""
