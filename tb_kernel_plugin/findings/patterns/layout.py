"""Convolutions on NCHW tensors, with the batch norms that the same layout slows."""

import re
from functools import lru_cache

import numpy as np

from tb_kernel_plugin.columnar.arrays import Ints
from tb_kernel_plugin.findings.patterns.calls import Call, Calls, operator_name, tensors
from tb_kernel_plugin.findings.patterns.rates import streaming_rate
from tb_kernel_plugin.findings.patterns.rewrite import Rewrite, before_and_after
from tb_kernel_plugin.findings.wording import sentences
from tb_kernel_plugin.replay.events import Events, EventTraits
from tb_kernel_plugin.replay.sample import SampledSteps

_CONVERSION = re.compile(r"nchwToNhwc|nhwcToNchw|^batched_transpose_\d+x\d+")
_CHANNELS_LAST = re.compile(r"channels_last|nhwc", re.IGNORECASE)
_STATISTICS = re.compile(r"collect_statistics|_tr_|FwdTrain")
_MANY_CONVOLUTIONS = 0.25
"""If fewer convert, the library has kernels for NCHW here, and the norms are left alone."""
_SHARE_OF_STREAMING_RATE = 0.5
"""What a kernel reaches that reduces over, or broadcasts along, all dimensions but one."""
_BACKWARD_TENSORS = 5
_SHORTEST_NS = 2_000
"""About what a kernel takes that does nothing."""

_METHOD = (
    "The kernels that convert the layout are removed. A batch norm is assumed to move as many "
    "bytes as 3 copies of its input in the forward pass, and 5 in the backward pass, at half the "
    "rate of this trace's elementwise kernels, if that is faster than now. Convolutions and "
    "pooling keep their time. Group norm works in NCHW, so for each group norm one convolution "
    "keeps its conversions."
)
_ADVICE = (
    "Write model.to(memory_format=torch.{format}), and the same for each input batch. On ROCm, "
    "set PYTORCH_MIOPEN_SUGGEST_NHWC=1 too."
)


def changes_layout(kernel: EventTraits) -> bool:
    """Whether cuDNN or MIOpen ran it to reorder a convolution's tensors."""
    return _CONVERSION.search(kernel.short_name) is not None


def find_layout(sample: SampledSteps, calls: Calls) -> list[Rewrite]:
    events = calls.events
    conversions = events.having(events.kernels, lambda k: changes_layout(k) and _dimensions(k) != 1)
    if not len(conversions):
        return []
    convolutions = events.having(events.kernels, lambda k: k.category == "convolution")
    group_norms = events.having(events.kernels, lambda k: "group_norm" in operator_name(k.op))
    converting = _call_count(events, conversions)
    kept = _call_count(events, group_norms) / converting
    if kept >= 1:
        return []
    norms: dict[int, float] = {}
    if converting >= _MANY_CONVOLUTIONS * _call_count(events, convolutions):
        bandwidth = streaming_rate(events)
        for match in calls.search("(?P<core>Z)(?=(?P<after>[ua]?))"):
            norms |= _batch_norm(events, match["core"][0], match["after"], bandwidth)

    norm_rows, norm_left = np.array(list(norms), np.int64), np.array(list(norms.values()), float)
    left = kept * events.duration[conversions].astype(float)
    evidence = sentences(
        "The convolutions convert their tensors to NHWC and back.",
        before_and_after(sample, events, conversions, left, "The conversions'"),
        before_and_after(sample, events, norm_rows, norm_left, "The batch norms'") if norms else "",
    )
    is_3d = events.test(conversions, lambda kernel: _dimensions(kernel) == 3).all()
    layout = "channels_last_3d" if is_3d else "channels_last"
    title = f"Run the convolutions{' and batch norms' if norms else ''} in the {layout} layout"
    kernels, left = np.append(conversions, norm_rows), np.append(left, norm_left)
    advice = _ADVICE.format(format=layout)
    return [Rewrite("slow_kernel", kernels, left, title, evidence, _METHOD, advice)]


def _dimensions(kernel: EventTraits) -> int:
    """Of the convolution; 0 without shapes. One of a single dimension has no other layout."""
    inputs = tensors(kernel.shapes, kernel.types)
    if not inputs or len(inputs[0].shape) < 3:
        return 0
    is_unsqueezed = all(len(t.shape) == 4 and t.shape[2] == 1 for t in inputs[:2])
    is_line = is_unsqueezed and inputs[0].shape[3] > 1
    return 1 if is_line else len(inputs[0].shape) - 2


def _call_count(events: Events, kernels: Ints) -> int:
    return len(np.unique(events.key(kernels, events.operator)))


@lru_cache(maxsize=256)
def _mentions(names: str, pattern: re.Pattern[str]) -> bool:
    """Kernels' names are long, and the same for each call of a layer."""
    return pattern.search(names) is not None


def _batch_norm(events: Events, norm: Call, after: list[Call], rate: float) -> dict[int, float]:
    names = " ".join(events.labels[row].name for row in norm.kernels)
    if _mentions(names, _CHANNELS_LAST) or (norm.inputs and len(norm.inputs[0].shape) < 4):
        return {}
    if norm.inputs and norm.inputs[0].nbytes and rate > 0:
        one_tensor = norm.inputs[0].nbytes / rate
    elif after:  # The activation or the residual's sum streams through a tensor of the same size.
        one_tensor = after[0].time / (3 if after[0].letter == "a" else 2)
    else:
        return {}
    backward = [row for row in norm.backward if events.labels[row].category == "normalization"]
    left: dict[int, float] = {}
    forward_tensors = 3 if _mentions(names, _STATISTICS) else 2
    for rows, count in ((norm.kernels, forward_tensors), (backward, _BACKWARD_TENSORS)):
        times = events.duration[rows]
        time = count * one_tensor / _SHARE_OF_STREAMING_RATE
        if time < times.sum():
            shares = np.maximum(times * time / times.sum(), np.minimum(times, _SHORTEST_NS))
            left |= zip(rows, shares.tolist(), strict=True)
    return left
