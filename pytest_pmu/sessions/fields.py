"""Tables of stored keys: an object's attributes to JSON, and checked JSON back to its arguments."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pytest_pmu.errors import SessionError

Json = dict[str, Any]

# Far beyond any count, and small enough that no ratio or sum of figures overflows a float.
LARGEST_NUMBER = 1e100


class Malformed(SessionError):
    """A record that is not as the format says. Whoever read it adds the file and the line."""


def is_number(value: object) -> bool:
    """False for NaN and infinity too."""
    return (type(value) is int or type(value) is float) and -LARGEST_NUMBER < value < LARGEST_NUMBER


def is_integer(value: object) -> bool:
    return type(value) is int and -LARGEST_NUMBER < value < LARGEST_NUMBER


def is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < LARGEST_NUMBER


def is_size(value: object) -> bool:
    """Whether it is a number from 0, whole or not."""
    return (type(value) is int or type(value) is float) and 0 <= value < LARGEST_NUMBER


def are_integers(values: list[Any]) -> bool:
    """`is_integer` for each, with no Python run for each."""
    return {*map(type, values)} <= {int} and max(map(abs, values), default=0) < LARGEST_NUMBER


def is_texts(value: object) -> bool:
    return type(value) is list and all(type(item) is str for item in value)


class ValueType(NamedTuple):
    description: str
    is_valid: Callable[[Any], bool]
    empty: object = None
    """The value for which an optional key is left out."""


TEXT = ValueType("text", lambda value: type(value) is str, "")
TEXT_OR_NULL = ValueType("text", lambda value: value is None or type(value) is str)
FLAG = ValueType("true or false", lambda value: type(value) is bool, False)
COUNT = ValueType("a whole number from 0", is_count, 0)
COUNT_OR_NULL = ValueType("a whole number from 0", lambda value: value is None or is_count(value))
SIZE_OR_NULL = ValueType("a number from 0", lambda value: value is None or is_size(value))
INTEGER_OR_NULL = ValueType("a whole number", lambda value: value is None or is_integer(value))
NUMBER_OR_NULL = ValueType("a number", lambda value: value is None or is_number(value))
TEXTS = ValueType("a list of texts", is_texts, ())
NUMBERS = ValueType("a list of numbers", lambda value: type(value) is list and all(map(is_number, value)), ())
OBJECT = ValueType("an object", lambda value: type(value) is dict, {})
OBJECT_OF_TEXTS = ValueType(
    "an object of texts", lambda value: type(value) is dict and is_texts([*value.values()]), {}
)


class Fields:
    """`table` gives the type of each stored attribute. Their names are the format, and never change."""

    def __init__(self, table: Mapping[str, ValueType], *, required: tuple[str, ...]) -> None:
        self._table = table
        self._checks = {key: kind.is_valid for key, kind in table.items()}
        self._required = frozenset(required)

    def dump(self, instance: object) -> Json:
        record = {}
        for key, value_type in self._table.items():
            value = getattr(instance, key)
            if value != value_type.empty or key in self._required:
                if isinstance(value, tuple):
                    value = list(value)
                elif isinstance(value, Mapping):
                    value = dict(value)
                record[key] = value
        return record

    def load(self, record: object) -> Json:
        """Keyword arguments. Unknown keys are ignored, so that later versions may add some."""
        if type(record) is not dict:
            raise Malformed("an object is expected")
        if not self._required <= record.keys():
            raise Malformed(f'"{min(self._required - record.keys())}" is missing')
        arguments = {}
        checks = self._checks
        for key, value in record.items():
            if key in checks:
                if not checks[key](value):
                    raise Malformed(f'"{key}" must be {self._table[key].description}')
                arguments[key] = tuple(value) if type(value) is list else value
        return arguments


def list_at(record: Json, key: str) -> list[Any]:
    value = record.get(key)
    if type(value) is not list:
        raise Malformed(f'"{key}" must be a list')
    return value
