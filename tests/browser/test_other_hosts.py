"""A remote TensorBoard is reached by name over plain HTTP, where browsers withhold some APIs.

The name is made up, and only this module's browser knows it, as loopback.
"""

import threading

import pytest
from playwright.sync_api import expect
from werkzeug import Request
from werkzeug.serving import make_server

import tb_kernel_plugin as tbk
from benchmarks.paint import find_chromium
from tb_kernel_plugin.server import perfetto_ui
from tests.browser.harness import Panel
from tests.support.trace_builder import training_trace

HOST = "trainer.test"
STEP = {"label": "The step", "filters": {"step": [2]}}
_KERNEL_TIME = """async () => {
    const sql = "SELECT sum(dur) AS ns FROM slice WHERE category IN ('kernel', 'memcpy')";
    return Number((await app.trace.engine.query(sql)).iter({}).get("ns"));
}"""


@pytest.fixture(scope="module")
def other_perfetto():
    """The real Perfetto UI on a server of its own, patched so that it calls on no other."""
    server = make_server("127.0.0.1", 0, Request.application(perfetto_ui.serve), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"127.0.0.1:{server.port}"
    server.shutdown()


@pytest.fixture(scope="module")
def logdir(tmp_path_factory):
    directory = tmp_path_factory.mktemp("logs")
    training_trace().write(directory / "train")
    return directory


@pytest.fixture(scope="module")
def address(start_tensorboard, logdir, other_perfetto):
    flag = f"--kernels_perfetto_url=http://{other_perfetto}/perfetto/index.html"
    local = start_tensorboard("--logdir", logdir, flag)
    return local.replace("127.0.0.1", HOST)


@pytest.fixture(scope="module")
def shared_panel(browser):
    rules = f"MAP {HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    flags = [f"--host-resolver-rules={rules}", "--no-proxy-server"]
    remote = browser.browser_type.launch(executable_path=find_chromium(), args=flags)
    yield Panel(remote.new_context(viewport={"width": 1280, "height": 800}).new_page(), HOST)
    remote.close()


def test_the_python_button_copies_without_the_clipboard_api(panel, address, logdir):
    panel.open(address, view="breakdown", table="flat")
    assert panel.frame.locator(".app").evaluate("() => navigator.clipboard") is None
    panel.frame.get_by_role("button", name="Python").click()
    panel.frame.get_by_role("button", name="Copied").wait_for()
    panel.page.evaluate("document.body.append(document.createElement('textarea'))")
    pasted = panel.page.locator("body > textarea")
    pasted.press("ControlOrMeta+v")
    expect(pasted).not_to_have_value("")
    variables = {}
    exec(pasted.input_value(), variables)
    assert variables["table"].equals(tbk.load(logdir).breakdown())


def test_the_embedded_and_another_real_perfetto_open_the_step(panel, address, other_perfetto):
    panel.open(address, timeline=STEP)
    dock = panel.card("Trace viewer")
    dock.locator(".trace-viewer[aria-busy=false]").wait_for()
    assert dock.frame_locator("iframe").locator("body").evaluate(_KERNEL_TIME) == 205_000

    with panel.page.context.expect_page() as opened:
        dock.get_by_role("button", name=f"Open in {other_perfetto}").click()
    other = opened.value
    # Perfetto asks before it takes a trace from any host but its own.
    other.get_by_role("button", name="Yes", exact=True).click()
    other.get_by_text("Owner: GPU 0 stream 7", exact=True).first.wait_for()
    assert other.evaluate(_KERNEL_TIME) == 205_000
    other.close()
