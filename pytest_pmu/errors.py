"""The errors that users meet. Each message gives the cause and the remedy, and needs no traceback."""

from collections.abc import Iterable


class PmuError(Exception):
    """Base of every error that pytest-pmu raises on purpose."""


class NotCounted(PmuError):
    """A figure was asked for that was not counted. It never reads as 0."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name = name
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.name} was not counted: {self.reason}"


class BadLookup(NotCounted):
    """The fault is the caller's, not the machine's: the figure was never named, or is read too early."""


class SpecError(PmuError, ValueError):
    """A fault in a bound, formula, event spec or setting, shown with a caret under it."""

    def __init__(self, problem: str, text: str = "", start: int = 0, length: int = 1) -> None:
        super().__init__(problem, text, start, length)
        self.problem = problem
        self.text = text
        self.start = start
        self.length = length

    def __str__(self) -> str:
        if not self.text:
            return self.problem
        offset = max(0, self.start - 80)
        shown = "".join(c if c.isprintable() else " " for c in self.text[offset : offset + 160])
        carets = "^" * max(1, min(self.length, 80))
        return f"{self.problem}\n  {shown}\n  {' ' * (self.start - offset)}{carets}"


class SessionError(PmuError):
    """A session file that cannot be read or written."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest known words, with a leading space; empty if none is near."""
    from difflib import get_close_matches

    by_folded = {name.lower(): name for name in known}
    nearest = [repr(by_folded[name]) for name in get_close_matches(word.lower()[:200], by_folded, n=3)]
    return f" Did you mean {' or '.join(nearest)}?" if nearest else ""
