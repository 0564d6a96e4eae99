"""Measuring today's tests on the code of a git revision."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pytest_pmu.against import baseline_checks, binaries
from pytest_pmu.against.baseline_checks import listed
from pytest_pmu.against.checkout import Checkout
from pytest_pmu.against.copying import differs
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.against.own_tests import OwnTests
from pytest_pmu.against.recording import Recording, Selection, record
from pytest_pmu.against.repository import Repository
from pytest_pmu.against.scratch import Scratch
from pytest_pmu.against.start import empty_folders, start_in
from pytest_pmu.errors import PmuError
from pytest_pmu.model import Note, Status
from pytest_pmu.sessions.revision import describe_revision

# An access time in 2020, in nanoseconds. With 0, `os.stat` would have less arithmetic to do on one side.
_UNREAD = 1_600_000_000 * 10**9


@dataclass(frozen=True, slots=True)
class MeasuredRevision:
    checkout: Checkout
    recording: Recording
    own_tests: OwnTests
    notes: Sequence[Note]

    def statuses(self, tests: Iterable[str]) -> dict[str, Status]:
        """Those of today's tests that the revision has, and that could not be measured there."""
        session = self.recording.session
        unmeasured = set(tests) - {each.test for each in session.measurements}
        found = {test: self.own_tests.status(test, session.revision["commit"][:7]) for test in unmeasured}
        return {test: status for test, status in sorted(found.items()) if status}


def measure(
    invocation: Invocation, ref: str, scratch: Scratch, show: Callable[[str], None]
) -> MeasuredRevision:
    """Leaves today's code in the checkout, and in `scratch` the `Start` with which to measure it.

    `show` gets the progress as text: a line for each step, which grows by a character for each test.
    """
    repository = Repository(invocation.root)
    commit = repository.resolve(ref)
    label = f"{ref} ({commit[:7]})"
    try:
        checkout = Checkout(invocation, repository, scratch)
        checkout.fill(commit)
        if invocation.build:
            show(f"\npmu: building {label} ")
            checkout.build(invocation.build, lambda: show("."))
        baseline_checks.refuse_installed_copy(checkout)
        show(f"\npmu: measuring today's tests on {label} ")
        checkout.finish()
        start = start_in(checkout, invocation)
        start.save(scratch.path)
        _forget_reads(checkout.revision_files)
        own_tests, run = OwnTests(checkout, invocation.root), partial(record, invocation, checkout, start)

        def run_again(selection: Selection) -> Recording:
            show(f"\npmu: trying the rest with the test files of {label} ")
            return run(selection, show)

        recording = own_tests.complete(run(Selection(), show), run_again)
        used = _files_read(checkout.revision_files, recording)
        baseline_checks.check_baseline(invocation, checkout, recording, used)
        changed = repository.changed_since(commit)
        has_all_code = all((checkout.top / f).exists() for f in repository.files() if f.suffix == ".py")
        is_head = commit == repository.head() and not changed and has_all_code
        notes = [
            *_notes(checkout, used, own_tests, is_head=is_head),
            *binaries.check_builds(checkout, used, changed),
        ]
        checkout.switch_to_today()
        empty_folders(checkout, invocation)
    except (PmuError, OSError) as error:
        raise PmuError(f"--pmu-against={ref}: {error}") from None
    # Neither a bound that the old code breaks nor a new test that fails on it is a fault of the baseline.
    # `MeasuredRevision.statuses` says which failures count.
    statuses = {
        test: status._replace(kind="skipped") if status.kind == "failed" else status
        for test, status in recording.session.statuses.items()
    }
    revision = describe_revision(invocation.root, commit)
    session = replace(recording.session, revision=revision, passed=True, statuses=statuses)
    return MeasuredRevision(checkout, replace(recording, session=session), own_tests, notes)


def _forget_reads(files: Iterable[Path]) -> None:
    """From here on, an access time shows that some process has read a file, in whatever language."""
    for file in files:
        os.utime(file, ns=(_UNREAD, file.lstat().st_mtime_ns), follow_symlinks=False)


def _files_read(files: Mapping[Path, Path], recording: Recording) -> dict[Path, Path]:
    imported = {file for _, file in recording.imports}
    # A link is not the revision's, and tools read hidden files unasked.
    real = (file for file in files if file.is_file() and not (file.is_symlink() or file.name[0] == "."))
    return {file: files[file] for file in real if file in imported or file.stat().st_atime_ns != _UNREAD}


def _notes(checkout: Checkout, used: Mapping[Path, Path], own: OwnTests, *, is_head: bool) -> Iterable[Note]:
    changed = listed(checkout.shown(todays) for file, todays in used.items() if differs(file, todays))
    if used:
        difference = f"changed since: {changed}" if changed else "none has changed since"
        files = "1 file" if len(used) == 1 else f"{len(used):,} files"
        yield Note("files-used", f"the baseline used {files} of its revision; {difference}")
    if is_head:
        yield Note(
            "baseline-is-head",
            "the baseline is HEAD, and nothing has been edited, so the code was compared with "
            "itself. To gate a pull request, name a commit of the branch that it goes into.",
        )
    if own.measured:
        files = listed({file for files in own.measured.values() for file in files})
        yield Note(
            "own-test-files",
            f"{len(own.measured):,} of the tests could run on the revision only with its own {files}",
        )
