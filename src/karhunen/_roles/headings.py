"""The words in a column's heading, and what they usually mean."""

import re
from collections.abc import Hashable

IDENTIFIERS = set(
    "id ids identifier uid uuid key barcode seqn rowid caseid userid sampleid".split()
)
NUMBERS = set("no nr num number code index idx # n°".split())
UNITS = set(
    "sample specimen subject subj participant respondent patient person individual case record row "
    "obs observation entry serial animal mouse student household item site station plot quadrat "
    "transect plate well batch lot replicate replication rep block run trial session wave visit "
    "lane cage tank chip slide assessor panelist judge rater operator injection".split()
)
_SHORTENED = set("p s u pt hh fam resp cust user usubj".split())
CLASSES = set(
    "class classe klasse clase group grp gruppe groupe grupo type category cluster label target "
    "species cultivar variety breed strain genotype treatment trt condition cohort arm diagnosis "
    "outcome sex gender race ethnicity region country origin location channel season zip zipcode "
    "postcode".split()
)
BACKGROUND = set("age alter edad education educ income birth born yob tenure weight wt".split())
COUNTING = {"per", "of", "n", "no", "num", "mean", "in"}
RATED = {"condition", "location", "outcome", "species"}
"""As often rated or counted as coded."""
_LONGEST_HEADING = 3


def words_of(name: Hashable) -> list[str]:
    """Split a heading at its marks and capitals, without any key such as "(1=male)".

    A sentence is a question, whatever its last word, and has none.
    """
    text = re.sub(r"(?<=\S)\s*[(\[].*[=:].*", "", name) if isinstance(name, str) else ""
    words = re.findall(r"#|n°|[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    if len(words) == 1 and words[0].endswith("id") and words[0][:-2] in UNITS | _SHORTENED:
        return [words[0][:-2], "id"]
    return words if len(words) <= _LONGEST_HEADING + ("unnamed" in words) else []


def names_units(name: Hashable) -> bool:
    """Whether a heading is that of identifiers, or of the units of a design."""
    return not (IDENTIFIERS | UNITS).isdisjoint(words_of(name))
