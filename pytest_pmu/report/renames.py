"""Recognising a test in a later session after its id has changed."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from pytest_pmu.gate.compare import following_parameters
from pytest_pmu.model import Frame, Measurement, Session

_ByTest = Mapping[str, Sequence[Measurement]]
_SAME_COST = 0.005
# Where nothing but the count is known, an unrelated test could come near it by chance.
_SAME_COST_ALONE = 0.0005


class _Traits(NamedTuple):
    """What a session tells of a test."""

    test: str
    name: str
    case: str
    """The part of the id in square brackets."""
    body: tuple[int, ...]
    """The checksums of its lines, if they were counted."""
    calls: frozenset[str]
    """Its regions, and the project's functions that its file calls."""
    figure: str
    cost: float


def renumbered_cases(earlier: _ByTest, later: _ByTest) -> dict[str, str]:
    """The new ids of the cases that one inserted into a `parametrize` list, or taken from it, has moved."""
    was = Session({}, tuple(measurements[0] for measurements in earlier.values()))
    now = following_parameters(was, {test: each[0].parameters for test, each in later.items()})
    pairs = zip(was.measurements, now.measurements, strict=True)
    return {old.test: new.test for old, new in pairs if old.test != new.test}


def renamed_tests(gone: _ByTest, added: _ByTest) -> dict[str, str]:
    """The new id of each test that is gone, where it is like just one that was added, and the reverse."""
    if not (gone and added):
        return {}
    old, new = ([_traits(*each) for each in side.items()] for side in (gone, added))
    found: dict[str, str] = {}
    for likeness in (_same_body, _same_name, _same_calls):
        taken = set(found.values())
        candidates = defaultdict(list)
        for each in new:
            if each.test not in taken and (key := likeness(each)):
                candidates[key].append(each)
        pairs = [
            (before.test, after.test)
            for before in old
            if before.test not in found
            for after in candidates.get(likeness(before), ())
            if likeness is not _same_calls or _costs_the_same(before, after)
        ]
        mentions = Counter(test for pair in pairs for test in pair)
        found |= {before: after for before, after in pairs if mentions[before] == mentions[after] == 1}
    return found


def _same_body(test: _Traits) -> Hashable:
    return test.body and (test.case, test.body)


def _same_name(test: _Traits) -> Hashable:
    return test.calls and (test.case, test.name, test.calls)


def _same_calls(test: _Traits) -> Hashable:
    return test.figure and (test.figure, test.calls)


def _costs_the_same(before: _Traits, after: _Traits) -> bool:
    return abs(after.cost - before.cost) <= abs(before.cost) * (
        _SAME_COST if before.calls else _SAME_COST_ALONE
    )


def _traits(test: str, measurements: Sequence[Measurement]) -> _Traits:
    function, _, case = test.partition("[")
    file, *names = function.split("::")
    profiles = (profile for each in measurements for profile in each.profiles)
    lines = next(filter(None, ((each.lines or {}).get((".".join(names), file)) for each in profiles)), ())
    # The first line may be the `def`, which has the name, or a decorator.
    starts = {frame.line for each in measurements for frame in _frames_of(".".join(names), each)}
    body = tuple(line.checksum for line in lines if line.number not in starts)
    calls = frozenset(name for each in measurements for name in _calls(each, file))
    figure, cost = next(iter(measurements[0].values.items()), ("", 0))
    return _Traits(test, function.rpartition("::")[2], case, body, calls, figure, cost)


def _frames_of(function: str, measurement: Measurement) -> Iterator[Frame]:
    stacks = (stack for profile in measurement.profiles for stack in profile.costs)
    return (frame for stack in stacks for frame in stack if frame.function == function)


def _calls(measurement: Measurement, file: str) -> Iterator[str]:
    if measurement.region:
        yield measurement.region
        return
    for profile in measurement.profiles[:1]:
        for stack in profile.costs:
            called = (frame.function for frame in stack if frame.own and frame.file != file)
            yield from islice(called, 1)
