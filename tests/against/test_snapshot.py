"""Undoing what a test has done to the checkout."""

import shutil

import pytest

from pytest_pmu.workers.snapshot import FolderSnapshot


@pytest.fixture
def folders(tmp_path):
    checkout, backup = tmp_path / "scratch/checkout", tmp_path / "users/checkout"
    (checkout / "package").mkdir(parents=True)
    (checkout / "package/file").write_text("first")
    (checkout / "link").symlink_to("package")
    return checkout, shutil.copytree(checkout, backup, symlinks=True)


def test_it_undoes_edits_and_follows_no_link_that_took_a_folders_place(folders):
    checkout, backup = folders
    snapshot = FolderSnapshot({checkout: backup})
    (checkout / "package").rename(checkout / "moved")
    (checkout / "package").symlink_to(backup / "package")
    (checkout / "link").unlink()
    assert not snapshot.is_current()
    assert snapshot.restore() and snapshot.is_current()
    assert (checkout / "link/file").read_text() == (backup / "package/file").read_text() == "first"


def test_without_a_backup_it_can_only_remove_what_was_added(folders):
    checkout, _ = folders
    snapshot = FolderSnapshot({checkout: None})
    (checkout / "added").touch()
    assert snapshot.restore() and snapshot.is_current()
    (checkout / "package/file").write_text("changed")
    assert not snapshot.restore()


def test_it_removes_nothing_through_a_link_above_the_folder(folders):
    checkout, backup = folders
    snapshot = FolderSnapshot({checkout: backup})
    (backup / "of the user").touch()
    shutil.rmtree(checkout.parent)
    checkout.parent.symlink_to(backup.parent)
    assert not snapshot.restore()
    assert (backup / "of the user").exists()
