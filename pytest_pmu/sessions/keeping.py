"""The figures that a recording carries over from the baseline that it replaces."""

from collections.abc import Callable
from dataclasses import replace

from pytest_pmu.model import Session, Status


def as_baseline(session: Session) -> Session:
    """With its kept figures among its measurements: they gate like any others."""
    if not session.kept:
        return session
    measurements = sorted((*session.measurements, *session.kept), key=lambda each: each.key)
    return replace(session, measurements=tuple(measurements), kept=())


def with_kept_apart(session: Session) -> Session:
    """The reverse of `as_baseline`. A file has both kinds of measurement in the same lines."""
    kept = kept_tests(session)
    if not kept:
        return session
    return replace(
        session,
        measurements=tuple(each for each in session.measurements if each.test not in kept),
        kept=tuple(each for each in session.measurements if each.test in kept),
    )


def kept_tests(session: Session) -> set[str]:
    return {test for test, status in session.statuses.items() if status.kept}


def keeping(earlier: Session, run: Session, why_absent: Callable[[str], Status | None]) -> Session:
    """The run, with the figures of `earlier` for the tests that still exist and that it left out.

    `why_absent` is asked about those that the run has no status for, and gives None for one that is gone.
    """
    kinds = {"deselected", "skipped"}
    if earlier.has_unmarked and not run.has_unmarked:  # they lack an option, and have lost no marker
        kinds.add("unmarked")
    measurements = as_baseline(earlier).measurements
    statuses = {}
    for test in {each.test for each in measurements} - {each.test for each in run.measurements}:
        status = run.statuses.get(test) or why_absent(test)
        if status and status.kind in kinds:
            statuses[test] = status._replace(kept=True)
    if not statuses:
        return run
    return replace(
        run,
        kept=tuple(each for each in measurements if each.test in statuses),
        statuses={**run.statuses, **statuses},
        has_unmarked=run.has_unmarked or earlier.has_unmarked,
    )
