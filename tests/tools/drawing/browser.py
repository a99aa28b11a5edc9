"""Drives headless Chromium through its DevTools pipe, with real mouse and key events."""

import json
import os
import select
import subprocess
from contextlib import contextmanager

from tests.needs import need

PATIENCE_SECONDS = 120
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --window-size=1200,900 --remote-debugging-pipe""".split()


@contextmanager
def browser(profile):
    flags = [*FLAGS, f"--user-data-dir={profile}"] + ["--no-sandbox"] * (os.geteuid() == 0)
    # Chromium reads commands from descriptor 3, and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", need("chromium"), *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as run:
        try:
            yield Tab(run)
        finally:
            run.terminate()


class Tab:
    def __init__(self, process):
        self._process, self._unread, self._count, self._session = process, b"", 0, {}
        self.events = []
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network"):
            self.send(f"{domain}.enable")

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], PATIENCE_SECONDS)[0]
            chunk = self._process.stdout.read(1 << 16)
            assert chunk, "Chromium has ended"
            self._unread += chunk
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def send(self, method, **params):
        self._count += 1
        message = {"id": self._count, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (answer := self._receive()).get("id") != self._count:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, path):
        self.events.clear()
        self.send("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self._receive()

    def value(self, script):
        answer = self.send("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def text(self, selector):
        return self.value(f"document.querySelector({json.dumps(selector)}).textContent")

    def rectangle(self, selector, holding=""):
        """The centre and the width of the first such element that holds the text."""
        return self.value(
            f"[...document.querySelectorAll({json.dumps(selector)})]"
            f".filter((element) => element.textContent.includes({json.dumps(holding)}))"
            ".map((element) => element.getBoundingClientRect())"
            ".map((box) => [box.x + box.width / 2, box.y + box.height / 2, box.width])[0]"
        )

    def mouse(self, kind, x, y, **more):
        self.send("Input.dispatchMouseEvent", type=kind, x=x, y=y, **more)

    def drag(self, x, y, across=0, down=0):
        self.mouse("mousePressed", x, y, button="left", clickCount=1)
        self.mouse("mouseMoved", x + across, y + down, button="left")
        self.mouse("mouseReleased", x + across, y + down, button="left", clickCount=1)

    def click(self, selector, holding=""):
        self.drag(*self.rectangle(selector, holding)[:2])

    def press(self, key):
        self.send("Input.dispatchKeyEvent", type="keyDown", key=key)
