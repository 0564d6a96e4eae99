"""The user's pytest run, as measuring a revision needs to know it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pytest

from pytest_pmu.against.cache import FOLDER
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.errors import SpecError
from pytest_pmu.measure.settings import Settings
from pytest_pmu.workers.surroundings import interpreter_options

# The options of pytest and of its plugins that name a file to write.
_OUTPUT_OPTIONS = ("xmlpath", "htmlpath", "report_log", "log_file", "json_report_file")
_COPY_LIMIT = "10GB"


def invocation_of(config: pytest.Config, settings: Settings) -> Invocation:
    cache = getattr(config, "cache", None)
    uses_failures = config.getoption("lf", False) or config.getoption("failedfirst", False)
    build, install = _commands(config, settings)
    return Invocation(
        root=settings.root.resolve(),
        rootdir=config.rootpath.resolve(),
        directory=config.invocation_params.dir.resolve(),
        arguments=[os.fspath(word) for word in config.invocation_params.args],
        targets=config.args,
        interpreter_options=interpreter_options(),
        inifile=config.inipath,
        file_patterns=config.getini("python_files"),
        name_patterns=(*config.getini("python_functions"), *config.getini("python_classes")),
        more_tests=config.getini("pmu_against_tests") or (),
        excluded=config.getini("pmu_against_exclude") or (),
        copy_limit=_copy_limit(config),
        doctest_modules=config.getoption("doctestmodules", False),
        last_failed=cache.get("cache/lastfailed", {}) if cache and uses_failures else {},
        build=build,
        install=install,
        use_cache=not (config.getoption("pmu_no_cache") or config.getini("pmu_no_cache")),
        storage=settings.storage.resolve(),
        outputs=[path.resolve() for path in _outputs(config, settings)],
    )


def _copy_limit(config: pytest.Config) -> float:
    text = config.getini("pmu_against_copy_limit") or _COPY_LIMIT
    with suppress(ValueError):
        if (gigabytes := float(str(text).removesuffix("GB"))) > 0:
            return gigabytes * 1e9
    raise SpecError(f"pmu_against_copy_limit must be a number of GB, such as 20GB, not {text!r}.")


def _commands(config: pytest.Config, settings: Settings) -> tuple[str | None, str | None]:
    """The build's and the install's. Either option beats both ini keys."""
    build, install = config.getoption("pmu_build"), config.getoption("pmu_install")
    if not build and install is None:
        build, install = settings.build, config.getini("pmu_install")
    if build and install:
        raise SpecError(
            "--pmu-build builds only the revision, and --pmu-install each side, so they cannot be combined. "
            "Give --pmu-install both commands, joined by &&."
        )
    return build or None, install or None


def _outputs(config: pytest.Config, settings: Settings) -> Iterator[Path]:
    yield from (*settings.reports, *filter(None, [settings.record_to]))
    yield settings.storage / FOLDER
    yield from (settings.root / ".pmu", config.rootpath / ".pytest_cache")
    for name in _OUTPUT_OPTIONS:
        if path := config.getoption(name, None):
            yield config.invocation_params.dir / path
