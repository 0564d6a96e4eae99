"""The revision's own tests: which it has and gates, and which are the same as today's."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from pytest_pmu.against.checkout import Checkout
from pytest_pmu.against.unchanged_tests import defines, is_unchanged
from pytest_pmu.copying import differs, files_below
from pytest_pmu.workers.messages import Listed

MENTIONS_THE_PLUGIN = re.compile(rb"pmu|benchmark")


class OwnTests:
    """The revision's side must be in its place. Files are relative to the top of the repository."""

    def __init__(self, checkout: Checkout, root: Path) -> None:
        self._checkout, self._root, self._folder = checkout, root, checkout.own_tests
        carried = (file.relative_to(checkout.top) for file in checkout.tests.carried)
        files = {*files_below(self._folder), *carried}
        self.changed = {file for file in files if self._differs(file)}
        """The tests, their data and their settings that differ from today's, or that only one side has."""

    def has(self, test: str, listed: Listed) -> bool:
        if test.partition("::")[0] in listed.files:
            return test in listed.tests
        file = self._file_of(test)  # pytest could not tell, so the source must
        if file not in self.changed:
            return (
                self._checkout.top / file not in self._checkout.tests.carried
                or (self._folder / file).exists()
            )
        own = self._folder / file
        return own.is_file() and (defines(own, test) or not defines(self._checkout.today / file, test))

    def is_rewritten(self, test: str) -> bool:
        file = self._file_of(test)
        own, todays = self._folder / file, self._checkout.today / file
        return file in self.changed and not (own.is_file() and is_unchanged(own, todays, test))

    def is_the_same(self, test: str) -> bool:
        """Whether the revision has it as it is today, as far as the source tells."""
        return self.has(test, Listed({}, ())) and not self.is_rewritten(test)

    def is_in_changed_file(self, test: str) -> bool:
        return self._file_of(test) in self.changed

    def changed_settings(self) -> list[Path]:
        return sorted(self.changed & self._checkout.tests.configuration(self._checkout.today))

    def may_mark_other_tests(self) -> bool:
        """Whether a file that differs from today's mentions this plugin."""
        files = (self._folder / file for file in self.changed)
        return any(file.is_file() and MENTIONS_THE_PLUGIN.search(file.read_bytes()) for file in files)

    def files_for(self, tests: Iterable[str], errors: str) -> set[Path]:
        """Those to run tests with, where today's gave these errors. Other data would make other tests."""
        sources = {file for file in self.changed if file.suffix == ".py"}
        modules = {file for file in sources if self._is_module(file)}
        own_modules = {
            file for file in modules & set(map(self._file_of, tests)) if (self._folder / file).exists()
        }
        # A helper that is new stays, as today's modules may import it.
        support = {f for f in sources - modules if f.name == "conftest.py" or (self._folder / f).exists()}
        if own_modules and not any(file.name in errors for file in support):
            return own_modules
        return own_modules | support

    def _differs(self, file: Path) -> bool:
        versions = self._folder / file, self._checkout.today / file
        return any(map(Path.is_file, versions)) and differs(*versions)

    def _is_module(self, file: Path) -> bool:
        versions = (self._folder / file, self._checkout.today / file)
        return file.name != "conftest.py" and any(map(self._checkout.tests.is_test_file, versions))

    def _file_of(self, test: str) -> Path:
        """Ids start at the project's root."""
        return Path(os.path.relpath(self._root / test.partition("::")[0], self._checkout.today))
