"""Recording earlier revisions, and the order and labels that `history` gives them."""

import json

import pytest

from tests.plugin.against.library import TEST, Library, code
from tests.sessions.builders import measured, saved

pytestmark = pytest.mark.needs("git")

PYTEST = ("--", "-p", "pmu", "--pmu-events=bytecodes")


def history(project, *options):
    return json.loads(project.command("history", "--format=json", *options).expect(0).out)


@pytest.mark.slow
def test_releases_are_recorded_once_and_past_one_that_cannot_run(project):
    library = Library(project).with_small_environment()
    for tag, text in (("v1", code(200)), ("v2", "import absent"), (None, code(150)), ("v3", code(100))):
        library.write("shelf/__init__.py", text)
        library.commit(f"Release {tag}")
        if tag:
            library.git("tag", "-am", tag, tag)
    library.write("tests/test_shelf.py", TEST)
    library.command("backfill", "v3", *PYTEST).expect(0).says("1 recorded")
    result = library.command("backfill", "--tags", "v1", "v1..v3", *PYTEST).expect(0)
    result.says("No module named 'absent'", "1 recorded, 1 recorded earlier, 1 could not run: v2")
    found = history(project)
    assert [each["revision"]["tag"] for each in found["sessions"]] == ["v1", "v3"]
    (series,) = (each for each in found["series"] if each["name"] == "bytecodes")
    assert [(shift["to"], shift["verdict"]) for shift in series["shifts"]] == [(1, "improved")]
    project.pytest("--pmu-compare").expect(4).says("there is no baseline")
    library.write("tests/test_shelf.py", TEST + "        shelf.work()\n")
    library.command("backfill", "v[3-9]", *PYTEST).expect(0).says("1 recorded The sessions")
    assert len(history(project)["sessions"]) == 2
    assert not list(library.temporary.glob("pmu-*"))


def test_what_it_refuses(project):
    project.command("backfill", "HEAD").expect(2).says("needs git")
    library = Library(project).flat()
    library.git("tag", "v1.0")
    project.command("backfill", "v1.O").expect(2).says("no revision 'v1.O'", "'v1.0'")
    for nothing in ("v9*", "HEAD..HEAD"):
        project.command("backfill", nothing).expect(2).says("selects no commit")
    project.command("backfill", "HEAD", *PYTEST, "--pmu-compare").expect(2).says("Leave out")


def test_history_follows_ancestry_and_finds_later_tags(project):
    library, commits = Library(project), []
    for day in (5, 2, 8):  # the second commit's clock was behind
        project.env["GIT_COMMITTER_DATE"] = f"2026-01-0{day}T00:00:00Z"
        commits.append(library.commit("Change"))
    for tag in ("v1.0rc1", "v1.0"):
        library.git("tag", tag, commits[1])
    unknown = "f" * 40
    stored = [(commits[2], 8), (commits[1], 2), (unknown, 6), (commits[0], 5), (commits[1], 2)]
    (project.path / ".pmu").mkdir()
    for number, (commit, day) in enumerate(stored):
        revision = {"commit": commit, "date": f"2026-01-0{day}T00:00:00+00:00", "dirty": number == 4}
        header = {"revision": revision, "created": f"2026-02-0{number + 1}T00:00:00+00:00"}
        saved(project.path / f".pmu/{number:04}.pmu", measured("a", 1000), **header)
    sessions = history(project, "--uncommitted")["sessions"]
    assert [int(each["file"][:4]) for each in sessions] == [3, 1, 4, 2, 0]
    assert [each["revision"].get("tag") for each in sessions] == [None, "v1.0", None, None, None]
    assert history(project, "--last=1")["sessions"][0]["file"] == "0000.pmu"
