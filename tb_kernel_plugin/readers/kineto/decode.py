"""Text to typed events: many at once where it is valid, and one by one where it is not."""

import re
from collections import Counter
from contextlib import suppress

import msgspec

from tb_kernel_plugin.readers.kineto.boundaries import split_events
from tb_kernel_plugin.readers.kineto.events import AnyEvent, Event
from tb_kernel_plugin.readers.kineto.repair import (
    Unrepairable,
    repair_encoding,
    repair_keys,
    repair_name,
    repair_numbers,
    repair_paths,
    repair_value,
)

PIECE_BYTES = (256 << 10, 8 << 10)
"""A piece that fails is tried again in smaller ones."""

INVALID = (msgspec.DecodeError, UnicodeDecodeError)

_decode_without_memory = msgspec.json.Decoder(list[Event]).decode
_decode_with_memory = msgspec.json.Decoder(list[AnyEvent]).decode
_decode_one = msgspec.json.Decoder(AnyEvent).decode
decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_ARRAY_END = re.compile(rb'\](?:\s*(?:,\s*(?:"|\}|\Z)|\}|")|[\s\0\x1a]*\Z)')
_EVENT_AND_ARRAY_END = re.compile(rb"\}[\s,]*(?=%s)" % _ARRAY_END.pattern)
_MOST_OBJECTS = 100
"""To look at between one sure start of an event and the next, where there should be one."""


class EventDecoder:
    """Decodes one chunk, and counts what it repairs and skips."""

    def __init__(self, counts: Counter[str]) -> None:
        self._counts = counts
        self.tail: bytes | None = None
        """What follows the array of events, if it ends in this chunk."""

    def events(self, text: bytes, last: bool) -> list[Event]:
        """``text`` goes from the start of one event to that of another, or to the file's end."""
        events: list[Event] = []
        for start, end in split_events(text, PIECE_BYTES[0]):
            events += self._piece(memoryview(text)[start:end], last and end == len(text))
        return events

    def _piece(self, piece: memoryview, last: bool) -> list[Event]:
        if not last and (events := valid_events(piece)) is not None:
            return events
        text, events = bytes(piece), []
        for start, end in split_events(text, PIECE_BYTES[1]):
            final = last and end == len(text)
            valid = None if final else valid_events(piece[start:end])
            events += self._one_by_one(text[start:end], final) if valid is None else valid
        return events

    def _one_by_one(self, text: bytes, last: bool) -> list[Event]:
        events: list[Event] = []
        for start, end in split_events(text, 1):
            span = text[start:end]
            final = last and end == len(text)
            events += self._damaged(span, final) if final else self._span(span)
        return events

    def _span(self, text: bytes) -> list[Event]:
        """As a rule one event and its comma. The commonest faults are tried first."""
        if (events := valid_events(text)) is not None:
            return events
        end = text.rfind(b"}") + 1
        gap = text[end:]
        if gap.strip() != b"," and (events := valid_events(text[:end] + b",")) is not None:
            self._check_gap(gap, b",")
            return events
        for repair in (repair_name, repair_paths, repair_numbers, repair_encoding):
            before, text = text, repair(text)
            if text != before and (events := valid_events(text)) is not None:
                self._counts["repaired_events"] += 1
                return events
        return self._damaged(text, last=False)

    def _damaged(self, text: bytes, last: bool) -> list[Event]:
        events: list[Event] = []
        while True:
            start = text.find(b"{")
            gap = text if start < 0 else text[:start]
            if last and (end := _array_end(gap)) is not None:
                self._check_gap(gap[:end], b"")
                self.tail = text[end + 1 :]
                return events
            if start < 0 and last and not gap.strip(b", \t\r\n\0"):
                return events
            self._check_gap(gap, b"," if events else b"")
            if start < 0:
                return events
            try:
                if len(events) == _MOST_OBJECTS:
                    raise Unrepairable
                event, text = self._event(text[start:], last)
            except Unrepairable:
                self._give_up(text[start:], last)
                return events
            events.append(event)

    def _event(self, text: bytes, last: bool) -> tuple[Event, bytes]:
        """The event that ``text`` starts with, and the text after it."""
        with suppress(*INVALID):
            end = _valid_end(text)
            return _decode_one(_checked(text[:end])), text[end:]
        text = repair_keys(repair_name(text))
        # Where another event follows, this one has ended, even if its braces are lost.
        valid, end = repair_value(text if last else text + b"}}")
        self._counts["repaired_events"] += 1
        return _coerce(valid), text[end:] if end <= len(text) else b","

    def _check_gap(self, gap: bytes, expected: bytes) -> None:
        if b'"' in gap:
            self._counts["skipped_events"] += 1
        elif gap.strip() != expected:
            self._counts["repaired_separators"] += 1

    def _give_up(self, text: bytes, last: bool) -> None:
        end = _EVENT_AND_ARRAY_END.search(text) if last else None
        if end:
            self.tail = text[end.end() + 1 :]
        if end or not last:  # Otherwise the file is cut off here, which is reported as such.
            self._counts["skipped_events"] += 1


def _array_end(gap: bytes) -> int | None:
    if gap.lstrip().startswith(b"]"):
        return gap.index(b"]")
    end = _ARRAY_END.search(gap)
    return end.start() if end else None


def valid_events(text: bytes | memoryview) -> list[Event] | None:
    """Decode events that each end with a comma."""
    try:
        events = _decode_many(_checked(b"".join((b"[", text, b"{}]"))))
    except INVALID:
        return None
    events.pop()
    return events


def _decode_many(text: bytes) -> list[Event]:
    try:
        return _decode_without_memory(text)
    except msgspec.ValidationError:
        return list(_decode_with_memory(text))


def _checked(text: bytes) -> bytes:
    """The decoder would overlook invalid UTF-8 in a key, or in a value that it skips."""
    if not text.isascii():
        text.decode()
    return text


def _valid_end(text: bytes) -> int:
    """Where the object that ``text`` starts with ends, if it is valid."""
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except msgspec.DecodeError as error:
        trailing = re.search(r"trailing characters \(byte (\d+)\)", str(error))
        if trailing is None:
            raise
        text = text[: int(trailing[1]) - 1]
    return len(text.rstrip())


def _coerce(valid: bytes) -> Event:
    """Decode valid JSON, leaving out the fields whose type is wrong."""
    with suppress(*INVALID):
        return _decode_one(valid)
    members = decode_members(valid)
    if bytes(members.get("args", b"")).startswith(b"{"):
        arguments = decode_members(members["args"]).items()
        kept = {key: value for key, value in arguments if _fits({"args": {key: value}})}
        members["args"] = msgspec.Raw(msgspec.json.encode(kept))
    return _decode_one(
        msgspec.json.encode({key: value for key, value in members.items() if _fits({key: value})})
    )


def _fits(members: dict[str, object]) -> bool:
    try:
        _decode_one(msgspec.json.encode(members))
    except INVALID:
        return False
    return True
