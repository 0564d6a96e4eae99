"""A server that is already running, counted by its pid. Page faults need perf_event, but no PMU."""

import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import pytest

SIZE = 40_000_000


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    file = tmp_path_factory.mktemp("served") / "large.bin"
    with file.open("wb") as stream:
        stream.truncate(SIZE)
    program = Path(__file__).with_name("download_server.py")
    with subprocess.Popen([sys.executable, program, file], stdout=subprocess.PIPE) as process:
        try:
            port = int(process.stdout.readline())
            download(port)  # the first request loads code
            yield SimpleNamespace(pid=process.pid, port=port)
        finally:
            process.terminate()


def download(port):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", "/")
        return len(connection.getresponse().read())


# A server that read the whole file into memory would touch about 10,000 new pages.
@pytest.mark.pmu("page-faults < 200", tolerance={"page-faults": 50}, warmup=0, rounds=3)
def test_a_download_is_streamed(pmu_counters, server):
    with pmu_counters("task-clock", pid=server.pid) as counts:
        assert download(server.port) == SIZE
    assert counts["task-clock"] > 0  # nanoseconds of the server's CPU time, without the client's
