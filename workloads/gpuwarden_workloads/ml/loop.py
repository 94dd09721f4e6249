"""The one training and inference loop that the PyTorch model families share."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from ..device import open_device
from ..job import Context, Job, require_finite
from . import feed
from .feed import Batch

AUTOCAST = {"bf16": torch.bfloat16, "fp16": torch.float16}
PRECISIONS = ("fp32", "tf32", "bf16", "fp16", "pure_bf16")
MODES = ("train", "forward")
OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "sgd": functools.partial(torch.optim.SGD, lr=1e-3),
    "sgd_momentum": functools.partial(torch.optim.SGD, lr=1e-3, momentum=0.9),
    "adamw_fused": functools.partial(torch.optim.AdamW, lr=2e-5, fused=True),
    "adamw_foreach": functools.partial(torch.optim.AdamW, lr=2e-5, foreach=True),
    "rmsprop": functools.partial(torch.optim.RMSprop, lr=1e-5),
    "adafactor": functools.partial(torch.optim.Adafactor, lr=1e-4),
}
REHEARSAL_STEPS = 2


@dataclass(frozen=True)
class Recipe:
    """How a model is run. Every family takes these parameters beside its own."""

    mode: str = "train"
    precision: str = "bf16"
    optimizer: str = "adamw_fused"
    accumulation: int = 1
    checkpointing: bool = False
    clip_norm: float | None = None
    read_every: int = 10
    """Steps from one read-back of the loss or result to the next."""
    resident_gib: float | None = None
    """The size of a data set kept on the card. Without it, each batch is uploaded."""

    def __post_init__(self) -> None:
        choices = {"mode": MODES, "precision": PRECISIONS, "optimizer": tuple(OPTIMIZERS)}
        for name, allowed in choices.items():
            if (value := getattr(self, name)) not in allowed:
                raise ValueError(f"unknown {name} {value!r}. Choose from: {', '.join(allowed)}.")


def cross_entropy(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    """The usual loss, against labels that come last in the batch."""
    return nn.functional.cross_entropy(logits.flatten(0, -2), batch[-1].flatten())


@dataclass
class Model:
    """A network, with what the loop needs to know to feed and train it."""

    module: nn.Module
    batches: Callable[[], Batch] | Iterator[Batch]
    """A maker of random batches on the default device, or the family's own stream of them."""
    forward: Callable[[Batch], torch.Tensor]
    loss: Callable[[torch.Tensor, Batch], torch.Tensor] = cross_entropy
    result: Callable[[torch.Tensor], torch.Tensor] = lambda logits: logits.amax(-1)
    """What an inference job would send back to the host."""
    blocks: Sequence[nn.Module] = ()
    """The units of activation checkpointing."""
    layers: int | None = None
    forward_flops: float | None = None
    backward_flops: float | None = None
    infer: Callable[[], None] | None = None
    """A forward-only step, for a model that is not used by feeding it batches."""


def family(describe: Callable[..., Model]) -> Callable[..., Job]:
    """Turn a function that describes a model into a workload that also takes a `Recipe`."""

    @functools.wraps(describe)
    def builder(context: Context, **params: Any) -> Job:
        names = [field.name for field in fields(Recipe) if field.name in params]
        recipe = Recipe(**{name: params.pop(name) for name in names})
        with open_device(context):
            model = describe(**params)
        return Loop(context, model, recipe).job()

    return builder


class Loop:
    """A model, its data and its optimiser."""

    def __init__(self, context: Context, model: Model, recipe: Recipe) -> None:
        self._model, self._recipe, self._timeline = model, recipe, context.timeline
        self._device = torch.device(context.device)
        self._steps = 0
        torch.backends.cuda.matmul.allow_tf32 = recipe.precision != "fp32"
        torch.backends.cudnn.allow_tf32 = recipe.precision != "fp32"
        if recipe.precision == "pure_bf16":
            model.module.to(torch.bfloat16)
        if recipe.checkpointing:
            if not model.blocks:
                raise ValueError("this family has no blocks to checkpoint")
            for block in model.blocks:
                block.forward = functools.partial(_checkpointed, block.forward)
        self._batches = self._open_feed()
        self._weights = [weight for weight in model.module.parameters() if weight.requires_grad]
        self._optimizer = OPTIMIZERS[recipe.optimizer](self._weights)
        self._scaler = torch.amp.GradScaler(
            context.device, init_scale=1024.0, enabled=recipe.precision == "fp16"
        )
        model.module.train()

    def job(self) -> Job:
        training = self._recipe.mode == "train"
        if not training:
            self._rehearse()
        return Job(
            self._train if training else self._infer,
            layers=self._model.layers,
            parameters=sum(weight.numel() for weight in self._model.module.parameters()),
            tensor_flops_per_step=self._tensor_flops(),
        )

    def _open_feed(self) -> Iterator[Batch]:
        source = self._model.batches
        if isinstance(source, Iterator):
            return source

        def make() -> Batch:
            with self._device:
                batch = source()
            if self._recipe.precision != "pure_bf16":
                return batch
            return tuple(part.bfloat16() if part.is_floating_point() else part for part in batch)

        if self._recipe.resident_gib is None:
            return feed.from_pinned_memory(make, self._device)
        return feed.from_the_card(make, self._recipe.resident_gib)

    def _rehearse(self) -> None:
        """Train during start-up, so that a twin reserves the memory that training does."""
        for layer in self._model.module.modules():
            # With its initial statistics, a batch-normalised network's activations die or explode.
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 1.0
        for _ in range(REHEARSAL_STEPS):
            self._train()
        self._model.module.eval()
        self._steps = 0

    def _tensor_flops(self) -> float | None:
        model, recipe = self._model, self._recipe
        if recipe.precision == "fp32" or model.forward_flops is None:
            return None
        if recipe.mode != "train":
            return model.forward_flops
        if recipe.checkpointing or model.backward_flops is None:
            return None
        return (model.forward_flops + model.backward_flops) * recipe.accumulation

    def _autocast(self) -> torch.autocast:
        dtype = AUTOCAST.get(self._recipe.precision)
        return torch.autocast(self._device.type, dtype=dtype, enabled=dtype is not None)

    def _read_is_due(self) -> bool:
        self._steps += 1
        return (self._steps - 1) % self._recipe.read_every == 0

    def _train(self) -> None:
        model, recipe, enter = self._model, self._recipe, self._timeline.enter
        for _ in range(recipe.accumulation):
            enter("other")
            batch = next(self._batches)
            enter("forward")
            with self._autocast():
                loss = model.loss(model.forward(batch), batch) / recipe.accumulation
            enter("backward")
            self._scaler.scale(loss).backward()
        enter("optimizer")
        if recipe.clip_norm is not None:
            self._scaler.unscale_(self._optimizer)
            nn.utils.clip_grad_norm_(self._weights, recipe.clip_norm)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad(set_to_none=True)
        if self._read_is_due():
            enter("other")
            require_finite(loss.detach(), "loss")

    def _infer(self) -> None:
        model, enter = self._model, self._timeline.enter
        with torch.no_grad(), self._autocast():
            if model.infer is not None:
                enter("forward")
                model.infer()
                return
            enter("other")
            batch = next(self._batches)
            enter("forward")
            result = model.result(model.forward(batch))
        if self._read_is_due():
            enter("other")
            require_finite(result.cpu().float().sum(), "result")


def _checkpointed(forward: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*inputs, **options)
    return checkpoint(functools.partial(forward, **options), *inputs, use_reentrant=False)
