"""Each operator's calls and its host and device time, itself and with its children."""

from collections import defaultdict
from functools import reduce

from tb_kernel_plugin.columnar.columns import Column, time
from tb_kernel_plugin.engine import Query, Selection, SqlTable, Store, Table, database
from tb_kernel_plugin.engine.columns import CONTEXT, SHARE
from tb_kernel_plugin.engine.matching import matches, matching_values
from tb_kernel_plugin.engine.sql import all_of, literal, one_of
from tb_kernel_plugin.errors import Note
from tb_kernel_plugin.index.schema import PART_SEPARATOR

_COLUMNS = (
    Column("name", "text", "the operator"),
    Column("calls", "int", "empty for an operator known only from a graph's capture"),
    time("device_self_ns", "summed time of the device events that it launched itself"),
    time("device_total_ns", "with its children's; nested in itself, it counts once"),
    time("host_self_ns", "time on the host, less its child operators'"),
    time("host_total_ns", "with its children's; nested in itself, it counts once"),
    Column("count", "int", "number of device events that it launched itself"),
    SHARE,
)
_OF_ROWS = ("name", "op", "search_name")
_OF_CALLS = (*CONTEXT, "id")
_IDS_NOTE = Note(
    "not_narrowed",
    "Filtering by ids keeps a device event by its own id, not by its operator's.",
    "Filter by inside for a call with all that it launched.",
)


def operators(store: Store, selection: Selection) -> Table:
    """``name`` and ``op`` choose rows; other filters choose the events that are added up."""
    events, files = selection.without(*_OF_ROWS), selection.files_only()
    names = f"(SELECT name FROM {store.host(files)} UNION SELECT op FROM {store.kernels(files)})"
    rows = _searched(store, events, names)
    if all(entry.summary.cpu_only for entry in store.selected(selection)):
        rows = f"""(
            SELECT * REPLACE (NULL::BIGINT AS device_self_ns, NULL::BIGINT AS device_total_ns,
                NULL::BIGINT AS count), host_self_ns / nullif(sum(host_self_ns) OVER (), 0) AS share
            FROM {rows})"""
    else:
        total = f"SELECT sum(duration_ns) FROM {store.kernels(events)} WHERE device <> 'cpu'"
        share = f"coalesce(device_self_ns, 0) / nullif(({total}), 0)"
        rows = f"(SELECT *, {share} AS share FROM {rows})"
    patterns = selection.patterns(*_OF_ROWS)
    return SqlTable(
        columns=_COLUMNS,
        source=f"FROM {rows} WHERE {all_of(matches(names, ('name',), p) for p in patterns)}",
        order="device_self_ns DESC NULLS LAST, device_total_ns DESC NULLS LAST, "
        "host_self_ns DESC, name",
        notes=[] if selection.ids is None else [_IDS_NOTE],
    ).kept()


def _searched(store: Store, selection: Selection, names: str) -> str:
    """A search that finds an operator by its name leaves it all its work."""
    if not selection.patterns("search"):
        return _sums(store, selection)
    everyone = [name for (name,) in database.fetch(f"FROM {names}")]
    parts = selection.parts()
    found = [
        {name for text in part.patterns("search") for name in matching_values(everyone, text)}
        for part in parts
    ]
    alike = defaultdict(list)
    for name in everyone:
        alike[tuple(name in named for named in found)].append(name)
    tables = []
    for is_named, members in alike.items():
        first, *others = (
            part.without("search") if named else part
            for part, named in zip(parts, is_named, strict=True)
        )
        sums = _sums(store, reduce(Selection.narrowed, others, first))
        tables.append(f"FROM {sums} WHERE {one_of('name', members)}")
    return f"({' UNION ALL '.join(tables)})" if tables else _sums(store, selection)


def _stable_names(store: Store, selection: Selection) -> str:
    """Where a compiled graph is an operator, folding renames it among the kernels alone."""
    kernels = store.kernels(selection.files_only().without("fold"))
    return f"""
        SELECT DISTINCT file_index, op AS name, op_folded AS stable FROM {kernels}
        WHERE {literal(selection.fold)} AND op <> op_folded"""


def _sums(store: Store, selection: Selection) -> str:
    """A name that launched nothing has 0; one whose kernels have no durations has none."""
    return f"""(
        WITH renamed AS ({_stable_names(store, selection)}),
        stacks AS MATERIALIZED (
            SELECT file_index, op, call_stack, count(*) AS count, sum(duration_ns) AS time
            FROM {store.kernels(selection)} WHERE device <> 'cpu' GROUP BY ALL),
        own AS (
            SELECT op AS name, sum(count) AS count, sum(time) AS time
            FROM stacks WHERE op <> '' GROUP BY ALL),
        total AS (
            SELECT coalesce(stable, name) AS name, sum(count) AS count, sum(time) AS time FROM (
                SELECT unnest(list_distinct(string_split(call_stack, {literal(PART_SEPARATOR)})))
                    AS name, file_index, count, time FROM stacks)
            LEFT JOIN renamed USING (file_index, name) GROUP BY ALL),
        host AS (
            SELECT coalesce(stable, name) AS name, sum(calls)::BIGINT AS calls,
                sum(own)::BIGINT AS host_self_ns, sum(total)::BIGINT AS host_total_ns
            FROM (
                SELECT file_index, name, count(*) AS calls, sum(self_ns) AS own,
                    sum(CASE WHEN "recursive" THEN 0 ELSE duration_ns END) AS total
                FROM {_calls(store, selection)} WHERE type IN ('operator', 'node') GROUP BY ALL)
            LEFT JOIN renamed USING (file_index, name) GROUP BY ALL)
        SELECT name, calls, host_self_ns, host_total_ns, coalesce(own.count, 0)::BIGINT AS count,
            (CASE WHEN own.count IS NULL THEN 0 ELSE own.time END)::BIGINT AS device_self_ns,
            (CASE WHEN total.count IS NULL THEN 0 ELSE total.time END)::BIGINT AS device_total_ns
        FROM host FULL JOIN own USING (name) LEFT JOIN total USING (name))"""


def _calls(store: Store, selection: Selection) -> str:
    """The host events that pass the filters themselves, or hold a device event that does."""
    context, of_kernels = selection.without("search", "ids").split(_OF_CALLS)
    if context == selection:
        return store.host(selection)
    # Ids inside an event are consecutive: it holds a kernel if the next one is not past its last.
    # On the CPU a kernel's row is an operator's, and stands for that call alone.
    holding = f"""
        SELECT h.* FROM {store.host(context)} AS h ASOF JOIN {store.kernels(selection)} AS k
            ON h.file_index = k.file_index AND h.id <= k.id
        WHERE k.id <= CASE WHEN k.device = 'cpu' THEN h.id ELSE h.last_id END"""
    if of_kernels.row_filters():
        return f"({holding})"
    return f"""(
        FROM {store.host(selection)} UNION ALL
        FROM ({holding}) ANTI JOIN {store.host(selection)} USING (file_index, id))"""


QUERY = Query("per operator: calls, self and total time, on the host and the device", operators)
