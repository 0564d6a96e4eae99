"""`pytest-pmu install`: install a project into the virtual environment that runs this command."""

import argparse
import os
import shlex
import subprocess
import sys
import sysconfig
from importlib.metadata import distributions
from pathlib import Path

from pytest_pmu.against.installers import AUTO, install_script, installing_into
from pytest_pmu.errors import PmuError
from pytest_pmu.redaction import redacted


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
    scripts = [install_script(folder, variables) if arguments.script == AUTO else arguments.script]
    # The project may pin an older pytest than the plugin can run with.
    for own in distributions(name="pytest-pmu", path=[sysconfig.get_path("purelib")]):
        needed = (each for each in own.requires or () if "extra ==" not in each)
        scripts[1:] = [shlex.join(["python", "-m", "pip", "install", "--quiet", *needed])]
    for script in scripts:
        print(redacted(f"$ {script}"), flush=True)
        shell = ["/bin/sh", "-ec", script]
        if status := subprocess.call(shell, cwd=folder, env=variables, stdin=subprocess.DEVNULL):
            raise PmuError(
                f"installing the project failed with status {status}. If it is installed in another way, "
                "give that command to --command, or to the action's input `install`."
            )
    return 0
