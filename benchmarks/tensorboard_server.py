"""Start a real TensorBoard on the loopback interface, with or without the plugin."""

import contextlib
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchmarks.measure import BenchmarkError

_PATIENCE_SECONDS = 120
_LAUNCHER = """
import importlib.metadata, sys
from tensorboard import default, main

hide = sys.argv.pop(1) == "without"
default.get_dynamic_plugins = lambda: [
    point.load()
    for point in importlib.metadata.entry_points(group="tensorboard_plugins")
    if not (hide and point.value.startswith("tb_kernel_plugin"))
]
main.run_main()
"""
_without_proxies = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(url: str) -> bytes:
    with _without_proxies.open(url, timeout=_PATIENCE_SECONDS) as response:
        body: bytes = response.read()
    return body


@contextlib.contextmanager
def tensorboard(logdir: Path, environment: Mapping[str, str], plugin: bool = True) -> Iterator[str]:
    """Yield its address as soon as it lists its plugins, which is what the page waits for."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-c", _LAUNCHER, "with" if plugin else "without"]
    command += [f"--logdir={logdir}", "--host=127.0.0.1", f"--port={port}"]
    address = f"http://127.0.0.1:{port}"
    process = subprocess.Popen(
        command, env={**os.environ, **environment}, stderr=subprocess.DEVNULL
    )
    try:
        if (b'"kernels"' in _plugin_listing(address, process)) != plugin:
            raise BenchmarkError(
                f"TensorBoard started {'without' if plugin else 'with'} the plugin"
            )
        yield address
    finally:
        process.terminate()
        process.wait()


def _plugin_listing(address: str, process: subprocess.Popen[bytes]) -> bytes:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            return get(f"{address}/data/plugins_listing")
        time.sleep(0.01)
    raise BenchmarkError("TensorBoard did not start")
