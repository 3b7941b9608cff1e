"""The chain that set each recorded step's length. It adds up to the steps' wall time."""

from collections.abc import Sequence
from dataclasses import replace

from tb_kernel_plugin.analysis.findings import MAX_KERNELS
from tb_kernel_plugin.attribution.vocabulary import PATH_KINDS
from tb_kernel_plugin.columnar.columns import Column, time
from tb_kernel_plugin.engine import Option, Query, Selection, SqlTable, Store, Table
from tb_kernel_plugin.engine.columns import CONTEXT, key_columns
from tb_kernel_plugin.engine.notes import about_compiled
from tb_kernel_plugin.engine.query import PER_STEP
from tb_kernel_plugin.engine.sql import identifier, literal, prefix
from tb_kernel_plugin.engine.sums import rounded_mean_sql
from tb_kernel_plugin.errors import check_names
from tb_kernel_plugin.index.schema import HOST, KERNELS

_PLACE = tuple(name for name in CONTEXT if name != "step")
_OF_EVENTS = ("name", "short_name", "category", *_PLACE)
_KEYS = {
    "kind": Column("kind", "text", ", ".join(f"`{kind}`" for kind in PATH_KINDS)),
    **key_columns(KERNELS, _OF_EVENTS),
    "step": Column("step", "int", "the step whose time it is"),
}
_MEASURES = (
    time("duration_ns", "time on the critical path, of all selected steps and ranks"),
    Column("share", "float", "of those steps' wall time", "fraction"),
)


def critical_path(
    store: Store, selection: Selection, by: Sequence[str], per_step: bool, max_kernels: int
) -> Table:
    check_names(by, list(_KEYS), "column")
    from tb_kernel_plugin.replay.critical import recorded_paths  # It imports numpy.

    paths = recorded_paths(store, selection, max_kernels)
    files = Selection(run=selection.run, fold=selection.fold)
    keys = list(map(identifier, by))
    shared = prefix(identifier(name) for name in _PLACE)
    bounds = f"id BETWEEN {paths.first_id} AND {paths.last_id}"
    if set(by).isdisjoint(_OF_EVENTS):
        bounds = "false"  # DuckDB would read and join the events, though nothing comes of it.
    running = f"([{', '.join(map(literal, paths.sources))}]::VARCHAR[])[path.function + 1]"
    texts = prefix(
        f"coalesce(event.{name}, '') AS {name}" for name in _OF_EVENTS if name != "source"
    )
    texts += f" coalesce({running}, event.source, '') AS source,"
    source = f"""
        WITH events AS (
            SELECT {shared} name, short_name, category, file_index, id
            FROM {store.rows(KERNELS, files)} WHERE {bounds} AND device <> 'cpu'
            UNION ALL
            SELECT {shared} name, name, '', file_index, id
            FROM {store.rows(HOST, files)} WHERE {bounds}),
        described AS (
            SELECT {texts} {store.file_columns(files)}, nullif(path.step, -1) AS step, duration,
                [{", ".join(map(literal, PATH_KINDS))}][path.kind + 1] AS kind
            FROM path LEFT JOIN events AS event USING (file_index, id))
        SELECT {prefix(keys)} sum(duration) / {max(paths.wall, 1)} AS share,
            {rounded_mean_sql("sum(duration)", paths.steps if per_step else 1)} AS duration_ns
        FROM described GROUP BY ({", ".join(keys)}) HAVING count(*) > 0"""
    return SqlTable(
        columns=[*(_KEYS[name] for name in by), *_MEASURES],
        source=source,
        order=", ".join(["duration_ns DESC", *keys]),
        inputs={"path": paths.columns},
        notes=[*paths.notes, *about_compiled(store, selection, by)],
    )


QUERY = Query(
    "the chain that set the steps' length, host time included; it adds up to wall time",
    critical_path,
    (
        Option("by", "names", ("owner", "phase"), f"any of {', '.join(_KEYS)}"),
        replace(PER_STEP, help="the mean per step and rank"),
        replace(MAX_KERNELS, default=200_000),
    ),
)
