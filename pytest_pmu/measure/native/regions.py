"""Carrying out a job of the native back end, whose runs are bounded by time and folded into one round."""

from _thread import get_ident
from collections.abc import Awaitable, Callable, Mapping

from pytest_pmu.backends.native import clocks, memory
from pytest_pmu.backends.native.meter import NativeMeter
from pytest_pmu.backends.native.sampler import Sampler
from pytest_pmu.events.extras import NATIVE, RETAINED, RSS
from pytest_pmu.measure import schedule, tallies
from pytest_pmu.measure.job import WHOLE_TEST, NativeTask, PassResult, Region, RegionResult, Repeats
from pytest_pmu.measure.regions import Regions
from pytest_pmu.measure.schedule import Kind
from pytest_pmu.model import Reading, Tally

_RunAgain = Callable[[Kind, int], Awaitable[Mapping[Region, Tally] | str]]

_LATER_RUNS = 24  # enough to hold work that comes on every twentieth call
_LATER_RUNS_AROUND_CALLS = 4  # of a test whose callables have had their own repeats
_FEWEST_LATER_RUNS = 2
_RUNS_OF_COUNTING = 11  # after the first: warm-up, rounds, and one with the garbage collector
_OVERRUN = 20  # making as many runs as the other side matters more than the budget, up to this multiple


class NativeRegions(Regions):
    _whole: RegionResult | None = None
    _whole_meter: NativeMeter | None = None
    _runs_once = _is_repeating = False

    def run_test(
        self, first_run: Callable[[], str | None], run_again: Callable[[], str | None]
    ) -> str | None:
        if self.job.native is None:
            return super().run_test(first_run, run_again)
        if (sampling := self.job.native.sampling) is None:
            return self._run_whole_test(first_run, run_again)

        def is_wanted() -> bool:
            in_time = sampling.in_first_run or self._is_repeating
            return in_time and (sampling.outside_regions or self.meters.inside_span)

        sampler = Sampler(sampling.figure, self.context.root, is_wanted)
        sampler.start()
        try:
            return self._run_whole_test(first_run, run_again)
        finally:
            self._whole = RegionResult(WHOLE_TEST, NATIVE, Tally((), profile=sampler.stop()))

    def finish(self, failure: str | None = None) -> PassResult:
        result = super().finish(failure)
        return result._replace(regions=(*result.regions, *filter(None, [self._whole])))

    def _run_whole_test(
        self, first_run: Callable[[], str | None], run_again: Callable[[], str | None]
    ) -> str | None:
        async def repeat_test(kind: Kind, round_number: int) -> Mapping[Region, Tally] | str:
            self._begin_test_run(kind, round_number)
            failure, whole = self._measured(run_again)
            return failure or {**self._tallies, WHOLE_TEST: whole}

        self._before_run(0)
        failure, whole = self._measured(first_run)
        if failure or not self.body_finished:
            return failure or "it did not finish"
        first = self._first_tallies_of_test()
        self._whole = RegionResult(WHOLE_TEST, NATIVE, whole)
        if first or not self._runs_once:
            most = _LATER_RUNS if first else _LATER_RUNS_AROUND_CALLS
            runs = self._make_runs({**first, WHOLE_TEST: whole}, repeat_test, self.job.repeats, most)
            schedule.without_loop(runs)
            self.body_finished, self.not_counted = True, None
        return None

    def _measured(self, run: Callable[[], str | None]) -> tuple[str | None, Tally]:
        """One run of the test with its function fixtures, and without the repeats of its callables."""
        events = [event for group in self.job.groups for event in group.events]
        self._whole_meter, self._thread = NativeMeter(events, self.context.folder), get_ident()
        self._pieces: list[Tally] = []
        self._resume()
        failure = run()
        self._pause()
        return failure, tallies.joined(self._pieces)

    def _resume(self) -> None:
        if self._whole_meter and self._thread == get_ident():
            self._whole_meter.prepare()
            self._whole_meter.begin()

    def _pause(self) -> None:
        if self._whole_meter and self._thread == get_ident():
            self._whole_meter.end()
            self._pieces.append(self._whole_meter.collect())

    def _claim(self, name: str) -> str:
        self._release_memory()
        return super()._claim(name)

    def _before_body(self) -> None:
        self._release_memory()

    def _release_memory(self) -> None:
        if self.in_first_run and not self.meters.inside_span:
            memory.release_free_memory()

    async def _repeat(
        self,
        first: Mapping[Region, Tally],
        started: tuple[float, float],
        run_again: _RunAgain,
        repeats: Repeats,
        usual: tuple[int, int],
    ) -> None:
        if usual == (0, 1) and repeats.body_runs_once:  # as for a bound in a plain run
            return
        self._pause()
        try:
            await self._make_runs(first, run_again, repeats, _LATER_RUNS)
        finally:
            self._resume()

    async def _make_runs(
        self, first: Mapping[Region, Tally], run_again: _RunAgain, repeats: Repeats, most: int
    ) -> None:
        task = self.job.native or NativeTask()
        given = _given_runs(repeats)
        earlier = next((task.later_runs[region] for region in first if region in task.later_runs), None)
        count = 0 if earlier == 0 else given
        # Repeating the whole test adds to the given runs, and only its time needs that.
        self._runs_once |= given == 0 or (given is not None and not task.in_turns)
        sums = {region: _Sum(tally) for region, tally in first.items()}
        # Against a stored baseline, no pairs tell a leak from an allocator that happens to be growing.
        is_stored = bool(self.job.native) and not task.in_turns
        heap = memory.LeakWatch(with_resident=not is_stored)
        if has_leak_watch := count != 0 and self._wants_retained(first):
            heap.note(0)
        done, began = 0, clocks.wall_time()
        while count is None or done < count:
            self._before_run(0)
            self._is_repeating = True
            ended = await run_again(Kind.COUNTED, 0)
            self._is_repeating = False
            if isinstance(ended, str):
                self._notes.append(schedule.repeat_failed(ended))
                self._runs_once = True
                break
            for region in sums.keys() & ended.keys():
                sums[region].add(ended[region])
            done += 1
            if count is None:
                seconds = max(clocks.wall_time() - began, 1) / 1e9
                affordable = max(
                    task.budget / seconds, min(task.budget_of_warmup / seconds, _RUNS_OF_COUNTING)
                )
                count = int(min(earlier, affordable * _OVERRUN) if earlier else min(most, affordable))
                count = max(count, _FEWEST_LATER_RUNS)
            if has_leak_watch and done in (count // 2, count):
                heap.note(done)
        for region, each in sums.items():
            if region != WHOLE_TEST:
                self._results[region] = each.completed(self._results[region], heap.growth_per_run())
            elif self._whole:
                self._whole = each.completed(self._whole, None)

    def _wants_retained(self, first: Mapping[Region, Tally]) -> bool:
        readings = (each for region in first.keys() - {WHOLE_TEST} for each in first[region].readings)
        return any(each.name == RETAINED for each in readings)


def _given_runs(repeats: Repeats) -> int | None:
    """How many runs follow the first, if the test says so."""
    if repeats.rounds is None and repeats.warmup is None:
        return None
    return (repeats.warmup or 0) + (repeats.rounds or schedule.ROUNDS) - 1


class _Sum:
    """A region's later runs. They are not kept, since that memory would count as retained."""

    def __init__(self, first: Tally) -> None:
        self._runs = 0
        self._totals = [0.0] * len(first.readings)
        self._highest = list(first.readings)

    def add(self, tally: Tally) -> None:
        self._runs += 1
        for at, reading in enumerate(tally.readings):
            self._totals[at] += reading.value or 0
            if (reading.value or 0) > (self._highest[at].value or 0):
                self._highest[at] = reading

    def completed(self, result: RegionResult, retained: int | None) -> RegionResult:
        """With one round: the mean of each time, and the highest peak of any run."""
        if not self._runs:
            return result

        def figure(highest: Reading, total: float) -> Reading:
            if highest.name == RETAINED and retained is not None:
                return highest._replace(value=retained, reason=None)
            if highest.name == RSS or highest.value is None:
                return highest
            return highest._replace(value=round(total / self._runs))

        folded = Tally(tuple(map(figure, self._highest, self._totals)))
        # A bound is judged on the first run, and what is retained is known only now.
        pairs = zip(result.first.readings, folded.readings, strict=True)
        first = result.first._replace(readings=tuple(b if a.name == RETAINED else a for a, b in pairs))
        return result._replace(first=first, rounds=(folded,), later=(folded,), warmup=self._runs)
