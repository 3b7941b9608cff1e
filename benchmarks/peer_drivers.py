"""Have another tool find what launched each GPU event: python peer_drivers.py PEER TRACE

It runs in the peers' own interpreter, so it imports nothing of this project. A driver asks for
the call tree and for no report. The last line printed is the microseconds of GPU time that the
tool placed under a host event, which shows whether it did the work.
"""

import json
import logging
import os
import sys
from pathlib import Path


def hta(trace: Path) -> float:
    # HTA's default rounding can give an event a negative length, on which its call graph fails.
    os.environ["HTA_DISABLE_NS_ROUNDING"] = "1"
    from hta.common.trace import Trace
    from hta.common.trace_call_graph import CallGraph

    loaded = Trace(trace_files={0: str(trace)}, trace_dir=str(trace.parent))
    loaded.load_traces(include_last_profiler_step=True, use_multiprocessing=False)
    CallGraph(loaded)
    frame, codes = loaded.get_trace(0), loaded.symbol_table.sym_index
    on_gpu = frame["cat"].isin([codes.get(name) for name in ("kernel", "gpu_memcpy", "gpu_memset")])
    # A GPU event's parent is its launch, which must itself lie in something.
    held_launches = frame.index[frame["parent"] >= 0]
    return float(frame["dur"][on_gpu & frame["parent"].isin(held_launches)].sum())


def tracelens(trace: Path) -> float:
    from TraceLens import DataLoader, TraceToTree

    tree = TraceToTree(DataLoader.load_data(str(trace))["traceEvents"])
    tree.build_tree(link_fwd_bwd=False)
    placed: set[int] = set()  # Nested operators list the same events.
    for event in tree.events:
        if event.get("cat") == "cpu_op":
            placed.update(event.get("gpu_events", ()))
    return sum(tree.get_UID2event(uid)["dur"] for uid in placed)


def torch_tb_profiler(trace: Path) -> float:
    from torch_tb_profiler.profiler.data import RunProfileData
    from torch_tb_profiler.profiler.event_parser import EventParser

    profile = RunProfileData("worker0", None, json.loads(trace.read_bytes()))
    roots = EventParser().parse(profile.events, profile.forward_backward_events)[0].values()
    return sum(outermost.device_duration for root in roots for outermost in root.children)


DRIVERS = {"hta": hta, "tracelens": tracelens, "torch-tb-profiler": torch_tb_profiler}

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print(f"\n{DRIVERS[sys.argv[1]](Path(sys.argv[2]))}")
