"""A small library in git, whose cost a test can change, with a Python environment of its own."""

import json
import sys
import sysconfig
import venv
from pathlib import Path

from tests.sessions.repository import Repository
from tests.support.needs import ROOT

BORROWED = [entry for entry in sys.path if entry.endswith("-packages")]
GATE = ("--pmu-against=main", "-o", "pmu_events=bytecodes")
SETUPTOOLS = """
    [build-system]
    requires = ["setuptools"]
    build-backend = "setuptools.build_meta"
    [project]
    name = "shelf"
    version = "1"
"""
TEST = """
    import pytest, shelf

    @pytest.mark.pmu
    def test_work():
        shelf.work()
"""


def code(steps):
    return f"""
        STEPS = {steps}

        def work():
            for _ in range(STEPS):
                pass

        def main():
            work()
            print(STEPS)
    """


class Library:
    def __init__(self, project):
        self.project = project
        self.write = project.write
        self.repository = Repository(project)
        self.git, self.commit = self.repository.git, self.repository.commit
        self.python = Path(sys.executable)
        self.temporary = project.path.parent / "temporary"
        self.temporary.mkdir()
        project.env.update(TMPDIR=str(self.temporary), PYTHONDONTWRITEBYTECODE="", PIP_NO_INDEX="1")
        project.env.update(PIP_NO_BUILD_ISOLATION="0", PIP_DISABLE_PIP_VERSION_CHECK="1")  # pip's 0 means yes
        project.env.pop("PYTHONPATH", None)
        self.write(".gitignore", "__pycache__\n*.egg-info\n*.so\nbuild\n.venv\n")

    def flat(self):
        self.write("shelf/__init__.py", code(100))
        self.write("tests/test_shelf.py", TEST)
        self.commit("First")
        return self

    def activate(self, folder=".venv"):
        """A virtual environment that borrows pytest and the build tools from the one that runs this suite."""
        prefix = self.project.path / folder
        venv.create(prefix, symlinks=True)
        self.python = prefix / "bin" / "python"
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))
        (self.site / "0-suite.pth").write_text("".join(f"{path}\n" for path in (*BORROWED, ROOT)))
        for name, module in (("pip", "pip._internal.cli.main"), ("pytest", "pytest")):
            script = prefix / "bin" / name
            script.write_text(f"#!{self.python}\nfrom {module} import main\nraise SystemExit(main())\n")
            script.chmod(0o755)
        self.project.env["PATH"] = f"{prefix / 'bin'}:{self.project.env['PATH']}"

    def install(self, *arguments):
        self.project.run(self.python, "-m", "pip", "install", "--no-deps", *arguments).expect(0)

    def gate(self, *arguments, **options):
        return self.project.run(*self.gate_argv(*arguments), **options)

    def gate_argv(self, *arguments):
        script = self.python.with_name("pytest")
        start = [script] if self.python != Path(sys.executable) else [self.python, "-m", "pytest"]
        return [*start, "-p", "pmu", *GATE, *arguments]

    def report(self):
        return json.loads(self.project.read("report.json"))

    def verdicts(self):
        rows = self.report()["rows"]
        return {row["test"].partition("::")[2]: row["verdict"] for row in rows if row["verdict"]}

    def state(self, folder="."):
        """Every file's size and time, except caches and stored sessions."""
        files = (self.project.path / folder).rglob("*")
        return {
            file: (file.lstat().st_size, file.lstat().st_mtime_ns)
            for file in files
            if not file.is_dir() and not {"__pycache__", ".pytest_cache", ".pmu"} & set(file.parts)
        }
