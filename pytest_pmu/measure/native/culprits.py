"""Finding the lines behind a native figure that fails, by sampling further runs."""

from collections import Counter
from collections.abc import Mapping, Sequence

from pytest_pmu.events.extras import RETAINED
from pytest_pmu.events.names import part_and_figure
from pytest_pmu.measure.job import WHOLE_TEST, Executor, Job, PassResult
from pytest_pmu.measure.native.figures import failure_of, job_for, running_once, with_readings
from pytest_pmu.measure.planned import Figures, PlannedTest
from pytest_pmu.model import Line, Measurement, Profile, Row, Stack
from pytest_pmu.profiles.digests import Digests

_PROCESSES = 3  # a short run gives only a few samples


def with_sampled_lines(
    executor: Executor, failing: Mapping[PlannedTest, Row | None], figures: Figures
) -> Figures:
    """Each test has the row to explain, if any. Without samples, the count of work names the culprits."""
    rows, jobs = {}, []
    for test, row in failing.items():
        has_profile = row and any(p.event == row.name for each in figures[test.id] for p in each.profiles)
        if row and row.name != RETAINED and not has_profile:
            rows[test.id] = row
            jobs += [_sampling_job(test, row, figures[test.id])] * _PROCESSES
    taken: dict[str, list[Profile]] = {test: [] for test in rows}
    add_digests = Digests(executor.root).added_to

    def take(job: Job, result: PassResult) -> None:
        if not failure_of(result) and (profile := result.regions[-1].first.profile):
            taken[job.test].append(add_digests(profile._replace(event=rows[job.test].name)))

    executor.run(jobs, "sampling", take)
    completed = dict(figures)
    for test_id, row in rows.items():
        having = [each for each in figures[test_id] if row.name in each.values]
        measurement = next((each for each in having if each.region == row.region), having[0])
        if profile := _scaled(taken[test_id], measurement.values[row.name]):
            completed[test_id] = with_readings(
                figures[test_id], {}, (), {(measurement.region, row.name): profile}
            )
    return completed


def _sampling_job(test: PlannedTest, row: Row, measurements: Sequence[Measurement]) -> Job:
    part, figure = part_and_figure(row.name)
    later_runs = {} if part == "" else running_once(measurements)
    if part == "test":
        del later_runs[WHOLE_TEST]
        later_runs.pop(None, None)
    whole, own_fixtures = part not in ("", "first"), part == "setup"
    job = job_for(
        test, measurements, later_runs=later_runs, sampled=figure, whole=whole, own_fixtures=own_fixtures
    )
    return job._replace(groups=())


def _scaled(profiles: Sequence[Profile], total: float) -> Profile | None:
    """Their sum, with costs that add up to the figure."""
    costs: Counter[Stack] = Counter()
    lines: dict[tuple[str, str], dict[int, Line]] = {}
    for profile in profiles:
        costs.update(profile.costs)
        for function, its_lines in (profile.lines or {}).items():
            known = lines.setdefault(function, {})
            for line in its_lines:
                before = known.get(line.number, Line(line.number, 0, 0))
                known[line.number] = line._replace(
                    cost=line.cost + before.cost, inclusive=line.inclusive + before.inclusive
                )
    if not costs:
        return None
    share = total / costs.total()

    def scaled(line: Line) -> Line:
        return line._replace(cost=round(line.cost * share), inclusive=round(line.inclusive * share))

    return Profile(
        profiles[0].event,
        {stack: round(cost * share) for stack, cost in costs.items()},
        lines={function: tuple(map(scaled, sorted(known.values()))) for function, known in lines.items()},
    )
