"""What the tool counts beside instructions: system calls, waiting and stalls."""

import pytest

from pytest_pmu.backends.valgrind.readings import readings_of
from pytest_pmu.events.catalog import EventCatalog
from tests.native.tool.running import compile_c, run_script

pytestmark = pytest.mark.needs("valgrind", "cc")
MS = 10**6
ASKED = {"sleep": 30, "short sleeps": 1, "sync": 5, "no wait": 0}
ASKED |= dict.fromkeys(("select", "poll", "epoll", "usleep", "signal"), 7)

SCRIPT = """
    import contextlib, ctypes, mmap, select, signal, socket, subprocess, threading, time

    zero, file = os.open("/dev/zero", os.O_RDONLY), os.open("file", os.O_WRONLY | os.O_CREAT)
    one, other = socket.socketpair()
    count("calls", lambda: [(os.getppid(), time.monotonic(), bytes(1 << 20)) for _ in range(50)])
    count("bytes", lambda: (os.read(zero, 1000), os.write(file, bytes(200)), one.send(b"ab"), other.recv(9)))
    count("long read", lambda: os.read(zero, 200_000_000))
    count("sleep", lambda: time.sleep(0.03))
    count("select", lambda: select.select([], [], [], 0.007))
    count("lock", lambda: threading.Event().wait(0.03))
    count("sync", lambda: os.fsync(file))
    epoll, libc = select.epoll(), ctypes.CDLL(None)
    count("poll", lambda: select.poll().poll(7))
    count("epoll", lambda: epoll.poll(0.007))
    count("usleep", lambda: libc.usleep(7000))
    count("signal", lambda: signal.sigtimedwait([signal.SIGUSR1], 0.007))
    count("short sleeps", lambda: [time.sleep(0.00001) for _ in range(100)])

    def ask_for_nothing():
        select.select([], [], [], 0)
        select.select([], [one], [], 9)
        libc.nanosleep(ctypes.c_void_p(8), None)
        with contextlib.suppress(OSError): one.recv(1, socket.MSG_DONTWAIT)
        with contextlib.suppress(OSError): os.fsync(one)

    count("no wait", ask_for_nothing)
    count("mapping", lambda: mmap.mmap(-1, 3 << 20))

    def joined(target):
        thread = threading.Thread(target=target)
        thread.start()
        thread.join()

    count("own sleeper", lambda: joined(lambda: time.sleep(0.03)))
    count("own worker", lambda: joined(loop_of(30_000_000)))
    child = subprocess.Popen(["sh", "-c", "read x; sleep 0.2; echo"], stdin=-1, stdout=-1, bufsize=0)
    count("other program", lambda: (child.stdin.write(b"\\n"), child.stdout.read(1)), children=False)

    gather = ctypes.CDLL("./gather.so").gather
    for name, bits in (("warm-up", 23), ("near", 10), ("far", 23)):
        count(name, lambda: gather(bits))
"""
GATHER = """
    long data[1 << 23];
    long gather(int bits) {
        unsigned long sum = 0, at = 1;
        for (int i = 0; i < 200000; i++) sum += data[(at = at * 6364136223846793005 + 1) >> (64 - bits)];
        return sum;
    }
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resources")
    compile_c(folder, "gather.so", GATHER, "-shared", "-fPIC")
    return run_script(folder, SCRIPT, "--stalls=yes")


def test_calls_are_counted_without_those_for_clocks_and_memory(results):
    assert (results.count("calls", "syscalls"), results.count("bytes", "syscalls")) == (50, 4)
    assert results.count("bytes", "io-bytes") == 1204
    assert results.count("mapping", "bytes mapped by other allocators") == 3 << 20


def waiting(results, case):
    groups = tuple(EventCatalog().parse("blocked-time"))
    return readings_of(groups, results[case]["counts"], {})[0]


@pytest.mark.parametrize(("case", "milliseconds"), ASKED.items())
def test_waiting_that_the_code_asks_for_is_what_it_asked_for_on_any_machine(results, case, milliseconds):
    assert waiting(results, case).raw == pytest.approx(milliseconds * MS, abs=1000)


@pytest.mark.parametrize("case", ["own sleeper", "lock"])
def test_a_wait_that_other_work_shortens_is_no_more_than_was_asked_for(results, case):
    """Newer Pythons take their own work off a lock's timeout."""
    assert 10 * MS < waiting(results, case).raw <= 30 * MS


def test_a_sync_has_one_price_however_quick_the_disk_is(results):
    assert (waiting(results, "sync").value, waiting(results, "sync").noise) == (5 * MS, None)


def test_another_programs_time_is_waiting_that_was_not_asked_for(results):
    assert results.count("other program", "blocked-time") > 100 * MS
    assert results.count("other program", "time asked to wait") == 0


@pytest.mark.parametrize("case", ["long read", "own worker"])
def test_work_is_not_waiting(results, case):
    assert results.count(case, "blocked-time") < results.count(case, "time elapsed") / 2


def test_a_far_gather_stalls_with_the_same_instructions(results):
    instructions = results.count("near")
    assert results.count("far") == pytest.approx(instructions, rel=0.01)
    assert (
        results.count("near", "stalls")
        < 0.05 * instructions
        < 5 * instructions
        < results.count("far", "stalls")
    )
