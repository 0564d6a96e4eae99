"""A revision's results, kept for later runs. Each entry is one gzip file, whose checksum shows any damage.

A cached figure can only confirm that a test is unchanged, so the key need not hold all that may move one.
"""

import gzip
import json
import os
import re
import shlex
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from pytest_pmu.against import environment
from pytest_pmu.against.digests import digest_of, file_digest
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.against.pin_files import is_pin_file
from pytest_pmu.against.repository import Repository
from pytest_pmu.against.revision import Facts
from pytest_pmu.against.todays_tests import TodaysTests
from pytest_pmu.files import replacing
from pytest_pmu.gate.compare import by_test
from pytest_pmu.measure.planned import Figures
from pytest_pmu.sessions.codec import measurement_from_json, measurement_to_json
from pytest_pmu.sessions.storage import make_folder
from pytest_pmu.version import __version__

FOLDER = "cache"
MOST_ENTRIES, MOST_BYTES = 20, 50 * 1024 * 1024
LONGEST_USE = 7 * 24 * 3600  # seconds
# These name a CI job or a terminal, and so differ each time.
_PER_RUN_VARIABLES = re.compile(
    r"(GITHUB|RUNNER|ACTIONS|CI|GITLAB|BUILDKITE|CIRCLE|SSH|TMUX|XDG_SESSION|VSCODE|ITERM|KITTY)_.*"
    r"|_|OLDPWD|SHLVL|HOSTNAME|TMUX|STY|WINDOWID|TERM_SESSION_ID|GPG_TTY|GH_TOKEN|PMU_ACCEPT"
    r"|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|PYTEST_ADDOPTS"
)
# These say how the baseline is named, and how results are judged or shown.
_OPTIONS_OF_NO_EFFECT = (
    *("--pmu-against", "--pmu-accept", "--pmu-report", "--junitxml", "--junit-xml", "--color", "--tb"),
)
_SWITCHES_OF_NO_EFFECT = re.compile(r"-[vq]+|--verbose|--quiet|--pmu-(record|select)=.*")


def cache_key(invocation: Invocation, commit: str) -> str:
    start, repository, tests = invocation.start, Repository(invocation.root), TodaysTests(invocation)
    top, files = repository.top, repository.files()
    settings = sorted({*tests.configuration(top), *filter(is_pin_file, files)})
    arguments = [*shlex.split(start.environment.get("PYTEST_ADDOPTS", "")), *start.arguments]
    return digest_of(
        commit,
        tests.digest(top, files),
        [(file, file_digest(top / file)) for file in settings],
        (_effective(arguments), start.directory, invocation.command),
        sorted(each for each in start.environment.items() if not _PER_RUN_VARIABLES.fullmatch(each[0])),
        (sys.version, start.interpreter, __version__),
        # The project's own version may change with each commit.
        sorted(
            each.name
            for site in environment.site_folders()
            for each in site.glob("*-info")
            if not (each / "direct_url.json").exists()
        ),
    )


def _effective(arguments: Sequence[str]) -> list[str]:
    kept, words = [], iter(arguments)
    for word in words:
        if word in _OPTIONS_OF_NO_EFFECT:
            next(words, None)
        elif not (word.partition("=")[0] in _OPTIONS_OF_NO_EFFECT or _SWITCHES_OF_NO_EFFECT.fullmatch(word)):
            kept.append(word)
    return kept


class Cache:
    """The place of one key's entry."""

    def __init__(self, folder: Path, commit: str, key: str) -> None:
        self._folder, self._path = folder, folder / f"{commit[:12]}-{key[:24]}.json.gz"

    def load(self) -> tuple[Figures, Facts] | None:
        """None if there is no entry, or it is damaged or too old."""
        with suppress(Exception):  # gzip, zlib and json each have errors of their own
            stored = json.loads(gzip.decompress(self._path.read_bytes()))
            if 0 <= time.time() - stored["time"] <= LONGEST_USE:
                entry = by_test(map(measurement_from_json, stored["measurements"])), Facts(**stored["facts"])
                with suppress(OSError):
                    os.utime(self._path)  # the entry that was used longest ago is the first to go
                return entry
        return None

    def store(self, figures: Figures, facts: Facts) -> None:
        """Raises PmuError or OSError."""
        measurements = [measurement_to_json(each) for test in figures.values() for each in test]
        stored = {"time": time.time(), "measurements": measurements, "facts": asdict(facts)}
        make_folder(self._folder.parent)
        make_folder(self._folder)
        with replacing(self._path) as file:
            file.write(gzip.compress(json.dumps(stored).encode(), compresslevel=3))
        self._trim()

    def _trim(self) -> None:
        total = 0
        for number, (_, size, file) in enumerate(sorted(self._entries(), reverse=True)):
            total += size
            if number >= MOST_ENTRIES or total > MOST_BYTES:
                file.unlink(missing_ok=True)

    def _entries(self) -> Iterator[tuple[int, int, Path]]:
        """With the drafts that killed runs have left."""
        for file in (*self._folder.glob("*-*.json.gz"), *self._folder.glob(".*.json.gz.*.tmp")):
            with suppress(FileNotFoundError):  # another run is trimming too
                status = file.stat()
                yield status.st_mtime_ns, status.st_size, file
