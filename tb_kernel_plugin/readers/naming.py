"""What the name of an event says about it, in every format."""

import re
from functools import lru_cache

from tb_kernel_plugin.readers.table import DeviceKind

NODE_PREFIX = "autograd::engine::evaluate_function: "
ACCUMULATE = "torch::autograd::AccumulateGrad"
UNNAMED_COLLECTIVE = "record_param_comms"
COLLECTIVE_PREFIX = "collective::"
"""Of the name that attribution gives to that operator."""

_COLLECTIVE = re.compile(
    r"(?:void\s+)?(?:_Z[A-Z]*\d+|\(anonymous namespace\)::)?(?:nccl|rccl|msccl)"
    r"|[\w: ]{0,200}?(?:nccl|rccl)(?:Dev)?Kernel",
    re.IGNORECASE,
)
# ROCm runs many copies as kernels of its runtime, and CUDA those that are nodes of a graph.
_COPY = re.compile(r"__amd_rocclr_copy|memcpy\d+(_post)?$")
_FILL = re.compile(r"__amd_rocclr_fill|memset\d+(_post)?$")
_BARE_NODE = re.compile(r"[\w:]+Backward\d*|torch::autograd::(?:AccumulateGrad|CopySlices)")
_OPERATOR = re.compile(r"(?!FSDP::)\w+::[\w:.<>]+$|triton_|detach_?$|record_param_comms$")
_PYTORCH_RANGES = ("ProfilerStep#", "Optimizer.", "enumerate(DataLoader)#")


@lru_cache(maxsize=4096)
def kernel_kind(kernel: str) -> DeviceKind:
    """Communication is NCCL's or RCCL's here; ``index/kinds.py`` adds other libraries' later."""
    if _COLLECTIVE.match(kernel):
        return DeviceKind.COMMUNICATION
    if _COPY.match(kernel):
        return DeviceKind.MEMCPY
    return DeviceKind.MEMSET if _FILL.match(kernel) else DeviceKind.COMPUTE


def is_bare_node(name: str) -> bool:
    return _BARE_NODE.fullmatch(name) is not None


def is_operator(name: str) -> bool:
    return _OPERATOR.match(name) is not None


def is_pytorch_range(name: str) -> bool:
    """One of the ranges that PyTorch opens by itself."""
    return name.startswith(_PYTORCH_RANGES)
