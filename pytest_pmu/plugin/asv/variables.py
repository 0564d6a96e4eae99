"""The environment variables that asv gives a suite."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pytest

from pytest_pmu.git import GitFailed, git


def variables_of(folder: Path, settings: Mapping[str, Any]) -> dict[str, str]:
    """For the configuration in `folder`. As in asv, one is left out if there is nothing for it to name."""
    variables = {
        "ASV": "true",
        "ASV_PROJECT": str(settings.get("project", "project")),
        "ASV_CONF_DIR": str(folder),
        "ASV_ENV_TYPE": "existing",
        "ASV_ENV_NAME": f"existing-py{sys.executable.replace(os.sep, '_')}",
        "ASV_ENV_DIR": sys.prefix,
    }
    repository = folder / str(settings.get("repo", "."))
    if os.path.isdir(repository):  # and not a URL
        variables["ASV_BUILD_DIR"] = str((repository / str(settings.get("repo_subdir") or "")).resolve())
        with suppress(GitFailed, OSError):
            variables["ASV_COMMIT"] = git(repository, "rev-parse", "--verify", "HEAD")
    return variables


@contextmanager
def exported(variables: Mapping[str, str]) -> Iterator[None]:
    """Only while the suite's code runs: other tests, and other suites, must not see them."""
    with pytest.MonkeyPatch.context() as patches:
        for name, value in variables.items():
            patches.setenv(name, value)
        yield
