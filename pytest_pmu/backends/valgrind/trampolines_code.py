"""The x86-64 code of the trampolines, and the layout of what it reads and writes.

Each pair of a node of the call tree and a code object called from it has a record, and four stubs that
only call on. Records and stubs have the same pitch, so one offset names both; 0 is the root. A thread keeps
its current node under a pthread key. The GIL guards the table.
"""

import ctypes
import struct

PITCH = 32
RECORD = struct.Struct("=QII16x")
"""The code object, the calling node and the called node. The node's first child and next sibling follow."""

# The stubs of a record, by what is called through them.
EVALUATION, ALLOCATION, LOOKUP, OVERFLOW = 0, 8, 16, 24
STUB = bytes.fromhex("51 ffd0 59 c3 cccccc")  # push rcx; call rax; pop rcx; ret
STUB_INSTRUCTIONS = 4

PEEKED_WORDS = 8


class State(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_uint64)
        for name in (
            *("key", "getspecific", "setspecific", "incref", "evaluator", "find"),
            *("stubs", "code_offset", "used", "limit", "calls", "table"),
        )
    )


# PyObject *hook(PyThreadState *, _PyInterpreterFrame *, int throwing)
HOOK = (
    "53 55 57 56 52"  # push rbx, rbp and the three arguments
    "48bb {state} 48ff4350"  # rbx = state; calls += 1
    "8b3b ff5308"  # eax = getspecific(key)
    "31ed 3b4340 0f42e8"  # ebp = that node, or the root if the table has been emptied since
    "488b7c2408 48037b38 488b3f 4883e7f8"  # rdi = the frame's code object, without tag bits
    "488d4d10 48034b30 488b4328 ffd1"  # find, through the node's LOOKUP stub
    "50 50 8b3b 89d6 ff5310 59 59"  # setspecific(key, edx); rcx = the stub's offset
    "48034b30 5a 5e 488b3c24"  # rcx += stubs; the arguments again
    "488b4320 ffd1 48890424"  # the evaluator, through that stub; keep its result
    "8b3b 89ee ff5310"  # setspecific(key, ebp)
    "58 5d 5b c3"  # return the result
)

# From the state in rbx, a node in rbp and a code object in rdi: a stub's offset in rax and a node in edx.
FIND = (
    "488b4b58 8b442910"  # rcx = table; eax = the node's first child
    "85c0 7417"  # search: if there is none, go to new
    "48393c01 7406"  # if it has this code, go to found
    "8b440114 ebf0"  # eax = its sibling; go to search
    "8b54010c c3"  # found: return it and its called node
    "8d4518 89ea c3"  # full: return the OVERFLOW stub, and stay in the node
    "8b4340 3b4348 73f2"  # new: eax = used; if that is the limit, go to full
    "83434020"  # used += PITCH
    "48893c01 896c0108"  # store the code and the calling node
    "8b542910 89540114 89442910"  # make it the first child
    "89ea"  # edx = the node
    "48393c11 740a"  # climb: if edx has this code, the call is recursive and folds into it; go to done
    "8b541108 85d2 75f2"  # edx = its calling node; go to climb, unless that is the root
    "89c2"  # edx = the new record
    "8954010c"  # done: store the called node
    "50 52 52 ff5318 5a 5a 58 c3"  # Py_IncRef(code), so that its address is never used again; return
)

# Any of malloc, calloc, realloc and free in a PyMemAllocatorEx.
ALLOCATOR = (
    "57 56 52"  # push the three arguments
    "48b8 {state} 8b38 ff5008"  # rax = getspecific(key)
    "48b9 {state} 488b4930 488d4c0108"  # rcx = the node's ALLOCATION stub
    "5a 5e 488b3c24"  # the arguments again
    "48b8 {real} ffd1 59 c3"  # the real function, through that stub
)

# A hook that copies the start of each frame, for finding where its code object lies.
PEEK = (
    "57 56 48bf {copy} b940000000 f3a4 5e 5f"  # memcpy(copy, frame, PEEKED_WORDS * 8)
    "48b8 {evaluator} ffe0"  # go on to the evaluator
)

JUMP = "48b8 {target} ffe0"


def linked(code: str, **addresses: int) -> bytes:
    return bytes.fromhex(code.format(**{name: struct.pack("<Q", at).hex() for name, at in addresses.items()}))
