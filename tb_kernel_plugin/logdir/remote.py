"""Remote files, through fsspec. Every failure is raised as an OSError or a TraceError."""

import contextlib
import functools
import io
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from tb_kernel_plugin.errors import TraceError
from tb_kernel_plugin.logdir.listing import Folder, Listed
from tb_kernel_plugin.logdir.remote_stream import RemoteStream, as_os_error

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+(://|::)")
_CACHES = re.compile(r"^((simplecache|filecache|blockcache|cached)(://)?::)+")
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
_VERSION_FIELDS = (
    "etag",
    "generation",
    "crc",
    "lastmodified",
    "last-modified",
    "last_modified",
    "mtime",
    "created",
)
"""What stores call the field that changes with the content, best first."""
_UNVERSIONED = os.urandom(8).hex()
"""Where a store gives no version, only this process trusts the index that it built."""
_WEB = ("http://", "https://")


def is_url(source: str) -> bool:
    return _URL.match(source) is not None


def without_caches(source: str) -> str:
    """fsspec's caches would copy checkpoints too, and give old bytes for a trace that changed."""
    return _CACHES.sub("", source)


def file_name(url: str) -> str:
    # A signed web address holds a secret after its question mark.
    return posixpath.basename(url.partition("?" if url.startswith(_WEB) else "::")[0])


def open_file(url: str) -> BinaryIO:
    filesystem, path = _connect(url)
    # A web server may not serve ranges, so its files are streamed in one request.
    unbuffered = {"block_size": 0} if url.startswith(_WEB) else {"cache_type": "none"}
    with as_os_error():
        file = filesystem.open(path, "rb", **unbuffered)
    return io.BufferedReader(RemoteStream(file, filesystem))


def describe(url: str) -> Listed | None:
    filesystem, path = _connect(url)
    with as_os_error():
        details = filesystem.info(path)
    return None if details["type"] == "directory" else _listed(url, file_name(url), details)


def is_listed_as(url: str, identity: str) -> bool:
    """A store may give a file's version one way in a listing, and another when asked for it."""
    if url.startswith(_WEB):
        return False
    filesystem, path = _connect(url)
    with as_os_error():
        found = filesystem.find(posixpath.dirname(path), maxdepth=1, detail=True)
    return path in found and _listed(url, "", found[path]).identity == identity


def walk(root: str, starts: Sequence[str]) -> Iterator[Folder]:
    """Yield the folders that hold files, at or below those in ``starts``."""
    filesystem, path = _connect(root)
    prefix = posixpath.join(path, "")
    found = {}
    if "" in starts or root.startswith(_WEB):
        with as_os_error():
            found = filesystem.find(path, detail=True)
    else:
        for start in starts:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError), as_os_error():
                found |= filesystem.find(prefix + start.removesuffix("/"), detail=True)
    folders: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, details in found.items():
        # Consoles mark a folder with an empty object whose name ends in a slash.
        if details["type"] == "file" and key.startswith(prefix) and not key.endswith("/"):
            folder, slash, name = key.removeprefix(prefix).removeprefix("/").rpartition("/")
            folders[folder + slash][name] = details
    for folder, files in folders.items():
        yield Folder(folder, list(files), functools.partial(_examine, root, folder, files))


def _examine(root: str, folder: str, files: dict[str, Any], name: str) -> Listed:
    return _listed(_below(root, folder + name), folder + name, files[name])


def _below(root: str, relative: str) -> str:
    """In a chain such as ``zip://run::s3://bucket/logs.zip``, the first link names the file."""
    first, *containers = root.split("::")
    scheme, _, directory = first.partition("://")
    return "::".join([f"{scheme}://{posixpath.join(directory, relative)}", *containers])


def _listed(url: str, relative: str, details: dict[str, Any]) -> Listed:
    fields = {key.lower(): value for key, value in details.items()}
    version = next((fields[key] for key in _VERSION_FIELDS if fields.get(key)), _UNVERSIONED)
    size = details.get("size") or 0
    return Listed(url, relative, size, f"{size}-{version}")


def _connect(url: str) -> tuple[Any, str]:
    import fsspec

    scheme = url.rpartition("::")[2].partition("://")[0]
    try:
        filesystem, path = fsspec.core.url_to_fs(url)
    except ImportError as error:
        extra = _EXTRAS.get(scheme)
        remedy = f"pip install 'tb-kernel-plugin[{extra}]'" if extra else str(error)
        raise TraceError(f"{url}: {scheme}:// needs another package: {remedy}") from error
    except Exception as error:
        raise TraceError(f"{url}: cannot be opened: {error}") from error
    # fsspec shares one instance per store, and that remembers its listings for ever.
    filesystem.invalidate_cache()
    return filesystem, path
