"""What gevent and eventlet change in a process. Neither is imported unless the user's code has done so."""

import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

VARIABLE = "PYTEST_PMU_GEVENT"
"""What was patched before pytest started. Every pytest that we start inherits it."""
# Each argument of gevent's `patch_all`, with a module that it patches.
_PARTS = {
    **{name: name for name in ("os", "queue", "select", "signal", "socket", "ssl", "subprocess", "time")},
    "thread": "_thread",
}


def originals(module: ModuleType) -> dict[str, Any]:
    """A module's attributes as they were before gevent patched it."""
    names = list(vars(module))
    if monkey := sys.modules.get("gevent.monkey"):
        return dict(zip(names, monkey.get_original(module.__name__, names), strict=True))
    return dict(vars(module))


def patched_parts() -> str:
    """The value for `VARIABLE`."""
    monkey = sys.modules.get("gevent.monkey")
    return ",".join(part for part, module in _PARTS.items() if monkey and monkey.is_module_patched(module))


def patch_as_told(environment: Mapping[str, str]) -> None:
    """Do what `python -m gevent.monkey`, or a script that calls pytest, did for the user's own pytest."""
    if parts := environment.get(VARIABLE):
        from importlib import import_module

        wanted = {part: part in parts.split(",") for part in _PARTS}
        import_module("gevent.monkey").patch_all(**wanted)


def after_fork() -> None:
    """In a fork that was made without gevent's own `os.fork`."""
    if hub := sys.modules.get("gevent.hub"):
        hub.reinit()


def cooperative_run() -> Callable[..., Any] | None:
    """`subprocess.run` in a patched process. It lets other greenlets run, which the program may need."""
    in_use = getattr(sys.modules.get("subprocess"), "Popen", None)
    for name in ("gevent.subprocess", "eventlet.green.subprocess"):
        module = sys.modules.get(name)
        if module and module.Popen is in_use:
            run: Callable[..., Any] = module.run
            return run
    return None
