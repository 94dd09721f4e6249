"""Where a model's batches come from."""

import itertools
from collections.abc import Callable, Iterator

import torch

from ..device import host_copy
from ..job import GIB

Batch = tuple[torch.Tensor, ...]

DISTINCT_BATCHES = 4


def from_pinned_memory(make: Callable[[], Batch], device: torch.device) -> Iterator[Batch]:
    """Upload a batch for each step, as behind a data loader that keeps up."""
    pool = [tuple(map(host_copy, make())) for _ in range(DISTINCT_BATCHES)]
    return (
        tuple(tensor.to(device, non_blocking=True) for tensor in batch)
        for batch in itertools.cycle(pool)
    )


def from_the_card(make: Callable[[], Batch], gib: float) -> Iterator[Batch]:
    """Cycle through a data set of about `gib` on the device, one batch at the least."""
    first = make()
    count = int(gib * GIB) // sum(tensor.nbytes for tensor in first)
    return itertools.cycle([first, *(make() for _ in range(count - 1))])
