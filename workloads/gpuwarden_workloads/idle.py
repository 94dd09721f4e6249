"""A GPU that does nothing."""

import time

from .job import GIB, Context, Job

NAP_S = 0.02


def empty(context: Context) -> Job:
    """No CUDA context at all."""
    return Job(lambda: time.sleep(NAP_S), steady_loop=False)


def holding_memory(context: Context, *, gib: float) -> Job:
    """A context and an allocation, like a forgotten notebook."""
    import torch

    held = torch.ones(int(gib * GIB) // 4, device=context.device)
    held[0].item()
    # The timeline stays on the host's clock, since even recording events is GPU activity.
    context.peak_bytes = lambda: int(held.nbytes)
    return empty(context)
