"""Finding the lines behind a native figure that fails, by sampling further runs."""

from collections import Counter
from collections.abc import Mapping, Sequence

from pytest_pmu.events.extras import RETAINED, RSS
from pytest_pmu.events.names import part_and_figure
from pytest_pmu.measure.job import WHOLE_TEST, Executor, Job, PassResult, Sampling
from pytest_pmu.measure.native.figures import failure_of, job_for, running_once, with_readings
from pytest_pmu.measure.planned import Figures, PlannedTest
from pytest_pmu.model import Line, Measurement, Profile, Row, Stack
from pytest_pmu.profiles.digests import Digests

_PROCESSES = 3  # a short run gives only a few samples


def with_sampled_lines(
    executor: Executor, failing: Mapping[PlannedTest, Sequence[Row]], figures: Figures
) -> Figures:
    """With profiles for those rows of each test. Without samples, the count of work names the culprits."""
    completed, add_digests = dict(figures), Digests(executor.root).added_to
    for test, rows in failing.items():
        known = {profile.event for each in figures[test.id] for profile in each.profiles}
        for row in (row for row in rows if row.name not in known and row.name != RETAINED):
            having = [each for each in figures[test.id] if row.name in each.values]
            if not having:  # the row fails because this side has no such figure
                continue
            measurement = next((each for each in having if each.region == row.region), having[0])
            taken = _sampled(executor, _sampling_job(test, row.name, figures[test.id]))
            if profile := _scaled(row.name, taken, measurement.values[row.name]):
                found = {(measurement.region, row.name): add_digests(profile)}
                completed[test.id] = with_readings(completed[test.id], {}, (), found)
    return completed


def _sampling_job(test: PlannedTest, name: str, measurements: Sequence[Measurement]) -> Job:
    part, figure = part_and_figure(name)
    later_runs = running_once(measurements) if part else {}
    if part == "test":  # the test is repeated, and its callables are not
        later_runs = {region: 0 for region in later_runs if region not in (WHOLE_TEST, None)}
    sampling = Sampling(
        figure,
        outside_regions=part not in ("", "first"),
        in_first_run=figure == RSS or part not in ("", "test"),
        own_fixtures=part == "setup",
    )
    return job_for(test, measurements, later_runs=later_runs, sampling=sampling)._replace(groups=())


def _sampled(executor: Executor, job: Job) -> list[Profile]:
    results: list[PassResult] = []
    executor.run([job] * _PROCESSES, "sampling", lambda _, result: results.append(result))
    profiles = (result.regions[-1].first.profile for result in results if not failure_of(result))
    return [profile for profile in profiles if profile]


def _scaled(name: str, profiles: Sequence[Profile], total: float) -> Profile | None:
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
        name,
        {stack: round(cost * share) for stack, cost in costs.items()},
        lines={function: tuple(map(scaled, sorted(known.values()))) for function, known in lines.items()},
    )
