"""The benchmark's synthetic inputs, each made once and kept, and the totals that they must give."""

import functools
import gzip
import hashlib
import json
import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import msgspec
from isal import igzip

from benchmarks.grow import as_rank, grown
from benchmarks.long_steps import join_steps
from benchmarks.memory import MemorySource, thin_source
from benchmarks.unrelated import write_unrelated

RUN = "run"
"""The name of the one run in each input's logdir."""
STEPS_JOINED = 10

_DEVICE_CATEGORIES = ("kernel", "gpu_memcpy", "gpu_memset")
_GZIP_LEVEL = 2
_MEGABYTES = {"small": 108, "large": 1000, "large-gzip": 1000, "huge-gzip": 10_000}
_LAYOUT_MEGABYTES = 300
_INDENTS = {"minified": -1, "re-indented": 4}
_RANKS = 64
_MEMORY_EVENTS = 5_000_000
_UNRELATED_FILES = 100_000

Files = Iterable[tuple[str, Iterable[bytes]]]
"""Names, each with the pieces of its JSON."""


@dataclass(frozen=True)
class Totals:
    count: int
    duration_ns: int


@dataclass(frozen=True)
class Source:
    label: str
    path: Path

    @functools.cached_property
    def text(self) -> bytes:
        stored = self.path.read_bytes()
        return gzip.decompress(stored) if stored.startswith(b"\x1f\x8b") else stored

    @functools.cached_property
    def totals(self) -> Totals:
        """Summed with the standard library alone, so that the check owes nothing to the product."""
        events = json.loads(self.text, parse_float=Decimal)["traceEvents"]
        durations = [event["dur"] for event in events if event.get("cat") in _DEVICE_CATEGORIES]
        return Totals(len(durations), int(sum(durations) * 1000))


@dataclass(frozen=True)
class Input:
    folder: Path
    source: Source
    copies: int

    @property
    def logdir(self) -> Path:
        return self.folder / "logs"

    @property
    def cache(self) -> Path:
        return self.folder / "cache"

    @property
    def files(self) -> list[Path]:
        return sorted((self.logdir / RUN).iterdir())

    @property
    def megabytes(self) -> float:
        """Of JSON, before any compression."""
        return int((self.folder / "json-bytes").read_text()) / 1e6

    @property
    def totals(self) -> Totals:
        one = self.source.totals
        return Totals(one.count * self.copies, one.duration_ns * self.copies)

    def read_through(self) -> None:
        """Bring the files into the system's page cache."""
        for file in self.files:
            with file.open("rb") as stream:
                while stream.read(1 << 24):
                    pass


@dataclass(frozen=True)
class Inputs:
    work: Path
    scale: float = 1

    def get(self, source: Source, name: str) -> Input:
        if name in _MEGABYTES:
            return self._of_size(source, _MEGABYTES[name], compressed=name.endswith("-gzip"))
        if name in _INDENTS:
            return self._of_size(self._reformatted(source, name), _LAYOUT_MEGABYTES)
        makers: dict[str, Callable[[], Input]] = {
            "as-written": lambda: self._of_size(source, _LAYOUT_MEGABYTES),
            "one-copy": lambda: self.repeated(source, 1),
            "long-steps": lambda: self._long_steps(source),
            "ranks": lambda: self._ranks(source),
            "memory": self._memory_events,
        }
        return makers[name]()

    def repeated(self, source: Source, copies: int, compressed: bool = False) -> Input:
        name = "worker0.pt.trace.json" + (".gz" if compressed else "")
        kind = "gzip" if compressed else "plain"
        return self._kept(source, copies, kind, lambda: [(name, grown(source.text, copies))])

    @functools.cached_property
    def memory_source(self) -> MemorySource:
        return thin_source(self.work)

    def crowded_logdir(self) -> Path:
        """A logdir with many files and no trace."""
        count = self._scaled(_UNRELATED_FILES)
        logdir = self.work / f"unrelated-{count}"
        if not logdir.exists():
            print(f"writing {logdir}", file=sys.stderr)
            unfinished = logdir.with_suffix(".unfinished")
            write_unrelated(unfinished, count)
            unfinished.rename(logdir)
        return logdir

    def _scaled(self, count: float) -> int:
        return max(1, round(count * self.scale))

    def _of_size(self, source: Source, megabytes: int, compressed: bool = False) -> Input:
        return self.repeated(source, self._scaled(megabytes * 1e6 / len(source.text)), compressed)

    def _reformatted(self, source: Source, layout: str) -> Source:
        """Its numbers keep their digits."""
        path = self.work / f"{source.label}-{layout}.json"
        path.write_bytes(msgspec.json.format(source.text, indent=_INDENTS[layout]))
        return Source(path.stem, path)

    def _ranks(self, source: Source) -> Input:
        count = self._scaled(_RANKS)
        files = ((f"rank{rank}.json", [as_rank(source.text, rank)]) for rank in range(count))
        return self._kept(source, count, "ranks", lambda: files)

    def _long_steps(self, source: Source) -> Input:
        def files() -> Files:
            text = b"".join(grown(source.text, STEPS_JOINED))
            return [("worker0.pt.trace.json", [join_steps(text, STEPS_JOINED)])]

        return self._kept(source, STEPS_JOINED, "long-steps", files)

    def _memory_events(self) -> Input:
        thin = self.memory_source
        copies = self._scaled(math.ceil(_MEMORY_EVENTS / thin.events))
        return self.repeated(Source("memory", thin.path), copies)

    def _kept(self, source: Source, copies: int, kind: str, files: Callable[[], Files]) -> Input:
        # The digest keeps a label that is given to another trace from finding the old inputs.
        digest = hashlib.sha256(source.text).hexdigest()[:8]
        made = Input(self.work / f"{source.label}-{digest}-x{copies}-{kind}", source, copies)
        size = made.folder / "json-bytes"  # Written last, so it also marks the input as whole.
        if not size.exists():
            print(f"growing {made.folder}", file=sys.stderr)
            (made.logdir / RUN).mkdir(parents=True, exist_ok=True)
            written = sum(_write(made.logdir / RUN / name, pieces) for name, pieces in files())
            size.write_text(str(written))
        return made


def _write(path: Path, pieces: Iterable[bytes]) -> int:
    compressed = path.suffix == ".gz"
    with igzip.IGzipFile(path, "wb", _GZIP_LEVEL) if compressed else path.open("wb") as file:
        return sum(map(file.write, pieces))
