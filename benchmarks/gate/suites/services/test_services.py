import multiprocessing
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import services

pytestmark = [pytest.mark.pmu, pytest.mark.parametrize("size", [1, 3, 8])]
PLAIN = ["in_threads", "through_a_queue", "in_a_new_pool", "in_a_program", "in_a_python", "asleep"]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(services.digest(int(self.path[1:])))


@pytest.fixture
def port():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        yield server.server_port
        server.shutdown()
        thread.join()


@pytest.fixture
def connection():
    ours, theirs = socket.socketpair()
    thread = threading.Thread(target=lambda: list(map(theirs.sendall, iter(lambda: theirs.recv(4), b""))))
    thread.start()
    with theirs:
        with ours:
            yield ours
        thread.join()


@pytest.fixture
def pool():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        yield pool


@pytest.mark.parametrize("name", [*PLAIN, "in_tasks", "in_a_large_block"])
def test_work(name, size):
    getattr(services, name)(size)


def test_file(tmp_path, size):
    services.saved(tmp_path / "file", size)


def test_http(pmu, port, size):
    assert pmu(services.fetched, port, size)


def test_echo(pmu, connection, size):
    pmu(services.echoed, connection, size)


def test_pool(pmu, pool, size):
    assert pmu(lambda: pool.map(services.digest, [size] * 4))
