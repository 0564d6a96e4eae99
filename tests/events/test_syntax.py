"""perf's event syntax. The expected encodings are those that perf's own tests assert."""

import json
import re
import subprocess
import sys

import pytest

from pytest_pmu.errors import SpecError
from pytest_pmu.events import generic
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.events.syntax import MAX_LENGTH
from tests.events.machines import add_pmu, attr_of, one_event, skylake


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    return EventCatalog(sysfs=skylake(tmp_path_factory.mktemp("sysfs")))


def fields(event, *names):
    return tuple(event.encodings[0].attr.get(name, 0) for name in names)


def ukh(event):
    return "{}{}{}".format(*fields(event, "exclude_user", "exclude_kernel", "exclude_hv"))


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("r1a", {"type": 4, "config": 0x1A}),
        ("1:1", {"type": 1, "config": 1}),
        ("faults", {"type": 1, "config": 2}),
        ("L1-dcache-load-miss", {"type": 3, "config": 0x10000}),
        ("l1d-loads-misses", {"type": 3, "config": 0x10000}),
        ("software/r1a/", {"type": 1, "config": 0x1A}),
        ("software/r0x1a/", {"type": 1, "config": 0x1A}),
        ("cpu/config=10,config1=1,config2=3,period=1000/u", {"config": 10, "config1": 1, "config2": 3}),
        ("cycles/period=100000,config2/", {"type": 0, "config": 0, "config2": 1, "sample_period": 100000}),
        ("cycles/period=5,freq=99/", {"sample_period": 0, "sample_freq": 99, "freq": 1}),
        ("instructions:G", {"exclude_host": 1, "exclude_guest": 0}),
        ("instructions:H", {"exclude_host": 0, "exclude_guest": 1}),
        ("instructions:I", {"exclude_idle": 1}),
        ("instructions:uDp", {"pinned": 1, "precise_ip": 1, "exclude_kernel": 1, "exclude_hv": 1}),
        ("instructions:uep", {"exclusive": 1, "precise_ip": 1, "exclude_kernel": 1, "exclude_hv": 1}),
        ("mem:0", {"type": 5, "bp_type": 3, "config2": 4}),
        ("mem:0/2:w", {"type": 5, "bp_type": 2, "config2": 2}),
        ("mem:0x7f00/8:rw:u", {"config1": 0x7F00, "config2": 8, "bp_type": 3, "exclude_kernel": 1}),
        ("mem:0x10:u", {"config1": 0x10, "bp_type": 3, "exclude_kernel": 1}),
        ("mem:0x10:w/name=watch/", {"config1": 0x10, "bp_type": 2}),
        ("mem-loads", {"type": 4, "config": 0x1CD, "config1": 3}),
        ("cpu/event=mem-loads/", {"type": 4, "config": 0x1CD, "config1": 3}),
        ("cpu/mem-loads,ldlat=30/", {"config": 0x1CD, "config1": 30}),
        ("cpu/L1-dcache-load-misses/", {"type": 3, "config": 0x10000}),
    ],
)
def test_encoding(catalog, spec, expected):
    assert fields(one_event(catalog, spec), *expected) == tuple(expected.values())


@pytest.mark.parametrize(("modifier", "excluded"), [("u", "011"), ("k", "101"), ("h", "110"), ("uk", "001")])
def test_privilege_levels(catalog, modifier, excluded):
    assert ukh(one_event(catalog, f"instructions:{modifier}")) == excluded


@pytest.mark.parametrize(
    ("spec", "levels", "precision"),
    [
        ("{instructions:k,cycles:upp}", ["101", "011"], [0, 2]),
        ("{faults:k,branches}:u", ["001", "011"], [0, 0]),
        ("{cycles:u,instructions:kp}:p", ["011", "101"], [1, 2]),
    ],
)
def test_a_groups_modifiers_add_to_its_members(catalog, spec, levels, precision):
    (group,) = catalog.parse(spec)
    assert [ukh(event) for event in group.events] == levels
    assert [fields(event, "precise_ip")[0] for event in group.events] == precision
    assert catalog.parse(group.spec) == (group,)


@pytest.mark.parametrize(("modifier", "field"), [("D", "pinned"), ("e", "exclusive")])
def test_only_the_leader_is_pinned_or_exclusive(catalog, modifier, field):
    (group,) = catalog.parse(f"{{cycles,cache-misses,branch-misses}}:{modifier}")
    assert [fields(event, field)[0] for event in group.events] == [1, 0, 0]


def test_every_member_has_sample_read(catalog):
    (group,) = catalog.parse("{cycles,cache-misses,branch-misses}:S")
    assert [event.modifiers for event in group.events] == ["S", "S", "S"]


def test_split_fields_fill_from_the_lowest_bit_up(tmp_path):
    values = {
        "0-1,62-63": 15,
        "10-17": 170,
        "5": 1,
        "config1:0,2,4,6,8,20-28": 27,
        "config1:63": 1,
        "config1:45-47": 2,
        "config2:0-3,10-13,20-23,30-33,40-43,50-53,60-63": 119,
        "config2:8,18,48,58": 11,
        "config2:28-29,38": 2,
    }
    add_pmu(tmp_path, "split", 30, {f"t{index}": bits for index, bits in enumerate(values)})
    terms = ",".join(f"t{index}={value}" for index, value in enumerate(values.values()))
    event = one_event(EventCatalog(sysfs=tmp_path), f"split/{terms}/")
    words = fields(event, "config", "config1", "config2")
    assert words == (0xC00000000002A823, 0x8000400000000145, 0x0400000020041D07)


@pytest.mark.parametrize(
    ("spec", "name", "source", "kind", "unit"),
    [
        ("Instructions", "instructions", "hardware", "exact", ""),
        ("instructions/name=insn/", "insn", "hardware", "exact", ""),
        ("instructions:k", "instructions:k", "hardware", "varying", ""),
        ("cpu/instructions/", "cpu/instructions/", "hardware", "exact", ""),
        ("cpu/instructions,cmask=1/", "cpu/instructions,cmask=1/", "hardware", "varying", ""),
        ("CYCLES:uH", "cycles:uH", "hardware", "varying", ""),
        ("faults", "faults", "software", "faults", ""),
        ("software/config=1/", "software/config=1/", "software", "varying", "ns"),
        ("duration_time", "duration_time", "tool", "varying", "ns"),
        ("Calls( libZ.so:Inflate )", "calls(libZ.so:Inflate)", "calls", "exact", ""),
        ("allocations", "allocations", "allocator", "exact", ""),
        ("python-calls", "python-calls", "interpreter", "exact", ""),
        ("msr/tsc/", "msr/tsc/", "device", "varying", ""),
        ("power/energy-pkg/", "power/energy-pkg/", "uncore", "varying", "Joules"),
        ("\ufeffpage\u2011faults\xa0", "page-faults", "software", "faults", ""),
    ],
)
def test_what_an_event_is_reported_as(catalog, spec, name, source, kind, unit):
    event = one_event(catalog, spec)
    assert (event.name, event.source, event.kind, event.unit) == (name, source, kind, unit)
    assert one_event(catalog, event.spec) == event


def test_order_is_kept_and_spaces_are_ignored(catalog):
    groups = catalog.parse(" cs , pair{ cycles , cpu/event=1, umask = 2/ },\nfaults")
    assert [group.spec for group in groups] == ["cs", "{cycles,cpu/event=1,umask=2/}", "faults"]


@pytest.mark.parametrize(
    ("spec", "fault", "says"),
    [
        ("cycles,instrucions:u", "instrucions", "Did you mean 'instructions'"),
        ("cycles:z", "z", "unknown modifier"),
        ("cycles:U", "U", "case matters"),
        ("cycles:R", "R", "sampled latency"),
        ("x:ppkK", "K", "unknown modifier"),
        ("cyclse:z", "z", "unknown modifier"),
        ("cycles:uu", "u", "twice"),
        ("{cycles:pp,faults}:pp", "pp", "too many 'p'"),
        ("cycles:u/period=1/", "u", "modifiers go last"),
        ("{cycles,faults", "", "'}'"),
        ("{cycles,{faults}}", "{", "do not nest"),
        ("cycles faults", "f", "a comma"),
        ("cycles,", "", "an event name"),
        ("cycles < 5", "<", "belongs in a bound"),
        ("cpu/event=1", "", "closes the terms"),
        ("cpu/event=0x100/", "0x100", "maximum is 255"),
        ("cpu/event=1.5/", "1.5", "whole number"),
        ("cpu/umsak=1/", "umsak", "Did you mean 'umask'"),
        ("cpu/mem-laods/", "mem-laods", "Did you mean 'mem-loads'"),
        ("cpuu/event=1/", "cpuu", "Did you mean 'cpu'"),
        ("cycles/no-inherit/", "no-inherit", "children=False"),
        ("cycles/config=1/", "cycles", "another event"),
        ("cycles/name/", "name", "needs the name"),
        ("iTLB-stores", "iTLB-stores", "unknown event"),
        ("mem:0/9", "9", "1 to 8"),
        ("mem:0:wx", "wx", "r, w, rw or x"),
        ("calls()", "", "takes a symbol"),
        ("bytecodes:k", "bytecodes", "cannot be limited"),
        ("{cycles,duration_time}:k", "duration_time", "cannot be limited"),
    ],
)
def test_a_fault_gets_a_caret_and_its_cause(catalog, spec, fault, says):
    with pytest.raises(SpecError) as caught:
        catalog.parse(spec)
    error = caught.value
    assert says in error.problem
    assert spec[error.start : error.start + error.length] == fault


def test_an_endless_list_is_refused(catalog):
    with pytest.raises(SpecError, match="the limit is 65,536"):
        catalog.parse("cs," * MAX_LENGTH)


@pytest.mark.needs("corpus")
def test_specs_encode_as_perf_was_seen_to(corpus, tmp_path):
    specs = json.loads((corpus / "encodings/event_specs.json").read_text())["specs"]
    catalog = EventCatalog(corpus / "pmu-events", "GenuineIntel-6-5E-3", skylake(tmp_path))
    assert len(specs) == 42
    for spec, expected in specs.items():
        if "error" in expected:
            with pytest.raises(SpecError):
                catalog.parse(spec)
        else:
            assert attr_of(catalog, spec) == expected, spec


@pytest.mark.needs("perf", "perf_event")
def test_software_events_encode_as_the_installed_perf_does():
    names = [event.name for event in generic.EVERY if event.type == generic.SOFTWARE and event.config < 9]
    specs = ",".join(f"{name}:u" for name in [*names, "faults", "cs", "migrations"])
    log = subprocess.run(["perf", "stat", "-vv", "-e", specs, "true"], capture_output=True, text=True).stderr
    configs = [re.search(r"^  config +(\w+)", block, re.M) for block in log.split("perf_event_attr:")[1:]]
    ours = [fields(group.events[0], "config")[0] for group in EventCatalog().parse(specs)]
    assert ours == [int(found[1], 0) if found else 0 for found in configs]


def test_generic_names_load_no_vendor_source():
    script = (
        "import sys\n"
        "from pytest_pmu.metrics.catalog import EventCatalog, MetricCatalog\n"
        "MetricCatalog(EventCatalog()).request(['{faults,r08}:u', 'calls(malloc)', 'syscalls'], ['CPI'],\n"
        "    ['page-faults-minor-faults < 5', 'IPC > 1', 'L1-dcache-load-misses/instructions < 1%'])\n"
        "print(sorted({'subprocess', 'ctypes', 'json'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
