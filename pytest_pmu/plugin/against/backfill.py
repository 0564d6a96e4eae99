"""The pytest process of `pytest-pmu backfill`. It reads the user's settings, and runs no test itself.

Its arguments are COMMIT:TAG for each revision, then -- and pytest's. PYTEST_DONT_REWRITE
"""

import os
import sys
from collections.abc import Mapping

import pytest

from pytest_pmu.against.backfill import Backfill
from pytest_pmu.against.environment import path_without_shims
from pytest_pmu.errors import PmuError
from pytest_pmu.plugin.against.invocation import invocation_of
from pytest_pmu.plugin.against.revision import errors_of
from pytest_pmu.plugin.options import read_settings
from pytest_pmu.redaction import redacted, secrets_now
from pytest_pmu.report.text import printable
from pytest_pmu.room import explained

_NO_ANSWER = 2  # the command's exit status


class _Recorder:
    def __init__(self, revisions: Mapping[str, str | None]) -> None:
        self._revisions = revisions
        self._line_is_open = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> int:
        if path := path_without_shims():
            os.environ["PATH"] = path
        try:
            settings = read_settings(config)
            if settings.steady or settings.disabled or not settings.runs_tests:
                raise PmuError(
                    "backfill records each revision by itself. Leave out --pmu-record, --pmu-compare, "
                    "--pmu-against, --pmu-disable and --collect-only."
                )
            invocation = invocation_of(config, settings)
            secrets_now().learn(
                ("", command) for command in (invocation.install, invocation.build) if command
            )
            backfill = Backfill(invocation, settings.storage)
        except (PmuError, OSError) as error:
            raise pytest.UsageError(redacted(str(error))) from None
        ends: dict[str, list[str]] = {"recorded": [], "recorded earlier": [], "could not run": []}
        for number, (commit, tag) in enumerate(self._revisions.items(), 1):
            self._say(f"[{number}/{len(self._revisions)}] {tag or commit[:7]}")
            ends[self._record(backfill, commit, tag, verbose=config.option.verbose > 0)].append(
                tag or commit[:7]
            )
        counts = ", ".join(f"{len(names):,} {end}" for end, names in ends.items() if names)
        failed = ends["could not run"]
        self._say(f"{counts}: {' '.join(failed)}" if failed else counts)
        if len(failed) == len(self._revisions):
            return pytest.ExitCode.TESTS_FAILED
        self._say(
            f"The sessions are in {os.path.relpath(settings.storage)}; `pytest-pmu history` shows them."
        )
        return pytest.ExitCode.OK

    def _record(self, backfill: Backfill, commit: str, tag: str | None, *, verbose: bool) -> str:
        if backfill.has(commit):
            self._say("recorded earlier")
            return "recorded earlier"
        try:
            revision = backfill.record(commit, tag, self._show)
        except (PmuError, OSError) as error:
            self._say(f"could not run: {explained(error)}")
            return "could not run"
        for line in (*(note.text for note in revision.notes), *errors_of(revision, verbose=verbose)):
            self._say(line)
        return "recorded"

    def _show(self, text: str) -> None:
        line_break = "\n" if text.startswith("\n") and self._line_is_open else ""
        print(line_break + printable(text.removeprefix("\n")), end="", flush=True)
        self._line_is_open = True

    def _say(self, text: str) -> None:
        print("\n" * self._line_is_open + "\n".join(map(printable, text.split("\n"))), flush=True)
        self._line_is_open = False


def _main() -> int:
    end = sys.argv.index("--")
    pairs = (word.split(":") for word in sys.argv[1:end])
    recorder = _Recorder({commit: tag or None for commit, tag in pairs})
    del sys.argv[1 : end + 1]
    try:
        return _NO_ANSWER if pytest.main(sys.argv[1:], [recorder]) else 0
    except KeyboardInterrupt:
        print("\nInterrupted. The same command goes on from here.", file=sys.stderr)
        return _NO_ANSWER


if __name__ == "__main__":
    sys.exit(_main())
