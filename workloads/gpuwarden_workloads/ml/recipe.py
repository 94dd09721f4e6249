"""How a PyTorch model is run. Every family takes these parameters beside its own."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch


def _from_timm(name: str, weights: Sequence[torch.Tensor]) -> torch.optim.Optimizer:
    from timm.optim import create_optimizer_v2

    return create_optimizer_v2(weights, name, lr=1e-5)


AUTOCAST = {"bf16": torch.bfloat16, "fp16": torch.float16}
OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "sgd": functools.partial(torch.optim.SGD, lr=1e-3),
    "sgd_momentum": functools.partial(torch.optim.SGD, lr=1e-3, momentum=0.9),
    "adamw_fused": functools.partial(torch.optim.AdamW, lr=2e-5, fused=True),
    "adamw_foreach": functools.partial(torch.optim.AdamW, lr=2e-5, foreach=True),
    "adam_looped": functools.partial(torch.optim.Adam, lr=2e-5, foreach=False),
    "adagrad": functools.partial(torch.optim.Adagrad, lr=1e-4),
    "rmsprop": functools.partial(torch.optim.RMSprop, lr=1e-5),
    "adafactor": functools.partial(torch.optim.Adafactor, lr=1e-4),
    "adam": functools.partial(torch.optim.Adam, lr=2e-5),
    "adamax": functools.partial(torch.optim.Adamax, lr=2e-5),
    "adadelta": functools.partial(torch.optim.Adadelta, lr=1e-2),
    "nadam": functools.partial(torch.optim.NAdam, lr=2e-5),
    "nesterov": functools.partial(
        torch.optim.SGD, lr=1e-3, momentum=0.9, nesterov=True, fused=True
    ),
    **{name: functools.partial(_from_timm, name) for name in ("lion", "lamb", "lars", "muon")},
}
CHOICES = {
    "mode": ("train", "forward", "score", "gradient"),
    "precision": ("fp32", "tf32", "bf16", "fp16", "pure_bf16", "fp8"),
    "optimizer": tuple(OPTIMIZERS),
    "execution": ("eager", "graph", "compile", "serial", "trainer", "lightning"),
}


@dataclass(frozen=True)
class Recipe:
    """The settings of a loop."""

    mode: str = "train"
    """`score` only computes the loss. `gradient` differentiates it by the inputs."""
    precision: str = "bf16"
    optimizer: str = "adamw_fused"
    execution: str = "eager"
    """`graph` replays CUDA graphs, and `compile` uses `torch.compile`. `serial` waits for each
    operation to end. `trainer` and `lightning` hand the training loop to those frameworks."""
    accumulation: int = 1
    served: int = 0
    """Batches that only go forward, before each step."""
    checkpointing: bool = False
    lora_rank: int | None = None
    """Freezes the model, and trains adapters on its square projections."""
    lora_everywhere: bool = False
    """Has the peft package adapt every linear layer instead."""
    trained_share: float = 1.0
    """The last so many of the weight tensors are trained, and the others frozen."""
    cudnn_attention: bool = False
    update_in_backward: bool = False
    """Updates each weight as soon as its gradient is ready, to save memory."""
    clip_norm: float | None = None
    read_every: int = 10
    """Steps from one read-back of the loss or result to the next."""
    resident_gib: float | None = None
    """The size of a data set kept on the card. Without it, each batch is uploaded."""

    def __post_init__(self) -> None:
        for name, allowed in CHOICES.items():
            if (value := getattr(self, name)) not in allowed:
                raise ValueError(f"unknown {name} {value!r}. Choose from: {', '.join(allowed)}.")
        if self.execution == "graph" and (self.precision == "fp16" or self.accumulation > 1):
            raise ValueError("a graph cannot hold loss scaling or accumulation")

    @property
    def has_bf16_weights(self) -> bool:
        return self.precision in ("pure_bf16", "fp8")

    def optimize(self, weights: Sequence[torch.Tensor]) -> torch.optim.Optimizer:
        """The optimiser for these weights."""
        is_captured = self.execution == "graph" and weights[0].is_cuda
        counts_steps = is_captured and not self.optimizer.startswith("sgd")
        return OPTIMIZERS[self.optimizer](weights, **({"capturable": True} if counts_steps else {}))
