"""Hiding the secrets in a session, or in any part of one. Every text is covered, whichever field holds it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar

from pytest_pmu.model import Measurement, Profile, Session
from pytest_pmu.redaction import HIDDEN, DistinctNames, looks_secret, secrets_now

_T = TypeVar("_T")
_NUMBERS, _SEQUENCES = frozenset({int, float, bool}), (tuple, list)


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
    """Deferred profiles pass through, since the reader redacts them as they are loaded."""
    kind = type(value)
    if kind is str:
        text = hide(value)
        return value if text == value else text
    if kind is Profile:
        return _hidden_profile(value, hide)
    if isinstance(value, _SEQUENCES):
        for item in value:  # nearly all hold no secret, so this loop is most of the time
            if item is None or type(item) in _NUMBERS or (type(item) is str and hide(item) == item):
                continue
            if _hidden(item, hide) is not item:
                return getattr(kind, "_make", kind)([_hidden(each, hide) for each in value])
    elif isinstance(value, dict):
        entries = {_hidden(key, hide): _hidden_entry(key, item, hide) for key, item in value.items()}
        return value if entries == value else entries
    elif is_dataclass(kind):
        old = _values_of(kind)(value)
        new = _hidden(old, hide)
        return value if new is old else kind(*new)
    return value


def _hidden_profile(profile: Profile, hide: Callable[[str], str]) -> Profile:
    """Only its source lines. Its stacks are most of a session, and name nothing but functions and files."""
    functions = profile.lines or {}
    if all(hide(line.text) == line.text for lines in functions.values() for line in lines):
        return profile
    return profile._replace(lines={function: _hidden(lines, hide) for function, lines in functions.items()})


@cache
def _values_of(kind: Any) -> Callable[[object], Any]:
    return attrgetter(*(each.name for each in fields(kind)))


def _hidden_entry(key: object, item: object, hide: Callable[[str], str]) -> object:
    is_secret = type(key) is str and type(item) is str and looks_secret(key, item)
    return HIDDEN if is_secret else _hidden(item, hide)
