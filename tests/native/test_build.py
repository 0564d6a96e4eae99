"""The build cache, with the real compiler."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from pytest_pmu.native.build import Recipe, Unavailable, built

pytestmark = pytest.mark.needs("cc")


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "status.h").write_text("#define STATUS 3\n")
    (tmp_path / "main.c").write_text('#include "status.h"\nint main(void) { return STATUS + MORE; }\n')
    (tmp_path / "library").write_text("1")
    return Recipe("program", (tmp_path / "main.c",), ("-DMORE=0",), inputs=(tmp_path / "library",))


def status(recipe):
    return subprocess.run([built(recipe)]).returncode


def only_compiler(tmp_path, monkeypatch, script):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/cc").write_text(f"#!/bin/sh\nPATH={os.environ['PATH']}\n{script}\n")
    (tmp_path / "bin/cc").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))


def test_it_builds_once_and_again_after_any_change(recipe, tmp_path, monkeypatch):
    first = built(recipe)
    inode = first.stat().st_ino
    assert (status(recipe), built(recipe).stat().st_ino) == (3, inode)
    assert status(replace(recipe, flags=("-DMORE=1",))) == 4
    (tmp_path / "library").write_text("22")
    second = built(recipe)
    only_compiler(tmp_path, monkeypatch, 'exec cc "$@"')
    assert len({first, second, built(recipe)}) == 3
    (tmp_path / "status.h").write_text("#define STATUS 5\n")
    assert status(recipe) == 5


def test_builds_at_the_same_time_all_get_the_program_and_its_links(recipe, tmp_path):
    recipe = replace(recipe, links=(tmp_path / "library",))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(status, [recipe] * 4)) == [3] * 4
    folder = built(recipe).parent
    assert sorted(os.listdir(folder)) == ["library", "program"]
    (folder / "library").unlink()
    assert built(recipe).with_name("library").read_text() == "1"


def test_a_killed_build_is_not_used(recipe, tmp_path, monkeypatch):
    script = (
        f'[ -e {tmp_path}/tried ] && exec cc "$@"; touch {tmp_path}/tried\n'
        'for last; do :; done; echo half >"$last"; chmod +x "$last"; kill -9 $$'
    )
    only_compiler(tmp_path, monkeypatch, script)
    with pytest.raises(Unavailable, match="exit status -9"):
        built(recipe)
    assert status(recipe) == 3


def test_each_failure_gives_its_cause_and_remedy(recipe, tmp_path, monkeypatch):
    recipe = replace(recipe, remedy="Install it.")
    with pytest.raises(Unavailable, match=r"gone\.a: No such file.*Install it"):
        built(replace(recipe, inputs=(tmp_path / "gone.a",)))
    with pytest.raises(Unavailable, match=r"gone\.h.*Install it"):
        built(replace(recipe, flags=("-include", "gone.h")))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "main.c"))
    with pytest.raises(Unavailable, match=r"cannot write.*XDG_CACHE_HOME"):
        built(recipe)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(Unavailable, match=r"no C compiler.*gcc"):
        built(recipe)


def test_an_output_that_may_not_be_run_is_refused(recipe, tmp_path, monkeypatch):
    """A file without execute permission fails the same system call as one on a noexec mount."""
    only_compiler(tmp_path, monkeypatch, 'for last; do :; done; : >"$last"')
    with pytest.raises(Unavailable, match=r"noexec.*XDG_CACHE_HOME"):
        built(recipe)


def test_without_a_home_it_builds_in_a_folder_that_no_one_else_can_change(recipe, tmp_path, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", "nowhere")
    monkeypatch.setattr("pytest_pmu.native.build._SHARED_TEMPORARY", tmp_path)
    assert status(recipe) == 3
    built(recipe).parents[2].chmod(0o777)
    with pytest.raises(Unavailable, match=r"no folder of their own.*XDG_CACHE_HOME"):
        built(recipe)
