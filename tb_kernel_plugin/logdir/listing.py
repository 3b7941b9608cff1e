"""What a listing says about a file, before its content is looked at."""

from collections.abc import Callable
from dataclasses import dataclass

from tb_kernel_plugin.logdir.naming import displayable


@dataclass(frozen=True)
class Listed:
    url: str
    relative: str
    """From the root of the listing, with forward slashes."""
    size: int
    identity: str
    """Changes whenever the content may have."""


@dataclass(frozen=True)
class Unlisted:
    """A name that exists but could not be examined."""

    relative: str
    error: OSError
    is_directory: bool = False


@dataclass(frozen=True)
class Folder:
    relative: str
    """With a slash at its end; empty for the root of the listing."""
    names: list[str]
    """Of all that it holds but folders, in no order."""
    examine: Callable[[str], Listed | Unlisted | None]
    """Takes one of the names. None is for what is gone, or is no regular file."""

    @property
    def run(self) -> str:
        return run_name(self.relative)


def run_name(folder: str) -> str:
    return displayable(folder.removesuffix("/")) or "."


def folder_of(run: str) -> str | None:
    """The reverse of ``run_name``, or None if only a listing can tell which folder is meant."""
    if run == ".":
        return ""
    is_plain = run.isprintable() and "\\" not in run and ":" not in run[:2]
    return f"{run}/" if is_plain and not {"", ".", ".."} & set(run.split("/")) else None


def reason(error: OSError) -> str:
    """Return the cause of an error, without its number or the file's name."""
    return error.strerror or str(error) or type(error).__name__
