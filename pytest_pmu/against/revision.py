"""Measuring today's tests on the code of a git revision."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pytest_pmu.against import baseline_checks, reads
from pytest_pmu.against.digests import code_digest
from pytest_pmu.against.own_tests import MENTIONS_THE_PLUGIN, OwnTests
from pytest_pmu.against.side import Context, Side
from pytest_pmu.against.unchanged_tests import checksum_without_name
from pytest_pmu.errors import PmuError
from pytest_pmu.measure.job import RunStopped
from pytest_pmu.measure.planned import Figures, PlannedTest, Result, figures_in
from pytest_pmu.measure.record import record
from pytest_pmu.model import Status
from pytest_pmu.redaction import secrets_now
from pytest_pmu.sessions.packages import versions
from pytest_pmu.tracebacks import exception_in
from pytest_pmu.workers.messages import Listed
from pytest_pmu.workers.process import WorkerLost

_LONGEST_ERROR = 300


@dataclass(slots=True)
class Facts:
    """What measuring a revision has shown beside its figures. It is cached with them, as JSON."""

    gated: dict[str, str] = field(default_factory=dict)
    """The tests that the revision's own files mark, each with its `checksum_without_name`."""
    used: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The files that the tests read, by their place in the scratch folder: a name and a checksum."""
    libraries: list[str] = field(default_factory=list)
    packages: dict[str, str] = field(default_factory=dict)
    """The versions of those that the tests imported."""
    installed: dict[str, str] = field(default_factory=dict)
    pins: Sequence[Sequence[str]] = ()
    """The fields of each `Pin`."""
    ran_own_version: list[str] = field(default_factory=list)
    """The tests that gave figures with the revision's own files, after today's version gave none."""
    own_files: dict[str, list[str]] = field(default_factory=dict)
    """For those of them whose figures stand, as the test is the same: those files."""
    new_data: dict[str, list[str]] = field(default_factory=dict)
    """For each test: the files of `NewData` that it was measured with."""


class Revision:
    def __init__(self, context: Context, commit: str, name: str) -> None:
        """`name` is what the user calls the commit."""
        self.commit, self._context = commit, context
        self.label = commit[:7] if name == commit else f"{name} ({commit[:7]})"
        self.side = Side(context, commit, self.label)
        self._listed: Listed | None = None
        self.facts = Facts()
        self.errors: dict[str, Status] = {}
        """Why today's version of a test gave no figure."""
        self.unrunnable: dict[str, Status] = {}
        """Those of them that the revision has, and for which its own version cannot stand in."""
        self.unlisted = ""
        """Why its own tests could not be listed."""

    @cached_property
    def own_tests(self) -> OwnTests:
        return OwnTests(self.side.checkout, self._context.invocation.root)

    def list_tests(self, *, has_marked: bool) -> Listed:
        """Fills `facts.gated`. `has_marked` is whether today's run has a marked test."""
        if self._listed is None:
            self.facts.pins = self.side.checkout.pins  # this also puts its files in their place
            self.facts.installed = self.side.installed
            is_needed = has_marked or self.own_tests.may_mark_other_tests()
            self._listed = self._list_own_tests() if is_needed else Listed({}, ())
        return self._listed

    def measure(self, tests: Sequence[PlannedTest], following: Figures, layout: int = 0) -> Figures:
        """As `record`. Layout 0 must come first. Raises PmuError if the revision is no true baseline."""
        if not layout:
            return self._measure_first(tests, following)
        return figures_in(self._record_in_groups(tests, following, layout)[0])

    def by_own_files(self, tests: Sequence[PlannedTest]) -> dict[tuple[Path, ...], list[PlannedTest]]:
        """The tests by the files that they were measured with, as `Side.pool` takes them."""
        groups: dict[tuple[Path, ...], list[PlannedTest]] = {}
        for test in tests:
            files = self.facts.own_files.get(test.id) or self.facts.new_data.get(test.id, [])
            groups.setdefault(tuple(map(Path, files)), []).append(test)
        return groups

    def _measure_first(self, tests: Sequence[PlannedTest], following: Figures) -> Figures:
        checkout, show = self.side.checkout, self._context.show
        own, listed = self.own_tests, self.list_tests(has_marked=True)
        if not listed.files and any(test.route.plan.evidence for test in tests):
            with self.side.pool(tests) as pool:
                pool.compile()
        reads.forget_reads(checkout.revision_files)
        show(f"\npmu: measuring today's tests on {self.label} ")
        results, breakdown = self._record_todays_version(tests, following, listed)
        figures = figures_in(results)
        failed = {test: result for test, result in results.items() if test not in figures}
        self.errors |= {test: _error_in(result) for test, result in failed.items()}
        old = [test for test in tests if test.id in failed and own.has(test.id, listed)]
        errors = "\n".join(_whole_error_in(failed[test.id]) for test in old)
        files = own.files_for((test.id for test in old), errors)
        if old and files:
            show(f"\npmu: trying the rest with the test files of {self.label} ")
            results, again = self._record(old, following, 0, files)
            breakdown = breakdown and again
            self.facts.ran_own_version += figures_in(results)
            for test in filter(lambda test: not own.is_rewritten(test), figures_in(results)):
                figures[test] = results[test].measurements
                self.facts.own_files[test] = sorted(map(os.fspath, files))
        if files != own.changed:
            self._try_skipped(old, own.changed)
        for test in (test.id for test in old if test.id not in figures):
            self.unrunnable[test] = self._why_unrunnable(test, rewritten=own.is_rewritten(test))
        if breakdown and not (figures or self.facts.used):  # the cache may hold the tests that did run
            raise PmuError(
                "pytest did not get through the tests on that revision's code. If the project is compiled or "
                "generates code, give --pmu-install or --pmu-build. If pytest's settings name a plugin or "
                f"class that is new, gate this change with --pmu-record and --pmu-compare. {breakdown}"
            )
        self._note_facts(figures)
        return figures

    def _record_todays_version(
        self, tests: Sequence[PlannedTest], following: Figures, listed: Listed
    ) -> tuple[dict[str, Result], str]:
        """As `_record`. A test gets today's new data if it is new, lists that data, or fails without it."""
        data, root = self.side.checkout.new_data, self._context.invocation.root
        for test in tests:
            is_old = self.own_tests.has(test.id, listed)
            files = data.listed_by(root / test.id.partition("::")[0]) if is_old else data.files
            self.facts.new_data[test.id] = sorted(map(os.fspath, files))
            self.facts.own_files.pop(test.id, None)  # the cache may have given these
        results, breakdown = self._record_in_groups(tests, following, 0)
        failed = (test for test in tests if not results[test.id].measurements)
        if lacking := [t for t in failed if data.is_missed_in(_whole_error_in(results[t.id]) + breakdown)]:
            self.facts.new_data |= {test.id: sorted(map(os.fspath, data.files)) for test in lacking}
            again, breakdown = self._record_in_groups(lacking, following, 0)
            results |= again
        return results, breakdown

    def _record_in_groups(
        self, tests: Sequence[PlannedTest], following: Figures, layout: int
    ) -> tuple[dict[str, Result], str]:
        results, breakdown = dict[str, Result](), ""
        for files, group in self.by_own_files(tests).items():
            of_group, cause = self._record(group, following, layout, files)
            results, breakdown = results | of_group, breakdown or cause
        return results, breakdown

    def _try_skipped(self, tests: Sequence[PlannedTest], own_files: Collection[Path]) -> None:
        """Today's settings, data or conftest.py may be what skips a test that the revision gates."""
        gated = set(self.facts.gated).difference(self.facts.ran_own_version)
        if skipped := [test for test in tests if test.id in gated and self.errors[test.id].kind == "skipped"]:
            self.facts.ran_own_version += figures_in(self._record(skipped, {}, 0, own_files)[0])

    def _list_own_tests(self) -> Listed:
        listed = Listed({}, ())
        with self.side.pool((), self.own_tests.changed) as pool:
            try:
                listed = pool.listed()
            except (WorkerLost, RunStopped) as error:
                self.unlisted = _line_of(str(error))
            # With --pyargs, pytest may have found those of the built package, which are today's.
            marked = (test for test, is_gated in listed.tests.items() if is_gated)
            marked = (test for test in marked if (pool.root / test.partition("::")[0]).exists())
            self.facts.gated = {test: checksum_without_name(pool.root, test) for test in marked}
            # A file that cannot be collected here and is gone today stands for the tests that it may mark.
            for file in (pool.root / name for name in listed.failed):
                is_gone = not (self._context.invocation.root / file.relative_to(pool.root)).exists()
                if is_gone and file.is_file() and MENTIONS_THE_PLUGIN.search(file.read_bytes()):
                    self.facts.gated[os.path.relpath(file, pool.root)] = ""
        self.side.imports.clear()
        return listed

    def _record(
        self, tests: Sequence[PlannedTest], following: Figures, layout: int, own_files: Collection[Path]
    ) -> tuple[dict[str, Result], str]:
        """The results, and why pytest did not start, if it did not."""

        def show(_test: str, result: Result) -> None:
            if not layout:
                self._context.show("." if result.measurements else "n")

        with self.side.pool(tests, own_files) as pool:
            try:
                results = record(pool, tests, following, layout, show)
            except RunStopped as stop:
                raise PmuError(f"a test ended the run on that revision's code: {stop.args[0]}") from None
            pool.close()
            if not layout:
                modules = {name.partition(".")[0] for name in pool.modules}
                self.facts.packages |= versions(pool.start.sys_path, pool.root, modules)
        return results, next(iter(pool.never_started.values()), "")

    def _note_facts(self, tests: Collection[str]) -> None:
        checkout, imports, facts = self.side.checkout, self.side.imports, self.facts
        read = list(reads.files_read(checkout.revision_files, {file for _, file in imports}))
        facts.packages |= checkout.packages_with(read)  # a child process may be all that imports one
        for file in read:
            place = os.path.relpath(file, checkout.scratch.path)
            facts.used[place] = checkout.shown(checkout.revision_files[file]), code_digest(file)
        if tests:
            baseline_checks.check_baseline(self._context.invocation, checkout, tests, imports, facts.used)
        facts.libraries = sorted({*facts.libraries, *baseline_checks.libraries_of(checkout, imports)})

    def _why_unrunnable(self, test: str, *, rewritten: bool) -> Status:
        commit, error = self.commit[:7], self.errors[test]
        text = f"it cannot run on {commit} ({{}}). If that revision must be built first, give --pmu-build"
        if rewritten:
            text = (
                f"it has changed since {commit}, and today's version cannot run there ({{}}). "
                "If only other tests need the new code, import that inside them"
            )
        return Status("unrunnable", text.format(error.cause), brief=error.brief and text.format(error.brief))


def _error_in(result: Result) -> Status:
    if result.status:
        return result.status
    text = result.ruling.own_causes[0] if result.ruling and result.ruling.own_causes else "it gave no figure"
    return Status("failed", _line_of(text), brief=exception_in(text))


def _line_of(text: str) -> str:
    lines = secrets_now().hide_in_quote(text).splitlines()
    ends = " ".join(dict.fromkeys((lines[0], lines[-1].strip())))
    return next((line[1:].strip() for line in lines if line.startswith("E ")), ends)[:_LONGEST_ERROR]


def _whole_error_in(result: Result) -> str:
    """With the files of its traceback."""
    return f"{result.ruling} {result.reports}"
