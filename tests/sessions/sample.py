"""The session in data/format-1.pmu and data/format-1.jsonl, which uses every key of format 1.

Those files were written once, by `write_session`, and stand for users' baselines: never write them again.
"""

from pytest_pmu.model import Capture, Frame, Measurement, Note, Profile, Reading, Session

PAYLOAD = bytes(range(256))
_TEST = Frame("test_parse", file="tests/test_http.py", line=12, own=True)
_PARSE = Frame("parse_header", file="src/http/parse.py", line=88, own=True)
_MEMCPY = Frame("memcpy", "libc.so.6")

SAMPLE = Session(
    machine={"host": "builder", "cpus": 2, "labels": ["a", None]},
    created="2026-01-05T10:31:00Z",
    revision={"commit": "3f2a9c1" + "0" * 33, "branch": "main", "subject": "Parse faster", "dirty": False},
    tolerances=("1%",),
    passed=False,
    partial=True,
    measurements=(
        Measurement(
            "tests/test_http.py::test_parse[größe]",
            None,
            "valgrind",
            (
                Reading(
                    "instructions",
                    1204331,
                    kind="exact",
                    backend="valgrind",
                    raw=1300000,
                    rounds=(1204331, 1204572),
                    first=9000000,
                    noise=241,
                    drift=300.5,
                ),
                Reading("allocations", 12, kind="exact", backend="valgrind", incidental=True),
            ),
            conditions={"Python build": "CPython 3.11.9", "libc": "glibc 2.36"},
            tolerances=("instructions=2%",),
            warmup=3,
            cached=True,
            profiles=(Profile("instructions", {(_TEST, _PARSE): 1200000, (_TEST, _PARSE, _MEMCPY): 4331}),),
        ),
        Measurement(
            "tests/test_http.py::test_serve",
            "accept",
            "perf",
            (
                Reading("task-clock", 2500000, unit="ns", backend="perf", enabled=10, running=5, group=1),
                Reading("imc/reads/", 7, backend="perf", encoding="type=14,config=0x1", system_wide=True),
                Reading("cycles", reason="this machine has no PMU"),
                Reading("share", 0.25, kind="metric", backend="perf"),
            ),
            unpinned=("hash seed",),
            notes=(Note("", "a note"),),
            profiles=(Profile("cpu-clock", {(_PARSE,): 2000000}, {(_PARSE,): 8}),),
            capture=Capture(("cpu-clock",), 8, 2, 1, lambda: PAYLOAD),
        ),
    ),
)
