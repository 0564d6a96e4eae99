"""What is said of an instruction that valgrind cannot run."""

import platform

import pytest

from pytest_pmu.backends.valgrind.failures import explain_death
from pytest_pmu.backends.valgrind.tool.launch import CountingTool
from pytest_pmu.backends.valgrind.unknown_instructions import described
from tests.native.tool.running import compile_c, the_tool

# Machine code as an assembler gives it, and words of the cause.
CODE = {
    "x86_64": {
        "62f17d48efc0": "AVX-512",  # vpxord zmm0, zmm0, zmm0
        "c5fb92c8": "AVX-512",  # kmovd k1, eax
        "c4e1fb92c8": "AVX-512",  # kmovq k1, rax
        "0f0b": "a trap",  # ud2
        "c4e27849c0": "Try a newer valgrind",  # tilerelease
    },
    "aarch64": {
        "e0c3bfb8": "that valgrind knows from version 3.26",  # ldapr w0, [sp]
        "e8c3bf38": "LDAPR",  # ldaprb w8, [sp]
        "0030a004": "SVE",  # eor z0.d, z0.d, z0.d
        "00000000": "a trap",  # udf 0
        "ff0008c0": "Try a newer valgrind",  # zero {za}
    },
}


@pytest.mark.parametrize(("machine", "code"), [(machine, code) for machine in CODE for code in CODE[machine]])
def test_the_cause_is_that_of_the_instruction(machine, code):
    text = described({"bytes": code.ljust(16, "9"), "object": "/lib/libfast.so"}, machine)
    assert CODE[machine][code] in text and "in libfast.so" in text
    assert ("AVX" in text) == ("AVX" in CODE[machine][code])


def death_by(project, statement):
    compile_c(project.path, "program", f"#include <signal.h>\nint main(void) {{ {statement}; }}")
    command = CountingTool(words=tuple(the_tool().command())).command(project.path, project.path)
    process = project.start(*command, "./program")
    output, _ = process.communicate()
    return explain_death(project.path, process.pid, process.returncode, output)


def running(code):
    return f'__asm__ volatile(".byte {", ".join(map(str, bytes.fromhex(code)))}")'


@pytest.mark.slow
@pytest.mark.needs("valgrind", "cc")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it has x86 instructions")
def test_the_tool_reports_the_instruction_and_its_binary(project):
    assert "in program, at the code 62 f1 7d 48 ef c0" in death_by(project, running("62f17d48efc0"))
    assert "a trap" in death_by(project, "__builtin_trap()")
    assert death_by(project, "raise(SIGILL)") == ""


@pytest.mark.needs("guest", "valgrind", "cc")
def test_ldapr_is_named_on_arm(project):
    assert "in program, at the code 0xb8bfc3e0. That is LDAPR" in death_by(project, running("e0c3bfb8"))
