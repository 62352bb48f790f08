"""Debian's Firefox, which Playwright cannot drive, through the WebDriver BiDi server that it has built in."""

import base64
import json
import re
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

from support.web import eventually

_PREFERENCES = {"network.dns.disabled": True, "network.captive-portal-service.enabled": False}


@contextmanager
def firefox(profile):
    from websockets.sync.client import connect

    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "install Firefox: apt-get install firefox-esr"
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    log = profile / "log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            address = eventually(lambda: re.search(r"ws://\S+(?=\n)", log.read_text()), 90)[0]
            with connect(f"{address}/session", max_size=None, proxy=None) as socket:
                yield Tab(socket)
        finally:
            process.terminate()


class Tab:
    """Elements are named by CSS selectors, and waited for."""

    def __init__(self, socket):
        self._socket, self._numbers, self.faults = socket, count(), []
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])
        self._context = self._send("browsingContext.create", type="tab")["context"]

    def open(self, address):
        self._do("browsingContext.navigate", url=address, wait="complete")

    def resize(self, width, height):
        self._do("browsingContext.setViewport", viewport={"width": width, "height": height})

    def value(self, script):
        return json.loads(self._evaluate(f"JSON.stringify(({script}) ?? null)")["value"])

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.innerText)")

    def shows(self, selector, text):
        eventually(lambda: any(text in " ".join(each.split()) for each in self.texts(selector)), 60)

    def click(self, selector):
        origin = {"type": "element", "element": self._element(selector)}
        steps = [{"type": "pointerMove", "x": 0, "y": 0, "origin": origin}]
        self._act("pointer", steps + [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")])

    def fill(self, selector, text):
        self.click(selector)
        self.value("document.activeElement.select()")
        self._act("key", [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")])

    def choose_file(self, selector, path):
        self._do("input.setFiles", element=self._element(selector), files=[str(path)])

    def print_a4(self):
        page = {"width": 21, "height": 29.7}
        return base64.b64decode(self._do("browsingContext.print", page=page, background=True)["data"])

    def screenshot(self):
        return base64.b64decode(self._do("browsingContext.captureScreenshot", origin="document")["data"])

    def _element(self, selector):
        found = f"document.querySelector({json.dumps(selector)})"
        eventually(lambda: self.value(f"!!{found}"), 60)
        self.value(f"{found}.scrollIntoView({{block: 'center'}})")
        return {"sharedId": self._evaluate(found)["sharedId"]}

    def _act(self, device, actions):
        self._do("input.performActions", actions=[{"type": device, "id": device, "actions": actions}])

    def _evaluate(self, script):
        target = {"context": self._context}
        answer = self._send("script.evaluate", expression=script, target=target, awaitPromise=False)
        assert answer["type"] == "success", answer
        return answer["result"]

    def _do(self, method, **parameters):
        return self._send(method, context=self._context, **parameters)

    def _send(self, method, **parameters):
        self._socket.send(json.dumps({"id": next(self._numbers), "method": method, "params": parameters}))
        while (message := json.loads(self._socket.recv(120)))["type"] == "event":
            self.faults.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]
