"""Records the jobs of `diagnosis_jobs.py` on a real GPU, for `diagnosis_score.py` to judge.

A few workers warm the jobs up side by side. Then each job runs alone while `gpuwarden record` takes
the cheap tiers and one burst. It writes `jobs.json` and `recordings.tar.gz`, and needs PyTorch,
torchvision and CuPy. It changes no setting of the card.
"""

import argparse
import contextlib
import gc
import json
import multiprocessing
import os
import signal
import subprocess
import tarfile
import tempfile
import time
import traceback
from collections import deque
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

STARTED = time.monotonic()
# A process that has initialised CUDA cannot fork workers that use it.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"

import pyarrow.parquet  # noqa: E402
import torch  # noqa: E402
from diagnosis_jobs import DEVICE, JOBS, Hang, Job, Step  # noqa: E402

Message = dict[str, Any]
BURST_S, MAX_BURST_S = 0.8, 2.0
SET_UP_S = 2.0
"""`record` starts its burst at once if it is to last only this much longer than the burst."""
MAX_OUTPUT_BYTES = 4_800_000
UNUSED_COUNTERS = ["hw_alu_pct", "hw_xu_pct", "hw_l2_pct", "hw_tensor_hmma_pct"]


def elapsed_s() -> float:
    return time.monotonic() - STARTED


def repeat(step: Step, is_done: Callable[[int], bool]) -> Message:
    """Run steps, with the host at most three ahead of the GPU, and then free their memory."""
    began, steps, queued = time.monotonic(), 0, deque[Any]()
    while not is_done(steps):
        step()
        steps += 1
        if DEVICE == "cuda":
            queued.append(torch.cuda.Event())
            queued[-1].record()
            if len(queued) > 3:
                queued.popleft().synchronize()
    if isinstance(step, Hang):
        step.stop()
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    seconds = time.monotonic() - began
    torch.cuda.empty_cache()
    return {"steps": steps, "steps_per_second": steps / seconds}


def work(pipe: Connection) -> None:
    """Obey `warm` and `run` until a job fails, which may have spoilt the CUDA context."""
    warm: dict[str, Step] = {}
    try:
        while True:
            command, name = pipe.recv()
            job = next(job for job in JOBS if job.name == name)
            torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = job.tf32
            if name not in warm:
                warm[name] = job.build()
                repeat(warm[name], lambda steps: steps == 2)
            if command == "run":
                pipe.send({})
                outcome = repeat(warm.pop(name), lambda _: pipe.poll())
                pipe.recv()
                pipe.send(outcome)
            else:
                pipe.send({})
    except BaseException:
        pipe.send({"error": traceback.format_exc(limit=-4)})
    finally:
        os._exit(0)


class Worker:
    """A process that is replaced whenever it fails or is late."""

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self._pid = os.fork()
        if self._pid == 0:
            work(theirs)
        theirs.close()

    def tell(self, command: str, job: Job) -> None:
        with contextlib.suppress(OSError):
            self.pipe.send((command, job.name))

    def hear(self, limit_s: float) -> Message:
        try:
            reply = self.pipe.recv() if self.pipe.poll(max(limit_s, 0)) else {"error": "too late"}
        except (EOFError, OSError):
            reply = {"error": "the worker died"}
        if "error" in reply:
            self.kill()
            self._start()
        return dict(reply)

    def kill(self) -> None:
        os.kill(self._pid, signal.SIGKILL)


def warm_up(workers: list[Worker], jobs: list[Job], until_s: float) -> dict[str, Worker]:
    """Who holds each job. One that is not warm by then is built when its turn comes."""
    waiting, holders, busy = deque(jobs), dict[str, Worker](), dict[Worker, Job]()
    while busy or (waiting and elapsed_s() < until_s):
        for worker in workers:
            if worker not in busy and waiting and elapsed_s() < until_s:
                busy[worker] = waiting.popleft()
                worker.tell("warm", busy[worker])
        ready = wait([worker.pipe for worker in busy], 0.2)
        for worker in [own for own in busy if own.pipe in ready or elapsed_s() > 1.4 * until_s]:
            job, reply = busy.pop(worker), worker.hear(0)
            holders[job.name] = worker
            print(f"{elapsed_s():5.1f} s  warm {job.name} {reply.get('error', '')}", flush=True)
    return holders


def count_rows(path: Path) -> Message:
    columns = {"coarse_rows": "hw_sm_active_pct", "fine_rows": "fine_ns"}
    table = pyarrow.parquet.read_table(path, columns=list(columns.values()), use_threads=False)
    return {key: len(table) - table[name].null_count for key, name in columns.items()}


def record(
    job: Job, worker: Worker, command: list[str], path: Path, burst_s: float, limit_s: float
) -> Message:
    worker.tell("run", job)
    if "error" in (reply := worker.hear(limit_s - 9)):
        return reply
    times = ["--burst", f"{burst_s * 1e3:.0f}ms", "-d", f"{(burst_s + SET_UP_S) * 1e3:.0f}ms"]
    command = [*command, "--out", str(path), "--burst-every", "1h", *times]
    try:
        ended = subprocess.run(command, capture_output=True, text=True, timeout=burst_s + 6)
        outcome = {"said": ended.stderr.strip()} | count_rows(path)
    except Exception as error:
        outcome = {"error": repr(error)}
    worker.tell("stop", job)
    return outcome | worker.hear(3)


def pack(folder: Path, out: Path) -> None:
    paths = sorted(path for path in folder.glob("*.parquet") if path.is_file())
    if sum(path.stat().st_size for path in paths) > MAX_OUTPUT_BYTES:
        for path in paths:
            table = pyarrow.parquet.read_table(path).drop_columns(UNUSED_COUNTERS)
            metadata = pyarrow.parquet.read_metadata(path).metadata
            table = table.replace_schema_metadata({b"gpuwarden": metadata[b"gpuwarden"]})
            times = {"timestamp": "DELTA_BINARY_PACKED"}
            rest = [name for name in table.column_names if name not in times]
            pyarrow.parquet.write_table(
                table, path, compression="zstd", use_dictionary=rest, column_encoding=times
            )
    with tarfile.open(out / "recordings.tar.gz", "w:gz", compresslevel=1) as archive:
        for path in paths:
            archive.add(path, path.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpuwarden", default="gpuwarden")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--limit", type=float, default=168, help="seconds for the whole")
    parser.add_argument("--workers", type=int, default=6)
    parser.add_argument("--only", nargs="+", metavar="JOB")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    jobs = [job for job in JOBS if not options.only or job.name in options.only]
    gc.freeze()
    workers = [Worker() for _ in range(options.workers)]
    results, burst_s, command = [], BURST_S, [options.gpuwarden, "record"]
    with tempfile.TemporaryDirectory() as folder:
        try:
            holders = warm_up(workers, jobs, elapsed_s() + options.limit / 6)
            waiting, retried = deque(jobs), set[str]()
            while waiting and (left_s := options.limit - elapsed_s() - 2) > burst_s + 9:
                job = waiting.popleft()
                path = Path(folder, f"{job.name}{'.again' * (job.name in retried)}.parquet")
                worker = holders.get(job.name, workers[0])
                outcome = record(job, worker, command, path, burst_s, min(left_s, 21))
                # CUPTI took so long to load that the recording ended before its burst.
                if outcome.get("coarse_rows", 1000) < 1000:
                    burst_s = min(burst_s + 0.4, MAX_BURST_S)
                has_burst = outcome.get("fine_rows") or job.fault == "stalled"
                if ("error" in outcome or not has_burst) and job.name not in retried:
                    retried.add(job.name)
                    waiting.append(job)
                facts = {key: getattr(job, key) for key in ("name", "fault", "role", "follows")}
                results.append(facts | {"file": path.name} | outcome)
                print(f"{elapsed_s():5.1f} s  {json.dumps(results[-1])}", flush=True)
                (options.out / "jobs.json").write_text(json.dumps(results, indent=1) + "\n")
        finally:
            for worker in workers:
                worker.kill()
            pack(Path(folder), options.out)


if __name__ == "__main__":
    main()
