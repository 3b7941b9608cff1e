"""Loading a sample's events."""

import numpy as np

from tb_kernel_plugin.replay import build, events
from tests.support.loading import load_quietly
from tests.support.trace_builder import training_trace


def test_a_join_with_the_windows_finds_the_events_that_a_test_of_each_finds(tmp_path, monkeypatch):
    for rank in range(3):
        training_trace(steps=4, scale=rank + 1).write(tmp_path, f"rank{rank}.json")
    samples = []
    monkeypatch.setattr(build, "load_events", lambda s: samples.append(s) or events.load_events(s))
    profile = load_quietly(tmp_path)
    profile.critical_path(step=2)
    tested = events.load_events(samples[0])
    monkeypatch.setattr(events, "_MOST_ALTERNATIVES", 0)
    joined = events.load_events(samples[0])
    assert set(tested.file) == {0, 1, 2}
    assert 0 < len(tested.kernels) < len(profile.kernels())
    assert np.array_equal([joined.file, joined.id], [tested.file, tested.id])
