"""Measuring today's tests on the code of a git revision."""

from collections.abc import Callable
from dataclasses import replace

from pytest_pmu.against import baseline_checks
from pytest_pmu.against.checkout import Checkout
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.against.recording import Recording, record
from pytest_pmu.against.repository import Repository
from pytest_pmu.against.scratch import Scratch
from pytest_pmu.errors import PmuError
from pytest_pmu.sessions.revision import describe_revision


def measure(invocation: Invocation, ref: str, scratch: Scratch, show: Callable[[str], None]) -> Recording:
    """`show` gets the progress as text: a line for each step, which grows by a character for each test."""
    repository = Repository(invocation.root)
    commit = repository.resolve(ref)
    try:
        checkout = Checkout(invocation, repository, scratch)
        checkout.fill(commit)
        if invocation.build:
            show(f"\npmu: building {ref} ({commit[:7]}) ")
            checkout.build(invocation.build, lambda: show("."))
        baseline_checks.refuse_installed_copy(checkout)
        show(f"\npmu: measuring today's tests on {ref} ({commit[:7]}) ")
        checkout.finish()
        recording = record(invocation, checkout, show)
        baseline_checks.check_baseline(invocation, recording)
    except (PmuError, OSError) as error:
        raise PmuError(f"--pmu-against={ref}: {error}") from None
    # A bound that the old code breaks is no fault of the baseline.
    session = replace(recording.session, revision=describe_revision(invocation.root, commit), passed=True)
    return replace(recording, session=session)
