"""Small captures made to order, and ways to look into one."""

import io
import struct
import subprocess
from contextlib import closing

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi.records import kinds
from pytest_pmu.abi.records.codec import RecordCodec, framed
from pytest_pmu.abi.records.types import Mmap, Sample, SampleId, Unknown
from pytest_pmu.perfdata import features
from pytest_pmu.perfdata.event import CapturedEvent
from pytest_pmu.perfdata.header import Header
from pytest_pmu.perfdata.reader import reading
from pytest_pmu.perfdata.rewrite import rewrite
from pytest_pmu.perfdata.stats import statistics
from pytest_pmu.perfdata.writer import Writer

FIELDS = abi.PERF_SAMPLE_IP | abi.PERF_SAMPLE_TID | abi.PERF_SAMPLE_TIME | abi.PERF_SAMPLE_PERIOD
ATTR = {"type": 1, "sample_period": 1000, "sample_type": FIELDS, "sample_id_all": 1, "exclude_kernel": 1}


def sample(ip, time=100, pid=7, period=1000, **more):
    return Sample(ip, pid, pid, time, period=period, misc=abi.PERF_RECORD_MISC_USER, **more)


def mapping(filename, start=0x1000, time=0, pid=7, length=0x1000, offset=0, **more):
    where = SampleId(pid, pid, time)
    return Mmap(pid, pid, start, length, offset, filename, **{"misc": 2, "sample_id": where, **more})


def encoded(record, attr=ATTR, order="<"):
    """As the kernel writes it. A sample is laid out by include/uapi/linux/perf_event.h."""
    if isinstance(record, Unknown):
        return framed(record.kind, record.misc, record.body, order)
    if not isinstance(record, Sample):
        return RecordCodec(attr, order).encode(record)
    fields = {
        abi.PERF_SAMPLE_IDENTIFIER: ("Q", record.id),
        abi.PERF_SAMPLE_IP: ("Q", record.ip),
        abi.PERF_SAMPLE_TID: ("ii", record.pid, record.tid),
        abi.PERF_SAMPLE_TIME: ("Q", record.time),
        abi.PERF_SAMPLE_ADDR: ("Q", record.addr),
        abi.PERF_SAMPLE_ID: ("Q", record.id),
        abi.PERF_SAMPLE_STREAM_ID: ("Q", record.stream_id),
        abi.PERF_SAMPLE_CPU: ("I4x", record.cpu),
        abi.PERF_SAMPLE_PERIOD: ("Q", record.period),
        abi.PERF_SAMPLE_READ: _words(_read_words(record.read, attr.get("read_format", 0))),
        abi.PERF_SAMPLE_CALLCHAIN: _words([len(record.callchain), *record.callchain]),
    }
    chosen = (field for bit, field in fields.items() if attr["sample_type"] & bit)
    body = b"".join(struct.pack(order + codes, *values) for codes, *values in chosen)
    return framed(record.kind, record.misc, body, order)


def _words(words):
    return (f"{len(words)}Q", *words)


def _read_words(values, read_format):
    def chosen(*fields):
        return [value for bit, value in fields if read_format & bit]

    if values is None:
        return []
    times = chosen(
        (abi.PERF_FORMAT_TOTAL_TIME_ENABLED, values.enabled),
        (abi.PERF_FORMAT_TOTAL_TIME_RUNNING, values.running),
    )
    words = []
    for count in values.counts:
        words += [count.value, *chosen((abi.PERF_FORMAT_ID, count.id), (abi.PERF_FORMAT_LOST, count.lost))]
    if read_format & abi.PERF_FORMAT_GROUP:
        return [len(values.counts), *times, *words]
    return [words[0], *times, *words[1:]]


def capture(records, attr=ATTR, order="<", level=None, build_ids=None):
    header, output = Header(order), io.BytesIO()
    header.add_event(CapturedEvent.of(attr, [1], "cpu-clock", order))
    header.add_feature(features.HOSTNAME, features.pack_text("elsewhere", order))
    header.build_ids = build_ids or {}
    with closing(Writer(order, level)) as writer:
        for record in records:
            writer.add(record.kind, encoded(record, attr, order))
        writer.finish(header, output)
    return output.getvalue()


def piped(records=(), attr=ATTR, order="<"):
    event = CapturedEvent.of(attr, [], "", order)
    start = struct.pack(order + "QQ", int.from_bytes(b"PERFILE2", "little"), 16)
    body = b"".join(encoded(record, attr, order) for record in records)
    return start + framed(kinds.ATTR, 0, event.raw_attr, order) + body


class Trickle(io.RawIOBase):
    """A pipe: it cannot seek."""

    def __init__(self, data):
        self._data = io.BytesIO(data)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self._data.readinto(memoryview(buffer)[:1000])


def opened(data, *, pipe=False):
    return reading(io.BufferedReader(Trickle(data)) if pipe else io.BytesIO(data), "x.data")


def stats(data, **options):
    with opened(data, **options) as reader:
        return statistics(reader) | {"truncation": reader.truncation}


def _raw_records(reader):
    parts = (item.records() if item.kind == kinds.SAMPLE else [item] for item in reader.items())
    return (raw for part in parts for raw in part)


def records_in(data):
    with opened(data) as reader:
        return [reader.decode(raw) for raw in _raw_records(reader)]


def bytes_in(data):
    """Each record as it is stored."""
    with opened(data) as reader:
        return [raw.data for raw in _raw_records(reader)]


def exported(data, compress, **options):
    output = io.BytesIO()
    with opened(data) as reader:
        rewrite(reader, output, compress, **options)
    return output.getvalue()


def perf(*arguments):
    done = subprocess.run(["perf", *map(str, arguments)], capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr
    return done.stdout


def perf_report(path, *arguments):
    """Without the closing tip, which perf picks at random."""
    return perf("report", "-i", path, "--stdio", *arguments).partition("# (Tip:")[0]
