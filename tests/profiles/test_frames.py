import json
import sys

import pytest

from pytest_pmu.model import Frame
from pytest_pmu.profiles.frames import native_frame, python_frame


@pytest.mark.parametrize(
    ("path", "file", "own"),
    [
        ("src/lib/parse.py", "src/lib/parse.py", True),
        (".venv/lib/python3.12/site-packages/attr/_make.py", "attr/_make.py", False),
        (json.__file__, "json/__init__.py", False),
    ],
)
def test_python_paths_do_not_depend_on_the_checkout(tmp_path, path, file, own):
    assert python_frame("f", str(tmp_path / path), 3, tmp_path) == Frame("f", "", file, 3, own)


def test_generated_code_is_not_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert python_frame("f", "<string>", 1, tmp_path) == Frame("f", "", "<string>", 1, False)


def test_a_project_under_the_interpreters_prefix_is_own(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    assert python_frame("f", str(tmp_path / "src/app/a.py"), 1, tmp_path / "src/app").own


def test_a_root_behind_a_symbolic_link(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    frame = native_frame("f", str(tmp_path / "real/a.so"), str(tmp_path / "real/a.c"), 1, tmp_path / "link")
    assert frame == Frame("f", "a.so", "a.c", 1, True)


def test_an_installed_extension_is_own_by_its_source(tmp_path):
    binary = str(tmp_path / "env/site-packages/_x.so")
    assert native_frame("f", binary, str(tmp_path / "x.c"), 1, tmp_path).own
    assert native_frame("f", binary, "/build/4f2a/x.c", 1, tmp_path) == Frame("f", "_x.so", "x.c", 1, False)
