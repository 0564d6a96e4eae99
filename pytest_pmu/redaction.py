"""Deciding what is secret, and hiding it in a text.

A secret is known by its value, which comes from the environment, or by its place, such as a URL's password.
Hiding is repeatable: a text that has been redacted does not change again.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from json import dumps
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote

HIDDEN = "***"

_SECRET_NAME = re.compile(
    r"(?:SECRETS?|TOKEN|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|CREDS|WEBHOOK|AUTHORIZATION)(?![A-Z])"
    r"|(?<![A-Z])(?:AUTH|PAT|COOKIE|PW|SK)(?![A-Z])|(?<!BY)PASS(?![A-Z])"
    r"|(?<!CACHE).KEY(?![A-Z])|[^A-Z]PWD(?![A-Z])"
)
_ABOUT_A_SECRET = re.compile(r"[^A-Z](?:FILE|PATH|DIR|SOCK|NAME|USER|USERNAME|HOST|TYPE|METHOD|BACKEND)$")
# It changes with each test, and holds the test's id.
_NOT_READ = "PYTEST_CURRENT_TEST"
_WORDS = re.compile(r"[A-Z]?[a-z]*(?:[-_./ ][A-Z]?[a-z]*)*|[A-Z_]+|[\d.]+(?:(?:rc|post|dev)\d+)?")
_LONG_WORD = re.compile(r"[\w+=-]{16,}")
_SHORTEST_SECRET, _SHORTEST_OF_WORDS = 7, 14
_SHORTEST_PART, _SHORTEST_PART_AT_A_CUT = 12, 6
_MOST_PASSES = 3
_CUTS = ("...", "…")
# A test's file and function are code, whatever a variable holds.
_TEST = re.compile(r"((?<![\w./-])[\w./-]+\.py(?:::\w+)+)")


class _Place(NamedTuple):
    """Where a credential stands. No pattern may rescan an unbounded text, so that time stays linear."""

    signs: tuple[str, ...]
    """One of these is in any text that matches, in lower case. Most runs then compile no pattern."""
    pattern: str
    is_certain: bool = True
    """If not, code and prose look the same, and the value must look like a secret too."""


_SIGNS = ("pass", "pwd", "secret", "token", "sig", "key", "authorization")
_NAME = (
    r"(?:password|passwd|passphrase|pwd|secret|token|signature|(?:api|access|account|secret|private)[-_]?key)"
)
# The quote may also be the end of a string, as in `print("token=" + token)`.
_QUOTED = r"""(?![\s,)+%])(?:(?<=")[^"\n]+|(?<=')[^'\n]+)"""
_VALUE = rf"""["']?(?P<secret>{_QUOTED}|[^\s"'`&;,:()\[\]{{}}<>$=*\\][^\s"'`&;,()\[\]]*)"""
_PLACES = (
    _Place(
        ("private key",), r"BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-{5}(?P<secret>(?:[^-\"']|-\w){16,})"
    ),
    # A URL's password; one with a slash, or cut short; a token for a user; the end of an abbreviated URL.
    _Place(("://",), r"""://[^\s/:"\[]*+:(?!\d++[?#])(?P<secret>[^\s/"]+)(?=@)"""),
    _Place(("://",), r"""://[^\s/:@"\[]*+:(?!\d++[/.?#])(?P<secret>[^\s@"]{1,200}?)(?=@|\.\.\.)"""),
    _Place(("://",), r"""://(?P<secret>[^\s/:@"]{16,}+)(?=(?::\*\*\*)?@)"""),
    _Place(("...",), r"""\.\.\.(?P<secret>[^\s/@"'.]++)(?=@)"""),
    _Place(
        ("-u",),
        r"""(?:[\s"']-u|--user)(?:[ =]|["'], )["']?+(?!\d++:)[^\s:]{1,100}+:(?!//)(?P<secret>[^\s"'\]]+)""",
    ),
    _Place(_SIGNS, rf"--(?:[a-z]{{1,20}}-){{0,4}}{_NAME}(?:=| +|', '|\", \")(?!-){_VALUE}"),
    _Place(_SIGNS, rf"[?&](?:[a-z]{{1,20}}[-_]){{0,4}}(?:{_NAME}|sig)={_VALUE}"),
    _Place(("passw",), rf"(?:password|passwd)=(?![a-z_.]{{1,80}}+[,()\[]){_VALUE}"),
    _Place(("pwd={", "password={"), r";(?:pwd|password)=\{(?P<secret>[^}]{1,200})"),  # as ODBC quotes it
    _Place(("jdbc:oracle",), r"jdbc:oracle:\w{1,10}:\w{1,100}/(?P<secret>[^\s@]{1,200})(?=@)"),
    _Place(("://hooks.",), r"""://hooks\.[\w.-]{1,100}/(?:[\w-]{1,100}/){1,5}(?P<secret>\w{10,})"""),
    _Place(("authorization",), rf"""authorization["']?: *["']?(?:basic|bearer|token) +{_VALUE}"""),
    _Place(_SIGNS, rf"""(?:{_NAME}|[?&]key|authorization)["']? ?[=:] ?{_VALUE}""", is_certain=False),
    _Place(("bearer ",), rf"bearer {_VALUE}", is_certain=False),
)
_PUNCTUATION = re.compile(r"[=:@]|-[-u]|earer ")


class Secrets:
    """The values that are known to be secret. One that has left the environment stays secret."""

    def __init__(self) -> None:
        self._marks: dict[str, str] = {}
        """Each spelling of each secret, the longest first, with what stands for it."""
        self._words: dict[str, str] = {}
        """The same for secrets that are ordinary words, such as "postgres"."""
        self._seen: set[tuple[str, str]] = set()
        self.hide = lru_cache(maxsize=1 << 16)(self._hide)
        """The text without its secrets."""

    def learn(self, variables: Iterable[tuple[str, str]]) -> None:
        """A variable without a name is a command, whose output may repeat a credential in it."""
        marks: dict[str, str] = {}
        for name, value in sorted({each for each in variables if each[0] != _NOT_READ} - self._seen):
            self._seen.add((name, value))
            mark = "{" + re.sub(r"\W", "_", name) + "}" if name else HIDDEN
            for secret in _secrets_in(name, value):
                if _is_ordinary(secret):
                    self._words.setdefault(secret, mark)
                    continue
                for spelling in _spellings(secret):
                    marks.setdefault(spelling, mark)
        if marks:
            self._marks = dict(sorted((marks | self._marks).items(), key=lambda pair: -len(pair[0])))
            self.hide.cache_clear()

    def hide_in_quote(self, text: str) -> str:
        """For what a test or a command said. No code reads that, so ordinary words can be hidden too."""

        def without_words(piece: str) -> str:
            for word, mark in self._words.items():
                piece = re.sub(rf"(?<![\w{{]){re.escape(word)}(?![\w}}])", mark, piece)
            return piece

        return _outside_ids(self.hide(text), without_words)

    def hide_values(self, text: str) -> str:
        """Only the known values. Unlike `hide`, it is safe for a whole file of JSON or HTML."""
        return _outside_ids(text, self._without_values)

    def _hide(self, text: str) -> str:
        for _ in range(_MOST_PASSES):  # hiding one credential can make the text around it look like another
            hidden = _outside_ids(text, lambda piece: _without_credentials(self._without_values(piece)))
            if hidden == text:
                break
            text = hidden
        return text

    def _without_values(self, text: str) -> str:
        found = [each for each in self._marks.items() if _may_hold(text, each[0])]
        for secret, mark in found:
            text = text.replace(secret, mark)
        for secret, mark in found:
            text = _without_ends(text, secret, mark)
        return text


class DistinctNames:
    """Names that differ only in a secret are numbered as they come, since a checksum could give it away."""

    def __init__(self) -> None:
        self._given: dict[str, str] = {}
        self._uses: dict[str, int] = {}
        """Of every name that has been given."""

    def of(self, name: str) -> str:
        """A name keeps its first answer, whatever has been learnt since."""
        if name not in self._given:
            hidden = distinct = redacted(name)
            stem = hidden.removesuffix("]")
            while distinct in self._uses:
                self._uses[hidden] += 1
                distinct = f"{stem}#{self._uses[hidden]}{hidden[len(stem) :]}"
            self._given[name], self._uses[distinct] = distinct, 1
        return self._given[name]


def redacted(text: str) -> str:
    return _known().hide(text)


def secrets_now() -> Secrets:
    """With the variables that have been set since the last call, as by a conftest.py."""
    secrets = _known()
    secrets.learn(_variables())
    return secrets


def _variables() -> list[tuple[str, str]]:
    """A test may have put a dict of any values in the place of `os.environ`."""
    return [pair for pair in os.environ.items() if all(isinstance(each, str) for each in pair)]


def looks_secret(name: str, value: str) -> bool:
    return _is_secret_name(name) and not _is_ordinary(value)


@lru_cache(maxsize=1)
def _known() -> Secrets:
    secrets = Secrets()
    secrets.learn(_variables())
    with suppress(OSError), open("/proc/self/environ", "rb") as file:  # it still has those that were removed
        entries = (os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0"))
        secrets.learn((name, value) for name, _, value in entries)
    return secrets


@lru_cache(maxsize=1024)
def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name.upper())) and not _ABOUT_A_SECRET.search(name.upper())


def _is_ordinary(value: str) -> bool:
    """Hiding "postgres" or "false" in ids, paths and conditions would garble much, and so give it away."""
    if len(value) < _SHORTEST_SECRET:
        return True
    return len(value) < _SHORTEST_OF_WORDS and bool(_WORDS.fullmatch(value))


def _outside_ids(text: str, hide: Callable[[str], str]) -> str:
    pieces = _TEST.split(text) if "::" in text else [text]
    pieces[::2] = [piece if len(piece) < _SHORTEST_SECRET else hide(piece) for piece in pieces[::2]]
    return "".join(pieces)


def _places_in(text: str) -> list[_Place]:
    if not _PUNCTUATION.search(text):
        return []
    lowered = text.lower()
    return [place for place in _PLACES if any(sign in lowered for sign in place.signs)]


def _credentials(place: _Place, text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each."""
    for found in re.finditer(place.pattern, text, re.IGNORECASE):
        value, (start, end) = found["secret"], found.span("secret")
        is_name = text[start - 1] not in "\"'" and re.fullmatch(r"[A-Za-z_.]+:?", value)
        is_code = is_name or value.startswith("{") or text.startswith(("(", "["), end)
        if place.is_certain or not (is_code or _is_ordinary(value)):
            yield start, end


def _without_credentials(text: str) -> str:
    for place in _places_in(text):
        pieces, done = [], 0
        for start, end in _credentials(place, text):
            pieces += [text[done:start], HIDDEN]
            done = end
        text = "".join([*pieces, text[done:]])
    return text


def _secrets_in(name: str, value: str) -> set[str]:
    found = {value[start:end] for place in _places_in(value) for start, end in _credentials(place, value)}
    found |= set(map(unquote, found))
    if _is_secret_name(name) and not (os.path.isabs(value) and os.path.exists(value)):
        # One line of a key, or one member of a JSON object, may appear alone.
        found |= {word for word in _LONG_WORD.findall(value) if not _WORDS.fullmatch(word)}
        if not re.match(r"[\w+]+://", value):  # the start of a URL is no secret
            found |= {value.strip(), *map(str.strip, value.splitlines())}
    return {each for each in found if len(each) >= _SHORTEST_SECRET and not each.startswith("-----")}


def _spellings(secret: str) -> set[str]:
    """As it is, and as Python, pytest's ids, JSON, HTML and URLs escape it."""
    data = secret.encode(errors="backslashreplace")
    in_html = secret.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return {
        *(secret, repr(secret)[1:-1], ascii(secret)[1:-1], repr(data)[2:-1]),
        repr(secret + '"')[1:-2],  # beside a double quote, Python escapes a single one
        *(secret.encode("unicode_escape").decode(), dumps(secret)[1:-1]),
        in_html.replace('"', "&quot;").replace("'", "&#x27;"),
        *(quote(data), quote(data, safe=""), quote_plus(data)),
    }


def _may_hold(text: str, secret: str) -> bool:
    return secret[:_SHORTEST_PART_AT_A_CUT] in text or secret[-_SHORTEST_PART_AT_A_CUT:] in text


def _without_ends(text: str, secret: str, mark: str) -> str:
    """Without what is left of a secret that was cut short, or that pytest abbreviated as 'abc...xyz'."""
    return _without_starts(_without_starts(text, secret, mark)[::-1], secret[::-1], mark[::-1])[::-1]


def _without_starts(text: str, secret: str, mark: str) -> str:
    first, pieces, end = secret[:_SHORTEST_PART_AT_A_CUT], [], 0
    start = text.find(first)
    while start >= 0:
        stop = start + len(first)
        while stop < min(len(text), start + len(secret)) and text[stop] == secret[stop - start]:
            stop += 1
        is_long = stop - start >= _SHORTEST_PART and not _is_ordinary(text[start:stop])
        if is_long or text.startswith(_CUTS, stop):
            pieces += [text[end:start], mark]
            end = stop
        start = text.find(first, stop)
    return "".join([*pieces, text[end:]])
