"""A benchmark's calls: their arguments, what surrounds each, and how many the suite allows."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_pmu.measure.callables import Arguments
from pytest_pmu.measure.job import Repeats

# More calls than the runner makes of its own accord.
_AMPLE = 32
_ROUNDS = 4
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


@dataclass(slots=True)
class Calls:
    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    setup: Callable[..., Any] | None = None
    teardown: Callable[..., Any] | None = None
    allowed: int | None = None
    """How many `pedantic` would make. What is sized for that many may not survive one more."""
    for_codspeed: bool = False
    """The suite is known to be written for CodSpeed."""
    made: int = 0
    _unfinished: Arguments | None = field(default=None, repr=False)

    @property
    def rationed(self) -> bool:
        return self.allowed is not None and self.allowed <= _AMPLE

    def repeats(self, asked: Repeats) -> Repeats:
        """`asked` holds what the pmu marker and options say, which beats what `pedantic` says."""
        if self.allowed is None or not self.rationed or (asked.rounds, asked.warmup) != (None, None):
            return asked
        rounds = min(_ROUNDS, (self.allowed + 1) // 2)
        return asked._replace(rounds=rounds, warmup=self.allowed - rounds, from_suite=True)

    def prepare(self) -> Arguments:
        """Clear up after the last call, and return the next one's arguments."""
        self.finish()
        prepared = self._set_up()
        if prepared and (self.args or self.kwargs):
            raise TypeError("pedantic takes its arguments from args and kwargs or from setup, not from both.")
        args, kwargs = prepared or (self.args, self.kwargs)
        self._unfinished = args, kwargs
        self.made += 1
        return args, kwargs

    def finish(self) -> None:
        unfinished, self._unfinished = self._unfinished, None
        if unfinished and self.teardown:
            self.teardown(*unfinished[0], **unfinished[1])

    def _set_up(self) -> Any:
        if self.setup is None:
            return None
        if (self.args or self.kwargs) and self._setup_takes_arguments(self.setup):
            return self.setup(*self.args, **self.kwargs)
        return self.setup()

    def _setup_takes_arguments(self, setup: Callable[..., Any]) -> bool:
        """CodSpeed passes them, and pytest-benchmark does not. Where both would work, `*args` asks for them,
        and `lambda data=data: …` does not."""
        try:
            signature = inspect.signature(setup)
        except ValueError:  # a built-in that has no signature
            return self.for_codspeed
        if not (_accepts(signature) and _accepts(signature, *self.args, **self.kwargs)):
            return not _accepts(signature)
        kinds = {parameter.kind for parameter in signature.parameters.values()}
        return self.for_codspeed or not kinds.isdisjoint(_VARIADIC)


def _accepts(signature: inspect.Signature, /, *args: Any, **kwargs: Any) -> bool:
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        return False
    return True
