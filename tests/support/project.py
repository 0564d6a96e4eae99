"""A scratch project, with pytest and the command run in processes of their own."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from xml.etree import ElementTree

from tests.sessions.builders import command

NO_NATIVE_CHECK = (
    "--pmu-also=peak-memory,allocated-bytes,first,mean,gc-instructions,syscalls,io-bytes,blocked-time,"
    "estimated-cycles"
)
"""For a test of how often the counting runs something. The native check runs it in further processes."""
_OUTCOME = re.compile(r"(\d+) (passed|failed|skipped|xfailed|xpassed|error|rerun)")
_NOT_INHERITED = ("CI", "PYTEST_", "COV_", "COVERAGE_", "GITHUB_", "FORCE_COLOR", "PY_COLORS")


@dataclass
class Result:
    status: int
    out: str
    """Standard output and standard error together."""

    @property
    def outcomes(self):
        """pytest's last line as a dict, such as {"passed": 2}."""
        lines = [line for line in self.out.splitlines() if re.search(r" in \d+\.\d+s", line)]
        assert lines, self.out
        return {word: int(count) for count, word in _OUTCOME.findall(lines[-1])}

    def expect(self, status=None, **outcomes):
        assert status is None or self.status == status, self.out
        assert not outcomes or self.outcomes == outcomes, self.out
        assert "INTERNALERROR" not in self.out, self.out
        return self

    def says(self, *phrases):
        flowed = " ".join(self.out.split())
        for phrase in phrases:
            assert phrase in flowed, f"{phrase!r} is not in:\n{self.out}"
        return self


@dataclass
class Case:
    """One test of a JUnit file."""

    outcome: str
    message: str
    properties: dict


class Project:
    def __init__(self, path):
        self.path = path
        self.env = {key: value for key, value in os.environ.items() if not key.startswith(_NOT_INHERITED)}
        # Only the plugins that a test names with -p are loaded, which keeps each run short.
        self.env.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", COLUMNS="200")
        self.write("pytest.ini", "[pytest]\n")

    def copy_to(self, path):
        """So that several tests can start from one costly run."""
        copy = Project(path)
        shutil.copytree(self.path, path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
        copy.env = dict(self.env)
        return copy

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text), encoding="utf-8")
        # An edit within the same second and of the same size would leave stale bytecode in use.
        for compiled in file.parent.glob(f"__pycache__/{file.stem}.*.pyc"):
            compiled.unlink()
        return file

    def read(self, name):
        return (self.path / name).read_text(encoding="utf-8")

    def start(self, *argv, cwd=".", **options):
        return subprocess.Popen(
            [str(word) for word in argv],
            cwd=self.path / cwd,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            **options,
        )

    def run(self, *argv, **options):
        process = self.start(*argv, **options)
        out, _ = process.communicate()
        return Result(process.returncode, out)

    def pytest_argv(self, *arguments):
        return [sys.executable, "-m", "pytest", "-p", "pmu", "-ra", *arguments]

    def pytest(self, *arguments, **options):
        return self.run(*self.pytest_argv(*arguments), **options)

    def command(self, *arguments, **options):
        return self.run(sys.executable, "-m", "pytest_pmu", *arguments, **options)

    def cases(self, name="junit.xml"):
        found = {}
        for case in ElementTree.parse(self.path / name).iter("testcase"):
            end = next((child for child in case if child.tag in ("failure", "error", "skipped")), None)
            outcome, message = (
                ("passed", "") if end is None else (end.tag, f"{end.get('message')} {end.text}")
            )
            properties = {each.get("name"): each.get("value") for each in case.iter("property")}
            found[case.get("name")] = Case(outcome, " ".join(message.split()), properties)
        return found

    def measurements(self, session):
        """A session's measurements, as `show --format json` gives them."""
        shown = command("show", self.path / session, "--format", "json")
        assert shown.status == 0, shown.err
        return shown.json["measurements"]

    def values(self, session, name):
        """One figure of each measurement, by the test's name and, where it has one, the region's."""
        found = {}
        for measurement in self.measurements(session):
            if name in measurement["values"]:
                label = measurement["test"].split("::", 1)[1]
                key = f"{label}/{measurement['region']}" if measurement["region"] else label
                found[key] = measurement["values"][name]
        return found
