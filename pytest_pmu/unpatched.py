"""Copies of standard modules, for the code of this package that runs while a test does.

A test may patch `os`, the clocks or `open`, by itself or through pyfakefs or freezegun. Those tools replace
the attributes of modules, so the copies are plain namespaces, taken as this package is imported. The test's
own code goes on seeing its patches. `pathlib` has no copy: use a `Path` as a name only.

gevent and eventlet patch the inside of `threading` too, so a thread of our own is a `NativeThread`.
"""

import _thread as _thread
import builtins
import gc as gc
import io as io
import os as os
import select as select
import signal as signal
import sys as sys
import threading as threading
import time as time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from pytest_pmu import greenlets

environment_at_start = dict(os.environ)
patched_at_start = greenlets.patched_parts()

# These call `os` themselves, so their code is run anew, with the copies for its imports.
_RELOADED = ("genericpath", "posixpath", "selectors", "shutil", "subprocess", "tempfile")
# A test must be able to catch and recognise these.
_SHARED = {"subprocess": ("CalledProcessError", "CompletedProcess", "SubprocessError", "TimeoutExpired")}
_copies = {
    each.__name__: SimpleNamespace(**greenlets.originals(each))
    for each in (_thread, gc, io, os, select, signal, sys, threading, time)
}
with suppress(ImportError):
    import fcntl as fcntl

    _copies["fcntl"] = SimpleNamespace(**vars(fcntl))


def _import(name: str, *arguments: Any) -> object:
    return _reloaded(name) if name in _RELOADED else _copies.get(name) or __import__(name, *arguments)


_builtins = {**vars(builtins), "__import__": _import}


@cache
def _reloaded(name: str) -> SimpleNamespace:
    spec: Any = find_spec(name)
    copy = SimpleNamespace(__name__=name, __builtins__=_builtins)
    exec(spec.loader.get_code(name), vars(copy))
    vars(copy).update({shared: getattr(__import__(name), shared) for shared in _SHARED.get(name, ())})
    if name == "subprocess":
        copy.run = partial(_run_program, copy.run)
    return copy


def _run_program(blocking_run: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    return (greenlets.cooperative_run() or blocking_run)(*arguments, **options)


class NativeThread:
    """A thread of the system, never a greenlet. It starts at once, and does not keep Python from exiting."""

    def __init__(self, target: Callable[[], object]) -> None:
        self.native_id = 0
        self._starting, self._running = _thread.allocate_lock(), _thread.allocate_lock()
        self._starting.acquire()
        self._running.acquire()
        _thread.start_new_thread(self._run, (target,))
        self._starting.acquire()

    def _run(self, target: Callable[[], object]) -> None:
        self.native_id = _thread.get_native_id()
        self._starting.release()
        try:
            target()
        finally:
            self._running.release()

    def join(self, seconds: float = -1) -> None:
        if self.native_id != _thread.get_native_id() and self._running.acquire(timeout=seconds):
            self._running.release()


if TYPE_CHECKING:
    import shutil as shutil
    import subprocess as subprocess
    import tempfile as tempfile
    from builtins import open as open
else:
    open = partial(open)  # pyfakefs would recognise the function itself
    globals().update(_copies)
    if os.name == "posix":
        os.path = _reloaded("posixpath")

    def __getattr__(name: str) -> object:
        if name not in _RELOADED:
            raise AttributeError(name)
        return _reloaded(name)
