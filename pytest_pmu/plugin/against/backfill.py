"""The pytest process of `pytest-pmu backfill`. It collects today's tests, and runs none itself.

Its arguments are COMMIT:TAG for each revision, then -- and pytest's. PYTEST_DONT_REWRITE
"""

import os
import sys
from collections.abc import Generator, Mapping
from dataclasses import replace

import pytest

from pytest_pmu.against.backfill import Backfill
from pytest_pmu.errors import PmuError
from pytest_pmu.measure.planned import PlannedTest
from pytest_pmu.plugin import WORKER_PLUGIN, private
from pytest_pmu.plugin.against.invocation import invocation_of
from pytest_pmu.plugin.against.revision import errors_of
from pytest_pmu.plugin.executors import Workers
from pytest_pmu.plugin.header import header_of
from pytest_pmu.plugin.options import read_settings
from pytest_pmu.plugin.planning import plan_tests
from pytest_pmu.redaction import redacted
from pytest_pmu.report.text import printable
from pytest_pmu.room import explained

_NO_ANSWER = 2  # the command's exit status


class _Recorder:
    def __init__(self, revisions: Mapping[str, str | None]) -> None:
        self.__name__ = WORKER_PLUGIN  # so that the plugin measures nothing by itself
        self._revisions = revisions
        self._line_is_open = False
        self._errors: list[str] = []
        self.recorded = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        vars(config.option).update(numprocesses=None, dist="no", tx=[], xmlpath=None, no_cov=True)
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = session.config
        private.silence_terminal(config)
        try:
            settings = read_settings(config)
            if settings.steady or settings.disabled or not settings.runs_tests:
                raise PmuError(
                    "backfill records each revision by itself. Leave out --pmu-record, --pmu-compare, "
                    "--pmu-against, --pmu-disable and --collect-only."
                )
            self._settings = replace(settings, record=True, against="")
            workers = Workers(config, self._settings)
            invocation = invocation_of(config, settings, workers.start)
            self._backfill = Backfill(invocation, settings.storage, workers.pool, self._show)
        except (PmuError, OSError) as error:
            raise pytest.UsageError(redacted(str(error))) from None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors.append(f"today's {report.nodeid} cannot be collected:\n{report.longreprtext}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        planned = plan_tests(session.items, self._settings, self._settings.catalog(), {})
        self._errors += (
            f"{item.nodeid}: {each}" for item, each in planned.items() if isinstance(each, PmuError)
        )
        if self._errors:
            raise pytest.UsageError(redacted(self._errors[0]))
        tests = [each for each in planned.values() if isinstance(each, PlannedTest)]
        ends: dict[str, list[str]] = {"recorded": [], "recorded earlier": [], "could not run": []}
        for number, (commit, tag) in enumerate(self._revisions.items(), 1):
            self._say(f"[{number}/{len(self._revisions)}] {tag or commit[:7]}")
            ends[self._record(session.config, tests, commit, tag)].append(tag or commit[:7])
        counts = ", ".join(f"{len(names):,} {end}" for end, names in ends.items() if names)
        failed = ends["could not run"]
        self._say(f"{counts}: {' '.join(failed)}" if failed else counts)
        if len(failed) < len(self._revisions):
            self.recorded = True
            folder = os.path.relpath(self._settings.storage)
            self._say(f"The sessions are in {folder}; `pytest-pmu history` shows them.")
        return True

    def _record(self, config: pytest.Config, tests: list[PlannedTest], commit: str, tag: str | None) -> str:
        if self._backfill.has(commit):
            self._say("recorded earlier")
            return "recorded earlier"
        try:
            revision = self._backfill.record(tests, header_of(config, self._settings, commit), commit, tag)
        except (PmuError, OSError) as error:
            self._say(f"could not run: {redacted(explained(error))}")
            return "could not run"
        for line in errors_of(revision, verbose=config.option.verbose > 0):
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
    status = pytest.main(sys.argv[1:], [recorder])
    if status == pytest.ExitCode.INTERRUPTED:
        print("\nInterrupted. The same command goes on from here.", file=sys.stderr)
    return 0 if recorder.recorded else _NO_ANSWER


if __name__ == "__main__":
    sys.exit(_main())
