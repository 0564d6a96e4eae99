"""Checking the arguments of `Counters`."""

import re
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress

from pytest_pmu.counters.affinity import cpu_numbers
from pytest_pmu.counters.layout import UNCORE_GROUP, is_uncore_group, split_warning
from pytest_pmu.errors import PmuError, SpecError
from pytest_pmu.metrics.catalog import MetricCatalog
from pytest_pmu.metrics.request import Request
from pytest_pmu.model import Scope
from pytest_pmu.unpatched import os

_LARGEST_PID = 2**31 - 1
_PLAIN_LIST = re.compile(r"[\w.,\s-]+")


def checked_scope(
    pid: int | None, cpus: Iterable[int] | None, threads: bool, children: bool, per_thread: bool
) -> Scope:
    if pid is not None and (type(pid) is not int or not 0 < pid <= _LARGEST_PID):
        raise PmuError(f"pid must be a process id, such as Popen's `pid`, not {pid!r:.80}.")
    for name, value in {"threads": threads, "children": children, "per_thread": per_thread}.items():
        if value not in (True, False):
            raise PmuError(f"{name} must be True or False, not {value!r:.80}.")
    if cpus is None:
        return Scope(threads, children, None if pid == os.getpid() else pid, None, per_thread)
    if pid is not None or per_thread:
        raise PmuError("cpus= counts everything on those CPUs, so it cannot go with pid= or per_thread=.")
    numbers = cpu_numbers(cpus, "cpus")
    if os.path.isdir("/sys/devices/system/cpu/cpu0"):
        for cpu in numbers:
            if not os.path.isdir(f"/sys/devices/system/cpu/cpu{cpu}"):
                raise PmuError(f"cpus names CPU {cpu}, which this machine does not have. `lscpu` lists them.")
    return Scope(cpus=numbers)


def request_for(specs: Sequence[str], catalog: MetricCatalog) -> Request:
    """Sorts the specs into events and metrics."""
    events: list[str] = []
    metrics: list[str] = []
    for spec in specs:
        if not isinstance(spec, str):
            raise SpecError(f'each spec must be text, as in Counters("cycles", "IPC"), not {spec!r:.80}.')
        try:
            catalog.events.parse(spec)
        except SpecError:
            names = [name.strip() for name in spec.split(",")] if _PLAIN_LIST.fullmatch(spec) else []
            found = [name for name in names if _is_metric(name, catalog)]
            if not found:
                raise
            metrics += found
            events += [name for name in names if name not in found]
        else:
            events.append(spec)
    request = catalog.request(events, metrics)
    for group in request.groups:
        if is_uncore_group(group):
            raise SpecError(f"{group.spec}: {UNCORE_GROUP}.")
        if warning := split_warning(group):
            warnings.warn(warning, stacklevel=6)
    return request


def _is_metric(name: str, catalog: MetricCatalog) -> bool:
    with suppress(SpecError):
        catalog.events.parse(name)
        return False
    with suppress(SpecError):
        return bool(catalog.request(metrics=[name]).metrics)
    return False
