"""Make a trace's steps longer, by joining them."""

from decimal import Decimal

import msgspec

_STEP = "ProfilerStep#"


class _Event(msgspec.Struct):
    ph: str = ""
    cat: str = ""
    name: str = ""
    pid: int | str = 0
    tid: int | str = 0
    ts: Decimal = Decimal()
    dur: Decimal = Decimal()


class _Trace(msgspec.Struct, rename="camel"):
    trace_events: list[_Event]


def join_steps(text: bytes, count: int) -> bytes:
    """Return the trace with one step around every ``count`` steps, which become plain ranges."""
    events = msgspec.json.decode(text, type=_Trace).trace_events
    steps = [e for e in events if e.cat == "user_annotation" and e.name.startswith(_STEP)]
    steps.sort(key=lambda step: step.ts)
    encode, added = msgspec.json.Encoder(decimal_format="number").encode, b""
    pairs = zip(steps[::count], steps[count - 1 :: count], strict=True)
    for number, (first, last) in enumerate(pairs, 1):
        length = last.ts + last.dur - first.ts
        added += encode(msgspec.structs.replace(first, name=f"{_STEP}{number}", dur=length)) + b","
    start = text.index(b"[", text.index(b'"traceEvents"')) + 1
    return text[:start] + added + text[start:].replace(_STEP.encode(), b"iteration ")
