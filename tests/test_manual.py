"""The manual's commands, read from its pages and run; and its links."""

import os
import re
import shutil
import sys
import sysconfig
from urllib.parse import unquote

import pytest
from markdown_it import MarkdownIt

from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CHECKOUT = ("pytest_pmu", "examples", "pyproject.toml", "README.md", "LICENSE", ".gitignore")
GIT_USER = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{role}_NAME": "test" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "test@example.org" for role in ("AUTHOR", "COMMITTER")},
}


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page, *languages):
    return [token for token in parsed(ROOT / page) if token.type == "fence" and token.info in languages]


def anchors(page):
    """As GitHub makes them from the headings."""
    tokens = parsed(page)
    titles = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    inline = (child for token in parsed(page) for child in token.children or ())
    return [target for each in inline if (target := each.attrGet("href") or each.attrGet("src"))]


def test_every_link_and_anchor_resolves():
    broken = []
    for page in PAGES:
        for link in links(page):
            path, _, anchor = unquote(link).partition("#")
            target = page.parent / path if path else page
            if "://" not in link and not (target.exists() and (not anchor or anchor in anchors(target))):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert not broken


def test_the_readme_lists_every_page():
    listed = {link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert listed >= {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}


def test_ci_runs_the_readmes_test_command():
    _, tests = blocks("README.md", "sh")[:2]
    assert f"\n{tests.content.strip()} || exit\n" in (ROOT / ".ci" / "run").read_text()


@pytest.mark.slow
@pytest.mark.needs("git", "valgrind", "cc")
def test_the_readmes_main_command_shows_both_regressions_and_leaves_the_checkout_clean(project):
    for name in CHECKOUT:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, project.path / name)
    project.env.update(GIT_USER)
    project.run("sh", "-ec", "git init -q; git add .; git commit -qm All").expect(0)
    # Without a network: the dependencies and the build back end are this environment's.
    project.env.update(PIP_NO_INDEX="1", PIP_NO_DEPS="1", PIP_IGNORE_INSTALLED="1")
    project.env.update(PIP_NO_BUILD_ISOLATION="false", PYTHONPATH=sysconfig.get_path("purelib"))
    project.env["PATH"] = sysconfig.get_path("scripts") + os.pathsep + project.env["PATH"]

    result = project.run("sh", "-c", blocks("README.md", "sh")[0].content).expect(0)

    result.says("Gate passed", "instructions rose", "if len(word) > 0:", "peak-memory rose")
    assert len(re.findall(r"^yes ", result.out, re.MULTILINE)) == 4
    assert project.run("git", "status", "--porcelain").expect(0).out == ""


@pytest.mark.slow
@pytest.mark.needs("git")
def test_getting_started_goes_from_red_to_accepted_and_marks_a_test(project):
    """In bytecodes, which is quicker. The first block installs, which tests/test_installation.py covers."""
    project.env.update(GIT_USER, PYTEST_ADDOPTS="-p pmu --pmu-backend=python")
    project.env["PATH"] = os.path.dirname(sys.executable) + os.pathsep + project.env["PATH"]
    (project.path / "pytest.ini").unlink()
    project.run("git", "init", "-b", "main").expect(0)
    trailer, results = r'Pmu-Accept: [^"\n]+%', []
    for block in blocks("docs/getting-started.md", "python", "sh")[1:]:
        if block.info == "python":
            project.write(block.content.split()[1], block.content)
            continue
        commands = block.content
        if re.search(trailer, commands):  # "the line that your failure printed"
            commands = re.sub(trailer, re.search(trailer, results[-1].out)[0], commands)
        results.append(project.run("sh", "-ec", commands))

    doctor, committed, slower, accepted, counted = results
    doctor.expect(0).says("python back end")
    committed.expect(0)
    slower.expect(1, failed=1).says("unique made 1 test slower", "mylib.py")
    accepted.expect(0, passed=1).says("Gate passed: 1 accepted")
    counted.expect(0, passed=1).says("bytecodes")


def test_the_page_of_notes_has_every_code_and_no_other():
    sources = (file.read_text(encoding="utf-8") for file in ROOT.glob("pytest_pmu/**/*.py"))
    codes = {code for text in sources for code in re.findall(r'\bNote\(\s*"([a-z-]+)",', text)}
    first_cells = re.findall(
        r"^\| (`.*?`) \|", (ROOT / "docs" / "notes.md").read_text(encoding="utf-8"), re.M
    )
    assert set(re.findall(r"`([a-z-]+)`", " ".join(first_cells))) == codes
