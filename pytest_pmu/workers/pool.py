"""The workers of one pytest process. At most one of them has fixtures alive."""

from collections.abc import Mapping
from itertools import count

from pytest_pmu.backends.choice import backend_named
from pytest_pmu.backends.protocol import Launcher
from pytest_pmu.errors import PmuError
from pytest_pmu.measure.aggregate import deciding_round
from pytest_pmu.measure.derived import outstanding_runs
from pytest_pmu.measure.job import Job, PassResult, RegionResult
from pytest_pmu.model import Tally
from pytest_pmu.room import explained
from pytest_pmu.workers.messages import Briefing, Release, Released
from pytest_pmu.workers.process import Ending, Worker, WorkerLost

_Key = tuple[Launcher, int]
_ORDER_REMEDY = (
    "The parameters' order or values differ from process to process, as those from a set or from random do. "
    "Sort them, or give each an id of its own."
)


class Pool:
    """An `Executor` that starts a worker for each launcher and layout."""

    def __init__(
        self,
        briefing: Briefing,
        fingerprints: Mapping[str, int | None],
        early: Worker | None,
        *,
        capture: bool,
    ) -> None:
        """`fingerprints` are of each test's parameters in this process. `early` has not been briefed."""
        self._early = early
        self._briefing, self._fingerprints, self._capture = briefing, fingerprints, capture
        self._workers: dict[_Key, Worker] = {}
        self._never_started: dict[_Key, WorkerLost] = {}
        self._numbers = count()
        self._with_fixtures: _Key | None = None
        self._released: list[Released] = []
        self.modules: set[str] = set()
        """The top-level modules that the workers which have ended had imported."""

    def run(self, job: Job) -> PassResult:
        backend = backend_named(job.backend) if job.backend else None
        key = (job.launcher, job.layout)
        if self._with_fixtures != key:
            self.release(None)
        worker = self._worker(key)
        self._check_collected(job.test, worker)
        worker.launcher.forget_job(worker.folder)
        self._with_fixtures = key
        try:
            result: PassResult | PmuError = worker.ask(
                job._replace(test=worker.ids[job.test]), backend.slowdown if backend else 1.0
            )
        except BaseException:
            self._with_fixtures = None
            del self._workers[key]
            raise
        if isinstance(result, PmuError):
            raise PmuError(self._briefing.surroundings.with_users_paths(str(result)))
        mapped = self._briefing.surroundings.with_users_paths(result._replace(regions=()))
        result = mapped._replace(regions=result.regions)
        if job.profiling == "none" or (job.layout and job.profiling == "beside counts"):
            return result  # a confirmation keeps the profile of the run that it confirms
        return result._replace(regions=tuple(self._with_profile(each, worker) for each in result.regions))

    def release(self, keep_for: str | None) -> None:
        """End the wider fixtures that the test `keep_for` does not share."""
        if (key := self._with_fixtures) is None:
            return
        self._with_fixtures = None
        try:
            worker = self._workers[key]
            released = worker.ask(Release(worker.ids.get(keep_for or "")))
            self._released.append(self._briefing.surroundings.with_users_paths(released))
            self._with_fixtures = key if keep_for else None
        except WorkerLost as lost:
            del self._workers[key]
            self._released.append(Released(str(lost)))

    def take_released(self) -> list[Released]:
        """What tearing down wider fixtures has had to report since the last call."""
        released, self._released = self._released, []
        return released

    def close(self) -> list[Ending]:
        """End the workers, and give what they had to say, without repeats."""
        self._with_fixtures, endings = None, []
        while self._workers:
            _, worker = self._workers.popitem()
            endings.append(worker.end())
            self.modules.update(worker.modules)
        return [ending for ending in dict.fromkeys(endings) if ending.text]

    def _with_profile(self, result: RegionResult, worker: Worker) -> RegionResult:
        """Making a profile is slow, so only the runs that figures come from get one."""
        tally = deciding_round(result)
        if not tally.raw_profile:
            return result
        root = self._briefing.surroundings.root
        wanted = {id(each): each for each in (tally, *outstanding_runs(result, tally).values())}
        profiled = {
            key: worker.launcher.with_profiles(worker.folder, each, root) for key, each in wanted.items()
        }

        def swapped(each: Tally) -> Tally:
            return profiled.get(id(each), each)

        return result._replace(
            first=swapped(result.first),
            rounds=tuple(map(swapped, result.rounds)),
            later=tuple(map(swapped, result.later)),
            collecting=result.collecting and swapped(result.collecting),
        )

    def _worker(self, key: _Key) -> Worker:
        if key in self._never_started:  # each attempt could take as long as the timeout
            raise self._never_started[key]
        if key not in self._workers:
            temporary = self._briefing.surroundings.temporary
            basetemp = temporary and temporary / f"pmu{next(self._numbers)}"
            try:
                worker = self._start(*key)
                worker.brief(self._briefing._replace(launcher=key[0], basetemp=basetemp))
                self._workers[key] = worker
            except (WorkerLost, OSError) as error:
                advice = "To measure in pytest's own process instead, say isolate=False."
                self._never_started[key] = WorkerLost(
                    f"Could not start measuring. {advice}\n{explained(error)}"
                )
                raise self._never_started[key] from None
        return self._workers[key]

    def _start(self, launcher: Launcher, layout: int) -> Worker:
        surroundings, early = self._briefing.surroundings, self._early
        # Collecting may have changed the environment, which a process reads as it starts.
        if early and (early.launcher, early.surroundings.environment, 0) == (
            launcher,
            surroundings.environment,
            layout,
        ):
            self._early = None
            return early
        return Worker(surroundings, launcher, layout, capture=self._capture)

    def _check_collected(self, test: str, worker: Worker) -> None:
        theirs, ours = worker.ready.fingerprints, self._fingerprints[test]
        if test not in theirs:
            cause = "\n".join(worker.ready.errors) or _ORDER_REMEDY
            raise WorkerLost(f"The measuring process did not collect {test}. {cause}")
        if theirs[test] != ours:
            function = test.partition("[")[0] + "["
            for other, fingerprint in theirs.items():
                if fingerprint == ours and other.startswith(function):
                    raise WorkerLost(
                        f"In the measuring process, this test's parameters belong to {other}. {_ORDER_REMEDY}"
                    )
