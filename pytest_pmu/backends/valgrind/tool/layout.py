"""Where this interpreter keeps what the tool reads, found by searching objects whose contents are known."""

import ctypes
import struct
from collections.abc import Callable, Container
from contextlib import suppress
from functools import cache
from types import CodeType
from typing import NamedTuple

from pytest_pmu.unpatched import _thread, os, sys

_WORD = 8
_NO_HOLDER = 2**64 - 1
_TP_DEALLOC = 52
_FIRST_LINE = 0x12345
# How far into a thread state, a frame and a holder to look.
_STATE_SIZE, _FRAME_SIZE, _HOLDER_SIZE = 192, 72, 24
_THREAD_STORAGE_SIZE = 4096


class Layout(NamedTuple):
    """Addresses, and then offsets in bytes. python.h has the same fields."""

    evaluator: int
    thread_state: int
    thread_state_at: int
    """Where this thread's own storage holds that. If 0, the tool takes it from the evaluator's argument."""
    code_type: int
    code_destructor: int
    str_type: int
    state_to_holder: int
    """Before Python 3.13, a thread state points to a structure that points to the current frame."""
    holder_to_frame: int
    frame_previous: int
    frame_code: int
    frame_instruction: int
    object_type: int
    object_size: int
    code_name: int
    code_file: int
    code_first_line: int
    code_line_table: int
    code_units: int
    bytes_data: int
    str_state: int
    str_kind_shift: int
    """In bits, to the width of its characters, which the flags "compact" and "ascii" follow."""
    ascii_data: int
    unicode_data: int
    lines: bool
    """Whether to tell a function's lines apart."""


_Read = Callable[[int, int], bytes]


def find_layout() -> Layout | None:
    """None if something is not where any known version has it."""
    try:
        # Unlike ctypes, this file survives an address that is none.
        memory = os.open("/proc/self/mem", os.O_RDONLY)
    except OSError:
        return None
    try:
        return _layout(memory)
    except (LookupError, AttributeError, OSError):
        return None
    finally:
        os.close(memory)


def _layout(memory: int) -> Layout:
    def read(address: int, size: int) -> bytes:
        return os.pread(memory, size, address)

    api = ctypes.PyDLL(None)
    api.PyThreadState_Get.restype = api.PyType_GetSlot.restype = ctypes.c_void_p
    state = api.PyThreadState_Get()
    header = object.__basicsize__
    code = _layout.__code__.replace(co_firstlineno=_FIRST_LINE, co_qualname="a name", co_filename="a file")
    in_code = read(id(code), CodeType.__basicsize__)
    jit = getattr(sys, "_jit", None)  # its machine code does not say which bytecode it runs
    return Layout(
        ctypes.cast(api._PyEval_EvalFrameDefault, ctypes.c_void_p).value or 0,
        state,
        _thread_state_at(memory, state),
        id(CodeType),
        api.PyType_GetSlot(ctypes.py_object(CodeType), _TP_DEALLOC),
        id(str),
        *_frame_offsets(memory, state),
        object_type=_offset(in_code, [id(CodeType)]),
        object_size=header,
        code_name=_offset(in_code, [id(code.co_qualname)]),
        code_file=_offset(in_code, [id(code.co_filename)]),
        code_first_line=_offset(in_code, [_FIRST_LINE], "I"),
        code_line_table=_offset(in_code, [id(code.co_linetable)]),
        code_units=CodeType.__basicsize__,
        bytes_data=bytes.__basicsize__ - 1,
        str_state=header + 2 * _WORD,
        str_kind_shift=_kind_shift(read, header + 2 * _WORD),
        ascii_data=sys.getsizeof("ab".upper()) - 3,
        unicode_data=sys.getsizeof("éé".upper()) - 3,
        lines=not (jit and jit.is_enabled()),
    )


@cache
def warmup_offset() -> int | None:
    """Where a code object of Python 3.11 counts its calls, from -8 up to its specialisation at 0."""
    code = compile("", "", "exec")
    shorts = (ctypes.c_short * (CodeType.__basicsize__ // 2)).from_address(id(code))
    before = shorts[:]
    exec(code, {})
    found = [2 * index for index, pair in enumerate(zip(before, shorts, strict=True)) if pair == (-8, -7)]
    return found[0] if len(found) == 1 else None


def _thread_state_at(memory: int, state: int) -> int:
    """Python keeps it in thread-local storage, which lies on either side of the thread's `pthread_t`.

    The other such copy is empty while a read has released the GIL, so this one holds without the GIL too.
    """
    for distance in range(0, _THREAD_STORAGE_SIZE, _WORD):
        for address in (_thread.get_ident() + distance, _thread.get_ident() - distance):
            with suppress(OSError):
                if os.pread(memory, _WORD, address) == struct.pack("Q", state):
                    return address
    return 0


def _frame_offsets(memory: int, state: int) -> tuple[int, int, int, int, int]:
    """What is read must be read by this function itself, so that its frame is the current one."""
    own, caller = sys._getframe(), sys._getframe(1)
    # A frame object holds its caller's object, and then the interpreter's frame.
    frame, previous = (
        ctypes.c_size_t.from_address(id(each) + object.__basicsize__ + _WORD).value for each in (own, caller)
    )
    code = own.f_code
    del own, caller
    in_frame, in_state = os.pread(memory, _FRAME_SIZE, frame), os.pread(memory, _STATE_SIZE, state)
    units = id(code) + CodeType.__basicsize__
    within = (
        _offset(in_frame, [previous]),
        _offset(in_frame, range(id(code), id(code) + _WORD)),
        _offset(in_frame, range(units, units + len(code.co_code))),
    )
    if sys.version_info >= (3, 13):
        return _NO_HOLDER, _offset(in_state, [frame]), *within
    for index, (holder,) in enumerate(struct.iter_unpack("Q", in_state)):
        try:
            return index * _WORD, _offset(os.pread(memory, _HOLDER_SIZE, holder), [frame]), *within
        except (LookupError, OSError, OverflowError):
            continue
    raise LookupError


def _offset(data: bytes, wanted: Container[int], kind: str = "Q") -> int:
    size = struct.calcsize(kind)
    for index, (value,) in enumerate(struct.iter_unpack(kind, data[: len(data) // size * size])):
        if value in wanted:
            return index * size
    raise LookupError


def _kind_shift(read: _Read, offset: int) -> int:
    compact, ascii_only = 8, 16
    kinds = {"ab": 1 | compact | ascii_only, "éé": 1 | compact, "λλ": 2 | compact, "🐍🐍": 4 | compact}
    states = [int.from_bytes(read(id(text) + offset, 4), "little") for text in kinds]
    for shift in range(16):
        if [state >> shift & 31 for state in states] == list(kinds.values()):
            return shift
    raise LookupError
