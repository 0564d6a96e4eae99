"""How the workers start in the checkout. One value serves both sides, so that they cannot differ in it."""

import json
import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from pytest_pmu.against import environment, import_log
from pytest_pmu.against.checkout import Checkout
from pytest_pmu.against.invocation import Invocation

FILE_NAME = "start.json"


@dataclass(frozen=True, slots=True)
class Start:
    interpreter: Sequence[str]
    """The executable and its options."""
    program: str
    """`sys.argv[0]`."""
    directory: str
    environment: Mapping[str, str]
    sys_path: Sequence[str]
    arguments: Sequence[str]
    root: str
    rootdir: str
    basetemp: str
    copies: Mapping[str, str]
    """The working tree and the Python environment, each with its copy."""

    def save(self, folder: Path) -> None:
        (folder / FILE_NAME).write_text(json.dumps(asdict(self)), encoding="ascii")

    @classmethod
    def load(cls, folder: Path) -> "Start":
        return cls(**json.loads((folder / FILE_NAME).read_bytes()))


def start_in(checkout: Checkout, invocation: Invocation) -> Start:
    moved, scratch = checkout.relocation.path, checkout.scratch
    variables = checkout.variables() | {
        "PWD": moved(invocation.directory),
        "TMPDIR": os.fspath(scratch.path / "tmp"),
        import_log.FOLDER_VARIABLE: os.fspath(scratch.path / "imports"),
    }
    if added := variables.get("PYTEST_ADDOPTS"):
        variables["PYTEST_ADDOPTS"] = shlex.join(_moved(w, invocation, checkout) for w in shlex.split(added))
    words = [_moved(word, invocation, checkout) for word in invocation.arguments]
    python, sys_path = moved(environment.interpreter()), [moved(entry) for entry in sys.path]
    if installation := checkout.installation:
        python = os.fspath(installation.python)
        own = [entry for entry in installation.import_path(variables) if moved(entry) not in sys_path]
        sites = {*map(moved, environment.site_folders())}
        first = next((n for n, entry in enumerate(sys_path) if entry in sites), len(sys_path))
        sys_path[first:first] = own
    copies = {**checkout.copier.folders, **checkout.copies}
    return Start(
        interpreter=[python, *invocation.interpreter_options],
        program=moved(os.path.abspath(sys.argv[0])) if sys.argv and os.sep in sys.argv[0] else "pytest",
        directory=moved(invocation.directory),
        environment=variables,
        sys_path=sys_path,
        arguments=with_options(words, f"--override-ini=cache_dir={scratch.path / 'cache'}"),
        root=moved(invocation.root),
        rootdir=moved(invocation.rootdir),
        basetemp=os.fspath(scratch.path / "basetemp"),
        copies={os.fspath(original): os.fspath(copy) for original, copy in copies.items()},
    )


def empty_folders(checkout: Checkout, invocation: Invocation) -> None:
    """Leave nothing of the previous pytest run in the folders that a `Start` names."""
    for name in ("tmp", "imports", "cache", "basetemp"):
        checkout.scratch.empty_folder(name)
    failures = checkout.scratch.folder("cache/v/cache") / "lastfailed"  # so that --lf selects alike
    failures.write_text(json.dumps(invocation.last_failed), encoding="utf-8")


def with_options(arguments: Sequence[str], *options: str) -> list[str]:
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [*arguments[:end], *options, *arguments[end:]]


def _moved(word: str, invocation: Invocation, checkout: Checkout) -> str:
    """An argument, with the path that it is or ends in moved to the checkout."""
    option, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
    path, colons, name = value.partition("::")
    if not os.path.isabs(path):
        path = os.path.normpath(invocation.directory / path)
        stays_inside = all(Path(each).is_relative_to(checkout.today) for each in (invocation.directory, path))
        if stays_inside or not (os.sep in value or word in invocation.targets) or not os.path.exists(path):
            return checkout.relocation.text(word)
    return f"{option}{equals}{checkout.relocation.path(path)}{colons}{name}"
