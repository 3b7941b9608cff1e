"""Time ``json.load`` and the other tools, spending no longer on a slow one than is needed."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import product
from benchmarks.inputs import Input
from benchmarks.measure import BenchmarkError, Measurement, measure

PEER_NAMES = {
    "hta": "HolisticTraceAnalysis",
    "tracelens": "TraceLens",
    "torch-tb-profiler": "torch-tb-profiler",
}
OURS = "tb-kernel"

_MODULES = {"hta": "hta", "tracelens": "TraceLens", "torch-tb-profiler": "torch_tb_profiler"}
_DRIVERS = Path(__file__).with_name("peer_drivers.py")
_JSON_LOAD = "import json, sys; json.load(open(sys.argv[1], 'rb'))"
_CLOSE = 1.15
"""A peer this near the fastest may be behind it by noise alone."""


def json_load(trace: Input) -> Measurement:
    trace.read_through()
    measurement, _ = measure([sys.executable, "-c", _JSON_LOAD, *trace.files], {})
    return replace(measurement, megabytes=trace.megabytes)


def fastest_first(measured: Mapping[str, Measurement]) -> list[str]:
    """The peers that have a time. One that was stopped lost, even to one whose median is higher."""
    timed = [peer for peer in PEER_NAMES if peer in measured and measured[peer].seconds]
    return sorted(timed, key=lambda peer: (measured[peer].stopped, measured[peer].seconds))


@dataclass(frozen=True)
class Peers:
    python: str = sys.executable
    timeout: float = math.inf

    def race(
        self, trace: Input, peers: Sequence[str], rounds: int, stop_losers: bool
    ) -> Iterator[tuple[str, Measurement]]:
        """Run tb-kernel and the peers in turn. Only those near the fastest get further rounds."""
        best, finished = math.inf, {}
        yield OURS, product.cold_breakdown(trace)
        for peer in peers:
            measured = self.run(peer, trace, best if stop_losers else math.inf)
            yield peer, measured
            if measured.seconds and not measured.stopped:
                finished[peer] = measured.seconds
                best = min(best, measured.seconds)
        close = [peer for peer, seconds in finished.items() if seconds <= best * _CLOSE]
        for _ in range(rounds - 1):
            yield OURS, product.cold_breakdown(trace)
            yield from ((peer, self.run(peer, trace)) for peer in close)

    def run(self, peer: str, trace: Input, limit: float = math.inf) -> Measurement:
        # Isolated, so that the modules beside the driver hide none of a peer's.
        python = [self.python, "-I"]
        try:
            measure([*python, "-c", f"import {_MODULES[peer]}"], {})
        except (BenchmarkError, OSError) as error:
            return Measurement(None, note=f"not installed: {error}")
        trace.read_through()
        limit = min(limit, self.timeout)
        try:
            command = [*python, _DRIVERS, peer, *trace.files]
            measured, output = measure(command, {}, limit if math.isfinite(limit) else None)
        except BenchmarkError as error:
            return Measurement(None, note=f"failed: {error}")
        if measured.stopped:
            return replace(measured, megabytes=trace.megabytes, note="stopped unfinished")
        share = float(output.split()[-1]) * 1000 / trace.totals.duration_ns
        if not share:
            return Measurement(None, note=f"attributes nothing, in {measured.seconds:.3g} s")
        note = f"attributes {share:.1%} of the device time"
        return replace(measured, megabytes=trace.megabytes, note=note)
