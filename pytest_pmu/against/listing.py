"""What a file or folder of the user's holds, listed so that a copy of it can be made or checked."""

import os
import stat
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass, field

ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_LEAST_SIZE = 4096  # what a file takes on most disks


@dataclass(slots=True)
class Listing:
    """All paths are absolute, and start with `root`."""

    root: str
    folders: list[str] = field(default_factory=list)
    """Each comes after its parent."""
    files: dict[str, os.stat_result] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    """Each with where it is to lead in the copy."""
    size: int = 0
    is_writable: bool = False
    """Whether this user could change any of it."""


def list_contents(
    root: str, left_out: Container[str], link_for: Callable[[str], str | None], most_bytes: float
) -> Listing:
    """`root` has no links in it. The listing stops early once it is writable and over `most_bytes`.

    `link_for` gets the end of a link that leaves `root`, and says where the copy's link is to lead.
    With None, what is at that end is listed in the link's place. Python environments
    within `root` are left out.
    """
    listing, waiting = Listing(root), [root]
    followed: dict[str, str] = {}
    while waiting and not (listing.is_writable and listing.size > most_bytes):
        path = waiting.pop()
        with suppress(OSError):  # what cannot be read, or has just gone, is absent from the copy
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                real = os.path.realpath(path)
                within = real if f"{real}/".startswith(f"{root}/") else followed.get(real)
                if within:
                    listing.links[path] = os.path.relpath(within, os.path.dirname(path))
                    continue
                if destination := link_for(real):
                    listing.is_writable |= destination != real
                    listing.links[path] = destination
                    continue
                status, followed[real] = os.stat(path), path
            if stat.S_ISDIR(status.st_mode):
                names = os.listdir(path)
                if path != root and any(mark in names for mark in ENVIRONMENT_MARKS):
                    continue
                listing.folders.append(path)
                inside = (f"{path}/{name}" for name in names)
                waiting += (each for each in inside if each not in left_out)
            elif path.endswith("/.git"):  # as a file, it leads git to a repository elsewhere
                continue
            elif stat.S_ISREG(status.st_mode):
                listing.files[path] = status
                listing.size += max(status.st_size, _LEAST_SIZE)
            else:  # a socket or a device holds no data
                listing.links[path] = path
                continue
            listing.is_writable = listing.is_writable or _may_change(path, status)
    return listing


def _may_change(path: str, status: os.stat_result) -> bool:
    """Its owner can always give themselves the permission."""
    return status.st_uid == os.geteuid() or os.access(path, os.W_OK)
