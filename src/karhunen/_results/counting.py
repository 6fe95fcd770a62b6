"""How the number of components was chosen, for the Methods paragraph."""

from karhunen._linalg.fitted.parallel_analysis import CITATION


def count_sentence(recommended: int, kept: int, noun: str = "components") -> str:
    if kept == recommended:
        return f"The number of {noun} was chosen by {CITATION}."
    why = "the most that the columns can identify"
    if kept > recommended:
        why = "the minimum for a map" if kept > 1 else "the minimum for a model"
    return f"The number of {noun}, {kept}, is {why}; {CITATION} recommended {recommended}."
