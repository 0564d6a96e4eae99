"""From a spec to the attributes of the events that take the samples."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pytest_pmu.abi import constants as abi
from pytest_pmu.counters import probe, reasons
from pytest_pmu.counters.sampling.rings import CLOCK_ATTR
from pytest_pmu.errors import NotCounted
from pytest_pmu.events.event import Event, EventGroup

# Not a round number, so that it keeps step with no timer.
DEFAULT_FREQUENCY = 1999

_SAMPLED_SOURCES = ("hardware", "software", "tracepoint", "breakpoint")
_FIELDS = (
    abi.PERF_SAMPLE_IDENTIFIER
    | abi.PERF_SAMPLE_IP
    | abi.PERF_SAMPLE_TID
    | abi.PERF_SAMPLE_TIME
    | abi.PERF_SAMPLE_CALLCHAIN
)
_READ_FORMAT = abi.PERF_FORMAT_ID | abi.PERF_FORMAT_TOTAL_TIME_ENABLED | abi.PERF_FORMAT_TOTAL_TIME_RUNNING
# Beyond these, a signal for each sample would leave the test little time of its own.
_SIGNALLED_FREQUENCY = 25_000
_SIGNALLED_PERIOD = 40_000


@dataclass(eq=False)
class Member:
    """A member of a sampling group: one event on one PMU."""

    event: Event
    attr: dict[str, int]
    cpus: tuple[int, ...]
    """The CPUs that its PMU covers; empty for all."""
    ids: list[int] = field(default_factory=list)

    @property
    def samples(self) -> bool:
        """False for one that is only read when its leader samples."""
        return bool(self.attr.get("sample_period") or self.attr.get("sample_freq"))

    @property
    def may_signal(self) -> bool:
        """Whether each sample may raise a signal. One in the kernel would cut a system call short."""
        if self.event.source not in ("hardware", "software") or not self.attr.get("exclude_kernel"):
            return False
        if self.attr.get("freq"):
            return self.attr["sample_freq"] <= _SIGNALLED_FREQUENCY
        return self.event.kind == "faults" or self.attr["sample_period"] >= _SIGNALLED_PERIOD


def plan(groups: Sequence[EventGroup]) -> list[list[Member]]:
    """As in perf, each event of a group samples by itself, unless `:S` has the leader read them all."""
    reads = ["S" in group.events[0].modifiers for group in groups]
    # perf insists on one read format for a file.
    read_format = _READ_FORMAT | (abi.PERF_FORMAT_GROUP if any(reads) else 0)
    planned = []
    for group, read in zip(groups, reads, strict=True):
        members = []
        for event in group.events:
            members += _members(event, read_format, read, samples=not read or event is group.events[0])
        planned.append(members)
    return planned


def _members(event: Event, read_format: int, read: bool, samples: bool) -> list[Member]:
    if event.source not in _SAMPLED_SOURCES:
        raise NotCounted(event.name, "it can be counted but not sampled. Sample on cycles or cpu-clock")
    access = probe.access(event)
    if not access.opened:
        reason = access.reason or "sampling in the kernel needs privileges. Run as root or with CAP_PERFMON"
        if reason == reasons.NO_PMU:
            reason = "this machine has no PMU. Sample on cpu-clock, as `sample=True` does by itself"
        raise NotCounted(event.name, reason)
    members = []
    for encoding, counting in access.opened:
        rate = _rate(event, dict(encoding.attr)) if samples else {}
        # With a period in each sample, the kernel would sample every single software event.
        fields = _FIELDS | (abi.PERF_SAMPLE_PERIOD if "freq" in rate else 0)
        attr = {**counting, **rate, **CLOCK_ATTR, "read_format": read_format, "sample_id_all": 1}
        attr["sample_type"] = fields | (abi.PERF_SAMPLE_READ if read else 0)
        attr["exclude_callchain_kernel"] = attr.get("exclude_kernel", 0)
        attr["precise_ip"] = encoding.attr.get("precise_ip", 0) if samples else 0
        members.append(Member(event, attr, encoding.cpus))
    return members


def _rate(event: Event, asked: dict[str, int]) -> dict[str, int]:
    most = reasons.read_setting("perf_event_max_sample_rate") or DEFAULT_FREQUENCY
    if asked.get("sample_freq", 0) > most:
        raise NotCounted(
            event.name, f"the kernel takes at most {most:,} samples a second. Ask for a lower frequency"
        )
    if asked.get("sample_freq"):
        return {"freq": 1, "sample_freq": asked["sample_freq"]}
    if asked.get("sample_period") or event.source in ("tracepoint", "breakpoint"):
        return {"sample_period": asked.get("sample_period") or 1}
    return {"freq": 1, "sample_freq": min(DEFAULT_FREQUENCY, most)}
