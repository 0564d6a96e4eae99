"""The perf_event_attr settings with which an event is opened for counting."""

from collections.abc import Sequence

from pytest_pmu.abi import constants as abi
from pytest_pmu.counters.group import Attr
from pytest_pmu.events.event import Encoding, Event

_SAMPLING_ONLY = frozenset({"sample_period", "sample_freq", "freq", "sample_type", "precise_ip"})
_KERNEL_ONLY_SOFTWARE = frozenset(
    {abi.PERF_COUNT_SW_CONTEXT_SWITCHES, abi.PERF_COUNT_SW_CPU_MIGRATIONS, abi.PERF_COUNT_SW_CGROUP_SWITCHES}
)
_GENERIC_TYPES = (abi.PERF_TYPE_HARDWARE, abi.PERF_TYPE_HW_CACHE)
_INTEL_SLOTS = 0x400
_INTEL_TOPDOWN_METRICS = range(0x8000, 0x8800, 0x100)


def software_config(event: Event) -> int | None:
    if event.source != "software" or not event.encodings:
        return None
    return event.encodings[0].attr.get("config", 0)


def only_in_kernel(event: Event) -> bool:
    """Whether the event opens and reads 0 when the kernel is excluded."""
    if event.source == "tracepoint":
        # These alone are reported with the caller's registers.
        return not event.spec.startswith("syscalls:sys_")
    return software_config(event) in _KERNEL_ONLY_SOFTWARE


def counting_attr(event: Event, encoding: Encoding) -> dict[str, int]:
    attr = {name: value for name, value in encoding.attr.items() if value and name not in _SAMPLING_ONLY}
    if event.source in ("uncore", "device"):
        # Such PMUs cannot tell privilege levels apart, and refuse any request to.
        if set(event.modifiers).isdisjoint("GH"):
            attr.pop("exclude_guest", None)
    elif set(event.modifiers).isdisjoint("ukh") and not only_in_kernel(event):
        attr.update(exclude_kernel=1, exclude_hv=1)
    return attr


def is_generic(attr: Attr) -> bool:
    return attr.get("type", 0) in _GENERIC_TYPES


def is_topdown_metric(event: Event, attr: Attr) -> bool:
    """Whether this is one of Intel's top-down events that open only in a group led by `slots`."""
    spec = event.spec.lower()
    return attr.get("config") in _INTEL_TOPDOWN_METRICS and ("topdown" in spec or "perf_metrics" in spec)


def is_slots(event: Event, attr: Attr) -> bool:
    return attr.get("config") == _INTEL_SLOTS and "slots" in event.spec.lower()


def slots_for(metric: Attr) -> dict[str, int]:
    return {**metric, "config": _INTEL_SLOTS}


def describe(event: Event, opened: Sequence[tuple[Encoding, Attr]]) -> str:
    """What was counted, without the numbers that change from boot to boot or from run to run."""
    return " + ".join(sorted({_describe_one(event, encoding, attr) for encoding, attr in opened}))


def _describe_one(event: Event, encoding: Encoding, attr: Attr) -> str:
    kind, config = attr.get("type", 0), attr.get("config", 0)
    if event.source == "calls":
        terms = [f"calls({event.symbol})"]
    elif event.source in ("tracepoint", "breakpoint"):
        terms = [event.source]
    else:
        terms = [
            encoding.pmu if kind > abi.PERF_TYPE_BREAKPOINT and encoding.pmu else f"type={kind}",
            f"config={config & abi.PERF_HW_EVENT_MASK if is_generic(attr) else config:#x}",
            *(f"{name}={attr[name]:#x}" for name in ("config1", "config2", "config3") if name in attr),
        ]
    levels = zip("ukh", ("exclude_user", "exclude_kernel", "exclude_hv"), strict=True)
    flags = [letter for letter, excluded in levels if not attr.get(excluded)]
    flags += [letter for letter in "GHI" if letter in event.modifiers]
    return f"{','.join(terms)}:{''.join(flags)}"
