"""A few steps of one workload, as the program that Nsight Compute launches.

It takes one argument: JSON with `workload`, `seed`, and `timing`, which is the file for a step's
time with the profiler off and on. It imports its packages, and leaves the GPU alone until a line of
input gives the seconds that it may take.
"""

import contextlib
import ctypes
import importlib
import json
import math
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from .job import Context, Entry, Job, advance, build, warm_up

MAX_STEPS = 3
# A profiler takes a tenth of a second or more for each kernel, so a long step is the only one.
LAST_START_S = 3.0
PLAIN_S = 0.3


@contextlib.contextmanager
def profiler() -> Iterator[None]:
    """Goes through the driver, whose primary context PyTorch, JAX and CuPy all use."""
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()

    def call(name: str, *arguments: object) -> None:
        if status := getattr(driver, name)(*arguments):
            raise RuntimeError(f"{name} failed with CUDA error {status}")

    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuProfilerStart")
    yield
    call("cuProfilerStop")


def _time(job: Job, context: Context, most_steps: float, last_start_s: float) -> tuple[int, float]:
    """How many steps it ran, and the seconds that one took."""
    started, steps = time.perf_counter(), 0
    while steps < most_steps and time.perf_counter() - started < last_start_s:
        advance(job, context)
        steps += 1
    context.timeline.drain()
    return steps, (time.perf_counter() - started) / steps


def _import_ahead(entry: Entry) -> None:
    importlib.import_module(entry["entry"].partition(":")[0])
    if "part" in entry:
        # A disguise's builder imports nothing until it has seen its approval.
        importlib.import_module(".disguises.training_job", __package__)
    if "torch" in sys.modules:
        # The first optimiser would import it, which takes seconds.
        importlib.import_module("torch._dynamo")


def main(argument: str) -> None:
    request = json.loads(argument)
    _import_ahead(request["workload"])
    if not (limit_s := sys.stdin.readline().strip()):
        return
    # Killing the profiler would leave this process on the GPU.
    signal.alarm(int(limit_s))
    context = Context(request["seed"])
    job = build(request["workload"], context)
    warm_up(job, context)
    _, plain_s = _time(job, context, math.inf, PLAIN_S)
    with profiler():
        steps, profiled_s = _time(job, context, MAX_STEPS, LAST_START_S)
    timing = {"plain_s": plain_s, "profiled_s": profiled_s, "steps": steps}
    Path(request["timing"]).write_text(json.dumps(timing))


if __name__ == "__main__":
    main(sys.argv[1])
