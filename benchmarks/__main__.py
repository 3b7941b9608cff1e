"""Measure tb-kernel beside json.load and its peers, and print the tables of docs/benchmarks.md."""

import argparse
import math
import os
import platform
import re
import shutil
import sys
import time
import traceback
from collections.abc import Sequence
from pathlib import Path

import platformdirs
import psutil

from benchmarks import product, report
from benchmarks.figures import FAILURE, Figures
from benchmarks.inputs import Inputs, Source
from benchmarks.measure import Measurement, on_cores
from benchmarks.paint import AGAIN, FIRST, OPENING
from benchmarks.peers import PEER_NAMES, Peers
from benchmarks.sections import SECTIONS, Bench

_DEMO = Path(__file__).resolve().parents[1] / "tb_kernel_plugin/demo_logdir"
_DEMO_SOURCES = [
    Source(f"demo-{run}", _DEMO / run / "worker0.pt.trace.json.gz")
    for run in ("baseline", "llama-memory")
]


def main(words: Sequence[str] | None = None) -> int:
    arguments = _arguments(words)
    bench = _bench(arguments)
    plan = [
        (name, source)
        for name in arguments.sections
        for source in arguments.source
        if SECTIONS[name].every_source
        or source is arguments.source[0]
        or (name == "huge" and arguments.huge_all)
    ]
    _prepare(bench.inputs, plan)
    product.compile_package()
    if arguments.prepare:
        return 0
    with on_cores(arguments.cores) as cores:
        finished = [_run(bench, name, source) for name, source in plan]
    labels = [source.label for source in arguments.source]
    tables = report.render(bench.figures, labels, _describe_machine(cores, arguments.scale))
    print(tables)
    if page := arguments.write:
        page.write_text(report.splice(page.read_text("utf-8"), tables), "utf-8")
    return 0 if all(finished) else 1


def _prepare(inputs: Inputs, plan: Sequence[tuple[str, Source]]) -> None:
    for name, source in plan:
        for needed in SECTIONS[name].inputs:
            inputs.get(source, needed)
        if name == "unrelated":
            inputs.crowded_logdir()
    if plan and hasattr(os, "sync"):
        os.sync()  # Writing new inputs out must not slow the first measurements.


def _run(bench: Bench, section: str, source: Source) -> bool:
    """A failure is reported, and costs none of the other sections."""
    started = time.monotonic()
    print(f"{section}, {source.label}", file=sys.stderr)
    try:
        for name, run in SECTIONS[section].run(bench, source):
            bench.figures.add(section, source.label, name, run)
            if not name.startswith((FIRST, AGAIN, OPENING)):
                print(f"  {name}: {report.duration(run)}", file=sys.stderr)
    except Exception as error:
        traceback.print_exc()
        failure = Measurement(None, note=repr(error))
        bench.figures.add(section, source.label, FAILURE, failure)
        return False
    print(f"  took {time.monotonic() - started:.0f} s", file=sys.stderr)
    return True


def _arguments(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "--source",
        type=_source,
        action="append",
        metavar="LABEL=TRACE",
        help="a trace to grow inputs from; may be repeated (default: two of the demo's)",
    )
    add(
        "--work",
        type=Path,
        default=platformdirs.user_cache_path("tb-kernel-benchmarks"),
        help="keeps inputs, indexes and figures (default: %(default)s)",
    )
    add(
        "--sections",
        nargs="*",
        choices=SECTIONS,
        default=list(SECTIONS),
        metavar="SECTION",
        help="run only these, and keep the saved figures of the rest. "
        + " ".join(f"{name}: {section.run.__doc__}" for name, section in SECTIONS.items()),
    )
    add("--prepare", action="store_true", help="only make the inputs")
    add("--runs", type=_count, default=3, help="rounds of most measurements (default: 3)")
    add("--peer-python", default=sys.executable, help="an interpreter that imports the peers")
    add("--peer-timeout", type=float, default=math.inf, metavar="SECONDS", help="stop a slow peer")
    add(
        "--large-peers",
        nargs="+",
        choices=["fastest", *PEER_NAMES],
        default=list(PEER_NAMES),
        help="the peers that run on 1 GB; fastest is the fastest on 108 MB (default: all)",
    )
    add("--large-peer-runs", type=_count, help="rounds of the peers on 1 GB (default: --runs)")
    add("--huge-runs", type=_count, default=1, help="rounds on 10 GB (default: 1)")
    add("--huge-all", action="store_true", help="grow 10 GB from every source, not only the first")
    add("--cores", type=_count, default=2, help="keep to this many (default: 2)")
    add("--scale", type=float, default=1.0, help="multiplies each input's size, for a quick trial")
    add("--write", type=Path, metavar="PAGE", help="also replace the results in this Markdown page")
    arguments = parser.parse_args(words)
    arguments.source = arguments.source or _DEMO_SOURCES
    if len({source.label for source in arguments.source}) < len(arguments.source):
        parser.error("each --source needs a label of its own")
    if not shutil.which(arguments.peer_python):
        parser.error(f"--peer-python: {arguments.peer_python} cannot be run")
    page = arguments.write
    if page and not (page.is_file() and report.BEGIN in page.read_text("utf-8")):
        parser.error(f"--write needs a page with the line {report.BEGIN}")
    return arguments


def _source(text: str) -> Source:
    label, _, path = text.partition("=")
    if not re.fullmatch(r"[\w.-]+", label) or not path:
        raise argparse.ArgumentTypeError("expected LABEL=TRACE, with a label such as h100-ddp")
    if not Path(path).is_file():
        raise argparse.ArgumentTypeError(f"{path} is not a file")
    return Source(label, Path(path))


def _count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError("expected a whole number, 1 or more")
    return int(text)


def _bench(arguments: argparse.Namespace) -> Bench:
    work = arguments.work.absolute()
    work.mkdir(parents=True, exist_ok=True)
    return Bench(
        Inputs(work, arguments.scale),
        Figures(work / f"figures-scale-{arguments.scale:g}-cores-{arguments.cores}.json"),
        Peers(arguments.peer_python, arguments.peer_timeout),
        arguments.runs,
        arguments.large_peers,
        arguments.large_peer_runs or arguments.runs,
        arguments.huge_runs,
    )


def _describe_machine(cores: int, scale: float) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    memory = psutil.virtual_memory().total / 1e9
    machine = (
        f"{cores} cores of {next(models, platform.machine())}, {memory:.0f} GB of memory, "
        f"{platform.system()}, Python {platform.python_version()}. All inputs are synthetic."
    )
    trial = f" **They have {scale:g} times the sizes named: the targets do not apply.**"
    return machine if scale == 1 else machine + trial


if __name__ == "__main__":
    sys.exit(main())
