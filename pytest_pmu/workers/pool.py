"""Running jobs in workers, on one core or several."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import count, islice
from operator import or_
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pytest_pmu.backends.protocol import Launcher
from pytest_pmu.errors import PmuError
from pytest_pmu.measure.job import Job, PassResult, RunStopped
from pytest_pmu.measure.planned import PlannedTest
from pytest_pmu.room import explained
from pytest_pmu.unpatched import NativeThread, _thread, tempfile
from pytest_pmu.workers.forks import Forks, Step, steps_before
from pytest_pmu.workers.messages import Briefing, Collect, Listed, ListTests, Survey, Surveyed
from pytest_pmu.workers.probes import Watch
from pytest_pmu.workers.process import Ending, Worker, WorkerLost
from pytest_pmu.workers.snapshot import FolderSnapshot


class _Kind(NamedTuple):
    """Jobs of one kind can share a worker."""

    launcher: Launcher
    layout: int
    conftest: Path | None
    """The innermost one above their tests."""
    is_native_check: bool = False
    """It runs tests whose output, and whatever goes wrong as they exit, another worker has reported."""


_SURVEYED_AT_ONCE = 50  # a test that ends its process takes these with it
_MOST_LOST_SURVEYS = 3
_OnResult = Callable[[Job, PassResult], None]


class Display(Protocol):
    def step(self, activity: str, test: str, total: int) -> None: ...

    def tick(self) -> None: ...


class Site(NamedTuple):
    """Where the workers of --pmu-against run."""

    checkout: Mapping[Path, Path | None]
    """With its backup, as for `FolderSnapshot`."""
    folder: Path
    """For the workers' own folders, which so have the same paths on both sides."""
    working_tree: tuple[str, str]
    watch: Watch | None = None
    """These two are as in `Briefing`."""


class Pool:
    """An `Executor`. Call `close` when it has run its last job."""

    def __init__(
        self,
        briefing: Briefing,
        tests: Sequence[PlannedTest],
        display: Display,
        *,
        capture: bool,
        xdist_inputs: Sequence[Mapping[str, Any]] = (),
        site: Site | None = None,
    ) -> None:
        """It uses a core for each of `xdist_inputs`, and gives each core's workers that one."""
        self.start, self.root = briefing.start, briefing.start.root
        self._briefing, self._display, self._capture, self._site = briefing, display, capture, site
        self._tests = {test.id: test for test in tests}
        self._inputs: list[Mapping[str, Any] | None] = [*xdist_inputs] or [briefing.workerinput]
        self._checkout = FolderSnapshot(site.checkout if site else {})
        self._forks: dict[_Kind, Forks] = {}
        self.never_started: dict[_Kind, str] = {}
        """Why a worker could not be started. Each further attempt could take as long as the timeout."""
        self._lock = _thread.RLock()
        self._interrupted = False
        self.upcoming: PlannedTest | None = None
        """The test whose jobs will follow those of the next `run`."""
        self.endings: list[Ending] = []
        """What the processes that have ended had to say."""
        self.modules: dict[str, str] = {}
        """Once it is closed: as in `Forks`."""

    def run(self, jobs: Sequence[Job], activity: str, on_result: _OnResult) -> None:
        waiting = deque(self._in_order(jobs))

        def begin(job: Job) -> None:
            self._display.step(activity, job.test, len(jobs))

        in_turns = any(job.native and job.native.in_turns for job in jobs)
        if len(self._inputs) > 1 and len(waiting) > 1 and not in_turns:
            self._run_in_parallel(waiting, begin, on_result)
        while waiting:
            begin(job := waiting.popleft())
            result = self._run_job(job, self._following(waiting), self._forks, core=0, alone=True)
            on_result(job, result)
        for forks in self._forks.values() if in_turns else ():
            forks.give_way()

    def listed(self) -> Listed:
        """Raises WorkerLost."""
        worker = self._start_worker(_Kind(Launcher(), 0, None), None, core=0, restore=True)
        listed: Listed = worker.ask(ListTests())
        worker.end()
        return self.start.with_users_paths(listed)

    def compile(self) -> None:
        """Collect its tests' files natively. That caches their bytecode, which valgrind is slow to make."""
        with suppress(WorkerLost, RunStopped):
            worker = self._start_worker(_Kind(Launcher(), 0, None, True), None, core=0, restore=True)
            for file in dict.fromkeys(test.file for test in self._tests.values()):
                worker.ask(Collect(self.start.copy_of(file)))
            worker.end()

    def survey(self, tests: Sequence[str]) -> Surveyed:
        """Raises WorkerLost if pytest does not get through collecting."""
        found = Surveyed({}, {}, {})
        waiting = deque(tests)
        for _ in range(_MOST_LOST_SURVEYS):
            worker = self._start_worker(_Kind(Launcher(), 0, None, True), None, core=0, restore=True)
            worker.ask(ListTests())
            with suppress(WorkerLost, RunStopped):
                while waiting:
                    self._display.step("probing", waiting[0], -(-len(tests) // _SURVEYED_AT_ONCE))
                    some = tuple(waiting.popleft() for _ in range(min(len(waiting), _SURVEYED_AT_ONCE)))
                    answer = worker.ask(Survey(some, waiting[0] if waiting else ""), 1.0)
                    found = Surveyed(*map(or_, found, self.start.with_users_paths(answer)))
                worker.end()
            self.modules |= worker.modules
            if not waiting:
                break
        return found

    def end_fixtures(self) -> None:
        for forks in self._forks.values():
            forks.end_fixtures()

    def close(self) -> None:
        self._close(self._forks)

    def _in_order(self, jobs: Sequence[Job]) -> list[Job]:
        """Those that share steps come together, and otherwise they keep their order."""
        ranks: dict[object, int] = {}

        def rank(job: Job) -> list[int]:
            path = (job.launcher, self._kind(job), *self._steps(job))
            return [ranks.setdefault(path[: end + 1], len(ranks)) for end in range(len(path))]

        return sorted(jobs, key=rank)

    def _kind(self, job: Job) -> _Kind:
        conftests = (folder / "conftest.py" for folder in self._tests[job.test].file.parents)
        return _Kind(job.launcher, job.layout, next(filter(Path.exists, conftests), None), bool(job.native))

    def _steps(self, job: Job) -> list[Step]:
        return steps_before(job, self._tests[job.test], self.start)

    def _following(self, waiting: Sequence[Job]) -> list[Step]:
        if waiting:
            return self._steps(waiting[0])
        if self.upcoming:
            return self._steps(self.upcoming.route.jobs[0]._replace(test=self.upcoming.id))
        return []

    def _run_in_parallel(
        self, waiting: deque[Job], begin: Callable[[Job], None], on_result: _OnResult
    ) -> None:
        """The cores share the checkout. Once a test changes that, the other jobs stay in `waiting`."""
        errors: list[BaseException] = []
        cores: dict[str, int] = {}

        def may_take(job: Job, core: int) -> bool:
            return cores.get(self._tests[job.test].group, core) == core

        def run_next(forks: dict[_Kind, Forks], core: int) -> bool:
            with self._lock:
                if not (own := list(islice((job for job in waiting if may_take(job, core)), 2))):
                    return False
                waiting.remove(job := own[0])
                if group := self._tests[job.test].group:
                    cores[group] = core
                begin(job)
            following = self._following(own[1:])
            result = self._run_job(job, following, forks, core, alone=False)
            with self._lock:
                if not self._checkout.is_current():
                    waiting.appendleft(job)
                    return False
                on_result(job, result)
            return True

        def work(core: int) -> None:
            forks: dict[_Kind, Forks] = {}
            try:
                with ExitStack() as cleanup:
                    cleanup.callback(self._close, forks)  # a worker ends with the thread that started it
                    while run_next(forks, core):
                        pass
            except BaseException as error:
                errors.append(error)
                self._interrupted = True

        self.close()
        self._restore_checkout()
        threads = [NativeThread(partial(work, core)) for core in range(min(len(self._inputs), len(waiting)))]
        try:
            for thread in threads:
                thread.join()
        except KeyboardInterrupt:
            self._interrupted = True
            for thread in threads:
                thread.join()
            raise
        if errors:
            raise errors[0]

    def _run_job(
        self, job: Job, following: list[Step], forks: dict[_Kind, Forks], core: int, *, alone: bool
    ) -> PassResult:
        kind, test = self._kind(job), self._tests[job.test]
        for other in forks.keys() - {kind}:
            if other.launcher == kind.launcher:
                forks[other].close()
            forks[other].end_fixtures()  # they may own a port or a file
        if kind not in forks:
            start_worker = partial(
                self._start_worker, kind, self.start.copy_of(test.file), core, restore=alone
            )
            watched = self._site.checkout if self._site and alone else {}
            forks[kind] = Forks(start_worker, self.start, watched)
        if kind not in self.never_started:
            try:
                return forks[kind].run(job, test, following)
            except (WorkerLost, OSError) as error:
                self.never_started[kind] = explained(error)
        advice = "" if self._site else " To measure in pytest's own process instead, say isolate=False."
        return PassResult(error=f"Could not start measuring.{advice}\n{self.never_started[kind]}")

    def _start_worker(self, kind: _Kind, test_file: str | None, core: int, *, restore: bool) -> Worker:
        if restore:
            self._restore_checkout()
        if self._site:
            places = (self._site.folder / f"{core:02}-{number}" for number in count())
            folder = next(place for place in places if not place.exists())
            folder.mkdir()
        else:
            folder = Path(tempfile.mkdtemp(prefix="pytest-pmu-"))
        briefing = self._briefing._replace(
            test_file=test_file, launcher=kind.launcher, folder=folder, workerinput=self._inputs[core]
        )
        if xdist := briefing.workerinput:
            variables = {
                **briefing.start.environment,
                "PYTEST_XDIST_WORKER": xdist["workerid"],
                "PYTEST_XDIST_WORKER_COUNT": str(xdist["workercount"]),
                "PYTEST_XDIST_TESTRUNUID": xdist["testrunuid"],
            }
            briefing = briefing._replace(start=replace(briefing.start, environment=variables))
        return Worker(briefing, kind.layout, self._tick, capture=self._capture or kind.is_native_check)

    def _restore_checkout(self) -> None:
        if not self._checkout.restore():
            raise PmuError("a test has changed a test file of the checkout, and that could not be undone.")

    def _tick(self) -> None:
        if self._interrupted:
            raise KeyboardInterrupt
        with self._lock:
            self._display.tick()

    def _close(self, forks: dict[_Kind, Forks]) -> None:
        while forks:
            kind, each = forks.popitem()
            each.close()
            if not kind.is_native_check:
                self.endings += (ending for ending in each.endings if ending.text)
            if not kind.is_native_check or self._briefing.watch:
                self.modules |= each.modules
