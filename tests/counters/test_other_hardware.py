"""Hybrid CPUs, uncore devices and refusals that no machine at hand can show, on a stand-in kernel."""

import errno
import sys

import pytest

from pytest_pmu import Counters, PmuError
from pytest_pmu.backends.perf.backend import PerfBackend
from pytest_pmu.counters import reasons
from pytest_pmu.counters.layout import lay_out
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.model import Scope
from tests.counters.stand_in import Kernel
from tests.counters.work import tally_of
from tests.events import machines

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

MS = 1_000_000
ALONE = Scope(threads=False)


@pytest.fixture
def boot(monkeypatch, tmp_path):
    return lambda machine, **options: Kernel(monkeypatch, machine(tmp_path), **options)


def tally(kernel, specs, *stays, scope=ALONE):
    """Each stay is a time and the CPU on which it is spent."""

    def work():
        for stay in stays or [(MS, 0)]:
            kernel.work(*stay)

    return tally_of(kernel.catalog.parse(specs), work, scope)


def why_not(kernel, spec):
    return PerfBackend().why_not(kernel.catalog.parse(spec)[0].events[0])


def names_in_passes(kernel, specs, *together):
    passes = PerfBackend().passes(kernel.catalog.parse(specs), [frozenset(names) for names in together])
    return [[event.name for group in one for event in group.events] for one in passes]


class TestHybrid:
    @pytest.mark.parametrize(("machine", "other_cpu"), [(machines.alderlake, 9), (machines.big_little, 5)])
    @pytest.mark.parametrize("shares", [(3, 7), (10, 0), (0, 10)])
    def test_a_thread_is_counted_on_both_kinds_of_core(self, boot, machine, other_cpu, shares):
        stays = (shares[0] * MS, 0), (shares[1] * MS, other_cpu)
        result = tally(boot(machine), "instructions,{cycles,branches,page-faults}", *stays)
        assert [(reading.value, reading.estimated) for reading in result.readings] == [(10 * MS, False)] * 4
        assert result.notes == ()

    def test_an_event_of_one_kind_of_core_is_never_a_silent_zero(self, boot):
        kernel = boot(machines.alderlake)
        (away,) = tally(kernel, "cpu_core/instructions/", (MS, 9)).readings
        assert away.value is None and "only cpu_core" in away.reason and "affinity" in away.reason
        partly = tally(kernel, "cpu_core/instructions/", (MS, 0), (3 * MS, 9))
        assert partly.readings[0].estimated and partly.readings[0].raw == MS
        assert partly.readings[0].ratio == pytest.approx(0.25, abs=0.005)
        assert partly.notes[0].code == "estimate" and "cpu_core" in partly.notes[0].text

    def test_a_generic_event_that_the_small_cores_lack(self, boot):
        kernel = boot(machines.alderlake)
        kernel.missing.add(("cpu_atom", 4))
        assert tally(kernel, "branches", (MS, 0)).readings[0].value == MS
        assert tally(kernel, "branches", (MS, 0), (MS, 9)).readings[0].estimated

    def test_an_arm_kernel_that_cannot_direct_generic_events(self, boot):
        kernel = boot(machines.big_little)
        kernel.missing |= {("armv8_cortex_a55", 1), ("armv8_cortex_a76", 1)}
        (reading,) = tally(kernel, "instructions", (MS, 0), (MS, 5)).readings
        assert reading.value == 2 * MS and "armv8_cortex_a76,config=0x8" in reading.encoding

    def test_passes_fit_each_kind_of_core(self, boot):
        kernel = boot(machines.alderlake, counters=2)
        specs = "cpu_atom/r1/,cpu_atom/r2/,cpu_core/r1/,instructions,cpu_core/r2/"
        assert names_in_passes(kernel, specs) == [
            ["cpu_atom/r1/", "cpu_atom/r2/", "cpu_core/r1/", "cpu_core/r2/"],
            ["instructions"],
        ]

    def test_each_cpu_is_opened_on_its_own_pmu(self, boot):
        kernel = boot(machines.alderlake)
        both, neither = (
            tally(kernel, "cycles", scope=Scope(cpus=(1, 9))),
            tally(kernel, "cpu_atom/r1/", scope=Scope(cpus=(1,))),
        )
        assert [entry for entry in kernel.opened if entry[1] == -1] == [
            ("cpu_core", -1, 1),
            ("cpu_atom", -1, 9),
        ]
        assert (both.readings[0].value, both.readings[0].system_wide) == (2 * MS, True)
        assert "none of these CPUs" in neither.readings[0].reason


class TestUncore:
    def test_an_aggregate_sums_its_devices_on_their_cpumasks_in_its_unit(self, boot):
        kernel = boot(machines.skylake)
        (reading,) = tally(kernel, "uncore_imc/cas_count_read/").readings
        places = {(f"uncore_imc_{number}", -1, cpu) for number in (0, 1, 10) for cpu in (0, 28)}
        assert {entry for entry in kernel.opened if entry[0]} == places
        assert (reading.name, reading.raw, reading.unit) == ("uncore_imc/cas_count_read/", 6 * MS, "MiB")
        assert reading.value == pytest.approx(6 * MS * 64 / 2**20)
        assert reading.system_wide and not reading.estimated

    def test_a_cluster_is_one_row_and_takes_in_no_other(self, boot):
        kernel = boot(machines.kunpeng)
        (reading,) = tally(kernel, "hisi_sccl1_ddrc/flux_rd/", scope=Scope()).readings
        assert {entry[0] for entry in kernel.opened} - {None} == {"hisi_sccl1_ddrc0", "hisi_sccl1_ddrc1"}
        assert reading.value == 2 * MS

    def test_a_group_of_only_uncore_events_is_refused(self, boot):
        kernel, specs = boot(machines.kunpeng), "{hisi_sccl1_ddrc/flux_rd/,hisi_sccl1_ddrc/flux_wr/}"
        assert all("without braces" in reading.reason for reading in tally(kernel, specs).readings)
        counters = Counters(specs)
        counters._catalog = MetricCatalog(kernel.catalog)
        with pytest.raises(PmuError, match="only uncore events"):
            counters.start()

    def test_a_mixed_group_is_split_with_a_warning(self, boot):
        kernel, specs = boot(machines.kunpeng), "{cycles,hisi_sccl3_l3c0/rd_cpipe/,instructions}"
        result = tally(kernel, specs)
        assert [(r.value, r.group, r.system_wide) for r in result.readings] == [
            (MS, 0, False),
            (MS, 1, True),
            (MS, 2, False),
        ]
        assert result.notes[0].code == "group-split"
        counters = Counters(specs, threads=False)
        counters._catalog = MetricCatalog(kernel.catalog)
        with pytest.warns(UserWarning, match="mixes core and uncore") as caught, counters:
            pass
        assert caught[0].filename == __file__

    def test_sampling_is_refused(self, boot):
        kernel = boot(machines.skylake)
        counters = Counters("cycles", sample="uncore_imc/cas_count_read/")
        counters._catalog = MetricCatalog(kernel.catalog)
        with pytest.raises(PmuError, match="uncore"):
            counters.start()

    def test_it_needs_privileges(self, boot):
        kernel = boot(machines.skylake)
        kernel.privileged = False
        assert "perf_event_paranoid=0" in why_not(kernel, "power/energy-pkg/")

    def test_a_device_has_passes_of_its_own(self, boot):
        specs = "cycles," + ",".join(f"uncore_arb/event={number}/" for number in (1, 2, 3))
        assert list(map(len, names_in_passes(boot(machines.skylake, counters=2), specs))) == [3, 1]


class TestScheduling:
    def test_the_nmi_watchdog_holds_a_counter(self, boot):
        kernel = boot(machines.zen4)
        kernel.settings["nmi_watchdog"] = 1
        *group, other = tally(kernel, "{r1,r2,r3,r4},cycles").readings
        assert all(reading.value is None and "nmi_watchdog=0" in reading.reason for reading in group)
        assert other.value == MS
        assert list(map(len, names_in_passes(kernel, "r1,r2,r3,r4"))) == [3, 1]

    def test_a_metrics_events_stay_in_one_pass_where_they_can(self, boot):
        kernel = boot(machines.zen4, counters=2)
        together = {"r1", "r4"}, {"r4", "r2"}, {"r3", "faults"}
        assert names_in_passes(kernel, "r1,r2,r3,r4,faults", *together) == [
            ["r1", "r4"],
            ["r2", "r3", "faults"],
        ]

    @pytest.mark.parametrize(
        "specs", ["topdown-retiring,topdown-be-bound", "topdown-retiring,slots", "{topdown-bad-spec,slots}"]
    )
    def test_top_down_events_are_put_behind_slots(self, boot, specs):
        assert [reading.value for reading in tally(boot(machines.icelake), specs).readings] == [MS, MS]

    def test_top_down_events_share_one_slots_counter_unless_their_modifiers_differ(self, boot):
        kernel = boot(machines.icelake)
        specs = "cycles,topdown-retiring,faults,topdown-be-bound,slots,topdown-fe-bound:k"
        templates = lay_out(kernel.catalog.parse(specs)).templates
        assert [each.slots for each in templates] == [[0], [4, 1, 3], [2], [None, 5]]
        assert len(names_in_passes(kernel, "topdown-retiring,cycles,topdown-be-bound")) == 1


class TestRefusals:
    @pytest.mark.parametrize("privileged", [True, False])
    def test_no_pmu(self, boot, privileged):
        kernel = boot(lambda root: machines.add_pmu(root, "software", 1, {}))
        kernel.privileged = privileged
        for spec in ("instructions", "cycles:k"):
            assert "no PMU" in why_not(kernel, spec) and "valgrind" in why_not(kernel, spec)
        assert why_not(kernel, "page-faults") is None

    @pytest.mark.parametrize("level", [3, 4])
    def test_paranoid_is_believed_only_after_a_refusal(self, boot, level):
        kernel = boot(machines.skylake)
        kernel.settings["perf_event_paranoid"] = level
        assert why_not(kernel, "cycles") is None
        kernel.privileged = False
        assert f"perf_event_paranoid is {level}" in why_not(kernel, "branches")

    @pytest.mark.parametrize(("level", "also_lower_it"), [(2, False), (3, True)])
    def test_a_container_is_told_when_the_capability_will_not_be_enough(
        self, boot, monkeypatch, level, also_lower_it
    ):
        boot(machines.skylake).settings["perf_event_paranoid"] = level
        monkeypatch.setattr(reasons, "_under_seccomp", lambda: True)
        monkeypatch.setattr(reasons, "_error_of", lambda *_: errno.EPERM)
        reason = reasons.why_nothing_opens()
        assert "--cap-add PERFMON" in reason
        assert ("perf_event_paranoid=2" in reason) == also_lower_it

    def test_a_pmu_that_counts_nothing(self, boot):
        kernel = boot(machines.skylake)
        kernel.dead = True
        assert "counts nothing" in why_not(kernel, "instructions")
        assert "counts nothing" in why_not(kernel, "instructions:u")
