"""Having a pytest process start its workers in the checkout."""

import os
from pathlib import Path

import pytest

from pytest_pmu.against.start import Start
from pytest_pmu.plugin.executors import SURROUNDINGS
from pytest_pmu.workers.surroundings import Surroundings


def measure_in_checkout(config: pytest.Config, scratch: Path, *, from_outside: bool) -> None:
    """`from_outside` is for the user's own pytest, whose paths are those of the working tree."""
    start = Start.load(scratch)
    of_xdist = {name: value for name, value in os.environ.items() if name.startswith("PYTEST_XDIST_")}
    temporary = Path(start.basetemp, getattr(config, "workerinput", {}).get("workerid", ""))
    temporary.mkdir(exist_ok=True)
    config.stash[SURROUNDINGS] = Surroundings(
        interpreter=tuple(start.interpreter),
        arguments=tuple(start.arguments),
        directory=Path(start.directory),
        environment={**start.environment, **of_xdist},
        sys_path=tuple(start.sys_path),
        root=Path(start.root),
        rootdir=Path(start.rootdir),
        temporary=temporary,
        program=start.program,
        copies=start.copies if from_outside else {},
    )
