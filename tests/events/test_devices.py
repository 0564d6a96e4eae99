"""Hybrid CPUs and uncore devices, on sysfs trees that stand in for them."""

import pytest

from pytest_pmu.errors import PmuError, SpecError
from pytest_pmu.events.catalog import EventCatalog
from tests.events import machines
from tests.events.machines import add_pmu, attr_of, one_event


def places(event):
    return [(each.pmu, each.attr["type"], each.attr["config"], each.cpus) for each in event.encodings]


def devices(catalog, spec):
    return [each.pmu for each in one_event(catalog, spec).encodings]


BIG, SMALL = tuple(range(8)), tuple(range(8, 16))


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("instructions", [("cpu_core", 0, 4 << 32 | 1, BIG), ("cpu_atom", 0, 10 << 32 | 1, SMALL)]),
        ("LLC-loads", [("cpu_core", 3, 4 << 32 | 2, BIG), ("cpu_atom", 3, 10 << 32 | 2, SMALL)]),
        ("r3c", [("cpu_core", 4, 0x3C, BIG), ("cpu_atom", 10, 0x3C, SMALL)]),
        ("topdown-retiring", [("cpu_core", 4, 0x8000, BIG), ("cpu_atom", 10, 0xC2, SMALL)]),
        ("slots", [("cpu_core", 4, 0x400, BIG)]),
        ("cpu_atom/cycles/", [("cpu_atom", 0, 10 << 32, SMALL)]),
        ("cpu_core/event=1,umask=0x203/", [("cpu_core", 4, 0x02_00_0000_0301, BIG)]),
        ("page-faults", [("software", 1, 2, ())]),
    ],
)
def test_an_event_covers_each_kind_of_core_that_has_it(tmp_path, spec, expected):
    assert places(one_event(EventCatalog(sysfs=machines.alderlake(tmp_path)), spec)) == expected


def test_big_little(tmp_path):
    catalog = EventCatalog(sysfs=machines.big_little(tmp_path))
    for spec in ("inst_retired", "r08"):
        event = one_event(catalog, spec)
        assert event.kind == "exact"
        assert places(event) == [
            ("armv8_cortex_a55", 8, 8, (0, 1, 2, 3)),
            ("armv8_cortex_a76", 9, 8, (4, 5, 6, 7)),
        ]


def test_an_aggregate_name_is_one_event_over_its_devices(tmp_path):
    event = one_event(EventCatalog(sysfs=machines.skylake(tmp_path)), "uncore_imc/cas_count_read/")
    assert (event.name, event.source) == ("uncore_imc/cas_count_read/", "uncore")
    assert (event.scale, event.unit) == (6.103515625e-5, "MiB")
    assert places(event) == [(f"uncore_imc_{n}", 20 + n, 0x304, (0, 28)) for n in (0, 1, 10)]


@pytest.mark.parametrize(
    ("spec", "numbers"),
    [
        ("cas_count_read", [0, 1, 10]),
        ("imc/cas_count_read/", [0, 1, 10]),
        ("uncore_imc/event=4/", [0, 1, 10]),
        ("uncore_imc_1/cas_count_read/", [1]),
        ("uncore_imc_1*/cas_count_read/", [1, 10]),
    ],
)
def test_which_devices_a_name_covers(tmp_path, spec, numbers):
    catalog = EventCatalog(sysfs=machines.skylake(tmp_path))
    assert devices(catalog, spec) == [f"uncore_imc_{number}" for number in numbers]


def test_hisilicon_prefixes(tmp_path):
    catalog = EventCatalog(sysfs=machines.kunpeng(tmp_path))
    assert devices(catalog, "hisi_sccl1_ddrc/flux_rd/") == ["hisi_sccl1_ddrc0", "hisi_sccl1_ddrc1"]
    assert devices(catalog, "hisi_sccl3_ddrc1/flux_rd/") == ["hisi_sccl3_ddrc1"]
    assert len(devices(catalog, "hisi_sccl/flux_rd/")) == len(devices(catalog, "flux_rd")) == 6
    assert one_event(catalog, "hisi_sccl3_hha/sdir-lookup/").encodings[0].cpus == (24,)
    with pytest.raises(SpecError, match="maximum is 31"):
        catalog.parse("hisi_sccl1_ddrc/event=0x20/")


def test_a_name_that_unlike_devices_share_is_not_summed(tmp_path):
    for type_, name in enumerate(["uncore_imc_0", "uncore_cha_0"], 20):
        add_pmu(tmp_path, name, type_, {"event": "0-7"}, {"clockticks": "event=0"}, cpumask="0")
    with pytest.raises(SpecError, match="uncore_cha/clockticks/ or uncore_imc/clockticks/"):
        EventCatalog(sysfs=tmp_path).parse("clockticks")


def test_an_alias_with_a_parameter_needs_its_value(tmp_path):
    add_pmu(tmp_path, "hv_24x7", 20, {"offset": "32-63", "chip": "16-31"}, {"PM_PB_CYC": "offset=0x8,chip=?"})
    catalog = EventCatalog(sysfs=tmp_path)
    assert attr_of(catalog, "hv_24x7/PM_PB_CYC,chip=2/")["config"] == 0x8_0002_0000
    with pytest.raises(SpecError, match="add chip=N"):
        catalog.parse("hv_24x7/PM_PB_CYC/")


@pytest.mark.parametrize("spec", ["cpu/event=0x3c/", "uncore_imc/cas_count_read/", "slots", "TSC"])
def test_another_machines_event_is_unavailable_and_no_mistake(tmp_path, spec):
    event = one_event(EventCatalog(sysfs=machines.arm_core(tmp_path)), spec)
    assert event.unavailable
    assert not event.encodings


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("type", "four"),
        ("cpumask", "0-999999999"),
        ("format/event", "config:0-64"),
        ("events/e.scale", "1,5"),
    ],
)
def test_a_damaged_sysfs_copy_is_named(tmp_path, file, text):
    add_pmu(tmp_path, "box", 20, {"event": "0-7"}, {"e": "event=1"})
    (tmp_path / "box" / file).write_text(text)
    with pytest.raises(PmuError, match=f"box/{file} should hold"):
        EventCatalog(sysfs=tmp_path).parse("box/e/")


@pytest.mark.needs("corpus")
def test_real_sysfs_copies(corpus):
    catalog = EventCatalog(sysfs=corpus / "sysfs/go-perfevent/pmufs")
    assert attr_of(catalog, "mem-stores")["config"] == 0x82D0
    assert attr_of(catalog, "fake/splitevent=0xf/")["config"] == 0b101101
    scaled = one_event(catalog, "fake/scaled/")
    assert (scaled.scale, scaled.unit) == (2.5e-10, "Joules")
    arm = EventCatalog(sysfs=corpus / "sysfs/qemu-arm64")
    assert attr_of(arm, "armv8_pmuv3/cpu_cycles,long/") == {
        "type": 8,
        "config": 0x11,
        "config1": 1,
        "exclude_guest": 1,
    }
    assert [(pmu.name, pmu.type, pmu.cpus, pmu.is_core) for pmu in arm.devices.pmus] == [
        ("armv8_pmuv3", 8, (0,), True)
    ]
