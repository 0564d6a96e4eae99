"""The rig must never be green without having run a hardware test."""

import shutil
import sys

import pytest

from tests.support.needs import ROOT, why_missing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def rig(project):
    project.env["PYTHONPATH"] = str(ROOT)
    project.env.pop("CI", None)
    return project


def test_only_hardware_tests_run_and_a_skip_fails(rig):
    rig.write("pytest.ini", "[pytest]\nmarkers = needs\n")
    rig.write(
        "test_it.py",
        """
        import pytest

        def test_unmarked(): assert False

        @pytest.mark.needs("pmu")
        def test_runs(): pass

        @pytest.mark.needs("guest")
        def test_skips(): pytest.skip("no counter")
        """,
    )
    rig.env["PMU_GUEST_WANTED"] = "pmu,guest"
    rig.pytest("-p", "tests.guest.selection").expect(1, passed=1, failed=1).says(
        "must not skip", "no counter"
    )


def test_without_qemu_it_skips_except_in_ci(rig):
    if why_missing("pmu") is None:
        pytest.skip("this machine's own PMU would run the tests")
    rig.env["PATH"] = str(rig.path)
    rig.run(sys.executable, "-m", "tests.guest").expect(0).says("Skipped", "qemu-system-arm")
    rig.env["CI"] = "true"
    rig.run(sys.executable, "-m", "tests.guest").expect(2).says("CI must not skip")


@pytest.mark.skipif(not shutil.which("qemu-system-aarch64"), reason="needs QEMU (Debian: qemu-system-arm)")
def test_selecting_no_hardware_test_is_a_failure(rig):
    rig.run(sys.executable, "-m", "tests.guest", __file__).expect(2).says("no hardware test was selected")
