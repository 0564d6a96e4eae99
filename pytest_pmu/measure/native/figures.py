"""From a pass of the native check to readings, and those into a test's measurements."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pytest_pmu.events.extras import RETAINED, is_native_time
from pytest_pmu.measure.aggregate import RECORDED
from pytest_pmu.measure.job import WHOLE_TEST, Executor, Job, PassResult, Region, readings_by_region
from pytest_pmu.measure.planned import Figures, PlannedTest
from pytest_pmu.model import Measurement, Note, Profile, Reading

Key = tuple[Region, str]
"""A region and a figure's name. What concerns the whole test goes with its first region."""


def job_for(test: PlannedTest, measurements: Sequence[Measurement], **task: Any) -> Job:
    """`measurements` are the test's counts on that side. `task` changes the fields of its `NativeTask`."""
    job = test.route.native
    assert job and job.native
    later_runs = dict(task.pop("later_runs", {}))
    if once := [each.region for each in measurements if each.cold and each.backend != RECORDED]:
        later_runs |= dict.fromkeys((*once, WHOLE_TEST), 0)
    native = job.native._replace(later_runs=later_runs, **task)
    return job._replace(test=test.id, known=readings_by_region(measurements), native=native)


def running_once(measurements: Sequence[Measurement]) -> dict[Region, int]:
    """`NativeTask.later_runs` for a job that repeats nothing."""
    return dict.fromkeys((WHOLE_TEST, *(each.region for each in measurements)), 0)


def readings_in(result: PassResult) -> dict[Key, Reading]:
    """By the names that `PARTS` gives them."""
    readings = {}
    for each in result.regions:
        region, later, first = each.region, "{}", "first({})"
        if region == WHOLE_TEST:
            region, later, first = result.regions[0].region, "test({})", "first-test({})"
        for reading in each.first.readings:
            name = first if is_native_time(reading.name) else later
            readings[region, name.format(reading.name)] = reading
        for reading in each.rounds[0].readings if each.rounds else ():
            readings[region, later.format(reading.name)] = reading
    return {
        key: reading._replace(name=key[1], raw=None, incidental=True, extra=True)
        for key, reading in readings.items()
        if reading.value is not None and key[0] != WHOLE_TEST and key[1] != f"test({RETAINED})"
    }


def failure_of(result: PassResult) -> str | None:
    cause = result.error or result.not_counted or result.failure
    return cause and cause.strip().splitlines()[0][:200]


def note_of_failure(job: Job, cause: str) -> Note:
    names = ", ".join(event.name for group in job.groups for event in group.events)
    text = f"not measured, and so not gated: {names}. The test failed when it ran natively ({cause})"
    return Note("extras-not-counted", text)


def with_readings(
    measurements: Sequence[Measurement],
    readings: Mapping[Key, Reading],
    notes: Iterable[Note] = (),
    profiles: Mapping[Key, Profile] = {},
) -> tuple[Measurement, ...]:
    """Each goes to the first measurement of its region, or takes the place of a figure of the same name."""
    waiting, completed = dict(readings), []
    for each in measurements:
        own = []
        for old in each.readings:
            new = waiting.pop((each.region, old.name), None)
            own.append(new._replace(incidental=old.incidental, extra=old.extra) if new else old)
        completed.append(replace(each, readings=tuple(own)))
    seen = set()
    for at, each in enumerate(completed):
        if each.region not in seen and each.backend != RECORDED:
            seen.add(each.region)
            completed[at] = replace(
                each,
                readings=(
                    *each.readings,
                    *(r for (region, _), r in waiting.items() if region == each.region),
                ),
                notes=(*each.notes, *notes),
                profiles=(
                    *each.profiles,
                    *(p for (region, _), p in profiles.items() if region == each.region),
                ),
            )
    return tuple(completed)


def with_memory(executor: Executor, tests: Sequence[PlannedTest], figures: Figures) -> Figures:
    """The measurements of the tests whose native check needs no other side, with its figures."""
    alone = [test for test in tests if test.id in figures and test.route.native and not test.route.in_turns]
    completed: dict[str, tuple[Measurement, ...]] = {}

    def take(job: Job, result: PassResult) -> None:
        if cause := failure_of(result):
            completed[job.test] = with_readings(figures[job.test], {}, [note_of_failure(job, cause)])
        else:
            completed[job.test] = with_readings(figures[job.test], readings_in(result))

    executor.run([job_for(test, figures[test.id]) for test in alone], "measuring memory", take)
    # One that has used up its input, or checks how often it ran, may pass if nothing is repeated.
    failed = [test for test in alone if completed[test.id][0].notes != figures[test.id][0].notes]
    jobs = [job_for(test, figures[test.id], later_runs=running_once(figures[test.id])) for test in failed]
    executor.run(jobs, "measuring memory", take)
    return completed
