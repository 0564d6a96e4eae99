"""A local server that answers as GitHub's and GitLab's REST APIs do for the comments of one pull request.

Pages, errors and limits follow GitHub's "Using pagination in the REST API" and "Troubleshooting the REST
API". The error for a long body is the one that its users report.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlsplit

APP, PERSON = {"id": 1, "type": "Bot"}, {"id": 2, "type": "User"}
STRANGER = {"id": 3, "type": "User"}
_TOKENS = {"workflow": APP, "read-only": APP, "personal": PERSON}
_NOT_ACCESSIBLE = 403, {"message": "Resource not accessible by integration"}, {}
_NOT_FOUND = 404, {"message": "Not Found"}, {}
_TOO_LONG = {"code": "unprocessable", "message": "Body is too long (maximum is 65536 characters)"}
# The list's path, one comment's path, the method that edits, and the key of the author.
_SERVICES = (
    (
        r"/(?:repos/owner/shelf|repositories/9)/issues/(\d+)/comments",
        r"/repos/owner/shelf/issues/comments/(\d+)",
        "PATCH",
        "user",
    ),
    (
        r"/projects/9/merge_requests/(\d+)/notes",
        r"/projects/9/merge_requests/\d+/notes/(\d+)",
        "PUT",
        "author",
    ),
)


class StandIn:
    def __init__(self):
        self.comments, self.requests = [], []
        self.documents = {}
        """What else can be got, by its path."""
        self.faults = []
        """Each is (method, status, document, headers), and answers the next request of that method."""
        self.acts_despite_faults = False
        self._ids = count(100)
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, document, headers = answer(self.command, self.path, self.headers, body)
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(document if isinstance(document, bytes) else json.dumps(document).encode())

            do_GET = do_POST = do_PATCH = do_PUT = respond

            def log_message(self, *arguments):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def add(self, body, author=STRANGER, number=1):
        self.comments.append({"id": next(self._ids), "body": body, "by": author, "number": number})
        return self.comments[-1]

    def bodies(self, number=1):
        return [each["body"] for each in self.comments if each["number"] == number]

    def _answer(self, method, target, headers, body):
        self.requests.append((method, target))
        fault = next((each for each in self.faults if each[0] == method), None)
        if not fault:
            return self._act(method, target, headers, body)
        self.faults.remove(fault)
        if self.acts_despite_faults:
            self._act(method, target, headers, body)
        return fault[1:]

    def _act(self, method, target, headers, body):
        token = headers.get("Authorization", "").removeprefix("Bearer ")
        if not headers.get("User-Agent"):
            return 403, b"A User-Agent header is required.", {}
        if token not in _TOKENS:
            return 401, {"message": "Bad credentials"}, {}
        url, user = urlsplit(target), _TOKENS[token]
        if url.path == "/user":
            return _NOT_ACCESSIBLE if user is APP else (200, user, {})
        if method == "GET" and url.path in self.documents:
            return 200, self.documents[url.path], {}
        if method != "GET":
            if token == "read-only":
                return _NOT_ACCESSIBLE
            if len(text := json.loads(body)["body"]) > 65_536:
                return 422, {"message": "Validation Failed", "errors": [_TOO_LONG]}, {}
        for listed, single, edit, key in _SERVICES:
            if (found := re.fullmatch(listed, url.path)) and method == "GET":
                return self._page(url, int(found[1]), key)
            if found and method == "POST":
                return 201, {"id": self.add(text, user, int(found[1]))["id"]}, {}
            if (found := re.fullmatch(single, url.path)) and method == edit:
                for comment in (each for each in self.comments if each["id"] == int(found[1])):
                    comment["body"] = text
                    return 200, {"id": comment["id"]}, {}
        return _NOT_FOUND

    def _page(self, url, number, key):
        query = dict(parse_qsl(url.query))
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        found = [
            {"id": c["id"], "body": c["body"], key: c["by"]} for c in self.comments if c["number"] == number
        ]
        path = url.path.replace("repos/owner/shelf", "repositories/9")
        pages = {"prev": page - 1, "next": page + 1 if page * size < len(found) else 0}
        links = [f'<{self.url}{path}?per_page={size}&page={n}>; rel="{rel}"' for rel, n in pages.items() if n]
        return 200, found[(page - 1) * size : page * size], {"link": ", ".join(links)} if links else {}
