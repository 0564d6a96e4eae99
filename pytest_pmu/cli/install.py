"""`pytest-pmu install`: install a project into the virtual environment that runs this command."""

import argparse
import os
import re
import shlex
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from importlib.metadata import distributions
from pathlib import Path

from pytest_pmu.against.installers import AUTO, install_script, installing_into
from pytest_pmu.errors import PmuError
from pytest_pmu.redaction import redacted

OLDEST_PYTEST = (8, 4)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), help="default: the working folder")
    parser.add_argument(
        "--command", dest="script", default=AUTO, help="a shell command to run; `auto` follows the lock file"
    )


def run(arguments: argparse.Namespace) -> int:
    if sys.prefix == sys.base_prefix:
        raise PmuError(
            f"{sys.executable} is not in a virtual environment, and the project's tool would make one of "
            "its own. Make one with `python -m venv`, and install pytest-pmu there."
        )
    folder, variables = arguments.folder.resolve(strict=True), installing_into(Path(sys.prefix), os.environ)
    _run(
        install_script(folder, variables) if arguments.script == AUTO else arguments.script, folder, variables
    )
    if needed := list(_needed_by_the_plugin()):
        _run(shlex.join(["python", "-m", "pip", "install", "--quiet", *needed]), folder, variables)
    return 0


def _needed_by_the_plugin() -> Iterator[str]:
    """The project may pin older packages than the plugin can run with."""
    for each in distributions(path=[sysconfig.get_path("purelib")]):
        if each.name == "pytest-pmu":
            yield from (wanted for wanted in each.requires or () if "extra ==" not in wanted)
        elif each.name == "pytest" and tuple(map(int, re.findall(r"\d+", each.version))) < OLDEST_PYTEST:
            yield "pytest=={}.{}.*".format(
                *OLDEST_PYTEST
            )  # its tests are likelier to pass than on the newest


def _run(script: str, folder: Path, variables: Mapping[str, str]) -> None:
    print(redacted(f"$ {script}"), flush=True)
    shell = ["/bin/sh", "-ec", script]
    if status := subprocess.call(shell, cwd=folder, env=variables, stdin=subprocess.DEVNULL):
        raise PmuError(
            f"installing the project failed with status {status}. If it is installed in another way, "
            "give that command to --command, or to the action's input `install`."
        )
