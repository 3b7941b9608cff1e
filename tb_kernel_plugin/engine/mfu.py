"""Model and hardware FLOPs utilisation of steps, as SQL, and the doubts about them.

FLOPs of different types cannot be added against one peak. So each kernel's FLOPs become the time
that they would take at the peak of their own type, and that time is held against the step's.
"""

from collections.abc import Iterator
from typing import Any

from tb_kernel_plugin.columnar.columns import SHAPES, Column
from tb_kernel_plugin.engine import database
from tb_kernel_plugin.engine.device_peaks import GIVE_PEAKS, DevicePeaks
from tb_kernel_plugin.engine.kept import Kept
from tb_kernel_plugin.engine.rates import WHOLE
from tb_kernel_plugin.engine.selection import Selection
from tb_kernel_plugin.engine.sql import one_of
from tb_kernel_plugin.engine.store import Store
from tb_kernel_plugin.errors import Note, Remedy
from tb_kernel_plugin.index.schema import STEPS
from tb_kernel_plugin.metrics.categories import MATRIX_CATEGORIES

_LEAST_COVERAGE = 0.9
_NEGLIGIBLE = 0.01
_NO_WORK, _LOW_COVERAGE, _NO_PEAK = "no matrix work", "low coverage", "unknown peak"

MFU_COLUMNS = (
    Column(
        "mfu",
        "float",
        "matmul, convolution and attention FLOPs, without recomputation, over what the devices' "
        "peaks allow in `wall_ns`",
        "fraction",
        SHAPES,
    ),
    Column("hfu", "float", "the same with recomputation", "fraction", SHAPES),
    Column("unprofiled_mfu", "float", "`mfu` over `unprofiled_ns`", "fraction", SHAPES),
    Column(
        "mfu_coverage",
        "float",
        "share with known FLOPs of the time of kernels that do, or may do, matrix work",
        "fraction",
    ),
    Column(
        "mfu_reason", "text", f"why `mfu` is empty: `{_NO_WORK}`, `{_LOW_COVERAGE}` or `{_NO_PEAK}`"
    ),
)

# On the CPU these are rows too, with the time around the operator that does the work.
_CPU_WRAPPER = (
    r"aten::(linear|matmul|einsum|tensordot|conv(_transpose)?\dd"
    r"|_?scaled_dot_product_attention(_math)?)"
)
_MAY_BE_MATRIX = f"""kind = 'compute' AND CASE
    WHEN {one_of("category", MATRIX_CATEGORIES)}
        THEN device <> 'cpu' OR flops > 0 OR NOT regexp_full_match(op, '{_CPU_WRAPPER}')
    -- Vector work is always given one of the wide types.
    WHEN flops IS NOT NULL
        THEN flops > 0 AND (cost_from_user OR compute_type NOT IN ('fp32', 'fp64'))
    -- A kernel that neither its name nor PyTorch's operator explains may be a hand-written matmul.
    ELSE category = 'other' AND device <> 'cpu' AND NOT starts_with(op, 'aten::') END"""

_SUMS = {
    "matrix_ns": "sum(duration_ns)",
    "covered_ns": "sum(duration_ns) FILTER (is_known)",
    "no_peak_ns": "sum(duration_ns) FILTER (flops > 0 AND at_peak_ns IS NULL)",
    "hardware_ns": "sum(at_peak_ns)",
    "model_ns": "sum(at_peak_ns) FILTER (phase <> 'recompute')",
}
_SEE_WHY = Remedy(
    python='breakdown(by=["category", "cost_source"]) says why the rest has none, and '
    "register_formula() gives an operator its FLOPs.",
    command="`tb-kernel breakdown PATH --by category,cost_source` says why the rest has none.",
    tab="The Bandwidth view, under All compute kernels, says why the rest has none.",
)


def with_matrix_work(steps: str, store: Store, selection: Selection) -> Kept:
    """The relation ``steps``, with the sums that ``mfu_sql`` reads. No kernel filter applies."""
    sums = ", ".join(f"{sql} AS {name}" for name, sql in _SUMS.items())
    sql = f"""
        SELECT s.*, {", ".join(f"coalesce(w.{name}, 0) AS {name}" for name in _SUMS)},
            coalesce(d.devices, 1) AS devices
        FROM {steps} AS s
        LEFT JOIN (SELECT file_index, step, {sums} FROM matrix_work GROUP BY ALL) AS w
            ON s.file_index = w.file_index AND s.step IS NOT DISTINCT FROM w.step
        LEFT JOIN (
            SELECT file_index, count(DISTINCT device) AS devices
            FROM {store.kernels(selection.files_only())} WHERE kind = 'compute' GROUP BY ALL) AS d
            ON s.file_index = d.file_index"""
    return Kept(sql, {"matrix_work": _work(store, selection)})


def mfu_sql(*, grouped: bool) -> str:
    """MFU_COLUMNS of one step or, ``grouped``, of the steps of a group taken together."""

    def total(sql: str) -> str:
        return f"sum({sql})" if grouped else f"({sql})"

    matrix, covered = total("matrix_ns"), total("covered_ns")
    reason = f"""CASE WHEN {matrix} = 0 THEN '{_NO_WORK}'
        WHEN {covered} < {_LEAST_COVERAGE} * {matrix} THEN '{_LOW_COVERAGE}'
        WHEN {total("no_peak_ns")} > {_NEGLIGIBLE} * {matrix} THEN '{_NO_PEAK}' ELSE '' END"""

    def share(work: str, time: str) -> str:
        return f"""CASE WHEN {reason} = '' AND {total(f"({time} IS NULL)::INT")} = 0
            THEN {total(work)} / nullif({total(f"{time}::DOUBLE * devices")}, 0) END"""

    return f"""{share("model_ns", "wall_ns")} AS mfu, {share("hardware_ns", "wall_ns")} AS hfu,
        {share("model_ns", "unprofiled_ns")} AS unprofiled_mfu,
        {covered} / nullif({matrix}, 0) AS mfu_coverage, {reason} AS mfu_reason"""


def _work(store: Store, selection: Selection) -> Kept:
    """The matrix kernels of the selected steps, summed as far as their figures allow."""
    chosen, _ = selection.split(["step"])
    peaks = DevicePeaks.of(store, selection)
    return Kept(f"""
        SELECT *, {peaks.name} AS gpu, flops / ({peaks.tflops}) / 1000 AS at_peak_ns FROM (
            SELECT file_index, step, phase, category, compute_type, cost_is_bound,
                {peaks.position} AS position,
                (flops = 0 OR (flops > 0 AND compute_type <> '') OR cost_is_helper) IS TRUE
                    AS is_known,
                sum(duration_ns) AS duration_ns, sum(flops) FILTER (compute_type <> '') AS flops
            FROM {store.kernels(chosen)} WHERE {_MAY_BE_MATRIX} GROUP BY ALL)""")


def about_mfu(store: Store, selection: Selection, rows: str, inputs: database.Inputs) -> list[Note]:
    """Why MFU is empty in some of ``rows``, a query with MFU_COLUMNS, and what it may be off by."""
    by_reason = f"""
        SELECT mfu_reason, min(mfu_coverage) AS least, max(mfu_coverage) AS most,
            max(hfu) AS hfu, count(*) = sum(count(*)) OVER () AS is_all
        FROM ({rows}) GROUP BY mfu_reason"""
    reasons = {row["mfu_reason"]: row for row in database.fetch_records(by_reason, inputs)}
    has_shapes = all(entry.summary.has_shapes for entry in store.selected(selection))
    notes = []
    if has_shapes and list(reasons) == [_NO_WORK]:
        notes.append(Note("mfu_no_work", "MFU is empty: no matmul, convolution or attention ran."))
    if low := reasons.get(_LOW_COVERAGE):
        text = f"MFU is empty{_where(low)}: {_coverage(low)}, and it needs {_LEAST_COVERAGE:.0%}."
        remedy = _SEE_WHY if has_shapes else "Record with record_shapes=True."
        notes.append(Note("mfu_low_coverage", text, remedy))
    if _NO_PEAK not in reasons and "" not in reasons:
        return notes
    work = _work_in_steps(store, selection)
    if unknown := reasons.get(_NO_PEAK):
        lacking = (w for w in work if w["flops"] and w["at_peak_ns"] is None)
        names = {f"{w['compute_type']} on {w['gpu'] or 'an unnamed device'}" for w in lacking}
        text = f"MFU is empty{_where(unknown)}: no peaks are known for {', '.join(sorted(names))}."
        notes.append(Note("mfu_unknown_peak", text, GIVE_PEAKS))
    return [*notes, *_doubts(reasons[""], work)] if "" in reasons else notes


def _work_in_steps(store: Store, selection: Selection) -> list[dict[str, Any]]:
    chosen, _ = selection.split(["step"])
    sql = f"""
        SELECT gpu, compute_type, phase, category, cost_is_bound,
            sum(flops) AS flops, sum(at_peak_ns) AS at_peak_ns
        FROM matrix_work AS w SEMI JOIN {store.rows(STEPS, chosen)} AS s
            ON s.file_index = w.file_index AND s.step IS NOT DISTINCT FROM w.step
        GROUP BY ALL"""
    return database.fetch_records(sql, {"matrix_work": _work(store, selection)})


def _where(reason: dict[str, Any]) -> str:
    return "" if reason["is_all"] else " in some rows"


def _coverage(reason: dict[str, Any]) -> str:
    ends = dict.fromkeys(f"{reason[end]:.1%}" for end in ("least", "most"))
    return f"FLOPs are known for {' to '.join(ends)} of the time of kernels that may do matrix work"


def _doubts(given: dict[str, Any], work: list[dict[str, Any]]) -> Iterator[Note]:
    if given["least"] < WHOLE:
        yield Note("mfu_partial", f"MFU may be too low: {_coverage(given)}.", _SEE_WHY)
    total = sum(w["at_peak_ns"] or 0 for w in work)
    bounded = sum(w["at_peak_ns"] or 0 for w in work if w["cost_is_bound"])
    if bounded > _NEGLIGIBLE * total:
        yield Note(
            "mfu_bound",
            f"MFU may be too high: {bounded / total:.0%} of it is from FLOPs that are only a "
            "bound, such as those of packed sequences.",
        )
    if _backward_is_heavy(work):
        yield Note(
            "mfu_heavy_backward",
            "MFU may include recomputation: backward does more FLOPs than the gradients of the "
            "forward pass need, as when torch.compile recomputes within its backward graph.",
        )
    if (given["hfu"] or 0) > 1:
        text = "HFU is over 100%: a peak is too low, or the FLOPs are overestimated."
        yield Note("mfu_above_peak", text)


def _backward_is_heavy(work: list[dict[str, Any]]) -> bool:
    """Two gradients each cost a forward pass; fused attention also computes its scores again."""
    needed = sum(
        (w["flops"] or 0) * (2.5 if w["category"] == "attention" else 2)
        for w in work
        if w["phase"] == "forward"
    )
    return sum(w["flops"] or 0 for w in work if w["phase"] == "backward") > 1.05 * needed > 0
