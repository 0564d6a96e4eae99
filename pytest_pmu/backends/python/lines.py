"""Which of the project's lines raise memory, wait, or read and write, where valgrind has not said so.

A trace function reads each figure between any two such lines. That is slow, and so only for a failing test.
"""

import tracemalloc
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cache
from pathlib import Path
from traceback import walk_stack
from types import CodeType, FrameType
from typing import Any

from pytest_pmu.events.extras import BLOCKED, PEAK
from pytest_pmu.files import OUR_FOLDER
from pytest_pmu.model import Frame, Line, Profile, Stack, Tally
from pytest_pmu.profiles.frames import python_frame
from pytest_pmu.profiles.lines import with_source
from pytest_pmu.unpatched import os, sys, threading, time

_Place = tuple[tuple[Frame, int], ...]
"""The project's functions on the stack, outermost first, each with its line."""


class LineMeter:
    def __init__(self, figures: Collection[str], root: Path) -> None:
        self._figures, self._root = figures, root
        self._own_frame = cache(self._own_frame_of)

    def prepare(self) -> None:
        self._costs: defaultdict[str, Counter[_Place]] = defaultdict(Counter)
        self._place: _Place = ()
        self._memory = (
            not {PEAK, "allocated-bytes"}.isdisjoint(self._figures) and not tracemalloc.is_tracing()
        )
        moves = not {"io-bytes", "syscalls"}.isdisjoint(self._figures)
        self._accounts = os.open("/proc/self/io", os.O_RDONLY) if moves else None
        self._totals: dict[str, int] = {}
        self._peak = self._held = self._asked = self._own_bytes = self._own_calls = 0
        self._blocked = self._waits = self._idle = 0
        self._tracing = True

    def begin(self) -> None:
        if self._memory:
            tracemalloc.start()
        # A stack is read up to the function that holds the region. Its lines are traced from now on.
        frames = [frame for frame, _ in walk_stack(sys._getframe())]
        holder = next((frame for frame in frames if self._own_frame(frame.f_code)), None)
        self._outer = set(frames[frames.index(holder) + 1 :] if holder else frames)
        if holder:
            holder.f_trace = self._trace
        self._charge()
        threading.settrace(self._trace)
        sys.settrace(self._trace)

    def end(self) -> None:
        sys.settrace(None)
        threading.settrace(None)
        self._charge()
        self._tracing, self._outer = False, set()

    def collect(self) -> Tally:
        if self._memory:
            tracemalloc.stop()
        if self._accounts is not None:
            os.close(self._accounts)
        profiles = (self._profile(name) for name in self._figures if self._costs[name])
        return Tally((), extra_profiles=tuple(profiles))

    def close(self) -> None:
        pass

    def _own_frame_of(self, code: CodeType) -> Frame | None:
        frame = python_frame(code.co_qualname, code.co_filename, code.co_firstlineno, self._root)
        return frame if frame.own and not code.co_filename.startswith(OUR_FOLDER) else None

    def _trace(self, frame: FrameType, event: str, _argument: object) -> Any:
        if not (self._tracing and self._own_frame(frame.f_code)):
            return None
        self._charge()
        place, at = [], frame.f_back if event == "return" else frame
        while at and at not in self._outer:
            if own := self._own_frame(at.f_code):
                place.append((own, at.f_lineno or 0))
            at = at.f_back
        # What follows the last such line of a thread, or of a coroutine that awaits, is still that line's.
        self._place = tuple(reversed(place)) or self._place
        return self._trace

    def _charge(self) -> None:
        totals = self._read()
        for name, total in totals.items():
            rise = total - self._totals.get(name, total)
            if self._place and rise > 0:
                self._costs[name][self._place] += rise
        self._totals = totals

    def _read(self) -> dict[str, int]:
        totals = {}
        if BLOCKED in self._figures:
            import resource

            # Time passes without a wait too, while other processes have the CPU.
            waits, idle = (
                resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw,
                time.monotonic_ns() - time.process_time_ns(),
            )
            self._blocked += idle - self._idle if waits != self._waits else 0
            self._waits, self._idle, totals[BLOCKED] = waits, idle, self._blocked
        if self._memory:
            held, peak = tracemalloc.get_traced_memory()
            tracemalloc.reset_peak()
            self._peak, self._asked, self._held = max(self._peak, peak), self._asked + peak - self._held, held
            totals |= {PEAK: self._peak, "allocated-bytes": self._asked}
        if self._accounts is not None:
            text = os.pread(self._accounts, 4096, 0)
            read, written, reads, writes = map(int, text.split()[1:8:2])
            totals |= {
                "io-bytes": read + written - self._own_bytes,
                "syscalls": reads + writes - self._own_calls,
            }
            self._own_bytes, self._own_calls = self._own_bytes + len(text), self._own_calls + 1
        return totals

    def _profile(self, name: str) -> Profile:
        stacks: Counter[Stack] = Counter()
        own: Counter[tuple[Frame, int]] = Counter()
        inclusive: Counter[tuple[Frame, int]] = Counter()
        for place, cost in self._costs[name].items():
            stacks[tuple(frame for frame, _ in place)] += cost
            own[place[-1]] += cost
            inclusive.update(dict.fromkeys(place, cost))
        lines = defaultdict(list)
        for (frame, number), cost in inclusive.items():
            lines[frame.function, frame.file].append(Line(number, own[frame, number], cost))
        known = {function: with_source(found, self._root / function[1]) for function, found in lines.items()}
        return Profile(name, dict(stacks), lines=known)
