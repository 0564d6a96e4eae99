"""Fuzzes formulas. With atheris installed: python -m tests.fuzz.fuzz_formulas -max_total_time=120"""

import math
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["pytest_pmu"]):
    from pytest_pmu.errors import SpecError
    from pytest_pmu.events.catalog import EventCatalog
    from pytest_pmu.metrics.catalog import MetricCatalog
    from pytest_pmu.model import Reading

from tests.events import machines

# Bytes past ASCII stand for whole words, which a fuzzer would take too long to find.
WORDS = [
    *("cycles", "page-faults", "task-clock", "IPC", "calls(f)", "cpu/event=1/", "msr@tsc@", "own", "NaN"),
    *(" if ", " else ", "min(", "max(", "d_ratio(", "has_event(", "source_count(", "strcmp_cpuid_str("),
    *("#smt_on", "#slots", "2M", "20ms", "5%", "1e308", "0", " < ", " == ", "≤", "\xa0", "µ", "\\-", "İ"),
]


def check(catalog, **wanted):
    try:
        request = catalog.request(**wanted)
    except SpecError as error:
        assert 0 <= error.start <= len(error.text), error.args
        return
    events = [event for group in request.groups for event in group.events]
    for count in (0, 3):
        readings = {event.name: Reading(event.name, count, unit=event.unit) for event in events}
        for metric in request.metrics:
            reading = metric.reading(readings)
            assert reading.reason or math.isfinite(reading.value), metric
        for bound in request.bounds:
            assert bound.judge(readings).message
            assert bound.judge({}).status == "not-counted", bound


def main():
    with tempfile.TemporaryDirectory() as scratch:
        tables = machines.write_table(Path(scratch))
        catalog = MetricCatalog(
            EventCatalog(tables, "GenuineIntel-6-5E-3", machines.skylake(tables / "sysfs"))
        )
        catalog.events.named.advice = lambda *_: ""  # difflib would take nearly all of the time

        def one_input(data):
            text = "".join(chr(byte) if byte < 128 else WORDS[byte % len(WORDS)] for byte in data)
            check(catalog, bounds=[text])
            check(catalog.extended({"own": text}), metrics=["own"], bounds=["own < 1"])

        atheris.Setup(sys.argv, one_input)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
