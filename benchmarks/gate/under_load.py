"""Does a Django suite with no cached bytecode record the same figures idle and beside four busy processes?"""

import json
import sys
import tempfile

from applications import Application
from unchanged import busy_processes


def recorded(folder, busy):
    # An empty folder that is never written to leaves every module, Django's too, without bytecode.
    uncached = {"PYTHONPYCACHEPREFIX": f"{folder}-empty", "PYTHONDONTWRITEBYTECODE": "1"}
    shop = Application("django_shop", folder, **uncached)
    with busy_processes(busy):
        shop.pytest("--pmu-record=base.pmu", "--pmu-report=report.json", "--pmu-strict")
    measurements = json.loads((shop.path / "report.json").read_text())["measurements"]
    return {each["test"]: each["readings"][0] for each in measurements}


def main():
    with tempfile.TemporaryDirectory() as folder:
        idle, loaded = recorded(f"{folder}/idle", 0), recorded(f"{folder}/busy", 4)
    within = []
    for test, one in idle.items():
        other = loaded[test]
        within.append(abs(one["value"] - other["value"]) <= max(one["noise"], other["noise"]))
        change, noise = other["value"] / one["value"] - 1, one["noise"] / one["value"]
        print(
            f"{test}: {one['value']:,} idle, {change:+.4%} loaded, noise {noise:.3%}, first {one['first']:,}"
        )
    print(f"within the stated noise: {sum(within)} of {len(within)}")
    return not all(within)


if __name__ == "__main__":
    sys.exit(main())
