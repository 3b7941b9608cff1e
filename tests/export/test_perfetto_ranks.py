"""Small files are exported together, with the result that each would give alone."""

import pytest

from tb_kernel_plugin.engine import database
from tb_kernel_plugin.export.perfetto import cutout
from tests.support.loading import load_quietly
from tests.support.trace_builder import TraceBuilder, memory_trace, training_trace


def exported(profile, directory, **filters):
    profile.export(directory / "out.pftrace", **filters)
    return (directory / "out.pftrace").read_bytes()


@pytest.mark.parametrize("filters", [{}, {"step": 2}, {"phase": "backward"}, {"name": "mm|add"}])
def test_the_bytes_are_those_of_files_read_one_by_one(tmp_path, monkeypatch, filters):
    on_cpu = TraceBuilder()
    on_cpu.add("cpu_op", "aten::add", 1000, 10)
    traces = [training_trace(steps=n, scale=n) for n in (1, 3, 2)]
    traces += [on_cpu, on_cpu, memory_trace(), training_trace(), memory_trace()]
    for rank, trace in enumerate(traces):
        trace.metadata["baseTimeNanoseconds"] = 1_700_000_000_000_000_000 + 70_000 * rank
        trace.write(tmp_path / "logs", f"w{rank}.json")
    profile = load_quietly(tmp_path / "logs")
    together = exported(profile, tmp_path, **filters)
    monkeypatch.setattr(cutout, "MAX_FILES_AT_ONCE", 1)
    assert together == exported(profile, tmp_path, **filters)


def test_more_ranks_take_no_more_connections(tmp_path, monkeypatch):
    for rank in range(8):
        memory_trace().write(tmp_path / "logs", f"rank{rank}.json")
    profile, cursor, used = load_quietly(tmp_path / "logs"), database.cursor, []

    def counted(*inputs):
        used[-1] += 1
        return cursor(*inputs)

    monkeypatch.setattr(database, "cursor", counted)
    for ranks in ("0-1", "0-7"):
        used.append(0)
        exported(profile, tmp_path, rank=ranks)
    assert used[1] <= used[0]
