"""A measurement as plain data: the lines of a session file, and what processes send each other."""

from binascii import a2b_base64, b2a_base64
from collections.abc import Callable, Sequence
from typing import Any

from pytest_pmu.model import Capture, Measurement, Note, Profile, Reading
from pytest_pmu.sessions import fields
from pytest_pmu.sessions.fields import Fields, Json, Malformed, is_number, is_size, is_texts, list_at
from pytest_pmu.sessions.profile_codec import profile_to_json, profiles_from_json

PayloadFinder = Callable[[Json], Callable[[], bytes]]
"""Given a record's "capture", the function that will load its payload."""

_KINDS = ("exact", "faults", "varying", "metric")
_READING = Fields(
    {
        "name": fields.TEXT,
        "value": fields.NUMBER_OR_NULL,
        "reason": fields.TEXT_OR_NULL,
        "kind": fields.ValueType(f"one of {', '.join(_KINDS)}", _KINDS.__contains__),
        "unit": fields.TEXT,
        "backend": fields.TEXT,
        "raw": fields.COUNT_OR_NULL,
        "enabled": fields.COUNT,
        "running": fields.COUNT,
        "group": fields.INTEGER_OR_NULL,
        "encoding": fields.TEXT,
        "system_wide": fields.FLAG,
        "incidental": fields.FLAG,
        "extra": fields.FLAG,
        "rounds": fields.NUMBERS,
        "first": fields.NUMBER_OR_NULL,
        "noise": fields.SIZE_OR_NULL,
        "drift": fields.SIZE_OR_NULL,
    },
    required=("name", "value", "kind"),
)
_CAPTURE = Fields(
    {
        "events": fields.TEXTS,
        "samples": fields.COUNT,
        "lost": fields.COUNT,
        "throttled": fields.COUNT,
    },
    required=("events", "samples", "lost", "throttled"),
)
_MEASUREMENT = Fields(
    {
        "test": fields.TEXT,
        "region": fields.TEXT_OR_NULL,
        "backend": fields.TEXT,
        "conditions": fields.OBJECT_OF_TEXTS,
        "tolerances": fields.TEXTS,
        "warmup": fields.COUNT,
        "cached": fields.FLAG,
        "unpinned": fields.TEXTS,
        "preceded_by": fields.TEXT,
        "lazy_imports": fields.FLAG,
        "parameters": fields.TEXT,
        "evidence": fields.FLAG,
    },
    required=("test", "region", "backend"),
)


def measurement_to_json(measurement: Measurement, *, payload: bool = True) -> Json:
    """Builtins only. A capture's payload goes inline, unless the caller stores it elsewhere."""
    record = _MEASUREMENT.dump(measurement)
    if measurement.notes:
        record["notes"] = [note.text for note in measurement.notes]
    if any(note.code for note in measurement.notes):
        record["note_codes"] = [note.code for note in measurement.notes]
    record["readings"] = [_reading_to_json(reading, measurement.backend) for reading in measurement.readings]
    if measurement.profiles:
        record["profiles"] = [profile_to_json(profile) for profile in measurement.profiles]
    if measurement.capture:
        record["capture"] = _CAPTURE.dump(measurement.capture)
        if payload:
            record["capture"]["payload"] = b2a_base64(measurement.capture.load(), newline=False).decode()
    return record


def inline_payload(capture: Json) -> Callable[[], bytes]:
    try:
        payload = a2b_base64(capture["payload"], strict_mode=True)
    except (KeyError, TypeError, ValueError):
        raise Malformed('a capture must have a "payload" in base64') from None
    return lambda: payload


def measurement_from_json(
    record: Any, find_payload: PayloadFinder = inline_payload, profiles: Sequence[Profile] = ()
) -> Measurement:
    """Raises `Malformed`, a `SessionError`. `profiles` are those that the caller took out of the record."""
    arguments = _MEASUREMENT.load(record)
    backend = arguments["backend"]
    arguments["readings"] = tuple([_reading_from_json(item, backend) for item in list_at(record, "readings")])
    if "notes" in record:
        arguments["notes"] = _notes_from_json(record)
    arguments["profiles"] = profiles_from_json(record) if "profiles" in record else profiles
    if "capture" in record:
        arguments["capture"] = Capture(
            **_CAPTURE.load(record["capture"]), load=find_payload(record["capture"])
        )
    return Measurement(**arguments)


def _notes_from_json(record: Json) -> tuple[Note, ...]:
    texts, codes = record["notes"], record.get("note_codes", [])
    if not is_texts(texts):
        raise Malformed('"notes" must be a list of texts')
    if not is_texts(codes) or len(codes) != len(texts):
        # The first release stored no codes, and a strict gate must still refuse this one of its notes.
        codes = ["lazy-result" if " returned an iterator, whose later" in text else "" for text in texts]
    return tuple(map(Note, codes, texts))


def _reading_to_json(reading: Reading, backend: str) -> Json:
    record = _READING.dump(reading)
    if reading.backend == backend:
        record.pop("backend", None)
    else:
        record["backend"] = reading.backend
    # What the reader would refuse is not written: a formula can overflow, and no count is negative.
    is_possible = is_number if reading.kind == "metric" else is_size
    if reading.value is not None and not is_possible(reading.value):
        record.update(value=None, reason=f"its value, {reading.value!r}, is out of range")
    for name, is_valid in (("first", is_possible), ("noise", is_size), ("drift", is_size), ("raw", is_size)):
        if name in record and not is_valid(record[name]):
            del record[name]
    if not all(map(is_possible, reading.rounds)):
        del record["rounds"]
    return record


def _reading_from_json(record: Any, backend: str) -> Reading:
    arguments = _READING.load(record)
    arguments.setdefault("backend", backend)
    reading = Reading(**arguments)
    least = min(reading.value or 0, reading.first or 0, *reading.rounds)
    if least < 0 and reading.kind != "metric":
        raise Malformed(f"{reading.name[:40]!r} has the figure {least}, and only a metric can be negative")
    return reading
