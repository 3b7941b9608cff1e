"""Reading events by example must give what decoding every one of them gives."""

import json
import random
import re
from decimal import ROUND_HALF_EVEN, Decimal
from unittest import mock

import pytest

from tb_kernel_plugin.errors import UnreadableError
from tb_kernel_plugin.readers.kineto import batch, collect, repeats
from tb_kernel_plugin.readers.kineto.events import VARYING_IN_ARGUMENTS
from tests.readers.tables import codes, content, read, rows

DAMAGE = b'{}[]",:\\.-e0 \n\xff'
OPERATOR = '{"ph": "X", "cat": "cpu_op", "name": "op", "pid": 1, "tid": 1, "ts": %s, "dur": %s%s}'


def trace(events, separator=",\n"):
    """The last event is always decoded, so one that does not matter goes there."""
    closing = '{"ph": "M", "name": "process_labels", "pid": 1}'
    return f'{{"traceEvents": [\n{separator.join([*events, closing])}\n]}}'.encode()


def operator(ts=10, dur=1, more=""):
    return OPERATOR % (ts, dur, more and f", {more}")


def outcome(data):
    try:
        table = read(data)
    except UnreadableError as error:
        return error.cause
    return content(table), codes(table), rows(table, "memory")


def decoded_one_by_one(data):
    with mock.patch.object(batch, "find_repeats", return_value=None):
        return outcome(data)


def examples_in(data):
    with mock.patch.object(collect.Collector, "add", autospec=True) as add:
        read(data)
    return sum(len(call.args[1].examples) for call in add.call_args_list)


LAYOUTS = {
    "Kineto's": lambda events: trace(["  {\n    " + json.dumps(e)[1:] for e in events]),
    "minified": lambda events: json.dumps({"traceEvents": events}, separators=",:").encode(),
    "indented": lambda events: json.dumps({"traceEvents": events}, indent="\t").encode(),
    "sorted": lambda events: json.dumps(events, sort_keys=True).encode(),
    "spaced": lambda events: json.dumps(events, indent=2, separators=(",", " : ")).encode(),
    "quoted": lambda events: re.sub(r": (-?[\d.]+)", r': "\1"', json.dumps(events)).encode(),
    "CRLF": lambda events: json.dumps(events, indent=2).replace("\n", "\r\n").encode(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_thousand_repeats_are_decoded_as_a_few_examples(layout):
    name = 'void k<{lambda(int)#1}, "a": {"ts":3}>\\'
    events = [
        {"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": 7, "ts": n + 0.125, "dur": n}
        | {"args": {"correlation": n, "External id": n, "queued": n / 2, "grid": [n % 2, 1, 1]}}
        for n in range(2000, 3000)
    ]
    data = LAYOUTS[layout](events)
    assert examples_in(data) <= 8
    kernels = rows(read(data), "device")
    assert [(k.start, k.duration, k.correlation, k.arguments["grid"][0]) for k in kernels] == [
        (1000 * n + 125, 1000 * n, n, n % 2) for n in range(2000, 3000)
    ]


def test_a_damaged_event_leaves_the_others_to_their_examples():
    events = [operator(1000 + n) for n in range(500)]
    events[250] = operator(1250, more='"args": {"num_warps": inf}')
    assert examples_in(trace(events)) <= 8
    table = read(trace(events))
    assert codes(table) == {"repaired_events": 1}
    assert table.host.start.tolist() == [1000 * (1000 + n) for n in range(500)]


def test_every_repeat_of_a_damaged_event_is_counted():
    events = [operator(1000 + n, more='"args": {"num_warps": inf}') for n in range(50)]
    assert codes(read(trace(events))) == {"repaired_events": 50}


@pytest.mark.parametrize(
    "more",
    [
        '"args": {"kernel_kwargs": {"id": %d, "ts": %d, "other": %d}}',
        '"args": {"Input Dims": [[%d], {"External id": %d}], "num_warps": %d}',
        '"args": {"ts": %d, "dur": %d}, "External id": %d',
        '"other": {"External id": %d, "Sequence number": %d}, "args": {"id": %d}',
        '"args": {"External id": %d}, "args": {"Sequence number": %d, "x": %d}',
        '"dur": %d, "args": {"External id": %d, "External id": "%d"}',
        '"d\\u0075r": %d, "args": {"num_w\\u0061rps": %d, "External\\u0020id": %d}',
        '"args": {"Call stack": "\\"ts\\": %d, \\\\", "External id": %d.0, "num_warps": %d}',
        '"args": {"External id": -%d, "external id": %d, "Sequence number": %de1}',
        '"args": {"Bytes": %d, "Addr": %d, "wait_on_cuda_event_record_corr_id": %d}',
        '"args": {"External id": %d0000000000000000, "Sequence number":  %d, "Ev Idx": %d}',
    ],
)
def test_a_number_counts_only_where_the_decoder_would_read_it(more):
    data = trace([operator(100 + n, 5, more % (n, n + 1, n + 2)) for n in range(10, 40)])
    assert outcome(data) == decoded_one_by_one(data)
    assert len(set(outcome(data)[0]["host"])) == 30


@pytest.mark.parametrize("whole", [1, 7, 8, 9, 16, 17])
@pytest.mark.parametrize("decimals", [0, 1, 3, 4, 8, 9])
def test_times_are_exact_with_any_number_of_digits(whole, decimals):
    generator = random.Random(100 * whole + decimals)
    wholes = [generator.randrange(10 ** (whole - 1), 10**whole) for _ in range(30)]
    fractions = ["".join(generator.choices("00559", k=decimals)) for _ in wholes]
    texts = [f"{w}.{f}".rstrip(".") for w, f in zip(wholes, fractions, strict=True)]
    exact = [int((Decimal(text) * 1000).to_integral_value(ROUND_HALF_EVEN)) for text in texts]
    table = read(trace([operator(1, text) for text in texts]))
    assert table.host.duration.tolist() == [time if time < 1 << 62 else 0 for time in exact]


def test_no_event_is_described_by_the_numbers_of_another():
    varying = ", ".join(f'"{key}": %(n)d' for key in VARYING_IN_ARGUMENTS)
    events = [operator(n, more=f'"args": {{{varying}}}' % {"n": n}) for n in range(10, 30)]
    table = read(trace([*events, *(event.replace("cpu_op", "kernel") for event in events)]))
    assert table.host.key.tolist() == table.device.correlation.tolist() == list(range(10, 30))
    assert table.arguments == []


def test_what_looks_like_events_inside_an_event_is_not_read():
    inner = ", ".join(operator(n) for n in range(20, 28))
    outer = operator(10, more=f'"args": {{"children": [{inner}], "External id": 77}}')
    table = read(trace([outer, *(operator(n) for n in range(100, 110))]))
    assert table.host.external_id.tolist() == [77] + [-1] * 10
    assert codes(table) == {}


def test_a_lost_brace_leaves_later_events_to_their_examples():
    events = [operator(1000 + n) for n in range(500)]
    events[100] = events[100][:-1]
    assert examples_in(b"[%s]" % ",\n".join(events).encode()) <= 8


def mixed_events(generator):
    def number():
        return generator.choice([generator.randrange(10, 99)] * 8 + [0, -5, 10**15 + 7, 2.5, "12"])

    for n in range(60):
        phase, category, name, keys = generator.choice(
            [
                ("X", "cpu_op", "aten::mm", ["External id", "Sequence number"]),
                ("X", "cuda_runtime", "cudaLaunchKernel", ["correlation"]),
                ("X", "kernel", "gemm_128", ["correlation", "stream"]),
                ("X", "cuda_sync", "Wait", ["correlation", "wait_on_cuda_event_record_corr_id"]),
                ("X", "novel", "thing", []),
                ("B", "user_annotation", "range", []),
                ("E", "user_annotation", "range", []),
                ("s", "fwdbwd", "fwdbwd", []),
                ("f", "ac2g", "ac2g", []),
                ("i", "cpu_instant_event", "[memory]", ["Bytes", "Addr", "Device Id"]),
            ]
        )
        yield {
            **{"ph": phase, "cat": category, "name": name, "pid": 1, "tid": 1 + (phase == "f")},
            **{"ts": 1000.5 + n, "dur": number(), "id": 10 + n},
            "args": {key: number() for key in keys},
        }


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_events_read_the_same_both_ways(layout):
    for seed in range(15):
        data = LAYOUTS[layout](list(mixed_events(random.Random(seed))))
        assert outcome(data) == decoded_one_by_one(data), seed


@pytest.mark.parametrize("layout", ["Kineto's", "minified"])
def test_damage_reads_the_same_both_ways(layout):
    for seed in range(120):
        generator = random.Random(seed)
        data = bytearray(LAYOUTS[layout](list(mixed_events(generator))))
        at = generator.randrange(30, len(data))
        data[at : at + generator.randrange(3)] = generator.choice([b"", *map(bytes, zip(DAMAGE))])
        assert outcome(bytes(data)) == decoded_one_by_one(bytes(data)), seed


def test_text_that_hardly_repeats_is_not_searched(monkeypatch):
    data = trace([operator(more=f'"args": {{"Call stack": "{"x" * n}"}}') for n in range(50)])
    expected = outcome(data)
    assert repeats.find_repeats(data) is not None
    monkeypatch.setattr(repeats, "_MOST_LAYOUT_BYTES", 1000)
    assert repeats.find_repeats(data) is None
    assert outcome(data) == expected
