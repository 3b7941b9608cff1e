"""What a file's name suggests: its worker, its time, its rank, and whether it is a trace."""

import os
import re

_HANDLER_NAME = re.compile(r"(?P<worker>.+?)(?:\.(?P<timestamp>\d+))?\.pt\.trace\.json(?:\.gz)?")
_EXTENSIONS = re.compile(r"(?<=.)(?:\.json|\.sqlite3?|\.db)?(?:\.gz)?$")
_RANK = re.compile(r"(?<![a-z])(?<!local[-_])(?<!lora[-_])rank[-_ ]?(\d{1,7})(?!\d)", re.IGNORECASE)
# A checkpoint is a zip archive too, and by custom some end in ".pth.tar".
_ARCHIVE_NAME = re.compile(
    r"(?<!\.pth)(?<!\.pt)\.(zip|tar|tar\.gz|tgz|7z|rar|bz2|xz|zst)$", re.IGNORECASE
)
_JSON_NAME = re.compile(r"\.json(\.gz)?$", re.IGNORECASE)


def displayable(name: str) -> str:
    """Escape the bytes of a name that are not UTF-8, which no table or page could hold."""
    return os.fsencode(name).decode(errors="backslashreplace")


def worker_and_timestamp(name: str) -> tuple[str, int]:
    if match := _HANDLER_NAME.fullmatch(name):
        return match["worker"], int(match["timestamp"] or 0)
    return _EXTENSIONS.sub("", name, count=1), 0


def rank_hint(relative: str) -> int | None:
    """Return the rank in a file's name, or else in the name of its directory."""
    for part in reversed(relative.split("/")[-2:]):
        if match := _RANK.search(part):
            return int(match[1])
    return None


def ending(name: str) -> str:
    _, dot, last = name.rpartition(".")
    return dot + last.lower() if dot else ""


def is_handler_name(name: str) -> bool:
    return _HANDLER_NAME.fullmatch(name) is not None


def is_json_name(name: str) -> bool:
    return _JSON_NAME.search(name) is not None


def is_archive_name(name: str) -> bool:
    return _ARCHIVE_NAME.search(name) is not None


def suggests_trace(name: str) -> bool:
    return is_json_name(name) and "trace" in name.lower()


def natural_order(text: str) -> list[tuple[int, str]]:
    """A sort key that puts ``iteration_9`` before ``iteration_10``."""
    parts = re.split(r"([0-9]+)", text)
    return [(int(part) if position % 2 else 0, part) for position, part in enumerate(parts)]
