"""Writing the `Pmu-Accept` lines that would turn a red run green."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import ROUND_CEILING, Context

from pytest_pmu.errors import SpecError
from pytest_pmu.events.extras import CPU_TIME, is_native, is_native_time
from pytest_pmu.events.names import part_and_figure
from pytest_pmu.gate.acceptance import (
    NOT_COMPARED,
    AcceptanceTerms,
    can_be_accepted,
    is_main_count,
    parse_terms,
)
from pytest_pmu.gate.tolerance import parse_tolerance
from pytest_pmu.model import Acceptance, Row
from pytest_pmu.sessions.selection import select

_LONG_PATTERN = 200
_MOST_NAMES = 100  # in one line
_SIMILAR = 1.5  # the largest ratio of rises that share a line
_SMALL_SHARE = 0.03  # all rises below this are alike
_UNITS = {"ns": ("ms", 1e6), "B": ("MB", 1e6)}
_TWO_DIGITS = Context(prec=2, rounding=ROUND_CEILING)


def lines_to_accept(rows: Sequence[Row], tests: Collection[str], *, strict: bool) -> tuple[str, ...]:
    """One line for the red tests that rose alike, and one for each whose id cannot be joined with `or`.

    `tests` are the baseline's. With none, no pattern is made wider than an id.
    """
    red = {row.test for row in rows if can_be_accepted(row) and (row.fails or strict)}
    rising = defaultdict(list)
    for row in rows:
        if row.test in red and (can_be_accepted(row) or _is_nearly_red(row) or _repeats_one_of(row, rows)):
            rising[row.test].append(row)
    names = {test: _nameable(test) for test in sorted(red)}
    joinable = {test: rising[test] for test, name in names.items() if _is_one_word(name)}
    patterns: defaultdict[str, list[str]] = defaultdict(list)
    for alike in _risen_alike(joinable):
        for pattern in _patterns([names[test] for test in alike], set(alike), tests):
            patterns[pattern] += alike
    for test in sorted(red.difference(joinable)):
        patterns[names[test]].append(test)
    return tuple(
        Acceptance(f"{pattern} {_amounts([row for test in named for row in rising[test]])}", "").line
        for pattern, named in patterns.items()
    )


def line_for_function(function: str, red: Sequence[Row], rows: Sequence[Row]) -> str:
    """It accepts the `red` rows. `rows` are all of their tests."""
    rising = [*red, *(row for row in rows if _repeats_one_of(row, red))]
    shares = [row for row in rising if _rise(row) > 0 and not _is_small(row)]
    words = [_amount(shares)] if shares else []
    if others := [row for row in rising if row not in shares]:
        # A figure's own amount takes the place of the one without a name.
        names = {_name_in_a_line(row, rising) for row in others}
        words += _named_amounts([row for row in rising if _name_in_a_line(row, rising) in names], None)
    return Acceptance(" ".join([f"in {function}", *words]), "").line


def lines_to_let_leave(leaving: Collection[str], tests: Collection[str]) -> tuple[str, ...]:
    """The same for tests that were not compared."""
    names = list(dict.fromkeys(map(_nameable, sorted(leaving))))
    patterns = patterns_for(names, set(leaving), tests)
    return tuple(Acceptance(f"{pattern} {NOT_COMPARED}", "").line for pattern in patterns)


def patterns_for(names: Sequence[str], chosen: set[str], tests: Collection[str]) -> list[str]:
    """A few short ones that together select `chosen` from `tests`. `names` are the ids to write for them."""
    joined = _patterns(list(filter(_is_one_word, names)), chosen, tests)
    return joined + [name for name in names if not _is_one_word(name)]


def _risen_alike(rising: Mapping[str, Sequence[Row]]) -> list[list[str]]:
    """A line gives all its tests the largest amount, so those must have similar rises in the same figures."""
    sizes = {test: _sizes(rows) for test, rows in rising.items()}
    groups: list[list[str]] = []
    for test in sorted(sizes, key=lambda test: sorted(sizes[test].items())):
        for group in groups:
            if _is_similar(sizes[group[0]], sizes[test]):
                group.append(test)
                break
        else:
            groups.append([test])
    return sorted(map(sorted, groups))


def _sizes(rows: Sequence[Row]) -> dict[tuple[str, bool], float]:
    """By the figure's name, and whether its rise is given as a share."""
    sizes: defaultdict[tuple[str, bool], float] = defaultdict(float)
    for row in filter(can_be_accepted, rows):
        as_share = not _is_small(row)
        size = max(abs(row.change or 0), _SMALL_SHARE) if as_share else abs(_rise(row))
        sizes[row.name, as_share] = max(sizes[row.name, as_share], size)
    return sizes


def _is_similar(one: Mapping[tuple[str, bool], float], other: Mapping[tuple[str, bool], float]) -> bool:
    return one.keys() == other.keys() and all(
        max(size, other[key]) <= _SIMILAR * min(size, other[key]) for key, size in one.items()
    )


def _is_nearly_red(row: Row) -> bool:
    """Whether noise could fail it in the next run."""
    if row.verdict != "unchanged" or not (row.change and row.allowed and row.noise):
        return False
    return row.change * row.allowed > 0 and abs(row.change) > max(abs(row.allowed) - row.noise, row.noise)


def _repeats_one_of(row: Row, rows: Sequence[Row]) -> bool:
    """Of two native figures that rose together, the next run may fail the other."""
    if row.verdict or not is_native(row.name) or _rise(row) <= abs((row.allowed or 0) * (row.base or 0)):
        return False
    return any(r.test == row.test and r.fails and r.unit == row.unit and is_native(r.name) for r in rows)


def _name_in_a_line(row: Row, rows: Sequence[Row]) -> str:
    """The amount of a native figure holds for all its parts, and that of `cpu-time` for `wall-time` too."""
    if not is_native(row.name):
        return row.name
    if is_native_time(row.name) and any(part_and_figure(each.name)[1] == CPU_TIME for each in rows):
        return CPU_TIME
    return part_and_figure(row.name)[1]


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
    return " ".join(words + _named_amounts([row for row in rows if row not in main], unnamed))


def _named_amounts(rows: Sequence[Row], unnamed: AcceptanceTerms | None) -> list[str]:
    """For the figures that `unnamed` does not allow."""
    words, by_name = [], defaultdict(list)
    for row in rows:
        by_name[_name_in_a_line(row, rows)].append(row)
    for name, named in by_name.items():
        amount = unnamed and unnamed.amount_for(name)
        if not (amount and all(0 < _with_margin(row) <= amount.allowance(row.base or 0) for row in named)):
            words.append(f'"{name}"={_amount(named)}' if " " in name else f"{name}={_amount(named)}")
    return words


def _rise(row: Row) -> float:
    return (row.new or 0) - (row.base or 0)


def _with_margin(row: Row) -> float:
    """The row's change, with room for the next run to differ."""
    change, base = abs(_rise(row)), abs(row.base or 0)
    tolerance = parse_tolerance(f"figure={row.tolerance}")[1].allowance(base) if row.tolerance else 0
    # A time depends on the machine's load, which the noise of one run does not show.
    margin = max(tolerance, change / 2) if row.unit == "ns" else max(min(tolerance, change / 4), change / 10)
    return change + max(margin, (row.noise or 0) * base)


def _is_small(row: Row) -> bool:
    """Whether the baseline is so small that its own noise would decide what a share allows."""
    return not row.base or (abs(_rise(row)) > abs(row.base) and not row.tolerance.endswith("%"))


def _amount(rows: Sequence[Row]) -> str:
    small = list(filter(_is_small, rows))
    terms = []
    if shares := [100 * _with_margin(row) / abs(row.base) for row in rows if row.base and row not in small]:
        terms.append(f"{_rounded_up(shares)}%")
    if small:
        unit, size = _UNITS.get(small[0].unit, ("", 1))
        terms.append(_rounded_up(_with_margin(row) / size for row in small) + unit)
    return ("+" if _rise(rows[0]) > 0 else "-") + "+".join(terms)


def _rounded_up(values: Iterable[float]) -> str:
    return f"{_TWO_DIGITS.create_decimal(f'{max(values):.12g}').normalize():f}"
