"""Whether one `pytest-pmu backfill` of ten releases lets `history` find a library's known speed-ups.

    python benchmarks/real_backfill.py CLONE     # a clone of tomli; needs valgrind and pip; exits 1 on a miss

The clone is only read. Each release is installed with `--pmu-install`, as the layout has changed since.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from real_history import TEST

RELEASES = ["0.2.7", "0.2.7..1.1.0"]
# The releases that tomli's changelog calls faster, by the test that does such work. Its claim for 1.0.4 is
# left out, as in real_history.py: the count does not move.
SPEED_UPS = {"test_loads": {"0.2.8", "1.0.1", "1.0.2"}, "test_strings": {"0.2.10", "1.0.3"}}
STRINGS = """

def test_strings(pmu):
    text, quotes = "Some words in a line. " * 10, "'" * 3
    lines = (f'basic{n} = "{text}"\\nliteral{n} = {quotes}{text}\\n{text}{quotes}\\n' for n in range(10))
    assert len(pmu(tomli.loads, "".join(lines))) == 20
"""
PYTEST = ["tests/test_speed.py", "--pmu-backend=valgrind", "--pmu-install=pip install ."]


def main(clone: str) -> int:
    command = [sys.executable, "-m", "pytest_pmu"]
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "tomli")
        subprocess.run(["git", "clone", "--quiet", clone, project], check=True)
        (project / "tests" / "test_speed.py").write_text(TEST + STRINGS)
        for attempt in ("first", "again"):
            began = time.monotonic()
            subprocess.run(
                [*command, "backfill", "--tags", *RELEASES, "--", *PYTEST], cwd=project, check=True
            )
            print(f"{attempt}: {time.monotonic() - began:.0f} s", flush=True)
        subprocess.run([*command, "history"], cwd=project, check=True)
        history = json.loads(subprocess.check_output([*command, "history", "--format=json"], cwd=project))
    tags = [session["revision"]["tag"] for session in history["sessions"]]
    missed = 0
    for test, claimed in SPEED_UPS.items():
        series = next(
            s for s in history["series"] if s["test"].endswith(test) and s["name"] == "instructions"
        )
        steps = {tags[shift["to"]]: shift for shift in series["shifts"] if shift["kind"] == "step"}
        print(test)
        for tag, value in zip(tags, series["values"], strict=True):
            step = f"{steps[tag]['change']:+.1%} {steps[tag]['verdict']}" if tag in steps else ""
            print(f"  {tag:8}{value:12,}  {step:18}{'faster, says the changelog' * (tag in claimed)}")
        missed += sum(tag not in steps or steps[tag]["verdict"] != "improved" for tag in claimed)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if sys.argv[1:] else __doc__)
