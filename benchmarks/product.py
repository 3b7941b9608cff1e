"""Run tb-kernel on an input, and check that it did the work."""

import compileall
import json
import shutil
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path
from typing import Any

import tb_kernel_plugin
from benchmarks.inputs import Input, Totals
from benchmarks.measure import BenchmarkError, Measurement, measure

_PROGRAM = Path(sysconfig.get_path("scripts"), "tb-kernel")


def compile_package() -> None:
    """As pip does on installing. Under PYTHONDONTWRITEBYTECODE, a checkout never would be."""
    compileall.compile_dir(Path(tb_kernel_plugin.__file__).parent, quiet=1)


def environment(trace: Input) -> dict[str, str]:
    return {"TB_KERNEL_CACHE": str(trace.cache)}


def breakdown(trace: Input, logdir: Path | None = None, *flags: str) -> Measurement:
    """Builds the index if there is none. ``logdir`` is another way to reach the same files."""
    measurement, rows = _ask(trace, "breakdown", logdir or trace.logdir, "--by=owner,phase", *flags)
    found = Totals(sum(r["count"] for r in rows), sum(r["duration_ns"] or 0 for r in rows))
    if found != trace.totals:
        raise BenchmarkError(f"tb-kernel found {found}, but there are {trace.totals}")
    return measurement


def cold_breakdown(trace: Input) -> Measurement:
    _forget(trace)
    return replace(breakdown(trace), megabytes=trace.megabytes)


def cold_memory(trace: Input, peak_bytes: int) -> Measurement:
    """Who holds the peak, from no index."""
    _forget(trace)
    measurement, rows = _ask(trace, "memory", trace.logdir, "--by=owner,role")
    found = sum(row["held_bytes"] for row in rows if row["role"] != "unaccounted")
    if found != peak_bytes:
        raise BenchmarkError(f"tb-kernel found {found} bytes, but the peak is {peak_bytes}")
    return replace(measurement, megabytes=trace.megabytes)


def steps(trace: Input) -> list[int]:
    _, rows = _ask(trace, "breakdown", trace.logdir, "--by=step")
    return sorted(row["step"] for row in rows if row["step"] is not None)


def what_if_calls(trace: Input) -> tuple[int, dict[str, Measurement]]:
    """Return the step that was changed, and the time of each call within one Python process."""
    command = [sys.executable, "-m", "benchmarks.what_if", trace.logdir]
    timed = json.loads(measure(command, environment(trace))[1])
    note = f"a step of {timed['kernels']:,} device events"
    calls = {name: Measurement(seconds, note=note) for name, seconds in timed["seconds"].items()}
    return timed["step"], calls


def what_if_command(trace: Input, step: int) -> Measurement:
    command = [_PROGRAM, "what-if", trace.logdir, "--step", step, "--speedup", 2]
    return measure(command, environment(trace))[0]


def _ask(trace: Input, *words: object) -> tuple[Measurement, list[dict[str, Any]]]:
    measurement, output = measure([_PROGRAM, *words, "--format=json"], environment(trace))
    return measurement, json.loads(output)


def _forget(trace: Input) -> None:
    """Leave no index, and the trace in the system's page cache."""
    shutil.rmtree(trace.cache, ignore_errors=True)
    trace.read_through()
