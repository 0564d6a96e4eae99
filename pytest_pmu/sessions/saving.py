"""Where a run's session goes, without ever costing the user a good baseline."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pytest_pmu.errors import SessionError
from pytest_pmu.files import check_writable, locked
from pytest_pmu.model import Measurement, Session, Status
from pytest_pmu.sessions.journal import Journal
from pytest_pmu.sessions.keeping import as_baseline, keeping, kept_tests
from pytest_pmu.sessions.storage import is_stored, new_session_path, newest_passed
from pytest_pmu.sessions.writer import DEFAULT_LEVEL, write_holding_lock, write_session


class Saved(NamedTuple):
    path: Path
    spared: Path | None
    """The file that it was to replace and did not."""
    kept: int
    """How many tests have kept their earlier figures."""


class Saver:
    def __init__(self, target: Path | None, storage: Path, header: Session, level: int | None) -> None:
        """Without a `target`, the session gets the next number in `storage`."""
        self._target, self._storage, self._header = target, storage, header
        self._level = level or DEFAULT_LEVEL
        self._journal: Journal | None = None
        if target:
            _check_target(target)

    @cached_property
    def _stored(self) -> Path:
        return new_session_path(self._storage)

    def path_if_red(self) -> Path:
        """A failed comparison replaces no file: a retry would find its own figures there, and pass."""
        target = self._target
        return target if target and not target.exists() else self._stored

    def journal(self, test: str, measurements: Sequence[Measurement]) -> None:
        # The measurements are still in memory, and saving them reports the same trouble.
        with suppress(SessionError):
            self._journal = self._journal or Journal(self._target or self._stored, self._header)
            self._journal.add(test, measurements)

    def save(self, session: Session, why_absent: Callable[[str], Status | None], *, replace: bool) -> Saved:
        """If it takes a baseline's place, it keeps that one's figures of the tests that it left out."""
        becomes_baseline = replace and bool(self._target or (session.passed and not session.partial))
        try:
            if becomes_baseline:
                with self._place_of_baseline() as path:
                    earlier = self.replaced()
                    session = keeping(earlier, session, why_absent) if earlier else session
                    write_holding_lock(path, session, self._level)
            else:
                path = self.path_if_red()
                write_session(path, session, self._level)
        except Exception as error:
            if self._journal and self._journal.path.exists():
                error.args = (f"{error} To recover: pytest-pmu merge -o run.pmu {self._journal.path}",)
            raise
        self.discard()
        return Saved(path, self._target if self._target != path else None, len(kept_tests(session)))

    @contextmanager
    def _place_of_baseline(self) -> Iterator[Path]:
        """No other recording can replace the baseline meanwhile."""
        path = self._target or self._stored
        with nullcontext() if path.exists() else _folder_locked(path.parent), locked(path):
            # A run that began later may have ended sooner, and the highest number is the default baseline.
            is_overtaken = not self._target and _has_later_session(path)
            yield new_session_path(self._storage) if is_overtaken else path

    def replaced(self) -> Session | None:
        """The baseline whose place a passing recording takes."""
        from pytest_pmu.sessions.reader import read_session  # a red run replaces none

        with suppress(SessionError):
            path = self._target or newest_passed(self._storage)
            return as_baseline(read_session(path)) if path.is_file() else None
        return None

    def discard(self) -> None:
        if self._journal:
            self._journal.discard()

    def close(self) -> None:
        if self._journal:
            self._journal.close()


@contextmanager
def _folder_locked(folder: Path) -> Iterator[None]:
    """For a file that does not exist yet, and so has no lock of its own."""
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _has_later_session(path: Path) -> bool:
    return any(is_stored(other) and int(other.stem) > int(path.stem) for other in path.parent.iterdir())


def _check_target(path: Path) -> None:
    """Before the tests, so that their time is not wasted."""
    if path.is_dir():
        raise SessionError(f"{path} is a folder. Name a file, as in --pmu-record={path / 'base.pmu'}.")
    if path.is_file() and path.suffix not in (".pmu", ".jsonl") and path.stat().st_size:
        from pytest_pmu.sessions.reader import read_header

        try:
            read_header(path)
        except SessionError:
            raise SessionError(
                f"{path} is not a session, and recording would replace it. Name another file."
            ) from None
    check_writable(path)
