import pytest

from pytest_pmu.errors import SpecError
from pytest_pmu.events import tracepoints
from pytest_pmu.events.catalog import EventCatalog
from pytest_pmu.metrics.catalog import MetricCatalog
from tests.events.machines import one_event

NUMBERS = {
    "syscalls/sys_enter_read": 700,
    "syscalls/sys_enter_readv": 701,
    "syscalls/sys_exit_read": 702,
    "raw_syscalls/sys_enter": 21,
    "sched/sched_switch": 300,
}


@pytest.fixture
def no_tracefs(tmp_path, monkeypatch):
    monkeypatch.setattr(tracepoints, "_mounts", lambda: [tmp_path])
    return EventCatalog()


@pytest.fixture
def catalog(tmp_path, no_tracefs):
    for name, number in NUMBERS.items():
        (tmp_path / "events" / name).mkdir(parents=True)
        (tmp_path / "events" / name / "id").write_text(f"{number}\n")
    (tmp_path / "events/syscalls/enable").write_text("0\n")
    return no_tracefs


@pytest.mark.parametrize(
    ("spec", "configs", "kind"),
    [
        ("sched:sched_switch", [300], "varying"),
        ("sched:sched_switch:k", [300], "varying"),
        ("sched:sched_switch/period=1/", [300], "varying"),
        ("syscalls:sys_enter_*", [700, 701], "exact"),
        ("syscalls:*", [700, 701, 702], "exact"),
        ("sys*:sys_e???_read", [702], "varying"),
        ("syscalls", [21], "exact"),
    ],
)
def test_names_and_wildcards(catalog, spec, configs, kind):
    event = one_event(catalog, spec)
    assert [(each.attr["type"], each.attr["config"]) for each in event.encodings] == [(2, n) for n in configs]
    assert (event.name, event.source, event.kind) == (spec, "tracepoint", kind)


def test_in_a_bound(catalog):
    request = MetricCatalog(catalog).request(bounds=["syscalls:sys_enter_* < sched:sched_switch*2"])
    assert request.bounds[0].events == ("syscalls:sys_enter_*", "sched:sched_switch")


def test_mistakes(catalog):
    with pytest.raises(SpecError, match="Did you mean 'sched:sched_switch'"):
        catalog.parse("sched:sched_swich")
    with pytest.raises(SpecError, match="unknown modifier 'z'"):
        catalog.parse("sched:sched_switch:z")


@pytest.mark.parametrize("spec", ["syscalls", "sched:sched_switch"])
def test_without_tracefs_they_are_unavailable_with_the_remedy(no_tracefs, spec):
    assert "mount -t tracefs" in one_event(no_tracefs, spec).unavailable
