"""Coroutine functions as the callable of `pmu` and `benchmark`."""

import pytest

from tests.support.backends import EXACT, LIBRARY, PYTHON

PLUGINS = ("-pasyncio", "-panyio", "--pmu-benchmark")
HEAD = """
        import asyncio, functools, pytest
        from library import work
        from pytest_pmu import PmuError

        @pytest.fixture
        def anyio_backend(): return "asyncio"

        async def fetch(turns=1000):
            await asyncio.sleep(0)
            return work(turns)
"""


@pytest.mark.parametrize("backend", EXACT)
@pytest.mark.slow
def test_a_coroutine_is_counted_to_its_end_wherever_it_runs(project, backend):
    project.write("library.py", LIBRARY)
    project.write(
        "test_it.py",
        HEAD
        + """
        def test_plain(pmu): pmu.run(functools.partial(work, 1000), name="fetch")
        def test_sync(pmu): assert pmu(fetch) == work(1000)

        @pytest.mark.asyncio
        async def test_asyncio(pmu): assert await pmu(fetch) == work(1000)

        @pytest.mark.anyio
        async def test_anyio(pmu): assert await pmu(fetch) == work(1000)
        """,
    )
    project.pytest(*PLUGINS, *backend.options, "--pmu-record=a.pmu").expect(0, passed=4)
    counts = project.values("a.pmu", backend.event)
    plain = counts.pop("test_plain/fetch")
    assert len(counts) == 3
    # One turn of the event loop is in the count, and neither its creation nor the repeats.
    assert all(plain < count < 1.3 * plain for count in counts.values()), (plain, counts)
    if backend is PYTHON:
        project.env["EXTRA"] = "0.05"
        result = project.pytest(*PLUGINS, *backend.options, "--pmu-compare=a.pmu")
        result.expect(1, failed=4).says("work library.py:")


def test_every_form_of_call(project):
    project.write("library.py", LIBRARY)
    project.write(
        "test_it.py",
        HEAD
        + """
        def test_lambda_counts_both_parts_in_one_run(pmu):
            pmu.run(lambda: fetch(work(1000) and 1000), rounds=1, warmup=0)
            assert 10_000 < pmu.counts["bytecodes"] < 20_000

        @pytest.mark.parametrize("function", [fetch, work])
        def test_setup_is_awaited_and_not_counted(pmu, function):
            async def setup(): return await fetch(10_000) and 1000
            assert pmu.run(function, setup=setup) == work(1000)
            assert 5000 < pmu.counts["bytecodes"] < 10_000

        def test_one_loop_serves_all_calls_and_the_threads_own_stays(pmu):
            asyncio.set_event_loop(own := asyncio.new_event_loop())
            loops = []
            async def note(): loops.append(asyncio.get_running_loop())
            pmu(note)
            assert len(loops) > 1 and len(set(loops)) == 1 and loops[0].is_closed()
            assert asyncio.get_event_loop() is own
            own.close()

        def test_scaling(pmu):
            counts = pmu.scaling(fetch, setup=int, sizes=[1000, 10_000], at_most="n")
            assert counts[10_000] > 8 * counts[1000]

        def test_exception(pmu):
            async def fail(): raise KeyError(await fetch())
            with pytest.raises(KeyError): pmu(fail)

        def test_stop_iteration_stays_what_it_is(pmu):
            with pytest.raises(StopIteration): pmu(lambda: next(iter(())))

        def test_benchmark(benchmark):
            assert benchmark(fetch, 10) == 45 and benchmark.stats["mean"] > 0

        @pytest.mark.asyncio
        async def test_pedantic(benchmark):
            log = []
            async def call(): log.append(await fetch(1) or "call")
            await benchmark.pedantic(call, teardown=lambda: log.append("teardown"), rounds=3)
            assert log == ["call", "teardown"] * 3

        @pytest.mark.asyncio
        async def test_inside_a_block(pmu):
            with pmu.measure() as outer:
                await pmu(fetch)
                inner = pmu.counts
            assert 5000 < inner["bytecodes"] < outer["bytecodes"] < 10_000

        @pytest.mark.asyncio
        async def test_cancelling_a_repeat_is_not_swallowed(pmu):
            calls = []
            async def cancel_second():
                calls.append(1)
                if len(calls) == 2: asyncio.current_task().cancel()
                await fetch()
            with pytest.raises(asyncio.CancelledError): await asyncio.create_task(pmu(cancel_second))
        """,
    )
    project.pytest(*PLUGINS, *PYTHON.options, "-Werror::RuntimeWarning").expect(0, passed=11)


def test_what_is_not_awaited_in_turn_fails(project):
    project.write("library.py", LIBRARY)
    project.write(
        "test_it.py",
        HEAD
        + """
        pytestmark = pytest.mark.asyncio

        async def test_forgotten(pmu): pmu(work, 1); pmu(fetch)
        async def test_benchmark(benchmark): benchmark(fetch)
        async def test_left_running(pmu): asyncio.create_task(pmu(fetch)); await asyncio.sleep(0)
        async def test_at_once(pmu): await asyncio.gather(pmu(fetch), pmu(fetch))
        async def test_scaling(pmu): pmu.scaling(fetch, setup=int, sizes=[10, 100], at_most="n")

        async def test_lazy(pmu):
            async def lazy(): return map(work, [1000])
            await pmu(lazy)
        """,
    )
    result = project.pytest(*PLUGINS, *PYTHON.options, "--junitxml=junit.xml").expect(1, failed=6)
    assert "never awaited" not in result.out
    causes = dict.fromkeys(("forgotten", "benchmark", "left_running"), "did not await it")
    causes |= {"at_once": "together with another", "scaling": "cannot await", "lazy": "a lazy map"}
    for name, cause in causes.items():
        assert cause in project.cases()[f"test_{name}"].message
