"""Joining a sample's Python stack to its native call chain."""

import pytest

from pytest_pmu.abi.constants import PERF_SAMPLE_CALLCHAIN
from pytest_pmu.model import Frame
from pytest_pmu.perfdata.samples import Samples
from pytest_pmu.profiles.sampled import profiles_of
from tests.perfdata.making import ATTR, FIELDS, capture, mapping, opened, sample

PARSE = Frame("parse", "", "parse.py", 1, True)
START, MEMCPY = Frame("__libc_start_main", "libc.so.6"), Frame("memcpy", "libc.so.6")
MAIN, EVAL, FREE = (
    Frame(name, "python3") for name in ("Py_RunMain", "_PyEval_EvalFrameDefault", "PyObject_Free")
)
FRAMES = [START, MEMCPY, MAIN, EVAL, FREE]
STRAY = Frame("an address in no mapping")


class ByAddress:
    def frame(self, place, header):
        return FRAMES[place.address >> 4 & 15]


@pytest.mark.parametrize(
    ("native", "kept"),
    [
        ([START, MAIN, EVAL, MAIN, EVAL, FREE, MEMCPY], [FREE, MEMCPY]),
        ([START, MAIN, EVAL], [EVAL]),
        ([START, MAIN, FREE], [FREE]),
        ([START, STRAY, MEMCPY], [MEMCPY]),
    ],
)
def test_only_what_the_python_function_called_is_kept(native, kept):
    chain = [0x1008 + 16 * FRAMES.index(frame) if frame in FRAMES else 99 for frame in reversed(native)]
    data = capture(
        [mapping("a"), sample(chain[0], callchain=chain)],
        ATTR | {"sample_type": FIELDS | PERF_SAMPLE_CALLCHAIN},
    )
    with opened(data) as reader:
        (profile,) = profiles_of(reader, Samples(reader).each(), ByAddress(), lambda _: (PARSE,))
    assert profile.costs == {(PARSE, *kept): 1000}
