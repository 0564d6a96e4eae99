"""Adding up columns of samples with as little Python as possible for each sample."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

Column = Sequence[int]
"""A value for each sample, or a single one for them all."""
Context = tuple[int, ...]
_FEW = 64


class AddressCounts:
    def __init__(self) -> None:
        # Samples of one period need only be counted, which Counter does in C.
        self._steady: defaultdict[tuple[Context, int], Counter[int]] = defaultdict(Counter)
        self._varying: defaultdict[Context, Counter[int]] = defaultdict(Counter)
        self._periods: defaultdict[Context, defaultdict[int, int]] = defaultdict(lambda: defaultdict(int))
        self.size = 0

    def add(self, length: int, context: Sequence[Column], addresses: Column, periods: Column) -> None:
        if len(addresses) < length:
            addresses = [addresses[0]] * length
        varying = [index for index, column in enumerate(context) if not is_constant(column)]
        key = [column[0] for column in context]
        if not varying:
            self._add(tuple(key), addresses, periods)
            return
        rows: defaultdict[Context, list[int]] = defaultdict(list)
        for row, values in enumerate(zip(*(context[index] for index in varying), strict=True)):
            rows[values].append(row)
        steady = is_constant(periods)
        for values, chosen in rows.items():
            for index, value in zip(varying, values, strict=True):
                key[index] = value
            own_periods = periods[:1] if steady else [periods[row] for row in chosen]
            self._add(tuple(key), [addresses[row] for row in chosen], own_periods)

    def _add(self, context: Context, addresses: Column, periods: Column) -> None:
        if is_constant(periods) and len(addresses) > 1:
            counts = self._steady[context, periods[0]]
        elif len(addresses) > _FEW and periods[0] == periods[-1]:  # a clock's, but for a tick that came late
            half = len(addresses) // 2
            self._add(context, addresses[:half], periods[:half])
            self._add(context, addresses[half:], periods[half:])
            return
        else:
            counts, sums = self._varying[context], self._periods[context]
            for address, period in zip(addresses, periods, strict=True):
                sums[address] += period
        self.size -= len(counts)
        counts.update(addresses)
        self.size += len(counts)

    def groups(self) -> Iterator[tuple[Context, Counter[int], int, Mapping[int, int]]]:
        """Each context with its samples by address, and their common period or else the sums by address.

        A context may come more than once.
        """
        for (context, period), counts in self._steady.items():
            yield context, counts, period, {}
        for context, counts in self._varying.items():
            yield context, counts, 0, self._periods[context]


def is_constant(column: Column) -> bool:
    return column[0] == column[-1] and column[1:] == column[:-1]
