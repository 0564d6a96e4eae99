"""Which of a test's fixtures are set up once, ahead of the forks of several tests.

A teardown must see what the test has done to its fixture, and in the process that set it up it would not.
So the project's fixtures that have one are set up for each test, unless the user names them.
"""

import inspect
from typing import Any

import pytest

from pytest_pmu.measure.job import Fixtures
from pytest_pmu.plugin import private

_DJANGO_DATABASE = "django_db_setup"


def shared_fixtures(item: pytest.Item) -> Fixtures | None:
    if not isinstance(item, pytest.Function) or private.is_skipped(item):
        return None
    definitions = private.fixture_definitions(item)
    names = [name for name, each in definitions.items() if each.scope not in ("function", "class")]
    # pytest-django asks for it only as the test runs, and creating a database for each test would be slow.
    needs_database = item.get_closest_marker("django_db") or getattr(item.cls, "databases", None)
    if needs_database and "django_test_environment" in names and _DJANGO_DATABASE not in names:
        names.insert(sum(definitions[name].scope == "session" for name in names), _DJANGO_DATABASE)
    # The order of set-up must stay, so a fixture is shared only with all that come before it.
    named = {_DJANGO_DATABASE, *(item.config.getini("pmu_shared_fixtures") or ())}
    end = max((number for number, name in enumerate(names, 1) if name in named), default=0)
    while end < len(names) and not _has_own_teardown(definitions[names[end]]):
        end += 1
    if not end:
        return None
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    variant = [(id(definitions.get(name)), id(parameters.get(name))) for name in names[:end]]
    return Fixtures(tuple(names[:end]), repr(variant))


def _has_own_teardown(definition: Any) -> bool:
    """Whether code of the project may run at its end. pytest's own generators call `teardown_module`."""
    function = inspect.unwrap(definition.func)
    yields = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    file = getattr(getattr(function, "__code__", None), "co_filename", "")
    if str(function.__module__).startswith("_pytest."):
        return yields
    if "-packages/" in file and not file.endswith("conftest.py"):  # a plugin's
        return False
    return yields or "request" in definition.argnames
