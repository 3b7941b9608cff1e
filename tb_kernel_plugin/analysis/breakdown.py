"""Device time grouped by any kernel columns. The rows add up to the selection's total."""

from collections.abc import Sequence
from dataclasses import replace

from tb_kernel_plugin.columnar.columns import Column, time
from tb_kernel_plugin.engine import Option, Query, Selection, SqlTable, Store, Table, database
from tb_kernel_plugin.engine.columns import COST_COLUMNS, KERNEL_KEYS, SHARE, list_separator
from tb_kernel_plugin.engine.kept import Kept
from tb_kernel_plugin.engine.notes import about_compiled
from tb_kernel_plugin.engine.query import PER_STEP
from tb_kernel_plugin.engine.rates import about_rates
from tb_kernel_plugin.engine.row_groups import SELECTION, Opened, find_group, selection_sql
from tb_kernel_plugin.engine.row_keys import RowKey, digest_sql
from tb_kernel_plugin.engine.sql import all_of, identifier, literal, one_of, prefix
from tb_kernel_plugin.engine.sums import COST_SUMS, rounded_mean_sql
from tb_kernel_plugin.errors import TraceError, check_names
from tb_kernel_plugin.index.schema import KERNELS, PART_SEPARATOR

_MEASURES = (
    Column("count", "int", "number of device events"),
    time("duration_ns", "their summed time, which can exceed busy time"),
    SHARE,
    time("mean_ns", "the mean duration of an event"),
    time("min_ns", "the shortest duration of an event"),
    time("median_ns", "the median duration of an event"),
    time("p95_ns", "the 95th percentile of the durations, interpolated"),
    time("max_ns", "the longest duration of an event"),
    *COST_COLUMNS,
)


def group_keys(by: Sequence[str], folded: bool = False) -> dict[Column, str]:
    """The result column and the SQL for each kernel column to group by.

    Lists become text, so that keys can be hashed. A key named like a measure gets ``kernel_``.
    ``folded`` is for SQL on the stored columns, where a Store has not swapped in the folded ones.
    """
    check_names(by, list(KERNEL_KEYS), "column")
    keys = {}
    for name in by:
        has_twin = folded and f"{name}_folded" in KERNELS.columns
        column, sql = KERNEL_KEYS[name], identifier(f"{name}_folded" if has_twin else name)
        if column.type == "list":
            sql = f"replace({sql}, {literal(PART_SEPARATOR)}, {literal(list_separator(name))})"
        if column.type in ("list", "json"):
            column = replace(column, type="text")
        if any(name == measure.name for measure in _MEASURES):
            column = replace(column, name=f"kernel_{name}")
        keys[column] = sql
    return keys


def breakdown(
    store: Store, selection: Selection, by: Sequence[str], per_step: bool, with_selection: bool
) -> Table:
    if per_step and with_selection:
        raise TraceError("with_selection cannot go with per_step: a mean is not a set of kernels.")
    keys = group_keys(by)
    names = [identifier(column.name) for column in keys]
    listed = prefix(f"{sql} AS {name}" for sql, name in zip(keys.values(), names, strict=True))
    steps = store.divisor(selection, per_step)
    sums = Kept(f"""
        SELECT {listed} count(*) AS count, sum(duration_ns) AS duration_ns, {COST_SUMS},
            round(avg(duration_ns))::BIGINT AS mean_ns,
            min(duration_ns) AS min_ns, max(duration_ns) AS max_ns,
            quantile_cont(duration_ns, [0.5, 0.95]) AS quantiles
        FROM {store.kernels(selection, in_steps=per_step)} GROUP BY ALL""")
    inputs = {"sums": sums}
    source = f"""
        SELECT * REPLACE (
                {f"count / {steps}" if per_step else "count"} AS count,
                {rounded_mean_sql("duration_ns", steps)} AS duration_ns,
                {rounded_mean_sql("flops", steps)} AS flops,
                {rounded_mean_sql("bytes", steps)} AS bytes),
            duration_ns / nullif(sum(duration_ns) OVER (), 0) AS share,
            flops / nullif(flops_ns, 0) / 1000 AS tflops, bytes / nullif(bytes_ns, 0) AS gbps,
            coalesce(flops_ns, 0) / nullif(duration_ns, 0) AS flops_coverage,
            coalesce(bytes_ns, 0) / nullif(duration_ns, 0) AS bytes_coverage,
            round(quantiles[1])::BIGINT AS median_ns, round(quantiles[2])::BIGINT AS p95_ns
        FROM sums WHERE count > 0"""
    least = "min(nullif(flops_coverage, 0)), min(nullif(bytes_coverage, 0))"
    (least_coverages,) = database.fetch(f"SELECT {least} FROM ({source})", inputs)
    if with_selection:
        context = {"by": list(by), **({"fold": True} if selection.fold else {})}
        source = f"""
            SELECT *, {selection_sql(selection, "breakdown", context)} AS selection
            FROM (SELECT *, {digest_sql(names)} AS digest FROM ({source}))"""
    count = replace(_MEASURES[0], type="float" if per_step else "int")
    shown = ("count", "duration_ns", "share", "mean_ns", "p95_ns", "tflops", "gbps")
    return SqlTable(
        columns=[*keys, count, *_MEASURES[1:], *([SELECTION] if with_selection else [])],
        brief=[*(column.name for column in keys), *shown],
        source=source,
        inputs=inputs,
        order=", ".join(["duration_ns DESC NULLS LAST", *names]),
        notes=[*about_compiled(store, selection, by), *about_rates(least_coverages)],
    )


def open_row(store: Store, runs: Selection, key: RowKey) -> Opened | None:
    by, folded = BY.convert(key.context.get("by")), bool(key.context.get("fold"))
    keys = list(group_keys(by, folded).values())
    listed = prefix(f"{sql} AS key_{number}" for number, sql in enumerate(keys))
    groups = f"SELECT {listed} count(*) FROM {store.kernels(runs)} GROUP BY ALL"
    names = [f"key_{number}" for number in range(len(keys))]
    if not (group := find_group(f"SELECT *, {digest_sql(names)} AS digest FROM ({groups})", key)):
        return None
    return Opened(all_of(one_of(sql, [group[n]]) for sql, n in zip(keys, names, strict=True)))


BY = Option("by", "names", ("owner", "phase"), "the kernel columns to group by")
_WITH_SELECTION = Option(
    "with_selection", "bool", False, "add the column selection: the filters that open each row"
)
QUERY = Query(
    "device time grouped by any kernel columns", breakdown, (BY, PER_STEP, _WITH_SELECTION)
)
