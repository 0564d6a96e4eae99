"""Joining shards and recovered journals into one session."""

from collections.abc import Mapping, Sequence, Set
from itertools import groupby
from operator import attrgetter
from typing import Any

from pytest_pmu.errors import SessionError
from pytest_pmu.model import Measurement, Session, Status
from pytest_pmu.sessions.packages import packages_of, with_packages
from pytest_pmu.sessions.records import STATUS_KINDS


def merge(parts: Mapping[str, Session]) -> Session:
    """Join sessions, given by file name. The result passed if every part did, and is partial if any is."""
    _check_one_commit(parts)
    _check_same_tolerances(parts)
    sessions = list(parts.values())
    measurements = _measurements(parts)
    if not measurements:
        raise SessionError("these files hold no measurement, so nothing was written. Run the tests again.")
    revision = dict(next((session.revision for session in sessions if session.revision), {}))
    if any(session.revision.get("dirty") for session in sessions):
        revision["dirty"] = True
    packages = {name: version for each in sessions for name, version in packages_of(each).items()}
    kept = _kept(sessions, {each.test for each in measurements})
    return Session(
        _machine([with_packages(session, packages).machine for session in sessions]),
        measurements,
        max(session.created for session in sessions),
        revision,
        sessions[0].tolerances,
        passed=all(session.passed for session in sessions),
        partial=any(session.partial for session in sessions),
        statuses=_statuses(sessions, kept.keys()),
        strict=any(session.strict for session in sessions),
        errors=tuple(dict.fromkeys(error for session in sessions for error in session.errors)),
        against=sessions[0].against,
        acceptances=tuple(dict.fromkeys(each for session in sessions for each in session.acceptances)),
        kept=tuple(measurement for test in sorted(kept) for measurement in kept[test]),
        has_unmarked=any(session.has_unmarked for session in sessions),
        edited_names=tuple(dict.fromkeys(each for session in sessions for each in session.edited_names)),
        unmeasured_changes=tuple(
            each
            for each in sessions[0].unmeasured_changes
            if all(each in part.unmeasured_changes for part in sessions)
        ),
    )


def _check_one_commit(parts: Mapping[str, Session]) -> None:
    commits = {
        str(part.revision["commit"]): name for name, part in parts.items() if part.revision.get("commit")
    }
    if len(commits) > 1:
        (one, first), (other, second), *_ = commits.items()
        raise SessionError(
            f"{first} is of commit {one[:12]!r} and {second} of {other[:12]!r}, so they are not shards of "
            "one run. Leave out the stale file, or move results between commits with `pytest-pmu accept`."
        )


def _check_same_tolerances(parts: Mapping[str, Session]) -> None:
    settings = {part.tolerances: name for name, part in parts.items()}
    if len(settings) > 1:
        (one, first), (other, second), *_ = settings.items()
        raise SessionError(
            f"{first} was run with the tolerances {list(one)} and {second} with {list(other)}, and a session "
            "has one set. Give every shard the same --pmu-tolerance, or put the exceptions in markers."
        )


def _measurements(parts: Mapping[str, Session]) -> tuple[Measurement, ...]:
    """A test may be in two parts only if it is the same in both, as in a session and its own journal."""
    found: dict[str, tuple[str, list[Measurement]]] = {}
    conflicts = []
    for name, part in parts.items():
        for test, group in groupby(sorted(part.measurements, key=attrgetter("key")), attrgetter("test")):
            measurements = list(group)
            holder, held = found.setdefault(test, (name, measurements))
            if held != measurements:
                conflicts.append(f"{test!r} was measured in both {holder} and {name}")
    if conflicts:
        more = f", and there are {len(conflicts) - 1:,} more such conflicts" if conflicts[1:] else ""
        raise SessionError(
            f"{conflicts[0]}{more}. Nothing was written. Give each shard tests of its own, "
            "or let one file's results replace the other's with `pytest-pmu accept`."
        )
    return tuple(measurement for test in sorted(found) for measurement in found[test][1])


def _kept(sessions: Sequence[Session], measured: Set[str]) -> dict[str, list[Measurement]]:
    """By test, what the newest part has kept of those that no part measured."""
    found: dict[str, list[Measurement]] = {}
    for session in sorted(sessions, key=attrgetter("created")):
        for test, group in groupby(session.kept, attrgetter("test")):
            if test not in measured:
                found[test] = list(group)
    return found


def _statuses(sessions: Sequence[Session], kept: Set[str]) -> dict[str, Status]:
    """Each test's status in the shard that ran it. The other shards deselect or skip it."""
    measured = {
        each.test for part in sessions for each in part.measurements if each.test not in part.statuses
    }
    joined: dict[str, Status] = {}
    pairs = [pair for session in sessions for pair in session.statuses.items()]
    for test, status in sorted(pairs, key=lambda pair: STATUS_KINDS.index(pair[1].kind)):
        is_left_out = status.kept or status.kind in ("skipped", "unreached", "deselected")
        if not (is_left_out and test in measured):
            joined.setdefault(test, status._replace(kept=test in kept))
    return joined


def _machine(machines: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """What the machines have in common, with their differences under "shards"."""
    common = {
        key: value for key, value in machines[0].items() if all(each.get(key) == value for each in machines)
    }
    differences = [
        {key: value for key, value in machine.items() if key not in common} for machine in machines
    ]
    return common | ({"shards": differences} if any(differences) else {})
