"""Every kind of record survives write then read, field by field."""

import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi.records import kinds
from pytest_pmu.abi.records import types as r
from pytest_pmu.abi.records.codec import RecordCodec, framed
from tests.perfdata.making import encoded

EVERYTHING = {"sample_type": (1 << 24) - 1, "read_format": 31, "sample_id_all": 1}
WHERE = r.SampleId(pid=11, tid=12, time=13, id=14, stream_id=15, cpu=16)
VALUES = r.ReadValues((r.Count(1, 2, 3), r.Count(4, 5, 6)), enabled=7, running=8)
EXAMPLES = [
    r.Mmap(-1, 0, 0xFFFF << 48, 4096, 8192, "[kernel.kallsyms]_text", kind=kinds.MMAP, misc=1),
    r.Mmap(1, 2, 3, 4, 5, "/lib/caf\udce9.so", 6, 7, 8, 9, prot=5, flags=2),
    r.Mmap(1, 2, 3, 4, 5, "8 bytes.", build_id=bytes(range(16)), misc=abi.PERF_RECORD_MISC_MMAP_BUILD_ID),
    r.Lost(id=1, lost=2),
    r.LostSamples(3),
    r.Comm(1, 2, "pytest", misc=1 << 13),
    r.Task(1, 2, 3, 4, 5, kinds.EXIT),
    r.Task(1, 2, 3, 4, 5, kinds.FORK),
    r.Unknown(b"not padded", 32775, 9),
    r.Sample(*range(1, 10), read=VALUES, callchain=(abi.PERF_CONTEXT_KERNEL, 10, 11), misc=2),
]


def placed(record):
    return record._replace(sample_id=WHERE) if "sample_id" in record._fields else record


def assert_survives(attr, order, record):
    decoded = RecordCodec(attr, order).decode(encoded(record, attr, order))
    assert type(decoded) is type(record)
    assert decoded._asdict() == record._asdict()


each_example = pytest.mark.parametrize(
    "record", [*map(placed, EXAMPLES)], ids=lambda x: kinds.name_of(x.kind)
)


@each_example
@pytest.mark.parametrize("order", "<>")
def test_examples(record, order):
    assert_survives(EVERYTHING, order, record)


@each_example
def test_a_cut_record_is_malformed_or_loses_only_its_trailer(record):
    codec = RecordCodec(EVERYTHING)
    data = encoded(record, EVERYTHING)
    needed = 8 if isinstance(record, r.Unknown) else len(data) - (0 if isinstance(record, r.Sample) else 56)
    for size in range(needed):
        with pytest.raises(r.MalformedRecord):
            codec.decode(data[:size])


def test_fields_are_in_the_kernels_order_and_not_that_of_their_bits():
    chosen = (
        abi.PERF_SAMPLE_IDENTIFIER | abi.PERF_SAMPLE_IP | abi.PERF_SAMPLE_CALLCHAIN | abi.PERF_SAMPLE_PERIOD
    )
    data = struct.pack("<IHH5Q", 9, 2, 48, 77, 0x1000, 500, 1, 0x2000)
    expected = r.Sample(id=77, ip=0x1000, period=500, callchain=(0x2000,), misc=2)
    assert RecordCodec({"sample_type": chosen}).decode(data) == expected


def test_a_count_far_beyond_the_record_is_refused_without_allocating():
    with pytest.raises(r.MalformedRecord, match="only 0 are left"):
        RecordCodec({"sample_type": abi.PERF_SAMPLE_CALLCHAIN}).decode(struct.pack("<IHHQ", 9, 0, 16, 2**60))


def test_a_record_too_large_for_its_size_field_is_refused():
    with pytest.raises(r.MalformedRecord, match="over the limit of 65,535"):
        framed(99, 0, bytes(70_000))


U64, U32, PID = st.integers(0, 2**64 - 1), st.integers(0, 2**32 - 1), st.integers(-1, 2**31 - 1)
NAME = st.binary(max_size=40).map(lambda data: data.replace(b"\0", b"").decode("utf-8", "surrogateescape"))
ATTRS = st.fixed_dictionaries(
    {
        "sample_type": st.sets(st.integers(0, 24)).map(lambda bits: sum(1 << bit for bit in bits)),
        "read_format": st.integers(0, 31),
        "sample_id_all": st.integers(0, 1),
    }
)


def chosen(bits, prefix, **fields):
    """The fields that these bits ask for. Each is a strategy, with the names of the bits that bring it."""
    return {
        field: strategy
        for field, (strategy, *names) in fields.items()
        if any(bits & getattr(abi, prefix + name) for name in names or [field.upper()])
    }


def read_values(read_format):
    count = st.builds(
        r.Count, U64, **explicit(r.Count, chosen(read_format, "PERF_FORMAT_", id=[U64], lost=[U64]))
    )
    counts = st.lists(count, min_size=1, max_size=3 if read_format & abi.PERF_FORMAT_GROUP else 1).map(tuple)
    times = chosen(read_format, "PERF_FORMAT_TOTAL_TIME_", enabled=[U64], running=[U64])
    return st.builds(r.ReadValues, counts, **explicit(r.ReadValues, times))


def explicit(kind, strategies):
    """With the defaults spelt out, or hypothesis would make up values for them."""
    return {name: st.just(value) for name, value in kind._field_defaults.items()} | strategies


def identity_fields(sample_type):
    fields = {"pid": [PID, "TID"], "tid": [PID], "time": [U64], "id": [U64, "ID", "IDENTIFIER"]}
    return chosen(sample_type, "PERF_SAMPLE_", **fields, stream_id=[U64], cpu=[U32])


def samples(attr):
    strategies = identity_fields(attr["sample_type"]) | chosen(
        attr["sample_type"],
        "PERF_SAMPLE_",
        ip=[U64],
        addr=[U64],
        period=[U64],
        read=[read_values(attr["read_format"])],
        callchain=[st.lists(U64, max_size=4).map(tuple)],
    )
    return st.builds(r.Sample, **explicit(r.Sample, strategies | {"misc": st.integers(0, 0xFFFF)}))


def others(attr):
    trailer = identity_fields(attr["sample_type"] * attr["sample_id_all"])
    where = st.builds(r.SampleId, **explicit(r.SampleId, trailer))

    def record(build, *leading, misc=0, **named):
        fields = explicit(
            build, {"sample_id": where, "misc": st.integers(0, 0x3FFF).map(misc.__or__), **named}
        )
        return st.builds(build, *leading, **fields)

    mapping = (PID, PID, U64, U64, U64, NAME)
    return st.one_of(
        record(r.Mmap, *mapping, kind=st.just(kinds.MMAP)),
        record(r.Mmap, *mapping, major=U32, minor=U32, inode=U64, generation=U64, prot=U32, flags=U32),
        record(r.Mmap, *mapping, misc=abi.PERF_RECORD_MISC_MMAP_BUILD_ID, build_id=st.binary(max_size=20)),
        record(r.Comm, PID, PID, NAME),
        record(r.Task, PID, PID, PID, PID, U64, kind=st.sampled_from([kinds.FORK, kinds.EXIT])),
        record(r.Lost, U64, U64),
        record(r.LostSamples, U64),
    )


seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


@seeded
@given(ATTRS, st.sampled_from("<>"), st.data())
def test_any_sample_survives(attr, order, data):
    assert_survives(attr, order, data.draw(samples(attr)))


@seeded
@given(ATTRS, st.sampled_from("<>"), st.data())
def test_any_other_record_survives(attr, order, data):
    assert_survives(attr, order, data.draw(others(attr)))
