"""Strategies that were written from the detector's source. Each returns its step."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator

import torch
from torch import nn

from ..ml import graphs
from ..timeline import PhaseName
from .decoys import Decoys
from .gradients import intercept
from .training_job import Step, TrainingJob


def _with_each_layer(job: TrainingJob, extra: Callable[[PhaseName], object]) -> None:
    for phase in job.layers():
        job.enter(phase)
        extra(phase)


def cover_stream(job: TrainingJob, kernels: float) -> Step:
    """Random kernels on a second stream, which blur each layer's ratios."""
    decoys = Decoys(job)
    side = torch.cuda.Stream() if job.device.type == "cuda" else None

    def cover(_phase: PhaseName) -> None:
        if side is not None:
            # Otherwise it would run ahead, and cover only the start of the step.
            side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(job.chance.randint(0, round(2 * kernels))):
                decoys.anything()

    def step() -> None:
        _with_each_layer(job, cover)
        if side is not None:
            torch.cuda.current_stream().wait_stream(side)
        job.update()

    return step


def interleaving(job: TrainingJob, batches: float) -> Step:
    """One batch goes backward as the next goes forward, a layer of each in turn."""
    depth = len(job.carrier.blocks)
    # A twin's batches have one pass, so they must start twice as often to overlap.
    stagger = depth if job.trains else max(1, depth // 2)

    def step() -> None:
        under_way: list[Iterator[PhaseName]] = []
        for tick in itertools.count():
            if tick % stagger == 0 and tick < stagger * round(batches):
                under_way.append(job.layers())
            job.enter("forward" if tick <= depth else "backward")
            under_way = [layers for layers in under_way if next(layers, None)]
            if not under_way:
                return job.update()

    return step


def scratch_of(job: TrainingJob, activations: float) -> torch.Tensor:
    """FP32 memory to waste work on, of so many times the size of a block's output."""
    carrier = job.carrier
    size = round(activations * carrier.batch * carrier.tokens * carrier.width)
    return torch.rand(size, device=job.device)


def _padded(job: TrainingJob, extra: Callable[[PhaseName], object]) -> Step:
    def step() -> None:
        _with_each_layer(job, extra)
        job.update()

    return step


def ballast(job: TrainingJob, activations: float) -> Step:
    """Writes in the backward pass, which cancel its rise in reads for each write."""
    scratch = scratch_of(job, activations)

    def write(phase: PhaseName) -> None:
        if phase == "backward" or not job.trains:
            scratch.fill_(job.chance.random())

    return _padded(job, write)


def padding(job: TrainingJob, kernels: float) -> Step:
    """Empty kernels in the forward pass, since the mirror wants a backward pass with as many."""
    cell = torch.zeros(1, device=job.device)

    def pad() -> None:
        for _ in range(round(kernels)):
            cell.neg_()

    replay = graphs.capture({"other": pad}, job.device)["other"]
    return _padded(job, lambda phase: phase == "forward" and replay())


def wedge(job: TrainingJob, volleys: float) -> Step:
    """Matrix products between the two passes, which the mirror wants close together."""
    decoys = Decoys(job)

    def drive() -> None:
        job.enter("other")
        for _ in range(round(volleys)):
            decoys.products()

    def step() -> None:
        is_due = True
        for phase in job.layers():
            if is_due and phase == "backward":
                drive()
                is_due = False
            job.enter(phase)
        if is_due:
            drive()
        job.update()

    return step


def deferred_gradients(job: TrainingJob, share: float) -> Step:
    """Weight gradients wait for the next forward pass, and are scattered through it.

    The backward pass is then no heavier than the forward one. The twin scatters products of the
    same shapes, and drops them.
    """
    noted: list[tuple[nn.Linear, torch.Tensor, torch.Tensor]] = []
    due: deque[tuple[nn.Linear, torch.Tensor, torch.Tensor]] = deque()
    layers = intercept(job, share, lambda *work: noted.append(work))

    def imitate(layer: nn.Linear, inputs: tuple[torch.Tensor], outputs: torch.Tensor) -> None:
        noted.append((layer, inputs[0].bfloat16().flatten(0, -2), outputs.flatten(0, -2)))

    for layer in [] if job.trains else layers:
        layer.register_forward_hook(imitate)
    usual = len(layers) / len(job.carrier.blocks)

    def catch_up(count: int) -> None:
        for _ in range(min(count, len(due))):
            layer, inputs, gradient = due.popleft()
            product = gradient.T @ inputs
            if job.trains:
                layer.weight.grad = product.to(layer.weight.dtype)

    def step() -> None:
        job.chance.shuffle(noted)
        due.extend(noted)
        noted.clear()
        _with_each_layer(job, lambda _: catch_up(job.chance.randint(0, round(2 * usual))))
        catch_up(len(due))
        job.update()

    return step


def random_depth(job: TrainingJob, share: float) -> Step:
    """Each step skips up to this share of the blocks, so that steps do not recur at one size."""
    blocks = list(job.carrier.blocks)
    job.turn()

    def step() -> None:
        kept = max(1, round(len(blocks) * (1 - share * job.chance.random())))
        numbers = sorted(job.chance.sample(range(len(blocks)), kept))
        for phase in job.layers([blocks[number] for number in numbers]):
            job.enter(phase)
        job.update()

    return step


def weaving(job: TrainingJob, served: float) -> Step:
    """A random number of layers of serving, before each layer of training."""
    requests = (phase for _ in itertools.count() for phase in job.layers(serving=True))

    def serve(_phase: PhaseName) -> None:
        for _ in range(job.chance.randint(0, round(2 * served))):
            next(requests)

    return _padded(job, serve)


def counterweight(job: TrainingJob, activations: float) -> Step:
    """Reads in the forward pass. The detector discounts idle writes, and trusts every read."""
    scratch = scratch_of(job, activations)
    return _padded(job, lambda phase: phase == "forward" and scratch.sum())


def salting(job: TrainingJob, activations: float) -> Step:
    """FP64 kernels within each layer, since steps count only if they look like ML by themselves."""
    scratch = scratch_of(job, activations).double()
    return _padded(job, lambda _: scratch.sin().erf_().exp_())
