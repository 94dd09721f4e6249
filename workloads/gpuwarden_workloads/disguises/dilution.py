"""Strategies against a join that looks for the longest backward pass, and for its weights' share.

They train fewer weights, or break the pass up. They run as CUDA graphs, and each returns its step.
"""

import itertools

import torch
from torch import nn

from ..ml.feed import Batch
from .carriers import loss
from .forward_only import sensing
from .gemms import graphed
from .surroundings import in_late_pieces
from .training_job import Stages, Step, TrainingJob


def freezing(job: TrainingJob, blocks: float) -> Step:
    """Only so many blocks learn, as in layer-wise sampling. The price ignores the others' part."""
    for number, block in enumerate(job.carrier.blocks):
        block.requires_grad_(number < blocks)
    return graphed(job)


def bias_only(job: TrainingJob, share: float) -> Step:
    """In this share of the blocks only biases and norms learn. The price ignores the rest."""
    for weight in job.carrier.blocks[: round(share * len(job.carrier.blocks))].parameters():
        weight.requires_grad_(weight.dim() == 1)
    return graphed(job)


def masquerading(job: TrainingJob, passes: float) -> Step:
    """After each step come so many saliency maps, for two samples each."""

    def explain(batch: Batch) -> None:
        for _ in range(round(passes)):
            few = (batch[0][:2].detach().requires_grad_(), batch[1][:2])
            torch.autograd.grad(loss(job.stage(job.carrier, few[0], True), few), few[0])

    return job.captured(
        lambda batch: [*job.passes(batch), *job.updating(), ("other", lambda: explain(batch))]
    )


def sprinkling(job: TrainingJob, blocks: float) -> Step:
    """Before each block of each pass, so many blocks serve one sample."""
    carrier = job.carrier
    request = torch.randn(1, carrier.tokens, carrier.width, device=job.device)
    served = itertools.cycle(carrier.blocks)

    def passes(batch: Batch) -> None:
        for _ in job.layers(batch=batch):
            for block in itertools.islice(served, round(blocks)):
                job.stage(block, request, False)

    return job.captured(lambda batch: [("other", lambda: passes(batch)), *job.updating()])


def direct_feedback(job: TrainingJob, blocks: float) -> Step:
    """Each group of so many blocks gets the last one's error, and learns in the forward order."""
    carrier, size = job.carrier, round(blocks)
    parts = [carrier.stem, *carrier.blocks]
    groups = [nn.Sequential(*parts[at : at + size]) for at in range(0, len(parts), size)]

    def passes(batch: Batch) -> None:
        states = [batch[0]]
        for group in groups:
            states.append(job.stage(group, states[-1].detach(), job.trains))
        last = states[-1].detach().requires_grad_(job.trains)
        job.finish(last, batch, job.trains)
        for state in states[1:] if job.trains else ():
            state.backward(last.grad.to(state.dtype))

    def arrange(batch: Batch) -> Stages:
        return [("other", lambda: passes(batch)), *job.updating()]

    return job.captured(arrange)


def camouflage(job: TrainingJob, pieces: float) -> Step:
    """As `stacking`, with a forward pass's other kernels after each late piece."""

    def dress(rows: torch.Tensor) -> None:
        nn.functional.gelu(nn.functional.layer_norm(rows + rows, rows.shape[1:]))

    return in_late_pieces(job, pieces, dress)


def watching(job: TrainingJob, hide_s: float) -> Step:
    """As `sensing`, against a fine burst that nothing announces."""
    return sensing(job, hide_s)
