"""Each operator and shapes against the device's two peaks: arithmetic and memory bandwidth."""

from dataclasses import replace

from tb_kernel_plugin.columnar.columns import SHAPES, Column, time
from tb_kernel_plugin.engine import Query, Selection, SqlTable, Store, Table, database
from tb_kernel_plugin.engine.columns import SHARE
from tb_kernel_plugin.engine.device_peaks import (
    ABOVE_PEAK,
    ABOVE_PEAK_NOTE,
    GPU,
    PEAK_GBPS,
    DevicePeaks,
)
from tb_kernel_plugin.engine.kept import Kept
from tb_kernel_plugin.engine.row_groups import (
    PLACES,
    SELECTION,
    Opened,
    find_group,
    on_its_devices,
    selection_sql,
)
from tb_kernel_plugin.engine.row_keys import RowKey, digest_sql
from tb_kernel_plugin.engine.sql import all_of, one_of, recorded
from tb_kernel_plugin.errors import Note, Remedy
from tb_kernel_plugin.index.schema import ID_BITS, KERNELS

_OF_OPERATOR = ("op", "input_shapes", "input_types")
_KEYS = (*_OF_OPERATOR, "compute_type")
_OF_LONGEST = ("category", "short_name", "owner", "cost_source")
_COLUMNS = (
    *(KERNELS[name] for name in _KEYS),
    *(
        replace(KERNELS[name], meaning=f"`{name}` of its longest main kernel")
        for name in _OF_LONGEST
    ),
    Column("calls", "int", "number of calls of the operator"),
    time("duration_ns", "summed time of their kernels, helpers included"),
    SHARE,
    replace(KERNELS["flops"], meaning="floating-point operations of all the calls"),
    replace(KERNELS["bytes"], meaning="bytes that they read and write"),
    Column("intensity", "float", "FLOPs per byte", needs=SHAPES),
    replace(KERNELS["tflops"], meaning="`flops` over `duration_ns`"),
    replace(KERNELS["gbps"], meaning="`bytes` over `duration_ns`"),
    GPU,
    Column(
        "peak_tflops", "float", "its dense peak for `compute_type`; empty if unknown", "TFLOP/s"
    ),
    PEAK_GBPS,
    Column("bound", "text", "`compute` or `memory`: the peak that limits this intensity"),
    Column("share_of_peak", "float", "the higher of the two rates over their peaks", "fraction"),
    ABOVE_PEAK,
    Column("count", "int", "number of their kernels, helpers included"),
    SELECTION,
)
_BRIEF = (
    *("op", "input_shapes", "calls", "duration_ns", "intensity", "tflops", "gbps"),
    *("bound", "share_of_peak", "above_peak"),
)
_HAS_COST = "(flops IS NOT NULL OR bytes IS NOT NULL)"
_IS_WRAPPED = "(cost_from_user AND cost_id <> op_id AND NOT graphed)"
_COSTED = f"kind = 'compute' AND {_HAS_COST}"
_CALL = "concat(file, ':', cost_id)"
_SEE_COST_SOURCE = Remedy(
    python="A breakdown by cost_source says why the rest has no figures.",
    command="`tb-kernel breakdown PATH --by cost_source` says why the rest has no figures.",
    tab="The Bandwidth view, under All compute kernels, says why the rest has no figures.",
)


def roofline(store: Store, selection: Selection) -> Table:
    peaks = DevicePeaks.of(store, selection)
    kernels = store.kernels(selection)
    totals = Kept(f"""
        SELECT sum(duration_ns) AS total, sum(duration_ns) FILTER (kind = 'compute') AS compute,
            sum(duration_ns) FILTER ({_COSTED}) AS covered, bool_or({_IS_WRAPPED}) AS wrapped
        FROM {kernels}""")
    ((total, compute, covered, wrapped),) = database.fetch("FROM totals", {"totals": totals})
    if wrapped:
        kernels = _under_costed_operator(kernels, store.host(selection.files_only()))
    notes = [ABOVE_PEAK_NOTE, *peaks.notes] if covered else []
    rows = _against_peaks("FROM grouped", peaks, total)
    opens = selection_sql(selection, "roofline", {"fold": True} if selection.fold else {})
    return SqlTable(
        columns=_COLUMNS,
        brief=_BRIEF,
        source=f"SELECT *, {opens} AS selection FROM (SELECT *, {_digest(peaks)} FROM ({rows}))",
        inputs={"grouped": Kept(_grouped(kernels, peaks))},
        order=f"duration_ns DESC NULLS LAST, {', '.join(_KEYS)}, position",
        notes=[*_coverage_notes(store, selection, compute, covered), *notes],
    )


def open_row(store: Store, runs: Selection, key: RowKey) -> Opened | None:
    files = replace(runs, fold=bool(key.context.get("fold")))
    peaks = DevicePeaks.of(store, files)
    kernels = _under_costed_operator(store.kernels(files), store.host(files))
    groups = f"""
        SELECT {", ".join(_KEYS)}, {peaks.position} AS position, {PLACES},
            list(DISTINCT {_CALL}) FILTER ({_IS_WRAPPED}) AS wrapped_calls
        FROM {kernels} WHERE {_COSTED} GROUP BY ALL"""
    if not (group := find_group(f"SELECT *, {_digest(peaks)} FROM ({groups})", key)):
        return None
    stored = {"op": "op_folded"} if files.fold else {}
    is_own = all_of(one_of(stored.get(name, name), [group[name]]) for name in _OF_OPERATOR)
    is_wrapped_in_it = one_of(_CALL, group["wrapped_calls"] or ())
    tests = (
        _COSTED,
        one_of("compute_type", [group["compute_type"]]),
        f"if({_IS_WRAPPED}, {is_wrapped_in_it}, {is_own})",
        on_its_devices(store, files, group),
    )
    return Opened(all_of(tests))


def _digest(peaks: DevicePeaks) -> str:
    return f"{digest_sql((*_KEYS, peaks.name, peaks.tflops, peaks.gbps))} AS digest"


def _under_costed_operator(kernels: str, host: str) -> str:
    """A user's formula describes the user's operator, not the ones inside that launch kernels."""
    shapes, types = (recorded("costed.arguments", key) for key in ("Input Dims", "Input type"))
    return f"""(
        SELECT k.* REPLACE (
            if({_IS_WRAPPED}, costed.name, k.op) AS op,
            if({_IS_WRAPPED}, coalesce({shapes}, ''), k.input_shapes) AS input_shapes,
            if({_IS_WRAPPED}, coalesce({types}, ''), k.input_types) AS input_types)
        FROM {kernels} AS k LEFT JOIN {host} AS costed
        ON costed.file_index = k.file_index AND costed.id = k.cost_id)"""


def _grouped(kernels: str, peaks: DevicePeaks) -> str:
    # The id breaks ties, so that the same kernel is picked each time.
    rank = f"(coalesce(duration_ns, 0)::HUGEINT << 60) + (file_index << {ID_BITS}) + id"
    keys = f"{', '.join(_KEYS)}, {peaks.position} AS position"
    longest = ", ".join(
        f"arg_max({name}, rank) FILTER (NOT cost_is_helper) AS {name}" for name in _OF_LONGEST
    )
    # Comparing texts is slow, so kernels that have the same ones are summed first.
    return f"""
        WITH alike AS (
            SELECT {keys}, {", ".join(_OF_LONGEST)}, cost_is_helper, max({rank}) AS rank,
                list((file_index << {ID_BITS}) + cost_id) AS calls, count(*) AS count,
                sum(duration_ns) AS duration_ns, sum(flops) AS flops, sum(bytes) AS bytes
            FROM {kernels} WHERE {_COSTED} GROUP BY ALL)
        SELECT {", ".join(_KEYS)}, position, {longest},
            list_unique(flatten(list(calls)))::BIGINT AS calls, sum(count)::BIGINT AS count,
            sum(duration_ns)::BIGINT AS duration_ns, sum(flops) AS flops, sum(bytes) AS bytes
        FROM alike GROUP BY ALL HAVING NOT bool_and(cost_is_helper)"""


def _against_peaks(grouped: str, peaks: DevicePeaks, total: int | None) -> str:
    rates = f"""
        SELECT *, flops / nullif(duration_ns, 0) / 1000 AS tflops,
            bytes / nullif(duration_ns, 0) AS gbps,
            {peaks.name} AS gpu, {peaks.tflops} AS peak_tflops, {peaks.gbps} AS peak_gbps
        FROM ({grouped})"""
    shares = f"""
        SELECT *, if(flops = 0, 0, tflops / peak_tflops) AS of_compute,
            gbps / peak_gbps AS of_memory,
            -- With a figure whose peak is unknown, the other share would understate.
            CASE WHEN (flops IS NULL OR of_compute IS NOT NULL)
                AND (bytes IS NULL OR of_memory IS NOT NULL)
                THEN greatest(of_compute, of_memory) END AS share_of_peak
        FROM ({rates})"""
    return f"""
        SELECT * REPLACE (TRY_CAST(flops AS BIGINT) AS flops, TRY_CAST(bytes AS BIGINT) AS bytes),
            duration_ns / {total or "NULL"} AS share, flops / nullif(bytes, 0) AS intensity,
            CASE WHEN of_compute > of_memory THEN 'compute'
                WHEN of_compute <= of_memory THEN 'memory' ELSE '' END AS bound,
            share_of_peak > 1 AS above_peak
        FROM ({shares})"""


def _coverage_notes(
    store: Store, selection: Selection, compute: int | None, covered: int | None
) -> list[Note]:
    if not any(entry.summary.has_shapes for entry in store.selected(selection)) and not covered:
        return [Note("no_shapes", "FLOPs and bytes need a trace recorded with record_shapes=True.")]
    if not compute or covered == compute:
        return []
    text = f"These rows cover {(covered or 0) / compute:.1%} of the compute time."
    return [Note("partial_coverage", text, _SEE_COST_SOURCE)]


QUERY = Query("arithmetic intensity, rates and share of peak per operator and shapes", roofline)
