"""One run of pytest in the checkout, which records figures for the baseline."""

import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from pytest_pmu.against import import_log
from pytest_pmu.against.checkout import Checkout
from pytest_pmu.against.copying import remove_bytecode
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.against.start import Start, empty_folders, with_options
from pytest_pmu.model import Session
from pytest_pmu.redaction import secrets_now
from pytest_pmu.sessions.reader import read_session
from pytest_pmu.tracebacks import exception_in

# The folder through which that pytest gets its selection and gives its results, and the files in it.
FOLDER_VARIABLE = "PYTEST_PMU_AGAINST"
SELECTION, COLLECTED, PROGRESS = "selection.json", "collected.jsonl", "progress.jsonl"
SESSION, FINISHED = "baseline.pmu", "finished"

_PLUGIN = "pytest_pmu.plugin.against.inner"
_BOOTSTRAP = (
    "import json, sys; sys.path[:] = json.loads(sys.argv.pop(1)); import pytest; sys.exit(pytest.main())"
)
_RAN = (0, 1, 5)  # pytest's exit statuses for passed, failed and no tests
_LONGEST_ERROR = 300


@dataclass(frozen=True, slots=True)
class Recording:
    session: Session
    imports: import_log.Imports
    collected: Mapping[str, Collection[str]]
    """The ids of the measured tests in each file that could be collected."""
    errors: Mapping[str, str]
    """Why a test, a file or a folder gave no measurement. The project's own folder is "."."""
    breakdown: str | None = None
    """The end of pytest's output, if it did not get through."""
    raised: Mapping[str, str] = field(default_factory=dict)
    """For those of `errors` that are exceptions: the type and place."""


@dataclass(frozen=True, slots=True)
class Selection:
    """Narrows the tests that the user's arguments select."""

    skip: Sequence[str] = ()
    only_if_unchanged: Mapping[str, str] = field(default_factory=dict)
    """The files that hold the revision's own tests, each with today's."""
    collect_only: bool = False


def record(
    invocation: Invocation,
    checkout: Checkout,
    start: Start,
    selection: Selection,
    show: Callable[[str], None],
) -> Recording:
    scratch = checkout.scratch
    folder = scratch.empty_folder("run")
    empty_folders(checkout, invocation)
    (folder / SELECTION).write_text(json.dumps(asdict(selection)), encoding="ascii")
    settings = ("--override-ini=pmu_report=", f"--override-ini=pmu_storage={folder / 'storage'}")
    command = [*start.interpreter, "-c", _BOOTSTRAP, json.dumps(start.sys_path)]
    command += with_options(start.arguments, "-p", _PLUGIN, *settings)
    variables = {**start.environment, FOLDER_VARIABLE: os.fspath(folder)}
    errors, raised = {}, {}

    def todays_id(test: str) -> str:
        for original, copy in start.copies.items():  # a parameter may be a path
            test = test.replace(copy, original)
        return test

    with (folder / PROGRESS).open("w+b") as stream:

        def poll() -> None:
            while (line := stream.readline()).endswith(b"\n"):
                test, error, exception = json.loads(line)
                show("n" if error else ".")
                if error:
                    errors[todays_id(test)] = _shortened(error, checkout)
                    raised[todays_id(test)] = exception
            stream.seek(-len(line), os.SEEK_CUR)

        status, output = scratch.run(command, Path(start.directory), variables, poll, interval=0.1, grace=30)
    collected: dict[str, list[str]] = {}
    if (folder / COLLECTED).exists():
        for line in (folder / COLLECTED).read_bytes().splitlines():
            collected |= {file: [*map(todays_id, tests)] for file, tests in json.loads(line).items()}
        # The next workers must find the bytecode that these found, and no more.
        remove_bytecode(scratch.path, newer_than=(folder / COLLECTED).stat().st_mtime_ns)
    if status not in _RAN or not (folder / FINISHED).exists():
        output = secrets_now().hide_in_quote(output)
        lines = output.splitlines() or [f"status {status}"]
        cause = next((line[1:].strip() for line in lines if line.startswith("E ")), lines[-1])
        output = f"(status {status}):\n{output.replace(os.fspath(checkout.top), os.fspath(checkout.today))}"
        errors, raised = {".": _shortened(cause, checkout)}, {".": exception_in(output)}
        return Recording(Session({}), set(), {}, errors, output, raised)
    session = read_session(folder / SESSION) if (folder / SESSION).exists() else Session({})
    session = replace(
        session, measurements=tuple(replace(m, test=todays_id(m.test)) for m in session.measurements)
    )
    imports = import_log.read(scratch.path / "imports", checkout.copier.original)
    return Recording(session, imports, collected, errors, raised=raised)


def _shortened(error: str, checkout: Checkout) -> str:
    return error.replace(f"{checkout.top}/", "")[:_LONGEST_ERROR]
