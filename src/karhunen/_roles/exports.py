"""The columns that well-known programs add to the tables that they export."""

import re
from collections.abc import Hashable, Iterator, Sequence

from karhunen._messages import Option
from karhunen._roles.draft import Draft, no_measurement
from karhunen._roles.verdicts import Verdict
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
    "REDCap": "recordid redcapeventname redcaprepeatinstrument redcaprepeatinstance "
    "redcapsurveyidentifier redcapdataaccessgroup",
    "KoboToolbox": "start end today deviceid id uuid index submissiontime validationstatus status "
    "submittedby version gpslatitude gpslongitude gpsaltitude gpsprecision",
    "Unipark": "lfdn externallfdn tester dispcode lastpage quality duration",
    "Mechanical Turk": "hitid hittypeid assignmentid workerid assignmentstatus accepttime "
    "submittime worktimeinseconds reward maxassignments lifetimeinseconds "
    "assignmentdurationinseconds autoapprovaldelayinseconds",
    "featureCounts": "geneid chr start end strand length",
}
_TELLING = set(
    "responseid recordeddate ipaddress durationinseconds locationlatitude distributionchannel "
    "userlanguage collectorid lastpage startlanguage completiontime questnnr "
    "strand submissiontime gpslatitude dispcode".split()
)
"""Without one of these, columns such as "status" and "start date" are the user's own."""
_UNMISTAKABLE = {"durationinseconds", "worktimeinseconds", "redcapeventname"}
_UNMISTAKABLE |= {"redcaprepeatinstance", "redcapsurveyidentifier"}
_NUMBERED = re.compile(
    r"(?i:.*(first.?click|last.?click|page.?submit|click.?count))|TIME\d{3}|SC\d+|.*_DO(_\w+)?|"
    r".*_complete|.*_(latitude|longitude|altitude|precision)"
)
"""Timers, scores, display orders and the like, of which a program adds any number."""


def export_columns(names: Sequence[Hashable]) -> tuple[str, list[Hashable]]:
    """Return the program that wrote these columns, and its own among them; or nothing."""
    outer = (names[place] for place in at_the_ends(len(names)))
    plain = {name: re.sub(r"[\W_]", "", str(name).lower()) for name in outer}
    present = set(plain.values())
    matches = {program: present.intersection(text.split()) for program, text in _COLUMNS.items()}
    telling = [program for program in matches if matches[program] & (_TELLING | _UNMISTAKABLE)]
    program = max(telling, key=lambda each: len(matches[each]), default="")
    added = matches.get(program, set())
    if len(added) < _FEWEST and not added & _UNMISTAKABLE:
        return "", []
    return program, [x for x, text in plain.items() if text in added or _NUMBERED.fullmatch(str(x))]


def added_by_programs(draft: Draft) -> Iterator[Verdict]:
    """Set aside the columns that a program added, except text that may label the rows."""
    program, added = export_columns(draft.frame.columns)
    numbers = set(draft.numbers() if added else ())
    words = draft.undecided("text", "flag")
    for name in added:
        evidence = f"added by {program}"
        if name in numbers:
            yield no_measurement(name, "set aside", evidence)
        elif name in words and draft.frame[name].nunique() < len(draft.frame):
            yield Verdict(name, "set aside", evidence, Option("supplementary", name))
