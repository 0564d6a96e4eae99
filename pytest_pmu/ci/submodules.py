"""Fetching the commits that the base's submodules are at, which a job's checkout lacks if they have moved."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from pytest_pmu.against.export import is_left_empty, store_with, submodules_in
from pytest_pmu.ci.base import fetch
from pytest_pmu.errors import PmuError
from pytest_pmu.git import GitFailed, git


def fetch_submodules(top: Path, commit: str) -> None:
    origin = ""
    with suppress(GitFailed):
        origin = git(top, "config", "remote.origin.url")
    _fetch_below(top, top, commit, origin)


def _fetch_below(top: Path, today: Path, commit: str, address: str) -> None:
    """`commit` is of the repository at `address`, whose place in the working tree is `today`."""
    store = store_with(top, commit)
    assert store
    for name, linked in submodules_in(store, commit).items():
        if not is_left_empty(today / name):
            own_address = _address_of(store, commit, name, address)
            if not store_with(top, linked):
                _fetch_commit(top, today / name, linked, own_address)
            _fetch_below(top, today / name, linked, own_address)


def _fetch_commit(top: Path, today: Path, commit: str, address: str) -> None:
    said = ""
    for folder, remote, wanted in _attempts(top, today, commit, address):
        try:
            # As for git's own submodules, an address in a tracked file may not name a local path.
            fetch(folder, *wanted, remote=remote, GIT_PROTOCOL_FROM_USER="0")
        except GitFailed as error:
            said = str(error)
        if store_with(top, commit):
            return
    raise PmuError(
        f"the base has the submodule {today.relative_to(top)} at {commit[:7]}, which could not be fetched. "
        "Give actions/checkout `submodules: recursive` and a `token` that can read it "
        f"(in GitLab, set GIT_SUBMODULE_STRATEGY to recursive). git said: {said}"
    )


def _attempts(top: Path, today: Path, commit: str, address: str) -> Iterator[tuple[Path, str, list[str]]]:
    """The job's credentials are in the settings of the repositories that it has checked out."""
    if (today / ".git").exists():
        depth = ["--depth=1"] if git(today, "rev-parse", "--is-shallow-repository") == "true" else []
        yield today, "origin", [commit, *depth]
    # It has been removed or renamed, or has another address now.
    yield top, address, [commit, "--no-tags"]


def _address_of(store: Path, commit: str, name: str, parent: str) -> str:
    """From the .gitmodules of that commit. `parent` is the address of the repository that has it."""
    with suppress(GitFailed, KeyError):
        listed = git(store, "--git-dir=.", "--work-tree=.", "config", "-lz", f"--blob={commit}:.gitmodules")
        settings = dict(entry.partition("\n")[::2] for entry in listed.split("\0"))
        keys = {value: key.removesuffix("path") for key, value in settings.items() if key.endswith(".path")}
        return _absolute(settings[f"{keys[name]}url"], parent)
    return ""


def _absolute(address: str, parent: str) -> str:
    service = urlsplit(parent)
    if service.scheme == "https" and address.startswith(over_ssh := f"git@{service.hostname}:"):
        return f"https://{service.netloc}/{address.removeprefix(over_ssh)}"  # a job has a token, and no key
    if not address.startswith(("./", "../")):
        return address
    for step in address.split("/"):
        parent = {".": parent, "..": parent.rstrip("/").rpartition("/")[0]}.get(step, f"{parent}/{step}")
    return parent
