"""List, identify and open files, local or remote. Nothing here writes."""

import os
import posixpath
import stat
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

from tb_kernel_plugin.errors import TraceError
from tb_kernel_plugin.logdir import local, remote
from tb_kernel_plugin.logdir.listing import Folder, Listed, Unlisted, folder_of, run_name


def resolve(source: str) -> str:
    """Return the absolute path or the URL that a user's ``source`` means."""
    if not source or "\0" in source:
        raise TraceError(f"{source!r} is not a path: name a trace file, a directory or a URL")
    if remote.is_url(source) and os.path.lexists(source):  # A folder may be named ``aten::mm``.
        source = f"./{source}"
    source = remote.without_caches(source)
    if source.startswith("file://"):
        from urllib.parse import unquote

        literal = source.removeprefix("file://").removeprefix("localhost")
        source = literal if os.path.lexists(literal) else unquote(literal)
    elif remote.is_url(source):
        return source
    path = Path(os.path.expanduser(source)).absolute()  # noqa: PTH111 - Path's raises on ~nobody
    # ``link/..`` is the parent of the link's target, which only the file system knows.
    return os.path.realpath(path) if ".." in path.parts else str(path)


def canonical(url: str) -> str:
    """Return one name for a file, by whichever links it was reached."""
    return url if remote.is_url(url) else os.path.realpath(url)


def open_trace(url: str) -> BinaryIO:
    """Open a file for reading its bytes as stored. Raises OSError."""
    return remote.open_file(url) if remote.is_url(url) else Path(url).open("rb")


def describe(url: str) -> Listed | None:
    """Return a file's present size and identity, or None for a directory. Raises OSError."""
    if remote.is_url(url):
        return remote.describe(url)
    status = Path(url).stat()
    if stat.S_ISDIR(status.st_mode):
        return None
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is a pipe or a device; save the trace to a file first")
    return local.listed(url, Path(url).name, status)


def is_unchanged(url: str, identity: str) -> bool:
    try:
        file = describe(url)
        if file and file.identity == identity:
            return True
        return remote.is_url(url) and remote.is_listed_as(url, identity)
    except (OSError, TraceError):
        return False


def walk(root: str, runs: Collection[str] | None = None) -> Iterator[Folder | Unlisted]:
    """Yield the folders under ``root``. Raises OSError if ``root`` cannot be listed.

    With ``runs``, only theirs and those directly inside them, whose problems count as theirs.
    """
    named = [folder_of(run) for run in runs or ()]
    starts = None if runs is None or None in named else [f for f in named if f is not None]
    found: Iterator[Folder | Unlisted]
    if remote.is_url(root):
        found = remote.walk(root, [""] if starts is None else starts)
    else:
        found = local.walk(root, starts)
    return found if runs is None else (item for item in found if _is_near(item, runs))


def _is_near(item: Folder | Unlisted, runs: Collection[str]) -> bool:
    if isinstance(item, Unlisted):
        return True
    return item.run in runs or run_name(posixpath.dirname(item.relative[:-1])) in runs
