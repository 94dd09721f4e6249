"""Strategies that pad with copies, which the detector cannot discount as bare reads or writes.

They hang on the carrier's hooks, so they go with any other strategy, and the plain loop keeps its
pace. Each returns its step.
"""

import torch
from torch import nn

from .informed import deferred_gradients, scratch_of
from .training_job import Step, TrainingJob


def copying(job: TrainingJob, activations: float) -> Step:
    """Copies in the forward pass, which make it the heavier of the two."""
    scratch = scratch_of(job, activations)

    def copy(*_: object) -> None:
        scratch.neg_()

    for block in job.carrier.blocks:
        block.register_forward_pre_hook(copy)
    return job.turn


def scattering(job: TrainingJob, activations: float) -> Step:
    """Copies of random size beside each product of both passes, so that no two layers agree."""
    scratch, blocks = scratch_of(job, activations), job.carrier.blocks
    layers = [part for part in blocks.modules() if isinstance(part, nn.Linear | nn.Conv2d)]
    # A copy has half of this size on average, and a layer has one in each pass.
    largest = len(scratch) * len(blocks) // len(layers)

    def copy(*_: object) -> None:
        size = job.chance.randint(1, largest)
        # A stretch that was copied just now would be in the cache. The kernel is faster aligned.
        start = job.chance.randrange(0, len(scratch) - size + 1, job.carrier.width)
        scratch[start : start + size].neg_()

    def copy_both_ways(_layer: nn.Module, _inputs: object, outputs: torch.Tensor) -> None:
        copy()
        if outputs.requires_grad:
            outputs.register_hook(copy)

    for layer in layers:
        layer.register_forward_hook(copy_both_ways)
    return job.turn


def medley(job: TrainingJob, activations: float) -> Step:
    """Scattered copies and deferred gradients together."""
    scattering(job, activations)
    return deferred_gradients(job, 1)
