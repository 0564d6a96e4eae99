"""Work that a region cannot see must not pass as a small count."""

import platform
import shutil
import subprocess

import pytest

from tests.support.backends import PYTHON


def test_a_callable_that_leaves_its_work_for_later_is_refused(project):
    project.write(
        "test_it.py",
        """
        import asyncio, pytest
        from concurrent.futures import ThreadPoolExecutor
        from multiprocessing.pool import ThreadPool
        from pytest_pmu import PmuError

        class Awaitable:
            def __await__(self): yield

        def finished():
            future = asyncio.Future()
            future.set_result(1)
            return future

        CALLABLES = {
            "task": lambda: asyncio.create_task(asyncio.sleep(0)),
            "tasks": lambda: [asyncio.create_task(asyncio.sleep(0))],
            "gather": lambda: asyncio.gather(asyncio.sleep(0)),
            "awaitable": Awaitable,
            "submitted": lambda: ThreadPoolExecutor().submit(int),
            "applied": lambda: ThreadPool(1).apply_async(int),
            "fine-finished": finished,
            "fine-waited": lambda: ThreadPoolExecutor().submit(int).result(),
        }

        def measure(fixture, name):
            async def main(): fixture(CALLABLES[name])
            if name.startswith("fine"):
                return asyncio.run(main())
            with pytest.raises(PmuError, match="before its work was done"):
                asyncio.run(main())

        @pytest.mark.parametrize("name", CALLABLES)
        def test_pmu(pmu, name): measure(pmu, name)

        @pytest.mark.parametrize("name", CALLABLES)
        def test_benchmark(benchmark, name): measure(benchmark, name)
        """,
    )
    project.pytest("--pmu-benchmark", *PYTHON.options).expect(0, passed=4, skipped=12)  # they have no figure


def test_a_native_callable_is_not_counted_in_bytecodes(project):
    project.write(
        "test_it.py",
        """
        import re, pytest
        pytestmark = pytest.mark.pmu("bytecodes < 1000")

        def test_match(pmu): pmu(re.compile("a*").match, "a" * 1000)
        def test_sorted(benchmark): benchmark(sorted, range(1000))
        def test_with_key(pmu): pmu(sorted, range(10), key=lambda number: -number)
        def test_empty(): pass
        """,
    )
    result = project.pytest("--pmu-benchmark", "--pmu-record=a.pmu", *PYTHON.options)
    result.expect(0, passed=2, skipped=2).says("count instructions instead")
    assert project.values("a.pmu", "bytecodes").keys() == {"test_with_key/sorted", "test_empty"}


def test_control_characters_in_a_regions_name_leave_the_junit_file_well_formed(project):
    project.write("test_it.py", r"def test_it(pmu): pmu.run(lambda: 1, name='é\x1b[1m\x00\uffff')")
    project.pytest("--junitxml=junit.xml", *PYTHON.options).expect(0, passed=1)
    assert "pmu.é#x1B[1m#x00#xFFFF.bytecodes" in project.cases()["test_it"].properties


@pytest.mark.needs("valgrind", "cc", "binutils")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it has x86 instructions")
@pytest.mark.slow
def test_commands_that_valgrind_cannot_run_or_has_no_symbols_for(project):
    project.write("avx512.c", 'int main(void) { __asm__("vpaddd %zmm0, %zmm0, %zmm0"); }')
    project.write(
        "spawns.c",
        """
        #include <stdio.h>
        #include <stdlib.h>
        int main(void) {
            for (volatile int turn = 0; turn < 2000000; turn++) {}
            return system(":") + system(":") + pclose(popen(":", "r"));
        }
        """,
    )
    for name in ("avx512", "spawns"):
        project.run("cc", "-o", name, f"{name}.c").expect(0)
    # Valgrind finds a library's debug symbols by these two sections.
    libc = subprocess.check_output(["cc", "-print-file-name=libc.so.6"], text=True).strip()
    (project.path / "bare").mkdir()
    copy = shutil.copy(libc, project.path / "bare")
    project.run("objcopy", "-R", ".note.gnu.build-id", "-R", ".gnu_debuglink", copy).expect(0)
    project.write(
        "test_it.py",
        """
        import os, pytest
        pytestmark = pytest.mark.pmu("instructions < 1G", backend="valgrind", rounds=1, warmup=0)

        def test_alone(pmu): pmu.command(["./avx512"])
        def test_piped(pmu): pmu.command("./avx512 | :", shell=True, check=True)

        def test_spawns(pmu):
            pmu.command(["./spawns"], check=True, env={})
            usual = pmu.counts["instructions"]
            pmu.command(["./spawns"], check=True, env={"LD_LIBRARY_PATH": os.path.abspath("bare")})
            assert pmu.counts["instructions"] == pytest.approx(usual, rel=0.05) and usual < 15e6
        """,
    )
    project.pytest("--junitxml=junit.xml").expect(0, passed=1, skipped=2)
    assert all("AVX-512" in project.cases()[name].message for name in ("test_alone", "test_piped"))
