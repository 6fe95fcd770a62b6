"""Whether new numbers are in the unit of a fit, however each is spelt."""

import re
from collections import Counter

from karhunen._messages import quoted
from karhunen.errors import DataError

_SYMBOLS = {
    "K": "kelvin degk degreek degreekelvin degkelvin",
    "°C": "c °c ℃ celsius degc degreec degreecelsius degcelsius",
    "°F": "°f fahrenheit degf degreef degreefahrenheit",
    "m": "meter metre",
    "mm": "millimeter millimetre",
    "cm": "centimeter centimetre",
    "km": "kilometer kilometre",
    "kg": "kilogram",
    "s": "sec second",
    "h": "hr hour",
    "d": "day",
    "W": "watt",
    "Pa": "pascal pa",
    "hPa": "hectopascal hpa mb mbar millibar",
    "%": "percent",
    "psu": "psu",
}
_SYMBOL_OF = {word: symbol for symbol, words in _SYMBOLS.items() for word in words.split()}
_FACTOR = re.compile(
    r"(/?)\s*(?:([^\s\d/*.^+-]+)(?:\^|\*\*)?([+-]?\d+)?|(\d+(?:\.\d+)?(?:e[+-]?\d+)?))"
)
_NO_UNIT = ("none", "dimensionless", "unitless")


def _factors(unit: str) -> dict[str | float, int]:
    """Return the power of each symbol, as UDUNITS reads "kg m-2 s-1", "kg/m^2/s" and the like."""
    text = re.sub(r"(?i)\b(deg|degree)s?[ _]+", r"\1", unit.strip()).replace(" per ", "/")
    powers = Counter[str | float]()
    for slash, word, power, number in _FACTOR.findall(text):
        plain = word.lower() if len(word) < 4 else word.lower().removesuffix("s")
        symbol = _SYMBOL_OF.get(word.lower(), _SYMBOL_OF.get(plain, word)) or float(number)
        if symbol != 1 and word.lower() not in _NO_UNIT:
            powers[symbol] += int(power or 1) * (-1 if slash else 1)
    return {symbol: power for symbol, power in powers.items() if power}


def check_same_unit(what: str, given: object, fitted: object) -> None:
    """Refuse numbers in another unit. Converting would be a guess, as anomalies have no offset."""
    if given and fitted and _factors(str(given)) != _factors(str(fitted)):
        raise DataError(
            f"{what} is in {quoted(given)}, and the model was fitted in {quoted(fitted)}. Convert "
            f"it, and give its unit as {quoted(fitted)}; after converting a frame, clear its attrs."
        )
