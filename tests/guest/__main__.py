"""Run the tests that need a PMU: directly where there is one, and otherwise on an emulated one.

python -m tests.guest [PYTEST ARGUMENTS]
python -m tests.guest [--user tester] [--paranoid N] --run DIR COMMAND...
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.guest import selection
from tests.guest.boot import QEMU, run_in_guest
from tests.guest.debian import GuestError
from tests.support.needs import ROOT, why_missing

_PYTEST = ("-m", "pytest", "-p", "tests.guest.selection", "-p", "no:cacheprovider")
_ONLY_NAMED_PLUGINS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
_NO_QEMU = f"the guest needs {QEMU} (Debian: qemu-system-arm)"


def _parse(words):
    parser = argparse.ArgumentParser(
        prog="python -m tests.guest",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--user", choices=["root", "tester"], default="root", help="default: %(default)s")
    parser.add_argument("--paranoid", type=int, default=2, help="perf_event_paranoid; default: %(default)s")
    parser.add_argument("--guest-timeout", type=int, default=3600, metavar="SECONDS")
    parser.add_argument(
        "--run", nargs=argparse.REMAINDER, help="run a command in the guest, with DIR as /mnt"
    )
    options, pytest_arguments = parser.parse_known_args(words)
    if options.run is not None and (
        pytest_arguments or len(options.run) < 2 or not Path(options.run[0]).is_dir()
    ):
        parser.error("--run takes a folder and then a command")
    return options, pytest_arguments


def _files_with_tests(wanted, arguments):
    listing = subprocess.run(
        [sys.executable, *_PYTEST, "-p", "pmu", *arguments, "--collect-only", "--verbosity=-1"],
        cwd=ROOT,
        env=os.environ | _ONLY_NAMED_PLUGINS | {selection.WANTED: wanted},
        capture_output=True,
        text=True,
    )
    if listing.returncode not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        raise GuestError(f"the tests could not be collected:\n{listing.stdout}{listing.stderr}")
    files = (line.partition("::")[0] for line in listing.stdout.splitlines() if "::" in line)
    return sorted({file for file in files if file.endswith(".py")})


def _environment(wanted, files):
    return {selection.WANTED: wanted, selection.FILES: json.dumps(files)}


def _run_tests(arguments, guest_options):
    statuses = []
    wanted = "pmu,guest"
    if why_missing("pmu") is None:
        wanted = "guest"
        if files := _files_with_tests("pmu", arguments):
            environment = os.environ | _environment("pmu", files)
            statuses.append(
                subprocess.call([sys.executable, *_PYTEST, *arguments], cwd=ROOT, env=environment)
            )
    if not shutil.which(QEMU):
        if os.environ.get("CI"):
            raise GuestError(f"CI must not skip the hardware tests, and {_NO_QEMU}.")
        print(f"Skipped {'some of ' if statuses else ''}the hardware tests: {_NO_QEMU}.")
        return max(statuses, default=0)
    if files := _files_with_tests(wanted, arguments):
        argv = ["python3", *_PYTEST, "-p", "pmu", *arguments]
        environment = _ONLY_NAMED_PLUGINS | _environment(wanted, files)
        statuses.append(run_in_guest(argv, environment=environment, **guest_options))
    if not statuses:
        raise GuestError("no hardware test was selected.")
    return max(statuses)


def main(words):
    options, pytest_arguments = _parse(words)
    guest_options = {"user": options.user, "paranoid": options.paranoid, "timeout": options.guest_timeout}
    try:
        if options.run is None:
            return _run_tests(pytest_arguments, guest_options)
        if not shutil.which(QEMU):
            raise GuestError(f"{_NO_QEMU}.")
        return run_in_guest(options.run[1:], shared=Path(options.run[0]), **guest_options)
    except GuestError as error:
        print(f"tests.guest: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
