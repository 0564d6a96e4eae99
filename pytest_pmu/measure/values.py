"""Checks for the values that both a marker and a setting may give."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import cache
from numbers import Integral, Real
from typing import Any

from pytest_pmu.errors import SpecError, did_you_mean
from pytest_pmu.events import generic
from pytest_pmu.events.names import wrapped_name

_CPU_RANGE = re.compile(r"\s*(\d{1,5})\s*(?:-\s*(\d{1,5})\s*)?", re.ASCII)


def whole_number(name: str, value: object, least: int) -> int:
    if isinstance(value, str) and re.fullmatch(r"\s*\d{1,9}\s*", value, re.ASCII):
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise SpecError(f"{name} must be a whole number from {least} up, not {value!r:.80}.")
    return value


def seconds(name: str, value: object) -> float:
    try:
        number = float(str(value).strip().removesuffix("s"))
    except ValueError:
        number = math.nan
    if not 0 < number < 1e7:
        raise SpecError(f"{name} must be a number of seconds above 0, such as 2.5, not {value!r:.80}.")
    return number


def switch(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise SpecError(f"{name} must be True or False, not {value!r:.80}.")
    return value


def one_of(name: str, value: object, choices: Sequence[str]) -> str:
    word = str(value).strip().lower()
    if word not in choices:
        raise SpecError(
            f"{name} must be one of {', '.join(choices)}, not {value!r:.80}.{did_you_mean(word, choices)}"
        )
    return word


def recorded_figure(name: object, value: Any) -> int | float:
    """Checks the arguments of `pmu.record`, and gives the value as a plain number."""
    if not isinstance(name, str) or not name.strip() or not name.isprintable() or "=" in name:
        raise SpecError(
            f"a figure's name is a line of text without '=', such as 'queries', not {name!r:.60}."
        )
    if _is_an_event(name):
        raise SpecError(f"{name!r} is an event's name. Record the figure under another.")
    if isinstance(value, bool) or not (isinstance(value, Real) and value < 1e99 and not value <= -1e99):
        raise SpecError(f"the figure {name!r} must be a finite number, not {value!r:.60}.")
    return int(value) if isinstance(value, Integral) else float(value)


@cache  # `pmu.record` may be called in a measured region
def _is_an_event(name: str) -> bool:
    return bool(generic.find(name) or wrapped_name(name)[0])


def texts(name: str, value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        return (value,)
    found: tuple[Any, ...] = tuple(value) if isinstance(value, Iterable) else (value,)
    if all(isinstance(each, str) for each in found):
        return tuple(sorted(found)) if isinstance(value, set | frozenset) else found
    raise SpecError(f"{name} must be a string or a list of strings, not {value!r:.80}.")


def cpus(name: str, value: object) -> tuple[int, ...]:
    parts = value if isinstance(value, Iterable) and not isinstance(value, str) else str(value).split(",")
    ranges = [_CPU_RANGE.fullmatch(str(part)) for part in parts]
    found = {cpu for each in ranges if each for cpu in range(int(each[1]), int(each[2] or each[1]) + 1)}
    if not found or not all(ranges):
        raise SpecError(f"{name} must be CPU numbers, such as 0 or '0,2-3', not {value!r:.80}.")
    return tuple(sorted(found))
