"""The line that says how far a run is."""

from pytest_pmu.report.progress import Tracker


def test_the_estimate_leaves_out_the_start_of_the_measuring_process():
    tracker = Tracker()
    assert tracker.line(0, 80) == ""
    tracker.add("measuring", "a", 100, 0)
    assert tracker.line(50, 80) == "pmu: measuring, 1 of 100: a"
    for test, now in (("b", 60), ("b", 61), ("c", 63)):
        tracker.add("measuring", test, 100, now)
    assert tracker.line(64, 80) == "pmu: measuring, 3 of 100, about 5 min left: c"
    tracker.add("measuring again", "c", 2, 66)
    assert tracker.line(66, 80) == "pmu: measuring again, 1 of 2: c"


def test_an_id_is_inert_and_fits():
    tracker = Tracker()
    tracker.add("measuring", "t.py::test[\x1b[2J\n" + "x" * 200 + "]", 1, 0)
    for width in (10, 40, 80):
        assert tracker.line(0, width).isprintable() and len(tracker.line(0, width)) <= width
