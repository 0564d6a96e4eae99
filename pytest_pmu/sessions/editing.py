"""Replacing some tests' measurements in a baseline, and nothing else."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_pmu.errors import SessionError
from pytest_pmu.files import replacing
from pytest_pmu.model import Measurement, Session, Status
from pytest_pmu.sessions import records
from pytest_pmu.sessions.reader import read_as_stored
from pytest_pmu.sessions.redacting import redacted_file
from pytest_pmu.sessions.session_file import SessionFile
from pytest_pmu.sessions.slimming import slim
from pytest_pmu.sessions.storage import is_stored
from pytest_pmu.sessions.writer import LineEncoder, write_compressed, write_plain

Replacements = Mapping[str, Sequence[Measurement]]
"""The new measurements of each test. An empty list removes the test."""


def replace_tests(path: Path, base: Session, replacements: Replacements) -> None:
    """Rewrite `path`, which stays plain or compressed whatever its name.

    The caller is inside `locked(path)`, and has read `base` from it there.
    """
    stored = SessionFile(path) if path.is_file() else None
    if stored is None or stored.zipped:
        raise SessionError(
            f"{path} is a zip archive or a pipe, which cannot be changed in place. "
            "Name the baseline's own file first, and the run to accept from second."
        )
    if not stored.compressed and _holds_no_secret(path):
        _edit_lines(stored, replacements)
        return
    kept = [measurement for measurement in base.measurements if measurement.test not in replacements]
    added = [measurement for measurements in replacements.values() for measurement in measurements]
    statuses = {test: status for test, status in base.statuses.items() if test not in replacements}
    if is_stored(path):  # or its history would blame the baseline's commit for the accepted change
        statuses |= {each.test: Status("deselected", kept=True) for each in added}
    write = write_compressed if stored.compressed else write_plain
    write(path, replace(base, measurements=(*kept, *added), statuses=statuses))


def _holds_no_secret(path: Path) -> bool:
    stored = read_as_stored(path)
    return redacted_file(stored) == stored


def _edit_lines(stored: SessionFile, replacements: Replacements) -> None:
    """Edit a plain file. Untouched lines keep their bytes, line endings and unknown keys included."""
    header, *body, end = (
        line + b"\n" for line in stored.lines() if line.removeprefix(codecs.BOM_UTF8).strip()
    )
    newline = b"\r\n" if header.endswith(b"\r\n") else b"\n"
    conditions: dict[str, bytes] = {}
    others = []
    measurements: dict[tuple[str, str, str], tuple[object, bytes]] = {}

    def place(line: bytes, *, is_new: bool) -> None:
        record = records.from_line(line)
        if record.get("record") == "conditions":
            conditions.setdefault(record["id"], line)
        elif "record" in record:
            if record["record"] != "status" or str(record.get("id")) not in replacements:
                others.append(line)
        elif is_new or record["test"] not in replacements:
            key = (record["test"], record["region"] or "", record["backend"])
            measurements[key] = (record.get("conditions"), line)

    for line in body:
        place(line, is_new=False)
    encoder = LineEncoder()
    added = [encoder.line(slim(each)) for accepted in replacements.values() for each in accepted]
    for line in (*encoder.new_conditions(), *added):
        place(line[:-1] + newline, is_new=True)
    in_use = {name for name, _ in measurements.values() if isinstance(name, str)}
    with replacing(stored.path) as file:
        file.write(header)
        file.writelines(conditions[name] for name in sorted(in_use))
        file.writelines(others)
        file.writelines(measurements[key][1] for key in sorted(measurements))
        file.write(end.rstrip() + newline)
