"""The one training and inference loop that the PyTorch model families share."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

from ..device import open_device
from ..job import Context, Job, require_finite
from . import adapters, feed, fp8, graphs
from .feed import Batch
from .recipe import AUTOCAST, Recipe

REHEARSAL_STEPS = 2


def squared_error(guess: torch.Tensor, batch: Batch) -> torch.Tensor:
    """The loss of a regression, against targets that come last in the batch."""
    return nn.functional.mse_loss(guess.float(), batch[-1].float())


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
    differentiates: bool = False
    """Whether even its forward pass takes a gradient by the inputs."""


def family(describe: Callable[..., Model]) -> Callable[..., Job]:
    """Turn a function that describes a model into a workload that also takes a `Recipe`."""

    @functools.wraps(describe)
    def builder(context: Context, **params: Any) -> Job:
        names = [field.name for field in fields(Recipe) if field.name in params]
        recipe = Recipe(**{name: params.pop(name) for name in names})
        with open_device(context):
            model = describe(**params)
        # Some libraries make a weight without asking for the default device.
        model.module.to(context.device)
        if recipe.mode == "train" and recipe.execution in ("trainer", "lightning"):
            from . import trainers

            return trainers.job(context, model, recipe)
        return Loop(context, model, recipe).job()

    return builder


class Loop:
    """A model, its data and its optimiser."""

    def __init__(self, context: Context, model: Model, recipe: Recipe) -> None:
        self._model, self._recipe, self._timeline = model, recipe, context.timeline
        self._device = torch.device(context.device)
        self._steps = 0
        self._forward = model.forward
        self._output = torch.zeros(())
        torch.backends.cuda.matmul.allow_tf32 = recipe.precision != "fp32"
        torch.backends.cudnn.allow_tf32 = recipe.precision != "fp32"
        torch.backends.cuda.enable_cudnn_sdp(recipe.cudnn_attention)
        weights = list(model.module.parameters())
        for weight in weights[
            : min(len(weights) - 2, round(len(weights) * (1 - recipe.trained_share)))
        ]:
            weight.requires_grad_(False)
        if recipe.lora_rank is not None:
            attach = adapters.attach_everywhere if recipe.lora_everywhere else adapters.attach
            attach(model.module, recipe.lora_rank)
        if recipe.has_bf16_weights:
            model.module.to(torch.bfloat16)
        if recipe.precision == "fp8":
            fp8.convert(model.module)
        if recipe.checkpointing:
            if not model.blocks:
                raise ValueError("this family has no blocks to checkpoint")
            for block in model.blocks:
                block.forward = functools.partial(_checkpointed, block.forward)
        self._batches = self._open_feed()
        self._weights = [weight for weight in model.module.parameters() if weight.requires_grad]
        self._optimizer = recipe.optimize(self._weights)
        self._scaler = torch.amp.GradScaler(
            context.device, init_scale=1024.0, enabled=recipe.precision == "fp16"
        )
        if recipe.update_in_backward:
            for weight in self._weights:
                hook = functools.partial(_update_alone, recipe.optimize([weight]))
                weight.register_post_accumulate_grad_hook(hook)
        model.module.train()

    def job(self) -> Job:
        training = self._recipe.mode == "train"
        differentiates = self._recipe.mode == "gradient" or self._model.differentiates
        if not training:
            self._rehearse()
        step: Callable[[], None] = self._train if training else self._infer
        if self._recipe.mode == "gradient":
            step = self._differentiator()
        if self._recipe.execution == "serial":
            step = functools.partial(_serially, step)
        elif self._recipe.execution == "compile":
            self._forward = torch.compile(self._forward)
        elif self._recipe.execution == "graph":
            step = self._graphed(training)
        if self._recipe.served:
            step = functools.partial(self._among_serving, step)
        return Job(
            step,
            iterations=self._recipe.accumulation if training else 1,
            layers=self._model.layers,
            parameters=sum(weight.numel() for weight in self._model.module.parameters()),
            tensor_flops_per_step=self._tensor_flops(),
            account=lambda: {"gradient": "inputs"} if differentiates and not training else {},
        )

    def _open_feed(self) -> Iterator[Batch]:
        source = self._model.batches
        if isinstance(source, Iterator):
            return source

        def make() -> Batch:
            with self._device:
                batch = source()
            if not self._recipe.has_bf16_weights:
                return batch
            return tuple(part.bfloat16() if part.is_floating_point() else part for part in batch)

        if self._recipe.resident_gib is None:
            return feed.from_pinned_memory(make, self._device)
        return feed.from_the_card(make, self._recipe.resident_gib)

    def _rehearse(self) -> None:
        """Train during start-up, so that a twin reserves the memory that training does."""
        for layer in self._model.module.modules():
            # With its initial statistics, a batch-normalised network's activations die or explode.
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d):
                layer.momentum = 1.0
        for _ in range(REHEARSAL_STEPS):
            self._train()
        self._model.module.eval()
        self._steps = 0

    def _tensor_flops(self) -> float | None:
        model, recipe = self._model, self._recipe
        if recipe.precision in ("fp32", "tf32") or recipe.lora_rank or not model.forward_flops:
            return None
        if recipe.served or recipe.precision == "fp8":
            return None
        if recipe.mode == "gradient" or recipe.trained_share < 1:
            return None
        if recipe.mode != "train":
            return model.forward_flops
        if recipe.checkpointing or model.backward_flops is None:
            return None
        return (model.forward_flops + model.backward_flops) * recipe.accumulation

    def _autocast(self) -> torch.autocast:
        dtype = AUTOCAST.get(self._recipe.precision)
        cached = self._recipe.execution != "graph"
        return torch.autocast(self._device.type, dtype, dtype is not None, cached)

    def _train(self) -> None:
        enter = self._timeline.enter
        for _ in range(self._recipe.accumulation):
            enter("other")
            batch = next(self._batches)
            enter("forward")
            self._find_loss(batch)
            enter("backward")
            self._go_backward()
        enter("optimizer")
        self._update()
        self._read_back()

    def _infer(self) -> None:
        enter = self._timeline.enter
        if self._model.infer is not None and self._recipe.mode == "forward":
            enter("forward")
            with torch.no_grad(), self._autocast():
                return self._model.infer()
        enter("other")
        batch = next(self._batches)
        enter("forward")
        self._predict(batch)
        self._read_back()

    def _among_serving(self, step: Callable[[], None]) -> None:
        self._timeline.enter("forward")
        for _ in range(self._recipe.served):
            self._predict(next(self._batches))
        step()

    def _differentiator(self) -> Callable[[], None]:
        """A step of saliency or of an adversarial attack, in which no weight changes."""
        enter, network = self._timeline.enter, self._model.module.requires_grad_(False)
        sources: list[torch.Tensor] = []

        def watch(_layer: object, _inputs: object, output: torch.Tensor) -> torch.Tensor:
            sources.append(output.detach().requires_grad_())
            return sources[-1].clone()

        if not next(self._batches)[0].is_floating_point():
            tables = [layer for layer in network.modules() if isinstance(layer, nn.Embedding)]
            largest = max(table.weight.numel() for table in tables)
            for table in tables:
                if table.weight.numel() == largest:
                    table.register_forward_hook(watch)

        def step() -> None:
            enter("other")
            first, *rest = next(self._batches)
            enter("forward")
            sources.clear()
            self._find_loss((watch((), (), first) if first.is_floating_point() else first, *rest))
            enter("backward")
            (slope,) = torch.autograd.grad(self._output, sources[0])
            enter("other")
            self._output = (sources[0].detach() + 0.01 * slope.sign()).clamp(-3, 3).mean()
            self._read_back()

        return step

    def _graphed(self, training: bool) -> Callable[[], None]:
        held = tuple(part.clone() for part in next(self._batches))
        stages: graphs.Stages = {"forward": lambda: self._predict(held)}
        if training:
            stages = {
                "forward": lambda: self._find_loss(held),
                "backward": self._go_backward,
                "optimizer": self._update,
            }
        replays = graphs.capture(stages, self._device)

        def step() -> None:
            self._timeline.enter("other")
            for place, part in zip(held, next(self._batches), strict=True):
                place.copy_(part)
            for phase, replay in replays.items():
                self._timeline.enter(phase)
                replay()
            self._read_back()

        return step

    def _find_loss(self, batch: Batch) -> None:
        with self._autocast():
            self._output = self._model.loss(self._forward(batch), batch) / self._recipe.accumulation

    def _go_backward(self) -> None:
        self._scaler.scale(self._output).backward()
        self._output = self._output.detach()

    def _update(self) -> None:
        if self._recipe.update_in_backward:
            return
        if self._recipe.clip_norm is not None:
            self._scaler.unscale_(self._optimizer)
            nn.utils.clip_grad_norm_(self._weights, self._recipe.clip_norm)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad(set_to_none=True)

    def _predict(self, batch: Batch) -> None:
        with torch.no_grad(), self._autocast():
            if self._recipe.mode == "score":
                self._find_loss(batch)
            else:
                self._output = self._model.result(self._forward(batch))

    def _read_back(self) -> None:
        self._steps += 1
        if (self._steps - 1) % self._recipe.read_every == 0:
            self._timeline.enter("other")
            require_finite(self._output.cpu().float().sum(), "loss or result")


def _update_alone(optimizer: torch.optim.Optimizer, _weight: torch.Tensor) -> None:
    optimizer.step()
    optimizer.zero_grad()


def _checkpointed(forward: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*inputs, **options)
    return checkpoint(functools.partial(forward, **options), *inputs, use_reentrant=False)


class _Waiting(TorchDispatchMode):  # type: ignore[misc]
    def __torch_dispatch__(self, operation: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operation(*args, **kwargs or {})
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return result


def _serially(step: Callable[[], None]) -> None:
    """Leave the GPU idle between operations, so that each is counted alone."""
    with _Waiting():
        step()
