from pathlib import Path

import pytest

from benchmarks import report
from benchmarks.figures import FAILURE, Figures
from benchmarks.measure import Measurement
from benchmarks.paint import VIEWS
from benchmarks.peers import fastest_first


@pytest.fixture
def figures(tmp_path):
    return Figures(tmp_path / "figures.json")


def add(figures, section, name, *seconds, source="a", **fields):
    for each in seconds:
        figures.add(section, source, name, Measurement(each, **fields))


def outcomes(figures, measure):
    """One for each of the sources a and b."""
    lines = report.render(figures, ["a", "b"], "A machine.").splitlines()
    return next(line for line in lines if measure in line).strip("| ").split(" | ")[2:]


def test_each_source_is_judged_by_its_own_medians(figures):
    add(figures, "cold", "json", 40, 30, 90)
    add(figures, "cold", "plain", 9, 8, 1, peak_bytes=1_200_000_000)
    add(figures, "cold", "json", 20, source="b")
    add(figures, "cold", "plain", 6, source="b", peak_bytes=500_000_000)
    assert outcomes(figures, "plain, against") == ["0.2×, met (3 runs)", "0.3×, **missed** (1 run)"]
    assert outcomes(figures, "plain, peak") == [
        "1.2 GB, **missed** (3 runs)",
        "0.5 GB, met (1 run)",
    ]
    assert outcomes(figures, "gzip, against") == ["not measured"] * 2


def test_the_fastest_peer_has_finished_and_a_stopped_one_gives_a_bound(figures):
    for source in "ab":
        add(figures, "large_peers", "tb-kernel", 10, source=source)
        add(figures, "large_peers", "hta", 110, source=source, stopped=True, note="stopped")
    add(figures, "large_peers", "tracelens", 110, note="attributes half")
    add(figures, "large_peers", "torch-tb-profiler", None, note="attributes nothing")
    assert outcomes(figures, "speed on 1 GB") == [
        "11×, **missed** (TraceLens: attributes half; 1 run)",
        "over 11×, undecided (HolisticTraceAnalysis: stopped; 1 run)",
    ]
    tables = report.render(figures, ["a"], "")
    assert "over 110 s" in tables and "attributes nothing" in tables


def test_first_paint_is_judged_by_the_slowest_view_and_not_while_one_fails(figures):
    for source in "ab":
        add(figures, "cold", "json", 30, source=source)
        for view in VIEWS:
            add(figures, "paint", view, 0.9 if view == "findings" else 0.3, source=source)
    add(figures, "paint", "roofline", None, source="b", note="failed")
    add(figures, "paint", "first: Findings: `findings`", 0.6)
    add(figures, "paint", "again: Findings: `findings`", 0.002)
    expected = ["0.03×, **missed** (Findings; 1 run)", "Roofline: failed"]
    assert outcomes(figures, "slowest view") == expected
    assert "| Findings: `findings` | 600 ms / 2 ms |" in report.render(figures, ["a"], "")


def test_growth_is_per_byte(figures):
    add(figures, "huge", "large-gzip", 10, megabytes=1000)
    add(figures, "huge", "huge-gzip", 96, megabytes=8000)
    assert outcomes(figures, "time per byte")[0] == "1.2×, **missed** (1 run)"


def test_a_section_that_is_run_again_replaces_only_its_own_figures(figures, tmp_path):
    add(figures, "cold", "json", 1, 2, 3)
    add(figures, "cold", "json", 4, source="b")
    add(figures, "cold", FAILURE, None, note="wrong totals")
    assert "ended early on a:** wrong totals" in report.render(figures, ["a"], "")
    later = Figures(tmp_path / "figures.json")
    assert later.get("cold", "a", "json") == Measurement(2, runs=3)
    add(later, "cold", "json", 9)
    assert [later.get("cold", source, "json").seconds for source in "ab"] == [9, 4]
    assert later.failures("a") == {}


def test_the_page_takes_new_results():
    page = (Path(__file__).parents[2] / "docs/benchmarks.md").read_text("utf-8")
    updated = report.splice(report.splice(page, "old figures"), "new figures")
    assert "new figures" in updated and "old figures" not in updated
    assert updated.endswith(page.partition(report.END)[2])


def test_a_stopped_peer_comes_after_the_one_that_it_lost_to():
    race = {"hta": Measurement(66.1, stopped=True), "tracelens": Measurement(66.7, runs=3)}
    assert fastest_first(race) == ["tracelens", "hta"]
