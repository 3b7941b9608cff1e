import math
import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks import paint, peers, product
from benchmarks.__main__ import main
from benchmarks.measure import BenchmarkError, Measurement, measure
from benchmarks.peers import Peers


def test_sections_run_from_a_source_alone_and_their_figures_are_kept(source, tmp_path, capsys):
    flags = [f"--source=toy={source.path}", f"--work={tmp_path}", "--scale=1e-9", "--runs=1"]
    assert main([*flags, "--sections", "cold", "unrelated"]) == 0
    tables = capsys.readouterr().out
    assert re.search(r"gzip, against `json.load` .* \(1 run\)", tables)
    assert re.search(r"without `--run`, against alone .* \(1 run\)", tables)
    assert main([*flags, "--sections"]) == 0
    assert capsys.readouterr().out == tables


def test_a_wrong_total_is_an_error(inputs, source):
    with pytest.raises(BenchmarkError, match="found Totals"):
        product.cold_breakdown(replace(inputs.repeated(source, 1), copies=2))


def test_a_wrong_peak_is_an_error(inputs, source):
    trace, peak = inputs.get(source, "memory"), inputs.memory_source.peak_bytes
    with pytest.raises(BenchmarkError, match=f"found {peak} bytes"):
        product.cold_memory(trace, peak + 1)


def test_what_if_is_timed_on_the_middle_step(inputs, source):
    trace = inputs.repeated(source, 1)
    step, calls = product.what_if_calls(trace)
    assert (step, calls["first"].note) == (2, "a step of 6 device events")
    assert product.what_if_command(trace, step).seconds


def test_every_view_of_the_panel_is_timed():
    declared = (Path(__file__).parents[2] / "frontend/src/views/index.ts").read_text("utf-8")
    assert dict(re.findall(r'name: "(\w+)",\s+label: "(.+)"', declared)) == paint.VIEWS


@pytest.mark.skipif(not paint.find_chromium(), reason="no Chromium on PATH")
def test_a_first_paint_holds_the_view_s_own_requests(inputs, source):
    pytest.importorskip("playwright")
    # In a process of its own, since the browser tests keep Playwright's loop running in this one.
    program = (
        "import pathlib, sys; from benchmarks import inputs, paint;"
        "source = inputs.Source('toy', pathlib.Path(sys.argv[2]));"
        "trace = inputs.Inputs(pathlib.Path(sys.argv[1])).repeated(source, 1);"
        "print([name for name, run in paint.first_paints(trace, ['compare'], 1) if run.seconds])"
    )
    _, timed = measure([sys.executable, "-c", program, inputs.work, source.path], {})
    assert "'compare'" in timed and "'first: Compare: `compare`" in timed


def test_a_missing_peer_is_reported(inputs, source, tmp_path):
    skipped = Peers(str(tmp_path / "no-python")).run("hta", inputs.repeated(source, 1))
    assert skipped.seconds is None and "not installed" in skipped.note


def test_a_peer_that_attributes_nothing_has_no_time(inputs, source, monkeypatch):
    monkeypatch.setattr(peers, "measure", lambda *_: (Measurement(1), "progress\n0\n"))
    idle = Peers().run("hta", inputs.repeated(source, 1))
    assert idle.seconds is None and "attributes nothing" in idle.note


def test_losers_are_stopped_at_the_fastest_time_and_get_no_further_round(monkeypatch):
    needs, asked = {"a": 100, "b": 50, "c": 70}, []

    def run(_, peer, trace, limit=math.inf):
        asked.append((peer, limit))
        return Measurement(min(needs[peer], limit), stopped=needs[peer] > limit)

    monkeypatch.setattr(Peers, "run", run)
    monkeypatch.setattr(product, "cold_breakdown", lambda _: Measurement(5))
    order = [name for name, _ in Peers().race(None, list(needs), rounds=2, stop_losers=True)]
    assert order == ["tb-kernel", "a", "b", "c", "tb-kernel", "b"]
    assert asked == [("a", math.inf), ("b", 100), ("c", 50), ("b", math.inf)]


def test_memory_and_cpu_time_include_descendants():
    child = (
        "import time; held = b'x' * 200_000_000\n"
        "while time.process_time() < 0.3: pass\n"
        "time.sleep(1)"
    )
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    measured, _ = measure([sys.executable, "-c", parent], {})
    assert measured.peak_bytes > 200_000_000 and measured.cpu_seconds > 0.25
