"""A profile in JSON: each frame once, and stacks that point at them."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from pytest_pmu.sessions.fields import Json, Malformed, are_integers, is_integer, list_at
from pytest_pmu.stacks import Frame, Line, Profile, Stack


class DeferredProfiles(Sequence[Profile]):
    """Profiles are most of a session, and a comparison needs only those of the tests that changed."""

    __slots__ = ("_load", "_profiles")

    def __init__(self, load: Callable[[], Sequence[Profile]]) -> None:
        self._load = load
        self._profiles: tuple[Profile, ...] | None = None

    def __getitem__(self, index: Any) -> Any:
        return self._loaded()[index]

    def __len__(self) -> int:
        return len(self._loaded())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._loaded() == tuple(other)

    def _loaded(self) -> tuple[Profile, ...]:
        if self._profiles is None:
            self._profiles = tuple(self._load())
        return self._profiles


def profiles_from_json(measurement: Json) -> tuple[Profile, ...]:
    return tuple(map(_profile_from_json, list_at(measurement, "profiles")))


def profile_to_json(profile: Profile) -> Json:
    numbers: dict[Frame, int] = {}
    stacks = [[numbers.setdefault(frame, len(numbers)) for frame in stack] for stack in profile.costs]
    record: Json = {
        "event": profile.event,
        "frames": list(map(_frame_to_json, numbers)),
        "costs": list(profile.costs.values()),
    }
    if any(len(stack) != 1 for stack in stacks):
        record["stacks"] = stacks
    if profile.samples is not None:
        record["samples"] = [profile.samples.get(stack, 0) for stack in profile.costs]
    if profile.abridged:
        record["floor"] = profile.floor
    if profile.lines:
        record["lines"] = [
            [*function, [*map(_line_to_json, lines)]] for function, lines in profile.lines.items()
        ]
    return record


def _frame_to_json(frame: Frame) -> list[object]:
    parts: list[object] = [frame.function, frame.object, frame.file, frame.line, int(frame.own)]
    return [*parts, frame.digest] if frame.digest else parts


def _line_to_json(line: Line) -> list[object]:
    """As short as it can be, since a baseline that is committed has many."""
    parts: list[object] = [line.number, line.checksum, line.cost, line.inclusive, line.text]
    return parts[: 5 if line.text else 4 if line.inclusive != line.cost else 3 if line.cost else 2]


def _profile_from_json(record: Any) -> Profile:
    if type(record) is not dict or type(record.get("event")) is not str:
        raise Malformed('a profile must be an object with an "event"')
    try:
        frames = [_frame(*parts[:6]) for parts in list_at(record, "frames")]
    except (TypeError, KeyError):
        raise Malformed("a frame must be [function, object, file, line, own]") from None
    stacks: list[Stack] = _stacks(list_at(record, "stacks"), frames) if "stacks" in record else [*zip(frames)]
    samples = _by_stack(record, "samples", stacks) if "samples" in record else None
    if not is_integer(floor := record.get("floor", 0)):
        raise Malformed('"floor" must be a whole number')
    costs = _by_stack(record, "costs", stacks)
    return Profile(record["event"], costs, samples, "floor" in record, floor, _lines(record) or None)


def _lines(record: Json) -> dict[tuple[str, str], tuple[Line, ...]]:
    found = {}
    try:
        for function, file, rows, *_ in list_at(record, "lines") if "lines" in record else ():
            if not type(function) is type(file) is str:
                raise TypeError
            found[function, file] = tuple(_line(*row[:5]) for row in rows)
    except (TypeError, ValueError, KeyError):
        raise Malformed('"lines" must hold [function, file, [[line, checksum, cost], …]]') from None
    return found


def _line(number: Any, checksum: Any, cost: Any = 0, inclusive: Any = None, text: Any = "") -> Line:
    inclusive = cost if inclusive is None else inclusive
    if not (are_integers([number, checksum, cost, inclusive]) and type(text) is str):
        raise TypeError
    return Line(number, cost, inclusive, checksum, text)


@lru_cache(maxsize=1 << 14)  # most tests of a suite pass through the same functions
def _frame(function: Any, binary: Any, file: Any, line: Any, own: Any, digest: Any = 0) -> Frame:
    if not (type(function) is type(binary) is type(file) is str and is_integer(line) and own in (0, 1)):
        raise TypeError
    return Frame(function, binary, file, line, bool(own), digest if is_integer(digest) else 0)


def _stacks(stacks: list[Any], frames: list[Frame]) -> list[Stack]:
    frame_at = dict(enumerate(frames)).__getitem__
    try:
        return [tuple(map(frame_at, stack)) for stack in stacks]
    except (TypeError, KeyError):
        raise Malformed('a stack must be a list of positions in "frames"') from None


def _by_stack(record: Json, key: str, stacks: list[Stack]) -> dict[Stack, int]:
    amounts = list_at(record, key)
    if len(amounts) != len(stacks) or not are_integers(amounts):
        raise Malformed(f'"{key}" must hold a whole number for each stack')
    return dict(zip(stacks, amounts, strict=True))
