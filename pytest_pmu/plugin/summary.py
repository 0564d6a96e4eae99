"""The plugin's section of pytest's terminal output."""

import re
import sys
from dataclasses import dataclass, field

import pytest

from pytest_pmu.model import Outcome


def asks_for_details(config: pytest.Config) -> bool:
    """Many projects have -v in `addopts`, for the names of their tests, so only the command line counts."""
    is_given = any(re.match("-[a-z]*v|--verbos", str(word)) for word in config.invocation_params.args)
    return is_given and config.get_verbosity() > 0


@dataclass(slots=True)
class Summary:
    baseline: str | None
    """Its name, if the run compares."""
    outcome: Outcome | None = None
    dropped: int = 0
    """How many measurements the run did not keep."""
    stopped: bool = False
    """pytest has not come to every test."""
    lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """What fails the run as a whole, beside the failures that pytest has reported."""
    _reporter: pytest.TerminalReporter | None = None

    def write(self, reporter: pytest.TerminalReporter) -> None:
        self._reporter = reporter
        if self.outcome is None or not (
            self.lines or self.baseline or self.outcome.comparison.new.measurements
        ):
            return
        from pytest_pmu.report.summary import origins
        from pytest_pmu.report.table import Terminal
        from pytest_pmu.report.terminal import comparison_lines, session_lines
        from pytest_pmu.report.text import printable

        writer, verbose = reporter.config.get_terminal_writer(), asks_for_details(reporter.config)
        terminal = Terminal(writer.fullwidth, writer.hasmarkup)
        if self.baseline:
            table = [printable(f"baseline {self.baseline}: {origins(self.outcome)[0]}")]
            is_whole = not (self.stopped or reporter.config.getoption("tbstyle") in ("no", "line"))
            table += comparison_lines(self.outcome, terminal, verbose=verbose, after_failures=is_whole)
        else:
            table = session_lines(
                self.outcome.comparison.new, terminal, verbose=verbose, dropped=self.dropped
            )
        reporter.write_sep("=", "pmu")
        for line in (*table, *map(printable, self.lines)):
            reporter.write_line(line)
        for warning in self.warnings:
            reporter.write_line(f"warning: {printable(warning)}", yellow=True, bold=True)

    def write_errors(self) -> None:
        """After pytest's own last line."""
        for text in self.errors:
            if self._reporter:
                self._reporter.write_line(f"pytest-pmu: {text}", red=True, bold=True)
            else:
                print(f"pytest-pmu: {text}", file=sys.stderr)
