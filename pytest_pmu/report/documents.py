"""The JSON that `show`, `diff` and --pmu-report give. Its keys are public: add to them, never rename."""

import json
from typing import Any

from pytest_pmu.gate.findings import culprit_of
from pytest_pmu.model import Culprit, Finding, Frame, Measurement, Outcome, Reading, Row, Session
from pytest_pmu.report.compared_tests import reported_rows, worst_first
from pytest_pmu.report.figures import finite
from pytest_pmu.report.findings import title_of
from pytest_pmu.report.remarks import comparison_remarks
from pytest_pmu.report.summary import Sides

Document = dict[str, Any]


def session_document(session: Session) -> Document:
    return header_document(session) | {
        "measurements": [measurement_document(each) for each in session.measurements],
        "kept": [measurement_document(each) for each in session.kept],
    }


def comparison_document(outcome: Outcome) -> Document:
    comparison, accounts = outcome.comparison, outcome.accounts
    sides = Sides(comparison)
    every = worst_first(reported_rows(outcome))
    # Programs that were written before there were extra figures find a row for each figure that a test names.
    rows = [_row(row, sides) for row in every if row.moved or not row.extra]
    return {
        "outcome": outcome.verdict,
        "compared": comparison.compared,
        "not_compared": [
            {"test": test, "cause": cause, "fails": fails} for test, cause, fails in accounts.uncompared
        ],
        "tests": {
            "compared": len(accounts.compared),
            "not_compared": len(accounts.uncompared),
            "new": len(accounts.new),
            "removed": len(accounts.removed),
            "deselected": len(accounts.deselected),
            "unreached": len(accounts.unreached),
            "not_gated": len(accounts.not_gated),
        },
        "base": header_document(comparison.base),
        "new": header_document(comparison.new),
        "findings": list(map(_finding, outcome.findings)),
        "unmeasured_changes": list(map(_function, comparison.new.unmeasured_changes)),
        "rows": [row for row in rows if row["verdict"]],
        "reported": [row for row in rows if not row["verdict"]],
        "extras": [_row(row, sides) for row in every if row.extra and not row.moved],
        "notes": [
            {"code": each.code, "text": each.text, "concerns": each.labels}
            for each in comparison_remarks(comparison)
        ],
        "objections": [note.text for note in outcome.objections],
        "warnings": [note.text for note in outcome.warnings],
        "to_accept": outcome.to_accept,
    }


def header_document(session: Session) -> Document:
    return {
        "machine": dict(session.machine),
        "created": session.created,
        "revision": dict(session.revision),
        "passed": session.passed,
        "partial": session.partial,
    }


def to_json(document: Document) -> str:
    """A line for each row: easy to grep, and several times faster than `indent`."""
    encode = json.JSONEncoder(allow_nan=False, default=str).encode
    members = []
    for key, value in document.items():
        if isinstance(value, list) and value:
            members.append(f'  "{key}": [\n    ' + ",\n    ".join(map(encode, value)) + "\n  ]")
        else:
            members.append(f'  "{key}": {encode(value)}')
    return "{\n" + ",\n".join(members) + "\n}\n"


def measurement_document(measurement: Measurement) -> Document:
    capture = measurement.capture
    return {
        "test": measurement.test,
        "region": measurement.region,
        "backend": measurement.backend,
        "values": measurement.values,
        "readings": [_reading(reading) for reading in measurement.readings],
        "conditions": dict(measurement.conditions),
        "cached": measurement.cached,
        "unpinned": measurement.unpinned,
        "notes": [note.text for note in measurement.notes],
        "note_codes": [note.code for note in measurement.notes],
        "capture": capture
        and {
            "events": capture.events,
            "samples": capture.samples,
            "lost": capture.lost,
            "throttled": capture.throttled,
        },
    }


def _reading(reading: Reading) -> Document:
    return {
        "name": reading.name,
        "value": reading.value,
        "unit": reading.unit,
        "reason": reading.reason,
        "raw": reading.raw,
        "estimated": reading.estimated,
        "ratio": reading.ratio,
        "system_wide": reading.system_wide,
        "rounds": reading.rounds,
        "first": reading.first,
        "noise": reading.noise,
        "extra": reading.extra,
    }


def _row(row: Row, sides: Sides) -> Document:
    return {
        "test": row.test,
        "region": row.region,
        "backend": row.backend,
        "name": row.name,
        "unit": row.unit,
        "base": row.base,
        "new": row.new,
        "change": finite(row.change),
        "noise": finite(row.noise),
        "tolerance": row.tolerance or None,
        "detectable": finite(row.detectable),
        "verdict": row.verdict,
        "extra": row.extra,
        "acceptance": row.acceptance and {"text": row.acceptance.text, "origin": row.acceptance.origin},
        "reason": row.reason or None,
        "notes": [*sides.marks(row), *(note.text for note in row.notes)],
        "culprits": [culprit_document(culprit) for culprit in row.culprits],
    }


def _finding(finding: Finding) -> Document:
    worst, blamed = finding.rows[0], culprit_of(finding)
    return {
        "fails": finding.fails,
        "verdict": worst.verdict,
        "text": title_of(finding),
        "culprit": finding.cause
        and _function(finding.cause) | {"lines": culprit_document(blamed[1])["lines"] if blamed else []},
        "worst": {
            "test": worst.test,
            "name": worst.name,
            "base": worst.base,
            "new": worst.new,
            "change": finite(worst.change),
            "line": worst.line
            and {"file": worst.line.file, "line": worst.line.number, "text": worst.line.text},
        },
        "tests": finding.tests,
        "to_accept": finding.to_accept or None,
    }


def _function(frame: Frame) -> Document:
    return {"function": frame.function, "file": frame.file, "line": frame.line or None}


def culprit_document(culprit: Culprit) -> Document:
    frame = culprit.frame
    return {
        "function": frame.function,
        "file": frame.file or None,
        "line": frame.line or None,
        "object": frame.object or None,
        "own": frame.own,
        "delta": culprit.delta,
        "event": culprit.event,
        "sampled": culprit.sampled,
        "at_least": culprit.at_least,
        "lines": [
            {"line": line.number, "delta": line.delta, "text": line.text or None} for line in culprit.lines
        ],
    }
