import pytest

from benchmarks.paint import find_chromium
from tests.browser.harness import Panel, serve


@pytest.fixture(scope="session")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    executable = find_chromium()
    if executable is None:
        pytest.skip("no Chromium on PATH")
    playwright.expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=executable)


@pytest.fixture(scope="module")
def start_tensorboard(browser, tmp_path_factory):
    """Starts a real TensorBoard with the given flags, for the module; gives its address."""
    with serve(tmp_path_factory.mktemp("tensorboard")) as start:
        yield start


@pytest.fixture(scope="module")
def shared_panel(browser):
    """TensorBoard's own page takes seconds to load, so a module's tests share one."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        yield Panel(context.new_page())


@pytest.fixture
def panel(shared_panel):
    """A console error or a request to another host fails the test."""
    shared_panel.errors.clear()
    shared_panel.foreign_requests.clear()
    yield shared_panel
    assert shared_panel.errors == []
    assert shared_panel.foreign_requests == []
