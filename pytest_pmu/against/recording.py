"""Running pytest in the checkout, to record the baseline."""

import json
import os
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import cache_from_source
from pathlib import Path

from pytest_pmu.against import environment, import_log
from pytest_pmu.against.checkout import Checkout, differs
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.errors import PmuError
from pytest_pmu.model import Session
from pytest_pmu.sessions.reader import read_session

# The folder in which that pytest leaves its results, and their names.
FOLDER_VARIABLE = "PYTEST_PMU_AGAINST"
SESSION, PROGRESS, FINISHED = "baseline.pmu", "progress.jsonl", "finished"

_PLUGIN = "pytest_pmu.plugin.against.inner"
_BOOTSTRAP = (
    "import json, sys; sys.path[:] = json.loads(sys.argv.pop(1)); import pytest; sys.exit(pytest.main())"
)
_RAN = (0, 1, 5)  # pytest's exit statuses for passed, failed and no tests


@dataclass(frozen=True, slots=True)
class Recording:
    checkout: Checkout
    session: Session
    imports: import_log.Imports
    errors: dict[str, str]
    """Why each test or module gave no measurement."""
    used: dict[Path, Path]
    """The revision's files that any process read, each with the place of today's."""

    def changed(self) -> list[str]:
        changed = (todays for file, todays in self.used.items() if differs(file, todays))
        return [os.fspath(file).removeprefix(f"{self.checkout.today}/") for file in changed]


def record(invocation: Invocation, checkout: Checkout, show: Callable[[str], None]) -> Recording:
    scratch, relocation = checkout.scratch, checkout.relocation
    folder, logs = scratch.folder("run"), scratch.folder("run/imports")
    variables = checkout.variables() | {FOLDER_VARIABLE: str(folder), import_log.FOLDER_VARIABLE: str(logs)}
    if added := variables.get("PYTEST_ADDOPTS"):
        variables["PYTEST_ADDOPTS"] = shlex.join(_moved(w, invocation, checkout) for w in shlex.split(added))
    command = [
        relocation.path(environment.interpreter()),
        *invocation.interpreter_options,
        *("-c", _BOOTSTRAP, json.dumps(list(map(relocation.path, sys.path)))),
        *_arguments(invocation, checkout, folder),
    ]
    files = {file: todays for file, todays in checkout.files() if checkout.is_revisions(file)}
    for form in (form for file in files for form in _forms(file)):
        os.utime(form, ns=(0, form.stat().st_mtime_ns))  # an access time then shows a read, in any language
    errors = {}
    with (folder / PROGRESS).open("w+b") as stream:

        def poll() -> None:
            while (line := stream.readline()).endswith(b"\n"):
                test, error = json.loads(line)
                show("n" if error else ".")
                if error:
                    errors[test] = error.replace(f"{checkout.top}/", "")[:300]
            stream.seek(-len(line), os.SEEK_CUR)

        status, output = scratch.run(command, Path(relocation.path(invocation.directory)), variables, poll)
    if status not in _RAN or not (folder / FINISHED).exists():
        raise PmuError(
            f"pytest did not get through today's tests on that revision's code (status {status}). If a "
            "conftest.py imports something new, import it in the fixture that needs it. If the project is "
            f"compiled or generates code, give --pmu-build. It ended:\n{output}"
        )
    session = read_session(folder / SESSION) if (folder / SESSION).exists() else Session({})
    imports = import_log.read(logs)
    imported = {file for _, file in imports}
    read = (file for file in files if file in imported or any(f.stat().st_atime_ns for f in _forms(file)))
    return Recording(checkout, session, imports, errors, {file: files[file] for file in read})


def _forms(file: Path) -> list[Path]:
    """A file and its bytecode. A link is not the revision's, and tools read hidden files unasked."""
    forms = [file, Path(cache_from_source(file))] if file.suffix == ".py" else [file]
    return [form for form in forms if form.exists() and not (file.is_symlink() or file.name.startswith("."))]


def _arguments(invocation: Invocation, checkout: Checkout, folder: Path) -> list[str]:
    words = [_moved(word, invocation, checkout) for word in invocation.arguments]
    settings = ["pmu_report=", f"pmu_storage={folder / 'storage'}", f"cache_dir={folder / 'cache'}"]
    failures = checkout.scratch.folder("run/cache/v/cache") / "lastfailed"  # so that --lf selects alike
    failures.write_text(json.dumps(invocation.last_failed), encoding="utf-8")
    end = words.index("--") if "--" in words else len(words)
    words[end:end] = ["-p", _PLUGIN, *(f"--override-ini={setting}" for setting in settings)]
    return words


def _moved(word: str, invocation: Invocation, checkout: Checkout) -> str:
    """An argument, with the path that it is or ends in moved to the checkout."""
    option, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
    path, colons, name = value.partition("::")
    if not os.path.isabs(path):
        path = os.path.normpath(invocation.directory / path)
        stays_inside = all(Path(each).is_relative_to(checkout.today) for each in (invocation.directory, path))
        if stays_inside or not (os.sep in value or word in invocation.targets) or not os.path.exists(path):
            return word
    return f"{option}{equals}{checkout.relocation.path(path)}{colons}{name}"
