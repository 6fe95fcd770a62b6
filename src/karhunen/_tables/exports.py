"""The columns that well-known programs add to the tables that they export."""

import re
from collections.abc import Hashable, Sequence

from karhunen._tables.names import at_the_ends

_FEWEST = 3
"""One or two such names could be anyone's."""
_COLUMNS = {
    "Qualtrics": "startdate enddate status responsetype ipaddress progress durationinseconds "
    "finished recordeddate responseid responseset recipientlastname recipientfirstname "
    "recipientemail externalreference externaldatareference locationlatitude locationlongitude "
    "locationaccuracy distributionchannel userlanguage qrecaptchascore qrelevantidduplicate "
    "qrelevantidduplicatescore qrelevantidfraudscore qtotalduration",
    "SurveyMonkey": "respondentid collectorid startdate enddate datecreated datemodified "
    "ipaddress emailaddress firstname lastname customdata customdata1 custom1",
    "LimeSurvey": "id responseid submitdate datesubmitted lastpage startlanguage seed token "
    "startdate datestarted datestamp datelastaction ipaddr ipaddress refurl referrerurl "
    "interviewtime totaltime",
    "Microsoft Forms": "id starttime completiontime email name lastmodifiedtime totalpoints "
    "quizfeedback",
    "SoSci Survey": "case serial ref questnnr mode started mailsent lastdata finished qviewer "
    "lastpage maxpage missing missrel timesum timersi degtime",
    "featureCounts": "geneid chr start end strand length",
}
_TELLING = set(
    "responseid recordeddate ipaddress durationinseconds locationlatitude distributionchannel "
    "userlanguage progress collectorid lastpage startlanguage completiontime questnnr "
    "strand".split()
)
"""Without one of these, columns such as "status" and "start date" are the user's own."""
_TIMERS = re.compile(r".*(firstclick|lastclick|pagesubmit|clickcount)|time\d{3}")


def export_columns(names: Sequence[Hashable]) -> tuple[str, list[Hashable]]:
    """Return the program that wrote these columns, and its own among them; or nothing."""
    outer = (names[place] for place in at_the_ends(len(names)))
    plain = {name: re.sub(r"[\W_]", "", str(name).lower()) for name in outer}
    present = set(plain.values())
    found = {program: present.intersection(own.split()) for program, own in _COLUMNS.items()}
    found = {program: own for program, own in found.items() if own & _TELLING}
    program = max(found, key=lambda each: len(found[each]), default="")
    if len(own := found.get(program, set())) < _FEWEST:
        return "", []
    return program, [name for name, text in plain.items() if text in own or _TIMERS.fullmatch(text)]
