"""Every kind of record survives write then read, field by field."""

import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi.records import kinds
from pytest_pmu.abi.records import types as r
from pytest_pmu.abi.records.codec import RecordCodec

EVERYTHING = {
    "sample_type": (1 << 24) - 1,
    "read_format": 31,
    "sample_id_all": 1,
    "sample_regs_user": 0b1011,
    "sample_regs_intr": 0b100,
    "branch_sample_type": abi.PERF_SAMPLE_BRANCH_HW_INDEX | abi.PERF_SAMPLE_BRANCH_COUNTERS,
}
WHERE = r.SampleId(pid=11, tid=12, time=13, id=14, stream_id=15, cpu=16)
VALUES = r.ReadValues((r.Count(1, 2, 3), r.Count(4, 5, 6)), enabled=7, running=8)
EXAMPLES = [
    r.Mmap(-1, 0, 0xFFFF << 48, 4096, 8192, "[kernel.kallsyms]_text", kind=kinds.MMAP, misc=1),
    r.Mmap(1, 2, 3, 4, 5, "/lib/caf\udce9.so", 6, 7, 8, 9, prot=5, flags=2),
    r.Mmap(1, 2, 3, 4, 5, "8 bytes.", build_id=bytes(range(16)), misc=abi.PERF_RECORD_MISC_MMAP_BUILD_ID),
    r.Lost(id=1, lost=2),
    r.LostSamples(3),
    r.Comm(1, 2, "pytest", misc=abi.PERF_RECORD_MISC_COMM_EXEC),
    r.Task(1, 2, 3, 4, 5, kinds.EXIT),
    r.Task(1, 2, 3, 4, 5, kinds.FORK),
    r.Throttle(1, 2, 3, kinds.THROTTLE),
    r.Throttle(1, 2, 3, kinds.UNTHROTTLE),
    r.Read(1, 2, VALUES),
    r.Switch(misc=abi.PERF_RECORD_MISC_SWITCH_OUT),
    r.Unknown(b"not padded", 32775, 9),
    r.Sample(
        *range(1, 10),
        read=VALUES,
        callchain=(abi.PERF_CONTEXT_USER, 10, 11),
        raw=b"twelve bytes",
        branch_index=12,
        branches=(r.Branch(13, 14, 15), r.Branch(16, 17, 18)),
        branch_counters=(19, 20),
        user_registers=r.Registers(2, (21, 22, 23)),
        user_stack=b"sixteen of stack",
        user_stack_used=8,
        weight=24,
        data_src=25,
        transaction=26,
        interrupt_registers=r.Registers(2, (27,)),
        phys_addr=28,
        cgroup=29,
        data_page_size=30,
        code_page_size=31,
        aux=b"8 of aux",
        misc=2,
    ),
]


def placed(record):
    return record._replace(sample_id=WHERE) if "sample_id" in record._fields else record


def assert_survives(codec, record):
    decoded = codec.decode(codec.encode(record))
    assert type(decoded) is type(record)
    assert decoded._asdict() == record._asdict()


each_example = pytest.mark.parametrize(
    "record", [*map(placed, EXAMPLES)], ids=lambda x: kinds.name_of(x.kind)
)


@each_example
@pytest.mark.parametrize("order", "<>")
def test_examples(record, order):
    assert_survives(RecordCodec(EVERYTHING, order), record)


@each_example
def test_a_cut_record_is_malformed_or_loses_only_its_trailer(record):
    codec = RecordCodec(EVERYTHING)
    data = codec.encode(record)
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
        RecordCodec({}).encode(r.Unknown(bytes(70_000), 99))


U64, U32, PID = st.integers(0, 2**64 - 1), st.integers(0, 2**32 - 1), st.integers(-1, 2**31 - 1)
NAME = st.binary(max_size=40).map(lambda data: data.replace(b"\0", b"").decode("utf-8", "surrogateescape"))
ATTRS = st.fixed_dictionaries(
    {
        "sample_type": st.sets(st.integers(0, 24)).map(lambda bits: sum(1 << bit for bit in bits)),
        "read_format": st.integers(0, 31),
        "sample_id_all": st.integers(0, 1),
        "sample_regs_user": st.integers(0, 63),
        "sample_regs_intr": st.integers(0, 63),
        "branch_sample_type": st.sampled_from([0, 1 << 17, 1 << 19, 5 << 17]),
    }
)


def words(least=0, most=4):
    return st.lists(U64, min_size=least, max_size=most).map(tuple)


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


@st.composite
def samples(draw, attr):
    def registers(mask):
        values = words(mask.bit_count(), mask.bit_count())
        return st.just(r.Registers()) | st.builds(r.Registers, st.integers(1, 2), values)

    plain = "ip addr period data_src transaction phys_addr cgroup data_page_size code_page_size"
    strategies = identity_fields(attr["sample_type"]) | chosen(
        attr["sample_type"],
        "PERF_SAMPLE_",
        **{name: [U64] for name in plain.split()},
        weight=[U64, "WEIGHT", "WEIGHT_STRUCT"],
        read=[read_values(attr["read_format"])],
        callchain=[words()],
        raw=[st.binary(max_size=20)],
        aux=[st.binary(max_size=20)],
        branches=[st.lists(st.builds(r.Branch, U64, U64, U64), max_size=3).map(tuple), "BRANCH_STACK"],
        user_registers=[registers(attr["sample_regs_user"]), "REGS_USER"],
        interrupt_registers=[registers(attr["sample_regs_intr"]), "REGS_INTR"],
        user_stack=[st.binary(max_size=24), "STACK_USER"],
    )
    fields = draw(st.fixed_dictionaries(strategies))
    if fields.get("user_stack"):
        fields["user_stack_used"] = draw(U64)
    if "branches" in fields and attr["branch_sample_type"] & abi.PERF_SAMPLE_BRANCH_HW_INDEX:
        fields["branch_index"] = draw(U64)
    if "branches" in fields and attr["branch_sample_type"] & abi.PERF_SAMPLE_BRANCH_COUNTERS:
        fields["branch_counters"] = draw(words(len(fields["branches"]), len(fields["branches"])))
    return r.Sample(**fields, misc=draw(st.integers(0, 0xFFFF)))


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
        record(r.Throttle, U64, U64, U64, kind=st.sampled_from([kinds.THROTTLE, kinds.UNTHROTTLE])),
        record(r.Read, PID, PID, read_values(attr["read_format"])),
        record(r.Switch),
    )


seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


@seeded
@given(ATTRS, st.sampled_from("<>"), st.data())
def test_any_sample_survives(attr, order, data):
    assert_survives(RecordCodec(attr, order), data.draw(samples(attr)))


@seeded
@given(ATTRS, st.sampled_from("<>"), st.data())
def test_any_other_record_survives(attr, order, data):
    assert_survives(RecordCodec(attr, order), data.draw(others(attr)))
