"""Damaged, truncated and hostile files."""

import gzip
import random
import struct
import sys
import zlib

import pytest
import zstandard

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi.records import kinds
from pytest_pmu.abi.records.codec import framed
from pytest_pmu.perfdata.damage import CaptureError
from tests.perfdata.making import ATTR, FIELDS, capture, exported, mapping, piped, records_in, sample, stats

RECORDS = [mapping("/a"), *(sample(0x1000 + n, n) for n in range(100))]
FILE = capture(RECORDS)
DATA_START, DATA_SIZE = struct.unpack_from("<QQ", FILE, 40)
SAMPLE_SIZE = 40
FIRST_SAMPLE = DATA_START + DATA_SIZE - 100 * SAMPLE_SIZE


def patched(data, offset, code, *values):
    copy = bytearray(data)
    struct.pack_into("<" + code, copy, offset, *values)
    return bytes(copy)


@pytest.mark.parametrize(
    ("data", "offset", "cause"),
    [
        (b"", 0, "it is empty"),
        (b"\x7fELF" + bytes(100), 0, "not a perf.data file"),
        (FILE[:12], 12, "truncated"),
        (FILE[:150], 150, "truncated, and ends before the end of the events"),
        (patched(FILE, 8, "Q", 5), 8, "header claims"),
        (patched(FILE, 16, "Q", 0), 16, "entries of 0 bytes"),
        (patched(FILE, FIRST_SAMPLE + 6, "H", 0), FIRST_SAMPLE, "less than its own header"),
        (patched(FILE, FIRST_SAMPLE, "I", 0xDEADBEEF), FIRST_SAMPLE, "no record has the type"),
        (patched(FILE, FIRST_SAMPLE + 6, "H", 60_000), FIRST_SAMPLE, "runs past the end of the data"),
        (piped() + framed(kinds.SAMPLE, 0, bytes(8)), len(piped()), "too short for its fields"),
        (piped() + framed(kinds.MMAP, 0, b"x" * 48), len(piped()), "a name has no end"),
        (piped()[:16] + framed(kinds.SAMPLE, 0, bytes(32)), 16, "before any event"),
        (piped() + framed(kinds.COMPRESSED, 0, b"not zstd"), len(piped()) + 8, "does not decode"),
        (piped() + framed(kinds.AUXTRACE, 0, struct.pack("<Q", 2**40)), len(piped()), "limit of 256 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_reported_with_its_offset_and_cause(data, offset, cause):
    with pytest.raises(CaptureError, match=rf"offset {offset}\b") as caught:
        stats(data)
    assert cause in str(caught.value)


def test_a_flipped_bit_in_our_compressed_records_is_noticed():
    data = exported(FILE, "zstd")
    start, size = struct.unpack_from("<QQ", data, 40)
    for offset in range(start + 20, start + size, 7):
        try:
            found = records_in(patched(data, offset, "B", data[offset] ^ 4))
        except CaptureError:
            continue
        assert found == RECORDS or stats(patched(data, offset, "B", data[offset] ^ 4))["truncation"]


@pytest.mark.parametrize(
    ("data", "samples", "cause"),
    [
        (FILE[: FIRST_SAMPLE + 10 * SAMPLE_SIZE + 5], 10, f"offset {FIRST_SAMPLE + 10 * SAMPLE_SIZE} "),
        (FILE[: FIRST_SAMPLE + 10 * SAMPLE_SIZE], 10, "the data should go on"),
        (FILE[:-1], 100, "features"),
        (patched(FILE[: DATA_START + DATA_SIZE], 48, "Q", 0), 100, "recorder was stopped"),
        (piped(RECORDS)[:-1], 99, "ends inside the record"),
        (gzip.compress(FILE)[:-4], 100, "gzip stream has no end"),
        (zstandard.ZstdCompressor(write_checksum=True).compress(FILE)[:-2], 100, "zstd stream has no end"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_truncated_file_yields_what_came_before_and_says_so(data, samples, cause):
    found = stats(data)
    assert found["records"]["SAMPLE"] == found["events"][0]["samples"] == samples
    assert "is truncated at offset" in found["truncation"]
    assert cause in found["truncation"]


def test_no_cut_of_a_file_passes_for_whole():
    data = exported(FILE, "zstd")
    for size in range(len(data)):
        try:
            assert stats(data[:size])["truncation"]
        except CaptureError as error:
            assert "offset" in str(error)


def test_random_damage_raises_nothing_else():
    chance, refused = random.Random(5), 0
    for _ in range(600):
        data = bytearray(chance.choice([FILE, piped(RECORDS[:5]), capture(RECORDS[:5], level=1)]))
        for _ in range(3):
            data[chance.randrange(min(len(data), 500))] = chance.randrange(256)
        try:
            stats(bytes(data))
            exported(bytes(data), "none", used_mappings=True)
        except CaptureError:
            refused += 1
    assert refused > 50


def zstd_bomb():
    """64 GiB of well-formed records, in 6 MB."""
    frame = zstandard.compress(framed(99, 0, bytes(32_760)) * 1024)
    return piped() + framed(kinds.COMPRESSED, 0, frame * (60_000 // len(frame))) * 100


def gzip_bomb():
    """Copies of one member, each 64 MiB of zeros."""
    return gzip.compress(FILE) + zlib.compress(bytes(64 << 20), 9, 31) * 50


@pytest.mark.skipif(sys.platform != "linux", reason="needs resource limits")
@pytest.mark.parametrize("bomb", [zstd_bomb, gzip_bomb, lambda: zstandard.compress(FILE + bytes(1 << 27))])
def test_a_bomb_is_refused_within_a_cap_on_memory_time_and_disk(project, bomb):
    import resource

    def cap():
        for limit, most in (("AS", 300 << 20), ("CPU", 10), ("FSIZE", 200 << 20)):
            resource.setrlimit(getattr(resource, f"RLIMIT_{limit}"), (most, most))

    (project.path / "bomb").write_bytes(bomb())
    project.command("capture", "stats", "bomb", preexec_fn=cap).expect(2).says("expands past the limit")


@pytest.mark.parametrize("before", [3, 16, 100])
def test_a_short_sample_amid_a_run_takes_no_field_from_its_neighbour(before):
    attr = ATTR | {"sample_type": FIELDS | abi.PERF_SAMPLE_CALLCHAIN}
    start = piped([sample(1, callchain=(1,) * (n % 5)) for n in range(before)], attr)
    rest = piped([sample(1)] * 100, attr)[len(piped()) :]
    with pytest.raises(CaptureError, match=rf"offset {len(start)}\b.*too short for its fields"):
        stats(start + framed(kinds.SAMPLE, 0, bytes(24)) + rest)
