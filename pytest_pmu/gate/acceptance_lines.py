"""Writing the `Pmu-Accept` lines that would turn a red run green."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from decimal import ROUND_CEILING, Context

from pytest_pmu.errors import SpecError
from pytest_pmu.gate.acceptance import can_be_accepted, is_main_count, parse_terms
from pytest_pmu.gate.tolerance import parse_tolerance
from pytest_pmu.model import Acceptance, Row
from pytest_pmu.sessions.selection import select

_LONG_PATTERN = 200
_MOST_NAMES = 100  # in one line
_TWO_DIGITS = Context(prec=2, rounding=ROUND_CEILING)


def lines_to_accept(rows: Sequence[Row], tests: Collection[str], *, strict: bool) -> tuple[str, ...]:
    """One line for all the red rows, and one for each test whose id cannot be joined to others with `or`.

    `tests` are the baseline's. With none, no pattern is made wider than an id.
    """
    red = {row.test for row in rows if can_be_accepted(row) and (row.fails or strict)}
    rising = defaultdict(list)
    for row in rows:
        if row.test in red and (can_be_accepted(row) or _is_nearly_red(row)):
            rising[row.test].append(row)
    names = {test: _nameable(test) for test in sorted(red)}
    joined = [test for test, name in names.items() if _is_one_word(name)]
    patterns = dict.fromkeys(_patterns([names[test] for test in joined], red, tests), joined)
    for test in sorted(red.difference(joined)):
        patterns[names[test]] = [*patterns.get(names[test], ()), test]
    return tuple(
        Acceptance(f"{pattern} {_amounts([row for test in named for row in rising[test]])}", "").line
        for pattern, named in patterns.items()
    )


def _is_nearly_red(row: Row) -> bool:
    """Whether noise could fail it in the next run."""
    if row.verdict != "unchanged" or not (row.change and row.allowed and row.noise):
        return False
    return row.change * row.allowed > 0 and abs(row.change) > max(abs(row.allowed) - row.noise, row.noise)


def _nameable(test: str) -> str:
    """The id, or its function's if a commit message could not hold its parameters."""
    try:
        if test.isprintable() and parse_terms(f"{test} +1%").pattern == test:
            return test
    except SpecError:
        pass
    return test.partition("[")[0]


def _is_one_word(name: str) -> bool:
    return "::" in name and not set(" ()") & set(name)


def _patterns(names: Sequence[str], red: set[str], tests: Collection[str]) -> list[str]:
    """While it is long, name whole functions and then whole files, where all of their tests are red."""
    for mark, ending in (("[", ""), ("::", "::")):
        if tests and len(" or ".join(names)) > _LONG_PATTERN:
            wider = {name: name.partition(mark)[0] + ending for name in names}
            all_red = {each for each in set(wider.values()) if select(each, tests) <= red}
            names = list(dict.fromkeys(wider[name] if wider[name] in all_red else name for name in names))
    if len(" or ".join(names)) > _LONG_PATTERN and red == set(tests):
        return ["::"]
    names = list(dict.fromkeys(names))
    return [" or ".join(names[n : n + _MOST_NAMES]) for n in range(0, len(names), _MOST_NAMES)]


def _amounts(rows: Sequence[Row]) -> str:
    main = [row for row in rows if is_main_count(row.name) and _rise(row) > 0]
    words = [_amount(main)] if main else []
    unnamed = parse_terms(f":: {words[0]}") if main else None
    for name in dict.fromkeys(row.name for row in rows if row not in main):
        named = [row for row in rows if row.name == name]
        amount = unnamed and unnamed.amount_for(name)
        if not (amount and all(0 < _with_margin(row) <= amount.allowance(row.base or 0) for row in named)):
            words.append(f'"{name}"={_amount(named)}' if " " in name else f"{name}={_amount(named)}")
    return " ".join(words)


def _rise(row: Row) -> float:
    return (row.new or 0) - (row.base or 0)


def _with_margin(row: Row) -> float:
    """The row's change, with room for the next run to differ."""
    change, base = abs(_rise(row)), abs(row.base or 0)
    tolerance = parse_tolerance(f"figure={row.tolerance}")[1].allowance(base) if row.tolerance else 0
    # A time depends on the machine's load, which the noise of one run does not show.
    margin = max(tolerance, change / 2) if row.unit == "ns" else max(min(tolerance, change / 4), change / 10)
    return change + max(margin, (row.noise or 0) * base)


def _amount(rows: Sequence[Row]) -> str:
    """A share, unless the baseline is so small that its own noise would decide what a share allows."""
    small = [r for r in rows if not r.base or (abs(_rise(r)) > abs(r.base) and not r.tolerance.endswith("%"))]
    terms = []
    if shares := [100 * _with_margin(row) / abs(row.base) for row in rows if row.base and row not in small]:
        terms.append(f"{_rounded_up(shares)}%")
    if small and small[0].unit == "ns":
        terms.append(f"{_rounded_up(_with_margin(row) / 1e6 for row in small)}ms")
    elif small:
        terms.append(_rounded_up(map(_with_margin, small)))
    return ("+" if _rise(rows[0]) > 0 else "-") + "+".join(terms)


def _rounded_up(values: Iterable[float]) -> str:
    return f"{_TWO_DIGITS.create_decimal(f'{max(values):.12g}').normalize():f}"
