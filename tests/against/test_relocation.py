import pytest

from pytest_pmu.against.relocation import Relocation


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        ("path", "@/repo/src/", "@/tree/src/"),
        ("path", "@/repo/.venv/bin", "@/copy/bin"),
        ("path", "@/link/src", "@/tree/src"),
        ("path", "@/link/data/raw/1", "@/tree/data/raw/1"),
        ("path", "@/repository", "@/repository"),
        ("text", "src:@/repo::@/other", "src:@/tree::@/other"),
        ("text", "sqlite:///@/repo/db?mode=rw", "sqlite:///@/tree/db?mode=rw"),
        ("text", "--in=@/repo/a,@/repo/b file://@/repo/c", "--in=@/tree/a,@/tree/b file://@/tree/c"),
        ("text", "https://example.invalid@/repo/a", "https://example.invalid@/repo/a"),
        ("source", "M = {'a': '@/repo/a b', 'c': \"@/c\"}", "M = {'a': '@/tree/a b', 'c': \"@/c\"}"),
        ("script", "#!@/repo/.venv/bin/python -E\n'@/repo'", "#!@/copy/bin/python -E\n'@/repo'"),
        (
            "script",
            "#!/bin/sh\n'''exec' \"@/repo/.venv/a b/python\" \"$0\"\n",
            "#!/bin/sh\n'''exec' \"@/copy/a b/python\" \"$0\"\n",
        ),
    ],
)
def test_what_moves(tmp_path, kind, before, after):
    here = tmp_path.resolve()
    (here / "link").symlink_to("repo")
    (here / "repo").mkdir()
    (here / "repo/data").symlink_to("../elsewhere")
    relocation = Relocation({here / "repo": here / "tree", here / "repo/.venv": here / "copy"})
    assert getattr(relocation, kind)(before.replace("@", str(here))) == after.replace("@", str(here))
