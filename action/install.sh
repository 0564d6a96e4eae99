#!/bin/sh
# The action's default for `install`: the project in the working folder, into the active environment.
# It runs in each side's checkout too, and so must follow the files that this side has.
set -eu

if [ -f uv.lock ]; then
    command -v uv >/dev/null || pip install --quiet uv
    exec uv sync --frozen --inexact
fi

exec python3 -I - <<'PYTHON'
import os, re, tomllib

def text(file):
    return open(file, encoding="utf-8", errors="replace").read() if os.path.isfile(file) else ""

def normal(name):
    return re.sub(r"[-_.]+", "-", name).lower()

def members(group):  # pip has --group only since 25.1, and many Pythons bring an older one
    for each in groups[normal(group)]:
        yield from [each] if isinstance(each, str) else members(each["include-group"])

TESTS = ["test", "tests"]
settings = tomllib.loads(text("pyproject.toml"))
groups = {normal(name): group for name, group in settings.get("dependency-groups", {}).items()}
chosen = [name for name in TESTS if name in groups] or groups.keys() & {"dev"}
wanted = [each for name in chosen for each in members(name)]
wanted += [f"--requirement={file}" for kind in ("", "-test", "-dev") if text(file := f"requirements{kind}.txt")]

# A pyproject.toml may hold nothing but the settings of tools.
if text("setup.py") or settings.keys() & {"project", "build-system"}:
    project = settings.get("project", {})
    known = project.get("optional-dependencies") or settings.get("tool", {}).get("poetry", {}).get("extras", {})
    # Extras that only a build can list are asked for in any case. pip merely warns of a wrong guess.
    if "optional-dependencies" in project.get("dynamic", ()) or (
        not project and "extras" in (text("setup.py") + text("setup.cfg")).lower()
    ):
        known = TESTS
    extras = ",".join(name for name in known if normal(name) in TESTS)
    wanted += ["--editable", f".[{extras}]" if extras else "."]
os.execvp("pip", ["pip", "install", "--quiet", *(wanted or ["pytest"])])
PYTHON
