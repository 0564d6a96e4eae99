"""Requests to the REST API of GitHub or GitLab, which agree in tokens, pages and limits."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from email.message import Message
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from pytest_pmu.errors import PmuError
from pytest_pmu.version import __version__

_TIMEOUT = 30  # seconds
_MOST_PAGES = 100
_NEXT_PAGE = re.compile(r'<([^>]*)>\s*;\s*rel="next"')
# GitHub asks for at least this many seconds after a limit whose end it does not give.
_UNSTATED_WAIT = 60


class ApiError(PmuError):
    def __init__(self, text: str, status: int = 0, wait: float | None = None) -> None:
        super().__init__(text)
        self.status = status
        """0 if there was no answer."""
        self.wait = wait
        """The seconds after which another try may succeed. None if it would fail alike."""


class _NoRedirects(HTTPRedirectHandler):
    """urllib would send the token on to any host, and turn a POST into a GET."""

    def redirect_request(self, *arguments: Any) -> None:
        return None


class Api:
    def __init__(self, url: str, token: str) -> None:
        if not url.startswith(("https://", "http://")):
            raise ApiError("neither GITHUB_API_URL nor CI_API_V4_URL gives the API's address")
        if not re.fullmatch(r"[!-~]+", token):  # urllib's own error would show it
            raise ApiError("the token has spaces or other characters that no token has")
        self._url = url.rstrip("/")
        self._headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/json",
            "Content-Type": "application/json",
            "User-Agent": f"pytest-pmu/{__version__}",
        }

    def send(self, method: str, path: str, document: object = None) -> Any:
        return self._request(method, self._url + path, document)[0]

    def items(self, path: str) -> Iterator[Any]:
        """Those of all pages. The next page is asked for only when it is needed."""
        url = f"{self._url}{path}?per_page=100"
        for _ in range(_MOST_PAGES):
            page, headers = self._request("GET", url, None)
            if not isinstance(page, list):
                raise ApiError(f"{path} gave no list")
            yield from page
            if not (following := _NEXT_PAGE.search(headers.get("Link", ""))):
                return
            if not (url := following[1]).startswith(f"{self._url}/"):
                raise ApiError(f"the next page of {path} is outside {self._url}, where the token must not go")
        raise ApiError(f"{path} has more than {_MOST_PAGES} pages")

    def _request(self, method: str, url: str, document: object) -> tuple[Any, Message]:
        body = None if document is None else json.dumps(document).encode()
        try:
            request = Request(url, body, self._headers, method=method)
            with build_opener(_NoRedirects).open(request, timeout=_TIMEOUT) as response:
                return json.load(response), response.headers
        except HTTPError as error:
            with error:
                text = _message(error)
            wait = _wait(error.code, error.headers, text)
            raise ApiError(f"the API answered {error.code}: {text}", error.code, wait) from None
        except (OSError, HTTPException, ValueError) as error:
            raise ApiError(f"the API gave no usable answer: {error}", wait=0) from None


def _message(error: HTTPError) -> str:
    with suppress(OSError, HTTPException, ValueError, LookupError, TypeError, AttributeError):
        answer = json.load(error)
        details = (each.get("message") or each["code"] for each in answer.get("errors", ()))
        return ": ".join([str(answer["message"]), *details])[:300]
    return str(error.reason)


def _wait(status: int, headers: Message, text: str) -> float | None:
    if status not in (403, 429) and status < 500:
        return None
    if (seconds := headers.get("Retry-After", "")).isdecimal():
        return int(seconds)
    if (
        headers.get("X-RateLimit-Remaining") == "0"
        and (end := headers.get("X-RateLimit-Reset", "")).isdecimal()
    ):
        return max(int(end) - time.time(), 0) + 1
    if status == 429 or "rate limit" in text.lower():
        return _UNSTATED_WAIT
    return 0 if status >= 500 else None
