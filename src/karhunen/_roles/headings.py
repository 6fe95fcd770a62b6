"""The words in a column's heading, and what they usually mean."""

import re
import unicodedata
from collections.abc import Hashable

IDENTIFIERS = set(
    "id ids identifier uid uuid key barcode seqn rowid caseid userid sampleid".split()
)
NUMBERS = set("no nr num number code index idx # n°".split())
UNITS = set(
    "sample specimen subject subj participant respondent patient person individual case record row "
    "donor volunteer district obs observation entry serial animal mouse student household item "
    "site station plot quadrat transect plate well batch lot replicate replication rep block run "
    "trial session wave visit "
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
_SUBJECTS = set(
    "sample specimen subject subj participant respondent patient person individual case animal "
    "mouse rat donor volunteer student pupil child household pt hh resp cust user usubj".split()
)
_KOREAN = {
    "학번": "student id",
    "사번|군번|아이디|식별자|순번|연번|번호|코드": "id",
    "시료|샘플|표본|검체": "sample",
    "환자": "patient",
    "응답자|참가자|참여자|대상자|피험자|학생": "respondent",
    "개체": "individual",
    "반복": "replicate",
    "배치": "batch",
    "성별": "sex",
    "학년|학급|반|등급|분류": "class",
    "집단|그룹": "group",
    "구분|유형|종류": "type",
    "처리|처리구": "treatment",
    "품종": "variety",
    "지역|시도": "region",
    "계절": "season",
    "나이|연령": "age",
    "학력": "education",
    "소득": "income",
    "빈도|도수|건수": "count",
    "비고|메모": "remarks",
    "생일|생년월일|출생일": "birth",
}
_ENGLISH = {
    word: english.split() for words, english in _KOREAN.items() for word in words.split("|")
}
_ENDING = re.compile("(?<=[가-힣])(번호|코드|아이디|구분|유형|종류|집단|그룹|id)$")
"""Korean writes a compound without a space, and its last word says what it is."""
REMARKS = set("comment comments remark remarks note notes memo".split())
BIRTH = set("birth birthday birthdate born dob".split())
_BATCHES = set("batch plate run lane chip lot slide session wave visit operator".split())


def spaced_words(heading: str) -> str:
    """Return a heading with camelCase split, and with spread-out Hangul syllables closed up."""
    if not heading.isascii():
        heading = unicodedata.normalize("NFC", heading).strip()
        if re.fullmatch("[가-힣]( +[가-힣])+", heading):
            heading = "".join(heading.split())
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)


def words_of(name: Hashable) -> list[str]:
    """Split a heading at its marks and capitals, without any key such as "(1=male)".

    A sentence is a question, whatever its last word, and has none.
    """
    text = re.sub(r"(?<=\S)\s*[(\[].*([=:]|[가-힣]\d).*", "", name) if isinstance(name, str) else ""
    text = spaced_words(text).lower()
    words = re.findall(r"#|n°|[^\W_]+", text)
    if not text.isascii():
        parts = (part for word in words for part in _ENDING.split(word) if part)
        words = [english for part in parts for english in _ENGLISH.get(part, [part])]
    if len(words) == 1 and words[0].endswith("id") and words[0][:-2] in UNITS | _SHORTENED:
        return [words[0][:-2], "id"]
    return words if len(words) <= _LONGEST_HEADING + ("unnamed" in words) else []


def names_units(name: Hashable) -> bool:
    """Whether a heading is that of identifiers, or of the units of a design."""
    return not (IDENTIFIERS | UNITS).isdisjoint(words_of(name))


def names_subjects(name: Hashable) -> bool:
    """Whether a heading is such as "id", "patient" or "Sample No.", but not "batch_id"."""
    words = [word for word in words_of(name) if word not in IDENTIFIERS | NUMBERS]
    return words[-1] in _SUBJECTS if words else not IDENTIFIERS.isdisjoint(words_of(name))


def names_identifiers(name: Hashable) -> bool:
    """Whether a heading is such as "reading_id" or "Sample No."."""
    *before, last = words_of(name) or [""]
    return last in IDENTIFIERS or (last in NUMBERS and not UNITS.isdisjoint(before))


def names_batches(name: Hashable) -> bool:
    """Whether a heading is that of groups whose effect matters, however many there are."""
    return not (_BATCHES | CLASSES).isdisjoint(words_of(name))
