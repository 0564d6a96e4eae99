"""Headless Chromium, driven over its debugging pipe: no port, and no driver to install."""

import base64
import json
import os
import select
import subprocess

_PATIENCE = 120  # seconds
_KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "ArrowLeft": 37, "ArrowUp": 38, "ArrowDown": 40, "/": 191}
_OPTIONS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # which root, as in most CI containers, cannot have
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--hide-scrollbars",
    # The browser itself is kept off the network too. A page's attempts are still reported.
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


class Browser:
    def __init__(self, profile):
        # Chromium wants its pipes as descriptors 3 and 4.
        script = 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
        self._process = subprocess.Popen(
            ["sh", "-c", script, "sh", *_OPTIONS, f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._received = b""
        self._calls = 0
        self._session = {}
        self._events = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def close(self):
        self._process.stdin.close()
        try:
            self._process.wait(_PATIENCE)
        finally:
            self._process.kill()
            self._process.stdout.close()

    def call(self, method, **params):
        self._calls += 1
        message = {"id": self._calls, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._receive()).get("id") != self._calls:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def open(self, path, *, scheme="light", width=1280, height=900):
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self._events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self._params_of("Page.loadEventFired"):
            self._receive()
        return self

    @property
    def requests(self):
        urls = [params["request"]["url"] for params in self._params_of("Network.requestWillBeSent")]
        return [url for url in urls if not url.startswith("data:")]

    @property
    def complaints(self):
        """Whatever reached the console: exceptions, messages, and refusals by the content policy."""
        self.evaluate("0")
        return self._params_of("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")

    def evaluate(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def each(self, selector, expression):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})")

    def texts(self, selector):
        return self.each(selector, "e.textContent")

    def click(self, selector):
        """With the mouse, so that an element which is hidden or covered is not clicked."""
        element = f"document.querySelector({json.dumps(selector)})"
        self.evaluate(f"{element}.scrollIntoView({{block: 'center'}})")
        box = self.evaluate(f"{element}.getBoundingClientRect().toJSON()")
        spot = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **spot)

    def type(self, text):
        self.call("Input.insertText", text=text)

    def press(self, *keys):
        for key in keys:
            event = {"key": key, "windowsVirtualKeyCode": _KEY_CODES[key]}
            self.call("Input.dispatchKeyEvent", type="keyDown", text="\r" if key == "Enter" else "", **event)
            self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def _params_of(self, *methods):
        return [event["params"] for event in self._events if event.get("method") in methods]

    def _receive(self):
        while b"\0" not in self._received:
            assert select.select([self._process.stdout], [], [], _PATIENCE)[0], "Chromium does not answer"
            data = os.read(self._process.stdout.fileno(), 1 << 20)
            assert data, "Chromium has exited"
            self._received += data
        message, _, self._received = self._received.partition(b"\0")
        self._events.append(json.loads(message))
        return self._events[-1]
