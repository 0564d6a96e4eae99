"""Small sessions for tests, and a way to run the command without starting a process."""

import contextlib
import io
import json
import os
from dataclasses import dataclass
from unittest import mock

from pytest_pmu.cli import main
from pytest_pmu.model import Capture, Frame, Measurement, Profile, Reading, Session
from pytest_pmu.sessions.writer import write_session

CONDITIONS = {"Python build": "CPython 3.11.9", "libc": "glibc 2.36"}
MACHINE = {"host": "builder", "cpu": "Example CPU", "cpus": 2}


def count(value, name="instructions", backend="valgrind", **fields):
    return Reading(name, value, **{"kind": "exact", "backend": backend, **fields})


def measured(test, value=1000, *, region=None, backend="valgrind", readings=None, **fields):
    """`test` is put in test_x.py unless it is a whole id."""
    return Measurement(
        test if "::" in test else f"test_x.py::{test}",
        region,
        backend,
        tuple(readings or [count(value, backend=backend)]),
        **{"conditions": CONDITIONS, **fields},
    )


def session_of(*measurements, **fields):
    ordered = tuple(sorted(measurements, key=lambda measurement: measurement.key))
    return Session(**{"machine": MACHINE, "created": "2026-01-05T10:31:00Z", **fields}, measurements=ordered)


def saved(path, *measurements, **fields):
    write_session(path, session_of(*measurements, **fields))
    return path


def own(function, line=1):
    return Frame(function, file="src/lib.py", line=line, own=True)


def profile_of(costs, event="instructions"):
    """From {"main;parse": 10}. A name with a dot is a native library's function."""

    def frame(name):
        library, dot, function = name.rpartition(".")
        return Frame(function, f"{library}.so") if dot else own(name)

    return Profile(event, {tuple(map(frame, stack.split(";"))): cost for stack, cost in costs.items()})


def capture_of(payload, lost=0):
    return Capture(("cycles",), 100, lost, 0, lambda: payload)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def command(*words, columns=200):
    out, err = io.StringIO(), io.StringIO()
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        mock.patch.dict(os.environ, COLUMNS=str(columns), PY_COLORS="0"),
    ):
        status = main([str(word) for word in words])
    assert "Traceback" not in err.getvalue(), err.getvalue()
    return Outcome(status, out.getvalue(), err.getvalue())
