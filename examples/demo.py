"""Shows the gate at work on a temporary copy of python_library/: green first, and then red twice.

Exits with 0 if the unchanged code passed and both planted regressions failed, each blamed on its edited line.
Exits with 1 if any of that did not happen, and with 2 if a tool is missing.
"""

import json
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

EXAMPLE = Path(__file__).with_name("python_library")
LIBRARY = "wordindex.py"
INSTALL = "sudo apt-get install valgrind gcc libc6-dev"
# Only valgrind counts each line, so it is chosen even where there are hardware counters.
# The environment's other plugins would only slow the runs down.
SETTINGS = """[pytest]
pmu_backend = valgrind
addopts = -q --disable-plugin-autoload -p pmu test_wordindex.py -k "tokenize or count_lines"
"""


class Regression(NamedTuple):
    figure: str
    test: str
    old: str
    new: str


REGRESSIONS = (
    Regression("instructions", "test_tokenize", "if word:", "if len(word) > 0:"),
    Regression("peak-memory", "test_count_lines", "for line in file:", "for line in file.readlines():"),
)


def main():
    if missing := missing_tools():
        print(f"This demo needs {' and '.join(missing)}. On Debian or Ubuntu:\n\n    {INSTALL}\n")
        print("docs/valgrind.md has the packages for other systems.")
        return 2
    with tempfile.TemporaryDirectory(prefix="pmu-demo-") as folder:
        project = Path(folder)
        for source in EXAMPLE.glob("*.py"):
            shutil.copy(source, project)
        (project / "pytest.ini").write_text(SETTINGS)
        return 0 if demonstrate(project) else 1


def missing_tools():
    programs = {"valgrind": ["valgrind"], "a C compiler": ["cc", "gcc", "clang"]}
    missing = [tool for tool, names in programs.items() if not any(map(shutil.which, names))]
    return missing if sys.platform == "linux" else ["Linux", *missing]


def demonstrate(project):
    heading("1. Record a baseline")
    if run_pytest(project, "--pmu-record=base.pmu") != 0:
        return confirm(False, "the baseline was recorded")

    heading("2. Compare the unchanged code with it")
    status, unchanged = compare(project, "unchanged.json")
    passed = status == 0 and unchanged.get("outcome") == "passed"

    heading("3. Plant two regressions, and compare again")
    lines = [plant(project / LIBRARY, regression) for regression in REGRESSIONS]
    status, edited = compare(project, "edited.json")
    failed = status == 1 and edited.get("outcome") == "failed"

    heading("What the JSON reports say")
    results = [confirm(passed, "the unchanged code passed"), confirm(failed, "the edited code failed")]
    for regression, line in zip(REGRESSIONS, lines, strict=True):
        claim = f"{regression.test} regressed in {regression.figure}, at {LIBRARY}:{line}"
        results.append(confirm(blamed_line(edited, regression) == (LIBRARY, line), claim))
    if not all(results):
        print(f"\nLines and memory need valgrind's headers and the C library's: {INSTALL}")
        print("`pytest-pmu doctor` checks what this machine can count.")
    return all(results)


def heading(text):
    print(f"\n### {text}\n", flush=True)


def confirm(happened, claim):
    print(f"{'yes' if happened else 'NO '}  {claim}")
    return happened


def run_pytest(project, *options):
    print("$ pytest", shlex.join(options), flush=True)
    # Through `python -m`, since this interpreter's own pytest may not be on PATH.
    return subprocess.run([sys.executable, "-m", "pytest", *options], cwd=project).returncode


def compare(project, report_name):
    """pytest's exit status, and the JSON report, which is empty if none was written."""
    status = run_pytest(project, "--pmu-compare=base.pmu", f"--pmu-report={report_name}")
    report = project / report_name
    return status, json.loads(report.read_text(encoding="utf-8")) if report.exists() else {}


def plant(file, regression):
    """Edits the file, and returns the number of the line."""
    before, found, after = file.read_text().partition(regression.old)
    if not found:
        sys.exit(f"{EXAMPLE / LIBRARY} no longer has the line `{regression.old}`. Restore it, and try again.")
    file.write_text(before + regression.new + after)
    line = before.count("\n") + 1
    print(f"{file.name}:{line}\n  - {regression.old}\n  + {regression.new}\n")
    return line


def blamed_line(report, regression):
    """The file and the line that the report puts first, if it says that the figure regressed."""
    for row in report.get("rows", []):
        wanted = row["test"].endswith(f"::{regression.test}") and row["name"] == regression.figure
        if wanted and row["verdict"] == "regressed" and row["culprits"]:
            culprit = row["culprits"][0]
            return (culprit["file"], culprit["lines"][0]["line"]) if culprit["lines"] else None
    return None


if __name__ == "__main__":
    sys.exit(main())
