"""Which files of a crowded logdir to open: a data set must not cost a read for each file.

Files of one folder that are named alike are taken to be alike, so a few can stand for the rest.
Only names are used, since even asking for each file's size takes longer than a query.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from tb_kernel_plugin.logdir import naming
from tb_kernel_plugin.logdir.formats import NSIGHT_REPORT_SUFFIXES
from tb_kernel_plugin.logdir.listing import Folder

OPEN_ALL_VARIABLE = "TB_KERNEL_OPEN_ALL"

MIN_SERIES = 10
OPENED_IN_FULL = 1000
"""So many files of the shortest series are opened anyway, so most logdirs are read in full."""
MAX_SAMPLES = 16

_SERIAL = re.compile("(?<![a-zA-Z])[0-9a-f][0-9a-f-]{15,}|[0-9]+")
"""A hash, a UUID or a number."""
_ALWAYS_OPENED = (".sqlite", ".sqlite#", *NSIGHT_REPORT_SUFFIXES)
_USUAL_FOR_TRACES = ("", ".json", ".gz", ".db")


@dataclass(frozen=True)
class Series:
    folder: Folder
    names: list[str]
    usual_for_traces: bool
    """Whether traces often have names with this ending."""


@dataclass(frozen=True)
class Plan:
    opened: list[tuple[Folder, list[str]]]
    sampled: list[tuple[Series, list[str]]]
    """Each with the names that stand for it."""


def is_turned_off() -> bool:
    return os.environ.get(OPEN_ALL_VARIABLE, "") not in ("", "0")


def plan(folders: Iterable[Folder]) -> Plan:
    opened, series = [], []
    for folder in folders:
        singles, own = _sort_out(folder)
        opened.append((folder, singles))
        series += own
    short, long = split_off_shortest(series)
    opened += [(one.folder, one.names) for one in short]
    count = max(1, min(MAX_SAMPLES, OPENED_IN_FULL // max(1, len(long))))
    return Plan(opened, [(one, _spread(one.names, count)) for one in long])


def split_off_shortest(series: list[Series]) -> tuple[list[Series], list[Series]]:
    """Those that fit ``OPENED_IN_FULL`` together, and the others."""
    allowance, short, long = OPENED_IN_FULL, [], []
    for one in sorted(
        series, key=lambda s: (not s.usual_for_traces, len(s.names), s.folder.relative)
    ):
        if len(one.names) <= allowance:
            allowance -= len(one.names)
            short.append(one)
        else:
            long.append(one)
    return short, long


def _sort_out(folder: Folder) -> tuple[list[str], list[Series]]:
    """Return the names that are in no series, and the series."""
    if len(folder.names) < MIN_SERIES:
        return folder.names, []
    singles, series = [], []
    by_ending: dict[str, list[str]] = defaultdict(list)
    for pattern, names in _by_pattern(folder.names).items():
        ending = naming.ending(pattern)
        if "trace" in pattern.lower() or ending in _ALWAYS_OPENED:
            singles += names
        elif len(names) >= MIN_SERIES:
            series.append(Series(folder, names, ending in _USUAL_FOR_TRACES))
        else:
            by_ending[ending] += names
    # Names made of words share only their ending. That says little where a trace could have it.
    for ending, names in by_ending.items():
        usual = ending in _USUAL_FOR_TRACES
        if len(names) > OPENED_IN_FULL or (len(names) >= MIN_SERIES and not usual):
            series.append(Series(folder, names, usual))
        else:
            singles += names
    return singles, series


def _by_pattern(names: list[str]) -> dict[str, list[str]]:
    # One pass over all the names is faster than one for each. No name holds a slash.
    patterns = _SERIAL.sub("#", "/".join(names)).split("/")
    alike = defaultdict(list)
    for pattern, name in zip(patterns, names, strict=True):
        alike[pattern].append(name)
    return alike


def _spread(names: list[str], count: int) -> list[str]:
    """Evenly, from the first name to the last."""
    ordered = sorted(names)
    return sorted({ordered[n * (len(names) - 1) // max(1, count - 1)] for n in range(count)})
