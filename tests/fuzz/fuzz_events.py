"""Fuzzes the event parser. With atheris installed: python -m tests.fuzz.fuzz_events -max_total_time=120"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["pytest_pmu"]):
    from pytest_pmu.errors import SpecError
    from pytest_pmu.events.catalog import EventCatalog

from tests.events import machines

# Bytes past ASCII stand for whole words, which a fuzzer would take too long to find.
WORDS = [
    *("cycles", "faults", "LLC-load-misses", "r1a", "1:1", "mem:0x10", "calls(", "syscalls", "duration_time"),
    *("cpu_core/", "cpu/", "uncore_imc", "software/", "cas_count_read", "topdown-retiring", "a.b", "tsc"),
    *("event=", "umask=0x", "config=", "name=", "period=", "freq=", ":u", ":ppk", "\xa0", "\u2011", "é", "İ"),
]


def main():
    with tempfile.TemporaryDirectory() as scratch:
        tables = machines.write_table(Path(scratch), {"EventName": "A.B", "EventCode": "1"})
        catalog = EventCatalog(tables, "GenuineIntel-6-97-2", machines.alderlake(tables / "sysfs"))
        catalog.named.advice = lambda *_: ""  # difflib would take nearly all of the time

        def one_input(data):
            text = "".join(chr(byte) if byte < 128 else WORDS[byte % len(WORDS)] for byte in data)
            try:
                groups = catalog.parse(text)
            except SpecError as error:
                assert error.text == text and 0 <= error.start <= len(text), (text, error.args)
                return
            for group in groups:
                assert catalog.parse(group.spec) == (group,), text
                attrs = [encoding.attr for event in group.events for encoding in event.encodings]
                assert all(0 <= value < 2**64 for attr in attrs for value in attr.values()), text

        atheris.Setup(sys.argv, one_input)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
