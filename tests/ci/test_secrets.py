"""Made-up secrets, planted in every text that we handle, are in nothing that we write or post."""

import gzip
import io
import json
import re
import shlex
import shutil
from dataclasses import replace

import pytest
import zstandard

from pytest_pmu.model import Acceptance, Line, Note, Status
from pytest_pmu.sessions.reader import read_session
from tests.sessions.builders import command, count, measured, profile_of, saved

# Each secret has this at both ends and in the middle, so that any telling part of one is found.
SIGN = "Zq7"
SETTINGS = "[pytest]\naddopts = -p pmu\npmu_backend = python\npmu_events = bytecodes\npythonpath = ."


def secret(name):
    return f"{SIGN}{name}4{SIGN}x9{name}{SIGN}"


def url(name):
    return f"pg://me:{secret(name)}@db.example.invalid"


VARIABLES = {
    "API_TOKEN": secret("token"),
    "DATABASE_URL": url("alone"),
    "SIGNING_KEY": f"{secret('first')}\n{secret('second')}",
    "REMOVED_SECRET": secret("removed"),
    "POSTGRES_PASSWORD": "shelf",
    "SECRET_KEY": "test",
}
CONFTEST = f"""
    import json, os, pytest
    REMOVED = os.environ.pop("REMOVED_SECRET", "")

    def pytest_pmu_machine():
        return {{"environment": dict(os.environ), "removed": REMOVED, "password": "{secret("machine")}"}}

    def pytest_pmu_measured(measurement):
        with open(os.environ["OUT"] + "/measured.json", "a") as file:
            json.dump(measurement, file)

    def pytest_pmu_compared(comparison):
        with open(os.environ["OUT"] + "/compared.json", "a") as file:
            json.dump(comparison, file)
"""
SHELF = f"""
    import os

    def work(turns):
        for _ in range(turns * STEPS): address = "{url("source")}"

    def connect():
        text = "unpublished words, " + os.environ["DATABASE_URL"].split(":")[2].split("@")[0]
        raise ConnectionError(text)
"""
SLOWER = f"""
    import os, pytest, shelf
    os.environ["LATE_TOKEN"] = "{secret("late")}"
    pytestmark = pytest.mark.pmu
    CASES = [(os.environ["API_TOKEN"], 1), (os.environ["LATE_TOKEN"], 2)]
    CASES += [("{url("z")}", 3), ("{url("a")}", 9)]

    @pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
    def test_ids(case): shelf.work(case[1])

    def test_regions(pmu):
        for name, turns in CASES:
            with pmu.measure(name): shelf.work(turns)
        pmu.record(os.environ["LATE_TOKEN"], 1)
"""
ENDINGS = f"""
    import os, pytest, shelf
    pytestmark = pytest.mark.pmu
    runs = []

    @pytest.fixture(scope="session")
    def vault():
        os.environ["VAULT_TOKEN"] = "{secret("vault")}"

    def test_raises(): shelf.connect()
    def test_abbreviated(): assert os.environ["API_TOKEN"] * 3 == "other"
    def test_cut(): raise ValueError("x" * 280 + os.environ["API_TOKEN"])
    def test_lines(): raise ValueError(os.environ["SIGNING_KEY"])
    def test_of_a_fixture(vault): raise ValueError(os.environ["VAULT_TOKEN"])
    def test_skips(): pytest.skip("no " + os.environ["DATABASE_URL"])
    def test_xfails(): pytest.xfail(os.environ["API_TOKEN"])
    def test_command(pmu): pmu.command(["false", "--token", "{secret("arg")}"], check=True)

    def test_repeat():
        runs.append(1)
        if runs[1:]: shelf.connect()

    @pytest.mark.parametrize("address", ["{url("b")}", "{url("c")}"])
    def test_fails_on_the_base(address):
        if shelf.STEPS == 100: shelf.connect()
"""


def text_of(path):
    data = path.read_bytes()
    if path.suffix == ".gz":
        data = gzip.decompress(data)
    elif path.suffix in (".pmu", ".journal"):
        data = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(data), read_across_frames=True).read()
    return data.decode()


def check(*texts):
    for text in texts:
        assert not re.findall(f".{{0,80}}{SIGN}.{{0,80}}", text)


def check_files(*folders):
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    check(*map(text_of, files))
    return {file.suffix for file in files}


def our_lines(result):
    return re.split(r"=+ short test summary", re.split(r"=+ pmu =+", result.out)[1])[0]


@pytest.fixture
def planted(project, tmp_path):
    (tmp_path / "out").mkdir()
    project.env.update(VARIABLES, OUT=str(tmp_path / "out"))
    project.write("pytest.ini", SETTINGS)
    project.write(".gitignore", "__pycache__\n")
    project.write("conftest.py", CONFTEST)
    project.write("shelf.py", f"{SHELF}\n    STEPS = 100")
    project.write("tests/test_slower.py", SLOWER)
    return project


@pytest.mark.slow
@pytest.mark.needs("git")
def test_a_pull_request(planted, hosting, api, tmp_path):
    planted.write("tests/test_endings.py", ENDINGS)
    planted.write("tests/test_broken.py", "import shelf\nshelf.connect()")
    hosting.commit(f"Start with {secret('token')}")
    hosting.git("switch", "-c", "slower")
    planted.write("shelf.py", f"{SHELF}\n    STEPS = 200")
    hosting.commit(f"Use {url('subject')}\n\nPmu-Accept: test_x[{url('trailer')}] +1%")
    body = f"Pmu-Accept: tests/test_slower.py::test_ids[{secret('token')}] +200%"
    job, reports = hosting.pull_request("slower", body=body), tmp_path / "out" / "reports"
    job.env["PMU_TOKEN"] = "workflow"
    result = job.command("ci", f"--reports={reports}", "--args=--continue-on-collection-errors").expect(1)
    (comment,) = api.bodies()
    check(comment, hosting.summary(), our_lines(result), *re.findall("(?m)^::.*", result.out))
    assert check_files(tmp_path / "out", job.path / ".pmu") >= {".gz", ".pmu", ".html", ".json", ".md"}

    assert "unpublished" not in comment + hosting.summary()
    words = comment.replace("`", "")
    assert "test_raises: ConnectionError at shelf.py:9" in words
    assert "test_abbreviated: AssertionError at test_endings.py:" in words
    assert len(re.findall(r"it cannot run on \w+ \(ConnectionError at shelf.py:9\)", words)) == 2
    report = json.loads((reports / "pmu.json").read_text())
    assert any("unpublished words, {DATABASE_URL}" in each["cause"] for each in report["not_compared"])
    rows = [row for row in report["rows"] if row["name"] == "bytecodes" and "slower" in row["test"]]
    assert sorted(row["verdict"] for row in rows) == ["accepted", *["regressed"] * 7]
    assert all(1.8 < row["new"] / row["base"] < 2.1 for row in rows)

    accepted = [f"--pmu-accept={line}" for line in re.findall("(?m)^Pmu-Accept: .*", comment)]
    job.pytest("--pmu-against=HEAD~", "tests/test_slower.py", *accepted, f"--pmu-accept={body}").expect(0)


@pytest.mark.needs("git")
@pytest.mark.slow
def test_a_job_with_no_answer(planted, hosting, api):
    hosting.commit("Start")
    hosting.git("switch", "-c", "other")
    hosting.commit("Change nothing")
    job = hosting.pull_request("other")
    job.env["PMU_TOKEN"] = "workflow"
    install = f"f() {{ echo refused $2 $API_TOKEN; false; }}; f --password {secret('install')} {url('index')}"
    result = job.command("ci", f"--install={install}").expect(2)
    check(result.out, *api.bodies())
    assert "refused *** {API_TOKEN}" in api.bodies()[0]

    job.command("ci", f"--args=--pmu-mistyped={secret('token')} --tokn={url('option')}").expect(2)
    assert "--pmu-mistyped={API_TOKEN}" in api.bodies()[0]
    job.write("conftest.py", "import shelf\nshelf.connect()")
    job.command("ci").expect(2)
    assert "ConnectionError" in api.bodies()[0] and "unpublished" not in api.bodies()[0]
    check(*api.bodies(), hosting.summary(), job.command("ci", f"--instal-it={url('option')}").expect(2).out)
    check_files(job.path / "pmu-report")


@pytest.mark.slow
@pytest.mark.needs("git")
def test_the_token_that_pytest_is_not_given(project, hosting):
    project.write("pytest.ini", SETTINGS)
    project.write("test_it.py", "import pytest, shelf\n@pytest.mark.pmu\ndef test_it(): pass")
    project.write("shelf.py", "")
    hosting.commit(f"Start with {secret('poster')}")
    project.env["PMU_TOKEN"] = secret("poster")
    project.command("ci", "--against=HEAD").expect(0)
    check_files(project.path / "pmu-report")
    assert json.loads(project.read("pmu-report/pmu.json"))["new"]["revision"]["subject"].endswith(
        "{PMU_TOKEN}"
    )


def test_a_plain_run_tells_tests_apart_in_its_measuring_process(planted):
    planted.write("tests/test_slower.py", SLOWER.replace("mark.pmu", "mark.pmu(isolate=True)"))
    planted.pytest("-k", "Zq7a", "-v").expect(0, passed=1).says("example.invalid#2]")
    check(planted.pytest(f"--pmu-backend={secret('token')}").expect(4).out)


@pytest.mark.slow
def test_a_stored_baseline_gates_after_the_secret_is_rotated(planted, tmp_path):
    out = tmp_path / "out"
    # The journal is gone when the run ends.
    keeping = "\n    def pytest_runtest_logfinish(): os.system('cp $OUT/*.journal $OUT/copy.journal')"
    planted.write("conftest.py", CONFTEST + keeping)
    planted.pytest(f"--pmu-record={out / 'base.jsonl'}", "-p", "xdist", "-n", "1").expect(0, passed=5)
    planted.env["API_TOKEN"] = secret("rotated")
    planted.write("shelf.py", f"{SHELF}\n    STEPS = 200")
    compare = (f"--pmu-compare={out / 'base.jsonl'}", "--junitxml=junit.xml")
    result = planted.pytest(*compare, "-k", "not Zq7z").expect(1, failed=4)
    rows = command("diff", out / "base.jsonl", planted.path / ".pmu/0001.pmu", "--format=json").json["rows"]
    changes = [row["change"] for row in rows if row["name"] == "bytecodes"]
    assert len(changes) == 7 and all(0.8 < change < 1.1 for change in changes)
    check(our_lines(result), *(f"{case.message} {case.properties}" for case in planted.cases().values()))
    for line in re.findall("(?m)^To accept it: pytest-pmu (.*)", result.out):
        check(planted.command(*shlex.split(line)).expect(0).out)
    planted.pytest(*compare, "-k", "test_ids and not Zq7z").expect(0, passed=3)
    assert check_files(out, planted.path / ".pmu") >= {".journal", ".jsonl", ".pmu"}


@pytest.mark.parametrize("name", ["old.pmu", "old.jsonl"])
def test_a_session_that_was_written_with_secrets_gives_none_away(tmp_path, name):
    lines = {("main", "src/lib.py"): (Line(2, 5, 5, 1, f"connect('{url('line')}')"),)}
    first = measured(
        f"test[{url('one')}]",
        region=url("region"),
        readings=[count(1000), count(None, url("figure"), reason=url("reason"))],
        conditions={"the environment": url("condition")},
        notes=(Note("note", url("note")),),
        profiles=(profile_of({"main": 5})._replace(lines=lines),),
    )
    header = {
        "machine": {"packages": {"shop": url("package")}},
        "revision": {"commit": "a" * 40, "subject": url("subject"), "branch": f"?token={secret('branch')}"},
        "statuses": {"test_x.py::other": Status("skipped", url("cause"))},
        "errors": (Note("error", url("error")),),
        "acceptances": (Acceptance(f"test[{url('accepted')}] +1%", "--pmu-accept"),),
    }
    second = replace(first, test=f"test_x.py::test[{url('two')}]")
    (tmp_path / "stored").mkdir()
    old = saved(tmp_path / "stored" / name, first, second, **header)
    new = saved(tmp_path / "new.pmu", replace(first, readings=(count(2000),)), second)
    assert SIGN in text_of(old)
    for form in ("text", "json", "markdown", "html"):
        for words in (("show", old), ("diff", old, new), ("history", old.parent)):
            result = command(*words, f"--format={form}")
            assert result.status == (words[0] == "diff"), result.err
            check(result.out)
    copy = shutil.copy(old, tmp_path / name)
    assert command("accept", copy, new, "-k", first.test).status == 0
    values = {each.test: each.values["instructions"] for each in read_session(copy).measurements}
    hidden = "test_x.py::test[pg://me:***@db.example.invalid"
    assert values == {f"{hidden}]": 2000, f"{hidden}#2]": 1000}
    assert command("merge", "-o", tmp_path / "merged.pmu", old).status == 0
    check(text_of(copy), text_of(tmp_path / "merged.pmu"))
