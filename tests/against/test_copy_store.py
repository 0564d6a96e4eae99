"""A lasting copy is made equal to its original again, whatever has happened to either."""

import json
import math
import os
import shutil
import time
from pathlib import Path

import pytest

from pytest_pmu.against.copy_store import CopyStore, lasting_store
from pytest_pmu.against.listing import list_contents


@pytest.fixture
def original(tmp_path):
    folder = tmp_path.resolve() / "user" / "data"
    for name, text in {"a/file": "first", "b/file": "other", "top": "top"}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "link").symlink_to(folder / "a")
    return folder


def update(store, original):
    """The names of the files that had to be copied."""
    time.sleep(0.02)  # a file's times may move only with the kernel's tick
    listing = list_contents(str(original), (), lambda _: None, math.inf)
    files = store.outdated(listing, ())
    store.copy(files, [listing.root])
    time.sleep(0.02)
    return sorted(os.path.relpath(file, original) for file in files)


def contents(folder):
    files = (Path(parent, name) for parent, _, names in os.walk(folder, followlinks=True) for name in names)
    return {file.relative_to(folder): (file.read_bytes(), file.stat().st_mode) for file in files}


def rewrite_with_the_same_size_and_time(folder):
    status = (folder / "top").stat()
    (folder / "top").write_text("pot")
    os.utime(folder / "top", ns=(status.st_atime_ns, status.st_mtime_ns))


def swap_folders(folder):
    for old, new in (("a", "c"), ("b", "a"), ("c", "b")):
        (folder / old).rename(folder / new)


def replace_by_link(path, destination):
    shutil.rmtree(path)
    path.symlink_to(destination)


CHANGES = {
    "rewrite": rewrite_with_the_same_size_and_time,
    "swap": swap_folders,
    "add": lambda folder: (folder / "a/added").write_text(""),
    "delete": lambda folder: shutil.rmtree(folder / "b"),
    "chmod": lambda folder: (folder / "top").chmod(0o700),
    "link": lambda folder: replace_by_link(folder / "b", "a"),
}


@pytest.mark.parametrize("changed", ["original", "copy"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_either_is_found(tmp_path, original, changed, change):
    store = CopyStore(tmp_path / "store")
    copy = Path(store.base + str(original))
    assert update(store, original) == ["a/file", "b/file", "top"]
    assert update(CopyStore(store.folder), original) == []
    CHANGES[change](original if changed == "original" else copy)
    assert len(update(CopyStore(store.folder), original)) < 3
    assert contents(copy) == contents(original)


@pytest.mark.parametrize("replaced", ["a", ".", ".."])
def test_a_link_that_a_test_leaves_in_the_copy_is_never_followed(tmp_path, original, replaced):
    store = CopyStore(tmp_path / "store")
    copy = Path(store.base + str(original))
    update(store, original)
    before = contents(original.parent)
    replace_by_link((copy / replaced).resolve(), (original / replaced).resolve())
    update(store, original)
    (copy / "a/file").write_text("changed")
    assert contents(original.parent) == before


def test_runs_at_the_same_time_have_their_own_stores_and_unused_copies_go(tmp_path, original, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    first, second = lasting_store(), lasting_store()
    assert first.folder != second.folder
    for name in ("a", "b"):
        update(second, original / name)
    update(first, original)
    first.close(), second.close()
    (first.folder / "index.json").write_text(json.dumps({str(original): time.time_ns() - 8 * 86400 * 10**9}))
    shutil.rmtree(original / "a")
    lasting_store().close()
    assert [path.parent.name for path in (tmp_path / "cache").rglob("file")] == ["b"]
    assert (tmp_path / "cache/pytest-pmu/copies").stat().st_mode & 0o077 == 0
