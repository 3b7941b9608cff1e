"""Find, publish and evict index entries.

An entry is a directory named ``<file and options>-<identity>``. It is built inside a lease and
appears and disappears by a rename, so no process ever sees half of one.
"""

import contextlib
import hashlib
import os
import re
import shutil
from pathlib import Path

from tb_kernel_plugin.index.cache import lease, manifest
from tb_kernel_plugin.index.entry import IndexEntry
from tb_kernel_plugin.index.schema import Summary
from tb_kernel_plugin.logdir.discovery import TraceFile
from tb_kernel_plugin.logdir.local import CACHE_TAG
from tb_kernel_plugin.logdir.storage import canonical

_ENTRY_NAME = re.compile(r"[0-9a-f]{24}-[0-9a-f]{24}")
_TAG_TEXT = "Signature: 8a477f597d28d172789f06886806bc55\n# Trace indexes. Safe to delete.\n"


def entry_name(url: str, fingerprint: str, identity: str) -> str:
    return f"{_digest(canonical(url) + fingerprint)}-{_digest(identity)}"


class EntryStore:
    def __init__(self, directory: Path, size_limit: int) -> None:
        # One level down, because the directory that the user names may hold other things.
        self._root = directory / "tb-kernel-index"
        self._leases = self._root / "leases"
        self._size_limit = size_limit
        self._lease: lease.Lease | None = None

    def find(self, trace: TraceFile, name: str) -> IndexEntry | None:
        directory = self._root / name
        if not os.path.isdir(directory):  # noqa: PTH112 - Path's raises PermissionError
            return None
        try:
            own = self._own_lease()
            pin = own.pin(name)
        except OSError:  # A read-only cache still answers.
            return _read_entry(trace, directory)
        if entry := _read_entry(trace, directory):
            own.unpin_with(entry, pin)
            with contextlib.suppress(OSError):
                os.utime(directory)  # The time of last use, for eviction.
        else:
            own.unpin(pin)
        return entry

    def stage(self) -> Path:
        """Make a directory to build entries in. Raises OSError."""
        staging = self._own_lease().new_path()
        if not (self._root / CACHE_TAG).exists():
            (self._root / CACHE_TAG).write_text(_TAG_TEXT)
        lease.remove_abandoned(self._leases)
        staging.mkdir()
        return staging

    def publish(self, trace: TraceFile, name: str, built: Path, summary: Summary) -> IndexEntry:
        """Move staged tables into place, unless another process was first. Raises OSError."""
        manifest.write_manifest(built, summary)
        own, directory = self._own_lease(), self._root / name
        entry = IndexEntry(trace, directory, summary)
        own.unpin_with(entry, own.pin(name))
        if not _place(built, directory):
            self.remove(directory)
            if not _place(built, directory):
                raise OSError(f"the damaged entry {name} cannot be replaced")
        return entry

    def remove(self, directory: Path) -> None:
        if directory.parent != self._root:
            return
        with contextlib.suppress(OSError):
            doomed = self._own_lease().new_path()
            directory.rename(doomed)
            shutil.rmtree(doomed, ignore_errors=True)

    def trim(self) -> None:
        """Drop older indexes of the same files, then the least recently used above the limit."""
        usage = self._usage()
        newest_first = sorted(usage, key=usage.__getitem__, reverse=True)
        in_use = lease.pinned_entries(self._leases)
        total = sum(size for name, (_, size) in usage.items() if name in in_use)
        files = set()
        for name in newest_first:
            file = name.partition("-")[0]
            superseded = file in files
            files.add(file)
            if name in in_use:
                continue
            total += 0 if superseded else usage[name][1]
            if superseded or total > self._size_limit:
                self._evict(name)

    def _own_lease(self) -> lease.Lease:
        self._lease = lease.own_lease(self._leases)
        return self._lease

    def _evict(self, name: str) -> None:
        if name not in lease.pinned_entries(self._leases):  # It may have been taken up since.
            self.remove(self._root / name)

    def _usage(self) -> dict[str, tuple[int, int]]:
        """Return each entry's time of last use and its size."""
        usage = {}
        for directory in self._root.glob("*-*"):
            if _ENTRY_NAME.fullmatch(directory.name):
                with contextlib.suppress(OSError):
                    size = sum(file.stat().st_size for file in directory.rglob("*"))
                    usage[directory.name] = directory.stat().st_mtime_ns, size
        return usage


def _read_entry(trace: TraceFile, directory: Path) -> IndexEntry | None:
    summary = manifest.read_summary(directory)
    return None if summary is None else IndexEntry(trace, directory, summary)


def _place(built: Path, directory: Path) -> bool:
    """Return whether ``directory`` is now an intact entry: this one, or another process's."""
    try:
        built.rename(directory)
    except OSError:
        if not directory.exists():
            raise
        return manifest.read_summary(directory) is not None
    return True


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:24]
