"""What karhunen raises and warns. A message names the cause, the place and the remedy."""

__all__ = [
    "AccuracyWarning",
    "DataError",
    "FileError",
    "KarhunenError",
    "KarhunenWarning",
    "LimitError",
    "MissingExtraError",
    "ParameterError",
]


class KarhunenError(Exception):
    """Base of every error that the user can put right."""


class DataError(KarhunenError, ValueError):
    """The data cannot be analysed as it is."""


class FileError(DataError):
    """A file is missing, damaged or ambiguous, or cannot be written."""


class ParameterError(KarhunenError, ValueError):
    """An argument is invalid, or does not suit the data."""


class LimitError(KarhunenError, MemoryError):
    """The job needs more memory than there is, or passes a stated limit."""


class MissingExtraError(KarhunenError, ImportError):
    """An optional dependency is not installed."""


class KarhunenWarning(UserWarning):
    """Base of every warning."""


class AccuracyWarning(KarhunenWarning):
    """An answer missed its tolerance; the message gives the error reached."""
