"""A real TensorBoard on loopback, and its Kernels tab as a user meets it."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from urllib.parse import quote, urlsplit

_START_SECONDS = 120
_ADDRESS = re.compile(r"TensorBoard \S+ at (http://\S+)")

SETTLE = """async (app) => {
    for (let calm = 0; calm < 6; ) {
        await new Promise(requestAnimationFrame);
        calm = app.querySelector(".activity, .loading, progress") ? 0 : calm + 1;
    }
}"""


@contextmanager
def serve(directory):
    """Gives a function that starts a TensorBoard. All of them end with the context."""
    environment = {**os.environ, "TB_KERNEL_CACHE": str(directory / "cache")}
    command = [sys.executable, "-m", "tensorboard.main", "--host=127.0.0.1", "--port=0"]

    def start(*flags):
        log = directory / f"{len(list(directory.glob('*.log')))}.log"
        output = cleanup.enter_context(log.open("w"))
        arguments = [*command, "--load_fast=false", *map(str, flags)]
        process = subprocess.Popen(arguments, env=environment, stdout=output, stderr=output)
        cleanup.enter_context(process)
        cleanup.callback(process.terminate)
        deadline = time.monotonic() + _START_SECONDS
        while not (found := _ADDRESS.search(log.read_text())):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"TensorBoard did not start:\n{log.read_text()}")
            time.sleep(0.1)
        return found[1]

    with ExitStack() as cleanup:
        yield start


class Panel:
    def __init__(self, page, host="127.0.0.1"):
        self.page, self._host = page, host
        self.frame = page.frame_locator("iframe[src*='name=kernels']")
        self.errors = []
        self.foreign_requests = []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", self._note_error)
        page.on("dialog", lambda dialog: (self.errors.append("a dialog opened"), dialog.dismiss()))
        page.on("request", self._note_request)

    def _note_error(self, line):
        # TensorBoard 2.16 asks for fonts of its own that it does not ship.
        if line.type == "error" and "/font-roboto/" not in line.location["url"]:
            self.errors.append(line.text)

    def _note_request(self, request):
        address = urlsplit(request.url)
        if address.scheme.startswith("http") and address.hostname != self._host:
            self.foreign_requests.append(request.url)

    def open(self, address, **state):
        """``state`` has the keys of the panel's URL, such as ``run`` and ``view``."""
        texts = {key: v if isinstance(v, str) else json.dumps(v) for key, v in state.items()}
        fragment = "".join(f"&p.kernels.{key}={quote(v, safe='')}" for key, v in texts.items())
        self.follow(f"{address}#kernels{fragment}")

    def follow(self, link):
        """Starts the panel afresh at a link."""
        address, _, fragment = link.partition("#")
        if self.page.url.startswith(f"{address}#"):
            self._restart(f"#{fragment}")
        else:
            self.page.goto(link)
        self.settle()

    def link(self):
        """The address, which follows quick changes only after a pause."""
        return self.page.evaluate(
            "new Promise((resolve) => setTimeout(() => resolve(location.href), 200))"
        )

    def _restart(self, fragment):
        """Loads the panel afresh at a new address, within the TensorBoard page that is open."""
        self.page.evaluate(
            """(fragment) => new Promise((loaded) => {
                const frame = document.querySelector("iframe[src*='name=kernels']");
                history.pushState(history.state, "", location.pathname + fragment);
                frame.addEventListener("load", loaded, { once: true });
                frame.contentWindow.location.reload();
            })""",
            fragment,
        )

    def settle(self):
        """Waits until nothing is being fetched or indexed, several frames running."""
        self.frame.locator(".app").evaluate(SETTLE)

    def show(self, view):
        self.frame.get_by_role("navigation", name="Views").get_by_text(view).click()
        self.settle()

    def click(self, name, within=None):
        (within or self.frame).get_by_role("button", name=name, exact=True).first.click()
        self.settle()

    def enter(self, label, text):
        field = self.frame.get_by_label(label, exact=True)
        field.fill(text)
        field.press("Enter")
        self.settle()

    def card(self, name):
        return self.frame.get_by_role("region", name=name, exact=True)

    def rows(self, within=None):
        return (within or self.frame).locator(".grid-row")

    def row(self, name, within=None):
        return self.rows(within).filter(has=self.frame.get_by_text(name, exact=True)).first

    def cells(self, name, within=None):
        """A row's texts, by the titles of their columns."""
        row = self.row(name, within)
        row.wait_for()
        titles = row.locator("..").get_by_role("columnheader").all_inner_texts()
        texts = row.get_by_role("gridcell").all_inner_texts()
        return {title.strip(): text.strip() for title, text in zip(titles, texts, strict=True)}

    @property
    def headline(self):
        return self.frame.locator(".headline")

    @property
    def search(self):
        return self.frame.get_by_role("searchbox")

    def download(self, card):
        with self.page.expect_download() as download:
            card.get_by_role("link", name="CSV").click()
        return download.value.path()

    def copy_python(self, card):
        card.get_by_role("button", name="Python").click()
        card.get_by_role("button", name="Copied").wait_for()
        return self.page.evaluate("navigator.clipboard.readText()")
