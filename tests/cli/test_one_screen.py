"""The terminal's answer comes first, and fits a screen."""

import json
import re
import sys

from truth import DATA

LAB = DATA / "lab_sheet.csv"


def test_a_screen_has_the_findings_and_one_table(run, monkeypatch):
    findings = json.loads(run("pca", LAB, "--json").out)["findings"]
    short, whole = run("pca", LAB), run("pca", LAB, "--tables").out
    assert len((short.out + short.err).splitlines()) <= 26
    assert (
        short.out.index("cultivar") < short.out.index("Needs attention") < short.out.index("1260")
    )
    assert short.out.count("cumulative") == 1
    assert "Loadings" not in short.out
    left = [line for line in findings if line not in short.out]
    assert f"--tables prints {len(left)} more findings" in short.out
    assert all(line in whole for line in (*findings, "Loadings"))
    monkeypatch.setenv("COLUMNS", "72")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert max(map(len, run("pca", LAB).out.splitlines())) < 72


def test_a_monitor_starts_with_its_verdict(run):
    good, new = DATA / "plant_good.csv", DATA / "plant_new.csv"
    verdict, *lines = run("monitor", good, "--check", new, "--save", "m.npz").out.splitlines()
    assert re.fullmatch(r"\d+ of 240 new rows raised an alarm\.", verdict)
    first_episode = lines[next(j for j, x in enumerate(lines) if x.startswith("Episodes")) + 2]
    assert "2026-03-05 08:00:00" in first_episode  # The fault, and not the first chance alarm.
    assert run("apply", "m.npz", new, "--out", "a.csv").out == verdict.replace("new ", "") + "\n"
    assert run("apply", "m.npz", new).err.startswith(verdict.replace("new ", ""))
