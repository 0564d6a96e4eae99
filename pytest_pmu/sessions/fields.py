"""The plain fields of a model type, to JSON and back, checked against the type's annotations."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any, get_args, get_type_hints

from pytest_pmu.errors import SessionError
from pytest_pmu.model import Kind, Number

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


def are_integers(values: list[Any]) -> bool:
    """`is_integer` for each, with no Python run for each."""
    return {*map(type, values)} <= {int} and max(map(abs, values), default=0) < LARGEST_NUMBER


def is_texts(value: object) -> bool:
    return type(value) is list and all(type(item) is str for item in value)


_KINDS = get_args(Kind)
_CHECKS: dict[object, tuple[str, Callable[[Any], bool]]] = {
    str: ("text", lambda value: type(value) is str),
    str | None: ("text", lambda value: value is None or type(value) is str),
    bool: ("true or false", lambda value: type(value) is bool),
    int: ("a whole number", is_integer),
    int | None: ("a whole number", lambda value: value is None or is_integer(value)),
    Number: ("a number", is_number),
    Number | None: ("a number", lambda value: value is None or is_number(value)),
    Kind: (f"one of {', '.join(_KINDS)}", lambda value: value in _KINDS),
    tuple[str, ...]: ("a list of texts", is_texts),
    tuple[Number, ...]: (
        "a list of numbers",
        lambda value: type(value) is list and all(map(is_number, value)),
    ),
    Mapping[str, str]: (
        "an object of texts",
        lambda value: type(value) is dict and is_texts([*value.values()]),
    ),
    Mapping[str, Any]: ("an object", lambda value: type(value) is dict),
}


def _defaults_of(model: Any) -> dict[str, Any]:
    if not is_dataclass(model):
        return dict(model._field_defaults)
    return {f.name: f.default if f.default_factory is MISSING else f.default_factory() for f in fields(model)}


class Fields:
    """A field's name is its key. One that holds its default is left out, unless it is `required`."""

    def __init__(self, model: Any, *, required: tuple[str, ...], skip: tuple[str, ...] = ()) -> None:
        types = {name: kind for name, kind in get_type_hints(model).items() if name not in skip}
        self._required = frozenset(required)
        self._checks = {name: _CHECKS[kind] for name, kind in types.items()}
        defaults = _defaults_of(model) | dict.fromkeys(required, MISSING)
        self._defaults = {name: defaults.get(name, MISSING) for name in types}

    def dump(self, instance: object) -> Json:
        record = {}
        for name, default in self._defaults.items():
            value = getattr(instance, name)
            if value != default:
                if isinstance(value, tuple):
                    value = list(value)
                elif isinstance(value, Mapping):
                    value = dict(value)
                record[name] = value
        return record

    def load(self, record: object) -> Json:
        """The model's keyword arguments. Unknown keys are ignored, so that later versions may add some."""
        if type(record) is not dict:
            raise Malformed("an object is expected")
        if not self._required <= record.keys():
            raise Malformed(f'"{min(self._required - record.keys())}" is missing')
        arguments = {}
        checks = self._checks
        for name, value in record.items():
            if name in checks:
                expected, is_valid = checks[name]
                if not is_valid(value):
                    raise Malformed(f'"{name}" must be {expected}')
                arguments[name] = tuple(value) if type(value) is list else value
        return arguments


def list_at(record: Json, key: str) -> list[Any]:
    value = record.get(key)
    if type(value) is not list:
        raise Malformed(f'"{key}" must be a list')
    return value
