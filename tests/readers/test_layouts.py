"""However a valid trace is laid out, stored or cut into chunks, it gives the same table."""

import codecs
import gzip
import json
import pickle
import random
import subprocess
import sys

import fsspec
import pytest

from tb_kernel_plugin.readers.kineto import decode
from tb_kernel_plugin.readers.kineto.chunk import Extent
from tb_kernel_plugin.readers.trace import read_trace
from tests.readers.samples import as_written, sample
from tests.readers.tables import codes, content, read, read_file, rows

TRACE = sample()
WRITTEN = as_written(TRACE)
CLEAN = read(WRITTEN)


def shuffled():
    events = random.Random(1).sample(TRACE.events, len(TRACE.events))
    return json.dumps({"traceEvents": events, **TRACE.metadata}).encode()


def keys_reversed():
    events = [dict(reversed(event.items())) for event in TRACE.events]
    return json.dumps({**TRACE.metadata, "traceEvents": events}).encode()


def numbers_as(convert):
    """Every whole number that a float can hold, rewritten."""

    def rewrite(digits):
        return convert(digits) if len(digits) < 16 else int(digits)

    return json.dumps(json.loads(WRITTEN, parse_int=rewrite)).encode()


def in_members(data):
    return b"".join(gzip.compress(data[at : at + 700]) for at in range(0, len(data), 700))


LAYOUTS = {
    "minified": TRACE.to_bytes(separators=(",", ":")),
    "indented": TRACE.to_bytes(indent=4),
    "tabs and spaced colons": TRACE.to_bytes(indent="\t", separators=(" ,", " : ")),
    "keys sorted": TRACE.to_bytes(sort_keys=True),
    "keys reversed": keys_reversed(),
    "one event per line": TRACE.to_bytes().replace(b', {"ph"', b',\n{"ph"'),
    "shuffled, metadata last": shuffled(),
    "numbers quoted": numbers_as(str),
    "numbers with a point": numbers_as(float),
    "CRLF": WRITTEN.replace(b"\n", b"\r\n"),
    "blank lines around": b"\n\n" + WRITTEN + b"\n\n",
    "byte-order mark": codecs.BOM_UTF8 + WRITTEN,
    **{
        encoding: WRITTEN.decode().encode(encoding)
        for encoding in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
    },
    "gzip": gzip.compress(WRITTEN),
    "gzip of UTF-16": gzip.compress(WRITTEN.decode().encode("utf-16")),
    "gzip in members, padded": in_members(WRITTEN) + bytes(100),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_gives_the_clean_table(layout, chunking, tmp_path):
    path = tmp_path / "named.json.gz"  # Whatever it holds.
    path.write_bytes(LAYOUTS[layout])
    for table in (read(LAYOUTS[layout]), read_file(path)):
        assert content(table) == content(CLEAN)
        assert table.metadata == CLEAN.metadata
        assert codes(table) == {}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_keeps_the_fast_path(layout, monkeypatch):
    monkeypatch.setattr(decode, "PIECE_BYTES", (1000, 100))
    slow, one_by_one = [], decode.EventDecoder._one_by_one
    monkeypatch.setattr(
        decode.EventDecoder,
        "_one_by_one",
        lambda self, text, last: slow.append(text.count(b'"ph"')) or one_by_one(self, text, last),
    )
    read(LAYOUTS[layout])
    assert 1 <= sum(slow) <= 2  # The end of the array is always looked at closely.


def test_the_sample_is_read_in_full():
    spans = [event for event in TRACE.events if event["ph"] == "X"]
    parts = ("host", "device", "frames", "device_ranges")
    assert sorted((row.name, row.start) for part in parts for row in rows(CLEAN, part)) == sorted(
        (event["name"], event["ts"] * 1000) for event in spans
    )
    assert CLEAN.metadata.rank == 3
    assert CLEAN.metadata.base_time_ns == 1_700_000_000_000_000_001
    assert CLEAN.metadata.devices[0]["numSms"] == 132
    assert {thread.tid: thread.name for thread in CLEAN.threads}["200"] == "pt_autograd_0"


def test_bare_array(chunking):
    table = read(json.dumps(TRACE.events).encode())
    assert (content(table), codes(table)) == (content(CLEAN), {})


@pytest.mark.parametrize("sort_keys", [False, True])
def test_text_that_looks_like_a_boundary_is_not_one(sort_keys, chunking):
    trace = sample()
    lookalike = '}, {"ph": "X", "name": "{"}}]'
    for event in trace.events:
        if event.get("cat") == "cpu_op":
            event["name"] = lookalike
            event["args"] |= {"kernel_kwargs": [{"a": 1}, {"name": "},{"}], "x": {"ph": "X"}}
    table = read(trace.to_bytes(sort_keys=sort_keys, separators=(",", ":")))
    operators = [row for row in rows(table, "host") if row.name == lookalike]
    assert len(operators) == sum(event.get("cat") == "cpu_op" for event in trace.events)
    assert all(row.arguments["kernel_kwargs"][1] == {"name": "},{"} for row in operators)
    assert codes(table) == {}


@pytest.mark.parametrize("chunking", ["many chunks"], indirect=True)
def test_a_local_file_is_handed_to_workers_by_position(chunking, tmp_path):
    path = tmp_path / "trace.json"
    path.write_bytes(WRITTEN)
    items, consumed = [], []

    def pickling_map(function, chunks):
        for chunk in chunks:
            items.append(chunk.content)
            function, chunk = pickle.loads(pickle.dumps((function, chunk)))
            yield pickle.loads(pickle.dumps(function(chunk)))

    table = read_file(path, map_chunks=pickling_map, progress=consumed.append)
    assert content(table) == content(CLEAN)
    assert len(items) > 3
    assert all(isinstance(item, Extent) for item in items)
    assert consumed == sorted(consumed)
    assert consumed[-1] == len(WRITTEN)


def test_a_remote_file_is_streamed(chunking):
    with fsspec.open("memory://readers/trace.json", "wb") as file:
        file.write(WRITTEN)
    with fsspec.open("memory://readers/trace.json", "rb") as file:
        assert content(read_trace(file, "trace.json")) == content(CLEAN)


def test_a_worker_imports_nothing_heavy():
    script = "import sys, tb_kernel_plugin.readers.kineto.chunk; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "msgspec" in modules
    assert not {"pandas", "duckdb", "torch", "tensorboard", "isal"} & set(modules)
