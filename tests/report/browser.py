"""Headless browsers without a driver: Chromium over its debugging pipe, Firefox over WebDriver BiDi."""

import base64
import contextlib
import json
import os
import select
import subprocess
import time

from websockets.sync.client import connect

_PATIENCE = 120  # seconds
_KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "ArrowLeft": 37, "ArrowUp": 38, "ArrowDown": 40, "/": 191}
_WEBDRIVER_KEYS = {
    "Tab": "\ue004",
    "Enter": "\ue006",
    "Escape": "\ue00c",
    "ArrowLeft": "\ue012",
    "ArrowUp": "\ue013",
    "ArrowDown": "\ue015",
}
_CHROMIUM_OPTIONS = [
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
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "ui.systemUsesDarkTheme": 0,
    "dom.ipc.processPrelaunch.enabled": False,
    "browser.sessionhistory.max_total_viewers": 0,  # so that Back loads the page anew
}


class Browser:
    """What the tests do with a page. A subclass speaks one browser's protocol."""

    def __init__(self):
        self._calls = 0
        self._session = {}
        self._events = []

    def call(self, method, **params):
        self._calls += 1
        self._send(json.dumps({"id": self._calls, "method": method, "params": params, **self._session}))
        while (reply := self._next_event()).get("id") != self._calls:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def open(self, path, *, width=1280, height=900, **options):
        """As on a first visit. `reload` and `leave_and_come_back` keep what the page has stored."""
        self.evaluate("location.protocol === 'file:' && localStorage.clear()")
        self.resize(width, height, **options)
        self._events.clear()
        # A new address, since going to the same one again is a reload.
        self._load(lambda: self._navigate(f"{path.as_uri()}?{self._calls}"))
        return self

    def reload(self):
        self._load(lambda: self.evaluate("setTimeout(() => location.reload())"))

    def leave_and_come_back(self):
        self._load(lambda: self._navigate("about:blank"))
        self._load(lambda: self.evaluate("setTimeout(() => history.back())"))

    @property
    def requests(self):
        """Beyond the page's own file."""
        urls = {params["request"]["url"] for params in self._params_of(self.REQUEST)}
        return {url for url in urls if not url.startswith(("data:", "about:"))} - {
            self.evaluate("location.href")
        }

    @property
    def complaints(self):
        """Whatever reached the console: exceptions, messages, and refusals by the content policy."""
        self.evaluate("0")
        return self._params_of(*self.COMPLAINTS)

    def each(self, selector, expression):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})")

    def texts(self, selector):
        """Of the elements that are not hidden."""
        texts = self.each(selector, "e.checkVisibility() ? e.textContent : null")
        return [text for text in texts if text is not None]

    def click(self, selector):
        """With the mouse, so that an element which is hidden or covered is not clicked."""
        element = f"document.querySelector({json.dumps(selector)})"
        self.evaluate(f"{element}.scrollIntoView({{block: 'center'}})")
        box = self.evaluate(f"{element}.getBoundingClientRect()")
        assert box["width"], f"{selector} is hidden"
        self._click(round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2))

    def evaluate(self, expression):
        return json.loads(self._evaluate(f"JSON.stringify(({expression}) ?? null)"))

    def wait_until(self, condition):
        deadline = time.monotonic() + _PATIENCE
        while not self.evaluate(condition):
            assert time.monotonic() < deadline, f"it never holds that {condition}"
            time.sleep(0.05)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self._screenshot()["data"]))

    def _load(self, action):
        loads = len(self._params_of(self.LOADED))
        action()
        while len(self._params_of(self.LOADED)) == loads:
            self._next_event()

    def _params_of(self, *methods):
        return [event["params"] for event in self._events if event.get("method") in methods]

    def _next_event(self):
        self._events.append(json.loads(self._receive()))
        return self._events[-1]


class Chromium(Browser):
    LOADED, REQUEST = "Page.loadEventFired", "Network.requestWillBeSent"
    COMPLAINTS = ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")

    def __init__(self, profile):
        super().__init__()
        # Chromium wants its pipes as descriptors 3 and 4.
        script = 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
        self._process = subprocess.Popen(
            ["sh", "-c", script, "sh", *_CHROMIUM_OPTIONS, f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._received = b""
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

    def type(self, text):
        self.call("Input.insertText", text=text)

    def press(self, *keys):
        for key in keys:
            event = {"key": key, "windowsVirtualKeyCode": _KEY_CODES[key]}
            self.call("Input.dispatchKeyEvent", type="keyDown", text="\r" if key == "Enter" else "", **event)
            self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def resize(self, width, height=900, scheme="light"):
        size = {"width": width, "height": height}
        self.call("Emulation.setDeviceMetricsOverride", deviceScaleFactor=1, mobile=False, **size)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def _navigate(self, url):
        self.call("Page.navigate", url=url)

    def _evaluate(self, expression):
        result = self.call("Runtime.evaluate", expression=expression)
        assert "exceptionDetails" not in result, result
        return result["result"]["value"]

    def _click(self, x, y):
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, x=x, y=y)

    def _screenshot(self):
        return self.call("Page.captureScreenshot")

    def _send(self, message):
        self._process.stdin.write(message.encode() + b"\0")
        self._process.stdin.flush()

    def _receive(self):
        while b"\0" not in self._received:
            assert select.select([self._process.stdout], [], [], _PATIENCE)[0], "Chromium does not answer"
            data = os.read(self._process.stdout.fileno(), 1 << 20)
            assert data, "Chromium has exited"
            self._received += data
        message, _, self._received = self._received.partition(b"\0")
        return message


class Firefox(Browser):
    LOADED, REQUEST = "browsingContext.load", "network.beforeRequestSent"
    COMPLAINTS = ("log.entryAdded",)

    def __init__(self, profile):
        super().__init__()
        lines = (
            f'user_pref("{name}", {json.dumps(value)});\n' for name, value in _FIREFOX_PREFERENCES.items()
        )
        (profile / "user.js").write_text("".join(lines))
        with contextlib.ExitStack() as self._cleanup:
            self._process = subprocess.Popen(
                [
                    "firefox-esr",
                    "--headless",
                    "--no-remote",
                    "--profile",
                    profile,
                    "--remote-debugging-port=0",
                ],
                env=os.environ | {"HOME": str(profile)},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            self._cleanup.callback(self._process.wait)
            self._cleanup.callback(self._process.kill)
            address = f"ws://127.0.0.1:{self._port(profile)}/session"
            options = {"proxy": None, "max_size": None, "open_timeout": _PATIENCE, "ping_interval": None}
            self._socket = self._cleanup.enter_context(connect(address, **options))
            self.call("session.new", capabilities={})
            self._tab = {"context": self.call("browsingContext.create", type="tab")["context"]}
            events = [self.LOADED, self.REQUEST, *self.COMPLAINTS]
            self.call("session.subscribe", events=events, contexts=[*self._tab.values()])
            self._cleanup = self._cleanup.pop_all()

    def close(self):
        with self._cleanup:
            self.call("browser.close")
            self._process.wait(_PATIENCE)

    def type(self, text):
        self.press(*text)

    def press(self, *keys):
        values = [_WEBDRIVER_KEYS.get(key, key) for key in keys]
        self._act(
            "key", [{"type": kind, "value": value} for value in values for kind in ("keyDown", "keyUp")]
        )

    def _port(self, profile):
        """Firefox chooses a free one, and writes it to its profile."""
        deadline = time.monotonic() + _PATIENCE
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError, ValueError):
                return json.loads((profile / "WebDriverBiDiServer.json").read_text())["ws_port"]
            time.sleep(0.05)
        raise AssertionError("Firefox did not start")

    def resize(self, width, height=900):
        self.call("browsingContext.setViewport", viewport={"width": width, "height": height}, **self._tab)

    def _navigate(self, url):
        self.call("browsingContext.navigate", url=url, wait="complete", **self._tab)

    def _evaluate(self, expression):
        result = self.call("script.evaluate", expression=expression, target=self._tab, awaitPromise=False)
        assert result["type"] == "success", result
        return result["result"]["value"]

    def _click(self, x, y):
        presses = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        self._act("pointer", [{"type": "pointerMove", "x": x, "y": y}, *presses])

    def _act(self, device, actions):
        self.call(
            "input.performActions", actions=[{"type": device, "id": device, "actions": actions}], **self._tab
        )

    def _screenshot(self):
        return self.call("browsingContext.captureScreenshot", **self._tab)

    def _send(self, message):
        self._socket.send(message)

    def _receive(self):
        return self._socket.recv(_PATIENCE)
