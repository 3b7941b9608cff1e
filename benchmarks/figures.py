"""Every run of every measurement, kept in a file."""

from pathlib import Path

import msgspec

from benchmarks.measure import Measurement, combine

ABSENT = Measurement(None, runs=0, note="not measured")
FAILURE = "failure"
"""The name under which a section leaves the error that ended it."""

_Runs = dict[str, dict[str, dict[str, list[Measurement]]]]
"""By section, source and name."""


class Figures:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._runs = msgspec.json.decode(path.read_bytes(), type=_Runs) if path.exists() else {}
        self._renewed: set[tuple[str, str]] = set()

    def add(self, section: str, source: str, name: str, run: Measurement) -> None:
        """Save a run. A section's first for a source replaces what the file had of that pair."""
        sources = self._runs.setdefault(section, {})
        if (section, source) not in self._renewed:
            self._renewed.add((section, source))
            sources[source] = {}
        sources[source].setdefault(name, []).append(run)
        unfinished = self._path.with_suffix(".unfinished")
        unfinished.write_bytes(msgspec.json.encode(self._runs))
        unfinished.replace(self._path)

    def of(self, section: str, source: str) -> dict[str, Measurement]:
        named = self._runs.get(section, {}).get(source, {})
        return {name: combine(runs) for name, runs in named.items()}

    def get(self, section: str, source: str, name: str) -> Measurement:
        return self.of(section, source).get(name, ABSENT)

    def failures(self, source: str) -> dict[str, str]:
        """By section."""
        found = {section: self.get(section, source, FAILURE) for section in self._runs}
        return {section: failure.note for section, failure in found.items() if failure.runs}
