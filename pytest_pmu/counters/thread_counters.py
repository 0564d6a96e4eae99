"""A set of counters for each thread, for `Counters(per_thread=True)`.

An inherited counter reads as one sum over a thread and all that it started. So each thread gets a second
counter, which is not inherited: existing threads at once, and later ones as soon as the kernel reports them.
The totals never depend on these counters.
"""

from collections.abc import Callable, Sequence

from pytest_pmu.counters import tasks
from pytest_pmu.counters.attach import inheritance, threads_in
from pytest_pmu.counters.decoder import CounterDecoder, GroupReads, ThreadSnapshot
from pytest_pmu.counters.group import KernelGroup
from pytest_pmu.counters.thread_records import ThreadRecords, kernel_reports_endings
from pytest_pmu.counters.thread_watcher import ThreadWatcher
from pytest_pmu.model import Scope
from pytest_pmu.unpatched import threading, time

_GRACE_S = 0.02


class ThreadCounters:
    """Make it before the counters for the totals are opened, and call `follow` afterwards."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._caller = threading.get_native_id()
        self._endings = kernel_reports_endings()
        self._watcher = ThreadWatcher()
        self._lock = threading.Lock()
        self._counting = self._failed = False
        self._by_thread: dict[int, list[KernelGroup]] = {}
        self._names: dict[int, str] = {}
        self._prepared = ThreadSnapshot({}, {})

    def follow(self, totals: CounterDecoder, ignored: Sequence[int]) -> list[KernelGroup]:
        """Opens the same events for each thread outside the `ignored` processes. Returns the caller's."""
        self._ignored = set(ignored)
        followed = [(template, tid) for template, (tid, _) in totals.entries if tid >= 0]
        self._templates = list(dict.fromkeys(template for template, _ in followed))
        self._records = ThreadRecords(followed, inheritance(self._scope), self._endings)
        self._open_on(self._threads())
        self._callers = self._by_thread.get(self._caller, [])
        self._watcher.watch(self._records.fds, self._on_new_records)
        return self._callers

    def prepare(self) -> None:
        with self._lock:
            self._records.restart()
            alive = self._threads()
            for tid in self._by_thread.keys() - alive:
                del self._names[tid]
                for group in self._by_thread.pop(tid):
                    group.close()
            for group in self._groups():
                group.enable()
            self._failed = False
            self._open_on(alive)
            reads = {tid: self._reads(tid, KernelGroup.read) for tid in self._by_thread}
            self._prepared = ThreadSnapshot({}, reads)
            for group in self._callers:
                group.clear()
            self._counting = True

    def opening(self) -> ThreadSnapshot:
        alive = dict(self._prepared.alive)
        if self._callers:
            alive[self._caller] = self._reads(self._caller, KernelGroup.at_begin)
        return ThreadSnapshot({}, alive)

    def closing(self) -> ThreadSnapshot:
        with self._lock:
            self._open_on(self._threads())
            alive = {
                tid: self._reads(tid, KernelGroup.at_end if tid == self._caller else KernelGroup.read)
                for tid in self._by_thread
            }
            if self._endings:
                self._wait_for_joined_threads()
            ended = self._records.endings()
            complete = self._records.complete and not self._failed
            return ThreadSnapshot(dict(self._names), alive, ended, frozenset(self._records.started), complete)

    def pause(self) -> None:
        with self._lock:
            self._counting = False
            for group in self._groups():
                group.disable()
            self._records.pause()

    def close(self) -> None:
        self._watcher.close()
        for group in self._groups():
            group.close()
        self._records.close()

    def _on_new_records(self) -> None:
        with self._lock:
            if self._counting:
                self._records.catch_up()
                self._open_on(self._threads())

    def _wait_for_joined_threads(self) -> None:
        """`join` returns a moment before the kernel ends the thread and writes its record."""
        staying = self._prepared.alive.keys() | {thread.native_id for thread in threading.enumerate()}
        deadline = time.monotonic() + _GRACE_S
        while not staying.issuperset(self._threads()) and time.monotonic() < deadline:
            time.sleep(0.001)

    def _groups(self) -> list[KernelGroup]:
        return [group for groups in self._by_thread.values() for group in groups]

    def _threads(self) -> list[int]:
        try:
            tids = [tid or self._caller for tid in threads_in(self._scope, self._caller)]
            if self._scope.pid is None and self._scope.children:
                children = (pid for pid in tasks.own_descendants() if pid not in self._ignored)
                tids += [tid for pid in children for tid in tasks.threads_of(pid)]
        except OSError:  # out of descriptors
            self._failed = True
            return list(self._by_thread)
        return tids

    def _open_on(self, tids: Sequence[int]) -> None:
        for tid in tids:
            if tid not in self._by_thread:
                try:
                    groups = [KernelGroup(template.packed(()), tid) for template in self._templates]
                except OSError as error:
                    self._failed |= not isinstance(error, ProcessLookupError)
                    continue
                for group in groups:
                    group.enable()
                self._by_thread[tid] = groups
        known = {thread.native_id: thread.name for thread in threading.enumerate()}
        for tid in self._by_thread.keys() & tids:
            self._names[tid] = known.get(tid) or self._names.get(tid) or tasks.thread_name(tid)

    def _reads(self, tid: int, read: Callable[[KernelGroup], bytes]) -> GroupReads:
        return list(zip(self._templates, map(read, self._by_thread[tid]), strict=True))
