"""Finding the tests that a change can reach, by running them natively on today's side.

Both sides do the same until they come to something that differs, and today's side comes to it too. So a
test that comes to nothing of the change here costs the same on both.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from pytest_pmu.against import baseline_checks, dependencies, reads
from pytest_pmu.against.change import Change, Kind
from pytest_pmu.against.revision import Revision
from pytest_pmu.against.sample import sample, slowed_tests, tests_to_time
from pytest_pmu.against.side import Side
from pytest_pmu.errors import PmuError
from pytest_pmu.events.extras import WORK
from pytest_pmu.measure.job import Job, PassResult
from pytest_pmu.measure.native.figures import failure_of
from pytest_pmu.measure.native_job import probing_job
from pytest_pmu.measure.planned import Figures, PlannedTest, Result
from pytest_pmu.model import UNREACHED, UNSAMPLED, Frame, Measurement
from pytest_pmu.sessions.packages import versions
from pytest_pmu.workers.messages import Surveyed
from pytest_pmu.workers.pool import Pool
from pytest_pmu.workers.probes import Watch


class Reach:
    def __init__(self, revision: Revision, today: Side) -> None:
        self._revision, self._today = revision, today
        self._own = revision.own_tests
        changed = dependencies.changed_pins(revision.side.checkout.pins, today.checkout.pins)
        self._pins = {pin.name for pin in changed}
        self._change = Change(lambda: revision.side.checkout, lambda: today.checkout)
        self.reaches_all = self._change.reaches_all
        """Why no marked test is left out, if none is."""
        if today.checkout.installation and (files := self._own.changed_settings()):
            self.reaches_all = f"{files[0]} has changed, which may change what is installed"
        self.packages: Mapping[str, str] = {}
        """The versions of those that any test imported, measured or not."""
        self._passes: dict[str, PassResult] = {}
        self._surveyed = Surveyed({}, {}, {})

    def left_out(self, tests: Sequence[PlannedTest]) -> dict[str, Result]:
        """The result of each test that need not be measured."""
        marked = [test for test in tests if not test.route.plan.evidence]
        unmarked = [test.id for test in tests if test.route.plan.evidence]
        # An edit of prose may reach an unmarked test, but tells nothing of the code.
        self._run(marked, [] if self._change.is_prose and not self._pins else unmarked)
        self._revision.side.checkout  # noqa: B018  # its tests must be in their place
        usable = cache(self._own.is_the_same)
        chosen = sample(self._change.probes, self._surveyed, usable, reaches_all=bool(self.reaches_all))
        if timed := tests_to_time(self._change.probes, self._surveyed, usable):
            with self._revision.side.pool([], watch=Watch(0, {}, {})) as pool:
                chosen += slowed_tests(pool.survey(timed).seconds, self._surveyed.seconds)
        results = dict.fromkeys(set(unmarked).difference(chosen), Result(status=UNSAMPLED, runs_plainly=True))
        for test in filter(self._is_out_of_reach, marked):
            results[test.id] = Result(reports=self._passes[test.id].reports, status=UNREACHED)
        return results

    def edited_names(self) -> tuple[Frame, ...]:
        """As in a `Session`."""
        runs = (*self._surveyed.hits.values(), *(each.hits for each in self._passes.values()))
        hit = (self._change.probes[n] for n in sorted(set(self._surveyed.at_import).union(*runs)))
        data = (place for kind, place, _ in hit if kind is Kind.FILE and not place.file.endswith(".py"))
        return (*self._change.edited_names, *data)

    def unmeasured_changes(self, compared: Figures) -> tuple[Frame, ...]:
        """The changed functions that none of these tests measured, or each one's first such edit."""
        probes, hit = self._change.probes, set(self._surveyed.at_import if compared else ())
        for test, measurements in compared.items():
            hit.update(self._passes[test].hits if test in self._passes else ())
            # An unmarked test's count leaves out its fixtures, and its first run.
            counted = _python_functions(measurements)
            for number in self._surveyed.hits.get(test, ()):
                if not counted or probes[number].place.function in ("", *counted):
                    hit.add(number)
        # No probe sees into a program that a test starts.
        read = {probes[number].place.file for number in hit if probes[number].kind is Kind.FILE}
        missed: dict[int, Frame] = {}
        for number, (kind, place, function) in enumerate(probes):
            if kind in (Kind.FUNCTION, Kind.BLOCK) and number not in hit and place.file not in read:
                missed.setdefault(number if function is None else function, place)
        return tuple(missed.values())

    def _run(self, marked: Sequence[PlannedTest], unmarked: Sequence[str]) -> None:
        if not (marked or unmarked):
            return
        checkout, watch = self._today.checkout, self._change.watch
        files = [*checkout.revision_files, *map(Path, watch.files)]

        def job(test: PlannedTest) -> Job:
            once = self._change.is_prose or self._is_measured_anyway(test)
            return probing_job(test.route.jobs[0]._replace(test=test.id), once=once)

        with self._today.pool(marked, watch=watch) as pool:
            if not reads.shows_reads(checkout.scratch.path):
                self.reaches_all = f"{checkout.scratch.path.parent} keeps no access times"
            reads.forget_reads(files)
            pool.run(
                list(map(job, marked)), "probing", lambda job, ended: self._passes.update({job.test: ended})
            )
            pool.close()
            if unmarked:
                self._surveyed = pool.survey(unmarked)
            read = list(reads.files_read(checkout.revision_files, ()))
            self.packages = {**checkout.packages_with(read), **_packages(pool)}
        if unmarked and not (self._surveyed.hits or marked):
            raise PmuError(
                "no test passes in a copy of the working tree. See whether one does without this option."
            )
        imports = self._today.imports
        is_used = bool(read) or any(file in checkout.revision_files for _, file in imports)
        is_used = is_used or any(each.hits for each in self._passes.values())
        if not is_used or baseline_checks.has_foreign_code(checkout, imports):
            self.reaches_all = "the tests use code that is not in the repository's files"
        elif not self._pins.isdisjoint(self.packages):
            self.reaches_all = "the pin of a dependency has changed"

    def _is_measured_anyway(self, test: PlannedTest) -> bool:
        plan = test.route.plan
        has_checks = bool(plan.request.bounds or plan.uses_counters or plan.sample)
        return has_checks or bool(self.reaches_all) or self._own.is_in_changed_file(test.id)

    def _is_out_of_reach(self, test: PlannedTest) -> bool:
        ended = self._passes[test.id]
        if self._is_measured_anyway(test) or any(note.code == "repeat-failed" for note in ended.notes):
            return False
        # Today's conftest.py or settings may be what skips it.
        is_skipped = ended.status is not None and ended.status.kind == "skipped" and not ended.error
        if failure_of(ended) and (self._own.changed or not is_skipped):
            return False
        return all(self._change.probes[number].kind is Kind.NOTHING for number in ended.hits)


def _packages(pool: Pool) -> Mapping[str, str]:
    return versions(pool.start.sys_path, pool.root, {name.partition(".")[0] for name in pool.modules})


def _python_functions(measurements: Sequence[Measurement]) -> set[str]:
    """A function within another goes by the outer one's name."""
    profiles = (profile for each in measurements for profile in each.profiles if profile.event in WORK)
    frames = {frame for profile in profiles for stack in profile.costs for frame in stack}
    return {frame.function.partition(".<locals>")[0] for frame in frames if not frame.object}
