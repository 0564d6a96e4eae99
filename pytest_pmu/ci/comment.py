"""Keeping one comment on a pull request up to date."""

import re
from time import sleep
from typing import Any, Literal
from urllib.parse import quote

from pytest_pmu.ci.api import Api, ApiError
from pytest_pmu.ci.job import Thread

Result = Literal["created", "updated", "superseded", "not needed"]

_LONGEST_BODY = 65_536  # GitHub's limit, in characters
_TRIES = 3
_LONGEST_WAIT = 90  # seconds


def keep_comment(thread: Thread, token: str, name: str, run: int, text: str, *, create: bool) -> Result:
    """Each `name` has a comment of its own. Raises `ApiError`."""
    api = Api(thread.api, token)
    mark = f"<!-- pytest-pmu {quote(name, safe='').replace('-', '%2D')} run "
    body = f"{mark}{run} -->\n{text}"
    if len(body) > _LONGEST_BODY:  # cut anywhere else, a code span could end up open, and its text live
        heading = text.partition("\n")[0]
        body = f"{mark}{run} -->\n{heading}\n\nThe rest is too long for a comment. The job's artifact has it."
    tries = 0
    while True:
        # Each try looks for the comment anew, since a request that timed out may still have made it.
        try:
            return _put(api, thread, mark, run, body, create)
        except ApiError as error:
            tries += 1
            if error.wait is None or error.wait > _LONGEST_WAIT or tries == _TRIES:
                raise
            sleep(max(error.wait, 2**tries))
        except (LookupError, TypeError, AttributeError) as error:
            raise ApiError(f"the API's answer has another form than documented ({error!r})") from None


def _put(api: Api, thread: Thread, mark: str, run: int, body: str, create: bool) -> Result:
    marked = (each for each in api.items(thread.comments) if (each.get("body") or "").startswith(mark))
    if earlier := next((each for each in marked if _is_ours(api, each)), None):
        its_run = re.match(r"\d{1,20}", earlier["body"].removeprefix(mark))
        if its_run and int(its_run[0]) > run:
            return "superseded"
        try:
            api.send(thread.edit, f"{thread.one_comment}{earlier['id']}", {"body": body})
        except ApiError as error:
            if error.status != 404:  # someone has just deleted it
                raise
        else:
            return "updated"
    if not create:
        return "not needed"
    api.send("POST", thread.comments, {"body": body})
    return "created"


def _is_ours(api: Api, comment: Any) -> bool:
    """Anyone can write the mark, and would then own a comment that speaks for the gate."""
    author = comment.get("user") or comment.get("author") or {}
    try:
        return bool(author.get("id") == api.send("GET", "/user")["id"])
    except ApiError as error:
        if error.status != 403 or error.wait is not None:
            raise
    return author.get("type") == "Bot"  # a workflow's token is an app's, and may not ask who it is
