"""`run --admit` on three jobs in turn, and `tune measure`'s kernels beside torch.profiler's.

It needs an idle GPU and PyTorch, changes no setting of the card, and ends within 60 s. The raw data
goes to --out. With --offline it uses no GPU, and compares the recordings that are already there.
The status is 1 if a check fails.
"""

import argparse
import gzip
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from worker import Answer, Worker, serve

LIMIT_S = 56
ADMISSION_S = 20
TOLERANCE_PCT = 5
PROFILED_STEPS = 3
LOOPS = ("transformer", "resnet50")
SELF = [sys.executable, str(Path(__file__).resolve())]
# Two light jobs may share the card. The third is busy, so it must wait until they have ended.
JOBS = {"light-a": 10, "light-b": 10, "busy": 100}
JOB = """
import pathlib, sys, time, torch
name, busy_pct, folder = sys.argv[1], float(sys.argv[2]), pathlib.Path(sys.argv[3])
while not (folder / "go").exists():
    time.sleep(0.01)
x = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)
(x @ x)[0, 0].item()
print(torch.cuda.mem_get_info()[1] >> 20, flush=True)
(folder / f"{name}.up").touch()
while not (folder / "stop").exists():
    start = time.time()
    [x @ x for _ in range(10)][-1][0, 0].item()
    time.sleep((time.time() - start) * (100 / busy_pct - 1))
"""


def training_step(name: str) -> Callable[[], None]:
    import torch

    model: torch.nn.Module
    if name == "transformer":
        layer = torch.nn.TransformerEncoderLayer(2048, 16, 8192, batch_first=True)
        model = torch.nn.TransformerEncoder(layer, 6, enable_nested_tensor=False).cuda()
        inputs = torch.randn(16, 1024, 2048, device="cuda")
    else:
        import torchvision

        model = torchvision.models.resnet50().cuda()
        inputs = torch.randn(128, 3, 224, 224, device="cuda")
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-5)

    def step() -> None:
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(inputs).float().square().mean()
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        loss.item()

    return step


def train(name: str) -> None:
    """A worker. It imports at once, and leaves the GPU alone until it is asked."""
    import torch
    import torchvision  # noqa: F401

    def handle(request: str) -> Answer:
        folder = Path(request)
        step, ends = training_step(name), []
        step()
        (folder / f"{name}.up").touch()
        while not (folder / f"{name}.stop").exists():
            step()
            ends.append(time.time())
        # The profiler comes last, so that it cannot hold the counters or slow the watched steps.
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
            for _ in range(PROFILED_STEPS):
                step()
        trace = folder / f"{name}.trace.json"
        profiler.export_chrome_trace(str(trace))
        events = [
            {key: event[key] for key in ("cat", "name", "ts", "dur")}
            for event in json.loads(trace.read_text())["traceEvents"]
            if event.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")
        ]
        step_ms = 1e3 * float(np.median(np.diff(ends)))
        return {"step_ms": step_ms, "events": sorted(events, key=lambda event: event["ts"])}

    serve(handle)


def wait_for(what: str, is_so: Callable[[], bool], deadline: float) -> None:
    while not is_so():
        if time.time() > deadline:
            raise TimeoutError(what)
        time.sleep(0.02)


def end_group(process: "subprocess.Popen[bytes]") -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def check_admission(gpuwarden: str, out: Path, folder: Path) -> Answer:
    deadline, runs = time.time() + ADMISSION_S, {}

    def said(name: str) -> str:
        return (out / f"{name}.stderr").read_text()

    with ExitStack() as stack:
        for name, busy_pct in JOBS.items():
            description = out / f"{name}.yaml"
            description.write_text(f"name: {name}\nvram: 4GiB\nbusy_pct: {busy_pct}\n")
            flags = [f"--admit={description}", f"--log={out / name}.log.json", "--force"]
            flags += [f"--reservations={folder / 'held'}", "--observe=300ms", "--wait=20s"]
            job = [sys.executable, "-c", JOB, name, str(busy_pct), str(folder)]
            if name == "busy":
                (folder / "go").touch()
                wait_for("the light jobs", lambda: len(list(folder.glob("*.up"))) == 2, deadline)
            runs[name] = subprocess.Popen(
                [gpuwarden, "run", *flags, "--gpu=0", "--", *job],
                stdout=stack.enter_context((out / f"{name}.stdout").open("w")),
                stderr=stack.enter_context((out / f"{name}.stderr").open("w")),
                start_new_session=True,
            )
            stack.callback(end_group, runs[name])
            wait_for(f"a decision on {name}", lambda: "." in said(name), deadline)  # noqa: B023
        (folder / "stop").touch()
        statuses = [run.wait(max(deadline - time.time(), 0.1)) for run in runs.values()]
    logs = {name: json.loads((out / f"{name}.log.json").read_text()) for name in JOBS}
    jobs = {
        name: {
            "said": said(name).splitlines(),
            "sees_mb": int((out / f"{name}.stdout").read_text()),
            "peak_mb": log["gpus"][0]["peak_mb"],
            "launches": sum(kernel["launches"] for kernel in log["kernels"]),
        }
        for name, log in logs.items()
    }
    passed = (
        statuses == [0, 0, 0]
        and ["Waiting" in said(name) for name in JOBS] == [False, False, True]
        and all(job["sees_mb"] == 4096 and job["launches"] > 0 for job in jobs.values())
    )
    return {"passed": passed, "jobs": jobs}


def watch(gpuwarden: str, name: str, worker: Worker, out: Path, folder: Path) -> None:
    """Records the loop with one burst. The first is also measured live."""
    recording = f"--out={out / name}.parquet"
    commands = [["record", "--gpu=0", "--duration=6", "--burst=500ms", recording]]
    if name == LOOPS[0]:
        commands.append(["tune", "measure", "--gpu=0", "--json", "--", "sleep", "10"])
    worker.receive(20)
    worker.send(str(folder))
    try:
        wait_for(name, (folder / f"{name}.up").exists, time.time() + 10)
        time.sleep(0.5)
        for line in commands:
            done = subprocess.run([gpuwarden, *line], capture_output=True, timeout=14)
            (out / f"{name}.{line[0]}.out").write_bytes(done.stdout)
            (out / f"{name}.{line[0]}.err").write_bytes(done.stderr)
    finally:
        (folder / f"{name}.stop").touch()
        profile = json.dumps(worker.receive(8)).encode()
        (out / f"{name}.profile.json.gz").write_bytes(gzip.compress(profile))
        worker.close()


def aligned(ours: Any, theirs: Any) -> list[tuple[int, int]]:
    """Pairs one step's launches with a stretch of the profiler's, in order, by their lengths."""
    skip = 0.5
    cost = np.abs(np.log((ours[:, None] + 10) / (theirs[None, :] + 10)))
    slope = skip * np.arange(len(theirs) + 1)
    total = np.zeros((len(ours) + 1, len(theirs) + 1))
    for row in range(len(ours)):
        best = total[row] + skip
        best[1:] = np.minimum(best[1:], total[row, :-1] + cost[row])
        total[row + 1] = np.minimum.accumulate(best - slope) + slope
    pairs, row, column = [], len(ours), int(total[-1].argmin())
    while row and column:
        here = total[row, column]
        if np.isclose(here, total[row - 1, column - 1] + cost[row - 1, column - 1]):
            row, column = row - 1, column - 1
            pairs.append((row, column))
        elif np.isclose(here, total[row - 1, column] + skip):
            row -= 1
        else:
            column -= 1
    return pairs


def compare(report: Answer, profile: Answer) -> Answer:
    """Each row's time beside the mean of the profiler's times for the same launches."""
    step = report["step"]
    rows = {row["kernel"]: row for row in step["kernels"]}
    names = [name for name, times in step["sequence"] for _ in range(times)]
    theirs = np.array([event["dur"] for event in profile["events"] if event["cat"] == "kernel"])
    matched: dict[str, list[float]] = {name: [] for name in rows}
    for own, other in aligned(np.array([1e3 * rows[name]["time_ms"] for name in names]), theirs):
        matched[names[own]].append(theirs[other] / 1e3)
    errors = {
        name: 100 * (rows[name]["time_ms"] / float(np.mean(times)) - 1)
        for name, times in matched.items()
        if times
    }
    agreeing = [name for name, error in errors.items() if abs(error) <= TOLERANCE_PCT]
    agreeing_ms = sum(rows[name]["time_ms"] * rows[name]["launches"] for name in agreeing)
    total_pct = 100 * (step["time_ms"] / (float(theirs.sum()) / 1e3 / PROFILED_STEPS) - 1)
    longest = sorted(errors, key=lambda name: -rows[name]["time_ms"] * rows[name]["launches"])
    return {
        "passed": abs(total_pct) <= TOLERANCE_PCT and agreeing_ms >= 0.9 * step["time_ms"],
        "launches": [len(names), len(theirs) / PROFILED_STEPS],
        "step_ms": [report["phases"][0]["time_ms"], profile["step_ms"]],
        "kernel_time_error_pct": round(total_pct, 1),
        "rows_within_tolerance": [len(agreeing), len(rows)],
        "time_in_those_rows_pct": round(100 * agreeing_ms / step["time_ms"], 1),
        "longest_rows_error_pct": [round(errors[name], 1) for name in longest[:10]],
    }


def check_kernels(gpuwarden: str, name: str, out: Path, is_live: bool) -> Answer:
    profile = json.loads(gzip.decompress((out / f"{name}.profile.json.gz").read_bytes()))
    if is_live:
        return compare(json.loads((out / f"{name}.tune.out").read_text()), profile)
    replay = ["tune", "measure", "--json", f"--replay={out / name}.parquet", "--speed=1000"]
    return compare(json.loads(subprocess.check_output([gpuwarden, *replay], timeout=30)), profile)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuwarden", default="gpuwarden")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--offline", action="store_true")
    options = parser.parse_args()
    gpuwarden, out, results = options.gpuwarden, options.out.resolve(), {}
    out.mkdir(parents=True, exist_ok=True)

    def attempt(name: str, check: Callable[..., Answer | None], *arguments: object) -> None:
        try:
            result = check(gpuwarden, *arguments)
        except Exception:
            result = {"passed": False, "error": traceback.format_exc()}
        if result:
            results[name] = result
            print(json.dumps({name: result}), flush=True)
            if not options.offline:
                (out / "results.json").write_text(json.dumps(results, indent=1) + "\n")

    if not options.offline:
        signal.signal(signal.SIGALRM, lambda *_: sys.exit("out of time"))
        signal.alarm(LIMIT_S)
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            workers = {name: stack.enter_context(Worker([*SELF, "train", name])) for name in LOOPS}
            (folder / "jobs").mkdir()
            attempt("admission", check_admission, out, folder / "jobs")
            for name, worker in workers.items():
                attempt(f"{name}, watching", watch, name, worker, out, folder)
                worker.close()
    attempt(f"{LOOPS[0]}, live", check_kernels, LOOPS[0], out, True)
    for name in LOOPS:
        attempt(f"{name}, replayed", check_kernels, name, out, False)
    sys.exit(0 if all(result["passed"] for result in results.values()) else 1)


if __name__ == "__main__":
    if sys.argv[1:2] == ["train"]:
        train(sys.argv[2])
    else:
        main()
