"""Costs by Python stack and line, held against work of known size."""

import os
import sys
from collections import Counter

import pytest

from tests.native.tool.running import PYTHONS, compile_c, run_script

pytestmark = pytest.mark.needs("valgrind", "cc")

WORK = 2_000_000

# A comment gives the work that a line does itself, and then with all that it calls.
SCRIPT = f"""
    import asyncio, contextlib, ctypes, gc, threading
    from operator import call
    from pytest_pmu.backends.valgrind.tool import layout, layout_check
    results["detail"] = describe_python(FOLDER)
    results["single threaded"] = ctypes.c_bool.in_dll(ctypes.CDLL(None), "__libc_single_threaded").value
    work = loop_of({WORK // 2})

    def leaf():
        work()  # 14 14

    def key(item):
        return 0

    def generator():
        work()  # 1 1
        yield
        work(), work()  # 2 2

    async def coroutine():
        work()  # 1 1
        await asyncio.sleep(0)
        leaf()  # 0 1

    def recurse(depth):
        work()  # 3 3
        if depth:
            recurse(depth - 1)

    def fail(depth):
        if depth:
            fail(depth - 1)
        work()  # 1 1
        raise KeyError

    def decorated(function):
        def wrapper():
            function()  # 0 1
        return wrapper

    @decorated
    def inner(): leaf()  # 0 1

    @decorated
    def outer(): inner()  # 0 1

    class Thing:
        def __init__(self):
            work()  # 10 10

    def everything():
        leaf()  # 0 1
        for _ in range(10): leaf()  # 0 10
        max(map(call, [work] * 3), key=key)  # 3 3
        list(generator())  # 0 3
        loop.run_until_complete(coroutine())  # 0 2
        recurse(2)  # 0 3
        with contextlib.suppress(KeyError):
            fail(20)  # 0 1
        outer()  # 0 1
        for _ in range(10): Thing()  # 0 10
        contextlib.ExitStack().enter_context(contextlib.closing(closer)).close()  # 1 1
        list(map(hasattr, [Bare()] * 3, map(str, map(call, [work] * 3))))  # 3 3
        leaf()  # 0 1

    class Bare:
        def __getattr__(self, name): raise AttributeError

    class closer: close = work
    loop = asyncio.new_event_loop()
    for _ in range(3): count("everything", everything)

    def in_thread():
        work()
        work(), work()

    def threads():
        started = [threading.Thread(target=in_thread) for _ in range(2)]
        for thread in started: thread.start()
        work()
        for thread in started: thread.join()
    count("threads", threads)
    count("one thread", threads, threads=False)

    def short_lived():
        for number in range(30):
            code = in_thread.__code__.replace(co_qualname=f"made_{{number}}")
            type(in_thread)(code, dict(work=work if number % 2 else tuple))()
            del code
    count("short lived", short_lived)

    def deep(depth):
        return deep(depth - 1) if depth else count("deep", leaf)
    sys.setrecursionlimit(20_000)
    deep(10_000)

    with contextlib.suppress(ImportError):
        from greenlet import greenlet
        def ping():
            for _ in range(3): work(); second.switch()
        def pong():
            while True: work(); work(); first.switch()
        first, second = greenlet(ping), greenlet(pong)
        count("greenlets", first.switch)

    right = layout.find_layout()
    state = ctypes.c_size_t(right.thread_state)

    # Where the compiler has inlined the evaluator, the tool watches a function that is never entered.
    unused = ctypes.cast(ctypes.pythonapi.PyEval_EvalFrame, ctypes.c_void_p).value
    results["inlined"] = layout_check.checked(right._replace(evaluator=unused), FOLDER)
    count("everything, inlined", everything)
    count("threads, inlined", threads)
    library = ctypes.CDLL(os.path.abspath("own.so"))
    count("callback, inlined", lambda: library.call_back(ctypes.CFUNCTYPE(None)(lambda: work())))
    blind = right._replace(evaluator=unused, thread_state_at=0)
    results["no thread state"] = layout_check.checked(blind, FOLDER)
    results["from the evaluator"] = layout_check.checked(right._replace(thread_state_at=0), FOLDER)
    waiting = threading.Thread(target=(over := threading.Event()).wait)
    waiting.start()
    results["beside a thread"] = layout_check.checked(right, FOLDER)
    over.set(), waiting.join()
    gc.callbacks.append(lambda *_, work=loop_of(200_000): work())
    gc.set_threshold(10)
    results["collecting"] = layout_check.checked(right, FOLDER)
    gc.callbacks.clear(), gc.set_threshold(700)

    results["wrong"] = {{}}
    for field, value in [
        ("frame_instruction", right.frame_instruction + 8),
        ("code_units", right.code_units + 64),
        ("code_line_table", right.code_name),
        ("code_first_line", right.code_first_line - 4),
        ("frame_previous", right.frame_instruction),
        ("frame_code", right.frame_code + 16),
        ("code_name", right.code_line_table),
        ("holder_to_frame", 16),
        ("state_to_holder", 2**40),
        ("thread_state_at", ctypes.addressof(state)),
    ]:
        results["wrong"][field] = layout_check.checked(right._replace(**{{field: value}}), FOLDER)
        count(field, leaf)

    # The tool follows any pointer that it is given.
    import mmap, random
    random.seed(1)
    for _ in range(60):
        offsets = random.sample(right._fields[6:-1], 3)
        layout_check._describe(right._replace(**{{name: random.randrange(0, 256, 4) for name in offsets}}))
        count("garbage", lambda: (sorted(range(50), key=key), mmap.mmap(-1, 1 << 20).close(), leaf()))
"""


@pytest.fixture(scope="module", params=PYTHONS)
def counted(request, tmp_path_factory):
    if not os.path.exists(python := PYTHONS[request.param]):
        pytest.skip(f"there is no {request.param} Python here")
    folder = tmp_path_factory.mktemp("lines")
    compile_c(folder, "own.so", "void call_back(void (*function)(void)) { function(); }", "-shared", "-fPIC")
    results = run_script(folder, SCRIPT, python=python)
    results.free_threaded = request.param == "free-threaded" or (
        python == sys.executable and "t" in sys.abiflags
    )
    return results


def by_stack(profile):
    """How often the work was done, by the names on the stack."""
    costs = Counter()
    for stack, cost in profile.costs.items():
        costs[" ".join(frame.function for frame in stack).removeprefix("count ")] += cost
    return {stack: round(cost / WORK) for stack, cost in costs.items() if cost > WORK / 2}


@pytest.fixture(params=["", ", inlined"], ids=["entered", "inlined"])
def evaluator(request, counted):
    """The ending of a case's name."""
    assert counted["inlined" if request.param else "detail"] == "lines"
    return request.param


def test_each_line_has_its_work(counted, evaluator):
    source = (counted.folder / "script.py").read_text().splitlines()
    expected = {
        number: tuple(map(int, text.partition("  # ")[2].split()))
        for number, text in enumerate(source, 1)
        if "  # " in text
    }
    found = {}
    for (_, file), lines in counted.profile(f"everything{evaluator}").lines.items():
        for line in lines if file == "script.py" else ():
            assert line.text == source[line.number - 1]
            if line.inclusive > WORK / 2:
                found[line.number] = round(line.cost / WORK), round(line.inclusive / WORK)
    assert found == expected


def test_stacks_fold_recursion_and_keep_the_functions_between_wrappers(counted):
    stacks = by_stack(counted.profile("everything"))
    wrapper = "decorated.<locals>.wrapper"
    assert stacks["everything recurse"] == 3
    assert stacks["everything Thing.__init__"] == 10
    assert stacks[f"everything {wrapper} outer {wrapper} inner leaf"] == 1


def test_the_stacks_add_up_to_the_count(counted):
    total = sum(counted.profile("everything").costs.values())
    assert total == pytest.approx(counted.count("everything"), rel=1e-4)


def test_each_thread_has_its_own_stack(counted, evaluator):
    stacks = by_stack(counted.profile(f"threads{evaluator}"))
    assert stacks == {"threads": 1, "Thread._bootstrap Thread._bootstrap_inner Thread.run in_thread": 6}
    assert by_stack(counted.profile("one thread")) == {"threads": 1}
    lines = counted.profile(f"threads{evaluator}").lines.get(("in_thread", "script.py"), ())
    found = [round(line.cost / WORK) for line in lines if line.cost > WORK / 2]
    # Without the GIL, other threads may run copies of the bytecode, whose lines are unknown.
    assert found == [2, 4] or (counted.free_threaded and not found)


def test_own_native_code_is_not_charged_with_the_python_that_it_calls(counted):
    costs = counted.profile("callback, inlined", "native instructions").costs
    assert 0 < sum(cost for stack, cost in costs.items() if stack[0].function == "call_back") < WORK / 4


def test_code_that_dies_in_the_region_keeps_its_name(counted):
    expected = {f"short_lived made_{number}": 3 for number in range(1, 30, 2)}
    assert by_stack(counted.profile("short lived")) == expected


def test_a_region_may_begin_deep_in_a_stack(counted):
    assert by_stack(counted.profile("deep")) == {"leaf": 1}


def test_each_greenlet_has_its_own_stack(counted):
    if "greenlets" not in counted:
        pytest.skip("this Python has no greenlet")
    assert by_stack(counted.profile("greenlets")) == {"ping": 3, "pong": 6}


def test_a_wrong_layout_gives_functions_or_nothing_and_never_wrong_lines(counted):
    for field in ("frame_instruction", "code_units", "code_line_table", "code_first_line"):
        assert counted["wrong"][field] == "functions"
        assert counted.profile(field).lines is None
        assert by_stack(counted.profile(field)) == {"leaf": 1}
    for field in ("frame_previous", "frame_code", "code_name", "holder_to_frame", "state_to_holder"):
        assert counted["wrong"][field] == "nothing"
        assert counted.count(field) == pytest.approx(WORK, rel=0.02)


def test_no_line_is_shown_unless_those_of_a_thread_are_right(counted):
    assert counted["wrong"]["thread_state_at"] == counted["no thread state"] == "nothing"
    assert counted["from the evaluator"] == counted["beside a thread"] == "lines"


def test_a_garbage_collection_does_not_fail_the_check(counted):
    assert counted["collecting"] == "lines"


def test_the_check_starts_no_thread_in_the_measuring_process(counted):
    """libc's locks would cost more from then on, and counts would differ from those of stored baselines."""
    assert counted["single threaded"]


def test_garbage_pointers_do_not_disturb_the_count(counted):
    assert counted.count("garbage") == pytest.approx(WORK, rel=0.1)
