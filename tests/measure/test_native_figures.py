"""The figures of the native back end, where a test names them."""

import pytest

from pytest_pmu.backends.protocol import Cost, ImportedModule
from pytest_pmu.measure.job import Preparation
from pytest_pmu.measure.native.preparation import spent_on
from pytest_pmu.model import Frame

pytestmark = pytest.mark.needs("linux")

BOUNDED = """
    import hashlib, mmap, subprocess, sys, time
    import pytest

    kept = []

    def spin():
        began = time.process_time()
        while time.process_time() < began + 0.03:
            pass

    @pytest.mark.pmu("cpu-time >= 30ms", "cpu-time < 60ms", "wall-time >= 80ms")
    def test_spins_and_sleeps():
        spin()
        time.sleep(0.05)

    @pytest.mark.pmu("cpu-time >= 50ms")
    def test_child(pmu):
        pmu.command([sys.executable, "-c", "import time\\nwhile time.process_time() < 0.05: pass"])

    @pytest.mark.pmu("peak-rss > 39MB", "peak-rss < 44MB")
    def test_maps():
        with mmap.mmap(-1, 40_000_000) as area:
            area[::4000] = bytes(10_000)

    @pytest.mark.pmu("peak-rss > 40MB", "peak-rss < 60MB")
    def test_child_holds():
        subprocess.run([sys.executable, "-S", "-c", "import time; x = b'x' * 40_000_000; time.sleep(0.5)"])

    @pytest.mark.pmu("retained-bytes >= 50kB", "retained-bytes < 52kB")
    def test_leaks():
        kept.append(b"x" * (50_000 + len(kept)))

    @pytest.mark.pmu("retained-bytes < 100")
    def test_does_not_leak(pmu):
        pmu(lambda: [b"x" * 50_000] + kept)

    @pytest.mark.pmu("cpu-time < 10ms")
    def test_breaks_its_bound():
        spin()
"""


def test_they_work_in_bounds_on_any_back_end(project):
    project.write("test_bounded.py", BOUNDED)
    result = project.pytest("--pmu-backend=python").expect(1, passed=6, failed=1)
    result.says("FAILED test_bounded.py::test_breaks_its_bound")


@pytest.mark.slow
def test_a_named_time_is_stored_and_not_gated_against_a_file(project):
    test = "import pytest, time\n@pytest.mark.pmu(events='bytecodes,wall-time')\ndef test(): time.sleep({})"
    project.write("test_it.py", test.format(0.002))
    project.pytest("--pmu-record=base.pmu", "--pmu-also=none").expect(0)
    assert project.values("base.pmu", "wall-time")["test"] >= 2e6
    project.write("test_it.py", test.format(0.05))
    project.pytest("--pmu-compare=base.pmu", "--pmu-also=none").expect(0).says("not gated")


def test_a_library_that_only_a_new_module_needs_is_charged_though_a_plugin_has_loaded_it():
    def module(name, importer="", checksum=0, cost=1, imports=()):
        frame = Frame(f"import {name}", own=name.startswith("shelf"))
        return {name: ImportedModule(importer, frame, checksum, Cost(cost), frozenset(imports))}

    library = module("asyncio", "plugin", cost=100)
    before = Preparation(modules=library | module("shelf"), fixtures=Cost())
    added = module("shelf", checksum=1, imports=["shelf.new"]) | module(
        "shelf.new", "shelf", imports=["asyncio"]
    )
    after = Preparation(modules=library | added, fixtures=Cost())
    spent = [
        spent_on(*sides, ["cpu-time"])["import(cpu-time)"] for sides in ((before, after), (after, before))
    ]
    assert [each.total for each in spent] == [1, 102]
