"""Each process that a region or a command starts is counted exactly once, or there is no count."""

import platform

import pytest

from tests.native.tool.running import compile_c, run_script

pytestmark = [pytest.mark.slow, pytest.mark.needs("valgrind", "cc")]

WORK = 20_000_000
# Each letter of the argument is one step. "w" is WORK instructions.
PROGRAM = r"""
    #include <pthread.h>
    #include <signal.h>
    #include <spawn.h>
    #include <stdlib.h>
    #include <sys/syscall.h>
    #include <sys/wait.h>
    #include <unistd.h>

    static void *work(void *nothing) {
        long turns = 10000000;
    #ifdef __x86_64__
        __asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns));
    #else
        __asm__ volatile("1: subs %0, %0, 1; b.ne 1b" : "+r"(turns));
    #endif
        return nothing;
    }
    static void give_up(int signal) { _exit(signal); }

    int main(int count, char **words) {
        char *child[] = {words[0], "w", NULL}, *nothing[] = {NULL};
        pid_t pid;
        pthread_t thread;
        for (char *step = words[count - 1]; *step; step++) switch (*step) {
            case 'w': work(NULL); break;
            case 'f': if (!fork()) { work(NULL); _exit(0); } wait(NULL); break;
            case 'v': if (!vfork()) execve(child[0], child, nothing); wait(NULL); break;
            case 'p': posix_spawn(&pid, child[0], NULL, NULL, child, nothing); wait(NULL); break;
            case 's': if (system("./program w")) abort(); break;
            case 'm': execl("/no/such/program", "none", NULL); break;
            case 'e': execl(words[0], words[0], step + 1, NULL); break;
            case 't': pthread_create(&thread, NULL, work, NULL); pthread_join(thread, NULL); break;
            case 'c': for (int descriptor = 0; descriptor < 1024; descriptor++) close(descriptor); break;
            case 'x': syscall(SYS_exit, 0); break;
            case 'k': if (!fork()) { kill(getppid(), SIGKILL); _exit(0); } pause(); break;
            case 'T': raise(SIGTERM); break;
            case 'P': signal(SIGPIPE, SIG_DFL); while (write(1, "y\n", 2)); break;
            case 'r': if (read(0, &pid, 1) < 0) abort(); break;
            case 'h': signal(SIGILL, give_up); break;
    #ifdef __x86_64__
            case 'z': __asm__ volatile(".byte 0x62, 0xf1, 0x7d, 0x48, 0xef, 0xc0"); break; /* vpxord zmm0 */
    #else
            case 'z': __asm__ volatile(".inst 0x04a03000"); break; /* an SVE eor */
    #endif
        }
        return 0;
    }
"""
TIMES = {"w": 1, "wf": 2, "wv": 2, "wp": 2, "wss": 3, "wmmw": 2, "wew": 2, "wefew": 3, "wt": 2, "wcx": 1}
FAULTS = {
    "./program wk": "process-killed",
    "./program wT": "process-killed",
    "./program wT | cat; true": "process-killed",
    "./program wz": "unknown-instruction",
    "./program wz | cat; true": "unknown-instruction",
    "./program whz; true": "unknown-instruction" if platform.machine() == "x86_64" else None,
    "exec 3<&0; ./program r <&3 &": "process-outlived",
    "./privileged w": "process-unfollowed",
}
TRACKER = "from multiprocessing.resource_tracker import main;main(5)"
# Arguments of a program that does nothing, and whether they are a resource tracker's.
TRACKERS = {
    ("-B", "-c", TRACKER): True,
    ("-c", "from joblib.externals.loky.backend.resource_tracker import main; main(5, False)"): True,
    ("-e", TRACKER): False,
    ("-c", TRACKER, "more"): False,
    ("-c", f"{TRACKER}; work()"): False,
    ("-c", f"from os import system; {TRACKER}"): False,
    ("-c", "from app.resource_tracker import main_loop; main_loop()"): False,
}

SCRIPT = f"""
    import subprocess
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
    from functools import partial
    from multiprocessing import get_context
    describe_python(FOLDER)
    work = loop_of({WORK // 2})
    def task(_): work()
    def run(steps): subprocess.run(["./program", steps], check=True)

    def in_fork():
        work()
        if not os.fork():
            work()
            os._exit(0)
        os.wait()

    def in_pool():
        with ProcessPoolExecutor(2, get_context("fork")) as pool:
            list(pool.map(task, range(10)))

    def from_thread():
        with ThreadPoolExecutor() as pool: pool.submit(run, "w").result()

    def around_command():
        work()
        command("inner", ["./program", "wf"])

    def on_lines():
        run("w")
        run("wfp")

    for steps in {list(TIMES)}: command(steps, ["./program", steps])
    for words in {list(TRACKERS)}: command(str(words), ["true", *words])
    reading, writing = os.pipe()
    for line in {list(FAULTS)}: command(line, line, shell=True, stdin=reading)
    os.close(writing)
    command("pipeline", "./program wP | head -1", shell=True, capture_output=True)
    count("fork", in_fork)
    in_pool()
    count("pool", in_pool)
    count("run", partial(run, "wfp"))
    count("posix_spawn", lambda: os.waitpid(os.posix_spawn("./program", ["./program", "w"], {{}}), 0))
    count("system", lambda: [os.system("./program w") for _ in range(2)])
    count("alone", partial(run, "wf"), children=False)
    count("from thread", from_thread)
    count("from an ignored thread", from_thread, threads=False)
    count("outer", around_command)
    count("lines", on_lines)
    count("killed", partial(os.system, "./program wk"))
    started = []
    count("outlived", lambda: started.append(subprocess.Popen(["./program", "r"], stdin=subprocess.PIPE)))
    count("afterwards", started[0].communicate)
    results["maps"] = subprocess.check_output(["cat", "/proc/self/maps"], text=True)

    counter = RegionCounter(Scope(), FOLDER, profile=True)
    counter.prepare()
    counter.begin()
    if not os.fork():
        counter.end()
        work()
        os._exit(0)
    os.wait()
    counter.end()
    keep("child leaves the region", counter.collect())
"""


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("processes")
    compile_c(folder, "program", PROGRAM, "-pthread")
    (folder / "privileged").write_bytes((folder / "program").read_bytes())
    (folder / "privileged").chmod(0o4755)
    return run_script(folder, SCRIPT)


def about(times):
    """Starting a program costs some hundred thousand instructions."""
    return pytest.approx((times + 0.1) * WORK, abs=0.1 * WORK)


@pytest.mark.parametrize(("steps", "times"), TIMES.items())
def test_a_command_is_counted_with_all_that_it_starts(counted, steps, times):
    assert counted.count(steps) == about(times)
    assert sum(counted.profile(steps, "native instructions").costs.values()) == about(times)


@pytest.mark.parametrize(("line", "code"), FAULTS.items())
def test_a_command_that_was_cut_short_is_not_counted(counted, line, code):
    assert counted[line].get("code") == code, counted[line]


def test_the_cause_names_the_program_and_the_signal(counted):
    assert "`program` was killed by SIGTERM" in counted["./program wT | cat; true"]["text"]
    assert platform.machine() != "x86_64" or "AVX-512" in counted["./program wz | cat; true"]["text"]


def test_a_pipeline_may_end_because_its_reader_has_enough(counted):
    assert counted.count("pipeline") > WORK


@pytest.mark.parametrize(
    ("case", "times"),
    [
        ("fork", 2),
        ("run", 3),
        ("posix_spawn", 1),
        ("system", 2),
        ("alone", 0),
        ("from an ignored thread", 0),
        ("inner", 2),
        ("outer", 3),
        ("afterwards", 0),
        ("child leaves the region", 1),
    ],
)
def test_a_region_is_counted_with_all_that_it_starts(counted, case, times):
    assert counted.count(case) == about(times)


def test_pools_are_followed(counted):
    assert 10 * WORK < counted.count("pool") < 11.9 * WORK
    assert WORK < counted.count("from thread") < 1.9 * WORK


def test_a_region_with_an_unfinished_process_is_not_counted(counted):
    assert [counted[case].get("code") for case in ("killed", "outlived")] == [
        "process-killed",
        "process-outlived",
    ]


def test_a_program_started_outside_a_region_runs_natively(counted):
    assert "vgpreload" not in counted["maps"]


def test_a_forked_process_has_stacks_and_a_program_is_charged_to_its_line(counted):
    in_task = sum(
        cost for stack, cost in counted.profile("pool").costs.items() if stack[-1].function == "task"
    )
    assert in_task == about(10)
    first, second = counted.profile("lines").lines["on_lines", "script.py"][-2:]
    assert (first.inclusive, second.inclusive) == (about(1), about(3))


@pytest.mark.parametrize(("words", "is_tracker"), TRACKERS.items())
def test_only_the_resource_tracker_itself_is_left_out(counted, words, is_tracker):
    assert (counted.count(str(words)) == 0) == is_tracker
