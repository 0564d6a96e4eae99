"""The plugin's section of pytest's terminal output."""

import sys
from dataclasses import dataclass, field

import pytest

from pytest_pmu.model import Comparison, Session


@dataclass(slots=True)
class Summary:
    result: Session | Comparison | None = None
    dropped: int = 0
    heading: str = ""
    objections: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """What fails the run though no test did."""
    _reporter: pytest.TerminalReporter | None = None

    def write(self, reporter: pytest.TerminalReporter) -> None:
        self._reporter = reporter
        if self.result is None or not (self.lines or self.heading or self._has_figures()):
            return
        from pytest_pmu.report.terminal import comparison_lines, session_lines
        from pytest_pmu.report.text import printable

        writer = reporter.config.get_terminal_writer()
        width, colour, verbose = writer.fullwidth, writer.hasmarkup, reporter.verbosity > 0
        if isinstance(self.result, Comparison):
            table = comparison_lines(
                self.result, width=width, colour=colour, verbose=verbose, objections=self.objections
            )
        else:
            table = (
                session_lines(self.result, width=width, colour=colour, verbose=verbose, dropped=self.dropped)
                if self._has_figures()
                else []
            )
        reporter.section("pmu")
        for line in (*filter(None, [printable(self.heading)]), *table, *map(printable, self.lines)):
            reporter.write_line(line)
        for warning in self.warnings:
            reporter.write_line(f"warning: {printable(warning)}", yellow=True, bold=True)

    def write_last_word(self) -> None:
        """After pytest's own last line, which may well say "passed"."""
        for error in self.errors:
            if self._reporter:
                self._reporter.write_line(f"pytest-pmu: {error}", red=True, bold=True)
            else:
                print(f"pytest-pmu: {error}", file=sys.stderr)

    def _has_figures(self) -> bool:
        return not isinstance(self.result, Session) or bool(self.result.measurements)
