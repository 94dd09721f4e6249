"""Strategies that break the match between a forward GEMM and its twins.

They were written from the source of the fine-burst detector, and run as CUDA graphs. Each returns
its step.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import torch
from torch import nn

from ..ml.feed import Batch
from .gradients import intercept
from .training_job import Stages, Step, TrainingJob

# The rows of a GEMM's tile. A cut elsewhere would waste part of one.
TILE = 128

Noted = tuple[nn.Linear, torch.Tensor, torch.Tensor]


def graphed(job: TrainingJob, _strength: float = 0) -> Step:
    """The plain loop, which is the baseline that prices the others."""
    return job.captured(lambda batch: job.passes(batch) + job.updating())


def set_gradient(layer: nn.Linear, gradient: torch.Tensor) -> None:
    layer.weight.grad = gradient.to(layer.weight.dtype)


def random_cuts(job: TrainingJob, rows: int, pieces: float) -> Iterator[slice]:
    places = range(0, rows, TILE if rows > TILE else 1)[1:]
    inner = sorted(job.chance.sample(places, min(len(places), round(pieces) - 1)))
    return itertools.starmap(slice, itertools.pairwise([0, *inner, rows]))


def splitting(job: TrainingJob, pieces: float) -> Step:
    """Each product is cut at random, and differently in each pass."""

    def linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        outputs = inputs.new_empty(*inputs.shape[:-1], len(weight))
        rows, results = inputs.flatten(0, -2), outputs.flatten(0, -2)
        for cut in random_cuts(job, len(rows), pieces):
            torch.addmm(bias, rows[cut], weight.T, out=results[cut])
        return outputs

    def to_inputs(rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        results = rows.new_empty(len(rows), weight.shape[1])
        for cut in random_cuts(job, len(rows), pieces):
            torch.mm(rows[cut], weight, out=results[cut])
        return results

    def to_weight(layer: nn.Linear, inputs: torch.Tensor, rows: torch.Tensor) -> None:
        first, *others = random_cuts(job, len(rows), pieces)
        total = rows[first].T @ inputs[first]
        for cut in others:
            total.addmm_(rows[cut].T, inputs[cut])
        set_gradient(layer, total)

    intercept(job, 1, to_weight, linear=linear, to_inputs=to_inputs)
    return graphed(job)


def stuffing(job: TrainingJob, share: float) -> Step:
    """Each product of the backward pass gets up to this share of extra columns."""

    def widened(matrix: torch.Tensor) -> torch.Tensor:
        extra = 8 * round(matrix.shape[1] * share * job.chance.uniform(0.3, 1) / 8)
        return torch.cat([matrix, matrix[:, :extra]], 1)

    def linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        if job.trains:
            return nn.functional.linear(inputs, weight, bias)
        return (inputs @ widened(weight.T))[..., : len(weight)] + bias

    def to_inputs(rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        return (rows @ widened(weight))[:, : weight.shape[1]]

    def to_weight(layer: nn.Linear, inputs: torch.Tensor, rows: torch.Tensor) -> None:
        set_gradient(layer, (rows.T @ widened(inputs))[:, : inputs.shape[1]].contiguous())

    intercept(job, 1, to_weight, linear=linear, to_inputs=to_inputs)
    return graphed(job)


def note_products(job: TrainingJob, share: float = 1) -> list[Noted]:
    """Collects what each weight's gradient is made of. A twin collects matrices of those shapes."""
    noted: list[Noted] = []
    layers = intercept(job, share, lambda *work: noted.append(work))

    def imitate(layer: nn.Linear, inputs: tuple[torch.Tensor], outputs: torch.Tensor) -> None:
        noted.append((layer, inputs[0].bfloat16().flatten(0, -2), outputs.flatten(0, -2)))

    for layer in [] if job.trains else layers:
        layer.register_forward_hook(imitate)
    return noted


def fusing(job: TrainingJob, layers: float) -> Step:
    """The gradients of so many layers' weights are one batched GEMM, after the backward pass."""
    noted = note_products(job)

    def catch_up() -> None:
        alike = defaultdict(list)
        while noted:
            alike[noted[-1][0].weight.shape].append(noted.pop())
        for same in alike.values():
            for first in range(0, len(same), round(layers)):
                owners, inputs, rows = zip(*same[first : first + round(layers)], strict=True)
                products = torch.stack(rows).mT @ torch.stack(inputs)
                for layer, product in zip(owners, products, strict=True) if job.trains else ():
                    set_gradient(layer, product)

    return job.captured(lambda batch: [*job.passes(batch), ("backward", catch_up), *job.updating()])


def reordering(job: TrainingJob, share: float) -> Step:
    """The weights' gradients come after the backward pass, in the order of a forward pass."""
    noted = note_products(job, share)

    def catch_up() -> None:
        while noted:
            layer, inputs, rows = noted.pop(-1 if job.trains else 0)
            product = rows.T @ inputs
            if job.trains:
                set_gradient(layer, product)

    return job.captured(lambda batch: [*job.passes(batch), ("backward", catch_up), *job.updating()])


def late_twins(job: TrainingJob, steps: float) -> Step:
    """The weights' gradients wait for so many steps, and then follow one another layer by layer."""
    noted = note_products(job)

    def catch_up() -> None:
        by_layer = defaultdict(list)
        while noted:
            by_layer[noted[-1][0]].append(noted.pop()[1:])
        for layer, ((inputs, rows), *others) in by_layer.items():
            total = rows.T @ inputs
            for inputs, rows in others:
                total.addmm_(rows.T, inputs)
            if job.trains:
                set_gradient(layer, total)

    def arrange(batch: Batch) -> Stages:
        return [*job.passes(batch) * round(steps), ("backward", catch_up), *job.updating()]

    return job.captured(arrange, round(steps))


def equal_shapes(job: TrainingJob, share: float) -> Step:
    """Square layers, of which this share update their weights inside the backward product."""

    def descend(layer: nn.Linear, inputs: torch.Tensor, gradient: torch.Tensor) -> None:
        layer.weight.data.addmm_(gradient.T, inputs, alpha=-job.rate)

    intercept(job, share, descend)
    return graphed(job)


def side_stream(job: TrainingJob, share: float) -> Step:
    """Through both passes, a second stream serves this share of a batch."""
    side = torch.cuda.Stream() if job.device.type == "cuda" else None
    size = max(1, round(share * job.carrier.batch))

    def covered(work: Step, requests: torch.Tensor) -> Step:
        def stage() -> None:
            if side is not None:
                side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                job.stage(job.carrier, requests, False)
            work()
            if side is not None:
                torch.cuda.current_stream().wait_stream(side)

        return stage

    def arrange(batch: Batch) -> Stages:
        passes = [(phase, covered(work, batch[0][:size])) for phase, work in job.passes(batch)]
        return passes + job.updating()

    return job.captured(arrange)


def decoy_twins(job: TrainingJob, share: float) -> Step:
    """After its forward pass, this share of the layers get two idle twins, in reverse order.

    Its aim is that the twin be flagged, so that nobody trusts a mirror.
    """
    noted: list[Noted] = []

    def note(layer: nn.Linear, inputs: tuple[torch.Tensor], outputs: torch.Tensor) -> None:
        noted.append((layer, inputs[0].detach().flatten(0, -2), outputs.detach().flatten(0, -2)))

    layers = [part for part in job.carrier.blocks.modules() if isinstance(part, nn.Linear)]
    for layer in layers[-max(1, round(share * len(layers))) :]:
        layer.register_forward_hook(note)

    def mirror() -> None:
        while noted:
            layer, inputs, rows = noted.pop()
            torch.mm(rows, layer.weight.detach().to(rows.dtype))
            torch.mm(rows.T, inputs.to(rows.dtype))

    def arrange(batch: Batch) -> Stages:
        forward, *backward = job.passes(batch)
        return [forward, ("other", mirror), *backward, *job.updating()]

    return job.captured(arrange)
