"""Throw-away copies of the applications in suites/."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

SUITES = Path(__file__).with_name("suites")
# A realistic regression in each: the file, the text and what takes its place.
REGRESSIONS = {
    "django_shop": ("shop/views.py", 'select_related("author")', "all()"),
    "pandas_report": ("report.py", '["sum", "mean", "max"]', '["sum", "mean", "max", "min"]'),
}


class Application:
    def __init__(self, name, folder, *, slower=False, **variables):
        self.path = Path(shutil.copytree(SUITES / name, folder))
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "PYTHONDONTWRITE"))}
        self.env.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", **variables)
        self._plugins = ["-p", "pmu", *(["-p", "django"] if name.startswith("django") else [])]
        if slower:
            file, old, new = REGRESSIONS[name]
            (self.path / file).write_text((self.path / file).read_text().replace(old, new))

    def pytest(self, *arguments, status=0):
        """The CPU time that it took, with all that it started."""
        return cpu_time([sys.executable, "-m", "pytest", "-q", *self._plugins, *arguments], self, (status,))


def commit_all(folder):
    """Make it a repository, so that it can be gated against HEAD."""
    (folder / ".gitignore").write_text("__pycache__\n")
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "-m", "First"]):
        subprocess.run([*git, *step], cwd=folder, check=True, capture_output=True)


def cpu_time(command, project, statuses):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run = subprocess.run(command, cwd=project.path, env=project.env, capture_output=True, text=True)
    if run.returncode not in statuses:
        sys.exit(f"{command} exited with {run.returncode}:\n{run.stdout}{run.stderr}")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
