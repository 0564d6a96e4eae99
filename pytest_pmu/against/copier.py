"""Giving the checkout the user's files, so that nothing done there can change them.

A file is copied into the checkout. If that would cost much on each run, the checkout gets a link to a copy
that lasts between runs. No link leads to a file of the user's, other than a program outside the project.
"""

import os
import re
import stat
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path

from pytest_pmu.against.copy_store import CopyStore
from pytest_pmu.against.listing import Listing, list_contents
from pytest_pmu.against.relocation import Relocation
from pytest_pmu.against.scratch import Scratch
from pytest_pmu.copying import (
    NEVER_COPIED,
    copy_file,
    differs,
    is_compiled,
    is_real_folder,
    link,
    names_in,
    remove,
)
from pytest_pmu.errors import PmuError

MB = 1_000_000
# A folder with as many bytes or files is large. So is the sum of single files that a run copies anew.
LARGE_SIZE, LARGE_COUNT = 64 * MB, 2000
# What is in these holds no data, apart from the ordinary files in /dev/shm.
_KERNEL_PATH = re.compile(r"/(proc|sys|dev(?!/shm/))/")
_WAYS_OUT = (
    "List what the tests do not need in the ini key pmu_against_exclude, or keep it outside the repository "
    "and give them its absolute path"
)


class Copier:
    def __init__(
        self,
        scratch: Scratch,
        relocation: Relocation,
        left_out: Collection[Path],
        most_bytes: float,
        show: Callable[[str], None],
    ) -> None:
        """`left_out` are the user's paths that the checkout must not get."""
        self._scratch, self._relocation, self._most_bytes, self._show = scratch, relocation, most_bytes, show
        self._passing = CopyStore(scratch.folder("copies"))
        self._lasting = scratch.lasting_copies or self._passing
        ours = (scratch.path, self._lasting.folder.parent) if scratch.lasting_copies else (scratch.path,)
        self._left_out = {os.fspath(path) for path in (*left_out, *ours)}
        self._places: dict[str, str] = {}
        """What links lead to in place of each of the user's paths."""
        self._planned: list[tuple[CopyStore, Listing]] = []
        self._waiting: list[tuple[CopyStore, Listing]] = []
        self._sizes: dict[str, int] = {}
        self._copied_anew = self._announced = 0
        self.folders: dict[Path, Path] = {}
        """The user's folders that have a copy in a store, each with that copy."""

    def synchronize(self, source: Path, target: Path, linked: Collection[Path] = ()) -> None:
        """Make `target` what `source` is, absent included, and leave untouched what is equal already.

        A folder at or below one of `linked` becomes a link to a copy, unless `target` is a folder already.
        """
        if os.fspath(source) in self._left_out:
            remove(target)
        elif source.is_symlink():
            self._copy_link(source, target)
        elif source.is_dir():
            if not is_real_folder(target):
                if any(each in linked for each in (source, *source.parents)):
                    return link(target, self.destination(source, target))
                remove(target)
                target.mkdir(parents=True)
            for name in sorted((names_in(source) | names_in(target)) - NEVER_COPIED):
                self.synchronize(source / name, target / name, linked)
        elif not source.is_file() or not os.access(source, os.R_OK):
            remove(target)
        elif target.is_symlink() or differs(source, target) or _may_run(source) != _may_run(target):
            self._copy_file(source, target)
        return None

    def destination(self, path: Path, link: Path) -> Path:
        """Where a link in the checkout is to lead, so that it stands for `path`."""
        moved = self._relocation.path(path)
        if moved == os.fspath(link):
            return self.copy_of(path)
        stand_in = self._without_copy(os.fspath(path))
        return Path(stand_in) if stand_in else self.copy_of(path)

    def copy_of(self, path: Path, *, lasting: bool = False) -> Path:
        """Where its copy will be after `complete`. What this user cannot change needs none."""
        root = os.path.realpath(path)
        if root not in self._places:
            store = self._lasting if lasting else None
            self._places[root] = root if self._needs_no_copy(root) else self._planned_copy(root, store)
        return Path(self._places[root])

    def complete(self) -> None:
        """Make or correct the copies that have been asked for."""
        waiting, self._waiting = self._waiting, []
        for store in dict.fromkeys(store for store, _ in waiting):
            listings = [listing for its_store, listing in waiting if its_store is store]
            try:
                self._update(store, listings)
            except OSError as error:
                variable = "TMPDIR" if store is self._passing else "XDG_CACHE_HOME"
                raise PmuError(
                    f"cannot copy your files, mainly {_largest(self._sizes)}, to {store.folder}: "
                    f"{error.strerror}. Make room there, or set {variable} to another place. {_WAYS_OUT}."
                ) from None
        if self._copied_anew - self._announced > 2 * LARGE_SIZE:
            self._announced = self._copied_anew
            self._show(f"\npmu: each run copies {_size(self._copied_anew)} of your files. {_WAYS_OUT}. ")

    def restore(self) -> None:
        """Undo what tests or a command have done to the copies in the stores."""
        self._waiting = list(self._planned)
        self.complete()

    def small_copies(self, but: Collection[Path]) -> dict[Path, Path]:
        """Those that are cheap to look at before each test, each with its original."""
        roots = (listing.root for store, listing in self._planned if store is self._passing)
        return {Path(self._passing.base + root): Path(root) for root in roots if Path(root) not in but}

    def original(self, path: Path) -> Path:
        """The user's path, if this is that of a copy in a store."""
        for store in (self._passing, self._lasting):
            if os.fspath(path).startswith(f"{store.base}/"):
                return Path(os.fspath(path).removeprefix(store.base))
        return path

    def detach(self, folder: Path) -> None:
        """Replace the links, hard or symbolic, by which git or an installer has tied it to other files."""
        for parent, folders, files in os.walk(folder):
            for path in (Path(parent, name) for name in (*folders, *files)):
                status = path.lstat()
                if stat.S_ISLNK(status.st_mode):
                    real = Path(os.path.realpath(path))
                    if not real.is_relative_to(self._scratch.path) and self.original(real) == real:
                        link(path, self.destination(real, path))
                elif stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
                    draft = self._scratch.path / "detached"
                    copy_file(path, draft)
                    draft.replace(path)

    def _copy_link(self, source: Path, target: Path) -> None:
        pointed_at = Path(os.path.normpath(source.parent / source.readlink()))
        destination = self.destination(pointed_at, target)
        holds_there = Path(os.path.normpath(target.parent / source.readlink())) == destination
        is_relative = not source.readlink().is_absolute()
        link(target, source.readlink() if holds_there and is_relative else destination)

    def _copy_file(self, source: Path, target: Path) -> None:
        size = source.stat().st_size
        # A file that git has checked out stays a file, and a link stays a link.
        is_beyond_budget = self._copied_anew + size > LARGE_SIZE and not target.exists()
        is_ours = source.is_relative_to(self._scratch.path)
        if size >= MB and not is_ours and (target.is_symlink() or is_beyond_budget):
            link(target, self.copy_of(source, lasting=True))
            return
        self._copied_anew += 0 if is_ours else size
        self._check_size()
        remove(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        copy_file(source, target)

    def _without_copy(self, path: str) -> str | None:
        """Where a link to it may lead, if that takes no copy of its own."""
        moved = self._relocation.path(path)
        if moved != path or Path(path).is_relative_to(self._scratch.path):
            return moved
        # A program may look for its libraries beside itself.
        return path if _is_program(path) or self._needs_no_copy(os.path.realpath(path)) else None

    def _needs_no_copy(self, root: str) -> bool:
        with suppress(OSError):
            return bool(_KERNEL_PATH.match(f"{root}/") or os.statvfs(root).f_flag & os.ST_RDONLY)
        return False

    def _planned_copy(self, root: str, store: CopyStore | None) -> str:
        """Without a `store`, its size decides which one it goes to."""
        listing = list_contents(root, self._left_out, self._without_copy, self._most_bytes - self._total())
        if not listing.is_writable and os.path.exists(root):
            return root
        self._sizes[root] = listing.size
        self._check_size()
        is_large = listing.size >= LARGE_SIZE or len(listing.files) >= LARGE_COUNT
        store = store or (self._lasting if is_large else self._passing)
        self._planned.append((store, listing))
        self._waiting.append((store, listing))
        if listing.folders:
            self.folders[Path(root)] = Path(store.base + root)
        return store.base + root

    def _update(self, store: CopyStore, listings: list[Listing]) -> None:
        roots = [listing.root for listing in listings]
        store.note(roots)
        files: dict[str, None] = {}
        sizes = {}
        for listing in listings:
            outdated = store.outdated(listing, self._places)
            files |= dict.fromkeys(outdated)
            sizes[listing.root] = sum(listing.files[file].st_size for file in outdated)
        if store is self._passing:
            self._copied_anew += sum(sizes.values())
        elif sum(sizes.values()) >= LARGE_SIZE:
            self._show(
                f"\npmu: copying {_size(sum(sizes.values()))}, mainly {_largest(sizes)}, to {store.folder}, "
                "so that no test can change your files. Later runs copy only what has changed. "
            )
        store.copy(files, roots)
        # A test can get from a copy to the folders above it, by resolving the link.
        above = {folder for root in roots for folder in Path(root).parents}
        above = {
            each for each in above if self._places.keys().isdisjoint(map(os.fspath, (each, *each.parents)))
        }
        store.remove_strays(above)
        for folder in above:
            self._link_neighbours(store, folder)

    def _link_neighbours(self, store: CopyStore, folder: Path) -> None:
        """Beside a copy of a part of the project, have the rest of that folder as the checkout has it."""
        moved = self._relocation.path(folder)
        for name in names_in(folder) if moved != os.fspath(folder) else ():
            neighbour = f"{store.base}{folder}/{name}"
            if not os.path.lexists(neighbour):
                os.symlink(f"{moved}/{name}", neighbour)

    def _total(self) -> int:
        return self._copied_anew + sum(self._sizes.values())

    def _check_size(self) -> None:
        if self._total() > self._most_bytes:
            raise PmuError(
                "tests run on copies, so that they cannot change your files, and these would take over "
                f"{_size(self._most_bytes)}. The largest part is {_largest(self._sizes)}. {_WAYS_OUT}. "
                "Or raise the ini key pmu_against_copy_limit, which is in GB."
            )


def _may_run(file: Path | str) -> bool:
    return os.access(file, os.X_OK)


def _is_program(path: str) -> bool:
    if not (os.path.isfile(path) and _may_run(path)):
        return False
    with suppress(OSError), open(path, "rb") as file:
        return file.read(2) == b"#!" or is_compiled(Path(path))
    return False


def _largest(sizes: Mapping[str, int]) -> str:
    return max(sizes, key=sizes.__getitem__, default="the working tree")


def _size(size: float) -> str:
    return f"{size / (1000 * MB):,.1f} GB" if size >= 1000 * MB else f"{size / MB:,.0f} MB"
