"""The lines of format 1 other than measurements: the header, shared conditions, statuses and the markers."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pytest_pmu.model import Acceptance, Frame, Note, Session, Status
from pytest_pmu.sessions import fields, limits
from pytest_pmu.sessions.fields import Fields, Json, Malformed, is_number, list_at

FORMAT = "pytest-pmu"
VERSION = 1

_HEADER = Fields(
    {
        "machine": fields.OBJECT,
        "created": fields.TEXT,
        "revision": fields.OBJECT,
        "tolerances": fields.TEXTS,
        "passed": fields.FLAG,
        "partial": fields.FLAG,
        "strict": fields.FLAG,
        "against": fields.TEXT,
        "has_unmarked": fields.FLAG,
    },
    required=("machine", "passed", "partial"),
)
_ERROR = Fields({"code": fields.TEXT, "text": fields.TEXT}, required=("code", "text"))
_ACCEPTANCE = Fields(dict.fromkeys(("text", "origin", "merged_as"), fields.TEXT), required=("text", "origin"))
_FUNCTION = Fields(
    {"function": fields.TEXT, "file": fields.TEXT, "line": fields.COUNT},
    required=("function", "file", "line"),
)
_STATUS = Fields(
    {"kind": fields.TEXT, "cause": fields.TEXT, "brief": fields.TEXT, "kept": fields.FLAG}, required=("kind",)
)
STATUS_KINDS = ("failed", "unrunnable", "unmarked", "skipped", "unreached", "deselected")
"""Where shards disagree about a test, the earlier kind counts."""

# ASCII only: no editor or checkout can then change an id, and a lone surrogate survives.
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_decode = json.JSONDecoder().decode


def to_line(record: Json) -> bytes:
    return _encode(record).encode() + b"\n"


def from_line(line: bytes) -> Json:
    try:
        record = _decode(line.decode())
    except UnicodeError:
        raise Malformed("it is not UTF-8") from None
    except json.JSONDecodeError as error:
        raise Malformed(f"it is not JSON ({error.msg.removesuffix(' at')} at column {error.colno})") from None
    except (ValueError, RecursionError):
        raise Malformed("it has a number too long or brackets too deep") from None
    if type(record) is not dict:
        raise Malformed("it is not a JSON object")
    return record


END = to_line({"record": "end"})


def header_line(session: Session, *, journal: bool = False) -> bytes:
    marks = {"format": FORMAT, "version": VERSION} | ({"journal": True} if journal else {})
    lists = {
        "errors": list(map(_ERROR.dump, session.errors)),
        "acceptances": list(map(_ACCEPTANCE.dump, session.acceptances)),
        "unmeasured_changes": list(map(_FUNCTION.dump, session.unmeasured_changes)),
        "edited_names": list(map(_FUNCTION.dump, session.edited_names)),
    }
    return to_line(
        marks | _json_safe(_HEADER.dump(session)) | {k: items for k, items in lists.items() if items}
    )


def header_from_json(record: Json) -> Session:
    arguments = _HEADER.load(record)
    for name in arguments.keys() & {"machine", "revision"}:
        arguments[name] = _json_safe(arguments[name], depth=1)
    arguments["created"] = _in_utc(arguments.get("created", ""))
    if "errors" in record:
        arguments["errors"] = tuple(Note(**_ERROR.load(error)) for error in list_at(record, "errors"))
    if "acceptances" in record:
        stored = list_at(record, "acceptances")
        arguments["acceptances"] = tuple(Acceptance(**_ACCEPTANCE.load(each)) for each in stored)
    for key in record.keys() & {"unmeasured_changes", "edited_names"}:
        arguments[key] = tuple(Frame(**_FUNCTION.load(each), own=True) for each in list_at(record, key))
    return Session(**arguments)


def _in_utc(created: str) -> str:
    """Times are shown and sorted as UTC, and some JSON tools rewrite them in the local zone."""
    if created and not created.endswith(("Z", "+00:00")):
        from datetime import UTC, datetime

        with suppress(ValueError, OverflowError):
            if (time := datetime.fromisoformat(created)).tzinfo:
                return time.astimezone(UTC).isoformat()
    return created


def status_lines(statuses: Mapping[str, Status]) -> list[bytes]:
    return [
        to_line({"record": "status", "id": test} | _STATUS.dump(statuses[test])) for test in sorted(statuses)
    ]


def status_from_json(record: Json) -> Status | None:
    """None for a kind that a later version added."""
    status = Status(**_STATUS.load(record))
    return status if status.kind in STATUS_KINDS else None


@lru_cache(maxsize=64)
def conditions_line(items: tuple[tuple[str, str], ...]) -> tuple[str, bytes]:
    """The id and the line of a set of conditions. The id is a hash, so it never depends on other lines."""
    from hashlib import sha256

    name = sha256(_encode(sorted(items)).encode()).hexdigest()[:12]
    return name, to_line({"record": "conditions", "id": name, "conditions": dict(items)})


def finished_line(test: str) -> bytes:
    """The line that ends a test's entry in a journal."""
    return to_line({"record": "finished", "id": test})


def _json_safe(value: Any, depth: int = 0) -> Any:
    """Turn what JSON cannot hold into text, since hooks may put anything in the machine's description."""
    if depth > limits.MAX_DEPTH:
        return "..."
    if isinstance(value, Mapping):
        return {str(key): _json_safe(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_safe(item, depth + 1) for item in value]
    return value if value is None or isinstance(value, str | bool) or is_number(value) else str(value)
