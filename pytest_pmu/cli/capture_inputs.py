"""Opens the captures in a perf.data file, standard input or a session."""

import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from pytest_pmu.abi.records import kinds
from pytest_pmu.errors import PmuError, did_you_mean
from pytest_pmu.perfdata.damage import CaptureError, explained
from pytest_pmu.perfdata.file import MAGICS, CaptureFile
from pytest_pmu.perfdata.reader import Reader
from pytest_pmu.perfdata.samples import Samples
from pytest_pmu.profiles.naming import Lines, Namer
from pytest_pmu.profiles.sampled import profiles_of
from pytest_pmu.stacks import Profile, sampling_warnings

if TYPE_CHECKING:  # only a session needs these, and they take a tenth of the time of `top` to load
    from pytest_pmu.model import Capture, Measurement

_SESSION_STARTS = (b"{", b"\xef\xbb\xbf", b"version https://git-lfs", b"PK\x03\x04")


class Input:
    """One capture. Reading it fills `notes` and `truncation`."""

    def __init__(
        self, name: str, stored: "CaptureFile | Capture", key: tuple[str, str | None] | None = None
    ) -> None:
        self.name = name
        self.key = key
        """The test and region, for a capture from a session."""
        self.notes: list[str] = []
        self.truncation: str | None = None
        self._stored = stored

    @contextmanager
    def reader(self) -> Iterator[Reader]:
        file = self._stored
        with explained(self.name), ExitStack() as stack:
            if not isinstance(file, CaptureFile):
                from pytest_pmu.profiles.payload import perf_data_in

                data = io.BytesIO(perf_data_in(file.load(), self.name))
                file = stack.enter_context(closing(CaptureFile(data, self.name)))
            yield (reader := Reader(file))
        self.truncation = reader.truncation

    def profiles(self, lines: Lines, *, stacks: bool) -> list[Profile]:
        if not isinstance(self._stored, CaptureFile):
            from pytest_pmu.profiles.payload import names_in

            profiles, notes = names_in(self._stored.load(), self.name)
            self.notes += (*(note.text for note in self._stored.warnings), *notes)
            return profiles
        with self.reader() as reader:
            samples, namer = Samples(reader), Namer(Path.cwd(), lines)
            hits = (
                samples.each() if stacks else samples.by_address(lambda at: namer.extent(at, reader.header))
            )
            profiles = profiles_of(reader, hits, namer)
        counts = reader.counts[kinds.SAMPLE], samples.lost, reader.counts[kinds.THROTTLE]
        self.notes += (note.text for note in (*sampling_warnings(*counts), *namer.notes))
        if stray := samples.unattributed:
            self.notes.append(f"{stray:,} samples belong to no event of the file, and are left out")
        return profiles


def open_inputs(file: str, test: str | None, region: str | None, stack: ExitStack) -> list[Input]:
    """The captures in a file, limited to a test or region if given. `stack` closes the file."""
    name = "standard input" if file == "-" else file
    stream = sys.stdin.buffer if file == "-" else stack.enter_context(_open(file))
    with explained(name):
        stored = stack.enter_context(closing(CaptureFile(stream, name)))
        if stored.head.startswith(MAGICS) or not stored.head.lstrip().startswith(_SESSION_STARTS):
            if test is not None or region is not None:
                raise PmuError(f"{name} is not a session, so it has no tests to choose from. Drop --test.")
            return [Input(name, stored)]
    from pytest_pmu.sessions.keeping import as_baseline
    from pytest_pmu.sessions.reader import read_session

    if file == "-" or not stream.seekable():
        raise PmuError(f"{name} holds a session, which is read by its path. Name the file instead.")
    sampled = [m for m in as_baseline(read_session(Path(file))).measurements if m.capture]
    if not sampled:
        raise CaptureError(
            f"{name} holds no captures. Record with --pmu-sample or `sample=True`, into a .pmu file: "
            "a .jsonl file leaves captures out."
        )
    return [
        Input(f"{name}: {_label(m)}", m.capture, (m.test, m.region))
        for m in _chosen(sampled, test, region, name)
        if m.capture
    ]


def _open(file: str) -> BinaryIO:
    try:
        return open(file, "rb")
    except OSError as error:
        raise CaptureError(
            f"cannot read {file}: {error.strerror}. "
            "Name a perf.data file or a session, or - for standard input."
        ) from None


def _label(measurement: "Measurement") -> str:
    return measurement.test + (f" (region {measurement.region})" if measurement.region else "")


def _chosen(
    sampled: "list[Measurement]", test: str | None, region: str | None, name: str
) -> "list[Measurement]":
    if test is not None:
        # The whole id, or else its end.
        found = [m for m in sampled if m.test == test]
        found = found or [m for m in sampled if m.test.endswith((f"::{test}", f"/{test}"))]
        if not found:
            hint = did_you_mean(test, {m.test for m in sampled}) or f" It has one of {sampled[0].test!r}."
            raise CaptureError(f"{name} has no capture of the test {test!r}.{hint}")
        sampled = found
    if region is not None:
        regions = sorted({m.region for m in sampled if m.region})
        sampled = [m for m in sampled if m.region == region]
        if not sampled:
            raise CaptureError(f"{name} has no capture of a region {region!r}. It has: {regions or 'none'}.")
    return sampled
