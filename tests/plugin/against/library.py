"""A small library in git, whose cost a test can change, with a Python environment of its own."""

import json
import os
import re
import shutil
import sys
import sysconfig
import textwrap
import venv
from pathlib import Path

from tests.plugin.against import wheels
from tests.sessions.repository import Repository
from tests.support.needs import ROOT

BORROWED = [entry for entry in sys.path if entry.endswith("-packages")]
GATE = ("--pmu-against=main", "-o", "pmu_events=bytecodes")
MEASURE_ALL = "--pmu-select=all"
SETUPTOOLS = """
    [build-system]
    requires = ["setuptools"]
    build-backend = "setuptools.build_meta"
    [project]
    name = "shelf"
    version = "1"
"""
OWN_BACKEND = """
    [build-system]
    requires = []
    build-backend = "backend"
    backend-path = ["."]
    [project]
    name = "shelf"
    version = "1"
    dependencies = {dependencies}
    scripts = {{shelf = "shelf:main"}}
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
        self.python, self._pytest = Path(sys.executable), [sys.executable, "-m", "pytest"]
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

    def with_small_environment(self):
        """Each run checks its copy of the environment several times, and the suite's own is large."""
        self.activate("../small-environment")
        self._pytest = [self.python, "-m", "pytest"]
        return self

    def activate(self, folder=".venv"):
        """A virtual environment that borrows pytest and the build tools from the one that runs this suite."""
        prefix = self.project.path / folder
        venv.create(prefix, symlinks=True)
        self.python = prefix / "bin" / "python"
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))
        self._pytest = [prefix / "bin" / "pytest"]
        (self.site / "0-suite.pth").write_text("".join(f"{path}\n" for path in (*self._borrowed(), ROOT)))
        for name, module in (("pip", "pip._internal.cli.main"), ("pytest", "pytest")):
            script = prefix / "bin" / name
            script.write_text(f"#!{self.python}\nfrom {module} import main\nraise SystemExit(main())\n")
            script.chmod(0o755)
        self.project.env["PATH"] = f"{prefix / 'bin'}:{self.project.env['PATH']}"

    def _borrowed(self):
        """Under another name than site-packages, they do not count as a part of the environment."""
        for number, folder in enumerate(BORROWED):
            link = self.project.path.with_name(f"borrowed-{number}")
            if not link.exists():
                link.symlink_to(folder)
            yield link

    def importable(self):
        """As after an editable install."""
        (self.site / "shelf.pth").write_text(f"{self.project.path}\n{self.project.path / 'src'}\n")

    def packaged(self, *dependencies):
        """Make it a project that builds in an instant, and offline."""
        self.write("pyproject.toml", OWN_BACKEND.format(dependencies=list(dependencies)))
        self.write("backend.py", Path(wheels.__file__).read_text())

    def publish(self, version, steps):
        """A release of the dependency `gear`, where pip and uv find it."""
        folder = self.project.path.parent / "wheels"
        self.project.env.update(PIP_FIND_LINKS=str(folder), UV_FIND_LINKS=str(folder), UV_OFFLINE="1")
        self.project.env.update(UV_CACHE_DIR=str(folder.with_name("uv")), UV_NO_CONFIG="1")
        files = {"gear/__init__.py": textwrap.dedent(code(steps)).encode()}
        return wheels.write_wheel(folder, "gear", version, files)

    def unpack(self, wheel):
        """Install a wheel more quickly than pip would."""
        for earlier in self.site.glob("gear*"):
            shutil.rmtree(earlier)
        shutil.unpack_archive(wheel, self.site, "zip")
        os.utime(next(self.site.glob("gear-*/RECORD")))

    def install(self, *arguments):
        self.project.run(self.python, "-m", "pip", "install", "--no-deps", *arguments).expect(0)

    def gate(self, *arguments, **options):
        return self.project.run(*self.gate_argv(*arguments), **options)

    def gate_argv(self, *arguments):
        return [*self._pytest, "-p", "pmu", *GATE, *arguments]

    def command(self, *arguments):
        return self.project.run(self.python, "-m", "pytest_pmu", *arguments)

    def accept(self, result):
        """Commit all on a branch, with the lines that a red run has printed."""
        lines = dict.fromkeys(re.findall("(?m)^Pmu-Accept: .*", result.out))
        assert lines, result.out
        self.git("switch", "-C", "topic")
        self.commit("Accept it\n\n" + "\n".join(lines))

    def report(self, folder="."):
        return json.loads(self.project.read(f"{folder}/report.json"))

    def verdicts(self):
        rows = self.report()["rows"]
        return {
            row["test"].partition("::")[2]: row["verdict"]
            for row in rows
            if row["verdict"] and row["name"] == "bytecodes"
        }

    def not_compared(self):
        return {each["test"].partition("::")[2]: each["cause"] for each in self.report()["not_compared"]}

    def state(self, folder="."):
        """Every file's size and time, except caches and stored sessions."""
        files = (self.project.path / folder).rglob("*")
        return {
            file: (file.lstat().st_size, file.lstat().st_mtime_ns)
            for file in files
            if not file.is_dir() and not {"__pycache__", ".pytest_cache", ".pmu"} & set(file.parts)
        }
