"""Fuzz the record codec and the perf.data reader. It needs atheris, and is not part of the suite.

python -m tests.fuzz.fuzz_captures records|files FOLDER -max_total_time=300

FOLDER keeps the inputs that reached new code. Each finding becomes a test in tests/perfdata/test_damage.py.
"""

import gzip
import struct
import sys
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["pytest_pmu"]):
    from pytest_pmu.abi.records import kinds
    from pytest_pmu.abi.records import types as r
    from pytest_pmu.abi.records.codec import RecordCodec, framed
    from pytest_pmu.perfdata import features
    from pytest_pmu.perfdata.damage import CaptureError
    from pytest_pmu.perfdata.event import CapturedEvent
    from pytest_pmu.perfdata.samples import Samples
    from pytest_pmu.profiles.naming import Namer
    from pytest_pmu.profiles.pprof import pprof
    from pytest_pmu.profiles.sampled import profiles_of
    from tests.perfdata.making import (
        ATTR,
        FIELDS,
        capture,
        encoded,
        exported,
        mapping,
        opened,
        piped,
        sample,
        stats,
    )

SETTINGS = struct.Struct("<IBBB")


def fuzz_record(data):
    settings, record = data[: SETTINGS.size].ljust(SETTINGS.size, b"\0"), data[SETTINGS.size :]
    sample_type, read_format, kind, flags = SETTINGS.unpack(settings)
    attr = {"sample_type": sample_type, "read_format": read_format, "sample_id_all": flags & 1}
    codec = RecordCodec(attr, "<>"[flags >> 1 & 1])
    with suppress(r.MalformedRecord):
        decoded = codec.decode(framed(kind % 16, flags << 8, record, codec.order))
        data = encoded(decoded, attr, codec.order)
        assert encoded(codec.decode(data), attr, codec.order) == data


def fuzz_file(data):
    with suppress(CaptureError):
        stats(data, pipe=len(data) % 2 == 1)
        with opened(data) as reader:
            # A made-up path must not lead the fuzzer to this machine's files.
            hits = (hit for hit in Samples(reader).each() if not any(map(_names_a_file, hit.places)))
            pprof(profiles_of(reader, hits, Namer(None, "none")))
        exported(data, "zstd", used_mappings=True)


def _names_a_file(place):
    return place.mapping and place.mapping.record.filename.startswith("/")


def seeds():
    records = [r.Comm(7, 7, "a"), mapping("a"), r.Task(8, 7, 8, 7, 1), r.Lost(1, 2), sample(0x1010)]
    yield from (capture(records, order=order, build_ids={"a": b"id"}) for order in "<>")
    yield capture(records, level=1)
    yield gzip.compress(piped(records))
    yield piped([*records, *[sample(0x1020)] * 70])
    reads = ATTR | {"sample_type": FIELDS | 0x10030, "read_format": 12}
    second = CapturedEvent.of(reads, [5], "second")
    described = struct.pack("<Q", features.EVENT_DESC) + features.pack_event_names([second], 128, "<")
    yield piped(
        [
            r.Unknown(second.raw_attr + struct.pack("<Q", 5), kinds.ATTR),
            r.Unknown(described, kinds.FEATURE),
            r.Unknown(struct.pack("<QQ8s", 2, 5, b"name"), kinds.EVENT_UPDATE),
            *records[:4],
            sample(
                0x1010, id=5, callchain=(2**64 - 512, 0x1010, 0x1020), read=r.ReadValues((r.Count(9, 5),))
            ),
        ],
        reads,
    )


if __name__ == "__main__":
    target, folder = sys.argv.pop(1), Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds() if target == "files" else ()):
        (folder / f"seed{number}").write_bytes(seed)
    atheris.Setup(sys.argv, {"records": fuzz_record, "files": fuzz_file}[target])
    atheris.Fuzz()
