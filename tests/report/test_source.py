"""A function's text is the one that was measured, or there is none."""

import pytest

from pytest_pmu.model import Frame, Line, Profile
from pytest_pmu.profiles.digests import Digests
from pytest_pmu.profiles.lines import _source_of
from pytest_pmu.report.source import Sources
from pytest_pmu.sessions.slimming import slim
from tests.sessions.builders import measured

FILE = '''class Parser:
    @staticmethod
    def parse(
        text,
    ):
        """Split it."""
        # a comment
        words = text.split()

        return words
'''
BODY = {8: "    words = text.split()", 10: "    return words"}
WHOLE = {2: "@staticmethod", 3: "def parse(", 4: "    text,", 5: "):"} | BODY


@pytest.fixture
def text_after(tmp_path):
    """Measures FILE, replaces it, and gives the function's text from a session of the given kind."""

    def run(today, kind, folder=tmp_path, file="lib.py"):
        path = tmp_path / "lib.py"
        path.write_text(FILE)
        _source_of.cache_clear()
        frame = Frame("Parser.parse", file=file, line=2, own=True)
        lines = None if kind == "no lines" else {(frame.function, file): (Line(2, 1, 1), Line(8, 5, 5))}
        profile = Digests(tmp_path).added_to(Profile("instructions", {(frame,): 6}, lines=lines))
        measurement = measured("a", profiles=(profile,))
        path.unlink() if today is None else path.write_text(today)
        _source_of.cache_clear()  # as in a later process
        ((frame,),) = profile.costs
        return Sources(folder).text_of(frame, slim(measurement) if kind == "checksums" else measurement)

    return run


@pytest.mark.parametrize("kind", ["text", "checksums", "no lines"])
def test_an_unchanged_file_completes_the_session(text_after, kind, tmp_path):
    assert text_after(FILE + "\nLATER = 1\n", kind) == WHOLE
    assert text_after(FILE, kind, folder=tmp_path / "tests") == WHOLE


@pytest.mark.parametrize(
    "today",
    [None, "def (", "\n" + FILE, FILE.replace("split()", "rsplit()"), FILE.replace("text,", "text=None,")],
    ids=["deleted", "broken", "moved", "edited", "signature"],
)
def test_a_changed_file_is_never_shown(text_after, today):
    assert text_after(today, "text") == {2: "@staticmethod"} | BODY
    assert text_after(today, "checksums") == text_after(today, "no lines") == {}


def test_lines_that_moved_within_the_function_do_not_get_each_others_figures(text_after):
    today = FILE.replace("        # a comment\n", "")
    assert text_after(today, "text") == {2: "@staticmethod"} | BODY
    assert text_after(today, "checksums") == {}


def test_a_session_cannot_name_a_file_outside_the_project(text_after, tmp_path):
    for file in (str(tmp_path / "lib.py"), f"../{tmp_path.name}/lib.py", "x" * 5000 + ".py"):
        assert text_after(FILE, "no lines", file=file) == {}
