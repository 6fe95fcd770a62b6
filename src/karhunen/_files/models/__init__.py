"""Model files: arrays in an .npz archive, described by a JSON manifest."""
