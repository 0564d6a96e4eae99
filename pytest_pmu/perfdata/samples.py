"""Finds, for each sample of a capture, the file that was mapped at its address when it was taken."""

from bisect import bisect_left, bisect_right
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

from pytest_pmu.abi import constants as abi
from pytest_pmu.abi.records import kinds
from pytest_pmu.abi.records.types import Lost, LostSamples, Mmap, Sample, Task
from pytest_pmu.perfdata.counting import AddressCounts, is_constant
from pytest_pmu.perfdata.damage import MAX_MAPPINGS, Damage
from pytest_pmu.perfdata.event import CapturedEvent
from pytest_pmu.perfdata.reader import Reader
from pytest_pmu.perfdata.runs import RawRecord, SampleRun
from pytest_pmu.perfdata.spaces import KERNEL_PID, AddressSpaces, Mapping

# Each CPU's records are written in turn, so a sample can come before its mapping: by up to one round,
# or in a file without rounds by less than this.
_LOOKAHEAD_BYTES = 48 << 20
_RUN_OVERHEAD = 400
_MAX_DISTINCT = 100_000
_NO_TIME = 2**64 - 1
_SIDE_BAND = frozenset({kinds.MMAP, kinds.MMAP2, kinds.FORK, kinds.LOST, kinds.LOST_SAMPLES})
_SYNTHESIZED_FORK = 1 << 13


class Place(NamedTuple):
    pid: int
    address: int
    mapping: Mapping | None
    kernel: bool


class Hit(NamedTuple):
    """Samples of one event at one place."""

    event: CapturedEvent
    places: tuple[Place, ...]
    """The sampled instruction, then its callers if they were asked for."""
    samples: int
    period: int
    sample: Sample | None = None


class _PendingRun(NamedTuple):
    run: SampleRun
    changes: int
    """How many mappings and forks came before it in the file."""
    round: int

    @property
    def size(self) -> int:
        return len(self.run.data) + len(self.run.heads) + _RUN_OVERHEAD


class Samples:
    """Reads a capture's samples once. `lost` and `unattributed` are complete when it has finished."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._spaces = AddressSpaces()
        self._changes = self._round = 0
        self._rounds_with_changes: set[int] = set()
        self._last_counts: dict[tuple[int, int], int] = {}
        self._lost: Counter[int] = Counter()
        self.unattributed = 0
        """Samples whose id is that of no event."""

    @property
    def lost(self) -> int:
        # Since Linux 6.0, perf repeats the losses of the LOST records in a closing LOST_SAMPLES.
        return max(self._lost.values(), default=0)

    def each(self) -> Iterator[Hit]:
        """Every sample with its call chain."""
        for run, changes, _ in self._runs():
            yield from self._decoded(run, changes)

    def by_address(self, extent: Callable[[Place], int] = lambda place: 1) -> Iterator[Hit]:
        """Samples added up by address, without callers, which is much faster. A place may come twice.

        `extent` says how many bytes from a place on may be added up as one, such as the rest of a function.
        """
        totals = AddressCounts()
        for run, changes, round_ in self._runs():
            if not self._add_run(run, changes, round_, totals):
                yield from (hit._replace(places=hit.places[:1]) for hit in self._decoded(run, changes))
            if totals.size > _MAX_DISTINCT:
                yield from self._placed(totals, extent)
                totals = AddressCounts()
        yield from self._placed(totals, extent)

    @property
    def _timed(self) -> bool:
        """Whether every record has a time stamp. If not, their order in the file is used instead."""
        events = self._reader.header.events
        attr = events[0].attr if events else {}
        return bool(attr.get("sample_id_all") and attr["sample_type"] & abi.PERF_SAMPLE_TIME)

    def _runs(self) -> Iterator[_PendingRun]:
        waiting: deque[_PendingRun] = deque()
        held = 0
        for item in self._reader.items():
            if isinstance(item, SampleRun):
                waiting.append(_PendingRun(item, self._changes, self._round))
                held += waiting[-1].size
            elif item.kind in _SIDE_BAND:
                self._apply(item)
            elif item.kind == kinds.FINISHED_ROUND:
                self._round += 1
            while waiting and (held > _LOOKAHEAD_BYTES or self._round > waiting[0].round + 1):
                held -= waiting[0].size
                yield waiting.popleft()
        self._round += 2
        while waiting:
            yield waiting.popleft()

    def _apply(self, raw: RawRecord) -> None:
        record = self._reader.decode(raw)
        if isinstance(record, Lost | LostSamples):
            self._lost[record.kind] += record.lost
            return
        assert isinstance(record, Mmap | Task)
        self._changes += 1
        self._rounds_with_changes.add(self._round)
        if self._changes > MAX_MAPPINGS:
            raise Damage(raw.offset, f"it passes the limit of {MAX_MAPPINGS:,} mappings and forks")
        time = record.sample_id.time % _NO_TIME if self._timed else self._changes
        if isinstance(record, Mmap):
            self._spaces.add_mapping(time, record)
        elif record.pid != record.ppid and record.pid == record.tid and not record.misc & _SYNTHESIZED_FORK:
            self._spaces.add_fork(time, record.pid, record.ppid)

    def _place(self, pid: int, epoch: int, address: int, kernel: bool) -> Place:
        return Place(pid, address, self._spaces.find(KERNEL_PID if kernel else pid, epoch, address), kernel)

    def _decoded(self, run: SampleRun, changes: int) -> Iterator[Hit]:
        timed = self._timed
        for raw in run.records():
            event = self._reader.event_of(raw)
            if event is None:
                self.unattributed += 1
                continue
            sample = self._reader.decode(raw)
            assert isinstance(sample, Sample)
            places = self._chain(sample, self._spaces.epoch(sample.time) if timed else changes)
            for counted, period in self._periods(event, sample):
                yield Hit(counted, places, 1, period, sample)

    def _chain(self, sample: Sample, epoch: int) -> tuple[Place, ...]:
        kernel = _in_kernel(sample.misc)
        places, first = [self._place(sample.pid, epoch, sample.ip, kernel)], True
        for address in sample.callchain:
            if address >= abi.PERF_CONTEXT_MAX:
                kernel = address == abi.PERF_CONTEXT_KERNEL
            elif first and address == sample.ip:
                first = False
            else:
                # A return address belongs to the line after the call, or even to the next function.
                places.append(self._place(sample.pid, epoch, address - 1, kernel))
                first = False
        return tuple(places)

    def _periods(self, event: CapturedEvent, sample: Sample) -> Iterator[tuple[CapturedEvent, int]]:
        """Each event and its period. A sample that reads counters gives each one's rise, as in perf."""
        if sample.read is None or not event.attr["read_format"] & abi.PERF_FORMAT_ID:
            yield event, sample.period if "period" in event.codec.sample.places else event.fixed_period
            return
        for count in sample.read.counts:
            key = (count.id, sample.tid if event.attr["inherit"] else 0)
            period = count.value - self._last_counts.get(key, 0)
            self._last_counts[key] = count.value
            if period > 0 and (member := self._reader.header.by_id.get(count.id)):
                yield member, period

    def _add_run(self, run: SampleRun, changes: int, round_: int, totals: AddressCounts) -> bool:
        """Add a run to `totals`. False, with nothing added, if its samples must be decoded one by one."""
        events = self._reader.header.events
        id_place = events[0].codec.sample.places.get("id") if len(events) > 1 else None
        ids = run.column(id_place) if id_place else [0]
        involved = set(map(self._reader.event_with_id, set(ids[:1] if is_constant(ids) else ids)))
        event = involved.pop()
        if event is None or event.attr["sample_type"] & abi.PERF_SAMPLE_READ:
            return False
        if any(other is None or other.attr["sample_type"] != event.attr["sample_type"] for other in involved):
            return False
        places = event.codec.sample.places

        def column(field: str) -> Sequence[int]:
            return run.column(places[field]) if field in places else [0]

        epochs = self._epochs(column("time"), round_) if self._timed else [changes]
        totals.add(len(run), (ids, run.modes(), column("pid"), epochs), column("ip"), column("period"))
        return True

    def _epochs(self, times: Sequence[int], round_: int) -> Sequence[int]:
        # Records are out of order only within a round and the next, so no change falls among these.
        if self._round > round_ + 1 and self._rounds_with_changes.isdisjoint(range(round_ - 1, round_ + 2)):
            return [self._spaces.epoch(times[0])]
        changes, first = self._spaces.times, self._spaces.epoch(min(times))
        if first == changes[-1] or first == self._spaces.epoch(max(times)):
            return [first]
        return [changes[index - 1] for index in map(bisect_right, repeat(changes), times)]

    def _placed(self, totals: AddressCounts, extent: Callable[[Place], int]) -> Iterator[Hit]:
        little = self._reader.header.order == "<"
        for (number, misc, thread, epoch), counts, period, sums in totals.groups():
            event = self._reader.event_with_id(number)
            assert event is not None
            kernel = _in_kernel(misc)
            # The word holds a signed pid and then the tid.
            pid = ((thread if little else thread >> 32) + 2**31) % 2**32 - 2**31
            period += 0 if "period" in event.codec.sample.places else event.fixed_period
            addresses, start = sorted(counts), 0
            while start < len(addresses):
                place = self._place(pid, epoch, addresses[start], kernel)
                end = bisect_left(addresses, place.address + extent(place), start + 1)
                count = sum(map(counts.__getitem__, addresses[start:end]))
                varying = sum(map(sums.__getitem__, addresses[start:end])) if sums else 0
                yield Hit(event, (place,), count, count * period + varying)
                start = end


def _in_kernel(misc: int) -> bool:
    return misc & abi.PERF_RECORD_MISC_CPUMODE_MASK == abi.PERF_RECORD_MISC_KERNEL
