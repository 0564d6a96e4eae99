"""A wider fixture's teardown sees what each test has done to it, and one without a teardown is shared."""

import pytest

from tests.support.backends import LIBRARY
from tests.support.project import NO_NATIVE_CHECK

RECORD = ("--pmu-backend=python", "--pmu-record=base.pmu", "--pmu-timeout=20", NO_NATIVE_CHECK)
TESTS = """
    import os, threading, pytest
    from library import note

    pytestmark = pytest.mark.pmu

    @pytest.fixture(scope="session")
    def data():
        note("data")

    @pytest.fixture(scope="session")
    def client(data):
        note("client")
        stop = threading.Event()
        yield lambda: threading.Thread(target=stop.wait).start()
        stop.set()

    @pytest.fixture(scope="module")
    def make_file():
        made = []
        yield lambda name: (made.append(name), open(name, "w").close())
        for name in set(made):
            os.remove(name)

    @pytest.fixture
    def with_cleanup(pytestconfig, request):
        open(name := f"{request.node.name}.left", "w").close()
        pytestconfig.add_cleanup(lambda: os.path.exists(name) and os.remove(name))

    @pytest.mark.parametrize("name", "abc")
    def test_it(name, client, make_file, with_cleanup):
        client()
        make_file(f"{name}.left")
"""


@pytest.fixture
def events(project):
    project.write("library.py", LIBRARY)
    return lambda: project.read("events.txt").split()


def test_all_that_a_test_starts_or_makes_through_a_fixture_is_cleaned_up(project, events):
    project.write("test_it.py", TESTS)
    project.pytest(*RECORD).expect(0, passed=3)
    assert not list(project.path.glob("*.left"))
    assert events() == ["data", "client", "client", "client"]


def test_one_with_a_teardown_is_shared_if_the_user_names_it(project, events):
    project.write("test_it.py", TESTS.replace("        client()\n", ""))
    project.pytest(*RECORD, "-o", "pmu_shared_fixtures=client").expect(0, passed=3)
    assert events() == ["data", "client"]


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_a_check_in_a_teardown_fails_in_any_order(project, order):
    project.write(
        "test_it.py",
        """
        import pytest

        pytestmark = pytest.mark.pmu

        @pytest.fixture(scope="module")
        def errors():
            yield (found := [])
            assert not found

        def test_a(errors): errors.append(1)
        def test_b(errors): pass
        """,
    )
    result = project.pytest(*RECORD, *(f"test_it.py::test_{name}" for name in order))
    result.expect(1, passed=2, error=1).says("ERROR at teardown of test_a")


DJANGO_TESTS = {
    "fixture": "def test_it(db): add_group()",
    "marker": "@pytest.mark.django_db\ndef test_it(): add_group()",
    "two_tests": "@pytest.mark.parametrize('n', 'ab')\ndef test_it(transactional_db, n): add_group()",
    "case": "class TestIt(TestCase):\n    def test_a(self): add_group()\n    def test_b(self): add_group()",
}


@pytest.mark.slow
def test_djangos_database_is_created_once_for_a_file_however_its_tests_ask_for_it(project, events):
    pytest.importorskip("pytest_django")
    project.write(
        "settings.py",
        """
        INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}
        """,
    )
    project.write(
        "conftest.py",
        """
        import pytest
        from library import note

        @pytest.fixture(scope="session")
        def django_db_setup(django_db_setup): note("created")
        """,
    )
    start = (
        "import pytest\nfrom django.contrib.auth.models import Group\nfrom django.test import TestCase\n"
        "pytestmark = pytest.mark.pmu\ndef add_group(): Group.objects.create(name='unique')\n"
    )
    for name, test in DJANGO_TESTS.items():
        project.write(f"test_{name}.py", start + test)
    project.pytest(*RECORD, "-p", "django", "--ds=settings", "--pmu-warmup=1").expect(0, passed=6)
    assert events() == ["created"] * len(DJANGO_TESTS)
