"""The regressions that culprits.py plants. `«before¦after»` marks each change."""

from functools import partial
from textwrap import dedent
from typing import NamedTuple


class Case(NamedTuple):
    kind: str
    changed: str
    source: str


# Unchanged work in every case, so that the changed function is never the only one, and rarely the costliest.
_SURROUNDINGS = """
WORDS = [f"{n * 7919 % 1000:03}-item" for n in range(400)]
NUMBERS = [n * 7919 % 1000 for n in range(400)]
TEXT = " ".join(WORDS)

def normalise(word):
    return word.strip().upper()

def tally(words):
    counts = {}
    for word in words:
        key = normalise(word)
        counts[key] = counts.get(key, 0) + 1
    return sorted(counts.items())

def run():
    tally(WORDS)
    work()
"""


def add_case(cases, name, kind, changed, source):
    cases[name] = Case(kind, changed, _SURROUNDINGS + dedent(source))


CASES = {}
_case = partial(add_case, CASES)

# fmt: off
_case("leaf_arithmetic", "leaf", "checksum", """
    def checksum(numbers):
        total = 0
        for number in numbers:
            total = (total + number«¦ + 1») % 65521
        return total
    def work():
        return checksum(NUMBERS)
""")
_case("leaf_called_often", "leaf", "clamp", """
    def clamp(number):
        «¦assert isinstance(number, int) and number >= 0»
        return min(number, 500)
    def work():
        return [clamp(number) for number in NUMBERS]
""")
_case("leaf_copies", "leaf", "largest", """
    def largest(numbers):
        return max(«numbers¦list(numbers)[::-1]»)
    def work():
        return [largest(NUMBERS) for _ in range(8)]
""")
_case("leaf_comprehension", "leaf", "evens", """
    def evens(numbers):
        return [number for number in numbers if number % 2 == 0«¦ and number + 1 > 0»]
    def work():
        return evens(NUMBERS), evens(NUMBERS)
""")
_case("leaf_recursive", "leaf", "depth", """
    TREE = [[[[1, 2], 3], [4, [5, 6]]]] * 12
    def depth(node):
        «¦isinstance(node, (dict, set))»
        return 1 + max(map(depth, node)) if isinstance(node, list) else 0
    def work():
        return depth(TREE)
""")
_case("leaf_sort_key", "leaf", "key_of", """
    def key_of(word):
        return word«¦.lower()»
    def work():
        return sorted(WORDS, key=key_of)
""")
_case("caller_loops_more", "caller", "retry", """
    def attempt():
        return sum(number * number for number in NUMBERS[:40])
    def retry():
        for _ in range(«20¦23»):
            attempt()
    def work():
        retry()
""")
_case("caller_default", "caller", "smooth", """
    def blur(numbers):
        return [(a + b) // 2 for a, b in zip(numbers, numbers[1:] + [0])]
    def smooth(numbers, passes=«10¦12»):
        for _ in range(passes):
            numbers = blur(numbers)
    def work():
        smooth(NUMBERS[:80])
""")
_case("caller_shared_leaf", "caller", "heading", """
    def heading():
        return [normalise(word) for word in WORDS[:«20¦80»]]
    def work():
        heading()
""")
_case("caller_far_above", "caller", "render", """
    def cell(number):
        return f"<td>{number}</td>"
    def row(numbers):
        return "".join(map(cell, numbers))
    def table(numbers):
        return [row(numbers[start:start + 10]) for start in range(0, len(numbers), 10)]
    def render():
        «¦table(NUMBERS[:50])»
        return table(NUMBERS[:200])
    def work():
        render()
""")
_case("caller_in_a_crowd", "caller", "pipeline", "".join(
    f"def step{n}():\n    return sum(NUMBERS) + sum(NUMBERS[:{5 * n}])\n" for n in range(40)
) + f"""
STEPS = [{", ".join(f"step{n}" for n in range(40))}]
def pipeline():
    for step in STEPS«¦ + STEPS[-4:]»:
        step()
def work():
    pipeline()
""")
_case("caller_of_c", "caller", "verify", """
    from shop import fast
    DATA = TEXT.encode()
    def verify():
        for _ in range(«10¦13»):
            fast.parity(DATA)
    def work():
        verify()
""")
_case("method", "method", "Account.deposit", """
    class Account:
        balance = 0
        def deposit(self, amount):
            «¦self.last = abs(amount)»
            self.balance += amount
    def work():
        account = Account()
        for number in NUMBERS:
            account.deposit(number)
""")
_case("method_init", "method", "Point.__init__", """
    class Point:
        def __init__(self, x):
            self.x = «x¦float(x)»
    def work():
        return [Point(number) for number in NUMBERS[:300]]
""")
_case("method_property", "method", "Box.area", """
    class Box:
        side = 12
        @property
        def area(self):
            return «self.side * self.side¦round(self.side * self.side)»
    def work():
        box = Box()
        return [box.area for _ in range(150)]
""")
_case("method_getitem", "method", "Ring.__getitem__", """
    class Ring:
        def __getitem__(self, index):
            return NUMBERS[«index¦index % len(NUMBERS)»]
    def work():
        ring = Ring()
        return [ring[index] for index in range(300)]
""")
_case("method_inherited", "method", "Base.describe", """
    class Base:
        def describe(self, word):
            return word«¦.title()»
    class Child(Base):
        def describe(self, word):
            return super().describe(word) + "!"
    def work():
        return list(map(Child().describe, WORDS[:150]))
""")
_case("generator", "generator", "tokens", """
    def tokens(words):
        for word in words:
            yield word«¦.lower()»
    def work():
        for token in tokens(WORDS[:250]):
            len(token)
""")
_case("generator_yields_more", "generator", "windows", """
    def windows(numbers):
        for start in range(0, len(numbers), «5¦4»):
            yield numbers[start:start + 20]
    def spread(window):
        return max(window) - min(window)
    def work():
        return [sum(window) for window in windows(NUMBERS * 2)], spread(NUMBERS)
""")
_case("generator_delegated", "generator", "digits", """
    def digits(numbers):
        for number in numbers:
            yield «number¦abs(number)» % 10
    def everything():
        yield from digits(NUMBERS)
        yield from NUMBERS
    def work():
        return sum(everything())
""")
_case("coroutine", "generator", "fetch", """
    async def fetch(number):
        return «number¦str(number)»
    async def gather():
        return [await fetch(number) for number in NUMBERS[:100]]
    def work():
        try:
            gather().send(None)
        except StopIteration:
            pass
""")
_case("c_function", "C", "fold", """
    from shop import fast
    DATA = TEXT.encode() * 10
    def work():
        return fast.digest(DATA)
""")
_case("c_calls_libc", "C", "find_last", """
    from shop import fast
    DATA = TEXT.encode() * 5
    def work():
        return [fast.find_last(DATA) for _ in range(30)]
""")
_case("c_calls_python_api", "C", "squares", """
    from shop import fast
    def work():
        return fast.squares(300)
""")
_case("third_party_call", "third party", "newest", """
    from packaging.version import Version
    VERSIONS = [f"1.{n}.0rc{n}" for n in range(20)]
    def newest():
        «¦[Version(text) for text in VERSIONS[:3]]»
        return max(map(Version, VERSIONS))
    def work():
        newest()
""")
_case("third_party_argument", "third party", "read_settings", """
    import iniconfig
    LINES = "[a]\\n" + "".join(f"key{n} = {n}\\n" for n in range(40))
    def read_settings():
        return iniconfig.IniConfig("settings", data=LINES«¦ + "[b]\\nx = 1\\ny = 2\\nz = 3\\nw = 4\\n"»)
    def work():
        read_settings()
""")
_case("library_deepcopy", "third party", "with_defaults", """
    import copy
    DEFAULTS = {"sizes": NUMBERS[:20], "name": "plain"}
    def with_defaults():
        return copy.«copy¦deepcopy»(DEFAULTS)
    def work():
        with_defaults()
""")
_case("library_in_c", "third party", "serialise", """
    import json
    RECORD = dict(zip(WORDS[:60], NUMBERS))
    def serialise():
        return json.dumps(RECORD«¦, sort_keys=True»)
    def work():
        serialise()
""")
_case("regex_compiled_inside", "leaf", "is_item", """
    import re
    PATTERN = re.compile(r"\\d+-item")
    def is_item(word):
        if not word:
            return False
        return bool(«PATTERN¦re.compile(r"\\d+-item")».match(word))
    def work():
        return [is_item(word) for word in WORDS[:120]]
""")
_case("eager_log_message", "leaf", "handle", """
    import logging
    log = logging.getLogger("shop")
    def handle(number):
        total = number * 3
        log.debug(«"handling %s of %s", number, NUMBERS[:5]¦f"handling {number} of {NUMBERS[:5]}"»)
        return total + 1
    def work():
        return sum(map(handle, NUMBERS[:60]))
""")
_case("length_by_copy", "leaf", "remaining", """
    def remaining(numbers, start):
        count = «len(numbers) - start¦len(numbers[start:])»
        return max(count, 0)
    def work():
        return [remaining(NUMBERS, start) for start in range(0, 400, 10)]
""")
_case("sort_for_minimum", "leaf", "cheapest", """
    def cheapest(prices):
        valid = [price for price in prices if price]
        best = «min(valid)¦sorted(valid)[0]»
        return round(best * 1.2, 2)
    def work():
        cheapest(NUMBERS)
""")
_case("queue_from_the_front", "leaf", "drain", """
    def drain(numbers):
        pending, total = list(numbers), 0
        while pending:
            «total += pending.pop()¦total, pending = total + pending[0], pending[1:]»
        return total
    def work():
        drain(NUMBERS[:150])
""")
_case("hoisted_back_in", "moved", "scale", """
    def scale(numbers):
        result = []
    «    top = max(numbers)
        for number in numbers:¦    for number in numbers:
            top = max(numbers)»
            result.append(number / top)
        return result
    def work():
        scale(NUMBERS[1:30])
""")
_case("wrapped_in_a_loop", "moved", "settle", """
    def settle(numbers):
        values = list(numbers)
    «    values = [value // 2 + 1 for value in values]¦    for _ in range(2):
            values = [value // 2 + 1 for value in values]»
        return sum(values)
    def work():
        settle(NUMBERS)
""")
_case("set_became_list", "data", "unique", """
    def unique(numbers):
        «seen = set(); add = seen.add¦seen = []; add = seen.append»
        for number in numbers:
            if number not in seen:
                add(number)
        return len(seen)
    def work():
        unique(NUMBERS[:60])
""")
_case("constant_raised", "data", "retry_delays", """
    ATTEMPTS = «40¦90»
    def retry_delays():
        return [min(2.0 ** attempt, 60.0) for attempt in range(ATTEMPTS)]
    def work():
        retry_delays()
""")
_case("condition_widened", "branch", "review", """
    def audit(number):
        return sum(divmod(number, 7)) + len(str(number))
    def review(numbers):
        flagged = 0
        for number in numbers:
            if number > «900¦750»:
                flagged += audit(number)
        return flagged
    def work():
        review(NUMBERS)
""")
_case("early_exit_later", "branch", "first_match", """
    def first_match(words, limit):
        found = []
        for word in words:
            if word.endswith("item"):
                found.append(word)
            if len(found) >= limit«¦ * 2»:
                break
        return found[:limit]
    def work():
        first_match(WORDS, 100)
""")
_case("exception_for_a_miss", "branch", "price_of", """
    PRICES = dict.fromkeys(WORDS[:10], 5)
    def price_of(word):
    «    return PRICES.get(word, 0)¦    try:
            return PRICES[word]
        except KeyError:
            return 0»
    def work():
        return sum(map(price_of, WORDS[:150]))
""")
_case("argument_on_its_own_line", "statement", "export", """
    import json
    ROWS = [{"id": number, "name": word} for number, word in zip(NUMBERS, WORDS[:8])]
    def export():
        return json.dumps(
            ROWS,
            ensure_ascii=True,
            indent=«None¦2»,
        )
    def work():
        export()
""")
_case("entry_of_a_literal", "statement", "describe", """
    def describe(word, number):
        return {
            "name": word,
            "code": «word[:3]¦"".join(c for c in word if c.isdigit())»,
            "size": number,
        }
    def work():
        return list(map(describe, WORDS[:40], NUMBERS))
""")
_case("filter_of_a_long_comprehension", "statement", "in_stock", """
    def in_stock(words, numbers):
        return [
            word
            for word, number in zip(words, numbers)
            if number > 10«¦ and word.lower() != "none"»
        ]
    def work():
        in_stock(WORDS[:200], NUMBERS)
""")
_case("two_equal_lines", "statement", "tidy", """
    def tidy(text):
        text = text.replace("-", " ")
        words = text.split()
        «¦text = text.replace("-", " ").title()»
        text = text.replace("-", " ")
        return words, text
    def work():
        tidy(TEXT[:1500])
""")
_case("dataclass_validates", "method", "Order.__post_init__", """
    from dataclasses import dataclass
    @dataclass
    class Order:
        name: str
        amount: int
        def __post_init__(self):
            self.total = self.amount * 2
            «¦self.name = self.name.strip().casefold()»
    def work():
        return list(map(Order, WORDS[:150], NUMBERS))
""")
_case("equality_by_text", "method", "Sku.__eq__", """
    class Sku:
        def __init__(self, code):
            self.code = code
        def __eq__(self, other):
            return «self.code == other.code¦str(self.code) == str(other.code)»
    SKUS = list(map(Sku, NUMBERS[:80]))
    def work():
        return SKUS.count(SKUS[40])
""")
_case("context_manager", "generator", "transaction", """
    from contextlib import contextmanager
    STATE = dict.fromkeys(WORDS[:100], 0)
    @contextmanager
    def transaction():
        before = «len(STATE)¦dict(STATE.items())»
        try:
            yield STATE
        finally:
            del before
    def work():
        for _ in range(4):
            with transaction() as state:
                state[WORDS[0]] += 0
""")
_case("asyncio_task", "generator", "serve", """
    import asyncio
    LOOP = asyncio.new_event_loop()
    async def serve(number):
        await asyncio.sleep(0)
        body = «str(number)¦repr(NUMBERS[:20])»
        return len(body)
    async def main():
        return await asyncio.gather(*map(serve, NUMBERS[:8]))
    def work():
        LOOP.run_until_complete(main())
""")
_case("decorator_inspects", "caller", "checked.<locals>.wrapper", """
    import functools, inspect
    def checked(function):
        @functools.wraps(function)
        def wrapper(*args):
            «¦inspect.unwrap(function)»
            return function(*args)
        return wrapper
    @checked
    def tax(number):
        return number // 5
    @checked
    def total(number):
        return number + tax(number)
    def work():
        return sum(map(total, NUMBERS[:15]))
""")
_case("mutual_recursion", "caller", "parse_term", """
    TOKENS = ("( 1 + ( 2 + ( 3 + 4 ) ) + 5 ) + " * 10 + "6").split()
    def parse_sum(at):
        value, at = parse_term(at)
        while at < len(TOKENS) and TOKENS[at] == "+":
            more, at = parse_term(at + 1)
            value += more
        return value, at
    def parse_term(at):
        token = TOKENS[«at¦at:][0»]
        if token == "(":
            value, at = parse_sum(at + 1)
            return value, at + 1
        return int(token), at + 1
    def work():
        parse_sum(0)
""")
_case("called_twice", "caller", "summary", """
    def statistics(numbers):
        return min(numbers), max(numbers), sum(numbers)
    def summary(numbers):
        low, high, total = statistics(numbers)
        spread = high - low
        mean = «total¦statistics(numbers)[2]» / len(numbers)
        return spread, mean
    def work():
        summary(NUMBERS)
""")
_case("in_a_thread", "thread", "consume", """
    import threading
    def consume(numbers):
        total = 0
        for number in numbers:
            total += «number¦int(str(number))»
    def work():
        thread = threading.Thread(target=consume, args=(NUMBERS[:150],))
        thread.start()
        thread.join()
""")
_case("path_objects", "third party", "extension_of", """
    import os.path, pathlib
    def extension_of(word):
        name = f"/data/{word}.csv"
        return «os.path.splitext(name)[1]¦pathlib.PurePath(name).suffix»
    def work():
        return list(map(extension_of, WORDS[:10]))
""")
# fmt: on

EXTENSION = r"""
#define _GNU_SOURCE
#include <Python.h>
#include <string.h>

__attribute__((noinline)) static unsigned fold(const unsigned char *bytes, Py_ssize_t size) {
    unsigned sum = 0;
    for (Py_ssize_t i = 0; i < size; i++)
        sum = sum * 31 + bytes[i]«¦ + (sum >> 7)»;
    return sum;
}

static PyObject *digest(PyObject *self, PyObject *data) {
    return PyLong_FromLong(fold((unsigned char *)PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data)) + 1);
}

static PyObject *parity(PyObject *self, PyObject *data) {
    unsigned bits = 0;
    for (Py_ssize_t i = 0; i < PyBytes_GET_SIZE(data); i++)
        bits = bits * 3 ^ PyBytes_AS_STRING(data)[i];
    return PyLong_FromLong(bits & 1);
}

static PyObject *find_last(PyObject *self, PyObject *data) {
    const char *text = PyBytes_AS_STRING(data);
    const char *found = memrchr(text, 'm', «PyBytes_GET_SIZE(data)¦strlen(text)»);
    return PyLong_FromLong(found ? found - text : -1);
}

static PyObject *squares(PyObject *self, PyObject *count) {
    long size = PyLong_AsLong(count);
    PyObject *list = PyList_New(size);
    for (long i = 0; list && i < size; i++) {
        PyObject *square = PyLong_FromLong(i * i);
        «¦Py_SETREF(square, PyNumber_Add(square, count));»
        PyList_SET_ITEM(list, i, square);
    }
    return list;
}

static PyMethodDef functions[] = {
    {"digest", digest, METH_O}, {"parity", parity, METH_O},
    {"find_last", find_last, METH_O}, {"squares", squares, METH_O}, {NULL},
};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", NULL, -1, functions};

PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
"""
