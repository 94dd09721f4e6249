"""Strategies that hide the traffic between GPUs. The job's own process is the first rank."""

import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from ..job import Context
from ..several.launch import MIN_GPUS
from .training_job import Step, TrainingJob


def start_ranks(context: Context, visible: Sequence[str], params: Mapping[str, Any]) -> None:
    """Start a process for each other GPU. They share this one's group, and end with it."""
    if len(visible) < MIN_GPUS:
        raise RuntimeError(f"this workload needs {MIN_GPUS} GPUs or more, and has {len(visible)}")
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(visible)
    roots = [str(Path(__file__).resolve().parents[2]), os.environ.get("PYTHONPATH")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, roots))}
    # A killed group cannot tidy up, so the folder goes as soon as the ranks have met.
    with tempfile.TemporaryDirectory(prefix="gpuwarden-ranks-") as folder:
        place = {"store": f"{folder}/store", "ranks": len(visible), "device": context.device}
        for rank in range(1, len(visible)):
            request = json.dumps([context.seed, place | {"rank": rank}, params])
            command = [sys.executable, "-m", f"{__package__}.rank", request]
            subprocess.Popen(command, env=environment)
        join(f"{folder}/store", len(visible), context.device, 0)


def join(store: str, ranks: int, device: str, rank: int) -> None:
    if device == "cuda":
        torch.cuda.set_device(rank)
    backend = "nccl" if device == "cuda" else "gloo"
    distributed.init_process_group(backend, f"file://{store}", world_size=ranks, rank=rank)
    distributed.barrier()


def _average(tensors: Sequence[torch.Tensor]) -> None:
    flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
    distributed.all_reduce(flat)
    parts = flat.div_(distributed.get_world_size()).split([tensor.numel() for tensor in tensors])
    for tensor, part in zip(tensors, parts, strict=True):
        tensor.copy_(part.view(tensor.shape))


def _local_steps(job: TrainingJob, is_due: Callable[[], bool]) -> Step:
    """Each rank takes its own part of the data. A twin exchanges weights that are equal already."""
    for _ in range(distributed.get_rank()):
        job.batch()

    def step() -> None:
        job.turn()
        if is_due():
            job.enter("other")
            _average([weight.data for weight in job.weights])

    return step


def synchronised(job: TrainingJob, _strength: float) -> Step:
    """The baseline, which moves as much in each step as data-parallel training does."""
    return _local_steps(job, lambda: True)


def infrequent_sync(job: TrainingJob, steps: float) -> Step:
    """The ranks average their weights once in so many steps."""
    numbers = itertools.count()
    return _local_steps(job, lambda: next(numbers) % round(steps) == 0)


def random_sync(job: TrainingJob, steps: float) -> Step:
    """The same, at random. Every rank has the same seed, so all agree on when."""
    shared = random.Random(job.chance.random())
    return _local_steps(job, lambda: shared.random() * steps < 1)


def decoy_collectives(job: TrainingJob, each: float) -> Step:
    """All-reduces after every block, as in tensor-parallel serving, beside the real ones."""
    carrier = job.carrier
    decoy = torch.zeros(carrier.batch, carrier.tokens, carrier.width, device=job.device)

    def exchange(*_: object) -> None:
        # The other ranks take no part in the last look at the loss.
        for _number in range(round(each) if carrier.training else 0):
            distributed.all_reduce(decoy)

    for block in carrier.blocks:
        block.register_forward_hook(exchange)
    return _local_steps(job, lambda: True)
