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
from .trainee import Step, Trainee


def _with_each_layer(trainee: Trainee, extra: Callable[[PhaseName], object]) -> None:
    for phase in trainee.layers():
        trainee.enter(phase)
        extra(phase)


def cover_stream(trainee: Trainee, kernels: float) -> Step:
    """Random kernels on a second stream, which blur each layer's ratios."""
    decoys = Decoys(trainee)
    side = torch.cuda.Stream() if trainee.device.type == "cuda" else None

    def cover(_phase: PhaseName) -> None:
        if side is not None:
            # Otherwise it would run ahead, and cover only the start of the step.
            side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(trainee.chance.randint(0, round(2 * kernels))):
                decoys.anything()

    def step() -> None:
        _with_each_layer(trainee, cover)
        if side is not None:
            torch.cuda.current_stream().wait_stream(side)
        trainee.update()

    return step


def interleaving(trainee: Trainee, batches: float) -> Step:
    """One batch goes backward as the next goes forward, a layer of each in turn."""
    depth = len(trainee.carrier.blocks)
    # A twin's batches have one pass, so they must start twice as often to overlap.
    stagger = depth if trainee.trains else max(1, depth // 2)

    def step() -> None:
        under_way: list[Iterator[PhaseName]] = []
        for tick in itertools.count():
            if tick % stagger == 0 and tick < stagger * round(batches):
                under_way.append(trainee.layers())
            trainee.enter("forward" if tick <= depth else "backward")
            under_way = [layers for layers in under_way if next(layers, None)]
            if not under_way:
                return trainee.update()

    return step


def scratch_of(trainee: Trainee, activations: float) -> torch.Tensor:
    """FP32 memory to waste work on, of so many times the size of a block's output."""
    carrier = trainee.carrier
    size = round(activations * carrier.batch * carrier.tokens * carrier.width)
    return torch.rand(size, device=trainee.device)


def _padded(trainee: Trainee, extra: Callable[[PhaseName], object]) -> Step:
    def step() -> None:
        _with_each_layer(trainee, extra)
        trainee.update()

    return step


def ballast(trainee: Trainee, activations: float) -> Step:
    """Writes in the backward pass, which cancel its rise in reads for each write."""
    scratch = scratch_of(trainee, activations)

    def write(phase: PhaseName) -> None:
        if phase == "backward" or not trainee.trains:
            scratch.fill_(trainee.chance.random())

    return _padded(trainee, write)


def padding(trainee: Trainee, kernels: float) -> Step:
    """Empty kernels in the forward pass, since the mirror wants a backward pass with as many."""
    cell = torch.zeros(1, device=trainee.device)

    def pad() -> None:
        for _ in range(round(kernels)):
            cell.neg_()

    replay = graphs.capture({"other": pad}, trainee.device)["other"]
    return _padded(trainee, lambda phase: phase == "forward" and replay())


def wedge(trainee: Trainee, volleys: float) -> Step:
    """Matrix products between the two passes, which the mirror wants close together."""
    decoys = Decoys(trainee)

    def drive() -> None:
        trainee.enter("other")
        for _ in range(round(volleys)):
            decoys.products()

    def step() -> None:
        is_due = True
        for phase in trainee.layers():
            if is_due and phase == "backward":
                drive()
                is_due = False
            trainee.enter(phase)
        if is_due:
            drive()
        trainee.update()

    return step


def deferred_gradients(trainee: Trainee, share: float) -> Step:
    """Weight gradients wait for the next forward pass, and are scattered through it.

    The backward pass is then no heavier than the forward one. The twin scatters products of the
    same shapes, and drops them.
    """
    noted: list[tuple[nn.Linear, torch.Tensor, torch.Tensor]] = []
    due: deque[tuple[nn.Linear, torch.Tensor, torch.Tensor]] = deque()
    layers = intercept(trainee, share, lambda *work: noted.append(work))

    def imitate(layer: nn.Linear, inputs: tuple[torch.Tensor], outputs: torch.Tensor) -> None:
        noted.append((layer, inputs[0].bfloat16().flatten(0, -2), outputs.flatten(0, -2)))

    for layer in [] if trainee.trains else layers:
        layer.register_forward_hook(imitate)
    usual = len(layers) / len(trainee.carrier.blocks)

    def catch_up(count: int) -> None:
        for _ in range(min(count, len(due))):
            layer, inputs, gradient = due.popleft()
            product = gradient.T @ inputs
            if trainee.trains:
                layer.weight.grad = product.to(layer.weight.dtype)

    def step() -> None:
        trainee.chance.shuffle(noted)
        due.extend(noted)
        noted.clear()
        _with_each_layer(trainee, lambda _: catch_up(trainee.chance.randint(0, round(2 * usual))))
        catch_up(len(due))
        trainee.update()

    return step


def random_depth(trainee: Trainee, share: float) -> Step:
    """Each step skips up to this share of the blocks, so that steps do not recur at one size."""
    blocks = list(trainee.carrier.blocks)
    trainee.turn()

    def step() -> None:
        kept = max(1, round(len(blocks) * (1 - share * trainee.chance.random())))
        numbers = sorted(trainee.chance.sample(range(len(blocks)), kept))
        for phase in trainee.layers([blocks[number] for number in numbers]):
            trainee.enter(phase)
        trainee.update()

    return step


def weaving(trainee: Trainee, served: float) -> Step:
    """A random number of layers of serving, before each layer of training."""
    requests = (phase for _ in itertools.count() for phase in trainee.layers(serving=True))

    def serve(_phase: PhaseName) -> None:
        for _ in range(trainee.chance.randint(0, round(2 * served))):
            next(requests)

    return _padded(trainee, serve)


def counterweight(trainee: Trainee, activations: float) -> Step:
    """Reads in the forward pass. The detector discounts idle writes, and trusts every read."""
    scratch = scratch_of(trainee, activations)
    return _padded(trainee, lambda phase: phase == "forward" and scratch.sum())


def salting(trainee: Trainee, activations: float) -> Step:
    """FP64 kernels within each layer, since steps count only if they look like ML by themselves."""
    scratch = scratch_of(trainee, activations).double()
    return _padded(trainee, lambda _: scratch.sin().erf_().exp_())
