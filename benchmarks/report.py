"""Turn the figures into the Markdown tables of docs/benchmarks.md."""

from collections.abc import Iterable, Iterator, Sequence

from benchmarks import targets
from benchmarks.figures import ABSENT, Figures
from benchmarks.measure import Measurement
from benchmarks.paint import AGAIN, FIRST, OPENING, VIEWS
from benchmarks.peers import OURS, PEER_NAMES

Row = Sequence[str]

BEGIN, END = "<!-- begin results -->", "<!-- end results -->"

_RACERS = {OURS: OURS, **PEER_NAMES}
_READS = [
    ("cold", "json", "plain", "`json.load`"),
    ("cold", "plain", "plain", OURS),
    ("cold", "gzip", "gzip", OURS),
    *(
        (section, name, "plain, in turn with peers", tool)
        for section in ("large_peers", "small_peers")
        for name, tool in _RACERS.items()
    ),
    ("huge", "large-gzip", "gzip, in turn with 10 GB", OURS),
    ("huge", "huge-gzip", "gzip", OURS),
    ("ranks", "cold", "one file per rank", OURS),
    ("layouts", "as-written", "as written", OURS),
    ("layouts", "minified", "minified", OURS),
    ("layouts", "re-indented", "re-indented", OURS),
    ("memory", "cold", "mostly memory events, from the demo", OURS),
]
"""A section and a name in it; and the input and the tool, in words."""
_COMMANDS = [
    ("unrelated", "alone", "second `breakdown` of 1 GB"),
    ("unrelated", "crowded", "the same among unrelated files"),
    ("unrelated", "alone --run", "second `breakdown --run`"),
    ("unrelated", "crowded --run", "the same among unrelated files"),
    ("what_if", "command", "`what-if` on one step of 1 GB"),
    ("start", "with", "TensorBoard's start, with the plugin"),
    ("start", "without", "TensorBoard's start, without it"),
]
_WHAT_IF_INPUTS = {"large": "1 GB", "one-copy": "its source", "long-steps": "ten times the step"}


def render(figures: Figures, sources: Sequence[str], machine: str) -> str:
    """``sources`` are labels. A table without figures is left out."""
    first = sources[0]
    failures = [
        f"**The section `{section}` ended early on {source}:** {error}"
        for source in sources
        for section, error in figures.failures(source).items()
    ]
    others = ((t.measure, t.goal, t.outcome) for t in targets.of_first_source(figures, first))
    parts = [
        machine,
        *failures,
        _targets(figures, sources),
        _table(["measure", "target", first], others),
    ]
    for title, tables in {
        "From a trace to an answer": [_reads(figures, source) for source in sources],
        "With more cores": [_cores(figures, first)],
        "First paint": [_paints(figures, sources)],
        "The requests behind each view": [_requests(figures, sources)],
        "Commands, with the index built": [_commands(figures, sources), _what_if(figures, first)],
    }.items():
        if any(tables):
            parts += [f"### {title}", *filter(None, tables)]
    return "\n\n".join(parts)


def splice(page: str, tables: str) -> str:
    """Return a page with the text between its two markers replaced."""
    before, after = page[: page.index(BEGIN)], page[page.index(END) :]
    return f"{before}{BEGIN}\n{tables}\n{after}"


def duration(found: Measurement) -> str:
    if found.seconds is None:
        return "" if found is ABSENT else found.note
    return ("over " if found.stopped else "") + _seconds(found.seconds)


def _targets(figures: Figures, sources: Sequence[str]) -> str:
    across = zip(*(targets.of_each_source(figures, source) for source in sources), strict=True)
    rows = ([row[0].measure, row[0].goal, *(target.outcome for target in row)] for row in across)
    return _table(["measure", "target", *sources], rows)


def _reads(figures: Figures, source: str) -> str:
    def rows() -> Iterator[Row]:
        for section, name, layout, tool in _READS:
            if (found := figures.get(section, source, name)) is ABSENT:
                continue
            # A peer that failed has no size of its own.
            size = found.megabytes or figures.get(section, source, OURS).megabytes
            described = f"{size:,.0f} MB, {layout}" if size else layout
            yield described, tool, *_costs(found), found.note

    header = [f"grown from {source}", "tool", "time", "CPU time", "peak memory", "runs", "note"]
    return _table(header, rows())


def _cores(figures: Figures, source: str) -> str:
    measured = figures.of("cores", source)
    alone = measured.get("1", ABSENT).seconds
    rows = (
        (count, *_costs(found), f"{alone / found.seconds:.2f}×" if alone else "")
        for count, found in measured.items()
        if found.seconds
    )
    header = ["time", "CPU time", "peak memory", "runs", "speed against one core"]
    return _table([f"cores, for 1 GB of {source}", *header], rows)


def _panels(figures: Figures, sources: Sequence[str]) -> dict[str, dict[str, Measurement]]:
    """What was measured in the browser, by the title of its column."""
    panels = {source: figures.of("paint", source) for source in sources}
    panels[f"64 ranks of {sources[0]}"] = figures.of("ranks", sources[0])
    panels["5 million memory events"] = figures.of("memory", sources[0])
    return {title: panel for title, panel in panels.items() if panel.keys() & VIEWS.keys()}


def _paints(figures: Figures, sources: Sequence[str]) -> str:
    panels = _panels(figures, sources)
    if not panels:
        return ""

    def cell(title: str, name: str) -> str:
        found, json_load = panels[title].get(name, ABSENT), figures.get("cold", title, "json")
        if found.seconds and json_load.seconds:
            return f"{duration(found)}, {found.seconds / json_load.seconds:.3g}×"
        return duration(found)

    names = {**VIEWS, OPENING: "before any view: loading the page and the plugin"}
    rows = [[label, *(cell(title, name) for title in panels)] for name, label in names.items()]
    runs = (min(panel[view].runs for view in VIEWS if view in panel) for panel in panels.values())
    header = ["time, and against `json.load`", *panels]
    return _table(header, [*rows, ["runs of each view", *map(str, runs)]])


def _requests(figures: Figures, sources: Sequence[str]) -> str:
    panels = _panels(figures, sources)
    names = {n.removeprefix(FIRST) for p in panels.values() for n in p if n.startswith(FIRST)}
    views = list(VIEWS.values())

    def cell(panel: dict[str, Measurement], name: str) -> str:
        return " / ".join(duration(panel[k + name]) for k in (FIRST, AGAIN) if k + name in panel)

    ordered = sorted(names, key=lambda name: (views.index(name.partition(":")[0]), name))
    rows = ([name, *(cell(panel, name) for panel in panels.values())] for name in ordered)
    return _table(["first / repeated", *panels], rows)


def _commands(figures: Figures, sources: Sequence[str]) -> str:
    def rows() -> Iterator[Row]:
        for section, name, label in _COMMANDS:
            across = [figures.get(section, source, name) for source in sources]
            if runs := [found.runs for found in across if found.runs]:
                yield label, *map(duration, across), str(min(runs))

    return _table(["command", *sources, "runs"], rows())


def _what_if(figures: Figures, source: str) -> str:
    calls = figures.of("what_if", source)

    def across(change: str) -> list[Measurement]:
        return [calls.get(f"{name}: {change}", ABSENT) for name in _WHAT_IF_INPUTS]

    changes = [name.removeprefix("large: ") for name in calls if name.startswith("large: ")]
    rows = [[change, *map(duration, across(change))] for change in changes]
    if rows:
        rows.append(["measured on", *(found.note for found in across("first"))])
        rows.append(["runs", *(str(found.runs) for found in across("first"))])
    return _table([f"`what_if` on one step of {source}", *_WHAT_IF_INPUTS.values()], rows)


def _costs(found: Measurement) -> Row:
    """Time, CPU time, peak memory and runs."""
    if found.seconds is None:
        return "", "", "", ""
    cpu = _seconds(found.cpu_seconds) if found.cpu_seconds else ""
    over = "over " if found.stopped else ""
    memory = f"{over}{found.peak_bytes / 1e9:.2f} GB" if found.peak_bytes else ""
    return duration(found), cpu, memory, str(found.runs)


def _seconds(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.3g} s"


def _table(header: Row, rows: Iterable[Row]) -> str:
    body = list(rows)
    lines = [header, ["---"] * len(header), *body] if body else []
    return "\n".join("| " + " | ".join(c.replace("|", r"\|") for c in row) + " |" for row in lines)
