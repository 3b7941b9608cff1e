"""Each range's own time, split by phase. No row contains another, so they add up to the total."""

from tb_kernel_plugin.attribution.vocabulary import PATH_SEPARATOR, PHASES
from tb_kernel_plugin.columnar.columns import Column, time
from tb_kernel_plugin.engine import Option, Query, Selection, SqlTable, Store, Table, trees
from tb_kernel_plugin.engine.columns import KERNEL_KEYS, SHARE
from tb_kernel_plugin.engine.notes import about_compiled
from tb_kernel_plugin.engine.sql import identifier, literal, prefix
from tb_kernel_plugin.errors import check_names
from tb_kernel_plugin.index.schema import PART_SEPARATOR

_KEYS = ("owner", "annotation", "module", "op", "source", "category", "short_name")
_MEASURES = (
    Column("count", "int", "number of device events"),
    time("duration_ns", "their summed time, without that of inner ranges"),
    SHARE,
    *(time(f"{phase}_ns", f"the {phase} part of it") for phase in PHASES),
    Column("parts", "list", "the names of the path"),
)


def own_time(store: Store, selection: Selection, by: str) -> Table:
    check_names([by], _KEYS, "column")
    grouping = trees.grouping_for(by)
    between = f"{literal(grouping.separator)}, {literal(PART_SEPARATOR)}"
    phases = prefix(
        f"sum(duration_ns * (phase = '{phase}')::INT)::BIGINT AS {phase}_ns" for phase in PHASES
    )
    source = f"""
        SELECT *, duration_ns / nullif(sum(duration_ns) OVER (), 0) AS share,
            replace(parts, {literal(PART_SEPARATOR)}, {literal(PATH_SEPARATOR)}) AS {identifier(by)}
        FROM (
            SELECT replace({identifier(grouping.column)}, {between}) AS parts, {phases}
                count(*) AS count, sum(duration_ns)::BIGINT AS duration_ns
            FROM {store.kernels(selection)} GROUP BY ALL)"""
    return SqlTable(
        columns=[KERNEL_KEYS[by], *_MEASURES],
        brief=(by, "count", "duration_ns", "share", "forward_ns", "backward_ns"),
        source=source,
        order="duration_ns DESC NULLS LAST, parts",
        notes=about_compiled(store, selection, [by]),
    ).kept()


QUERY = Query(
    "each range's own time, without its inner ranges and split by phase, largest first",
    own_time,
    (Option("by", "text", "owner", f"one of {', '.join(_KEYS)}"),),
)
