"""Measuring today's tests on the code of a git revision, and then putting today's code in its place."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib.util import cache_from_source
from pathlib import Path

from pytest_pmu.against import baseline_checks, binaries
from pytest_pmu.against.baseline_checks import listed
from pytest_pmu.against.cache import Cache
from pytest_pmu.against.checkout import Checkout
from pytest_pmu.against.copying import differs
from pytest_pmu.against.dependencies import installed_differently, ungated_dependencies
from pytest_pmu.against.digests import code_digest
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.against.own_tests import OwnTests
from pytest_pmu.against.recording import Recording, Selection, record
from pytest_pmu.against.repository import Repository
from pytest_pmu.against.runs import Runs
from pytest_pmu.against.scratch import Scratch
from pytest_pmu.against.start import Start, empty_folders, start_in
from pytest_pmu.errors import PmuError
from pytest_pmu.model import Note, Status
from pytest_pmu.sessions.revision import describe_revision
from pytest_pmu.sessions.storage import make_folder

# An access time in 2020, in nanoseconds. With 0, `os.stat` would have less arithmetic to do on one side.
_UNREAD = 1_600_000_000 * 10**9

Show = Callable[[str], None]
"""It gets the progress as text: a line for each step, which grows by a character for each test."""


@dataclass(frozen=True, slots=True)
class MeasuredRevision:
    commit: str
    checkout: Checkout
    recording: Recording
    own_tests: OwnTests
    used: Mapping[Path, Path]
    """The revision's files that the tests read, each with the place of today's."""
    installed: Mapping[str, str]
    """The versions of the dependencies that --pmu-install installed."""
    notes: Sequence[Note]
    served_by: Cache | None
    """The cache, if the results came from it."""

    def statuses(self, tests: Iterable[str]) -> dict[str, Status]:
        """Those of today's tests that the revision has, and that could not be measured there."""
        unmeasured = set(tests) - {each.test for each in self.recording.session.measurements}
        found = {test: self.own_tests.status(test, self.commit[:7]) for test in unmeasured}
        return {test: status for test, status in sorted(found.items()) if status}


@dataclass(frozen=True, slots=True)
class Today:
    """Today's side, ready to be measured."""

    checkout: Checkout
    installed: Mapping[str, str]
    notes: Sequence[Note]
    warnings: Sequence[Note]


@contextmanager
def naming_the_option(ref: str) -> Iterator[None]:
    try:
        yield
    except (PmuError, OSError) as error:
        raise PmuError(f"--pmu-against={ref}: {error}") from None


def measure(
    invocation: Invocation,
    commit: str,
    name: str,
    scratch: Scratch,
    show: Show,
    *,
    today_follows: bool = True,
) -> MeasuredRevision:
    """`name` is what the user calls the commit."""
    label = commit[:7] if name == commit else f"{name} ({commit[:7]})"
    if invocation.use_cache and invocation.storage:
        with suppress(OSError):  # or only today's side would have this folder
            make_folder(invocation.storage)
    checkout = Checkout(invocation, Repository(invocation.root), scratch, show)
    checkout.check_size(today_follows=today_follows and not invocation.install)
    checkout.fill(commit)
    if invocation.install:
        checkout.restore_pins()
        show(f"\npmu: installing {label} ")
        checkout.install(invocation.install, lambda: show("."))
    elif invocation.build:
        show(f"\npmu: building {label} ")
        checkout.build(invocation.build, lambda: show("."))
    start = _finish(checkout, invocation)
    runs = Runs(invocation, checkout, start, commit, label, show)
    _forget_reads(checkout.revision_files)
    own_tests = OwnTests(checkout, invocation.root)
    recording = own_tests.complete(runs.record(Selection()), runs.record)
    read = {*runs.cached_reads, *_files_read(checkout.revision_files, recording)}
    used = {file: todays for file, todays in checkout.revision_files.items() if file in read}
    baseline_checks.check_baseline(invocation, checkout, recording, used)
    runs.finish(used)
    notes = [*runs.notes, *_own_tests_note(own_tests)]
    # Neither a bound that the old code breaks nor a new test that fails on it is a fault of the baseline.
    # `MeasuredRevision.statuses` says which failures count.
    statuses = {
        test: status._replace(kind="skipped") if status.kind == "failed" else status
        for test, status in recording.session.statuses.items()
    }
    revision = describe_revision(invocation.root, commit)
    session = replace(recording.session, revision=revision, passed=True, statuses=statuses)
    recording, installed = replace(recording, session=session), _installed(checkout)
    return MeasuredRevision(commit, checkout, recording, own_tests, used, installed, notes, runs.served_by)


def switch_to_today(revision: MeasuredRevision, invocation: Invocation, show: Show) -> Today:
    """Leaves today's code in the checkout, and in the scratch folder the `Start` with which to measure it."""
    checkout, used, repository = revision.checkout, revision.used, Repository(invocation.root)
    edited = repository.changed_since(revision.commit)
    has_all_code = all((checkout.top / f).exists() for f in repository.files() if f.suffix == ".py")
    is_head = revision.commit == repository.head() and not edited and has_all_code
    if invocation.install:
        before = {file: code_digest(file) for file in used}
        checkout = _install_today(revision, invocation, repository, show)
        changed = [todays for file, todays in used.items() if code_digest(file) != before[file]]
        notes, warnings = [*installed_differently(revision.installed, _installed(checkout))], []
    else:
        changed = [todays for file, todays in used.items() if differs(file, todays)]
        notes = [*binaries.check_builds(checkout, used, edited)]
        warnings = [*ungated_dependencies(checkout)]
        checkout.switch_to_today()
    empty_folders(checkout, invocation)
    notes[:0] = _changes_notes(len(used), [*map(checkout.shown, changed)], is_head=is_head)
    return Today(checkout, _installed(checkout), notes, warnings)


def _install_today(
    revision: MeasuredRevision, invocation: Invocation, repository: Repository, show: Show
) -> Checkout:
    """At the revision's paths and by the same steps, so that nothing of its build is left."""
    assert invocation.install
    scratch = revision.checkout.scratch
    scratch.discard(keep=["own-tests"])
    checkout = Checkout(invocation, repository, scratch, show)
    checkout.fill_from_working_tree(revision.commit)
    show("\npmu: installing today's code ")
    try:
        checkout.install(invocation.install, lambda: show("."))
    except PmuError as error:
        raise PmuError(f"on today's code, {error}") from None
    # The revision's measuring processes found the bytecode that collecting had left.
    record(invocation, checkout, _finish(checkout, invocation), Selection(collect_only=True), lambda _: None)
    return checkout


def _finish(checkout: Checkout, invocation: Invocation) -> Start:
    baseline_checks.refuse_installed_copy(checkout)
    checkout.finish()
    start = start_in(checkout, invocation)
    start.save(checkout.scratch.path)
    return start


def _installed(checkout: Checkout) -> dict[str, str]:
    own = checkout.installation
    return (
        {each.name: each.version for each in own.distributions() if not own.is_project(each)} if own else {}
    )


def _forget_reads(files: Iterable[Path]) -> None:
    """From here on, an access time shows that some process has read a file, in whatever language."""
    for file in (each for source in files for each in _with_bytecode(source)):
        with suppress(FileNotFoundError):
            os.utime(file, ns=(_UNREAD, file.lstat().st_mtime_ns), follow_symlinks=False)


def _files_read(files: Iterable[Path], recording: Recording) -> Iterator[Path]:
    imported = {file for _, file in recording.imports}
    # A link is not the revision's, and tools read hidden files unasked.
    for file in (file for file in files if file.is_file() and not (file.is_symlink() or file.name[0] == ".")):
        if file in imported or any(each.stat().st_atime_ns != _UNREAD for each in _with_bytecode(file)):
            yield file


def _with_bytecode(file: Path) -> list[Path]:
    """Python does not read a module's source if an installer has compiled it."""
    is_compiled = file.suffix == ".py" and os.path.exists(cache_from_source(file))
    return [file, Path(cache_from_source(file))] if is_compiled else [file]


def _changes_notes(used: int, changed: Collection[str], *, is_head: bool) -> Iterator[Note]:
    if used:
        difference = f"changed since: {listed(changed)}" if changed else "none has changed since"
        files = "1 file" if used == 1 else f"{used:,} files"
        yield Note("files-used", f"the baseline used {files} of its revision; {difference}")
    if is_head:
        yield Note(
            "baseline-is-head",
            "the baseline is HEAD, and nothing has been edited, so the code was compared with "
            "itself. To gate a pull request, name a commit of the branch that it goes into.",
        )


def _own_tests_note(own: OwnTests) -> Iterator[Note]:
    if own.measured:
        files = listed({file for files in own.measured.values() for file in files})
        yield Note(
            "own-test-files",
            f"{len(own.measured):,} of the tests could run on the revision only with its own {files}",
        )
