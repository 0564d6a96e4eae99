"""Small workloads of every kind. Each takes a size, 100 for unchanged code, and returns what to measure."""

import ast
import collections
import copy
import ctypes
import dataclasses
import decimal
import hashlib
import heapq
import json
import pickle
import re
import struct
import textwrap
import zlib
from pathlib import Path

WORKLOADS = {}


def workload(make):
    WORKLOADS[make.__name__] = make
    return make


def words(count):
    return [f"word{number * 7919 % 1009}" for number in range(count)]


class Node:
    def __init__(self, value):
        self.value = value

    def doubled(self):
        return self.value * 2


@dataclasses.dataclass
class Point:
    x: int
    y: int


@workload
def python_for_loop(size):
    def run():
        total = 0
        for number in range(size * 5):
            total += number * number
        return total

    return run


@workload
def python_while_loop(size):
    def run():
        left, state = size * 4, 1.0
        while left:
            left, state = left - 1, state * 1.0001 + 0.5
        return state

    return run


@workload
def python_recursion(size):
    def depth(levels):
        return levels and depth(levels - 1) + 1

    return lambda: [depth(5) for _ in range(size)]


@workload
def python_methods(size):
    nodes = [Node(number) for number in range(size * 4)]
    return lambda: sum(node.doubled() for node in nodes)


@workload
def python_generators(size):
    def evens(numbers):
        yield from (number for number in numbers if number % 2 == 0)

    return lambda: sum(evens(range(size * 6)))


@workload
def python_exceptions(size):
    def run():
        for key in range(size * 2):
            try:
                {}[key]
            except KeyError:
                continue

    return run


@workload
def python_string_dict(size):
    keys = words(size * 5)
    table = dict.fromkeys(words(1009), 1)
    return lambda: sum(table[key] for key in keys)


@workload
def python_textwrap(size):
    text = " ".join(["seven77"] * (size * 2))
    return lambda: textwrap.wrap(text, 16)


@workload
def allocate_tuples(size):
    return lambda: [(number, [number]) for number in range(size * 4)]


@workload
def allocate_strings(size):
    return lambda: ",".join([f"{number:05}" for number in range(size * 2)]).split(",")


@workload
def allocate_dicts(size):
    return lambda: [{"id": number, "tags": {"a": number}} for number in range(size * 2)]


@workload
def allocate_dataclasses(size):
    return lambda: [Point(number, 2) for number in range(size * 2)]


@workload
def allocate_growing_bytes(size):
    def run():
        buffer = bytearray()
        for _ in range(size * 10):
            buffer += b"0123456789abcdef"

    return run


@workload
def stdlib_json(size):
    document = [{"id": 1000 + number, "name": "name"} for number in range(size)]
    return lambda: json.loads(json.dumps(document))


@workload
def stdlib_regex(size):
    pattern, text = re.compile(r"(\w+)@(\w+)\.org"), "write to someone@example.org today. " * size
    return lambda: pattern.findall(text)


@workload
def stdlib_sorted(size):
    rows = [[number * 31 % 17 for number in range(17)]] * size
    return lambda: list(map(sorted, rows))


@workload
def stdlib_zlib(size):
    packed = [zlib.compress(" ".join(words(20)).encode())] * size
    return lambda: list(map(zlib.decompress, packed))


@workload
def stdlib_sha256(size):
    data = bytes(size * 192)
    return lambda: hashlib.sha256(data).digest()


@workload
def stdlib_pickle(size):
    rows = [(1, 2.0, "three")] * size
    return lambda: [pickle.loads(pickle.dumps(row)) for row in rows]


@workload
def stdlib_decimal(size):
    prices = [decimal.Decimal("19.99")] * (size * 3)
    return lambda: sum(price * price for price in prices)


@workload
def stdlib_containers(size):
    keys = [number * 37 % 50 for number in range(size * 4)]

    def run():
        heap, recent = list(range(20)), collections.deque(maxlen=8)
        for key in keys:
            recent.append(struct.pack("<i", heapq.heappushpop(heap, key)))

    return run


@workload
def numpy_arithmetic(size):
    import numpy

    values = numpy.arange(size * 400.0)
    return lambda: (values * values + 1.0).sum()


@workload
def numpy_small_arrays(size):
    import numpy

    rows = [numpy.arange(8.0)] * size
    return lambda: [row.dot(row + 1) for row in rows]


@workload
def addresses_new_set(size):
    return lambda: len({Node(number) for number in range(size * 2)})


@workload
def addresses_old_dict(size):
    nodes = [Node(number) for number in range(size * 6)]
    return lambda: len(dict.fromkeys(nodes))


@workload
def addresses_deepcopy(size):
    rows = [[number] for number in range(size)]
    return lambda: copy.deepcopy(rows)


@workload
def addresses_ast_dump(size):
    tree = ast.parse("pass\n" * size)
    return lambda: ast.dump(tree)


def _native(name, argument):
    function = getattr(ctypes.CDLL(str(Path(__file__).with_name("libnative.so"))), name)
    function.argtypes = [ctypes.c_long]
    return lambda: function(argument)


@workload
def c_arithmetic(size):
    return _native("mix", size * 500)


@workload
def c_malloc(size):
    return _native("chain", size * 20)
