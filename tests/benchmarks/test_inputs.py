import gzip
import json
import re

import msgspec
import pytest

from benchmarks.grow import as_rank, grown
from benchmarks.inputs import Source
from benchmarks.long_steps import join_steps
from tb_kernel_plugin.commands.demo import DEMO_LOGDIR
from tests.support.loading import load_quietly
from tests.support.trace_builder import training_trace


def grow(text, copies):
    return b"".join(grown(text, copies))


def second_copy(*events, **top_level):
    text = json.dumps({**top_level, "traceEvents": events}, ensure_ascii=False).encode()
    trace = json.loads(grow(text, 2))
    assert trace["traceEvents"][: len(events)] == list(events)
    return trace | {"traceEvents": trace["traceEvents"][len(events) :]}


def event(name="op", **arguments):
    return {"ph": "X", "name": name, "pid": 1, "tid": 2, "ts": 10.5, "dur": 4, "args": arguments}


def test_every_total_of_a_recording_multiplies_and_its_steps_stay_distinct(inputs):
    source = Source("demo", DEMO_LOGDIR / "fixed/worker0.pt.trace.json.gz")
    one, two = load_quietly(source.path), load_quietly(inputs.repeated(source, 2).logdir)
    by = ["owner", "phase", "op", "device", "stream"]
    small, large = (p.breakdown(by).set_index(by)[["count", "duration_ns"]] for p in (one, two))
    assert (small * 2).sort_index().equals(large.sort_index())
    steps = two.steps()
    assert list(steps["step"].diff().dropna()) == [1] * (len(steps) - 1)
    assert list(steps["device_ns"]) == list(one.steps()["device_ns"]) * 2


@pytest.mark.parametrize("indent", [-1, 0, 4])
def test_only_digits_differ_between_the_copies(source, indent):
    text = msgspec.json.format(source.text, indent=indent)
    assert grow(text, 1) == text
    head, first, comma, second, tail = grown(text, 2)
    assert head + first + tail == text and comma == b","
    assert first != second and re.sub(rb"\d+", b"0", first) == re.sub(rb"\d+", b"0", second)


def test_what_names_a_thing_stays_and_what_counts_goes_on():
    named = {"device": 1, "stream": 7, "graph id": 3, "Python module id": 2, "External id": 0}
    tricky = 'é 100% "id": 5'
    recorded = {"calls": [{"id": 4}]}
    events = [
        event("tb_kernel_call#4", **named, note=tricky),
        event("ProfilerStep#8", correlation=20, Seq=5),
        event(correlation=21, wait_on_cuda_event_record_corr_id=20),
        {"ph": "s", "id": 21, "ts": 11},
    ]
    trace = second_copy(*events, deviceProperties=[{"id": 1}], tb_kernel_compiled=recorded)
    marker, step, wait, flow = trace["traceEvents"]
    assert (trace["deviceProperties"], trace["tb_kernel_compiled"]) == ([{"id": 1}], recorded)
    assert marker == {**events[0], "ts": marker["ts"]} and marker["ts"] > 14.5
    assert (step["name"], step["args"]) == ("ProfilerStep#9", {"correlation": 22, "Seq": 6})
    assert wait["args"] == {"correlation": 23, "wait_on_cuda_event_record_corr_id": 22}
    assert flow["id"] == 23


def test_a_source_without_events_is_refused():
    with pytest.raises(ValueError, match="traceEvents"):
        grow(b'{"nodes": []}', 2)


def test_a_rank_is_rewritten_only_where_the_trace_names_its_own():
    text = b'{"x": {"rank": 0}, "distributedInfo": {"backend": "nccl", "rank": 0}}'
    assert as_rank(text, 12) == text.replace(b"0}}", b"12}}")


def test_gzip_holds_the_same_json_and_an_input_is_made_once(inputs, source):
    plain, compressed = inputs.repeated(source, 3), inputs.repeated(source, 3, compressed=True)
    text = plain.files[0].read_bytes()
    assert gzip.decompress(compressed.files[0].read_bytes()) == text
    assert compressed.megabytes == len(text) / 1e6
    plain.files[0].write_bytes(b"kept")
    assert inputs.repeated(source, 3).files[0].read_bytes() == b"kept"


def test_joined_steps_hold_all_the_events(tmp_path):
    path = tmp_path / "joined.json"
    path.write_bytes(join_steps(training_trace(steps=6).to_bytes(), 3))
    steps = load_quietly(path).steps()
    assert (list(steps["step"]), list(steps["device_ns"])) == ([1, 2], [3 * 205_000] * 2)
