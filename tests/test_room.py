"""A temporary folder without room is named as the cause, and never leads to a wrong count.

A limit on the size of files stands in for a full disk, which only root could make.
"""

import resource
import sys

import pytest

from pytest_pmu.room import NO_ROOM
from tests.plugin.against.library import Library
from tests.support.backends import PYTHON

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def limit(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_worker_cannot_start(project):
    project.write("test_it.py", "import pytest\n@pytest.mark.pmu\ndef test_it(): pass")
    project.env["PYTHONPATH"] = "/" + "/".join(["x" * 100] * 30)  # a worker gets it in a file
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"  # Python would leave its caches cut short
    result = project.pytest("--pmu-record=a.pmu", *PYTHON.options, preexec_fn=limit(2000))
    assert "Traceback" not in result.expect(1, failed=1).says(NO_ROOM).out


@pytest.mark.needs("git")
def test_a_revision_cannot_be_checked_out(project):
    library = Library(project)
    library.write("data.txt", "x" * 300_000)
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"
    result = library.flat().gate(preexec_fn=limit(200_000))
    assert "Traceback" not in result.expect(4).says(NO_ROOM).out


@pytest.mark.slow
@pytest.mark.needs("valgrind", "cc")
def test_a_child_that_cannot_report_leaves_no_count(project):
    project.write(
        "test_it.py",
        """
        import subprocess, pytest

        @pytest.mark.pmu(rounds=1, warmup=0)
        def test_it():
            subprocess.run("/bin/true; trap '' XFSZ; ulimit -f 1; /bin/true; /bin/true", shell=True)
        """,
    )
    project.pytest("--pmu-backend=valgrind").expect(0, skipped=1).says(NO_ROOM)
