"""Paths and recorded arguments as the index stores them."""

from typing import Any

import msgspec
import numpy as np

from tb_kernel_plugin.attribution.attribute import Attribution
from tb_kernel_plugin.attribution.folding import Folding
from tb_kernel_plugin.attribution.host import Place
from tb_kernel_plugin.attribution.vocabulary import PATH_SEPARATOR
from tb_kernel_plugin.columnar.arrays import MISSING, Ints, factorize
from tb_kernel_plugin.columnar.columns import ColumnType
from tb_kernel_plugin.columnar.labels import Labels
from tb_kernel_plugin.columnar.stretches import Stretches

_SHOWN_ELSEWHERE = ("Call stack", "Module Hierarchy", "Fwd thread id")


def context_text(context: Place, folding: Folding) -> dict[str, Labels[str]]:
    columns = {"source": context.source}
    for name in ("annotation", "owner", "module"):
        paths = getattr(context, name)
        columns[name] = Labels(paths.codes, [PATH_SEPARATOR.join(path) for path in paths.values])
        columns[f"{name}_folded"] = Labels(paths.codes, [folding.path(p) for p in paths.values])
    return columns


def stretch_columns(stretches: Stretches, attribution: Attribution) -> dict[str, Any]:
    """What began before the capture's first event is cut there."""
    start, end = (np.maximum(t - attribution.start, 0) for t in (stretches.start, stretches.end))
    threads = [f"{thread.pid}/{thread.tid}" for thread in attribution.table.threads]
    return {"thread": Labels(stretches.thread, threads), "start_ns": start, "end_ns": end}


def device_text(devices: Ints) -> Labels[str]:
    codes, examples = factorize(devices)
    return Labels(codes, [str(n) if n >= 0 else "" for n in devices[examples].tolist()])


def copy_argument(arguments: Labels[dict[str, Any]], key: str, kind: ColumnType) -> Labels[Any]:
    """One argument as a column. It is empty where the value is absent or of another type."""
    convert = {"json": as_json, "text": _as_text}.get(kind, _as_number)
    return Labels(arguments.codes, [convert(values.get(key)) for values in arguments.values])


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _as_number(value: Any) -> float:
    return float(value) if isinstance(value, int | float) and abs(value) < 2**53 else MISSING


def as_json(value: Any) -> str:
    if value is None:
        return ""
    try:
        return msgspec.json.encode(value).decode()
    except (UnicodeEncodeError, OverflowError):  # Half a surrogate pair, or an absurd number.
        return msgspec.json.encode(ascii(value)).decode()


def arguments_json(arguments: dict[str, Any]) -> str:
    kept = {key: arguments[key] for key in sorted(arguments) if key not in _SHOWN_ELSEWHERE}
    return as_json(kept or None)
