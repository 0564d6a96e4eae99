r"""Test ids as people read them. pytest writes the parameter "naïve" as `na\xefve`."""

import re

_PARAMETERS = re.compile(r"(::[^\s\[]+\[)(.*)(?=\])")
_PARAMETER = re.compile(r"[^-\[\]]+")
# A doubled backslash is a real one. It stays doubled, or `a\\n` would read like an id with a new line.
_ESCAPE = re.compile(r"\\(?:[\\tnr]|x([0-9a-f]{2})|u([0-9a-f]{4})|U(000[0-9a-f]{5}|0010[0-9a-f]{4}))")
# pytest writes bytes with the same \xNN as text. These are rare in text: control characters, UTF-8's
# sequences, a ÿ outside a word, and a backslash that starts no escape.
_SIGN_OF_BYTES = re.compile(r"[\0-\x1f\x7f-\x9f]|[\xc2-\xf4][\xa0-\xbf]|(?<![A-Za-z])\xff|\\")


def readable(text: str) -> str:
    """An id, or a sentence with ids in it, with the letters that pytest escaped in their parameters.

    Bytes, control characters and invisible ones stay escaped.
    """
    if "\\" not in text:
        return text
    return _PARAMETERS.sub(lambda found: found[1] + _PARAMETER.sub(_unescaped, found[2]), text)


def _unescaped(found: re.Match[str]) -> str:
    parameter = found[0]
    if not parameter.isascii():  # so pytest's escaping is turned off
        return parameter
    decoded = _ESCAPE.sub(_character, parameter)
    if max(decoded, default="") <= "\xff" and _SIGN_OF_BYTES.search(decoded):
        return parameter
    return _ESCAPE.sub(_if_visible, parameter)


def _character(escape: re.Match[str]) -> str:
    """Empty for the escapes that have no number."""
    return chr(int(escape[escape.lastindex], 16)) if escape.lastindex else ""


def _if_visible(escape: re.Match[str]) -> str:
    character = _character(escape)
    return character if character.isprintable() and not character.isascii() else escape[0]
