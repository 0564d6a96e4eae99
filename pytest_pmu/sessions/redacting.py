"""Hiding the secrets in a session, or in any part of one. Every text is covered, whichever field holds it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import cache, partial
from operator import attrgetter, is_
from typing import Any, TypeVar

from pytest_pmu.model import Measurement, Profile, Session
from pytest_pmu.redaction import HIDDEN, DistinctNames, looks_secret, redacted, secrets_now
from pytest_pmu.sessions.profile_codec import DeferredProfiles

_T = TypeVar("_T")
_WITHOUT_TEXT = frozenset({int, float, bool, type(None)})


def redacted_value(value: _T) -> _T:
    """Of the model's types and plain containers. It is the same object if it holds no secret."""
    hidden: _T = _hidden(value, secrets_now().hide)
    return hidden


def redacted_measurements(measurements: Iterable[Measurement]) -> tuple[Measurement, ...]:
    """Regions and figures that differ only in a secret stay apart. Ids are settled already, and stay."""
    hide, result = secrets_now().hide, []
    names: dict[tuple[str, str], DistinctNames] = {}
    for old in measurements:
        new = _hidden(old, hide)
        if new is not old:
            regions = names.setdefault((old.test, "regions"), DistinctNames())
            figures = names.setdefault((old.test, "figures"), DistinctNames())
            readings = tuple(
                reading._replace(name=figures.of(was.name))
                for was, reading in zip(old.readings, new.readings, strict=True)
            )
            new = replace(new, test=old.test, region=old.region and regions.of(old.region), readings=readings)
        result.append(new)
    return tuple(result)


def redacted_run(run: Session) -> Session:
    """Its ids stay: they were redacted as the tests were collected, and must go on matching."""
    return replace(
        redacted_value(replace(run, measurements=(), kept=(), statuses={})),
        measurements=redacted_measurements(run.measurements),
        kept=redacted_measurements(run.kept),
        statuses=dict(zip(run.statuses, redacted_value([*run.statuses.values()]), strict=True)),
    )


def redacted_file(session: Session) -> Session:
    """With its ids too, as today's tests would have them. An earlier release may have written it."""
    session, names = redacted_run(session), DistinctNames()
    tests = sorted({*session.statuses, *(each.test for each in session.measurements)})
    ids = {test: names.of(test) for test in tests}
    measurements: Sequence[Measurement] = session.measurements
    if any(old != new for old, new in ids.items()):
        measurements = [replace(each, test=ids[each.test]) for each in measurements]
    return replace(
        session,
        measurements=tuple(sorted(measurements, key=attrgetter("key"))),
        statuses={ids[test]: status for test, status in session.statuses.items()},
    )


def _hidden(value: Any, hide: Callable[[str], str]) -> Any:
    kind = type(value)
    if kind is str:
        text = hide(value)
        return value if text == value else text
    if kind is Profile:  # its stacks are most of a session, and name only functions and files
        lines = value.lines and _hidden([*value.lines.values()], hide)
        is_same = not lines or all(map(is_, lines, value.lines.values()))
        return value if is_same else value._replace(lines=dict(zip(value.lines, lines, strict=True)))
    if kind is DeferredProfiles:
        return DeferredProfiles(partial(_loaded, value))
    if isinstance(value, tuple | list):
        items = [item if type(item) in _WITHOUT_TEXT else _hidden(item, hide) for item in value]
        return value if all(map(is_, items, value)) else getattr(kind, "_make", kind)(items)
    if isinstance(value, dict):
        entries = {_hidden(key, hide): _hidden_entry(key, item, hide) for key, item in value.items()}
        return value if entries == value else entries
    if is_dataclass(kind):
        old = _values_of(kind)(value)
        new = _hidden(old, hide)
        return value if new is old else kind(*new)
    return value


@cache
def _values_of(kind: Any) -> Callable[[object], Any]:
    return attrgetter(*(each.name for each in fields(kind)))


def _hidden_entry(key: object, item: object, hide: Callable[[str], str]) -> object:
    is_secret = type(key) is str and type(item) is str and looks_secret(key, item)
    return HIDDEN if is_secret else _hidden(item, hide)


def _loaded(profiles: Sequence[Profile]) -> Sequence[Profile]:
    hidden: Sequence[Profile] = _hidden(tuple(profiles), redacted)
    return hidden
