"""The one comment, against the stand-in for the API."""

import time

import pytest

from pytest_pmu.ci import comment
from pytest_pmu.ci.api import ApiError
from pytest_pmu.ci.job import Thread
from tests.ci.stand_in import StandIn

SECONDARY = {"message": "You have exceeded a secondary rate limit."}


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(comment, "sleep", asked.append)
    return asked


def keep(api, text, *, token="workflow", name="", run=1, create=True):
    issues = "/repos/owner/shelf/issues"
    thread = Thread(api.url, f"{issues}/1/comments", f"{issues}/comments/", "PATCH")
    return comment.keep_comment(thread, token, name, run, text, create=create)


def texts(api):
    return [body.partition("\n")[2] for body in api.bodies() if body.startswith("<!--")]


@pytest.mark.parametrize("token", ["workflow", "personal"])
def test_it_is_found_on_a_later_page_and_a_strangers_copy_is_left_alone(api, token):
    keep(api, "copied", token=token, run=99)
    copy = api.comments.pop()["body"]
    api.add(copy)
    for number in range(230):
        api.add(f"remark {number}")
    assert keep(api, "red", token=token) == "created"
    assert keep(api, "grün", token=token, run=2) == "updated"
    assert texts(api) == ["copied", "grün"]


def test_each_name_has_its_own_and_no_name_can_end_the_mark(api):
    names = ["", "3.13", "3.13 run 5", "--> @everyone"]
    for text in ("first", "second"):
        for name in names:
            keep(api, text, name=name)
    assert texts(api) == ["second"] * len(names)
    assert all(body.count("--") == 2 and "@" not in body for body in api.bodies())


def test_an_older_run_that_ends_later_does_not_replace_it(api):
    keep(api, "new", run=10)
    assert keep(api, "old", run=9) == "superseded"
    assert keep(api, "rerun", run=10) == "updated"
    assert texts(api) == ["rerun"]


def test_with_nothing_to_say_none_is_started_but_a_red_one_is_corrected(api):
    assert keep(api, "green", create=False) == "not needed"
    keep(api, "red")
    keep(api, "green", create=False)
    assert texts(api) == ["green"]


def test_a_text_over_the_limit_keeps_its_verdict(api):
    keep(api, "### Gate failed\n`" + "@someone " * 9000 + "`")
    (text,) = texts(api)
    assert text.startswith("### Gate failed") and "@" not in text


def test_one_that_was_deleted_meanwhile_is_made_again(api):
    keep(api, "old")
    api.faults.append(("PATCH", 404, {"message": "Not Found"}, {}))
    assert keep(api, "new") == "created"


def test_a_request_that_timed_out_but_was_carried_out_makes_no_second_one(api):
    api.acts_despite_faults = True
    api.faults.append(("POST", 502, {"message": "Server Error"}, {}))
    keep(api, "red")
    assert texts(api) == ["red"]


@pytest.mark.parametrize(
    ("fault", "wait"),
    [
        ((403, SECONDARY, {"retry-after": "7"}), 7),
        ((403, SECONDARY, {}), 60),
        ((429, b"Too many", {}), 60),
        ((503, b"<html>", {}), 2),
        ((200, b"<html>", {}), 2),
    ],
)
def test_it_waits_as_long_as_it_is_told_to(api, waits, fault, wait):
    api.faults.append(("GET", *fault))
    assert keep(api, "red") == "created"
    assert waits == [wait]


def test_it_waits_for_the_primary_limit_only_if_that_ends_soon(api, waits):
    def limit(seconds):
        headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + seconds)}
        return "GET", 403, {"message": "API rate limit exceeded"}, headers

    api.faults += [limit(80), limit(3000)]
    with pytest.raises(ApiError, match="rate limit"):
        keep(api, "red")
    assert len(waits) == 1 and 2 < waits[0] <= 81
    assert len(api.requests) == 2


def test_it_gives_up_on_a_server_that_stays_broken(api, waits):
    api.faults += [("GET", 500, b"", {})] * 9
    with pytest.raises(ApiError, match="500"):
        keep(api, "red")
    assert waits == [2, 4]


@pytest.mark.parametrize(
    ("token", "fault", "words"),
    [
        ("read-only", None, "403: Resource not accessible"),
        ("expired", None, "401: Bad credentials"),
        ("two\nlines", None, "characters that no token has"),
        ("workflow", ("GET", 404, {"message": "Not Found"}, {}), "404"),
        (
            "workflow",
            ("POST", 422, {"message": "Failed", "errors": [{"code": "invalid"}]}, {}),
            "Failed: invalid",
        ),
        ("workflow", ("GET", 200, {"comments": []}, {}), "no list"),
        ("workflow", ("GET", 200, [1], {}), "another form"),
    ],
)
def test_a_refusal_is_not_tried_again(api, waits, token, fault, words):
    api.faults += [fault] if fault else []
    with pytest.raises(ApiError, match=words):
        keep(api, "red", token=token)
    assert not waits and not api.comments


def test_the_token_follows_neither_a_redirect_nor_a_page_to_another_server(api):
    other = StandIn()
    api.faults += [
        ("GET", 301, {"message": "Moved"}, {"location": f"{other.url}/user"}),
        ("GET", 200, [], {"link": f'<{other.url}/user>; rel="next"'}),
    ]
    for words in ("301", "outside"):
        with pytest.raises(ApiError, match=words):
            keep(api, "red")
    other.close()
    assert not other.requests
