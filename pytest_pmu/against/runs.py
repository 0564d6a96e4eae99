"""The runs of pytest that measure a revision, and answering them from the cache."""

from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

from pytest_pmu.against.cache import Cache, Entry, Miss, why_not_kept
from pytest_pmu.against.cache_key import TooMuchData, cache_key
from pytest_pmu.against.checkout import Checkout
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.against.recording import Recording, Selection, record
from pytest_pmu.against.start import Start
from pytest_pmu.errors import PmuError
from pytest_pmu.model import Note


class Runs:
    def __init__(
        self,
        invocation: Invocation,
        checkout: Checkout,
        start: Start,
        commit: str,
        label: str,
        show: Callable[[str], None],
    ) -> None:
        self._arguments, self._label, self._show = (invocation, checkout, start), label, show
        self._done: list[Recording] = []
        self._cache: Cache | None = None
        self._entry: Entry | None = None
        self.notes: list[Note] = []
        if invocation.use_cache and invocation.storage:
            try:
                key = cache_key(invocation, checkout, start, commit)
                self._cache = Cache(invocation.storage, commit, key, checkout.scratch.path)
                self._entry = None if invocation.refresh_cache else self._cache.load()
            except (TooMuchData, OSError) as error:
                self._not_kept(error)
            except Miss as miss:
                self._measure_again(str(miss))

    @property
    def served_by(self) -> Cache | None:
        """The cache, if it has answered every run."""
        return self._cache if self._entry else None

    @property
    def cached_reads(self) -> Collection[Path]:
        return self._entry.used if self._entry else ()

    def record(self, selection: Selection) -> Recording:
        recording = self._from_cache(selection)
        if recording is None:
            step = "trying the rest with the test files of" if self._done else "measuring today's tests on"
            self._show(f"\npmu: {step} {self._label} ")
            recording = record(*self._arguments, selection, self._show)
        self._done.append(recording)
        return recording

    def finish(self, used: Collection[Path]) -> None:
        """Once the results have passed every check."""
        sessions = [each.session for each in self._done if each.session.measurements]
        if self._entry:
            self._show(f"\npmu: the results of {self._label} come from the cache")
            text = "the baseline's results come from the cache; --pmu-no-cache measures them again"
            self.notes.append(Note("cache-used", text))
        elif self._cache and sessions:
            if reason := next(filter(None, map(why_not_kept, sessions)), None):
                return self._not_kept(reason)
            try:
                self._cache.store(Entry(self._done, used))
            except (PmuError, OSError) as error:
                self._not_kept(error)
        return None

    def _from_cache(self, selection: Selection) -> Recording | None:
        if self._entry is None:
            return None
        # Collecting leaves the bytecode that measuring would, which today's side must find too.
        now = record(*self._arguments, replace(selection, collect_only=True), lambda _: None)
        for cached in self._entry.recordings[len(self._done) :][:1]:
            if cached.collected == now.collected and now.errors.keys() <= cached.errors.keys():
                return cached
        self._measure_again("pytest collects other tests than when it was cached")
        return None

    def _measure_again(self, reason: str) -> None:
        self._entry = None
        if reason:
            self._show(f"\npmu: the cache is not used for {self._label}: {reason}")

    def _not_kept(self, reason: object) -> None:
        self.notes.append(Note("not-cached", f"the baseline's results were not cached: {reason}"))
