"""A statement in a fresh interpreter, as a region.

A first run, which is not counted, compiles every module into a private folder. Bytecodes are then counted
inside the interpreter. Any other event is counted from outside, less a run that leaves the statement out.
"""

import atexit
import marshal
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pytest_pmu.errors import PmuError, SpecError
from pytest_pmu.events.event import not_counted
from pytest_pmu.measure.imports import child
from pytest_pmu.measure.imports.profile import Imported, by_module
from pytest_pmu.measure.regions import Regions
from pytest_pmu.model import Reading, Tally
from pytest_pmu.unpatched import open, os, shutil, subprocess, sys, tempfile

_COVERAGE_VARIABLES = ("COV_CORE_", "COVERAGE_PROCESS_")
_LINES_OF_ERROR = 20
# The start is not quite the same twice, and beside a small import that shows. This is a share of it.
_NOISE_OF_THE_START = 5e-5
_ONLY_BYTECODES = "in another interpreter, the python back end counts only bytecodes and python-calls."


class Statement(NamedTuple):
    source: str
    setup: str = ""
    """Code that runs before it, and is not counted."""
    module: str = ""
    """What it imports, if that is all that it does."""
    variables: Mapping[str, str] = {}
    """Added to its environment."""


def import_of(module: object) -> Statement:
    if not isinstance(module, str) or not all(module.split(".")):
        raise SpecError(f"give pmu.imports a module's full name, such as 'json.tool', not {module!r:.60}.")
    return Statement(f"__import__({module!r})", module=module)


def measure_statement(regions: Regions, name: str, statement: Statement) -> None:
    __tracebackhide__ = True

    def run(region: str, _argv: object, options: Mapping[str, Any], *, count: bool) -> tuple[None, object]:
        __tracebackhide__ = True
        regions.meters.pin()
        # A warm-up has nothing to do, since each counted run follows one that fills the caches.
        return None, _Runs(regions, region, statement, options.get("env")).tally() if count else None

    regions.command(name, (), {}, run)


class _Runs:
    """The processes that one count takes."""

    def __init__(
        self, regions: Regions, region: str, statement: Statement, environment: Mapping[str, str] | None
    ) -> None:
        self._regions, self._region, self._statement = regions, region, statement
        given = {**(environment or os.environ), "PYTHONHASHSEED": "0", **statement.variables}
        self._environment = {k: v for k, v in given.items() if not k.startswith(_COVERAGE_VARIABLES)}
        switches = {"-O": sys.flags.optimize, "-s": sys.flags.no_user_site}
        options = [switch for switch, times in switches.items() for _ in range(times)]
        self._argv = [sys.executable, "-P", *options, child.__file__]
        folder = _private_folder(regions.context.folder)
        self._request: dict[str, Any] = {
            "statement": statement.source,
            "setup": statement.setup,
            "module": statement.module,
            "cache": os.path.join(folder, "bytecode"),
            "answer": os.path.join(folder, "answer"),
            "path": [str(entry) for entry in sys.path],
            "folders": [],
        }

    def tally(self) -> Tally:
        __tracebackhide__ = True
        job = self._regions.job
        # Each entry of sys.path adds to the cost, and pytest adds one for each folder that it collects.
        self._request.update(self._ask("first"))
        if job.sample:
            return self._count("whole")
        if not job.groups or job.profiling == "instead of counts":
            return Tally(())
        inside = [event for group in job.groups for event in group.events if event.source == "interpreter"]
        if inside:
            tally = Tally(not_counted("python", job.groups, _ONLY_BYTECODES), started_processes=True)
        else:
            tally = _less(self._count("whole"), self._count("empty"))
        if not inside and job.profiling == "none":
            return tally
        try:
            calls, answers = self._ask("trace")
        except PmuError:
            if inside:
                raise
            return tally  # only the costs by module are lost
        imports = [Imported(*each) for each in answers]
        if job.profiling != "none":
            package = self._statement.module.partition(".")[0]
            tally = tally._replace(profile=by_module(imports, package, self._regions.context.root))
        if not inside:
            return tally
        bytecodes = sum(sum(each.lines.values()) for each in imports)
        readings = {reading.name: reading for reading in tally.readings}
        for event in inside:
            value = bytecodes if event.generic == "bytecodes" else calls
            readings[event.name] = Reading(event.name, value, kind="exact", backend="python", raw=value)
        return tally._replace(readings=tuple(readings.values()), work=bytecodes)

    def _ask(self, mode: str) -> Any:
        __tracebackhide__ = True
        self._check(subprocess.run(self._argv, **self._options(mode, {})))
        with open(self._request["answer"], "rb") as file:
            return marshal.loads(file.read())

    def _count(self, mode: str) -> Tally:
        __tracebackhide__ = True
        launcher = self._regions.context.launcher  # it is the same interpreter, so it takes the same malloc
        options = self._options(mode, launcher.environment() if launcher else {})
        completed, tally = self._regions.meters.run_command(self._region, self._argv, options, count=True)
        self._check(completed)
        return tally or Tally(())

    def _options(self, mode: str, variables: Mapping[str, str]) -> dict[str, Any]:
        request = marshal.dumps({**self._request, "mode": mode})
        return {"input": request, "env": {**self._environment, **variables}, "capture_output": True}

    def _check(self, completed: "subprocess.CompletedProcess[bytes]") -> None:
        __tracebackhide__ = True
        module, status = self._statement.module, completed.returncode
        if status == child.ALREADY_IMPORTED:
            raise PmuError(
                f"{module} is imported as the interpreter starts, by Python itself, a .pth file or "
                "sitecustomize, so importing it costs nothing. To count the start too, use "
                f"pmu.command([sys.executable, '-c', 'import {module}'])."
            )
        if status != child.FINISHED:
            said = completed.stderr.decode(errors="replace").splitlines()[-_LINES_OF_ERROR:]
            cause = f"it ended with status {status}" + (f": {said[-1]}" if said else "")
            error = PmuError(
                f"{f'importing {module}' if module else 'the code'} failed in a fresh interpreter, which has "
                f"this test's sys.path and environment and none of its patches; {cause}"
            )
            error.add_note("\n".join(said))
            raise error


def _less(whole: Tally, start: Tally) -> Tally:
    """Without the profiles, which are by native function and include the start."""
    readings = []
    for total, part in zip(whole.readings, start.readings, strict=True):
        if total.value is None or part.value is None:
            readings.append(total if total.value is None else part)
        else:
            least = int(_NOISE_OF_THE_START * part.value) if total.name.startswith("instructions") else 0
            noise = max((total.noise or 0) - (part.noise or 0), least) or None
            readings.append(total._replace(value=max(total.value - part.value, 0), noise=noise))
    work = whole.work - start.work if whole.work and start.work else None
    return Tally(tuple(readings), whole.notes, work=work, started_processes=True)


@cache
def _private_folder(inside: Path | None) -> str:
    """One for each process, so that no cache from before it started is read."""
    folder = tempfile.mkdtemp(prefix="pytest-pmu-imports-", dir=inside and os.fspath(inside))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
