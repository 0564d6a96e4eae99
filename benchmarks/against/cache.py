"""How long a second `--pmu-against` on the same base takes, as a share of the first.

    python benchmarks/against/cache.py [TESTS]  # needs valgrind and git; exits 1 if the second is over 0.6

The second run comes after an edit that costs nothing, and the third after one that fails the gate, so that
its test is measured on the revision too. The times are wall-clock and CPU, of pytest and all that it starts.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET = 0.6
CODE = """
import json

def index(count):
    records = json.loads(json.dumps([{"id": n, "name": f"item {n}"} for n in range(count)]))
    return {record["name"]: record for record in records}
"""
TEST = """
import pytest, catalog

@pytest.mark.pmu
@pytest.mark.parametrize("count", range(2000, 2000 + {tests}))
def test_index(count):
    catalog.index(count)

@pytest.mark.pmu
def test_describe():
    catalog.describe()
"""
DESCRIBE = "\ndef describe():\n    return [str(n) for n in range({})]\n"


def gate(project: Path, source: str, status: int) -> tuple[float, float]:
    (project / "catalog.py").write_text(source)
    began, cpu = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "pmu",
        "--pmu-against=HEAD",
        "--pmu-select=all",
        "--pmu-backend=valgrind",
    ]
    variables = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run = subprocess.run(command, cwd=project, env=variables, capture_output=True, text=True)
    if run.returncode != status:
        sys.exit(run.stdout + run.stderr)
    return time.monotonic() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu


def main(tests: int) -> int:
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        (project / "catalog.py").write_text(CODE + DESCRIBE.format(1000))
        (project / "test_catalog.py").write_text(TEST.format(tests=tests))
        (project / ".gitignore").write_text("__pycache__\n")
        git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
        for step in (["init"], ["add", "."], ["commit", "-m", "First"]):
            subprocess.run([*git, *step], cwd=project, check=True, capture_output=True)
        # Building our valgrind tool must not count towards the first run.
        subprocess.run([sys.executable, "-m", "pytest_pmu", "doctor"], capture_output=True)
        first = gate(project, CODE + DESCRIBE.format(1000), 0)
        later = {
            "second, passing": gate(project, "# An edit.\n" + CODE + DESCRIBE.format(1000), 0),
            "third, failing": gate(project, CODE + DESCRIBE.format(1500), 1),
        }
    print(f"first: {first[0]:.1f} s, {first[1]:.1f} s of CPU, for {tests + 1} tests")
    for name, (wall, cpu) in later.items():
        print(f"{name}: {wall:.1f} s ({wall / first[0]:.2f}×), {cpu:.1f} s of CPU ({cpu / first[1]:.2f}×)")
    return int(later["second, passing"][0] > TARGET * first[0])


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 39))
