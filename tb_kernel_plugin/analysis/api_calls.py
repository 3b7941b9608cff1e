"""Count and host time of runtime and driver API calls."""

from collections.abc import Sequence

from tb_kernel_plugin.columnar.columns import Column, time
from tb_kernel_plugin.engine import Option, Query, Selection, SqlTable, Store, Table
from tb_kernel_plugin.engine.columns import CONTEXT, key_columns
from tb_kernel_plugin.engine.sql import identifier, prefix
from tb_kernel_plugin.errors import check_names
from tb_kernel_plugin.index.schema import HOST

_KEYS = key_columns(HOST, ("api", "name", *CONTEXT, "thread"))
_MEASURES = (
    Column("count", "int", "number of calls"),
    time("duration_ns", "their summed time on the host"),
    Column("share", "float", "of the selected calls' host time", "fraction"),
    time("mean_ns", "the mean duration of a call"),
    time("max_ns", "the longest duration of a call"),
    time("device_ns", "summed time of the device events that they launched"),
)


def api_calls(store: Store, selection: Selection, by: Sequence[str]) -> Table:
    check_names(by, list(_KEYS), "column")
    keys = list(map(identifier, by))
    of_calls, of_kernels = selection.split(HOST.columns)
    calls = store.host(of_calls)
    if of_kernels.row_filters():  # They keep the calls that launched such a kernel.
        calls = f"""(
            SELECT * REPLACE (selected_ns AS device_ns) FROM {calls} JOIN (
                SELECT file_index, parent_id AS id, sum(duration_ns) AS selected_ns
                FROM {store.kernels(of_kernels)} GROUP BY ALL) USING (file_index, id))"""
    source = f"""
        SELECT *, duration_ns / nullif(sum(duration_ns) OVER (), 0) AS share FROM (
            SELECT {prefix(keys)} count(*) AS count,
                sum(duration_ns)::BIGINT AS duration_ns, round(avg(duration_ns))::BIGINT AS mean_ns,
                max(duration_ns) AS max_ns, sum(device_ns)::BIGINT AS device_ns
            FROM {calls} WHERE type = 'call' GROUP BY ALL)
        WHERE count > 0"""
    return SqlTable(
        columns=[*(_KEYS[name] for name in by), *_MEASURES],
        source=source,
        order=", ".join(["duration_ns DESC", *keys]),
    ).kept()


QUERY = Query(
    "count and host time of launches, copies, allocations and synchronisations",
    api_calls,
    (Option("by", "names", ("api", "owner", "phase"), f"any of {', '.join(_KEYS)}"),),
)
