"""A name is only taken from the file that was sampled."""

import os
import shutil
from pathlib import Path

import pytest

from pytest_pmu.abi import constants as abi
from pytest_pmu.model import Frame
from pytest_pmu.perfdata.samples import Samples
from pytest_pmu.profiles.naming import Namer
from pytest_pmu.profiles.sampled import profiles_of
from pytest_pmu.symbols import elf
from tests.perfdata.making import capture, mapping, opened, sample
from tests.symbols.compiling import compile_c, file_offset

pytestmark = pytest.mark.needs("cc")
BASE = 0x7F0000000000


def named(data, root=None, **facts):
    namer = Namer(root, "quick")
    with opened(data) as reader:
        reader.header.facts.update(facts)
        (profile,) = profiles_of(reader, Samples(reader).by_address(), namer)
    ((frame,),) = profile.costs
    return frame, namer.notes


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return compile_c(tmp_path)


def sampled(library, identified_by):
    build_id = elf.load(str(library)).build_id
    more = {
        "record": {"build_id": build_id, "misc": 2 | abi.PERF_RECORD_MISC_MMAP_BUILD_ID},
        "inode": {"inode": library.stat().st_ino},
    }.get(identified_by, {})
    records = [
        mapping(str(library), BASE, length=1 << 20, **more),
        sample(BASE + file_offset(library, "heavy")),
    ]
    return capture(records, build_ids={str(library): build_id} if identified_by == "header" else None)


@pytest.mark.parametrize("identified_by", ["header", "record", "inode"])
def test_a_rebuilt_binary_is_noticed(library, tmp_path, identified_by):
    data = sampled(library, identified_by)
    frame, notes = named(data, tmp_path)
    assert (frame.function, frame.file, frame.own, notes) == ("heavy", "work.c", True, [])
    compile_c(tmp_path, "-O0", name="new.so").replace(library)
    frame, (note,) = named(data)
    assert frame == Frame("[unknown]", "libwork.so")
    assert f"{library} has changed since the capture" in note.text


def test_perfs_copy_of_a_rebuilt_binary_is_used(library, tmp_path):
    data, digits = sampled(library, "header"), elf.load(str(library)).build_id.hex()
    cache = tmp_path / ".debug/.build-id" / digits[:2] / digits[2:]
    cache.mkdir(parents=True)
    shutil.move(library, cache / "elf")
    assert named(data)[0].function == "heavy"


def test_a_path_alone_is_believed_only_on_the_machine_that_recorded_it(library):
    data, here = sampled(library, "nothing"), os.uname()
    assert named(data)[0].function == "[unknown]"
    assert named(data, host=here.nodename, kernel=here.release)[0].function == "heavy"


def test_pythons_perf_map_names_its_trampolines(tmp_path):
    pid, here = 2**30 + os.getpid(), os.uname()  # no process has it
    data = capture([mapping("//anon", pid=pid), sample(0x1012, pid=pid)])
    perf_map = Path(f"/tmp/perf-{pid}.map")
    perf_map.write_bytes(
        f"1000 b py::other:x.py\r\nnonsense\n0x1010 b py::A.parse:{tmp_path}/a b.py\n".encode()
    )
    try:
        frame, _ = named(data, tmp_path, host=here.nodename, kernel=here.release)
    finally:
        perf_map.unlink()
    assert frame == Frame("A.parse", "", "a b.py", 0, own=True)
