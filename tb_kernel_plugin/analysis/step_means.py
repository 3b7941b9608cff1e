"""The mean step, overall or for each step, rank or worker."""

from collections.abc import Sequence
from dataclasses import replace

from tb_kernel_plugin.analysis.steps import (
    LABELS,
    PEAK_BYTES,
    brief_mfu,
    brief_peak,
    brief_times,
    measured_steps,
)
from tb_kernel_plugin.columnar.columns import Column, time
from tb_kernel_plugin.engine import Option, Query, Selection, SqlTable, Store, Table
from tb_kernel_plugin.engine.columns import key_columns
from tb_kernel_plugin.engine.mfu import MFU_COLUMNS, about_mfu, mfu_sql
from tb_kernel_plugin.engine.notes import about_runs, about_steps, not_narrowed
from tb_kernel_plugin.engine.sql import identifier, prefix
from tb_kernel_plugin.errors import check_names
from tb_kernel_plugin.index.schema import STEPS

_KEYS = key_columns(STEPS, ["step", *LABELS])
_PARTS = ("compute_ns", "exposed_communication_ns", "copy_ns", "idle_ns")
_TIMES = ("wall_ns", *_PARTS)
_MEASURES = (
    Column("steps", "int", "rows of `steps` that are averaged: one for each step of each rank"),
    *(time(name, f"mean of `{name}` in `steps`") for name in _TIMES),
    Column("slow_steps", "int", "those marked `slow step`"),
    Column("slow_ranks", "int", "those marked `slow rank`"),
    time(
        "unprofiled_ns",
        "the step without the profiler; empty unless `tbk.record.profile` timed it in each "
        "trace or `step_time` gives it",
    ),
    *MFU_COLUMNS,
    replace(PEAK_BYTES, meaning="the highest `peak_bytes` in `steps`, not their mean"),
)


def step_means(store: Store, selection: Selection, by: Sequence[str]) -> Table:
    check_names(by, list(_KEYS), "column")
    keys = list(map(identifier, by))
    inputs = {"measured": measured_steps(store, selection)}
    peak = brief_peak(store, selection)
    source = f"""
        SELECT {prefix(keys)} count(*) AS steps,
            {prefix(f"round(avg({name}))::BIGINT AS {name}" for name in _TIMES)}
            count(*) FILTER (outlier = 'slow step') AS slow_steps,
            count(*) FILTER (outlier = 'slow rank') AS slow_ranks,
            CASE WHEN count(unprofiled_ns) = count(*)
                THEN round(avg(unprofiled_ns))::BIGINT END AS unprofiled_ns,
            {mfu_sql(grouped=True)}, max(peak_bytes) AS peak_bytes
        FROM measured GROUP BY ALL HAVING count(*) > 0"""
    _, of_kernels = selection.split(["step"])
    return SqlTable(
        columns=[*(_KEYS[name] for name in by), *_MEASURES],
        brief=[
            *(*by, "steps", *brief_times(store, selection, _PARTS), "slow_steps", "slow_ranks"),
            *brief_mfu(store, selection),
            *peak,
        ],
        source=source,
        inputs=inputs,
        order=", ".join([*keys, "steps"]),
        notes=[
            *not_narrowed(of_kernels.row_filters(), (*_TIMES, "mfu", "hfu", *peak)),
            *about_runs(store, selection, by),
            *about_steps(store, selection),
            *about_mfu(store, selection, source, inputs),
        ],
    )


QUERY = Query(
    "the mean step's time and what fills it, overall or by step, rank or worker",
    step_means,
    (Option("by", "names", (), f"any of {', '.join(_KEYS)}"),),
)
