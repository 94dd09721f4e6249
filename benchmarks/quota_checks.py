"""Checks `gpuwarden run --vram` on a real GPU that nothing else is using.

Each framework leaks until it is stopped, while NVML is read from outside the quota. Then a
neighbour allocates beside a leaking job, with and without a quota. Last, training is timed.
Each result is a line of JSON, and the status is 1 if any check fails.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pynvml  # type: ignore[import-not-found, import-untyped, unused-ignore]
from recorder_slowdown import ALONE, slowdown
from worker import Answer, Worker, WorkerError

HERE = Path(__file__).resolve().parent
QUOTA_MB = 8192
GUARD_MB = 1024
MIN_USABLE_MB = 5120
"""JAX takes three quarters of what it sees."""
ASYNC = "backend:cudaMallocAsync"
FRAMEWORKS = {
    "torch": ("torch", ""),
    "torch-expandable": ("torch", "expandable_segments:True"),
    "torch-async": ("torch", ASYNC),
    "torch-graphs": ("torch-graphs", ""),
    "torch-async-graphs": ("torch-graphs", ASYNC),
    "jax": ("jax", ""),
    "cupy": ("cupy", ""),
}
STATIC = ["plain", "async", "managed", "pitched", "array", "graph"]

Checks = Iterator[tuple[str, Callable[[], Answer]]]


def job(name: str) -> list[str]:
    return [sys.executable, str(HERE / "quota_jobs.py"), name]


def used_mb() -> int:
    return int(pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0)).used) >> 20


def settled_mb() -> int:
    """The card's use, once the last process's memory has gone."""
    before, now = -1, used_mb()
    while now != before:
        time.sleep(0.15)
        before, now = now, used_mb()
    return now


def check_leak(worker: Worker) -> Answer:
    with worker, ThreadPoolExecutor(1) as pool:
        baseline_mb, peak_mb = settled_mb(), 0
        pending = pool.submit(worker.ask, "fill", 40)
        while not pending.done():
            peak_mb = max(peak_mb, used_mb() - baseline_mb)
            time.sleep(0.002)
        answer = pending.result()
    is_ordinary = "outofmemory" in str(answer["error"]).lower().replace(" ", "")
    # A peak far under what the job held would mean that NVML saw nothing.
    is_within = answer["held_mb"] / 2 <= peak_mb <= QUOTA_MB and answer["total_mb"] <= QUOTA_MB
    is_usable = answer["held_mb"] >= MIN_USABLE_MB and "error_after_freeing" not in answer
    passed = is_ordinary and is_within and is_usable
    return {"passed": passed, "card_peak_mb": peak_mb, **answer}


def check_neighbour(neighbour: Worker, capped: Worker, free: Worker) -> Answer:
    """The neighbour leaves room for the quota and its own next step. The control has no quota."""
    with neighbour:
        errors = {"hold": neighbour.ask(f"hold={QUOTA_MB + 4096}")["error"]}
        for name, leaker in [("with_quota", capped), ("without", free)]:
            with leaker:
                leaker.ask("leak")
                errors[name] = neighbour.ask("grow=3072")["error"]
            settled_mb()
    passed = not errors["hold"] and not errors["with_quota"] and bool(errors["without"])
    return {"passed": passed, "neighbour_errors": errors}


def memory_checks(within: list[str], stack: ExitStack) -> Checks:
    def start(command: list[str], allocator: str = "") -> Worker:
        return stack.enter_context(Worker(command, {"PYTORCH_CUDA_ALLOC_CONF": allocator}))

    leakers = {
        name: start(within + job(program), allocator)
        for name, (program, allocator) in FRAMEWORKS.items()
    }
    trio = [start(prefix + job("neighbour")) for prefix in ([], within, [])]
    static = str(Path(stack.enter_context(tempfile.TemporaryDirectory())) / "static")
    subprocess.run(["nvcc", "-cudart=static", "-o", static, HERE / "quota_static.cu"], check=True)
    leakers |= {f"static-{kind}": start([*within, static, kind]) for kind in STATIC}

    def when_ready(check: Callable[..., Answer], *workers: Worker) -> Answer:
        for worker in workers:
            worker.receive()
        return check(*workers)

    for name, worker in leakers.items():
        yield name, partial(when_ready, check_leak, worker)
    yield "neighbour", partial(when_ready, check_neighbour, *trio)


def check_slowdown(within: list[str], stack: ExitStack, batch: int, count: int) -> Answer:
    """Processes differ in speed by themselves, so each pair of them gives one estimate."""
    pairs = [
        {
            name: stack.enter_context(Worker([*prefix, *job("training"), str(batch)]))
            for name, prefix in [(ALONE, []), ("quota", within)]
        }
        for _ in range(count)
    ]
    for pair in pairs:
        for worker in pair.values():
            worker.receive(90)
    blocks = []
    for pair in pairs:
        times: dict[str, list[float]] = {name: [] for name in pair}
        for name in [ALONE, "quota", "quota", ALONE] * 4:
            times[name].append(pair[name].ask("0.35")["step_s"])
        blocks.append({name: statistics.median(each) for name, each in times.items()})
    result = slowdown(blocks, "quota")
    return {"passed": float(str(result["slowdown_pct"])) < 1, **result}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuwarden", default="gpuwarden")
    parser.add_argument("--only", choices=["memory", "slowdown"])
    parser.add_argument("--batch", type=int, default=128, help="at 64 it is bound by launches")
    parser.add_argument("--pairs", type=int, default=4, help="of training processes")
    options = parser.parse_args()
    within = [options.gpuwarden, "run", f"--vram={QUOTA_MB}MiB", f"--guard={GUARD_MB}MiB", "--"]
    pynvml.nvmlInit()

    def checks(stack: ExitStack) -> Checks:
        if options.only != "slowdown":
            yield from memory_checks(within, stack)
        if options.only != "memory":
            yield "slowdown", partial(check_slowdown, within, stack, options.batch, options.pairs)

    all_passed = True
    with ExitStack() as stack:
        for name, check in checks(stack):
            started = time.perf_counter()
            try:
                result = check()
            except WorkerError as error:
                result = {"passed": False, "error": str(error)}
            seconds = round(time.perf_counter() - started, 1)
            print(json.dumps({"check": name, **result, "seconds": seconds}), flush=True)
            all_passed &= result["passed"]
    sys.exit(0 if all_passed else 1)


if __name__ == "__main__":
    main()
