"""Time a view's first paint in Chromium, on a TensorBoard that has answered nothing yet."""

import contextlib
import json
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from benchmarks import product
from benchmarks.inputs import RUN, Input
from benchmarks.measure import BenchmarkError, Measurement
from benchmarks.tensorboard_server import get, tensorboard

if TYPE_CHECKING:
    from playwright.sync_api import Browser

VIEWS = {
    "overview": "Overview",
    "breakdown": "Breakdown",
    "kernels": "Kernels",
    "operators": "Operators",
    "events": "Events",
    "memory": "Memory",
    "findings": "Findings",
    "critical_path": "Critical path",
    "roofline": "Roofline",
    "bandwidth": "Bandwidth",
    "compare": "Compare",
    "diagnostics": "Diagnostics",
}
OPENING = "opening"
FIRST, AGAIN = "first: ", "again: "
"""What the names of a request's two figures start with."""

_CLOCK = Path(__file__).with_name("paint_clock.js")
_PATIENCE_MS = 60_000
_AWAIT_PAINT = f"""Promise.race([
    painted,
    new Promise((_, fail) => setTimeout(fail, {_PATIENCE_MS}, new Error("it never settled"))),
])"""

Results = Iterator[tuple[str, Measurement]]


def find_chromium() -> str | None:
    programs = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    return next(filter(None, programs), None)


def first_paints(trace: Input, views: Sequence[str], rounds: int) -> Results:
    from playwright.sync_api import Error, sync_playwright

    if not (chromium := find_chromium()):
        yield from ((view, Measurement(None, note="no Chromium on the PATH")) for view in views)
        return
    product.breakdown(trace)
    halves = _halves(product.steps(trace)) if "compare" in views else {}
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        # A browser's first page also starts its other processes.
        with contextlib.closing(browser.new_page()) as page:
            page.set_content("<p>Ready")
        for view in list(views) * rounds:
            try:
                yield from _first_paint(browser, trace, view, halves if view == "compare" else {})
            except (BenchmarkError, Error, OSError) as error:
                yield view, Measurement(None, note=f"failed: {error}".partition("\n")[0])


def _halves(steps: Sequence[int]) -> dict[str, str]:
    """What makes Compare set the run's later steps against its earlier ones."""
    if len(steps) < 2:
        return {"baseRun": RUN}
    before, after = steps[: len(steps) // 2], steps[len(steps) // 2 :]
    return {"baseRun": RUN, "baseSteps": f"{before[0]}-{before[-1]}", "steps": f"{after[0]}-"}


def _first_paint(browser: "Browser", trace: Input, view: str, state: Mapping[str, str]) -> Results:
    link = {f"p.kernels.{key}": text for key, text in {"run": RUN, "view": view, **state}.items()}
    with tensorboard(trace.logdir, product.environment(trace)) as address:
        # The page that TensorBoard puts in the tab's frame.
        timed = _load(browser, f"{address}/data/plugin_entry.html?name=kernels#&{urlencode(link)}")
        if not timed["view"].startswith(VIEWS[view]):
            raise BenchmarkError(f"the panel shows {timed['view']}")
        yield view, Measurement((timed["end"] - timed["opened"]) / 1000)
        yield OPENING, Measurement(timed["opened"] / 1000)
        # Of several requests with one name, the slowest stays.
        by_length = sorted(timed["requests"], key=lambda request: request["end"] - request["start"])
        named = {f"{VIEWS[view]}: {_name(request['url'])}": request for request in by_length}
        for name, request in named.items():
            yield FIRST + name, Measurement((request["end"] - request["start"]) / 1000)
            started = time.perf_counter()
            get(request["url"])
            yield AGAIN + name, Measurement(time.perf_counter() - started)


def _load(browser: "Browser", url: str) -> dict[str, Any]:
    faults: list[object] = []
    with contextlib.closing(browser.new_page(viewport={"width": 1280, "height": 800})) as page:
        page.on("pageerror", lambda error: faults.append(error))
        page.add_init_script(path=_CLOCK)
        page.goto(url)
        timed: dict[str, Any] = page.evaluate(_AWAIT_PAINT)
        if page.get_by_text("This view could not be drawn").count():
            faults.append("the view could not be drawn")
    faults += [
        f"{_name(r['url'])} got {r['status']}" for r in timed["requests"] if r["status"] != 200
    ]
    if faults:
        raise BenchmarkError(faults[0])
    return timed


def _name(url: str) -> str:
    address = urlsplit(url)
    parameters = dict(parse_qsl(address.query))
    name = f"`{parameters.get('query', address.path.rpartition('/')[2])}`"
    by = json.loads(parameters.get("arguments", "{}")).get("by")
    return f"{name} by {by if isinstance(by, str) else ', '.join(by)}" if by else name
