import os

import pytest

from tb_kernel_plugin.logdir import recognition
from tb_kernel_plugin.logdir.storage import open_trace


@pytest.fixture
def opened(monkeypatch):
    """The paths and URLs of the files that are opened to see what they are."""
    urls = []
    monkeypatch.setattr(recognition, "open_trace", lambda url: urls.append(url) or open_trace(url))
    return urls


@pytest.fixture
def listed(monkeypatch):
    """The local folders that are listed."""
    paths, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: paths.append(str(path)) or scandir(path))
    return paths
