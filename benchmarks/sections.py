"""The parts of the benchmark. Each takes one source, and yields each run under a name."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from benchmarks import product
from benchmarks.figures import ABSENT, Figures
from benchmarks.inputs import RUN, Inputs, Source
from benchmarks.measure import CORES, Measurement, on_cores
from benchmarks.paint import VIEWS, first_paints
from benchmarks.peers import PEER_NAMES, Peers, fastest_first, json_load
from benchmarks.tensorboard_server import tensorboard

Results = Iterator[tuple[str, Measurement]]

LAYOUTS = ("as-written", "minified", "re-indented")
WHAT_IF_INPUTS = ("large", "one-copy", "long-steps")
_STARTS = 7


@dataclass(frozen=True)
class Bench:
    inputs: Inputs
    figures: Figures
    peers: Peers
    runs: int
    large_peers: Sequence[str]
    """Names of peers, or ``fastest``."""
    large_peer_runs: int
    huge_runs: int


def cold(bench: Bench, source: Source) -> Results:
    """json.load of 1 GB, and the first breakdown of it, plain and gzip."""
    plain, compressed = (bench.inputs.get(source, name) for name in ("large", "large-gzip"))
    for _ in range(bench.runs):
        yield "json", json_load(plain)
        yield "plain", product.cold_breakdown(plain)
        yield "gzip", product.cold_breakdown(compressed)


def small_peers(bench: Bench, source: Source) -> Results:
    """The other tools on 108 MB."""
    trace = bench.inputs.get(source, "small")
    yield from bench.peers.race(trace, list(PEER_NAMES), bench.runs, stop_losers=False)


def large_peers(bench: Bench, source: Source) -> Results:
    """The other tools on 1 GB, starting with the fastest in small_peers."""
    small = bench.figures.of("small_peers", source.label)
    able = fastest_first(small) if small else list(PEER_NAMES)
    wanted = [*bench.large_peers, *(able[:1] if "fastest" in bench.large_peers else [])]
    if chosen := [peer for peer in able if peer in wanted]:
        trace = bench.inputs.get(source, "large")
        yield from bench.peers.race(trace, chosen, bench.large_peer_runs, stop_losers=True)
    for peer in PEER_NAMES:
        if peer not in chosen:
            reason = "" if peer in able else f"; on 108 MB: {small.get(peer, ABSENT).note}"
            yield peer, Measurement(None, note=f"not run{reason}")


def paint(bench: Bench, source: Source) -> Results:
    """Each view's first paint on 1 GB, and the requests behind it."""
    yield from first_paints(bench.inputs.get(source, "large"), list(VIEWS), bench.runs)


def unrelated(bench: Bench, source: Source) -> Results:
    """A second breakdown of 1 GB, alone and among 100,000 unrelated files."""
    trace = bench.inputs.get(source, "large")
    logdirs = {"alone": trace.folder / "alone", "crowded": bench.inputs.crowded_logdir()}
    for logdir in logdirs.values():
        logdir.mkdir(exist_ok=True)
        (logdir / RUN).unlink(missing_ok=True)
        (logdir / RUN).symlink_to(trace.logdir / RUN)
        product.breakdown(trace, logdir)
    for _ in range(bench.runs):
        for flags in (["--run", RUN], []):
            for name, logdir in logdirs.items():
                yield " ".join([name, *flags[:1]]), product.breakdown(trace, logdir, *flags)


def huge(bench: Bench, source: Source) -> Results:
    """10 GB of gzip, in turn with 1 GB."""
    traces = {name: bench.inputs.get(source, name) for name in ("large-gzip", "huge-gzip")}
    for _ in range(bench.huge_runs):
        yield from ((name, product.cold_breakdown(trace)) for name, trace in traces.items())
    shutil.rmtree(traces["huge-gzip"].cache)


def cores(bench: Bench, source: Source) -> Results:
    """The first breakdown of 1 GB on 1, 2, 4 and more cores."""
    trace = bench.inputs.get(source, "large")
    counts = sorted({len(CORES), *(2**power for power in range(len(CORES).bit_length()))})
    for count in counts * bench.runs:
        with on_cores(count) as granted:
            measured = product.cold_breakdown(trace)
        yield str(granted), measured


def ranks(bench: Bench, source: Source) -> Results:
    """64 ranks: the first breakdown, and each view's first paint."""
    trace = bench.inputs.get(source, "ranks")
    yield "cold", product.cold_breakdown(trace)
    yield from first_paints(trace, list(VIEWS), rounds=1)


def what_if(bench: Bench, source: Source) -> Results:
    """what_if on one step, and on a step of ten times the size."""
    for name in WHAT_IF_INPUTS:
        trace = bench.inputs.get(source, name)
        product.breakdown(trace)
        for _ in range(bench.runs):
            step, calls = product.what_if_calls(trace)
            yield from ((f"{name}: {change}", measured) for change, measured in calls.items())
            if name == "large":
                yield "command", product.what_if_command(trace, step)


def memory(bench: Bench, source: Source) -> Results:
    """Five million memory events, and the Memory view of them."""
    trace, thin = bench.inputs.get(source, "memory"), bench.inputs.memory_source
    measured = product.cold_memory(trace, thin.peak_bytes)
    yield "cold", replace(measured, note=f"{trace.copies * thin.events:,} memory events")
    yield from first_paints(trace, ["memory"], bench.runs)


def layouts(bench: Bench, source: Source) -> Results:
    """300 MB as written, minified and re-indented."""
    for name in LAYOUTS:
        yield name, product.cold_breakdown(bench.inputs.get(source, name))


def start(bench: Bench, source: Source) -> Results:
    """TensorBoard's start, with and without the plugin."""
    trace = bench.inputs.get(source, "ranks")
    for name in ["with", "without"] * _STARTS:
        began = time.perf_counter()
        with tensorboard(trace.logdir, product.environment(trace), plugin=name == "with"):
            seconds = time.perf_counter() - began
        yield name, Measurement(seconds)


@dataclass(frozen=True)
class Section:
    run: Callable[[Bench, Source], Results]
    inputs: Sequence[str]
    every_source: bool = False
    """Otherwise it takes only the first."""


SECTIONS = {
    section.run.__name__: section
    for section in (
        Section(cold, ["large", "large-gzip"], every_source=True),
        Section(small_peers, ["small"], every_source=True),
        Section(paint, ["large"], every_source=True),
        Section(unrelated, ["large"], every_source=True),
        Section(huge, ["large-gzip", "huge-gzip"]),
        Section(large_peers, ["large"], every_source=True),
        Section(cores, ["large"]),
        Section(ranks, ["ranks"]),
        Section(what_if, WHAT_IF_INPUTS),
        Section(memory, ["memory"]),
        Section(layouts, LAYOUTS),
        Section(start, ["ranks"]),
    )
}
