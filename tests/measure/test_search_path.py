"""The steady search finds what Python's own does, at one cost."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_pmu.measure.search_path import steady_program_search


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """Two folders that make up PATH. The second has a program called `tool`."""
    for owner, name in ((subprocess.Popen, "__init__"), (shutil, "which"), (os, "_execvpe")):
        monkeypatch.setattr(owner, name, getattr(owner, name))
    steady_program_search()
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir()
    make_tool(second)
    monkeypatch.setenv("PATH", f"{first}/:{second}")
    return first, second


def make_tool(folder, mode=0o755, interpreter="/bin/sh"):
    folder.mkdir(exist_ok=True)
    (folder / "tool").write_text(f'#!{interpreter}\necho "$0"\n')
    (folder / "tool").chmod(mode)


def started(argv=("tool",), **options):
    return subprocess.check_output(argv, text=True, **options).strip()


def test_a_program_that_the_test_creates_or_removes_is_noticed(folders):
    first, second = folders
    assert started() == shutil.which("tool") == f"{second}/tool"
    make_tool(first)
    assert started() == shutil.which("tool") == f"{first}/tool"
    for folder in folders:
        (folder / "tool").unlink()
    assert shutil.which("tool") is None
    with pytest.raises(FileNotFoundError, match="'tool'"):
        started()


@pytest.mark.parametrize("obstacle", ["a folder", "not executable", "no interpreter"])
def test_what_cannot_run_is_passed_over(folders, capfd, obstacle):
    first, second = folders
    if obstacle == "a folder":
        (first / "tool").mkdir()
    elif obstacle == "not executable":
        make_tool(first, mode=0o644)
    else:
        make_tool(first, interpreter="/no/such/shell")
    assert started() == f"{second}/tool"
    assert os.spawnvp(os.P_WAIT, "tool", ["tool"]) == 0
    assert capfd.readouterr().out == f"{second}/tool\n"
    assert shutil.which("tool") == shutil.which.__wrapped__("tool")


def test_each_way_to_name_a_program_or_a_path(folders, tmp_path):
    _, second = folders
    make_tool(tmp_path / "own")
    for argv in ("tool", b"tool", Path("tool"), [Path("tool")], iter(["tool"])):
        assert started(argv) == f"{second}/tool"
    assert started(["other"], executable="tool") == started("tool", shell=True) == f"{second}/tool"
    assert started(env={"PATH": f"{tmp_path}/own:{second}"}) == f"{tmp_path}/own/tool"
    assert started(env={"PATH": f"own:{second}"}, cwd=tmp_path) == "own/tool"
    assert started(["sh", "-c", "echo $0"], env={"PATH": "/bin"}) == "sh"
    assert shutil.which("tool", path=tmp_path / "own") == f"{tmp_path}/own/tool"
    assert shutil.which("to\0ol") is None


def test_a_test_that_fakes_the_files_sees_its_fakes(folders, monkeypatch):
    monkeypatch.setattr(os.path, "exists", lambda path: True)
    monkeypatch.setattr(os, "access", lambda path, mode: path.endswith("second/faked"))
    assert shutil.which("faked") == f"{folders[1]}/faked"


@pytest.mark.parametrize("search", [started, lambda: shutil.which("tool"), lambda: shutil.which("absent")])
def test_more_folders_bring_no_more_calls(folders, monkeypatch, search):
    def calls_made():
        calls = []
        search()
        sys.setprofile(lambda frame, event, _: calls.append(frame.f_code.co_name))
        search()
        sys.setprofile(None)
        return calls

    before = calls_made()
    monkeypatch.setenv("PATH", f"/one/more:/and/another:{os.environ['PATH']}")
    assert calls_made() == before


@pytest.mark.slow
@pytest.mark.needs("valgrind")
def test_a_baseline_holds_on_a_longer_path(project):
    project.write(
        "test_it.py",
        """
        import shutil, subprocess

        def test_run(): subprocess.run(["true"])
        def test_which(): shutil.which("true")
        def test_command(pmu): pmu.command(["true"])
        """,
    )
    options = ("--pmu-all", "--pmu-backend=valgrind")
    project.pytest(*options, "--pmu-record=base.pmu").expect(0, passed=3)
    project.env["PATH"] = f"/one/more:/and/another:{project.env['PATH']}"
    project.pytest(*options, "--pmu-compare=base.pmu").expect(0, passed=3)
