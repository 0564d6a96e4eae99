import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_pmu.errors import SessionError
from pytest_pmu.sessions.storage import new_session_path, newest_passed
from tests.sessions.builders import measured, saved


def test_numbers_follow_the_highest(tmp_path):
    assert new_session_path(tmp_path).name == "0001.pmu"
    saved(tmp_path / "9999.pmu")
    assert new_session_path(tmp_path).name == "10000.pmu"


def test_only_a_folder_that_it_made_is_hidden_from_git(tmp_path):
    new_session_path(tmp_path)
    new_session_path(tmp_path / "a" / ".pmu")
    assert [path.parent.name for path in tmp_path.rglob(".gitignore")] == [".pmu"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the size of files")
@pytest.mark.parametrize("name", [".pmu", "sessions"])
@pytest.mark.parametrize("room", [0, 10])
def test_a_folder_begun_on_a_full_disk_is_hidden_from_git_next_time(project, name, room):
    script = f"""
import pathlib, resource
from pytest_pmu.sessions.storage import new_session_path
resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
new_session_path(pathlib.Path({name!r}))
"""
    project.run(sys.executable, "-c", script).expect(1).says("cannot keep sessions")
    new_session_path(project.path / name)
    assert "*" in project.read(f"{name}/.gitignore").splitlines()


@pytest.mark.parametrize(
    ("name", "was", "ignored"), [(".pmu", "", True), (".pmu", "x", False), ("own", "", False)]
)
def test_only_an_empty_gitignore_of_the_default_folder_is_mended(project, name, was, ignored):
    project.write(f"{name}/.gitignore", was)
    new_session_path(project.path / name)
    assert ("*" in project.read(f"{name}/.gitignore").splitlines()) == ignored


def test_concurrent_runs_never_share_a_name(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        paths = set(pool.map(new_session_path, [tmp_path] * 400))
    assert len(paths) == 400
    assert len(list(tmp_path.iterdir())) == 1


def test_a_file_in_the_place_of_the_folder_is_an_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SessionError, match="pmu_storage"):
        new_session_path(tmp_path / "file")


def test_a_failed_or_partial_run_never_becomes_the_baseline(tmp_path):
    saved(tmp_path / "10002.pmu", measured("a"), passed=False)
    saved(tmp_path / "10001.pmu", measured("a"), partial=True)
    with pytest.raises(SessionError, match="failed or left out tests"):
        newest_passed(tmp_path)
    saved(tmp_path / "9999.pmu", measured("a"))
    assert saved(tmp_path / "10000.pmu", measured("a")) == newest_passed(tmp_path)


def test_no_folder_means_no_baseline(tmp_path):
    with pytest.raises(SessionError, match="--pmu-record"):
        newest_passed(tmp_path / "none")


def test_a_damaged_newest_session_is_not_passed_over(tmp_path):
    saved(tmp_path / "0001.pmu", measured("a"))
    (tmp_path / "0002.pmu").touch()
    with pytest.raises(SessionError, match=r"0002\.pmu is empty"):
        newest_passed(tmp_path)
