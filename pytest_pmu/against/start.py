"""How the workers start in a checkout: as the user's pytest did, with every path moved there."""

import os
import shlex
from pathlib import Path

from pytest_pmu.against import environment
from pytest_pmu.against.checkout import Checkout
from pytest_pmu.against.invocation import Invocation
from pytest_pmu.workers.start import Start

_OWN_CACHE = "--override-ini=cache_dir=$TMPDIR/pytest-cache"  # pytest expands the variable


def start_in(checkout: Checkout, invocation: Invocation) -> Start:
    moved, users = checkout.relocation.path, invocation.start
    variables = checkout.variables() | {"PWD": moved(users.directory)}
    if added := variables.get("PYTEST_ADDOPTS"):
        variables["PYTEST_ADDOPTS"] = shlex.join(_moved(w, invocation, checkout) for w in shlex.split(added))
    words = [_moved(word, invocation, checkout) for word in users.arguments]
    if invocation.has_pytest_cache:
        words.insert(words.index("--") if "--" in words else len(words), _OWN_CACHE)
    python, sys_path = moved(environment.interpreter()), [moved(entry) for entry in users.sys_path]
    copies = {**checkout.copier.folders, **checkout.copies}
    if installation := checkout.installation:
        # With --pyargs, the tests are in the user's installed package.
        built = {package: installation.site / package.name for package in checkout.hidden}
        copies |= {package: copy for package, copy in built.items() if copy.is_dir()}
        python = os.fspath(installation.python)
        own = [entry for entry in installation.import_path(variables) if moved(entry) not in sys_path]
        sites = {*map(moved, environment.site_folders())}
        first = next((n for n, entry in enumerate(sys_path) if entry in sites), len(sys_path))
        sys_path[first:first] = own
    return Start(
        interpreter=(python, *users.interpreter[1:]),
        arguments=tuple(words),
        directory=Path(moved(users.directory)),
        environment=variables,
        sys_path=tuple(sys_path),
        root=Path(moved(users.root)),
        rootdir=Path(moved(users.rootdir)),
        program=moved(users.directory / users.program) if os.sep in users.program else "pytest",
        copies={os.fspath(original): os.fspath(copy) for original, copy in copies.items()},
    )


def _moved(word: str, invocation: Invocation, checkout: Checkout) -> str:
    """An argument, with the path that it is or ends in moved to the checkout."""
    option, equals, value = word.partition("=") if word.startswith("-") else ("", "", word)
    path, colons, name = value.partition("::")
    if not os.path.isabs(path):
        path = os.path.normpath(invocation.start.directory / path)
        stays_inside = all(
            Path(each).is_relative_to(checkout.today) for each in (invocation.start.directory, path)
        )
        if stays_inside or not (os.sep in value or word in invocation.targets) or not os.path.exists(path):
            return checkout.relocation.text(word)
    return f"{option}{equals}{checkout.relocation.path(path)}{colons}{name}"
