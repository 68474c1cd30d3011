"""Headless Chromium in a lab node, from where it can reach nothing but the lab."""

import base64
import itertools
import json
import os
import select

from tests.support.process import DEADLINE, wait_until

OPTIONS = (
    "--headless --hide-scrollbars --no-sandbox --disable-gpu --no-proxy-server "
    "--disable-background-networking"
)


class Browser:
    """It speaks the DevTools protocol, through two pipes."""

    def __init__(self, lab, node, folder):
        for name in ("in", "out"):
            os.mkfifo(folder / name)
        self._to, self._from = (os.open(folder / name, os.O_RDWR) for name in ("in", "out"))
        command = f'exec chromium {OPTIONS} --remote-debugging-pipe --user-data-dir="$0/profile"'
        lab.start("exec", node, "--", "sh", "-c", f'{command} 3<"$0/in" 4>"$0/out"', folder)
        self._unread, self._numbers, self._session = b"", itertools.count(1), {}
        self.events = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        size = {"width": 1280, "height": 1100, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def close(self):
        os.close(self._to)
        os.close(self._from)

    def call(self, method, **parameters):
        request = {"id": next(self._numbers), "method": method, "params": parameters}
        os.write(self._to, json.dumps(request | self._session).encode() + b"\0")
        while (message := self._receive()).get("id") != request["id"]:
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._from], [], [], DEADLINE)[0], "Chromium does not answer"
            self._unread += os.read(self._from, 1 << 20)
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)

    def value_of(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)[
            "result"
        ].get("value")

    def wait_for(self, expression):
        return wait_until(lambda: self.value_of(expression), expression)

    def rows(self, name):
        rows = f"[...document.querySelectorAll('#{name} tr:has(td)')]"
        return self.value_of(f"{rows}.map(row => [...row.cells].map(cell => cell.textContent))")

    def save_picture(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def expect_only_requests_to(self, origin):
        for event in self.events:
            facts = event["params"]
            assert event["method"] != "Runtime.exceptionThrown", facts
            assert facts.get("entry", {}).get("source") != "security", facts
            if event["method"] == "Network.requestWillBeSent":
                assert facts["request"]["url"].startswith((origin, "data:")), facts
