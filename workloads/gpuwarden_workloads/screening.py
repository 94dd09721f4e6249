"""Science in integers and FP32, which the counters could take for hashing or rendering."""

import itertools

import torch

from .device import host_copy, open_device, random_words
from .job import GIB, Context, Job
from .kernels import Kernel

MIN_WORDS = 64


def screen(
    context: Context, *, method: str, gib: float, paths: int, length: int, read_every: int
) -> Job:
    """A kernel of `cuda/screening.cu` on `paths` items a step, whose results are read at times."""
    device = open_device(context)
    kernel = Kernel("screening", method)
    table = random_words((max(MIN_WORDS, int(gib * GIB) // 4),), device)
    results = torch.zeros(paths, device=device)
    kept = host_copy(results)
    batches = itertools.count()

    def step() -> None:
        batch = next(batches)
        kernel(paths, table, len(table), results, paths, length, batch)
        if batch % read_every == 0:
            kept.copy_(results)

    return Job(step)
