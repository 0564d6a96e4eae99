"""Comparing a project with its base.pmu, and checking that every output gives the same answer."""

import json
import re
from contextlib import chdir
from xml.etree import ElementTree

from tests.sessions.builders import command

_OUTPUTS = (
    *("--pmu-report=r.json", "--pmu-report=r.md", "--pmu-report=r.html"),
    *("--pmu-record=new.pmu", "--junitxml=junit.xml"),
)


def compare(project, *options, red):
    """The JSON report, with the terminal's text under "printed"."""
    (project.path / "new.pmu").unlink(missing_ok=True)
    result = project.pytest("--pmu-compare=base.pmu", *_OUTPUTS, *options).expect(int(red))
    title = "Gate failed" if red else "Gate passed"
    result.says(title)
    assert title in project.read("r.md").partition("\n")[0] and f'"title":"{title}"' in project.read("r.html")
    suite = ElementTree.parse(project.path / "junit.xml").find("testsuite")
    assert bool(int(suite.get("failures")) + int(suite.get("errors"))) == red, result.out
    assert bool(result.outcomes.keys() & {"failed", "error"}) == red, result.out
    saved = re.search(r"^saved (\S+?);?(?: |$)", result.out, re.M)[1]
    with chdir(project.path):
        offline = command("diff", "base.pmu", saved, "--format=json")
    report = json.loads(project.read("r.json"))
    assert (offline.status, offline.json) == (int(red), report)
    assert report["outcome"] == ("failed" if red else "passed")
    return {**report, "printed": result.out}


def causes(report):
    return {each["test"].rpartition("::")[2]: each["cause"] for each in report["not_compared"]}


def verdicts(report):
    return {row["test"].rpartition("::")[2]: row["verdict"] for row in report["rows"]}


def moved(report):
    """The figures that are not unchanged, the extra ones among them, by the test's name."""
    found = {}
    for row in (*report["rows"], *report["extras"]):
        if row["verdict"] not in ("unchanged", None):
            found.setdefault(row["test"].rpartition("::")[2], {})[row["name"]] = row["verdict"]
    return found
