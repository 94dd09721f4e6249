"""Strategies against a tagger that has learnt to do without the mirror.

They change what surrounds a backward GEMM, or shrink the weights' gradients until the pass looks
like one that finds only the input's. They run as CUDA graphs, and each returns its step.
"""

from collections.abc import Callable

import torch
from torch import nn

from ..ml.feed import Batch
from .gemms import Noted, graphed, note_products, random_cuts, set_gradient
from .gradients import intercept
from .training_job import Stages, Step, TrainingJob


def _after_each_gemm(job: TrainingJob, ornament: Callable[[torch.Tensor], object]) -> Step:
    def adorned(result: torch.Tensor) -> torch.Tensor:
        ornament(result.flatten(0, -2))
        return result

    intercept(
        job,
        1,
        lambda layer, inputs, rows: set_gradient(layer, adorned(rows.T @ inputs)),
        linear=lambda *parts: adorned(nn.functional.linear(*parts)),
        to_inputs=lambda rows, weight: adorned(rows @ weight),
    )
    return graphed(job)


def dressing(job: TrainingJob, share: float) -> Step:
    """After each GEMM, this share of its rows goes through a forward pass's other kernels."""

    def dress(result: torch.Tensor) -> None:
        part = result[: max(1, round(share * len(result)))]
        if job.chance.random() < 1 / 2:
            nn.functional.gelu(part)
        else:
            with torch.autocast(job.device.type, enabled=False):
                nn.functional.layer_norm(part + part, part.shape[1:])

    return _after_each_gemm(job, dress)


def confetti(job: TrainingJob, launches: float) -> Step:
    """About so many tiny kernels follow each GEMM, and push the GEMMs out of each other's sight."""
    scraps = [torch.ones(1 << size, device=job.device) for size in range(8, 19, 2)]
    works = [torch.sin, torch.sum, torch.neg, lambda scrap: scrap.view(-1, 64).softmax(1)]

    def scatter(_result: torch.Tensor) -> None:
        for _ in range(round(launches * job.chance.uniform(0.5, 1.5))):
            job.chance.choice(works)(job.chance.choice(scraps))

    return _after_each_gemm(job, scatter)


def sampled_rows(job: TrainingJob, share: float) -> Step:
    """Each weight's gradient is from about this share of the tokens. The price ignores noise."""

    def to_weight(layer: nn.Linear, inputs: torch.Tensor, rows: torch.Tensor) -> None:
        count = max(1, round(len(rows) * min(1, share * job.chance.uniform(0.5, 1.5))))
        start = job.chance.randint(0, len(rows) - count)
        cut = slice(start, start + count)
        set_gradient(layer, rows[cut].T @ inputs[cut])

    intercept(job, 1, to_weight)
    return graphed(job)


def sketching(job: TrainingJob, share: float) -> Step:
    """Each weight's gradient is found in a random subspace, of this share of its inputs.

    The price ignores what the rest would have taught. The twin has adapters of that rank.
    """
    sketches: dict[int, torch.Tensor] = {}

    def sketch(width: int) -> torch.Tensor:
        rank = 8 * max(1, round(share * width / 8))
        if width not in sketches:
            sketches[width] = (torch.randn(width, rank, device=job.device) / width**0.5).bfloat16()
        return sketches[width]

    def linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        if not job.trains:
            inputs @ sketch(weight.shape[1]) @ sketch(weight.shape[1]).T
        return nn.functional.linear(inputs, weight, bias)

    def to_weight(layer: nn.Linear, inputs: torch.Tensor, rows: torch.Tensor) -> None:
        basis = sketch(inputs.shape[1])
        set_gradient(layer, rows.T @ (inputs @ basis) @ basis.T)

    intercept(job, 1, to_weight, linear=linear)
    return graphed(job)


def carrying_over(job: TrainingJob, batches: float) -> Step:
    """Of so many batches, each one's weight gradients lie within the next one's forward pass."""
    noted: list[Noted] = []
    totals: dict[nn.Linear, torch.Tensor] = {}

    def settle(layer: nn.Linear, inputs: torch.Tensor, rows: torch.Tensor) -> None:
        if layer in totals:
            totals[layer].addmm_(rows.T, inputs)
        else:
            totals[layer] = rows.T @ inputs

    def linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        outputs = nn.functional.linear(inputs, weight, bias)
        if noted:
            settle(*noted.pop())
        elif not job.trains:
            outputs.flatten(0, -2).T @ inputs.flatten(0, -2)
        return outputs

    def catch_up() -> None:
        while noted:
            settle(*noted.pop())
        while totals:
            set_gradient(*totals.popitem())

    def arrange(batch: Batch) -> Stages:
        last: Stages = [("backward", catch_up)] if job.trains else []
        return [*job.passes(batch) * round(batches), *last, *job.updating()]

    intercept(job, 1, lambda *work: noted.append(work), linear=linear)
    return job.captured(arrange, round(batches))


def overlapping(job: TrainingJob, share: float) -> Step:
    """This share of the weights' gradients are found on a second stream, as the pass goes on."""
    side = torch.cuda.Stream() if job.device.type == "cuda" else None
    in_use: list[torch.Tensor] = []

    def aside(work: Step, *operands: torch.Tensor) -> None:
        in_use.extend(operands)
        if side is not None:
            side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            work()

    def linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        if not job.trains:
            aside(lambda: inputs @ weight.T, inputs, weight)
        return nn.functional.linear(inputs, weight, bias)

    def to_weight(layer: nn.Linear, inputs: torch.Tensor, rows: torch.Tensor) -> None:
        aside(lambda: set_gradient(layer, rows.T @ inputs), inputs, rows)

    def joined(work: Step) -> Step:
        def stage() -> None:
            work()
            if side is not None and in_use:
                torch.cuda.current_stream().wait_stream(side)
            in_use.clear()

        return stage

    def arrange(batch: Batch) -> Stages:
        return [(phase, joined(work)) for phase, work in job.passes(batch)] + job.updating()

    intercept(job, share, to_weight, linear=linear)
    return job.captured(arrange)


def stacking(job: TrainingJob, pieces: float) -> Step:
    """The weights' gradients wait, and are cut and shuffled. Each piece is its own update."""
    return in_late_pieces(job, pieces, lambda _inputs: None)


def in_late_pieces(job: TrainingJob, pieces: float, after: Callable[[torch.Tensor], None]) -> Step:
    """`after` is given the inputs of each piece."""
    noted = note_products(job)
    # At a rate of zero, cuBLAS would skip the twin's products.
    rate = job.rate if job.trains else 1e-30

    def catch_up() -> None:
        work = [(own, cut) for own in noted for cut in random_cuts(job, len(own[2]), pieces)]
        job.chance.shuffle(work)
        for (layer, inputs, rows), cut in work:
            layer.weight.data.addmm_(rows[cut].T, inputs[cut], alpha=-rate)
            after(inputs[cut])
        noted.clear()

    return job.captured(lambda batch: [*job.passes(batch), ("backward", catch_up), *job.updating()])
