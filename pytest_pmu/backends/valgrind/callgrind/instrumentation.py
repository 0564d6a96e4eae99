"""When callgrind's instrumentation is on.

Code runs ten times faster with it off, but each switch makes valgrind translate everything anew, which
takes about a second. So it stays on between regions until that has cost as much as a switch.
"""

import _signal  # type: ignore[import-not-found]
from functools import cache

from pytest_pmu.backends.valgrind import client
from pytest_pmu.unpatched import signal

_PATIENCE_SECONDS = 1.0


class Instrumentation:
    def __init__(self) -> None:
        self._on = False
        self._needed = False
        # A timer of CPU time: SIGALRM belongs to timeout plugins, and a sleeping test costs nothing.
        signal.signal(signal.SIGVTALRM, self._run_out_of_patience)
        signal.siginterrupt(signal.SIGVTALRM, False)

    def need(self) -> None:
        self._needed = True
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        if not self._on:
            client.request(client.START)()
            self._on = True

    def release(self) -> None:
        self._needed = False
        # The public getsignal first tries its result as an enum, which takes a millisecond here.
        if _signal.getsignal(signal.SIGVTALRM) == self._run_out_of_patience:
            signal.setitimer(signal.ITIMER_VIRTUAL, _PATIENCE_SECONDS)

    def switch_off(self) -> None:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        if self._on and not self._needed:
            client.request(client.STOP)()
            self._on = False

    def _run_out_of_patience(self, *_: object) -> None:
        self.switch_off()


@cache
def instrumentation() -> Instrumentation:
    """The process has one. The first call must come from the main thread."""
    return Instrumentation()
