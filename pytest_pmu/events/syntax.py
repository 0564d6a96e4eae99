"""Splits text in the syntax of `perf stat -e` into groups, names, terms and modifiers."""

import re
from typing import NamedTuple

from pytest_pmu.errors import SpecError

MAX_LENGTH = 65_536

# Word processors and web pages put these into pasted text. Each maps to one character, so carets stay put.
LOOKALIKES = str.maketrans(
    {**dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-"), **dict.fromkeys("\u200b\u2060\ufeff", " ")}
)

WRAPPED = re.compile(r"(?i:(first|mean))\s*\(((?:[^()]|\([^()]*\))*)\)")
"""`first(EVENT)` or `mean(EVENT)`."""
_SPACE = re.compile(r"\s*")
_CALLS = re.compile(r"(?i:calls)\s*\(([^()]*)(\)?)")
_BREAKPOINT = re.compile(r"(?i:mem):\w+(?:/[0-9]+)?(?::[rwx]+\b)?", re.ASCII)
_NAME = re.compile(r"(?:[\w.*?\[\]!-]|:+(?=[\w*?\[])|(?<=\w)=(?=\w))+", re.ASCII)
_GROUP_OPENING = re.compile(r"\w*\{", re.ASCII)
_TERM = re.compile(r"([\w.-]+)(?:\s*(=)\s*('[^']*'|[\w.:?*+-]*))?", re.ASCII)
_LETTERS = re.compile(r"\w*", re.ASCII)


class Word(NamedTuple):
    """A piece of the user's text with its position, so that an error can point at it."""

    text: str
    source: str = ""
    start: int = 0

    def error(self, problem: str) -> SpecError:
        return SpecError(problem, self.source, self.start, len(self.text))

    def part(self, start: int, end: int | None = None) -> "Word":
        return Word(self.text[start:end], self.source, self.start + start)


class Term(NamedTuple):
    key: Word
    value: Word | None

    def __str__(self) -> str:
        key = self.key.text.lower()
        if self.value is None:
            return key
        return f"{key}={self.value.text if key == 'name' else self.value.text.lower()}"


class EventSyntax(NamedTuple):
    head: Word
    """All before any `/terms/`. In `a:b`, `b` may be a tracepoint's name or a modifier."""
    terms: tuple[Term, ...] | None
    modifiers: Word
    symbol: Word | None = None


GroupSyntax = tuple[list[EventSyntax], Word]
"""The events of a group, and the modifiers after its closing brace."""


def parse_specs(text: str) -> list[GroupSyntax]:
    if len(text) > MAX_LENGTH:
        raise SpecError(f"the event list has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    return _Parser(text).groups()


def parse_terms(text: str) -> tuple[Term, ...]:
    """Parse the terms of a named event, such as "event=0x3c,umask=1"."""
    return _Parser(text + "/").terms()


class _Parser:
    def __init__(self, text: str) -> None:
        self._source = text
        self._text = text.translate(LOOKALIKES)
        self._at = 0

    def groups(self) -> list[GroupSyntax]:
        groups = [self._group()]
        while self._take(","):
            groups.append(self._group())
        if self._at < len(self._text):
            raise self._unexpected("a comma between events")
        return groups

    def terms(self) -> tuple[Term, ...]:
        terms: list[Term] = []
        while not self._take("/"):
            if terms and not self._take(","):
                raise self._unexpected("a comma or the '/' that closes the terms")
            self._match(_SPACE)
            if not (found := self._match(_TERM)):
                raise self._unexpected("a term such as event=0x3c")
            if found[2] and not found[3]:
                raise self._unexpected(f"a value for {found[1]!r}")
            terms.append(Term(self._word(found, 1), self._word(found, 3) if found[2] else None))
        return tuple(terms)

    def _group(self) -> GroupSyntax:
        self._match(_SPACE)
        if not self._match(_GROUP_OPENING):
            return [self._event()], Word("")
        members = [self._event()]
        while self._take(","):
            members.append(self._event())
        if not self._take("}"):
            raise self._unexpected("a comma or the '}' that closes the group")
        return members, self._modifiers()

    def _event(self) -> EventSyntax:
        self._match(_SPACE)
        if found := self._match(WRAPPED):
            return EventSyntax(self._word(found), None, Word(""))
        if found := self._match(_CALLS):
            if not found[2]:
                raise self._unexpected("')' after the symbol")
            return EventSyntax(self._word(found), None, self._modifiers(), self._word(found, 1))
        if not (found := self._match(_BREAKPOINT) or self._match(_NAME)):
            raise self._unexpected("an event name")
        if not self._text.startswith("/", self._at):
            return EventSyntax(self._word(found), None, self._modifiers())
        self._at += 1
        terms = self.terms()
        return EventSyntax(self._word(found), terms, self._modifiers(colon_optional=True))

    def _modifiers(self, *, colon_optional: bool = False) -> Word:
        colon = self._text.startswith(":", self._at)
        if not colon and not colon_optional:
            return Word("")
        self._at += colon
        found = self._match(_LETTERS)
        if not found or (colon and not found[0]):
            raise self._unexpected("a modifier such as 'u' after the colon")
        return self._word(found)

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def _take(self, character: str) -> bool:
        self._match(_SPACE)
        taken = self._text.startswith(character, self._at)
        self._at += taken
        return taken

    def _word(self, found: re.Match[str], group: int = 0) -> Word:
        return Word(found[group], self._source, found.start(group))

    def _unexpected(self, wanted: str) -> SpecError:
        found = self._text[self._at : self._at + 1]
        problem = f"expected {wanted}, found {repr(found) if found else 'the end'}."
        if found == "{":
            problem += " Groups do not nest."
        elif found and found in "<>=≤≥":
            problem += " A limit belongs in a bound, not in a list of events."
        return SpecError(problem, self._source, self._at)
