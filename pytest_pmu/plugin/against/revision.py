"""A git revision as the baseline of this pytest run."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import pytest

from pytest_pmu.against import dependencies
from pytest_pmu.against.baseline_checks import check_today, listed
from pytest_pmu.against.cache import Cache, cache_key
from pytest_pmu.against.digests import code_digest
from pytest_pmu.against.pins import Pin
from pytest_pmu.against.reach import Reach
from pytest_pmu.against.repository import Repository
from pytest_pmu.against.revision import Revision
from pytest_pmu.against.scratch import Scratch
from pytest_pmu.against.side import Context, Side
from pytest_pmu.against.unchanged_tests import checksum_without_name
from pytest_pmu.errors import PmuError
from pytest_pmu.gate.acceptance import lets_tests_leave, parse_terms
from pytest_pmu.measure.native.turns import in_turns
from pytest_pmu.measure.planned import Figures, PlannedTest, Result, figures_in
from pytest_pmu.measure.settings import Settings
from pytest_pmu.measure.settle import unconfirmed
from pytest_pmu.model import UNMEASURABLE, UNREACHED, UNSAMPLED, Note, Status
from pytest_pmu.plugin.against.invocation import invocation_of
from pytest_pmu.plugin.baseline import Baseline
from pytest_pmu.plugin.executors import Workers
from pytest_pmu.plugin.header import header_of
from pytest_pmu.plugin.selection import UNMARKED
from pytest_pmu.plugin.summary import asks_for_details
from pytest_pmu.redaction import secrets_now
from pytest_pmu.room import explained
from pytest_pmu.sessions.packages import with_packages

if TYPE_CHECKING:
    from pytest_pmu.workers.pool import Pool

_ERRORS_SHOWN = 5
_NEVER_TRIED = (UNREACHED, UNSAMPLED, UNMARKED)
_UNLISTED = (
    "pytest does not start with that revision's own tests and settings ({}), so a test that has left "
    "the gate would not be missed. If none has, add this to a commit's message: Pmu-Accept: :: not-compared"
)
_EXCUSE = "{}. To pass without that comparison, add the line `Pmu-Accept: :: not-compared` to a commit."
_NOTHING_RAN = (
    "nothing was compared, since no measured test could run on that revision. If the project is "
    "compiled or generates code, or its layout has changed, give --pmu-install or --pmu-build."
)


class RevisionBaseline(Baseline):
    def __init__(self, config: pytest.Config, settings: Settings, workers: Workers, ref: str) -> None:
        self._invocation = invocation_of(config, settings, workers.start)
        self._repository = Repository(self._invocation.root)
        self._commit = self._repository.resolve(ref)
        super().__init__(header_of(config, settings, self._commit), workers)
        self._ref, self._tolerances, self._verbose = ref, settings.tolerances, asks_for_details(config)
        self.measure = self._measure
        self._cleanup = ExitStack()
        self._cache: Cache | None = None
        self._cached: Figures = {}
        self._selects = settings.selects
        self._reach: Reach | None = None
        self._unmarked: set[str] = set()
        """The tests that serve only as evidence."""
        self._notes: list[Note] = []

    def left_out(self, tests: Sequence[PlannedTest]) -> dict[str, Result]:
        progress, invocation = self._workers.progress, self._invocation
        self._unmarked = {test.id for test in tests if test.route.plan.evidence}
        with self._naming_the_option():
            scratch = self._cleanup.enter_context(closing(Scratch(invocation.root)))
            context = Context(invocation, scratch, self._workers.pool, progress.show)
            self._revision = revision = Revision(context, self._commit, self._ref)
            self._today = Side(context, self._commit, None)
            if invocation.cache:
                self._cache = Cache(invocation.cache, self._commit, cache_key(invocation, self._commit))
            if entry := self._cache and self._cache.load():
                self._cached, revision.facts = entry
            if self._unmarked or not entry:
                revision.list_tests(has_marked=len(self._unmarked) < len(tests) or not tests)
            lost_marker = self._unmarked & revision.facts.gated.keys()
            left_out = dict.fromkeys(lost_marker, Result(status=UNMARKED, runs_plainly=True))
            if self._selects and tests and all(test.route.isolated for test in tests):
                self._reach = Reach(revision, self._today)
                left_out |= self._reach.left_out([test for test in tests if test.id not in lost_marker])
                if self._reach.reaches_all:
                    self._notes.append(
                        Note("all-reached", f"any test may be reached: {self._reach.reaches_all}")
                    )
        self._unmarked -= lost_marker
        return left_out

    def figures(self, tests: Sequence[PlannedTest]) -> Figures:
        if not self._cached:
            return self._stored(self._measure(tests, {}, 0)) if tests or not self._reach else {}
        if tests:
            self._workers.progress.show(f"\npmu: the results of {self._revision.label} come from the cache")
        return {test.id: self._cached[test.id] for test in tests if test.id in self._cached}

    def _measure(self, tests: Sequence[PlannedTest], following: Figures, layout: int) -> Figures:
        self._workers.progress.suffix = " on the baseline"
        with self._naming_the_option():
            return self._revision.measure(tests, following, layout)

    @contextmanager
    def todays_pool(self, tests: Sequence[PlannedTest]) -> Iterator["Pool"]:
        self._workers.progress.suffix = ""
        with self._naming_the_option(), self._today.pool(tests) as pool:
            self._workers.progress.show("\n")
            yield pool

    def confirmed(self, tests: Sequence[PlannedTest], base: Figures, new: Figures) -> Figures:
        if not self._cached:
            return base
        doubted = unconfirmed(tests, base, new, self._tolerances)
        if len(doubted) < len(tests):
            text = f"the cache confirmed {len(tests) - len(doubted):,} of {len(tests):,} tests as unchanged"
            self._notes.append(
                Note("cache-used", f"{text}; --pmu-no-cache measures them on the revision again")
            )
        if not doubted:
            return base
        kept = base.keys() - {test.id for test in doubted}
        return self._stored({**{test: base[test] for test in kept}, **self._measure(doubted, {}, 0)})

    def timed(self, tests: Sequence[PlannedTest], base: Figures, new: Figures) -> tuple[Figures, Figures]:
        progress = self._workers.progress
        tests = [test for test in tests if test.route.native and test.id in base and test.id in new]
        for files, group in self._revision.by_own_files(tests).items():
            progress.suffix, progress.total = "", len(group)
            with (
                self._naming_the_option(),
                self._revision.side.taking_turns(group, files) as revision,
                self._today.taking_turns(group) as today,
            ):
                base, new = in_turns(group, (revision, today), (base, new), self._tolerances)
        progress.total = 0
        return base, new

    def complete(self, base: Figures, results: Mapping[str, Result], packages: Mapping[str, str]) -> None:
        facts, today = self._revision.facts, self._today
        compared = {test: each for test, each in figures_in(results).items() if each and test in base}
        if self._reach:
            self.unmeasured_changes = self._reach.unmeasured_changes(compared)
            self.edited_names = self._reach.edited_names()
        base = {test: each for test, each in base.items() if test in compared or test not in self._unmarked}
        measurements = sorted((each for test in base.values() for each in test), key=lambda each: each.key)
        ungated_pins = self._ungated_pins(packages)
        statuses = self._statuses(base, results, ungated_pins)
        session = replace(self.session, measurements=tuple(measurements), statuses=statuses)
        # Only its marked tests count as gated, and a run with or without --pmu-all has both sides alike.
        self.session = with_packages(replace(session, has_unmarked=False), facts.packages)
        objections = self._objections(base, results)
        self.warnings = warnings = [
            *dependencies.borrowed("the revision", facts.packages, facts.installed, today.installed),
            *dependencies.borrowed("today's side", packages, today.installed, facts.installed),
        ]
        # A marked test fails by itself for this, and an unmarked one cannot.
        if ungated_pins and not any(status.cause == ungated_pins for status in statuses.values()):
            if "::" in self._leaving():
                warnings.append(Note("pins-not-compared", ungated_pins))
            else:
                objections.append(_EXCUSE.format(ungated_pins))
        self.objections = [f"--pmu-against={self._ref}: {text}" for text in objections]
        notes = (*self._changes(), *dependencies.installed_differently(facts.installed, today.installed))
        self.notes = [note.text for note in (*notes, *self._notes)]
        self.notes += errors_of(
            self._revision, () if self._verbose else self._unmarked, verbose=self._verbose
        )

    def close(self) -> None:
        self._workers.progress.show("\n")
        self._cleanup.close()

    @contextmanager
    def _naming_the_option(self) -> Iterator[None]:
        try:
            yield
        except (PmuError, OSError) as error:  # it may quote the command and its output
            raise PmuError(
                secrets_now().hide_in_quote(f"--pmu-against={self._ref}: {explained(error)}")
            ) from None

    def _stored(self, figures: Figures) -> Figures:
        try:
            if self._cache and figures and not self._revision.unlisted:
                self._cache.store({**self._cached, **figures}, self._revision.facts)
        except (PmuError, OSError) as error:
            self._notes.append(Note("not-cached", f"the baseline's results were not cached: {error}"))
        return figures

    def _statuses(
        self, base: Figures, results: Mapping[str, Result], ungated_pins: str | None
    ) -> dict[str, Status]:
        revision, facts = self._revision, self._revision.facts
        gated = {test: result for test, result in results.items() if test not in self._unmarked}
        measured = {test for test, result in gated.items() if result.measurements}
        kinds = {test: result.status.kind for test, result in gated.items() if result.status}
        unreached = {test for test, kind in kinds.items() if kind == "unreached"}
        present = [test for test in gated if kinds.get(test) != "unmarked"]
        left = self._gone(present, compared=(measured & base.keys()) | unreached)
        # One that today's run skips is missed only if the revision's own version of it could be measured.
        left |= set(facts.ran_own_version).intersection(gated) - measured - unreached
        statuses = dict.fromkeys(left, Status("gated"))
        if ungated_pins:
            statuses |= dict.fromkeys(measured, Status("unrunnable", ungated_pins))
        return statuses | {test: status for test, status in revision.unrunnable.items() if test in measured}

    def _ungated_pins(self, packages: Mapping[str, str]) -> str | None:
        facts, today = self._revision.facts, self._today
        imported = {**(self._reach.packages if self._reach else {}), **packages}
        return dependencies.ungated_pins(
            dependencies.Dependencies([Pin(*each) for each in facts.pins], facts.packages, facts.installed),
            dependencies.Dependencies(today.checkout.pins, imported, today.installed),
            [name for name, _ in facts.used.values()],
        )

    def _leaving(self) -> list[str]:
        """The patterns of the tests that need not be compared."""
        return [parse_terms(each.text).pattern for each in self.acceptances if lets_tests_leave(each)]

    def _gone(self, tests: Collection[str], compared: Collection[str]) -> set[str]:
        """The revision's tests that today's run lacks, unless one was compared under another id."""
        gated = self._revision.facts.gated
        gone, added = gated.keys() - tests, set(compared) - gated.keys()
        gone -= {test.partition("[")[0] for test in added}  # it has gained a parameter
        checksums = Counter(checksum_without_name(self._invocation.root, test) for test in added if gone)
        for test in sorted(gone):
            if gated[test] and checksums[gated[test]]:
                checksums[gated[test]] -= 1
                gone.remove(test)
        return gone

    def _objections(self, base: Figures, results: Mapping[str, Result]) -> list[str]:
        checkout = self._today.checkout
        # Only a test that ran in a measuring process has had its hash seed pinned.
        here = {m.test for each in results.values() for m in each.measurements if "hash seed" in m.unpinned}
        if checkout.installation and here:
            return [f"{listed(here)} ran in pytest's own process, without today's build. Leave out --pdb."]
        tried = [each for each in results.values() if not (each.status and each.status in _NEVER_TRIED)]
        if tried and (found := check_today(checkout, self._today.imports, self._revision.facts.libraries)):
            return found
        leaving = self._leaving()
        # One or two unmarked tests may have causes of their own.
        is_marked = any(each.measurements for test, each in results.items() if test not in self._unmarked)
        is_sample = (
            sum(each.status in (None, UNMEASURABLE) for t, each in results.items() if t in self._unmarked) > 2
        )
        if not (base or leaving) and (is_marked or is_sample):
            return [_NOTHING_RAN]
        if self._revision.unlisted and "::" not in leaving:
            return [_UNLISTED.format(self._revision.unlisted)]
        return []

    def _changes(self) -> Iterator[Note]:
        facts, repository, folder = self._revision.facts, self._repository, self._today.checkout.scratch.path
        if facts.used and (self._verbose or not self._reach):
            changed = [
                name for place, (name, digest) in facts.used.items() if code_digest(folder / place) != digest
            ]
            difference = f"changed since: {listed(changed)}" if changed else "none has changed since"
            files = "1 file" if len(facts.used) == 1 else f"{len(facts.used):,} files"
            yield Note("files-used", f"the baseline used {files} of its revision; {difference}")
        if self._commit == repository.head() and not repository.is_edited():
            yield Note(
                "baseline-is-head",
                "the baseline is HEAD, and nothing has been edited, so the code was compared with "
                "itself. To gate a pull request, name a commit of the branch that it goes into.",
            )
        if facts.own_files:
            files = listed({file for files in facts.own_files.values() for file in files})
            text = (
                f"{len(facts.own_files):,} of the tests could run on the revision only with its own {files}"
            )
            yield Note("own-test-files", text)


def errors_of(revision: Revision, but: Collection[str] = (), *, verbose: bool) -> list[str]:
    """Why tests gave no figure on the revision."""
    lines = [
        f"on {revision.commit[:7]}, today's {test} gave: {status.cause}"
        for test, status in revision.errors.items()
        if status.kind != "skipped" and test not in revision.facts.own_files and test not in but
    ]
    if len(lines) > _ERRORS_SHOWN and not verbose:
        lines[_ERRORS_SHOWN:] = [f"and {len(lines) - _ERRORS_SHOWN:,} more (-v lists them)"]
    return lines
