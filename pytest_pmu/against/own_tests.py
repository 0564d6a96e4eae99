"""Falling back on the revision's own test files, for old tests that today's files cannot run there."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pytest_pmu.against.checkout import Checkout
from pytest_pmu.against.copying import differs, files_below
from pytest_pmu.against.recording import Recording, Selection
from pytest_pmu.against.unchanged_tests import defines, is_unchanged
from pytest_pmu.model import Status

_ONE_RUN = "leave it out of this one run with --deselect"


class OwnTests:
    """Keeps the revision's version of each test file in `folder`, and knows which tests the revision has."""

    def __init__(self, checkout: Checkout, root: Path) -> None:
        self._checkout = checkout
        self._root = root
        self._folder = checkout.scratch.path / "own-tests"
        self._collected: dict[str, set[str]] = {}
        """The revision's own tests, in each file where pytest could tell."""
        self._errors: Mapping[str, str] = {}
        self._raised: Mapping[str, str] = {}
        self.measured: dict[str, list[Path]] = {}
        """Each test that was measured with the revision's own files, with those files."""

    def complete(self, first: Recording, record: Callable[[Selection], Recording]) -> Recording:
        """Add what can be measured with the revision's own files in place, trying the fewest first."""
        result, self._errors, self._raised = first, first.errors, first.raised
        self._note_collected(first, set())
        for files, collect_only in self._attempts(first):
            done = {each.test for each in result.session.measurements}
            if all(name in done or not self._may_have(name) for name in first.errors):
                break
            self._put(files, self._folder)
            top, today = self._checkout.top, self._checkout.today
            modules = {str(top / file): str(today / file) for file in files if self._is_module(file)}
            again = record(Selection(sorted(done), modules, collect_only))
            self._put(files, today)
            self._note_collected(again, files)
            for test in {each.test for each in again.session.measurements}:
                own = (f for f in files if not self._is_module(f) or f == self._file_of(test))
                self.measured[test] = sorted(own)
            measurements = (*result.session.measurements, *again.session.measurements)
            session = result.session if result.session.measurements else again.session
            result = replace(
                result,
                session=replace(session, measurements=tuple(sorted(measurements, key=lambda m: m.key))),
                imports=result.imports | again.imports,
                breakdown=result.breakdown and again.breakdown,
            )
        return result

    def status(self, test: str, commit: str) -> Status | None:
        """For a test of today's that has no figure in the baseline. None if the revision lacks it."""
        if not self._has(test):
            return None
        name = PurePosixPath(test.partition("::")[0])
        places = (test, *map(str, (name, *name.parents)))
        place = next((each for each in places if each in self._errors), "")
        cause = self._why_unrunnable(test, commit, self._errors.get(place, "it gave no figure"))
        raised = self._raised.get(place, "")
        return Status("unrunnable", cause, brief=raised and self._why_unrunnable(test, commit, raised))

    def _why_unrunnable(self, test: str, commit: str, error: str) -> str:
        file = self._file_of(test)
        if self._is_changed(file) and not is_unchanged(
            self._folder / file, self._checkout.today / file, test
        ):
            return (
                f"it has changed since {commit}, and today's version cannot run there ({error}). If it was "
                f"rewritten for new code, rename it, so that it counts as new, or {_ONE_RUN}. If only other "
                "tests need the new code, import that inside them."
            )
        return (
            f"it cannot run on {commit} ({error}). If that revision must be built first, give --pmu-build. "
            f"If only this change makes the test work, rename it, so that it counts as new, or {_ONE_RUN}."
        )

    def _attempts(self, first: Recording) -> Iterator[tuple[set[Path], bool]]:
        """Sets of files, each with whether it serves only to learn which tests the revision has."""
        checkout = self._checkout
        if not any(map(self._may_have, first.errors)):
            return
        carried = (file.relative_to(checkout.top) for file in checkout.tests.carried_tests)
        files = {*files_below(self._folder), *carried}
        changed = {file for file in files if differs(self._folder / file, checkout.today / file)}
        modules = {file for file in changed if self._is_module(file)}
        # New modules stay: the arguments may name them.
        old = {f for f in modules if (self._folder / f).exists() and (checkout.today / f).exists()}
        failed = old & {self._file_of(name) for name in first.errors}
        others = changed - modules
        is_new_helper = {f for f in others if f.name != "conftest.py" and not (self._folder / f).exists()}
        support = {file for file in others - is_new_helper if file.suffix == ".py"}
        tried: list[set[Path]] = [set()]
        for each in (failed, support, support | old):
            if each not in tried:
                tried.append(each)
                yield each, False
        if others | old not in tried and any(file.suffix != ".py" for file in others):
            yield others | old, True  # with other data, they would be other tests

    def _put(self, files: set[Path], source: Path) -> None:
        for file in files:
            self._checkout.copier.synchronize(source / file, self._checkout.top / file)
        self._checkout.copier.complete()

    def _note_collected(self, recording: Recording, own_files: set[Path]) -> None:
        for name, tests in recording.collected.items():
            if self._file_of(name) in own_files or not self._is_changed(self._file_of(name)):
                self._collected[name] = set(tests)

    def _has(self, test: str) -> bool:
        name = test.partition("::")[0]
        return test in self._collected[name] if name in self._collected else self._may_have(test)

    def _may_have(self, name: str) -> bool:
        """Whether the revision has a folder, a file or a test, as far as its source shows."""
        file = self._file_of(name)
        todays, own = self._checkout.today / file, self._folder / file
        if self._checkout.top / file not in self._checkout.tests.carried_tests:
            # A file with doctests, a folder, or a test that is installed.
            return self._checkout.top / file in self._checkout.revision_files or not todays.is_file()
        if "::" not in name or not own.is_file():
            return own.exists()
        return defines(own, name) or not defines(todays, name)

    def _is_changed(self, file: Path) -> bool:
        is_carried = self._checkout.top / file in self._checkout.tests.carried_tests
        return is_carried and differs(self._folder / file, self._checkout.today / file)

    def _is_module(self, file: Path) -> bool:
        versions = (self._folder / file, self._checkout.today / file)
        return file.name != "conftest.py" and any(map(self._checkout.tests.is_test_file, versions))

    def _file_of(self, test: str) -> Path:
        """Relative to the top of the repository, as all files are here. Ids start at the project's root."""
        return Path(os.path.relpath(self._root / test.partition("::")[0], self._checkout.today))
