"""For `git bisect run python bisect_gate.py BASELINE PYTEST-ARGUMENTS`.

It has git skip revisions that fail for another reason than a regression.
"""

import json
import pathlib
import subprocess
import sys
import tempfile

GOOD, BAD, SKIP, ABORT = 0, 1, 125, 128
baseline, *arguments = sys.argv[1:]
if subprocess.run(
    [sys.executable, "-m", "pytest_pmu", "show", baseline], stdout=subprocess.DEVNULL
).returncode:
    sys.exit(ABORT)
# For a compiled project, build here, and exit with SKIP if that fails.
with tempfile.TemporaryDirectory() as scratch:
    report = pathlib.Path(scratch, "report.json")
    options = [f"--pmu-compare={baseline}", f"--pmu-report={report}", "-o", f"pmu_storage={scratch}"]
    status = subprocess.run([sys.executable, "-m", "pytest", *options, *arguments]).returncode
    rows = json.loads(report.read_text()).get("rows", []) if report.exists() else []
if any(row["verdict"] == "regressed" and row["new"] is not None for row in rows):
    sys.exit(BAD)
doubtful = any(row["verdict"] in ("missing", "inconclusive") for row in rows)
sys.exit(GOOD if status == 0 and rows and not doubtful else SKIP)
