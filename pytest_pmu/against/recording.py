"""Running pytest on the other side, with its progress in view."""

import json
import os
import shlex
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_pmu.against import inner, mirror, witness
from pytest_pmu.against.checkout import Checkout
from pytest_pmu.errors import PmuError
from pytest_pmu.model import Session
from pytest_pmu.plugin.isolation.process import _interpreter_options
from pytest_pmu.report.text import printable
from pytest_pmu.sessions.reader import read_session

_BOOTSTRAP = (
    "import json, sys; sys.path[:] = json.loads(sys.argv.pop(1)); import pytest; sys.exit(pytest.main())"
)
_HEARTBEAT_SECONDS = 5
_RAN = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


class Progress:
    def __init__(self, config: pytest.Config) -> None:
        shown = config.pluginmanager.has_plugin("terminalreporter")
        self._writer = config.get_terminal_writer() if shown else None
        self._latest = time.monotonic()

    def begin(self, text: str) -> None:
        self.end()
        self.mark(f"pmu: {printable(text)} ")

    def mark(self, text: str) -> None:
        self._latest = time.monotonic()
        if self._writer:
            self._writer.write(text, flush=True)

    def heartbeat(self) -> None:
        if time.monotonic() - self._latest > _HEARTBEAT_SECONDS:
            self.mark(".")

    def end(self) -> None:
        if self._writer and self._writer.width_of_current_line:
            self.mark("\n")


@dataclass(frozen=True, slots=True)
class Recording:
    session: Session
    imports: witness.Imports
    troubles: dict[str, str]
    """Why each test or module gave no measurement."""


def record(config: pytest.Config, checkout: Checkout, progress: Progress) -> Recording:
    folder, relocation = checkout.scratch.folder("run"), checkout.relocation
    events = folder / inner.EVENTS
    events.touch()
    testimonies = checkout.scratch.folder("run/imports")
    environment = checkout.environment()
    environment |= {inner.FOLDER_VARIABLE: str(folder), witness.FOLDER_VARIABLE: str(testimonies)}
    if added := environment.get("PYTEST_ADDOPTS"):
        environment["PYTEST_ADDOPTS"] = shlex.join(
            _moved(word, config, checkout) for word in shlex.split(added)
        )
    here = Path(relocation.path(config.invocation_params.dir))
    here.mkdir(parents=True, exist_ok=True)
    command = [
        relocation.path(mirror.interpreter()),
        *_interpreter_options(),
        *("-c", _BOOTSTRAP, json.dumps(list(map(relocation.path, sys.path)))),
        *_arguments(config, checkout, folder),
    ]
    ended: list[tuple[str, str]] = []
    with events.open("rb") as stream:

        def poll() -> None:
            while (line := stream.readline()).endswith(b"\n"):
                ended.append(json.loads(line))
                progress.mark("n" if ended[-1][1] else ".")
            stream.seek(-len(line), os.SEEK_CUR)

        status, output = checkout.scratch.run(command, here, environment, poll)
    troubles = {test: _in_todays_words(why, checkout) for test, why in ended if why}
    saved = folder / inner.SESSION
    if status not in _RAN or (not saved.exists() and "Nothing was recorded" not in output):
        raise PmuError(
            f"pytest did not get through today's tests on that revision's code (status {status}). If a "
            "conftest.py imports something new, import it in the fixture that needs it. If the project is "
            f"compiled or generates code, give --pmu-build. It ended:\n{output}"
        )
    session = read_session(saved) if saved.exists() else Session({})
    return Recording(session, witness.testimony(testimonies), troubles)


def _in_todays_words(text: str, checkout: Checkout) -> str:
    return text.replace(f"{checkout.top}{os.sep}", "")[:300]


def _arguments(config: pytest.Config, checkout: Checkout, folder: Path) -> list[str]:
    words = [_moved(os.fspath(word), config, checkout) for word in config.invocation_params.args]
    settings = ["pmu_report=", f"pmu_storage={folder / 'storage'}"]
    if cache := getattr(config, "cache", None):
        settings.append(f"cache_dir={folder / 'cache'}")
        failures = folder / "cache" / "v" / "cache" / "lastfailed"  # so that --lf selects the same tests
        failures.parent.mkdir(parents=True)
        failures.write_text(json.dumps(cache.get("cache/lastfailed", {})), encoding="utf-8")
    end = words.index("--") if "--" in words else len(words)
    words[end:end] = ["-p", inner.__name__, *(f"--override-ini={setting}" for setting in settings)]
    return words


def _moved(word: str, config: pytest.Config, checkout: Checkout) -> str:
    """An argument that may be, or end in, a path."""
    option, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
    path, colons, name = value.partition("::")
    here = config.invocation_params.dir.resolve()
    if not os.path.isabs(path):
        place = Path(os.path.normpath(here / path))
        stays_inside = here.is_relative_to(checkout.today) and place.is_relative_to(checkout.today)
        if stays_inside or not (os.sep in path or word in config.args) or not os.path.exists(place):
            return word
        path = os.fspath(place)
    return f"{option}{equals}{checkout.relocation.path(path)}{colons}{name}"
