"""Which of the user's paths get a copy, and that the copy which links lead to is the one put right."""

import math
import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from pytest_pmu.against.copier import LARGE_SIZE, Copier
from pytest_pmu.against.copy_store import CopyStore
from pytest_pmu.against.relocation import Relocation


@pytest.fixture
def copier(tmp_path):
    path, lasting = tmp_path.resolve() / "scratch", tmp_path.resolve() / "cache" / "0"
    for folder in (path / "copies", lasting):
        folder.mkdir(parents=True)
    scratch = SimpleNamespace(path=path, folder=path.joinpath, lasting_copies=CopyStore(lasting))
    return Copier(scratch, Relocation({}), (), math.inf, print)


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="there is no /dev/shm to write to")
def test_files_in_shared_memory_are_copied_like_any_others(copier, tmp_path):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as data:
        Path(data, "input").write_text("the user's")
        destination = copier.destination(Path(data), tmp_path / "link")
        copier.complete()
        assert (destination / "input").read_text() == "the user's"
        (destination / "input").write_text("a test's")
        assert Path(data, "input").read_text() == "the user's"


def test_a_device_is_not_copied(copier, tmp_path):
    assert copier.destination(Path("/dev/null"), tmp_path / "link") == Path("/dev/null")


def test_a_copy_is_restored_in_its_place_although_the_original_has_become_large(copier, tmp_path):
    data = tmp_path.resolve() / "data"
    data.mkdir()
    (data / "log").write_text("")
    copy = copier.copy_of(data)
    copier.complete()
    (copy / "result").write_text("left by the revision")
    os.truncate(data / "log", LARGE_SIZE)
    copier.restore()
    assert os.listdir(copy) == ["log"]
