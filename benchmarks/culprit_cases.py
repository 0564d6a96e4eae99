"""The regressions that culprits.py plants. `«before¦after»` marks each change."""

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

CASES = {}


def _case(name, kind, changed, source):
    CASES[name] = Case(kind, changed, _SURROUNDINGS + dedent(source))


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
