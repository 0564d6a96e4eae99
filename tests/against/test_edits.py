"""Which parts of a module an edit has changed."""

import builtins

import pytest

from pytest_pmu.against.edits import ModuleEdit
from pytest_pmu.workers.probes import COUNTS

MODULE = '''\
"""A module."""
import os
LIMIT = 3

def limited(text):
    """Its beginning."""
    return text[:LIMIT]

def outer():
    def inner():
        return 1
    return inner

class Box:
    @property
    def size(self) -> int:
        return 1

    @size.setter
    def size(self, value):
        self.value = value
'''


def edited(old, new):
    assert old in MODULE
    return ModuleEdit(MODULE.encode(), MODULE.replace(old, new).encode())


@pytest.mark.parametrize(
    ("old", "new", "functions", "outline"),
    [
        ("import os", "# why\n\nimport  os", [], "same"),
        ("text[:LIMIT]", "text[: LIMIT]  # why", [], "same"),
        ("text[:LIMIT]", "text[1:LIMIT]", ["limited"], "same"),
        ("return text[:LIMIT]", "return (text[\n:LIMIT])", ["limited"], "same"),
        ("        return 1\n    return inner", "        return 2\n    return inner", ["outer"], "same"),
        ("self.value = value", "self.value = +value", ["Box.size"], "same"),
        ("return text[:LIMIT]", "yield text[:LIMIT]", ["limited"], "changed"),
        ("Its beginning.", "Its start.", [], "remarks"),
        ("-> int", "-> float", [], "remarks"),
        ("LIMIT = 3", "LIMIT = 3.0", [], "changed"),
        ("limited(text)", "limited(text='')", [], "changed"),
        ("class Box:", "class Box(dict):", [], "changed"),
        ("    @property\n", "", [], "changed"),
        ("import os", "import os\ndef added(): pass", ["added"], "changed"),
    ],
)
def test_an_edit_is_of_functions_or_of_the_outline(old, new, functions, outline):
    edit = edited(old, new)
    assert [each.name for each in edit.changed] == functions
    assert edit.outline_differs == (outline != "same")
    assert edit.only_remarks_differ == (outline != "changed")


def test_a_changed_constant_leads_to_the_functions_that_use_it():
    assert [each.name for each in edited("LIMIT = 3", "LIMIT = 4").users_of_changed_names()] == ["limited"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1"])
def test_the_way_that_a_file_is_saved_is_no_edit(encoding):
    text = MODULE.replace("A module", "Un résumé")
    saved = ("# coding: latin-1\n" * (encoding == "latin-1") + text).replace("\n", "\r\n")
    edit = ModuleEdit(text.encode(), saved.encode(encoding))
    assert not edit.changed and not edit.outline_differs


def test_probes_count_calls_and_leave_docstrings_and_lines(monkeypatch):
    counts, names = [0, 0], {}
    monkeypatch.setattr(builtins, COUNTS, counts, raising=False)
    edit = ModuleEdit(b"", MODULE.encode())
    limited, outer = edit.functions[:2]
    edit.probe_calls(limited, 0)
    edit.probe_calls(outer, 1)
    exec(edit.compiled("module.py"), names)
    inner = names["outer"]()
    assert (inner(), inner(), counts) == (1, 1, [0, 3])
    assert (names["limited"].__doc__, names["limited"].__code__.co_firstlineno) == ("Its beginning.", 5)


BRANCHES = """\
def dump(value):
    "A docstring"
    if value is None:
        return "null"
    try:
        text = str(value)
        text.strip()
    except ValueError:
        return ""
    return text
"""


@pytest.mark.parametrize(
    ("old", "new", "lines", "counts"),
    [
        ('"null"', '"nil"', [4], [1]),
        ("is None", "is ...", [3], [3]),
        ("str(value)\n        text.strip()", "repr(value)\n        text.lower()", [6], [2]),
        ('return ""', "raise", [9], [0]),
        ("        text = str(value)\n", "        text = str(value)\n        len(text)\n", [7], [2]),
        ("        text.strip()\n", "", [6, 8], [2, 0]),
    ],
)
def test_each_edited_block_gets_one_probe(monkeypatch, old, new, lines, counts):
    edit, probed, names = ModuleEdit(BRANCHES.encode(), BRANCHES.replace(old, new).encode()), [], {}
    edit.probe_changed_blocks(edit.changed[0], lambda line: probed.append(line) or len(probed) - 1)
    monkeypatch.setattr(builtins, COUNTS, hits := [0] * len(probed), raising=False)
    exec(edit.compiled("module.py"), names)
    for value in (None, 1, 2):
        names["dump"](value)
    assert (probed, hits, names["dump"].__doc__) == (lines, counts, "A docstring")
