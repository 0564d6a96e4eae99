"""Where a run's session goes, without ever costing the user a good baseline."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pytest_pmu.errors import SessionError
from pytest_pmu.files import check_writable
from pytest_pmu.model import Measurement, Session
from pytest_pmu.sessions.journal import Journal
from pytest_pmu.sessions.reader import read_header, read_session
from pytest_pmu.sessions.storage import new_session_path, newest_passed
from pytest_pmu.sessions.writer import DEFAULT_LEVEL, write_session


class Saver:
    def __init__(self, target: Path | None, storage: Path, header: Session, level: int | None) -> None:
        """Without a `target`, the session gets the next number in `storage`."""
        self._target, self._storage, self._header, self._level = (
            target,
            storage,
            header,
            level or DEFAULT_LEVEL,
        )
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

    def save(self, session: Session, *, replace: bool) -> tuple[Path, Path | None]:
        """Where the session is now, and the file that it was to replace and did not."""
        wanted = self._target
        path = wanted or self._stored if replace else self.path_if_red()
        try:
            write_session(path, session, self._level)
        except Exception as error:
            if self._journal and self._journal.path.exists():
                error.args = (f"{error} To recover: pytest-pmu merge -o run.pmu {self._journal.path}",)
            raise
        self.discard()
        return path, wanted if wanted != path else None

    def replaced(self) -> Session | None:
        """The baseline whose place a passing recording takes."""
        with suppress(SessionError):
            path = self._target or newest_passed(self._storage)
            return read_session(path) if path.is_file() else None
        return None

    def discard(self) -> None:
        if self._journal:
            self._journal.discard()

    def close(self) -> None:
        if self._journal:
            self._journal.close()


def _check_target(path: Path) -> None:
    """Before the tests, so that their time is not wasted."""
    if path.is_dir():
        raise SessionError(f"{path} is a folder. Name a file, as in --pmu-record={path / 'base.pmu'}.")
    if path.is_file() and path.suffix not in (".pmu", ".jsonl") and path.stat().st_size:
        try:
            read_header(path)
        except SessionError:
            raise SessionError(
                f"{path} is not a session, and recording would replace it. Name another file."
            ) from None
    check_writable(path)
