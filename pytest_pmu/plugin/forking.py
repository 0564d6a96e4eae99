"""Running a job in a forked process, for a test that asks pytest-forked for one.

That plugin would fork around pytest's reported run, which only replays what a job found. So it is passed
over, and each job is forked instead, from whichever process measures.
"""

import pickle
from collections.abc import Callable
from typing import IO

import pytest

from pytest_pmu.backends.protocol import Launcher, ProcessContext
from pytest_pmu.errors import PmuError
from pytest_pmu.measure.job import PassResult, RunStopped
from pytest_pmu.plugin import private
from pytest_pmu.unpatched import tempfile
from pytest_pmu.workers import deaths, pinning

_SECONDS_TO_TIDY_UP = 3


class ForkLost(PmuError):
    """The forked process died. The one that forked it can go on."""


def is_forked(item: pytest.Item) -> bool:
    everything = item.config.getoption("forked", None)  # None without the plugin
    return everything is not None and bool(everything or item.get_closest_marker("forked"))


def run_forked(item: pytest.Item, run: Callable[[], PassResult], context: ProcessContext) -> PassResult:
    """Raises ForkLost."""
    import multiprocessing  # as pytest-forked does, so that the test finds the same process

    with tempfile.TemporaryFile() as file:
        child = multiprocessing.get_context("fork").Process(target=_in_child, args=(item, run, file))
        child.start()
        try:
            child.join()
        finally:  # Ctrl-C has reached it too
            child.join(_SECONDS_TO_TIDY_UP)
            child.kill()
        file.seek(0)
        sent = file.read()
    if child.exitcode or not sent:
        raise _lost(item.config, child.pid or 0, child.exitcode or 0, context)
    answer: PassResult | BaseException = pickle.loads(sent)
    if isinstance(answer, RunStopped):
        pytest.exit(*answer.args)
    if isinstance(answer, BaseException):
        raise answer
    return answer._replace(reports=answer.reports.from_plain(item))


def _in_child(item: pytest.Item, run: Callable[[], PassResult], file: IO[bytes]) -> None:
    pinning.die_with_parent()
    private.disown_fixtures(item.session)
    answer: PassResult | BaseException
    try:
        answer = _with_teardown(item, run())
    except pytest.exit.Exception as stop:
        answer = RunStopped(stop.msg, stop.returncode)
    except KeyboardInterrupt:
        private.tear_down_quietly(item.session, None)
        answer = KeyboardInterrupt()
    pickle.dump(answer, file)
    file.flush()


def _with_teardown(item: pytest.Item, result: PassResult) -> PassResult:
    """The wider fixtures end with the process, so their teardown is this test's. The reports become plain."""
    phases = list(result.reports.phases)
    call, sections = private.tear_down_quietly(item.session, None)
    if phases and call.excinfo and not phases[-1].failed:
        phases[-1] = pytest.TestReport.from_item_and_call(item, call)
    if phases:
        phases[-1].sections += sections
    return result._replace(reports=result.reports._replace(phases=tuple(phases)).to_plain(item.config, ()))


def _lost(config: pytest.Config, pid: int, status: int, context: ProcessContext) -> ForkLost:
    with private.captured_output(config) as streams:
        pass  # it wrote to the files of this process's capture
    launcher = context.launcher or Launcher()
    said = deaths.explanation(launcher, context.folder, pid, status, "".join(streams.values()))
    cause = deaths.cause_of_death(status)
    return ForkLost(f"The test's forked process{launcher.label} {cause}\n{said}".rstrip())
