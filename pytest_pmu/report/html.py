"""The report as one HTML file that needs nothing else."""

import json
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from string import Template

from pytest_pmu.report.documents import Document
from pytest_pmu.report.text import printable

_SCRIPTS = (
    "elements.js",
    "gauge.js",
    "chart.js",
    "flame.js",
    "source.js",
    "detail.js",
    "filter.js",
    "table.js",
    "page.js",
)


def to_html(data: Document) -> str:
    """Users' text is only ever in `data`, which the script puts on the page as text nodes."""
    style, script = _asset("report.css"), "\n".join(map(_asset, _SCRIPTS))
    encoded = json.dumps(_inert(data), separators=(",", ":"), allow_nan=False)
    return Template(_asset("report.html")).substitute(
        style=style,
        script=script,
        style_hash=_digest(style),
        script_hash=_digest(script),
        data=encoded.replace("<", "\\u003c"),  # or "</script>" in an id would end the element
    )


def _asset(name: str) -> str:
    return files("pytest_pmu.report").joinpath("assets").joinpath(name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return b64encode(sha256(source.encode()).digest()).decode()


def _inert(value: object) -> object:
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, list | tuple):
        return [item if type(item) is int else _inert(item) for item in value]
    if isinstance(value, dict):
        return {key: _inert(item) for key, item in value.items()}
    return value
