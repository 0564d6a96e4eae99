"""An exception's type and place, which may be published, as against its text, which may hold anything."""

import os
import re

_TYPE = re.compile(r"[\w.]+(?=:|$)")
_PYTESTS_ERROR = re.compile(r"^E +(?!File |\^)(\S.*)", re.MULTILINE)
_PYTESTS_FRAME = re.compile(r"^(\S.*):(\d+): in \S+$", re.MULTILINE)
# In a line of pytest's traceback, of its short summary, and anywhere else.
_TEXTS = (
    (r"(?m)^(E +[\w.]+(?=:)|E\b).*(?:\nE\b.*)*", r"\1"),
    (r"(?m)^((?:FAILED|ERROR) .*? - )(?:([\w.]+):)?.*", r"\1\2"),
    (r"\b(\w*(?:Error|Exception)): .*", r"\1"),
)


def exception_at(message: str, file: str, line: int | str) -> str:
    """`message` is as pytest gives it: the type and the text, but no type for an `assert`."""
    found = _TYPE.match(message)
    kind = "AssertionError" if message.startswith("assert ") else "an exception"
    return f"{found[0] if found else kind} at {os.path.basename(file)}:{line}"


def exception_in(output: str) -> str:
    """The first in pytest's short traceback, as of a module that cannot be imported. Empty if it has none."""
    error = _PYTESTS_ERROR.search(output)
    frames = _PYTESTS_FRAME.findall(output, 0, error.start()) if error else []
    return exception_at(error[1], *frames[-1]) if error and frames else ""


def without_exception_text(output: str) -> str:
    for pattern, kept in _TEXTS:
        output = re.sub(pattern, kept, output)
    return output
