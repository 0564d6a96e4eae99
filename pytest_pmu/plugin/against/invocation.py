"""The user's pytest run, as measuring a revision needs to know it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_pmu.against.cache import FOLDER
from pytest_pmu.against.environment import path_without_shims
from pytest_pmu.against.invocation import Command, Invocation
from pytest_pmu.errors import SpecError
from pytest_pmu.measure.settings import Settings
from pytest_pmu.redaction import secrets_now
from pytest_pmu.workers.start import Start

# The options of pytest and of its plugins that name a file to write.
_OUTPUT_OPTIONS = ("xmlpath", "htmlpath", "report_log", "log_file", "json_report_file")
_COPY_LIMIT = "10GB"


def invocation_of(config: pytest.Config, settings: Settings, start: Start) -> Invocation:
    variables = dict(start.environment)
    if path := path_without_shims():
        variables["PATH"] = path
    root, rootdir, directory = (each.resolve() for each in (start.root, start.rootdir, start.directory))
    uses_cache = not (config.getoption("pmu_no_cache") or config.getini("pmu_no_cache"))
    return Invocation(
        start=replace(start, root=root, rootdir=rootdir, directory=directory, environment=variables),
        targets=config.args,
        inifile=config.inipath,
        file_patterns=config.getini("python_files"),
        name_patterns=(*config.getini("python_functions"), *config.getini("python_classes")),
        more_tests=config.getini("pmu_against_tests") or (),
        excluded=config.getini("pmu_against_exclude") or (),
        copy_limit=_copy_limit(config),
        doctest_modules=config.getoption("doctestmodules", False),
        has_pytest_cache=config.pluginmanager.has_plugin("cacheprovider"),
        command=_command(config),
        cache=settings.storage.resolve() / FOLDER if uses_cache else None,
        outputs=[path.resolve() for path in _outputs(config, settings)],
    )


def _copy_limit(config: pytest.Config) -> float:
    text = config.getini("pmu_against_copy_limit") or _COPY_LIMIT
    with suppress(ValueError):
        if (gigabytes := float(str(text).removesuffix("GB"))) > 0:
            return gigabytes * 1e9
    raise SpecError(f"pmu_against_copy_limit must be a number of GB, such as 20GB, not {text!r}.")


def _command(config: pytest.Config) -> Command | None:
    """Either option beats both ini keys."""
    build, install = config.getoption("pmu_build"), config.getoption("pmu_install")
    if not build and install is None:
        build, install = config.getini("pmu_build"), config.getini("pmu_install")
    if build and install:
        raise SpecError(
            "--pmu-build and --pmu-install both name the command for a side, so they cannot be combined. "
            "Give --pmu-install both commands, joined by &&."
        )
    if not (build or install):
        return None
    secrets_now().learn([("", build or install)])
    return Command(build, "--pmu-build") if build else Command(install, "--pmu-install")


def _outputs(config: pytest.Config, settings: Settings) -> Iterator[Path]:
    yield from (*settings.reports, *filter(None, [settings.record_to]))
    yield settings.storage / FOLDER
    yield from (settings.root / ".pmu", config.rootpath / ".pytest_cache")
    for name in _OUTPUT_OPTIONS:
        if path := config.getoption(name, None):
            yield config.invocation_params.dir / path
