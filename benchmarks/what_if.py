"""Time ``what_if`` on one step of an indexed trace: python -m benchmarks.what_if LOGDIR

Prints seconds as JSON. It is a process of its own, so that its first call finds nothing remembered.
"""

import json
import sys
import time
from typing import Any

import tb_kernel_plugin as tbk

CHANGES: dict[str, dict[str, Any]] = {
    "first": {"speedup": 2},
    "faster convolutions": {"speedup": 2, "category": "convolution"},
    "a slower backward pass": {"speedup": 0.5, "phase": "backward"},
    "a faster host": {"host_speedup": 2},
    "a graph of the forward pass": {"graph": True, "phase": "forward"},
    "hidden collectives": {"overlap": True, "kind": "communication"},
    "no syncs": {"no_sync": True},
}
"""Each is asked once, so that no answer can be remembered."""


def time_changes(path: str) -> dict[str, Any]:
    profile = tbk.load(path)
    steps = profile.steps()
    step, kernels = (int(steps[column].iloc[len(steps) // 2]) for column in ("step", "count"))
    # The default limit is lifted only where it would cut the step, or its neighbours, short.
    limit = max(40_000, 10 * kernels)
    seconds = {}
    for name, change in CHANGES.items():
        started = time.perf_counter()
        rows = profile.what_if(step=step, max_kernels=limit, **change)
        seconds[name] = time.perf_counter() - started
        if list(rows["step"]) != [step]:
            sys.exit(f"{name}: asked for step {step}, and got {list(rows['step'])}")
        if name == "first" and not (rows["saving_ns"] > 0).all():
            sys.exit("kernels of half the length saved nothing, so no step was replayed")
    return {"step": step, "kernels": kernels, "seconds": seconds}


if __name__ == "__main__":
    print(json.dumps(time_changes(sys.argv[1])))
