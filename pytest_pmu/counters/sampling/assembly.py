"""From the records of the rings to a capture."""

import io
import struct
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

from pytest_pmu.abi.records import kinds
from pytest_pmu.abi.records.types import Comm, Lost, Mmap, Sample, SampleId
from pytest_pmu.counters.sampling.opened import OpenedEvents
from pytest_pmu.counters.sampling.plan import Member
from pytest_pmu.machine import cpu_model
from pytest_pmu.model import Capture, Note, Profile, Stack
from pytest_pmu.perfdata import features
from pytest_pmu.perfdata.event import CapturedEvent
from pytest_pmu.perfdata.framing import Framer
from pytest_pmu.perfdata.header import Header
from pytest_pmu.perfdata.reader import reading
from pytest_pmu.perfdata.rewrite import rewrite
from pytest_pmu.perfdata.runs import NATIVE_ORDER, SampleRun
from pytest_pmu.perfdata.samples import Samples
from pytest_pmu.perfdata.writer import Writer
from pytest_pmu.profiles import payload
from pytest_pmu.profiles.naming import Namer
from pytest_pmu.profiles.sampled import profiles_of
from pytest_pmu.unpatched import os, sys
from pytest_pmu.version import __version__


def capture_from(
    perf_data: BinaryIO, root: Path | None, python_stack: Callable[[Sample], Stack] | None, notes: list[Note]
) -> tuple[Capture, Profile]:
    """Names the samples and compresses them. Adds to `notes`. The profile is that of the first event."""
    compressed = io.BytesIO()
    with reading(perf_data, "the capture") as reader:
        namer, samples = Namer(root, "quick"), Samples(reader)
        profiles = profiles_of(reader, samples.each(), namer, python_stack)
        reader.header.build_ids = namer.build_ids
        rewrite(reader, compressed, "zstd")
    notes += namer.notes
    if not reader.counts[kinds.SAMPLE]:
        notes.append(
            Note("no-samples", "no sample was taken; if the region is short, lengthen it or sample faster")
        )
    data = payload.pack(profiles, [note.text for note in notes], compressed.getvalue())
    events = tuple(profile.event for profile in profiles)
    counts = reader.counts[kinds.SAMPLE], samples.lost, reader.counts[kinds.THROTTLE]
    return Capture(events, *counts, lambda: data), profiles[0]


def write_perf_data(
    output: BinaryIO,
    events: OpenedEvents,
    existing: Iterable[Comm | Mmap],
    records: BinaryIO,
    helpers: set[int],
    least_lost: int,
) -> None:
    """Writes the `existing` records and then the rings' `records`, without the samples of the `helpers`.

    `least_lost` is how many samples were lost without a record, on a kernel that does not count its losses.
    """
    header = _header(events.groups)
    first = header.events[0]
    pid_place, recorded_losses = first.codec.sample.places["pid"], 0
    with closing(Writer(NATIVE_ORDER)) as writer:
        for record in existing:
            writer.add(record.kind, first.codec.encode(record))
        framer = Framer(NATIVE_ORDER, 0)
        while chunk := records.read(1 << 20):
            for item in framer.feed(chunk):
                if isinstance(item, SampleRun) and helpers:
                    for raw in item.records():
                        if struct.unpack_from("=i", raw.data, pid_place)[0] not in helpers:
                            writer.add(raw.kind, raw.data)
                    continue
                writer.add(item.kind, item.data)
                if item.kind == kinds.LOST and isinstance(loss := first.codec.decode(item.data), Lost):
                    recorded_losses += loss.lost
        # The kernel only writes a LOST record when the next sample comes.
        if (unrecorded := max(events.lost() - recorded_losses, least_lost)) > 0:
            number = first.ids[0]
            writer.add(
                kinds.LOST, first.codec.encode(Lost(number, unrecorded, sample_id=SampleId(id=number)))
            )
        writer.finish(header, output)


def _header(groups: Sequence[Sequence[Member]]) -> Header:
    header, group_ranges = Header(NATIVE_ORDER), []
    for group in groups:
        members = [member for member in group if member.ids]
        if len({member.event.name for member in members}) == len(members) > 1:
            group_ranges.append((len(header.events), len(members)))
        for member in members:
            header.add_event(CapturedEvent.of(member.attr, member.ids, member.event.name, NATIVE_ORDER))
    system = os.uname()
    texts = {
        features.HOSTNAME: system.nodename,
        features.OSRELEASE: system.release,
        features.VERSION: f"pytest-pmu {__version__}",
        features.ARCH: system.machine,
        features.CPUDESC: cpu_model(),
    }
    for number, text in texts.items():
        header.add_feature(number, features.pack_text(text, NATIVE_ORDER))
    cpus = os.sysconf("SC_NPROCESSORS_CONF"), os.sysconf("SC_NPROCESSORS_ONLN")
    header.add_feature(features.NRCPUS, struct.pack("=II", *cpus))
    program = features.pack_text(os.path.basename(sys.executable), NATIVE_ORDER)
    header.add_feature(features.CMDLINE, struct.pack("=I", 1) + program)
    if group_ranges:
        header.add_feature(features.GROUP_DESC, features.pack_groups(group_ranges, NATIVE_ORDER))
    return header
