"""What a trace of libtorch's profiler says about a step."""

import json
from collections import Counter
from pathlib import Path
from typing import NamedTuple

TRACED_STEPS = 3
TOP = 6
# These allocate, or change only how a tensor is viewed. A copy that one of them makes is an operator of its own.
WRAPPERS = """_reshape_alias _to_copy _unsafe_view alias as_strided as_strided_ clone contiguous detach detach_ dropout
    empty empty_like empty_strided expand expand_as flatten lift_fresh matmul narrow new_empty numpy_T permute reshape
    resize_ select slice split squeeze t to transpose unbind unsqueeze view view_as"""


class Event(NamedTuple):
    thread: int
    start: float
    microseconds: float
    name: str


def outermost(operators: list[Event]) -> list[Event]:
    """Those that compute, without what they call."""
    wrappers = {f"aten::{name}" for name in WRAPPERS.split()}
    found: list[Event] = []
    for event in sorted(operators, key=lambda event: (event.thread, event.start, -event.microseconds)):
        is_inner = found and found[-1].thread == event.thread and event.start < found[-1].start + found[-1].microseconds
        if event.name.startswith("aten::") and event.name not in wrappers and not is_inner:
            found.append(event)
    return found


def summary(trace: Path) -> str:
    events = json.loads(trace.read_text())["traceEvents"]
    kernels, operators = (
        [Event(e["tid"], e["ts"], e["dur"], e["name"]) for e in events if e.get("cat") == category]
        for category in ("kernel", "cpu_op")
    )
    operators = outermost(operators)
    times: Counter[str] = Counter()
    for event in kernels or operators:
        times[event.name] += round(event.microseconds)
    counts = f"{len(operators) // TRACED_STEPS} operators and {len(kernels) // TRACED_STEPS} GPU kernels"
    lines = [f"a step has {counts}, and computes for {times.total() / TRACED_STEPS / 1000:.1f} ms"]
    lines += [f"{time / times.total():4.0%} {name[:100]}" for name, time in times.most_common(TOP)]
    return "\n".join(f"      {line}" for line in lines)
