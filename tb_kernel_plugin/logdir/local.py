"""List local folders by name alone. A file is examined only when that is asked for."""

import functools
import os
import stat
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tb_kernel_plugin.logdir.listing import Folder, Listed, Unlisted

CACHE_TAG = "CACHEDIR.TAG"
"""Marks a directory as a cache, ours or another program's: https://bford.info/cachedir/."""

_SKIPPED_DIRECTORIES = {".git", ".ipynb_checkpoints", "__MACOSX", "__pycache__", "node_modules"}


@dataclass(frozen=True)
class _Directory:
    path: str
    relative: str
    target: str
    """Its path without links."""


def walk(root: str, starts: Sequence[str] | None) -> Iterator[Folder | Unlisted]:
    """Yield every folder, or at least those in ``starts`` and those directly inside them."""
    top = _Directory(root, "", os.path.realpath(root))
    # Whether a link gives a folder its name depends on all other ways to that folder.
    if starts is None or any(step.is_symlink() for s in starts for step in _steps(root, s)):
        return _walk_from(top, [top], None)
    found = [_below(top, start) for start in sorted(starts) if _is_searched(root, start)]
    return _walk_from(top, found, starts)


def _steps(root: str, relative: str) -> Iterator[Path]:
    """The directories on the way down, as far as there are any."""
    path = Path(root)
    for name in relative.split("/")[:-1]:
        path /= name
        if not os.path.isdir(path):  # noqa: PTH112 - Path's raises on a name that is too long
            return
        yield path


def _is_searched(root: str, relative: str) -> bool:
    steps = list(_steps(root, relative))
    return len(steps) == relative.count("/") and not any(
        step.name in _SKIPPED_DIRECTORIES or os.path.lexists(step / CACHE_TAG) for step in steps
    )


def _below(top: _Directory, relative: str) -> _Directory:
    return _Directory(str(Path(top.path, relative)), relative, str(Path(top.target, relative)))


def _walk_from(
    top: _Directory, first: list[_Directory], entered: Sequence[str] | None
) -> Iterator[Folder | Unlisted]:
    """With ``entered``, only those folders' subfolders are listed."""
    # Links wait until the real directories are done, so that a run keeps its own name, not that
    # of a ``latest`` link, and is counted once. The same check ends loops.
    real, linked = deque(first), deque[_Directory]()
    seen = {str(parent) for parent in Path(top.target).parents}
    while real or linked:
        directory = (real or linked).popleft()
        if directory.target in seen:
            continue
        seen.add(directory.target)
        try:
            names, children = _contents(directory)
        except OSError as error:
            if not directory.relative:
                raise
            if not isinstance(error, FileNotFoundError):
                yield Unlisted(directory.relative, error, is_directory=True)
            continue
        yield Folder(directory.relative, names, functools.partial(_examine, directory))
        for child in children if entered is None or directory.relative in entered else ():
            relative = f"{directory.relative}{child.name}/"
            if not child.is_symlink():
                real.append(_Directory(child.path, relative, _real_path(directory, child)))
                continue
            target = os.path.realpath(child.path)
            # What lies in the logdir has a name of its own, even if this walk does not come by it.
            if entered is None or not Path(target).is_relative_to(top.target):
                linked.append(_Directory(child.path, relative, target))


def _real_path(parent: _Directory, child: os.DirEntry[str]) -> str:
    """Of what is no symbolic link. On Windows it may still be a junction."""
    if os.name == "nt":
        return os.path.realpath(child.path)
    return f"{parent.target.removesuffix('/')}/{child.name}"


def _contents(directory: _Directory) -> tuple[list[str], list[os.DirEntry[str]]]:
    """Return the names of its files, and its subdirectories. The listing tells which is which."""
    names, children = [], []
    with os.scandir(directory.path) as scan:
        for child in scan:
            try:
                is_directory = child.is_dir()
            except OSError:  # Examining it gives the cause.
                is_directory = False
            if not is_directory:
                names.append(child.name)
            elif child.name not in _SKIPPED_DIRECTORIES:
                children.append(child)
    if directory.relative and CACHE_TAG in names:
        return [], []
    return names, sorted(children, key=lambda child: child.name)


def _examine(directory: _Directory, name: str) -> Listed | Unlisted | None:
    path = os.path.join(directory.path, name)  # noqa: PTH118 - Path is slow
    relative = directory.relative + name
    try:
        status = os.stat(path)  # noqa: PTH116
    except FileNotFoundError:
        dangling = OSError("it is a link to something that does not exist")
        return Unlisted(relative, dangling) if Path(path).is_symlink() else None
    except OSError as error:
        return Unlisted(relative, error)
    return listed(path, relative, status) if stat.S_ISREG(status.st_mode) else None


def listed(path: str, relative: str, status: os.stat_result) -> Listed:
    # ctime catches a rewrite that kept the size and restored mtime, as ``cp -p`` does.
    identity = f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
    return Listed(path, relative, status.st_size, identity)
