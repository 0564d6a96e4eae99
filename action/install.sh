#!/bin/sh
# The action's default for `install`: the project in the working folder, into the active environment.
# It runs in each side's checkout too, and so must follow the files that this side has.
set -eu

if [ -f uv.lock ]; then
    command -v uv >/dev/null || pip install --quiet uv
    exec uv sync --frozen --inexact
fi

set --
for file in requirements.txt requirements-test.txt requirements-dev.txt; do
    if [ -f "$file" ]; then set -- "$@" --requirement "$file"; fi
done
# A pyproject.toml may hold nothing but the settings of tools. pip only warns of an extra that is not there.
if [ -f setup.py ] || grep -Eqs '^\[(project|build-system)\]' pyproject.toml; then
    set -- "$@" --editable '.[test,tests]'
fi
[ $# -gt 0 ] || set -- pytest
exec pip install --quiet "$@"
