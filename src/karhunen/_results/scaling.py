"""How the columns were scaled, in words."""


def scaled(scale: object) -> str:
    """Return what was done to each column: "standardised", say."""
    return "Pareto-scaled" if scale == "pareto" else "standardised" if scale else "centred"


def and_scaled(scale: object) -> str:
    """Return what follows "centred" in a Methods paragraph."""
    if scale == "pareto":
        return " and divided by the roots of their standard deviations (Pareto scaling)"
    if scale == "binomial":
        return " and divided by √(2f(1 - f)), where f is the frequency of the allele"
    return " and scaled to unit variance" if scale else ""


def scaling_note(scale: object, noun: str = "column") -> str:
    if scale == "pareto":
        return f"Each {noun} was Pareto-scaled, so those that vary most weigh somewhat more."
    if scale == "binomial":
        return f"Each {noun} was scaled by the frequency of its allele."
    if scale:
        return f"Each {noun} was standardised, so that its unit does not matter."
    return f"{noun.capitalize()}s were not standardised, so those that vary most weigh most."
