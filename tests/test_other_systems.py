"""Importing and running with what macOS and Windows lack hidden. It stands in for those systems."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it disguises Linux")

_LINUX_ONLY = """
    os.sched_getaffinity os.sched_setaffinity os.memfd_create os.pidfd_open os.eventfd os.pipe2 os.O_PATH
    os.O_TMPFILE os.posix_fadvise os.posix_fallocate os.fdatasync os.waitid select.epoll
    signal.pidfd_send_signal signal.SIGRTMIN resource.RUSAGE_THREAD resource.prlimit mmap.MAP_POPULATE
    mmap.MADV_NOHUGEPAGE mmap.MADV_DONTFORK time.CLOCK_BOOTTIME fcntl.F_SETPIPE_SZ
"""
_UNIX_ONLY = """
    fcntl resource pwd grp termios os.fork os.register_at_fork os.uname os.getuid os.geteuid os.getgid
    os.setsid os.getpgid os.sysconf os.getloadavg os.pread os.pwrite os.readv os.fchmod os.chown os.wait4
    os.mkfifo os.O_CLOEXEC os.O_NONBLOCK os.O_DIRECTORY os.O_NOFOLLOW os.WNOHANG select.poll signal.SIGKILL
    signal.SIGALRM signal.SIGHUP signal.SIGCHLD signal.setitimer signal.pthread_sigmask mmap.MAP_SHARED
    mmap.MAP_PRIVATE mmap.PROT_READ mmap.PROT_WRITE mmap.PROT_EXEC time.clock_gettime time.clock_gettime_ns
    time.CLOCK_MONOTONIC socket.AF_UNIX os.killpg
"""
SYSTEMS = {"darwin": ("posix", _LINUX_ONLY.split()), "win32": ("nt", (_LINUX_ONLY + _UNIX_ONLY).split())}

# Only our own modules are deceived: pytest and the standard library still have to run on Linux.
DISGUISE = """
    import builtins, errno, functools, os, sys, types

    OTHER = {"sys.platform": PLATFORM, "os.name": OS_NAME}
    real_import = builtins.__import__

    def ours(names):
        return (names.get("__package__") or "").partition(".")[0] == "pytest_pmu"

    class Disguised:
        __slots__ = ("module",)
        __dict__ = property(lambda self: vars(self.module))

        def __init__(self, module):
            object.__setattr__(self, "module", module)

        def __getattr__(self, name):
            dotted = f"{self.module.__name__}.{name}"
            if dotted in HIDDEN:
                raise AttributeError(f"no {dotted} on {PLATFORM}")
            return OTHER[dotted] if dotted in OTHER else getattr(self.module, name)

        def __setattr__(self, name, value):
            setattr(self.module, name, value)

    def disguised_import(name, globals=None, locals=None, fromlist=(), level=0):
        if not ours(globals or {}) or globals["__name__"] == "pytest_pmu.unpatched":
            return real_import(name, globals, locals, fromlist, level)
        if name in HIDDEN or any(f"{name}.{member}" in HIDDEN for member in fromlist or ()):
            raise ImportError(f"no {name} on {PLATFORM}")
        module = real_import(name, globals, locals, fromlist, level)
        if name == "pytest_pmu.unpatched":
            return types.SimpleNamespace(**{n: disguised(n, getattr(module, n)) for n in fromlist})
        return disguised(name, module)

    def disguised(name, module):
        return Disguised(module) if any(each.startswith(f"{name}.") for each in [*HIDDEN, *OTHER]) else module

    def visible(path):
        if str(path).startswith(("/proc", "/sys")):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        return path

    def audit(event, arguments):
        if event in ("open", "os.listdir", "os.scandir"):
            visible(arguments[0])
        if event == "ctypes.dlsym" and arguments[1] in ("syscall", "personality", "prctl"):
            raise AttributeError(f"no {arguments[1]} on {PLATFORM}")

    builtins.__import__ = disguised_import
    os.stat = functools.partial(lambda stat, path, **options: stat(visible(path), **options), os.stat)
    sys.addaudithook(audit)
"""

SUITE = """
    import os, sys, pytest

    def work():
        for _ in range(int(os.environ.get("ITEMS", 1000))):
            pass

    def test_unmarked():
        pass

    @pytest.mark.pmu("bytecodes < 10k")
    def test_bytecodes():
        work()

    @pytest.mark.pmu(events="bytecodes")
    def test_benchmark(benchmark):
        benchmark(work)

    @pytest.mark.pmu("instructions < 1G")
    def test_linux_instructions():
        pass

    @pytest.mark.pmu("page-faults < 100", "context-switches < 100", sample=True)
    def test_linux_kernel():
        pass

    @pytest.mark.pmu
    def test_linux_command(pmu):
        pmu.command([sys.executable, "-c", ""], check=True)

    def test_linux_counters(pmu_counters):
        with pmu_counters("page-faults") as counts:
            pass
        assert counts["page-faults"] < 100
"""


@pytest.fixture(params=SYSTEMS)
def system(request, project):
    os_name, hidden = SYSTEMS[request.param]
    settings = f"    PLATFORM, OS_NAME, HIDDEN = {request.param!r}, {os_name!r}, {hidden!r}"
    project.write("disguise/sitecustomize.py", settings + DISGUISE)
    project.write("test_it.py", SUITE)
    project.write("pytest.ini", "[pytest]\npmu_benchmark = true\nfilterwarnings = error\n")
    project.env.update(PYTHONPATH=str(project.path / "disguise"), PATH=str(project.path))
    return project


def test_the_public_names_import(system):
    system.run(sys.executable, "-c", "from pytest_pmu import *; Counters, mark").expect(0)


def test_bytecodes_are_counted_and_what_needs_linux_is_skipped_with_that_reason(system):
    system.pytest().expect(0, passed=3, skipped=4).says("needs Linux")


def test_the_gate_and_the_command_work(system):
    selection = ("-k", "not linux")
    system.pytest("--pmu-record=base.pmu", *selection).expect(0, passed=3)
    system.env["ITEMS"] = "1100"
    red = system.pytest("--pmu-compare=base.pmu", "--pmu-report=report.html", *selection)
    red.expect(1, passed=1, failed=2).says("bytecodes rose")
    (new,) = (system.path / ".pmu").glob("*.pmu")
    for status, *words in (
        (1, "diff", "base.pmu", new),
        (0, "accept", "base.pmu", new),
        (0, "merge", "-o", "all.jsonl", "base.pmu"),
        (0, "history"),
        (0, "doctor"),
        (0, "list"),
        (0, "encode", "cycles"),
        (0, "eval", "IPC", "instructions=3", "cycles=2"),
        (0, "capture", "--help"),
    ):
        assert "Traceback" not in system.command(*words).expect(status).out
