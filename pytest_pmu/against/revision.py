"""From a ref to a baseline."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_pmu.against import proof, witness
from pytest_pmu.against.checkout import Checkout, path_without_shims
from pytest_pmu.against.recording import Progress, Recording, record
from pytest_pmu.against.repository import Repository
from pytest_pmu.against.scratch import Scratch
from pytest_pmu.errors import PmuError
from pytest_pmu.model import Session
from pytest_pmu.plugin.baseline import Baseline
from pytest_pmu.plugin.settings import Settings
from pytest_pmu.report.figures import counted
from pytest_pmu.sessions.revision import describe_revision
from pytest_pmu.sessions.writer import write_session

_TROUBLES_SHOWN = 5


class RevisionBaseline(Baseline):
    def __init__(self, session: Session, checkout: Checkout, recording: Recording) -> None:
        super().__init__(checkout.scratch.path / "baseline.pmu", session)
        write_session(self.path, session)  # for xdist's workers
        self._checkout = checkout
        self._recording = recording
        self.testimonies = checkout.scratch.folder("imports")

    def objections(self, run: Session) -> Sequence[str]:
        found = list(proof.check_today(self._checkout, self._recording, witness.testimony(self.testimonies)))
        if run.measurements and not found and not self.session.measurements:
            found.append(
                "nothing was compared, since no measured test could run on that revision. If the project is "
                "compiled or generates code, or its layout has changed, give --pmu-build."
            )
        return [f"--pmu-against={self.label}: {objection}" for objection in found]


def measure_revision(config: pytest.Config, settings: Settings, ref: str) -> Baseline:
    root = settings.root.resolve()
    repository = Repository(root)
    commit = repository.resolve(ref)
    revision = describe_revision(root, commit)
    patch, progress = pytest.MonkeyPatch(), Progress(config)
    config.add_cleanup(patch.undo)
    if path := path_without_shims():
        patch.setenv("PATH", path)
    try:
        scratch = Scratch()
        config.add_cleanup(scratch.close)
        checkout = Checkout(config, root, repository, scratch)
        checkout.fill(commit)
        if settings.build:
            progress.begin(f"building {ref} ({commit[:7]})")
            checkout.build(settings.build, progress.heartbeat)
        proof.refuse_installed_copy(checkout)
        progress.begin(f"measuring today's tests on {ref} ({commit[:7]})")
        checkout.finish()
        reads = proof.Reads(checkout)
        recording = record(config, checkout, progress)
        used = reads.used(recording.imports)
        proof.check_baseline(checkout, recording, reads, used)
        if not config.getoption("doctestmodules", False):  # a doctest belongs to its code
            proof.refuse_old_tests(checkout, root, recording.session)
        # A bound that the old code breaks is no fault of the baseline.
        session = replace(recording.session, revision=revision, passed=True)
        baseline = RevisionBaseline(session, checkout, recording)
        baseline.notes = [*_evidence(checkout, used), *_troubles(config, recording, commit[:7])]
    except (PmuError, OSError) as error:
        raise PmuError(f"--pmu-against={ref}: {error}") from None
    finally:
        progress.end()
    baseline.label = ref
    patch.setenv(witness.FOLDER_VARIABLE, os.fspath(baseline.testimonies))
    return baseline


def _evidence(checkout: Checkout, used: dict[Path, Path]) -> list[str]:
    if not used:
        return []
    changed = [todays for file, todays in used.items() if proof.differs(file, todays)]
    names = (os.path.relpath(f, checkout.today) if f.is_relative_to(checkout.today) else f for f in changed)
    difference = f"changed since: {proof.listed(names)}" if changed else "none has changed since"
    return [f"the baseline used {counted(len(used), 'file')} of its revision; {difference}"]


def _troubles(config: pytest.Config, recording: Recording, commit: str) -> list[str]:
    lines = [f"not measured on {commit}: {test}: {why}" for test, why in recording.troubles.items()]
    if len(lines) > _TROUBLES_SHOWN and config.get_verbosity() < 1:
        lines[_TROUBLES_SHOWN:] = [f"and {len(lines) - _TROUBLES_SHOWN:,} more (-v lists them)"]
    return lines
