import struct

import pytest
import zstandard

from pytest_pmu.model import Frame, Profile
from pytest_pmu.perfdata.damage import CaptureError
from pytest_pmu.profiles.payload import names_in, pack, perf_data_in

STACK = (Frame("test", "", "caf\udce9.py", 3, True), Frame("memcpy", "libc.so.6"))
PROFILES = [
    Profile("cycles", {STACK: 900, STACK[:1]: 100}, {STACK: 9, STACK[:1]: 1}),
    Profile("faults", {}, {}),
]
PAYLOAD = pack(PROFILES, ["a note"], b"PERFILE2...")


def test_it_holds_the_names_and_the_file():
    assert names_in(PAYLOAD, "x") == (PROFILES, ["a note"])
    assert perf_data_in(PAYLOAD, "x") == b"PERFILE2..."


def with_names(text):
    frame = zstandard.compress(text)
    return struct.pack("<4sII", b"PMUC", 1, len(frame)) + frame


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        (b"", "does not start as a capture"),
        (PAYLOAD[:4] + b"\2" + PAYLOAD[5:], "format 2, from a later pytest-pmu"),
        (PAYLOAD[:40], "malformed"),
        (with_names(b"[" * 100_000), "malformed"),
        (with_names(b'{"frames": [], "events": {"e": [[1, 1, 5]]}, "notes": []}'), "malformed"),
    ],
    ids=range(5),
)
def test_a_bad_payload_gets_one_clear_error(payload, message):
    with pytest.raises(CaptureError, match=message):
        names_in(payload, "x")
