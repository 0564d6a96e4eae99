"""Checking a commit out whole, with submodules and Git LFS files, and with no trace in the user's .git."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from pytest_pmu.errors import PmuError
from pytest_pmu.git import GitFailed, git

_SUBMODULE = "160000"
_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\n.*?\boid sha256:([0-9a-f]{64})", re.S)
_LONGEST_POINTER = 1024
_WITHOUT_LFS = ("-c", "filter.lfs.process=", "-c", "filter.lfs.smudge=", "-c", "filter.lfs.required=false")


def export(today: Path, commit: str, folder: Path) -> list[Path]:
    """Returns the files that are still LFS pointers, unless they are so in the working tree too."""
    return _export(_git_folder(today), commit, folder, today, _stores(today))


def store_with(today: Path, commit: str) -> Path | None:
    """The .git folder of the working tree or of a submodule that has this commit."""
    return next((each for each in _stores(today) if _has(each, commit)), None)


def submodules_in(store: Path, commit: str) -> dict[str, str]:
    """The path of each, with the commit that it is at."""
    listed = git(store, "--git-dir=.", "--work-tree=.", "ls-tree", "-rz", commit).split("\0")
    entries = (entry.split("\t", 1) for entry in listed if entry.startswith(_SUBMODULE))
    return {name: description.split()[2] for description, name in entries}


def is_left_empty(submodule: Path) -> bool:
    """If the working tree has not checked it out, neither side does."""
    return submodule.is_dir() and not any(submodule.iterdir())


def refuse_lfs_pointers(pointers: Sequence[Path], top: Path, commit: str) -> None:
    if pointers:
        raise PmuError(
            f"{pointers[0].relative_to(top)} is in Git LFS, and its contents in {commit[:7]} could not "
            f"be had. Install git-lfs, and run `git lfs fetch origin {commit}`."
        )


def _export(store: Path, commit: str, folder: Path, today: Path, stores: Sequence[Path]) -> list[Path]:
    """`store` is the .git folder that has the commit, and `stores` may have those of its submodules."""
    folder.mkdir(parents=True, exist_ok=True)
    places = (f"--git-dir={store}", f"--work-tree={folder}", "-c", "core.sparseCheckout=false")
    run = partial(git, folder, *places, GIT_INDEX_FILE=f"{folder}/.git/index")
    try:
        _init_borrowing(run, commit, folder)
        run(*_WITHOUT_LFS, "read-tree", "--reset", "-u", commit)
        entries = [entry.split("\t", 1) for entry in run("ls-tree", "-rz", commit).split("\0") if entry]
    except GitFailed as error:
        raise PmuError(
            f"could not check out {commit[:7]} of {today}. Fetch it there (`git fetch origin {commit}`), "
            f"and see that the temporary folder has room. git said: {error}"
        ) from None
    pointers = []
    for description, name in entries:
        mode, _, linked_commit = description.split()
        file, todays = folder / name, today / name
        if mode == _SUBMODULE:
            if is_left_empty(todays):
                continue
            if not (found := next((each for each in stores if _has(each, linked_commit)), None)):
                raise PmuError(
                    f"its submodule {name} is at {linked_commit[:7]}, which this clone lacks. To fetch "
                    f"it, check out {commit[:7]}, run `git submodule update --init --recursive`, "
                    "and switch back."
                )
            pointers += _export(found, linked_commit, file, todays, stores)
        elif (digest := _lfs_digest(file)) and not _lfs_digest(todays):
            stored = folder / run("rev-parse", "--git-common-dir") / "lfs/objects" / digest[:2] / digest[2:4]
            if source := next((each for each in (stored / digest, todays) if _sha256(each) == digest), None):
                shutil.copyfile(source, file)
            else:
                with suppress(GitFailed):  # git-lfs downloads it, if it is installed
                    file.write_bytes(file.read_bytes() + b"\n")  # or git would find it up to date
                    run("checkout-index", "--force", "--", name, GIT_LFS_SKIP_SMUDGE="0")
                pointers += [file] if _sha256(file) != digest else []
    return pointers


def _init_borrowing(run: "partial[str]", commit: str, folder: Path) -> None:
    """Make a repository that borrows the objects and tags of another: builds may ask git for a version."""
    asked = ("--show-object-format", "--git-path", "objects", "--git-path", "shallow")
    hashing, objects, shallow = run("rev-parse", *asked).split("\n")
    git(folder, "init", "--template=", f"--object-format={hashing}", GIT_DEFAULT_REF_FORMAT="files")
    tags = run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    for name, text in {"HEAD": commit, "objects/info/alternates": objects, "packed-refs": tags}.items():
        if text:
            (folder / ".git" / name).write_bytes(os.fsencode(f"{text}\n"))
    if os.path.exists(shallow):
        shutil.copy(shallow, folder / ".git")


def _git_folder(tree: Path) -> Path:
    return Path(git(tree, "rev-parse", "--absolute-git-dir"))


def _stores(tree: Path) -> list[Path]:
    """A CI job fetches the commit of a removed submodule into the repository itself."""
    return [*_submodule_stores(tree), _git_folder(tree)]


def _submodule_stores(tree: Path) -> Iterator[Path]:
    """The .git folders of submodules, wherever they are now, and of those that have been removed."""
    for entry in git(tree, "ls-files", "-z", "--stage").split("\0"):
        if entry.startswith(_SUBMODULE) and (inner := tree / entry.split("\t", 1)[1] / ".git").exists():
            yield _git_folder(inner.parent)
            yield from _submodule_stores(inner.parent)
    for parent, folders, files in os.walk(tree / git(tree, "rev-parse", "--git-common-dir") / "modules"):
        if "HEAD" in files:
            yield Path(parent)
            folders[:] = {"modules"} & set(folders)


def _has(store: Path, commit: str) -> bool:
    with suppress(GitFailed):
        # The work tree that the store names may be gone.
        git(store, f"--git-dir={store}", "--work-tree=.", "cat-file", "-e", commit)
        return True
    return False


def _lfs_digest(file: Path) -> str | None:
    """The SHA-256 of the contents that a file points to, if it is an LFS pointer."""
    with suppress(OSError):
        if not file.is_symlink() and file.stat().st_size < _LONGEST_POINTER:
            return pointer[1].decode() if (pointer := _POINTER.match(file.read_bytes())) else None
    return None


def _sha256(file: Path) -> str | None:
    with suppress(OSError), file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
    return None
