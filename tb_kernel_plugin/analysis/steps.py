"""Each step's wall time on each rank, and what filled it."""

from collections.abc import Sequence

from tb_kernel_plugin.attribution.vocabulary import ATTRIBUTED_PHASES
from tb_kernel_plugin.columnar.columns import MEMORY, Column, time
from tb_kernel_plugin.engine import Query, Selection, SqlTable, Store, Table, database
from tb_kernel_plugin.engine.columns import FILE_COLUMNS
from tb_kernel_plugin.engine.held.allocators import step_peaks
from tb_kernel_plugin.engine.kept import Kept
from tb_kernel_plugin.engine.mfu import MFU_COLUMNS, about_mfu, mfu_sql, with_matrix_work
from tb_kernel_plugin.engine.notes import about_steps, not_narrowed
from tb_kernel_plugin.engine.sql import literal
from tb_kernel_plugin.index.schema import STEPS

_OF_BATCH = ("stage", "batch_size", "tokens")
LABELS = ("name", *_OF_BATCH)
PEAK_BYTES = Column(
    "peak_bytes",
    "int",
    "the most memory allocated in it on one GPU; without a GPU's events, on the host",
    "bytes",
    MEMORY,
)
_COLUMNS = (
    *FILE_COLUMNS,
    *(STEPS[name] for name in STEPS.columns if name not in ("id", *LABELS)),
    *(time(f"{phase}_ns", f"the {phase} part of `device_ns`") for phase in ATTRIBUTED_PHASES),
    Column("outlier", "text", "`slow step`, `slow rank` or empty"),
    STEPS["id"],
    time(
        "unprofiled_ns",
        "a step without the profiler, the same for all steps of a file; empty unless "
        "`tbk.record.profile` timed it or `step_time` gives it",
    ),
    *(STEPS[name] for name in LABELS),
    *MFU_COLUMNS,
    PEAK_BYTES,
)
_PARTS = ("busy_ns", "idle_ns", "compute_ns", "exposed_communication_ns", "copy_ns")


def _stands_out(column: str, window: str) -> str:
    """10% over the median of three or more, and 3.5 robust standard deviations over it."""
    margin = f"greatest(0.1 * median({column}) OVER {window}, 5.19 * mad({column}) OVER {window})"
    return f"count(*) OVER {window} > 2 AND {column} > median({column}) OVER {window} + {margin}"


def _marked_steps(store: Store, selection: Selection) -> str:
    """The selected steps, with ``unprofiled_ns``, and ``outlier`` among all of the files' steps."""
    chosen, _ = selection.split(["step"])
    by_file = ", ".join(literal(store.unprofiled_ns(entry)) for entry in store.selected(selection))
    return f"""(
        SELECT s.*, ([{by_file}]::BIGINT[])[s.file_index + 1] AS unprofiled_ns FROM (
            SELECT *, CASE WHEN {_stands_out("wall_ns", "in_worker")} THEN 'slow step'
                WHEN {_stands_out("compute_ns", "in_step")} THEN 'slow rank' ELSE '' END AS outlier
            FROM {store.rows(STEPS, selection.files_only())}
            WINDOW in_worker AS (PARTITION BY run, coalesce(rank::VARCHAR, worker), stage),
                in_step AS (PARTITION BY run, cycle, step)) AS s
        SEMI JOIN {store.rows(STEPS, chosen)} AS chosen
            ON s.file_index = chosen.file_index AND s.step IS NOT DISTINCT FROM chosen.step)"""


def brief_times(store: Store, selection: Selection, others: Sequence[str]) -> list[str]:
    """The recorded step, the unprofiled one if any file has it, and ``others``."""
    is_known = any(map(store.unprofiled_ns, store.selected(selection)))
    return ["wall_ns", "unprofiled_ns", *others] if is_known else ["wall_ns", *others]


def _has_stages(store: Store, selection: Selection) -> bool:
    steps = store.rows(STEPS, selection.files_only())
    return bool(database.fetch(f"SELECT 1 FROM {steps} WHERE batch_size IS NOT NULL LIMIT 1"))


def brief_mfu(store: Store, selection: Selection) -> list[str]:
    entries = store.selected(selection)
    if not any(entry.summary.has_shapes for entry in entries):
        return []
    is_known = any(map(store.unprofiled_ns, entries))
    return ["mfu", "hfu", "unprofiled_mfu"] if is_known else ["mfu", "hfu"]


def _with_peaks(steps: str, store: Store, selection: Selection) -> str:
    """Adds ``peak_bytes`` to a relation of steps."""
    if not brief_peak(store, selection):
        return f"(SELECT *, NULL::BIGINT AS peak_bytes FROM {steps})"
    return f"""(
        SELECT s.*, peak_bytes FROM {steps} AS s LEFT JOIN {step_peaks(store, selection)} AS p
            ON s.file_index = p.file_index AND s.step IS NOT DISTINCT FROM p.step)"""


def measured_steps(store: Store, selection: Selection) -> Kept:
    """The selected steps with all that no filter on kernels changes, for ``mfu_sql`` to read."""
    steps = _with_peaks(_marked_steps(store, selection), store, selection)
    return with_matrix_work(steps, store, selection)


def brief_peak(store: Store, selection: Selection) -> list[str]:
    return ["peak_bytes"] if any(e.summary.has_memory for e in store.selected(selection)) else []


def steps(store: Store, selection: Selection) -> Table:
    """Filters on kernels narrow ``device_ns``, ``count`` and the phases; wall time stays whole."""
    sums = {"device_ns": "sum(duration_ns)"}
    sums |= {
        f"{phase}_ns": f"sum(duration_ns) FILTER (phase = '{phase}')" for phase in ATTRIBUTED_PHASES
    }
    known = "CASE WHEN s.device_ns IS NOT NULL THEN coalesce(k.{0}, 0)::BIGINT END AS {0}"
    kernel_sums = Kept(f"""
        SELECT file_index, step, count(*) AS count,
            {", ".join(f"{sql} AS {name}" for name, sql in sums.items())}
        FROM {store.kernels(selection, in_steps=True)} GROUP BY ALL""")
    inputs = {"measured": measured_steps(store, selection)}
    with_mfu = f"SELECT *, {mfu_sql(grouped=False)} FROM measured"
    source = f"""
        SELECT s.* EXCLUDE (device_ns, count), coalesce(k.count, 0) AS count,
            {", ".join(map(known.format, sums))}
        FROM ({with_mfu}) AS s LEFT JOIN kernel_sums AS k
            ON s.file_index = k.file_index AND s.step IS NOT DISTINCT FROM k.step"""
    run = ["run"] if len(store.runs(selection)) > 1 else []
    _, of_kernels = selection.split(["step"])
    peak = brief_peak(store, selection)
    whole = ("wall_ns", *_PARTS, "host_ns", "mfu", "hfu", *peak)
    return SqlTable(
        columns=_COLUMNS,
        brief=(
            *run,
            "rank",
            "step",
            *(_OF_BATCH if _has_stages(store, selection) else ()),
            *brief_times(store, selection, _PARTS),
            "device_ns",
            "outlier",
            *brief_mfu(store, selection),
            *peak,
        ),
        source=source,
        inputs={**inputs, "kernel_sums": kernel_sums},
        order="file_index, start_ns, step",
        notes=[
            *not_narrowed(of_kernels.row_filters(), whole),
            *about_steps(store, selection),
            *about_mfu(store, selection, with_mfu, inputs),
        ],
    )


QUERY = Query("per step and rank: wall, busy and idle time, and exposed communication", steps)
