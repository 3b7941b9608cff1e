"""Makes the pictures in docs/images from the bundled demo logdir. It needs Chromium on PATH.

python -m tests.browser.screenshots
"""

import tempfile
from importlib.resources import files
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.paint import find_chromium
from tests.browser.harness import Panel, serve

IMAGES = Path(__file__).resolve().parents[2] / "docs" / "images"

PICTURES = {
    "overview": {"run": "baseline", "fold": "1"},
    "breakdown": {
        "run": "baseline",
        "view": "breakdown",
        "fold": "1",
        "node": ["layers.*", "attn"],
        "speedup": "2",
    },
    "critical-path": {
        "run": "baseline",
        "view": "critical_path",
        "fold": "1",
        "perStep": "1",
        "node": ["layers.* > mlp > gelu"],
        "speedup": "10",
    },
    "memory": {"run": "llama-memory", "view": "memory", "fold": "1"},
    "findings": {"run": "baseline", "view": "findings"},
    "compare": {"run": "fixed", "baseRun": "baseline", "view": "compare", "fold": "1"},
}


def main():
    with (
        tempfile.TemporaryDirectory() as scratch,
        serve(Path(scratch)) as start,
        sync_playwright() as driver,
    ):
        address = start("--logdir", files("tb_kernel_plugin") / "demo_logdir")
        browser = driver.chromium.launch(executable_path=find_chromium())
        panel = Panel(browser.new_page(viewport={"width": 1360, "height": 820}))
        for name, state in PICTURES.items():
            panel.open(address, **state)
            panel.page.screenshot(path=IMAGES / f"{name}.png")


if __name__ == "__main__":
    main()
