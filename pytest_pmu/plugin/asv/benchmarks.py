"""Which functions of a module are benchmarks by asv's rules, and the parameters of each."""

import inspect
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import product
from types import ModuleType
from typing import Any, NamedTuple

from pytest_pmu.errors import PmuError

_KIND = re.compile(r"(time|timeraw|mem|peakmem|track)_.|(Time|Timeraw|Mem|PeakMem|Track)[A-Z_].")
_LONGEST_ID = 60


class Benchmark(NamedTuple):
    module: ModuleType
    owner: type | None
    name: str
    kind: str

    def sources(self) -> list[Any]:
        """The function, a new instance if it is a method, and the module. Attributes are sought in turn."""
        if self.owner is None:
            return [getattr(self.module, self.name), self.module]
        instance = self.owner()
        return [getattr(instance, self.name), instance, self.module]


def functions_in(module: ModuleType) -> list[Benchmark]:
    members = ((name, each) for name, each in vars(module).items() if not name.startswith("_"))
    return [Benchmark(module, None, name, kind) for name, each in members if (kind := _kind(name, each))]


def classes_in(module: ModuleType) -> Iterator[tuple[str, list[Benchmark]]]:
    """Those that have benchmarks, whatever their own names."""
    for name, owner in list(vars(module).items()):
        if not name.startswith("_") and inspect.isclass(owner) and not inspect.isabstract(owner):
            kinds = ((method, _kind(method, each)) for method, each in inspect.getmembers(owner))
            if found := [Benchmark(module, owner, method, kind) for method, kind in kinds if kind]:
                yield name, found


def _kind(name: str, member: object) -> str | None:
    if not (inspect.isfunction(member) or inspect.ismethod(member)):
        return None
    match = _KIND.match(getattr(member, "benchmark_name", name).rpartition(".")[2])
    return (match[1] or match[2]).lower() if match else None


def attribute(sources: Sequence[object], name: str, default: Any = None) -> Any:
    return next((value for each in sources if (value := getattr(each, name, None)) is not None), default)


def hooks(sources: Sequence[object], name: str) -> list[Any]:
    """Every `setup` or every `teardown`, innermost first. `setUp` is one too."""
    found = (getattr(each, key) for each in sources for key in dir(each) if key.lower() == name)
    return [hook for hook in found if hook is not None]


def cases(name: str, sources: Sequence[object]) -> dict[str, tuple[Any, ...]]:
    """Each combination of parameters, by the name of its test."""
    try:
        axes, names = list(attribute(sources, "params", ())), list(attribute(sources, "param_names", ()))
        axes = [axes] if axes and not isinstance(axes[0], tuple | list) else [list(axis) for axis in axes]
    except TypeError as error:
        raise PmuError(f"the params and param_names of {name} must be lists: {error}") from None
    if not axes:
        return {name: ()}
    names += (f"param{number + 1}" for number in range(len(names), len(axes)))
    ids = ["-".join(each) for each in product(*map(_ids, axes, names))]
    seen: Counter[str] = Counter()
    found = {}
    for text, values in zip(ids, product(*axes), strict=True):
        seen[text] += 1
        found[f"{name}[{text}]" if seen[text] == 1 else f"{name}[{text}#{seen[text]}]"] = values
    return found


def _ids(values: Sequence[object], name: object) -> list[str]:
    texts = (_text(value) for value in values)
    return [t if t and len(t) <= _LONGEST_ID else f"{name}{index}" for index, t in enumerate(texts)]


def _text(value: object) -> str | None:
    """None where it might differ from process to process, as most reprs can."""
    if isinstance(value, tuple | list):
        texts = [text for each in value if (text := _text(each))]
        return f"({','.join(texts)})" if len(texts) == len(value) else None
    if value is None or isinstance(value, str | int | float | complex | Enum):
        return str(value).encode("unicode_escape").decode()
    name = getattr(value, "__name__", None)
    return name if isinstance(name, str) else None
