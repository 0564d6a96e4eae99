"""Giving each test a process that has done only what that test needs, and that starts from the same files.

A test needs some steps: calibrating, collecting its file, setting up its shared fixtures. Each step is taken
in a fork of the process that took the earlier ones, so tests share the work of their common steps and nothing
else. A process that cannot be forked takes the step itself, and is replaced for the next test.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_pmu.backends.choice import backend_named
from pytest_pmu.backends.protocol import Cost
from pytest_pmu.measure.aggregate import deciding_round
from pytest_pmu.measure.derived import outstanding_runs
from pytest_pmu.measure.job import Job, PassResult, Preparation, RegionResult
from pytest_pmu.measure.planned import PlannedTest
from pytest_pmu.model import Note, Tally
from pytest_pmu.workers.messages import TEMPORARY, Calibrate, Collect, Collected, SetUp
from pytest_pmu.workers.process import Ending, Worker, WorkerLost
from pytest_pmu.workers.snapshot import FolderSnapshot
from pytest_pmu.workers.start import Start

Step = Calibrate | Collect | SetUp

_ORDER_REMEDY = (
    "The parameters' order or values differ from process to process, as those from a set or from random do. "
    "Sort them, or give each an id of its own."
)


def steps_before(job: Job, test: PlannedTest, start: Start) -> list[Step]:
    kind = (job.backend, job.groups, job.scope, job.profiling, bool(job.sample))
    steps: list[Step] = [Calibrate(kind, job), Collect(start.copy_of(test.file))]
    sampling = job.native and job.native.sampling
    if test.fixtures is None or (sampling and sampling.own_fixtures):
        return steps
    return [*steps, SetUp(test.fixtures, test.id)]


@dataclass(slots=True)
class _Process:
    steps: list[Step]
    files: FolderSnapshot | None = None
    """As it left them. None if no further test may start from it."""
    has_sockets: bool = False

    @property
    def has_fixtures(self) -> bool:
        return any(isinstance(step, SetUp) for step in self.steps)


class Forks:
    """One worker, which is started when it is needed, and its forks that are alive."""

    def __init__(
        self, start_worker: Callable[[], Worker], start: Start, folders: Mapping[Path, Path | None]
    ) -> None:
        """`folders` are as for `FolderSnapshot`. Tests may write to them, as to the worker's TMPDIR."""
        self._start_worker, self._start, self._folders = start_worker, start, folders
        self._worker: Worker | None = None
        self._processes: list[_Process] = []
        self._collected = Collected({})
        self._ids: dict[str, str] = {}
        """The worker's id for each test. It differs where a parameter is a path in a copied folder."""
        self._shared_a_socket = False
        """The latest job had one from fixtures that an earlier job had used."""
        self._notes: tuple[Note, ...] = ()
        self._preparation = Preparation()
        self.endings: list[Ending] = []
        self.modules: dict[str, str] = {}
        """The file of each module and shared library that was loaded."""

    def run(self, job: Job, test: PlannedTest, following: Sequence[Step]) -> PassResult:
        """`following` are the steps of the next job. Raises WorkerLost if no worker can be started."""
        steps = steps_before(job, test, self._start)
        job = job._replace(stops_if_compiling=job.repeats.steady)
        result = self._run_after(steps, job, test, following)
        if result.compiled:
            # The first result stands for a test that cannot run twice at all.
            again = self._run_after(steps, job._replace(stops_if_compiling=False), test, following)
            result = result if again.failure else again
        if self._shared_a_socket and result.failure and result.status and result.status.kind == "failed":
            # An earlier test may have closed or confused a connection of its fixtures, so it gets its own.
            result = self._run_after(steps[:-1], job._replace(stops_if_compiling=False), test, [])
        return result

    def end_fixtures(self) -> None:
        while self._processes and self._processes[-1].has_fixtures:
            self._end_latest()

    def give_way(self) -> None:
        """End the processes that may own a port or a file, so that the other side can have its turn."""
        self.end_fixtures()
        if self._collected.owns_something:
            self.close()

    def close(self) -> None:
        while self._processes:
            self._end_latest()

    def _run_after(
        self, steps: list[Step], job: Job, test: PlannedTest, following: Sequence[Step]
    ) -> PassResult:
        self._go_back_to(steps)
        self._notes = ()
        if not self._worker:
            self._worker = self._start_worker()
            self._processes = [_Process([], self._snapshot(self._worker))]
        worker, self._shared_a_socket = self._worker, self._processes[-1].has_sockets
        try:
            for step in steps[len(self._processes[-1].steps) :]:
                if isinstance(step, SetUp):
                    if test.id not in self._ids:
                        break
                    step = replace(step, test=self._ids[test.id])
                self._take(worker, step, following)
            if lacking := self._why_lacking(test):
                return lacking
            self._fork(worker, following)
            result = self._run_job(worker, job._replace(test=self._ids[test.id]))
        except BaseException as error:
            self._worker, self._processes = None, []  # it has been ended
            if not isinstance(error, WorkerLost):
                raise
            return PassResult(error=str(error))
        self._end_latest()
        preparation = self._preparation if test.fixtures else self._preparation._replace(fixtures=Cost())
        return result._replace(notes=(*result.notes, *self._notes), preparation=preparation)

    def _go_back_to(self, steps: Sequence[Step]) -> None:
        """To the latest process that has taken only the first of these steps, with its files as they were."""
        while self._processes:
            latest = self._processes[-1]
            if _begins_with(steps, latest.steps) and latest.files and latest.files.restore():
                return
            self._end_latest()

    def _take(self, worker: Worker, step: Step, following: Sequence[Step]) -> None:
        self._fork(worker, following)
        answer = worker.ask(step)
        if isinstance(answer, Collected):
            self._preparation = Preparation(answer.modules)
            self._collected = self._start.with_users_paths(answer._replace(modules={}))
            self._ids = dict(zip(self._collected.parameters, answer.parameters, strict=True))
        elif isinstance(step, SetUp):
            self._processes[-1].has_sockets = answer.has_sockets
            self._preparation = self._preparation._replace(fixtures=answer.cost)
        self._processes[-1].steps.append(step)
        self._processes[-1].files = self._snapshot(worker)

    def _fork(self, worker: Worker, following: Sequence[Step]) -> None:
        """The last test to use some fixtures runs in their own process, so that their teardown is its own."""
        latest = self._processes[-1]
        if latest.has_fixtures and not _begins_with(following, latest.steps):
            latest.files = None
        elif obstacle := worker.fork():
            latest.files = None
            if _begins_with(following, latest.steps) and following:
                self._notes = (_no_fork(latest.steps, obstacle),)
        else:
            self._processes.append(_Process(list(latest.steps)))

    def _snapshot(self, worker: Worker) -> FolderSnapshot:
        return FolderSnapshot({worker.folder / TEMPORARY: None, **self._folders})

    def _end_latest(self) -> None:
        worker = self._worker
        assert worker
        self.modules |= worker.modules | _libraries_of(worker.pids[-1])
        processes, self._processes, self._worker = self._processes[:-1], [], None
        if not processes:
            self.endings.append(worker.end())
            return
        try:
            ending, changed_open_files = worker.end_fork()
        except WorkerLost as lost:
            self.endings.append(Ending(str(lost), failed=True))
            return
        self._processes, self._worker = processes, worker
        self.endings.append(ending)
        if changed_open_files:
            processes[-1].files = None

    def _why_lacking(self, test: PlannedTest) -> PassResult | None:
        collected = self._collected
        if test.id not in collected.parameters:
            cause = f"The measuring process did not collect {test.id}. {collected.error or _ORDER_REMEDY}"
            return PassResult(error=cause, status=collected.status)
        if collected.parameters[test.id] != test.parameters:
            function = test.id.partition("[")[0] + "["
            for other, parameters in collected.parameters.items():
                if parameters == test.parameters and other.startswith(function):
                    cause = f"In the measuring process, this test's parameters belong to {other}."
                    return PassResult(error=f"{cause} {_ORDER_REMEDY}")
        return None

    def _run_job(self, worker: Worker, job: Job) -> PassResult:
        worker.launcher.forget_job(worker.folder)
        result: PassResult = worker.ask(job, backend_named(job.backend).slowdown if job.backend else 1.0)
        regions = result.regions
        if job.profiling != "none" and not job.layout:
            regions = tuple(self._with_profile(each, worker) for each in regions)
        return self._start.with_users_paths(result._replace(regions=()))._replace(regions=regions)

    def _with_profile(self, result: RegionResult, worker: Worker) -> RegionResult:
        """Making a profile is slow, so only the runs that figures come from get one."""
        tally = deciding_round(result)
        if not tally.raw_profile:
            return result
        wanted = {id(each): each for each in (tally, *outstanding_runs(result, tally).values())}
        profiled = {
            key: worker.launcher.with_profiles(worker.folder, each, self._start.root)
            for key, each in wanted.items()
        }

        def swapped(each: Tally) -> Tally:
            return profiled.get(id(each), each)

        return result._replace(
            first=swapped(result.first),
            rounds=tuple(map(swapped, result.rounds)),
            later=tuple(map(swapped, result.later)),
            collecting=result.collecting and swapped(result.collecting),
        )


def _no_fork(steps: Sequence[Step], obstacle: str) -> Note:
    owners = {Collect: "the test's file", SetUp: "a wider fixture"}
    owner = next(
        (owners[type(step)] for step in steps[-1:] if type(step) in owners), "a plugin or conftest.py"
    )
    return Note(
        "no-fork", f"{owner} has started {obstacle}, so it is loaded anew for each test. That is slow"
    )


def _begins_with(steps: Sequence[Step], first: Sequence[Step]) -> bool:
    return list(steps[: len(first)]) == list(first)


def is_library(file: str | Path) -> bool:
    return str(file).endswith((".so", ".dylib")) or ".so." in Path(file).name


def _libraries_of(pid: int) -> dict[str, str]:
    """By name: the shared libraries that a process has mapped, as through ctypes or an extension module."""
    with suppress(OSError):
        lines = Path(f"/proc/{pid}/maps").read_text(errors="surrogateescape").splitlines()
        files = {line[line.index("/") :] for line in lines if "/" in line}
        return {Path(file).name: file for file in files if is_library(file)}
    return {}
