"""The data files outside any package that only today's side has, and which tests get them on the revision.

Such a file may be a test's input, which both sides need. Or the code may find it by itself, as it does a
rule or a template, and then it is a part of the change.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from pytest_pmu.against.ignored_files import is_in_package

_SUFFIX = re.compile(
    r"\.(jsonl?|[ct]sv|txt|xml|html|ya?ml|toml|md|sql|dat|bin|gz|bz2|xz|zst|zip|np[yz]|parquet|png|jpg|pdf|wav)"
)
_LISTING = re.compile(rb"\b([ir]?glob|iterdir|listdir|scandir|walk)\(")
_NAME_IN_A_PATH = re.compile(rb"""(?<=["'/])[^"'/\n]+(?=["'/])""")


class NewData:
    def __init__(self, today: Path, revision: Path, files: Iterable[Path]) -> None:
        """`files` are relative to `today`."""
        data = (file for file in files if _SUFFIX.fullmatch(file.suffix) and not is_in_package(today, file))
        self.files = {file for file in data if not os.path.lexists(revision / file)}
        paths = {path for file in self.files for path in (file, *file.parents)}
        self._missing_names = {path.name for path in paths if not os.path.lexists(revision / path)}

    def listed_by(self, test_file: Path) -> set[Path]:
        """Those whose folder it names in a line that lists a folder, or in a variable of such a line."""
        lines = test_file.read_bytes().splitlines() if self.files and test_file.is_file() else []
        listing = b"\n".join(filter(_LISTING.search, lines))
        words = set(re.findall(rb"\w+", listing))
        assignments = (line for line in lines if line.partition(b" = ")[0].strip() in words)
        names = set(map(os.fsdecode, _NAME_IN_A_PATH.findall(b"\n".join([listing, *assignments]))))
        return {file for file in self.files if file.parent.name in names}

    def is_missed_in(self, error: str) -> bool:
        return any(name in error for name in self._missing_names)
