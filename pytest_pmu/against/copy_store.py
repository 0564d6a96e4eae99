"""A folder of copies of the user's files, each at its original's absolute path below that folder.

Tests may do anything to a copy, so each is compared with its original before it is used.
"""

import fcntl
import json
import os
import stat
import time
from collections.abc import Container, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

from pytest_pmu.against.listing import Listing
from pytest_pmu.copying import copy_file, is_real_folder, remove
from pytest_pmu.errors import PmuError
from pytest_pmu.files import replacing
from pytest_pmu.native.build import cache_folder

_LONGEST_UNUSED = 7 * 24 * 3600 * 10**9  # nanoseconds
_THREADS = 4


class CopyStore:
    def __init__(self, folder: Path, lock: int | None = None) -> None:
        """It closes the descriptor `lock` when it is closed."""
        self.folder, self._lock = folder, lock
        self.base = os.fspath(folder / "files")
        """A copy's path is this, followed by its original's."""
        self._index = folder / "index.json"
        self._checked: dict[str, int] = {}
        """When each copy was last equal to its original, by the file system's clock."""
        with suppress(OSError, ValueError, TypeError, AttributeError):  # then all is copied again
            self._checked = {root: int(when) for root, when in json.loads(self._index.read_bytes()).items()}

    def outdated(self, listing: Listing, spared: Container[str]) -> list[str]:
        """Put all of a copy right but the contents of its files, and return the files that it lacks.

        `spared` are the roots of other copies, which may lie within this one.
        """
        self._make_parents(listing.root)
        folders, current = set(listing.folders), set()
        waiting = [listing.root] if os.path.lexists(self.base + listing.root) else []
        while waiting:
            path = waiting.pop()
            copy = self.base + path
            status = os.lstat(copy)
            is_folder = stat.S_ISDIR(status.st_mode)
            if is_folder and path in folders:
                if status.st_mode & stat.S_IRWXU != stat.S_IRWXU:
                    os.chmod(copy, 0o755)
                waiting += (f"{path}/{name}" for name in os.listdir(copy))
                current.add(path)
            elif self._is_current(listing, path, status):
                current.add(path)
            elif not _is_new_bytecode(listing, path, status) and (path == listing.root or path not in spared):
                remove(Path(copy))
        for folder in listing.folders:
            if folder not in current:
                os.makedirs(self.base + folder, exist_ok=True)
        for link in listing.links.keys() - current:
            remove(Path(self.base + link))
            os.symlink(listing.links[link], self.base + link)
        return [file for file in listing.files if file not in current]

    def remove_strays(self, folders: Iterable[Path]) -> None:
        """Remove what tests have left in these folders, which hold copies and are none themselves."""
        known = {os.fspath(each) for root in map(Path, self._checked) for each in (root, *root.parents)}
        for folder in filter(is_real_folder, (Path(self.base + os.fspath(each)) for each in folders)):
            for entry in folder.iterdir():
                if os.fspath(entry).removeprefix(self.base) not in known:
                    remove(entry)

    def copy(self, files: Iterable[str], roots: Iterable[str]) -> None:
        """Complete the copies of `roots`, with the files that `outdated` gave for them."""
        with ThreadPoolExecutor(_THREADS) as threads:
            try:
                list(threads.map(self._copy_file, files))
            finally:
                threads.shutdown(cancel_futures=True)  # after Ctrl-C or a full disk
        self._index.touch()
        self._checked |= dict.fromkeys(roots, self._index.stat().st_ctime_ns)
        self._save()

    def note(self, roots: Iterable[str]) -> None:
        """Before they are copied, so that a run which is killed leaves nothing that no later one removes."""
        self._checked = dict.fromkeys(roots, 0) | self._checked
        self._save()

    def remove_unused(self) -> None:
        oldest = time.time_ns() - _LONGEST_UNUSED
        unused = [root for root, when in self._checked.items() if when < oldest or not os.path.exists(root)]
        for root in unused:
            self._make_parents(root)
            remove(Path(self.base + root))
            del self._checked[root]
        if unused:
            self._save()

    def close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def _is_current(self, listing: Listing, path: str, copy: os.stat_result) -> bool:
        if stat.S_ISLNK(copy.st_mode):
            return os.readlink(self.base + path) == listing.links.get(path)
        original = listing.files.get(path)
        if original is None or not stat.S_ISREG(copy.st_mode):
            return False
        # Every write sets a file's ctime, and no program can set it back.
        is_untouched = original.st_ctime_ns < copy.st_ctime_ns <= self._checked.get(listing.root, 0)
        return is_untouched and (copy.st_size, copy.st_mtime_ns) == (original.st_size, original.st_mtime_ns)

    def _copy_file(self, file: str) -> None:
        remove(Path(self.base + file), with_bytecode=False)
        with suppress(FileNotFoundError, PermissionError):  # the original has gone, or may not be read
            copy_file(file, self.base + file)

    def _make_parents(self, root: str) -> None:
        """A test may have put a link in the place of one, through which we would delete the user's files."""
        for parent in reversed(Path(root).parents):
            folder = Path(self.base + os.fspath(parent))
            if not is_real_folder(folder):
                remove(folder)
                folder.mkdir(parents=True)

    def _save(self) -> None:
        with replacing(self._index) as file:
            file.write(json.dumps(self._checked).encode())


def _is_new_bytecode(listing: Listing, path: str, copy: os.stat_result) -> bool:
    """It stays, or each run would compile the packages of an installer that compiles none."""
    if path in listing.files or path in listing.links or stat.S_ISLNK(copy.st_mode):
        return False
    return path.endswith("/__pycache__") or ("/__pycache__/" in path and path.endswith(".pyc"))


def lasting_store() -> CopyStore | None:
    """A store in the user's cache that no other run is using. None if the cache cannot have one."""
    with suppress(PmuError, OSError):
        stores = cache_folder().with_name("copies")
        stores.mkdir(parents=True, exist_ok=True, mode=0o700)
        if os.statvfs(stores).f_flag & getattr(os, "ST_NOEXEC", 0):
            return None
        for folder in stores.iterdir():
            if idle := _locked(folder):
                idle.remove_unused()
                idle.close()
        return next(filter(None, (_locked(stores.resolve() / str(number)) for number in count())))
    return None


def _locked(folder: Path) -> CopyStore | None:
    folder.mkdir(exist_ok=True)
    lock = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        return None
    return CopyStore(folder, lock)
