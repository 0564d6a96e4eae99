"""`pytest-pmu ci`: gate a CI job's change against its base, and publish the result."""

import argparse
import json
import os
import re
import secrets
import shlex
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pytest_pmu.against.repository import Repository
from pytest_pmu.ci.acceptances import accepting_lines
from pytest_pmu.ci.annotations import annotations, code_quality_report, github_commands, workflow_command
from pytest_pmu.ci.api import ApiError
from pytest_pmu.ci.base import fetch_history, fetched, find_base
from pytest_pmu.ci.comment import keep_comment
from pytest_pmu.ci.job import CiJob, find_job
from pytest_pmu.ci.submodules import fetch_submodules
from pytest_pmu.cli import NO_ANSWER
from pytest_pmu.errors import PmuError
from pytest_pmu.git import GitFailed
from pytest_pmu.programs import running
from pytest_pmu.redaction import Secrets, redacted, secrets_now
from pytest_pmu.report.markdown import code
from pytest_pmu.report.text import printable
from pytest_pmu.tracebacks import without_exception_text

TOKEN_VARIABLE = "PMU_TOKEN"
_REPORTS = ("pmu.json", "pmu.md", "pmu.html")
_PYTEST = (sys.executable, "-m", "pytest")
_CODE_QUALITY = "code-quality.json"
_LINES_QUOTED, _LONGEST_LINE = 20, 500
_NO_TESTS_COLLECTED = 5  # pytest's exit status
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        f"The comment is written with the token in ${TOKEN_VARIABLE}, which the tests are not given."
    )
    parser.add_argument(
        "pytest_args",
        nargs="*",
        metavar="PYTEST-ARGS",
        help="after --; default: the marked tests, or all if none is",
    )
    parser.add_argument(
        "--args", default="", metavar="TEXT", help="the same as one text, quoted as in a shell"
    )
    parser.add_argument("--against", metavar="REF", help="default: the base of the pull request or the push")
    parser.add_argument(
        "--reports", type=Path, default=Path("pmu-report"), metavar="FOLDER", help="default: pmu-report"
    )
    parser.add_argument(
        "--comment",
        choices=("always", "changes", "never"),
        default="always",
        help="when to start a comment; `changes` waits for a run that is red or in which a figure moved",
    )
    parser.add_argument("--name", default="", help="gives this job a comment of its own, as in a matrix")
    parser.add_argument(
        "--install", metavar="CMD", help="pytest's --pmu-install; `auto` follows the lock file"
    )


def run(arguments: argparse.Namespace) -> int:
    job, folder = find_job(os.environ), arguments.reports
    folder.mkdir(parents=True, exist_ok=True)
    for name in (*_REPORTS, _CODE_QUALITY):  # an earlier run's must not pass for this one's
        (folder / name).unlink(missing_ok=True)
    given = (arguments.args, arguments.install or "", shlex.join(arguments.pytest_args))
    secrets_now().learn(("", command) for command in given)
    warnings: list[str] = []
    with _commands_stopped(job):
        try:
            options = _gate_options(arguments, job, warnings.append)
            selection = _pytest_arguments(arguments)
            status, output = _run_pytest([*_PYTEST, *options, *selection])
        except (PmuError, OSError) as error:
            status, output = NO_ANSWER, str(error)
            print(f"pytest-pmu: {redacted(output)}", flush=True)
    _hide_token(folder)
    try:
        report = json.loads((folder / "pmu.json").read_bytes())
        text = (folder / "pmu.md").read_text(encoding="utf-8")
    except (OSError, ValueError):
        report = {}
    if report.get("outcome") == "failed":
        status = 1
    elif report.get("outcome") != "passed" or status:
        if report.get("outcome") != "nothing compared":
            report, text = {}, _no_answer(output)
            (folder / "pmu.md").write_text(text, encoding="utf-8")
        status = NO_ANSWER
    if not status and report["unmeasured_changes"] and not report["compared"]:
        warnings.append("No test measured the changed code. Add one that runs it, or mark one that does.")
    for warning in warnings:
        _say(job, "warning", redacted(warning))
    _publish(arguments, job, report, text, passed=not status)
    if job.fills_cache and status != NO_ANSWER:
        _fill_cache(selection, job)
    return status


def _pytest_arguments(arguments: argparse.Namespace) -> list[str]:
    try:
        given = [*shlex.split(arguments.args), *arguments.pytest_args]
    except ValueError as error:
        raise PmuError(f"the arguments for pytest cannot be split into words: {error}.") from None
    if any(word.partition("=")[0] in ("--pmu-against", "--pmu-compare") for word in given):
        raise PmuError(
            "the base is chosen by this command. Name another with --against, or the input `against`."
        )
    # A threshold of coverage would fail a run of some of the tests, or of tests that run in our workers.
    no_coverage = ["--no-cov"] if _knows("--no-cov", "pytest_cov", given) else []
    if not _has_marked_tests([*no_coverage, *given]):
        given.insert(0, "--pmu-all")
    elif not given:
        given = ["-m", "pmu"]
    install = [f"--pmu-install={arguments.install}"] if arguments.install else []
    return [*install, *no_coverage, *given]


def _knows(option: str, plugin: str, given: Sequence[str]) -> bool:
    """A plugin that is installed may still be switched off."""
    return bool(find_spec(plugin)) and not _quiet_status([*given, option, "--markers"])


def _gate_options(arguments: argparse.Namespace, job: CiJob, warn: Callable[[str], None]) -> list[str]:
    """It fetches what the comparison needs."""
    try:
        if job.service:
            fetch_history(Path())
        base = arguments.against or find_base(Path(), job)
        if job.service:
            base = fetched(Path(), base)
        repository = Repository(Path())
        commit = repository.resolve(base)
        if job.service:
            fetch_submodules(repository.top, commit)
    except (GitFailed, FileNotFoundError) as error:
        raise PmuError(
            f"the job needs git, and a checkout that was made with it ({error}). "
            "In a container, install git before the repository is checked out."
        ) from None
    return [
        f"--pmu-against={base}",
        *(f"--pmu-report={arguments.reports / name}" for name in _REPORTS),
        *(
            f"--pmu-accept=Pmu-Accept: {text}"
            for text in accepting_lines(Path(), job, commit, _token(), warn)
        ),
    ]


def _fill_cache(selection: Sequence[str], job: CiJob) -> None:
    """Which unmarked tests the next change needs cannot be known. Whatever goes wrong, the verdict stands."""
    if "--pmu-all" in selection:
        return
    print(
        "pytest-pmu: the verdict is given. What follows only fills the cache for the next pull requests.",
        flush=True,
    )
    with _commands_stopped(job):
        _run_pytest([*_PYTEST, "--pmu-against=HEAD", "--pmu-select=all", *selection])


def _token() -> str:
    return os.environ.get(TOKEN_VARIABLE, "").strip()


def _has_marked_tests(given: Sequence[str]) -> bool:
    """In doubt it has, and the run itself then says what is wrong."""
    return _quiet_status([*given, "--collect-only", "-m", "pmu"]) != _NO_TESTS_COLLECTED


def _quiet_status(arguments: Sequence[str]) -> int:
    command = [*_PYTEST, *arguments]
    with running(
        command, grace=5, env=_variables(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        return process.wait()


def _variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE}


def _run_pytest(command: Sequence[str]) -> tuple[int, str]:
    """Its exit status and the end of its output, which is passed on as it comes."""
    last: deque[bytes] = deque(maxlen=1000)
    with running(
        command, grace=60, env=_variables(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        assert process.stdout
        while chunk := os.read(process.stdout.fileno(), 4096):
            sys.stdout.buffer.write(chunk)
            sys.stdout.flush()
            last.append(chunk)
        process.wait()
    return process.returncode, _COLOUR.sub("", b"".join(last).decode(errors="replace")).strip()


def _hide_token(folder: Path) -> None:
    """pytest is not given the token, so it cannot recognise it where a test has it from elsewhere."""
    token = Secrets()
    token.learn([(TOKEN_VARIABLE, os.environ.get(TOKEN_VARIABLE, ""))])
    for path in (folder / name for name in _REPORTS if (folder / name).is_file()):
        path.write_text(token.hide_values(path.read_text(encoding="utf-8")), encoding="utf-8")


@contextmanager
def _commands_stopped(job: CiJob) -> Iterator[None]:
    """GitHub's runner obeys lines of output such as `::error::…`, and a test's id or message could be one."""
    if job.service != "github":
        yield
        return
    word = secrets.token_hex(16)
    print(f"::stop-commands::{word}", flush=True)
    try:
        yield
    finally:
        print(f"\n::{word}::", flush=True)


def _no_answer(output: str) -> str:
    last_lines = without_exception_text(redacted(output)).splitlines()
    quoted = "\n".join(printable(line)[:_LONGEST_LINE] for line in last_lines[-_LINES_QUOTED:])
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", quoted))])
    return (
        f"### ❌ The gate gave no answer\n\nThe job's output ends with:\n\n{fence}text\n{quoted}\n{fence}\n"
    )


def _publish(
    arguments: argparse.Namespace, job: CiJob, report: dict[str, Any], text: str, *, passed: bool
) -> None:
    rows = report.get("rows", ())
    found = annotations(rows, Path(), job.head) if rows else []
    if job.service == "gitlab":
        (arguments.reports / _CODE_QUALITY).write_text(
            json.dumps(code_quality_report(found)), encoding="ascii"
        )
    elif job.service == "github":
        for line in github_commands(found):
            print(line)
        try:
            with open(os.environ.get("GITHUB_STEP_SUMMARY", os.devnull), "a", encoding="utf-8") as summary:
                summary.write(f"{text}\n")
        except OSError as error:
            _say(job, "warning", f"The job's summary was not written: {error}")
    if arguments.comment != "never":
        moved = any(row["verdict"] in ("improved", "accepted") for row in rows)
        _comment(job, arguments.name, text, create=arguments.comment == "always" or moved or not passed)


def _comment(job: CiJob, name: str, text: str, *, create: bool) -> None:
    """Whatever goes wrong here, the verdict stands."""
    if job.thread is None:
        return
    if not (token := _token()):
        hint = " A merge request does not get a protected variable." if job.service == "gitlab" else ""
        _say(job, "notice", f"No comment was written, since ${TOKEN_VARIABLE} holds no token.{hint}")
        return
    text += f"\n{code(name)}{' · ' if name else ''}[The job, with the full report]({job.url})\n"
    try:
        result = keep_comment(job.thread, token, name, job.run, text, create=create)
    except ApiError as error:
        refused = error.status in (401, 403, 404) and error.wait is None
        if refused and job.from_fork:
            _say(job, "notice", "No comment was written, since a fork's token may only read.")
        else:
            needed = "the permission `pull-requests: write`" if job.service == "github" else "the scope `api`"
            remedy = f" The token needs {needed}." if refused else ""
            _say(job, "warning", f"The comment is missing or out of date, since {error}.{remedy}")
    else:
        print(f"pytest-pmu: comment {result}")


def _say(job: CiJob, level: str, text: str) -> None:
    text = printable(text)
    print(
        workflow_command(level, text, title="pytest-pmu") if job.service == "github" else f"{level}: {text}"
    )
