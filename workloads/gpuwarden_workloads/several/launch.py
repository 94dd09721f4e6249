"""Starts a job's processes through torchrun, and watches over them."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..job import Context, Job

MIN_GPUS = 2
POLL_S = 0.1


def across(
    context: Context, *, job: str, visible: Sequence[str] | None = None, **params: Any
) -> Job:
    """Run a builder of `jobs.py` on each visible GPU. On the CPU, two processes stand for them."""
    environment = dict(os.environ)
    if visible is not None:
        environment["CUDA_VISIBLE_DEVICES"] = ",".join(visible)
    ranks = len(visible) if visible is not None else _count(context.device)
    if ranks < MIN_GPUS:
        raise RuntimeError(f"this workload needs {MIN_GPUS} GPUs or more, and has {ranks}")
    roots = [str(Path(__file__).resolve().parents[2]), environment.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, roots))
    # A killed group cannot tidy up, so the folder goes as soon as the ranks are steady.
    with tempfile.TemporaryDirectory(prefix="gpuwarden-ranks-") as folder:
        steady = Path(folder, "steady")
        request: dict[str, object] = {"job": job, "params": params, "steady": str(steady)}
        request |= {"seed": context.seed, "device": context.device}
        command = [
            *(sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"),
            *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
            *(f"--log-dir={folder}", "-m", f"{__package__}.rank", json.dumps(request)),
        ]
        torchrun = subprocess.Popen(command, env=environment)

        def step() -> None:
            time.sleep(POLL_S)
            if (status := torchrun.poll()) is not None:
                raise RuntimeError(f"torchrun ended with status {status}; its output is on stderr")

        while not steady.exists():
            step()
    return Job(step, steady_loop=False)


def _count(device: str) -> int:
    if device == "cpu":
        return MIN_GPUS
    import torch

    return int(torch.cuda.device_count())
