"""Splits formulas and bounds into tokens: perf's, and also `2M`, `20ms`, `5%` and unescaped event names."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from pytest_pmu.errors import SpecError
from pytest_pmu.events.modifiers import are_modifiers
from pytest_pmu.events.syntax import LOOKALIKES, WRAPPED

MAX_LENGTH = 65_536
MAX_TOKENS = 8192
_MAX_HYPHENS = 8

Known = Callable[[str], bool]

_SIGNS = str.maketrans({"×": "*", "÷": "/", "µ": "u", "μ": "u"})
_OPERATORS = {"≤": "<=", "⩽": "<=", "≥": ">=", "⩾": ">="}
_MULTIPLES = {"k": 3, "K": 3, "M": 6, "G": 9, "T": 12}
BYTES = {"B": 1, "kB": 10**3, "KB": 10**3, "MB": 10**6, "GB": 10**9, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
_TIMES = {"ns": -9, "us": -6, "ms": -3, "s": 0}

_SPACE = re.compile(r"\s*")
_NUMBER = re.compile(r"([0-9]+(?:_[0-9]+)*(?:\.[0-9]*)?|\.[0-9]+)(?:[eE]([-+]?[0-9]{1,4}))?")
_SUFFIX = re.compile(rf"\s*({'|'.join([*_MULTIPLES, *_TIMES, *BYTES])})(?![\w.:@])")
_PIECE = r"(?:[\w.:@?]|\\[-,=])+"
_NAME = re.compile(_PIECE, re.ASCII)
_HYPHENATED = re.compile(rf"{_PIECE}(?:-{_PIECE}){{1,{_MAX_HYPHENS}}}", re.ASCII)
# These can run past a token and then fail, so their repeats are bounded to keep a long formula linear.
_BETWEEN_ATS = re.compile(r"[\w.]+@[\w.:?,=\\-]*@\w*", re.ASCII)
_BETWEEN_SLASHES = re.compile(r"([\w.:-]{1,100}\*?)/([\w.:?,='-]*)/(\w*)", re.ASCII)
_WILDCARD = re.compile(r"[\w*?]{1,100}:[\w?]*(?:\*|(?<=[_:])\*[\w*?]+)(?::\w+)?", re.ASCII)
_BREAKPOINT = re.compile(r"mem:\w+/[1-8](?::\w+)+", re.ASCII)
_CALLS = re.compile(r"(?i:calls)\s*\([^()]*\)(?::\w+)?")
_LITERAL = re.compile(r"#\w*", re.ASCII)
_OPERATOR = re.compile(r"[<>=!]=|[-+*/%<>&|^(),=≤≥⩽⩾]")
_OPERAND = re.compile(r"\s*(?!(?:if|else)\b)[\w.#(]")
_PERCENT = re.compile(r"\s*%(?!-\S)")


class Node(NamedTuple):
    """A token of a formula, or an operation in its tree."""

    kind: Literal["number", "name", "literal", "operator", "end", "query", "negative", "binary", "if"]
    text: str
    """The operator, the function, or the name without escapes. A number's unit: "s", "B", "%" or ""."""
    start: int
    end: int
    value: float = 0.0
    source: str = ""
    """The whole formula, which `start` and `end` point into."""
    operands: tuple["Node", ...] = ()
    """For "if": the condition, then the two branches."""
    depth: int = 1

    @property
    def written(self) -> str:
        return self.source[self.start : self.end]

    def error(self, problem: str) -> SpecError:
        return SpecError(problem, self.source, self.start, self.end - self.start)


def tokenize(source: str, known: Known | None) -> list[Node]:
    """Split a formula. `known` says if a word is a name; without it, `-` and `/` are always operators."""
    if len(source) > MAX_LENGTH:
        raise SpecError(f"the formula has {len(source):,} characters; the limit is {MAX_LENGTH:,}.")
    text = source.translate(LOOKALIKES).translate(_SIGNS)
    tokens: list[Node] = []
    at = 0
    while (at := _skip_space(text, at)) < len(text):
        token = _number(text, at, known is not None) or _symbol(text, at) or _name(text, at, known)
        if token is None:
            raise SpecError(_stray(text[at]), source, at)
        tokens.append(token._replace(source=source))
        at = token.end
        if len(tokens) > MAX_TOKENS:
            problem = f"the formula has over {MAX_TOKENS:,} parts. Split it into named metrics."
            raise SpecError(problem, source, at)
    return [*tokens, Node("end", "", len(text), len(text) + 1, source=source)]


def unescape(name: str) -> str:
    return re.sub(r"\\([-,=])", r"\1", name)


def _skip_space(text: str, at: int) -> int:
    found = _SPACE.match(text, at)
    return found.end() if found else at


def _number(text: str, at: int, with_units: bool) -> Node | None:
    if not (found := _NUMBER.match(text, at)):
        return None
    end, exponent, unit = found.end(), int(found[2] or 0), ""
    if with_units and (suffix := _SUFFIX.match(text, end)):
        if suffix[1] in BYTES:
            return Node("number", "B", at, suffix.end(), float(f"{found[1]}e{exponent}") * BYTES[suffix[1]])
        end, unit = suffix.end(), "s" if suffix[1] in _TIMES else ""
        exponent += (_MULTIPLES | _TIMES)[suffix[1]]
    elif with_units and (percent := _PERCENT.match(text, end)) and not _is_remainder(text, percent):
        end, unit, exponent = percent.end(), "%", exponent - 2
    elif _NAME.match(text, end):
        return None  # a name that starts with a digit, such as 0x1
    # One conversion, with the exponent inside it, keeps 1.1k at exactly 1100.
    return Node("number", unit, at, end, float(f"{found[1]}e{exponent}"))


def _is_remainder(text: str, sign: re.Match[str]) -> bool:
    """Whether `%` is the operator, as in `7 % 2` and `7 % -2`, and not a unit, as in `7% - 1%`."""
    spaced_minus = len(sign[0]) > 1 and text.startswith("-", _skip_space(text, sign.end()))
    return spaced_minus or _OPERAND.match(text, sign.end()) is not None


def _symbol(text: str, at: int) -> Node | None:
    if found := _OPERATOR.match(text, at):
        return Node("operator", _OPERATORS.get(found[0], found[0]), at, found.end())
    if found := _LITERAL.match(text, at):
        return Node("literal", found[0].lower(), at, found.end())
    return None


def _name(text: str, at: int, known: Known | None) -> Node | None:
    end = _event_spec_end(text, at, known) if known else None
    if end is None:
        if not (found := _NAME.match(text, at)):
            return None
        if found[0] in ("if", "else"):
            return Node("operator", found[0], at, found.end())
        end = _hyphenated_end(text, at, known) if known else None
        end = end or found.end()
    return Node("name", unescape(text[at:end]), at, end)


def _event_spec_end(text: str, at: int, known: Known) -> int | None:
    """Where an event in `perf stat -e` syntax ends, if one starts here that cannot be arithmetic."""
    if found := WRAPPED.match(text, at):
        return found.end()
    if found := _CALLS.match(text, at) or _BREAKPOINT.match(text, at) or _BETWEEN_ATS.match(text, at):
        return found.end()
    found = _WILDCARD.match(text, at)
    if found and not _OPERAND.match(text, found.end() + text.startswith("-", found.end())):
        return found.end()
    if (found := _BETWEEN_SLASHES.match(text, at)) and ("-" not in found[1] or known(found[1])):
        closed = are_modifiers(found[3]) if found[3] else not _OPERAND.match(text, found.end())
        if "=" in found[2] or not found[2] or (closed and not known(found[1])):
            return found.end()
    return None


def _hyphenated_end(text: str, at: int, known: Known) -> int | None:
    """Where the first name in `a-b-c` ends. Unless it splits into known names, it is all one name."""
    if not (found := _HYPHENATED.match(text, at)):
        return None
    pieces = re.split(r"(?<!\\)-", found[0])

    def is_operand(words: list[str]) -> bool:
        word = "-".join(words)
        number = _number(word, 0, True)
        is_function = word in ("min", "max", "d_ratio", "calls", "source_count", "first", "mean")
        return is_function or (number is not None and number.end == len(word)) or known(unescape(word))

    def first_of(words: list[str]) -> int:
        for count in range(len(words), 0, -1):
            if is_operand(words[:count]) and (not words[count:] or first_of(words[count:])):
                return count
        return 0

    return at + len("-".join(pieces[: first_of(pieces) or len(pieces)]))


def _stray(character: str) -> str:
    problem = f"unexpected character {character!r}."
    if character in "{}":
        return f"{problem} A group belongs in events=, not in a formula."
    if character in "!≠":
        return f"{problem} There is no 'not' and no 'not equal'."
    return problem
