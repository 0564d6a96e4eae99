"""The jobs that run a test natively."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_pmu.backends.choice import backend_named
from pytest_pmu.events.extras import NATIVE, NATIVE_FIGURES, is_native_time
from pytest_pmu.measure.job import Job, NativeTask
from pytest_pmu.measure.plan import Plan

# In seconds. Memory needs fewer runs than a time does.
_BUDGET_IN_TURNS, _BUDGET_OF_MEMORY = 0.1, 0.01
_COST_OF_COUNTING = 10  # at least this many times a run's native time is taken from --pmu-max-time


def native_job(plan: Plan, template: Job, extras: Sequence[str], *, in_turns: bool) -> Job | None:
    """None if there is nothing to take. A time that the test names is gated only by this job."""
    named = {event.generic for group in plan.request.groups for event in group.events}
    times = [name for name in NATIVE_FIGURES if is_native_time(name) and name in (*extras, *named)]
    memory = [name for name in extras if not is_native_time(name) and name not in named]
    backend = backend_named(NATIVE)
    names = [*times, *memory] if in_turns else memory
    groups = [group for name in names for group in plan.catalog.events.parse(name)]
    able = tuple(group for group in groups if not backend.why_not(group.events[0]))
    if not able:
        return None
    return template._replace(
        backend=NATIVE,
        groups=able,
        launcher=replace(backend.launcher(able, plan.scope), times_preparation=in_turns),
        native=NativeTask(_BUDGET_IN_TURNS if in_turns else _BUDGET_OF_MEMORY, in_turns=in_turns),
    )


def probing_job(counting: Job, *, once: bool) -> Job:
    """It measures nothing, and runs the test as often as counting or timing it would, or else once."""
    repeats = counting.repeats._replace(warmup=0, rounds=1) if once else counting.repeats
    return Job(
        counting.test,
        NATIVE,
        launcher=backend_named(NATIVE).launcher((), counting.scope),
        scope=counting.scope,
        repeats=repeats._replace(mean="no", collector="no"),
        body=counting.body,
        formulas=counting.formulas,
        native=NativeTask(
            _BUDGET_IN_TURNS, in_turns=True, budget_of_warmup=repeats.budget / _COST_OF_COUNTING
        ),
    )
