"""Cut a trace's text into the metadata before its events, and chunks of whole events."""

import codecs
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, repeat

from tb_kernel_plugin.logdir.formats import EVENT_PHASE, EVENTS_KEY
from tb_kernel_plugin.readers import limits
from tb_kernel_plugin.readers.kineto.boundaries import next_event
from tb_kernel_plugin.readers.kineto.chunk import Chunk, Extent
from tb_kernel_plugin.readers.limits import Refused
from tb_kernel_plugin.readers.raw_file import RawFile

CHUNK_BYTES = 8 << 20
_SHORT_CHUNKS = 16
"""Later chunks are twice as long. They repeat more, but could not be shared out evenly if few."""
_WINDOW_BYTES = 1 << 14
_NOT_BLANK = re.compile(rb"[^\s%s]" % codecs.BOM_UTF8)
_KEY_OVERLAP = 256


@dataclass(frozen=True)
class Document:
    head: bytes | None
    """The text before ``"traceEvents"``; None where the file is a bare array."""
    chunks: Iterator[Chunk]


def open_document(raw: RawFile, blocks: Iterator[bytes]) -> Document | None:
    """None if the text holds no array of events."""
    text = bytearray()
    opening = 0
    for block in blocks:
        searched = max(0, len(text) - _KEY_OVERLAP)
        text += block
        first = _NOT_BLANK.search(text, opening)
        opening = first.start() if first else len(text)
        if key := EVENTS_KEY.search(text, searched):
            head = bytes(text[opening : key.start()])
            return Document(head, _chunks(raw, text, key.end(), blocks))
        if text.startswith(b"[", opening) and EVENT_PHASE.search(text, searched):
            return Document(None, _chunks(raw, text, opening + 1, blocks))
        if len(text) > limits.MAX_EVENT_BYTES:
            raise Refused(
                "not a trace: no events start within the limit of"
                f" {limits.MAX_EVENT_BYTES >> 20} MB"
            )
    if opening == len(text) and not (raw.cut or raw.corrupt):
        raise Refused("the file is empty")
    return None


def _chunks(raw: RawFile, text: bytearray, start: int, blocks: Iterator[bytes]) -> Iterator[Chunk]:
    if path := raw.local_path():
        return _extents(raw, path, start)
    del text[:start]
    return _streamed(text, blocks)


def _chunk_lengths() -> Iterator[int]:
    return chain(repeat(CHUNK_BYTES, _SHORT_CHUNKS), repeat(2 * CHUNK_BYTES))


def _streamed(text: bytearray, blocks: Iterator[bytes]) -> Iterator[Chunk]:
    lengths = _chunk_lengths()
    least, window = next(lengths), _WINDOW_BYTES
    for block in blocks:
        text += block
        while len(text) >= least + window:
            end = next_event(text, least)
            if end is None:
                window = _widen(len(text) - least)
                continue
            yield Chunk(bytes(memoryview(text)[:end]), last=False)
            del text[:end]
            least, window = next(lengths), _WINDOW_BYTES
    yield Chunk(bytes(text), last=True)


def _extents(raw: RawFile, path: str, start: int) -> Iterator[Chunk]:
    stream = raw.stream
    size = stream.seek(0, os.SEEK_END)
    lengths = _chunk_lengths()
    least, window = next(lengths), _WINDOW_BYTES
    while start + least + window < size:
        stream.seek(start + least - _KEY_OVERLAP)
        end = next_event(stream.read(_KEY_OVERLAP + window), _KEY_OVERLAP)
        if end is None:
            window = _widen(window)
            continue
        length = least - _KEY_OVERLAP + end
        yield Chunk(Extent(path, start, length), last=False)
        start, least, window = start + length, next(lengths), _WINDOW_BYTES
        raw.progress(start)
    yield Chunk(Extent(path, start, size - start), last=True)
    raw.progress(size)


def _widen(window: int) -> int:
    """How far to look next for the start of an event, after none was within ``window``."""
    if window >= limits.MAX_EVENT_BYTES:
        raise Refused(
            "one event, or the text after the last, is larger than the limit of"
            f" {limits.MAX_EVENT_BYTES >> 20} MB"
        )
    return min(2 * window, limits.MAX_EVENT_BYTES)
