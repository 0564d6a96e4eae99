"""Opening a layout's groups on every thread or CPU of a scope."""

import errno
from collections.abc import Sequence
from dataclasses import replace

from pytest_pmu.counters import probe, reasons, tasks
from pytest_pmu.counters.decoder import CounterDecoder
from pytest_pmu.counters.group import CALLER, GroupTemplate, KernelGroup, Place
from pytest_pmu.counters.layout import Layout
from pytest_pmu.errors import PmuError
from pytest_pmu.model import Note, Scope
from pytest_pmu.unpatched import os, threading

_ATTEMPTS = 10
_NO_PROGRAM = "no program was started while it was being counted"
_THREADS_MISSED = "threads kept starting while the counters were opened, so some may be left out"
_NO_PROC = "the process's threads cannot be listed without its own /proc. Mount /proc, or pass threads=False"


def threads_in(scope: Scope, caller: int | None = None) -> list[int]:
    """The threads that exist now, the caller first and as 0. Empty if they cannot be listed."""
    if scope.pid is not None:
        if not scope.threads:
            return [scope.pid]
        family = [scope.pid, *(tasks.descendants_of(scope.pid) if scope.children else ())]
        return [tid for pid in family for tid in tasks.threads_of(pid)]
    if not scope.threads or tasks.has_one_thread():
        return [0]
    tids = tasks.threads_of("self")
    caller = caller or threading.get_native_id()
    return [0, *(tid for tid in tids if tid != caller and tid not in tasks.helpers)] if caller in tids else []


def inheritance(scope: Scope) -> tuple[str, ...]:
    """The flags that make the kernel follow the threads and children that start later."""
    if not scope.threads:
        return ()
    return ("inherit",) if scope.children else ("inherit", "inherit_thread")


def attach(
    layout: Layout, scope: Scope, *, commands: bool = False
) -> tuple[CounterDecoder, list[KernelGroup]]:
    """Opens a disabled group for each entry of the decoder that it returns, the calling thread's first."""
    if commands:
        decoder, groups = _open_all(layout, scope, [CALLER], ("inherit", "enable_on_exec"))
        decoder.if_idle = _NO_PROGRAM
        return decoder, groups
    if scope.cpus is not None:
        return _open_all(layout, scope, [(-1, cpu) for cpu in scope.cpus], ())
    flags = inheritance(scope)
    groups = []
    for _ in range(_ATTEMPTS):
        for group in groups:
            group.close()
        try:
            tids = threads_in(scope)
        except OSError as error:
            return _refused(layout, reasons.explain(error, layout.events[0]))
        if not tids and scope.pid is None:
            return _refused(layout, _NO_PROC)
        decoder, groups = _open_all(layout, scope, [(tid, -1) for tid in tids], flags)
        # A thread that appeared meanwhile may or may not have inherited counters, and nothing tells which.
        if tids == [0] or not groups or _no_new_threads(scope, tids):
            return decoder, groups
    decoder.notes.append(Note("threads-missed", _THREADS_MISSED))
    return decoder, groups


def _no_new_threads(scope: Scope, tids: Sequence[int]) -> bool:
    try:
        return set(threads_in(scope)).issubset(tids)
    except OSError:
        return False


def _refused(layout: Layout, reason: str) -> tuple[CounterDecoder, list[KernelGroup]]:
    return CounterDecoder(
        layout, reasons=dict.fromkeys(range(len(layout.events)), reason) | layout.reasons
    ), []


def _open_all(
    layout: Layout, scope: Scope, places: Sequence[Place], flags: tuple[str, ...]
) -> tuple[CounterDecoder, list[KernelGroup]]:
    decoder = CounterDecoder(layout, [], dict(layout.reasons), list(layout.notes), scope.cpus is not None)
    opened: list[tuple[GroupTemplate, Place, KernelGroup]] = []
    for template in layout.templates:
        try:
            if template.source == "calls":
                template = _with_address(template, layout.events[template.indexes[0]].symbol, scope, flags)
            opened += _open_everywhere(template, _places_for(template, places), flags)
            continue
        except PmuError as error:
            reason = str(error)
        except OSError as error:
            event = layout.events[template.indexes[0]]
            system_wide = decoder.whole_cpus or template.source == "uncore"
            reason = reasons.explain(error, event, pid=scope.pid, system_wide=system_wide)
            if error.errno == errno.EINVAL and ("inherit_thread" in flags or template.source == "calls"):
                reason = "following threads but not other programs needs Linux 5.13. Pass threads=False"
        decoder.reasons.update(dict.fromkeys(template.indexes, reason))
    if len(opened) > 1:
        opened.sort(key=lambda entry: entry[1] != CALLER)
    groups = []
    for template, place, group in opened:
        decoder.entries.append((template, place))
        groups.append(group)
    if decoder.whole_cpus:
        covered = {index for template, _ in decoder.entries for index in template.indexes}
        for index in set(range(len(layout.events))) - covered - layout.usage.keys():
            decoder.reasons.setdefault(index, "none of these CPUs is of the kind that counts it. Name others")
    return decoder, groups


def _places_for(template: GroupTemplate, places: Sequence[Place]) -> Sequence[Place]:
    if template.source == "uncore":
        return [(-1, cpu) for cpu in template.cpus or (0,)]
    if not places:
        raise ProcessLookupError(errno.ESRCH, os.strerror(errno.ESRCH))
    if template.cpus:
        return [(tid, cpu) for tid, cpu in places if cpu == -1 or cpu in template.cpus]
    return places


def _open_everywhere(
    template: GroupTemplate, places: Sequence[Place], flags: tuple[str, ...]
) -> list[tuple[GroupTemplate, Place, KernelGroup]]:
    """Opens it in every place or in none: a count of only some threads would look like an improvement."""
    if template.source == "uncore":
        flags = ()
    elif template.source == "calls" and flags:
        flags += ("remove_on_exec",)  # in another program the address means something else
    attrs = template.packed(flags)
    opened = []
    try:
        for place in places:
            try:
                opened.append((template, place, KernelGroup(attrs, *place)))
            except ProcessLookupError:  # a thread that has ended does no more work
                if not opened and place is places[-1]:
                    raise
    except BaseException:
        for _, _, group in opened:
            group.close()
        raise
    return opened


def _with_address(
    template: GroupTemplate, symbol: str, scope: Scope, flags: tuple[str, ...]
) -> GroupTemplate:
    """Sets a `calls(…)` breakpoint on the function's address, which differs from process to process."""
    from pytest_pmu.counters.functions import address_of

    if scope.cpus is not None or "enable_on_exec" in flags:
        raise PmuError("calls are counted within a process that is already running. Attach to it with pid=")
    return replace(template, members=[probe.breakpoint_attr(address_of(symbol, scope.pid))], _packed={})
