import pytest

from pytest_pmu.model import Frame, Profile
from pytest_pmu.profiles.digests import Digests

SOURCE = "class Parser:\n    @staticmethod\n    def parse(text, limit=3):\n        return text[:limit]\n"


def digest(folder, source, line=2, name="Parser.parse"):
    (folder / "parse.py").write_bytes(source if isinstance(source, bytes) else source.encode())
    profile = Profile("bytecodes", {(Frame(name, "", "parse.py", line, own=True),): 1})
    ((frame,),) = Digests(folder).added_to(profile).costs
    return frame.digest


def test_position_comments_and_docstrings_are_no_edit(tmp_path):
    moved = "# a comment\n\n" + SOURCE.replace("return", '"""Cuts."""\n        return  ')
    assert digest(tmp_path, moved, line=4) == digest(tmp_path, SOURCE) != 0


@pytest.mark.parametrize(("old", "new"), [("[:limit]", "[limit:]"), ("=3", "=4"), ("static", "class")])
def test_the_body_defaults_and_decorators_are(tmp_path, old, new):
    assert digest(tmp_path, SOURCE.replace(old, new)) not in (0, digest(tmp_path, SOURCE))


@pytest.mark.parametrize("source", ["{% block %}", b"\xff\0", "", "\n" + SOURCE])
def test_a_file_without_the_function_gives_none(tmp_path, source):
    assert digest(tmp_path, source) == 0
