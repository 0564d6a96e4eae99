"""Whether the gate fails a return to an older, slower release of a published library.

    python benchmarks/real_history.py     # needs valgrind, git and pip; exits 1 on a wrong verdict

The library is tomli. Its changelog claims a speed-up for each of the releases below. Each release becomes a
commit; the working tree then goes back to the release before, and `--pmu-against` judges it at default
settings. A last run, on unchanged code, must pass.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

# The older release, the faster one, and what the changelog says of the faster one.
SPEED_UPS = [
    ("1.0.0", "1.0.1", "significant"),
    ("1.0.1", "1.0.2", "about 4%"),
]
# Shown, but no verdict is demanded: this workload's count is the same in both releases, to within its noise.
UNSEEN_SPEED_UPS = [("1.0.3", "1.0.4", "about 4%")]
TEST = '''
import tomli

ENTRY = """
# Server {n}
[servers.host-{n}]
name = "host number {n}"
path = 'C:/data/{n}'
port = {port}
load = 0.{n}5
enabled = true
started = 2021-06-01T10:00:00Z
tags = ["alpha", "beta", "gamma"]
limits = {{ memory = 512, files = 1_024 }}
"""


def test_loads(pmu):
    document = "".join(ENTRY.format(n=n, port=8000 + n) for n in range(20))
    assert len(pmu(tomli.loads, document)["servers"]) == 20
'''


def git(project: Path, *arguments: str) -> None:
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=project, check=True, capture_output=True)


def put_release(project: Path, version: str) -> None:
    wheels = project.parent / version
    if not wheels.exists():
        download = ["pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", f"--dest={wheels}"]
        subprocess.run([sys.executable, "-m", *download, f"tomli=={version}"], check=True)
    shutil.rmtree(project / "src", ignore_errors=True)
    with zipfile.ZipFile(next(wheels.glob("*.whl"))) as wheel:
        wheel.extractall(project / "src", [name for name in wheel.namelist() if name.startswith("tomli/")])


def gate(project: Path, ref: str) -> tuple[int, dict]:
    """pytest's exit status, and the row of instructions."""
    report = project.parent / "report.json"
    report.unlink(missing_ok=True)
    options = [f"--pmu-against={ref}", "--pmu-select=all", "--pmu-backend=valgrind", f"--pmu-report={report}"]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options], cwd=project, capture_output=True, text=True
    )
    if not report.exists():
        sys.exit(run.stdout + run.stderr)
    return run.returncode, next(
        r for r in json.loads(report.read_text())["rows"] if r["name"] == "instructions"
    )


def judged_rightly(project: Path, today: str, baseline: str, claim: str) -> bool:
    put_release(project, today)
    status, row = gate(project, baseline)
    print(
        f"{baseline} → {today} ({claim}): {row['base']:,} → {row['new']:,} instructions, "
        f"{row['change']:+.2%}, noise {row['noise']:.2%}, {row['verdict']}, exit status {status}"
    )
    for culprit in row["culprits"][:3]:
        print(f"    {culprit['delta']:+12,}  {culprit['function']}  {culprit['file']}", flush=True)
    return (status, row["verdict"]) == ((0, "unchanged") if today == baseline else (1, "regressed"))


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "project")
        (project / "tests").mkdir(parents=True)
        (project / "tests" / "test_speed.py").write_text(TEST)
        (project / "pytest.ini").write_text("[pytest]\npythonpath = src\n")
        (project / ".gitignore").write_text("__pycache__\n")
        git(project, "init")
        right = []
        for older, faster, claim in SPEED_UPS + UNSEEN_SPEED_UPS:
            put_release(project, faster)
            git(project, "add", ".")
            git(project, "commit", "-m", f"Release {faster}")
            git(project, "tag", faster)
            caught = judged_rightly(project, older, faster, f"claimed speed-up: {claim}")
            if (older, faster, claim) in SPEED_UPS:
                right.append(caught)
        right.append(judged_rightly(project, faster, faster, "unchanged"))
    return 0 if all(right) else 1


if __name__ == "__main__":
    sys.exit(main())
