"""Whether the two sides of `--pmu-against` are alike, from a shallow folder and a deep one, under valgrind.

Against HEAD, every workload must read `unchanged`, and 15 or more must be within 0.1% in both folders.
Not all can be: two recordings in one folder differ by as much, since addresses on the heap do. A control that
is then edited to do 1.2% more must be red. It takes some minutes.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

Changes = dict[str, tuple[int, float, str]]
"""Each workload's count, its change and its verdict."""

LIMIT = 0.001
WORKLOADS = Path(__file__).with_name("workloads.py")
TESTS = """\
import inspect, sys, pytest
from shelf import workloads

@pytest.mark.parametrize("name", [name for name, _ in inspect.getmembers(workloads, inspect.isfunction)])
def test(name, pmu, tmp_path):
    work, times = getattr(workloads, name), range(1 if name == "control" else 10)
    pmu(lambda: [work(tmp_path) for _ in times])

@pytest.mark.parametrize("name", ["python_start"])
def test_command(name, pmu):
    pmu.command([sys.executable, "-c", "import shelf.leaf"], check=True)
"""
FILES = {
    "pytest.ini": "[pytest]\n",
    ".gitignore": "__pycache__\ndownloads\nbuild\n",
    "shelf/__init__.py": "",
    "shelf/leaf.py": "VALUE = 1\n",
    "shelf/table.txt": "a table\n",
    "downloads/corpus.txt": "ignored data\n",
    "build/left_over.py": "",
    "tests/test_workloads.py": TESTS,
}


def create(folder: Path) -> None:
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    shutil.copy(WORKLOADS, folder / "shelf")
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Workloads"]):
        subprocess.run(["git", "-c", "user.name=x", "-c", "user.email=x@x", *step], cwd=folder, check=True)


def measure(folder: Path) -> Changes:
    create(folder)
    unchanged = gate(folder, "not control")
    code = folder / "shelf" / WORKLOADS.name
    code.write_text(code.read_text().replace("STEPS = 10_000", "STEPS = 10_120"))
    return gate(folder, "control") | unchanged


def gate(folder: Path, selection: str) -> Changes:
    options = [
        "--pmu-against=HEAD",
        "--pmu-select=all",
        "--pmu-backend=valgrind",
        "--pmu-report=report.json",
        "-k",
        selection,
    ]
    variables = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "pmu", *options],
        cwd=folder,
        env=variables,
        capture_output=True,
        text=True,
    )
    report = folder / "report.json"
    if not report.exists() or (document := json.loads(report.read_text()))["not_compared"]:
        sys.exit(run.stdout + run.stderr)
    rows = document["rows"]
    return {
        row["test"].partition("[")[2][:-1]: (row["base"], row["change"], row["verdict"])
        for row in rows
        if row["name"] == "instructions"
    }


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="") as shallow, tempfile.TemporaryDirectory() as other:
        deep = Path(other, *["a folder with a long name"] * 5)
        results = measure(Path(shallow)), measure(deep)
    print(f"{'workload':26}{'instructions':>14}{'shallow':>10}{'':11}{'deep':>10}")
    for name, (count, _, _) in results[0].items():
        print(f"{name:26}{count:14,}", *(f"{each[name][1]:+9.3%} {each[name][2]:10}" for each in results))
    caught = {each.pop("control")[2] for each in results} == {"regressed"}
    unchanged = sum(all(each[name][2] == "unchanged" for each in results) for name in results[0])
    close = sum(all(abs(each[name][1]) <= LIMIT for each in results) for name in results[0])
    print(f"In both folders, {unchanged} of {len(results[0])} are unchanged and {close} within {LIMIT:.1%}.")
    return 0 if caught and unchanged == len(results[0]) and close >= 15 else 1


if __name__ == "__main__":
    sys.exit(main())
