"""The interpreter, as a condition of counts."""

import platform
import sys


def python_conditions(*, with_compiler: bool) -> dict[str, str]:
    build = f"{platform.python_implementation()} {platform.python_version()}{sys.flags.optimize * ' -O'}"
    if with_compiler:
        build += f" ({' '.join(platform.python_build())}, {platform.python_compiler()})"
    return {"Python build": build}
