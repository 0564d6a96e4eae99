"""The Python names of the C functions that Cython generates."""

import re

# "pw" parses a `def`'s arguments, "pf" is its body, "gb" a generator's, and "f" a `cdef`.
_GENERATED = re.compile(r"(?:__pyx_fuse_[\d_]+?)?__pyx_(pw|pf|gb|f)_(\d\w+)(?:[.(].*)?")
_NUMBERED = re.compile(r"(\d+)(\w+)")


def python_name(symbol: str, object_name: str) -> str:
    """Such as `Quoter.write`, in the extension module `object_name`. Any other symbol is returned as it is.

    Each package, module and class is written as its length, its name and "_". The function follows,
    after a serial number unless it is a `cdef` or the first of its scope.
    """
    if not (generated := _GENERATED.fullmatch(symbol)):
        return symbol
    kind, rest = generated.groups()
    module = object_name.partition(".")[0]
    if f"{len(module)}{module}_" in rest:
        rest = rest.partition(f"{len(module)}{module}_")[2]
    scopes = []
    while numbered := _NUMBERED.fullmatch(rest):
        number, rest = int(numbered[1]), numbered[2]
        scope, underscore, after = rest[:number], rest[number : number + 1], rest[number + 1 :]
        if not (underscore == "_" and after and _is_scope(kind, scope, after)):
            break
        scopes.append(scope)
        rest = after
    if kind == "gb" and scopes:  # what is left is "generator" and a number
        return ".".join(scopes)
    return ".".join((*scopes, rest))


def _is_scope(kind: str, scope: str, after: str) -> bool:
    """`4load_all` may be the method `all` of a class `load`, or the function `load_all` with the number 4."""
    if kind == "f" or after[0].isdigit():
        return True
    odd = len(scope) % 2 == 1  # a body's number is even
    return kind == "pf" and (odd or scope.lstrip("_")[:1].isupper() or after.startswith("__"))
