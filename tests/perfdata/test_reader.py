import gzip
import random
import struct

import pytest
import zstandard

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi.records import kinds
from pytest_pmu.abi.records.codec import framed
from pytest_pmu.abi.records.types import Comm, Unknown
from tests.perfdata.making import (
    ATTR,
    FIELDS,
    bytes_in,
    capture,
    encoded,
    exported,
    mapping,
    perf,
    piped,
    records_in,
    sample,
    stats,
)

RECORDS = [Comm(7, 7, "work"), mapping("/a"), *(sample(0x1000 + n, 100 + n, period=n) for n in range(300))]
EVENTS = [{"name": "cpu-clock", "samples": 300, "period": sum(range(300))}]
WRAPPINGS = {"plain": bytes, "gzip": gzip.compress, "zstd": zstandard.compress}
WITH_RAW = ATTR | {"sample_type": FIELDS | 1 << 10}  # PERF_SAMPLE_RAW


def raw_sample(ip, raw):
    body = encoded(sample(ip))[8:] + struct.pack("<I", len(raw)) + raw
    return Unknown(body, kinds.SAMPLE, abi.PERF_RECORD_MISC_USER)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("level", [None, 3])
@pytest.mark.parametrize("wrapping", WRAPPINGS)
@pytest.mark.parametrize("pipe", [False, True])
def test_a_file_in_any_form(order, level, wrapping, pipe):
    data = WRAPPINGS[wrapping](capture(RECORDS, order=order, level=level))
    found = stats(data, pipe=pipe)
    assert (found["events"], found["header"]["host"], found["truncation"]) == (EVENTS, "elsewhere", None)
    assert (found["compression"] or {}).get("level") == level
    assert records_in(data) == RECORDS


@pytest.mark.parametrize("order", "<>")
def test_pipe_mode_names_events_from_their_attributes(order):
    found = stats(piped(RECORDS, ATTR | {"exclude_hv": 1, "precise_ip": 2}, order), pipe=True)
    assert found["events"] == [EVENTS[0] | {"name": "cpu-clock:upp"}]


@pytest.mark.needs("perf")
def test_perf_agrees_on_what_big_endian_is(tmp_path):
    (tmp_path / "x").write_bytes(capture(RECORDS, order=">", level=3))
    assert "exclude_kernel: 1, sample_id_all: 1" in perf("evlist", "-v", "-i", tmp_path / "x")
    (tmp_path / "x").write_bytes(capture(RECORDS, order=">"))
    lines = perf("script", "-i", tmp_path / "x", "-F", "comm,pid,period,ip,dso").splitlines()
    assert (len(lines), lines[-1].split()) == (300, ["work", "7", "299", "112b", "(/a)"])


def test_feature_bits_of_a_32_bit_big_endian_machine():
    data = bytearray(capture(RECORDS, order=">"))
    data[72:80] = data[76:80] + data[72:76]
    assert stats(bytes(data))["header"]["host"] == "elsewhere"


def test_the_oldest_magic():
    assert stats(b"PERFFILE" + capture(RECORDS)[8:])["events"] == EVENTS


def test_an_attribute_structure_from_a_later_kernel():
    assert stats(piped(RECORDS, ATTR | {"size": 200}))["events"][0]["samples"] == 300


def test_records_of_odd_sizes():
    records = [Unknown(b"odd", 99), *(raw_sample(n, bytes(n % 3)) for n in range(200))]
    records += [raw_sample(n, b"x") for n in range(200)]
    data = capture(records, WITH_RAW)
    assert bytes_in(data) == [*map(encoded, records)]
    assert stats(data)["records"] == {"SAMPLE": 400, "TYPE_99": 1}
    assert stats(data)["events"][0]["period"] == 400_000


@pytest.mark.parametrize("kind", [kinds.COMPRESSED, kinds.COMPRESSED2])
def test_records_span_compressed_chunks(kind):
    inner, stream = piped(RECORDS)[len(piped()) :], zstandard.ZstdCompressor().compressobj()
    data = piped()
    for start in range(0, len(inner), 1001):
        chunk = stream.compress(inner[start : start + 1001]) + stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        if kind == kinds.COMPRESSED2:
            chunk = struct.pack("<Q", len(chunk)) + chunk + bytes(-len(chunk) % 8)
        data += framed(kind, 0, chunk)
    assert records_in(data)[1:] == RECORDS


def test_a_pipe_may_end_with_perfs_messages():
    found = stats(piped(RECORDS) + b"[ perf record: Woken up 1 times to write data ]\n", pipe=True)
    assert (found["records"]["SAMPLE"], found["truncation"]) == (300, None)


@pytest.mark.needs("perf")
def test_records_that_do_not_compress_still_fit_compressed_records(tmp_path):
    noise = random.Random(1).randbytes
    records = [raw_sample(n, noise(60_004)) for n in range(12)]
    data = capture(records, WITH_RAW, level=1)
    assert bytes_in(data) == [*map(encoded, records)]
    (tmp_path / "x").write_bytes(data)
    assert len(perf("script", "-i", tmp_path / "x", "-F", "ip").split()) == 12


def test_a_capture_with_no_records_is_whole():
    found = stats(exported(piped(), "zstd"))
    assert (found["events"][0]["samples"], found["truncation"]) == (0, None)
