"""What the figures are held against."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from benchmarks.figures import ABSENT, Figures
from benchmarks.measure import Measurement
from benchmarks.paint import VIEWS
from benchmarks.peers import OURS, PEER_NAMES, fastest_first


@dataclass(frozen=True)
class Value:
    number: float | None
    runs: int = 0
    """The fewest that any figure behind it has."""
    remark: str = ""
    lower_bound: bool = False


@dataclass(frozen=True)
class Target:
    measure: str
    value: Value
    limit: float
    unit: str = "×"
    at_least: bool = False

    @property
    def goal(self) -> str:
        return f"{'at least' if self.at_least else 'at most'} {self.limit:g}{self.unit}"

    @property
    def outcome(self) -> str:
        value = self.value
        if value.number is None:
            return value.remark
        met = value.number >= self.limit if self.at_least else value.number <= self.limit
        verdict = "met" if met else "undecided" if value.lower_bound else "**missed**"
        runs = f"{value.runs} run{'s' if value.runs > 1 else ''}"
        figure = f"{'over ' if value.lower_bound else ''}{value.number:.3g}{self.unit}"
        return f"{figure}, {verdict} ({'; '.join(filter(None, [value.remark, runs]))})"


def of_each_source(figures: Figures, source: str) -> Iterator[Target]:
    def get(section: str, name: str) -> Measurement:
        return figures.get(section, source, name)

    json_load = get("cold", "json")
    for layout in ("plain", "gzip"):
        cold, measure = get("cold", layout), f"first breakdown of 1 GB, {layout}"
        yield Target(f"{measure}, against `json.load`", _ratio(cold, json_load), 0.25)
        yield Target(f"{measure}, peak memory", _gigabytes(cold), 1, " GB")
    for section, size, goal in [("large_peers", "1 GB", 12), ("small_peers", "108 MB", 8)]:
        lead = _lead(figures.of(section, source))
        yield Target(f"speed on {size}, against the fastest peer", lead, goal, at_least=True)
    paints = {label: get("paint", view) for view, label in VIEWS.items()}
    yield Target(
        "slowest view's first paint, against `json.load`", _slowest(paints, json_load), 0.02
    )
    for flag, words in [(" --run", "with"), ("", "without")]:
        slowdown = _ratio(get("unrelated", f"crowded{flag}"), get("unrelated", f"alone{flag}"))
        yield Target(f"among 100,000 unrelated files, {words} `--run`, against alone", slowdown, 2)
    huge = get("huge", "huge-gzip")
    growth = _ratio(_per_megabyte(huge), _per_megabyte(get("huge", "large-gzip")))
    yield Target("time per byte of 10 GB, against 1 GB, both gzip", growth, 1.1)
    yield Target("10 GB, peak memory", _gigabytes(huge), 4, " GB")


def of_first_source(figures: Figures, source: str) -> Iterator[Target]:
    def get(section: str, name: str) -> Measurement:
        return figures.get(section, source, name)

    json_load = get("cold", "json")
    second = _ratio(get("unrelated", "alone"), json_load)
    yield Target("second breakdown of 1 GB, against `json.load`", second, 0.04)
    command = _ratio(get("what_if", "command"), json_load)
    yield Target("`tb-kernel what-if` on one step of 1 GB, against `json.load`", command, 0.03)
    later = {
        name.removeprefix("large: "): found
        for name, found in figures.of("what_if", source).items()
        if name.startswith("large: ") and name != "large: first"
    }
    slowest = _slowest(later, json_load)
    yield Target("slowest later `what_if` on that step, against `json.load`", slowest, 0.01)
    growth = _ratio(get("what_if", "long-steps: first"), get("what_if", "one-copy: first"))
    yield Target("first `what_if` on a step of ten times the size", growth, 11)
    peak = _gigabytes(get("memory", "cold"))
    yield Target("5 million memory events, peak memory", peak, 1, " GB")
    start = _ratio(get("start", "with"), get("start", "without"))
    yield Target("TensorBoard's start, against without the plugin", start, 1.15)


def _ratio(measured: Measurement, against: Measurement) -> Value:
    if measured.seconds is None or against.seconds is None:
        return Value(None, remark=(measured if measured.seconds is None else against).note)
    runs = min(measured.runs, against.runs)
    return Value(measured.seconds / against.seconds, runs, lower_bound=measured.stopped)


def _gigabytes(measured: Measurement) -> Value:
    if measured.peak_bytes is None:
        return Value(None, remark=measured.note)
    return Value(measured.peak_bytes / 1e9, measured.runs)


def _per_megabyte(measured: Measurement) -> Measurement:
    if measured.seconds and measured.megabytes:
        return replace(measured, seconds=measured.seconds / measured.megabytes)
    return measured


def _lead(race: dict[str, Measurement]) -> Value:
    peers = fastest_first(race)
    if not peers:
        return Value(None, remark="no peer has a time" if race else ABSENT.note)
    fastest = race[peers[0]]
    return replace(_ratio(fastest, race[OURS]), remark=f"{PEER_NAMES[peers[0]]}: {fastest.note}")


def _slowest(named: dict[str, Measurement], against: Measurement) -> Value:
    """There is no slowest while one has no time."""
    if missing := [name for name, found in named.items() if found.seconds is None]:
        which = f"{missing[0]}: " if len(missing) < len(named) else ""
        return Value(None, remark=which + named[missing[0]].note)
    name = max(named, key=lambda name: named[name].seconds or 0, default="")
    value = _ratio(named.get(name, ABSENT), against)
    return value if value.number is None else replace(value, remark=name)
