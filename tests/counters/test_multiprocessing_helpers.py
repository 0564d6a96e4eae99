"""The processes that `multiprocessing` keeps for itself neither prevent a count nor hide work from it."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

TURNS = 3_000_000
TESTS = f"""
    import multiprocessing, time, pytest
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing.shared_memory import SharedMemory
    pytestmark = pytest.mark.pmu(rounds=1, warmup=0)

    def test_shared_memory():
        memory = SharedMemory(create=True, size=100)
        memory.close()
        memory.unlink()

    def test_spawn():
        pool = multiprocessing.get_context("spawn").Pool(1)
        pool.apply(sum, [range({TURNS})])
        pool.close()
        pool.join()

    @pytest.mark.parametrize("turns", [0, {TURNS}])
    def test_fork_server(turns):
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            pool.submit(sum, range(turns)).result()

    def test_still_working(request):
        worker = multiprocessing.get_context("forkserver").Process(target=time.sleep, args=[1000])
        worker.start()
        request.addfinalizer(worker.kill)
"""


@pytest.mark.slow
@pytest.mark.needs("valgrind", "cc")
def test_finished_workers_are_counted_and_a_running_one_is_refused(project):
    project.write("test_it.py", TESTS)
    result = project.pytest("--pmu-backend=valgrind", "--junitxml=junit.xml").expect(0, passed=4, skipped=1)
    cases = project.cases()
    assert "Wait for all that it starts" in cases.pop("test_still_working").message
    counts = {name: int(case.properties["pmu.instructions"]) for name, case in cases.items()}
    idle = counts["test_fork_server[0]"]
    assert min(counts["test_spawn"], counts[f"test_fork_server[{TURNS}]"]) - idle > 50 * TURNS, counts
    assert "started before the measurement" not in result.out


def test_the_python_back_end_never_takes_a_fork_servers_workers_for_no_work(project):
    project.write("test_it.py", TESTS)
    project.pytest("--pmu-backend=python", "-k", "fork_server").expect(0, skipped=2).says("started a process")
