"""Networks made mostly of plain matrix products."""

import itertools

import torch
from torch import nn

from .loop import Model, family

CLASSES = 1024


def perceptron(*widths: int) -> nn.Sequential:
    """Linear layers with ReLUs, initialised so that activations keep their scale."""
    layers = []
    for inputs, outputs in itertools.pairwise(widths):
        linear = nn.Linear(inputs, outputs)
        nn.init.kaiming_normal_(linear.weight, nonlinearity="relu")
        layers.append(nn.Sequential(linear, nn.ReLU()))
    return nn.Sequential(*layers)


def feed_forward(width: int, hidden: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))


@family
def mlp(*, depth: int, width: int, batch: int) -> Model:
    """Equal hidden layers and a classifier, whose FLOPs are known exactly."""
    hidden = perceptron(*[width] * (depth + 1))
    network = nn.Sequential(hidden, nn.Linear(width, CLASSES))
    layer_flops = 2.0 * batch * width * width
    forward_flops = depth * layer_flops + 2.0 * batch * width * CLASSES
    return Model(
        network,
        lambda: (torch.randn(batch, width), torch.randint(CLASSES, (batch,))),
        lambda data: network(data[0]),
        blocks=list(hidden),
        layers=depth,
        forward_flops=forward_flops,
        # The first layer's input needs no gradient.
        backward_flops=2 * forward_flops - layer_flops,
    )


class MixerBlock(nn.Module):  # type: ignore[misc]
    def __init__(self, tokens: int, width: int) -> None:
        super().__init__()
        self.token_norm, self.channel_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.across_tokens = feed_forward(tokens, width // 2)
        self.across_channels = feed_forward(width, 4 * width)

    def forward(self, state: torch.Tensor) -> torch.Tensor:
        state = state + self.across_tokens(self.token_norm(state).mT).mT
        return state + self.across_channels(self.channel_norm(state))


@family
def mixer(*, depth: int, width: int, batch: int, tokens: int = 256, features: int = 192) -> Model:
    """MLP-Mixer on image patches."""
    blocks = [MixerBlock(tokens, width) for _ in range(depth)]
    trunk = nn.Sequential(nn.Linear(features, width), *blocks, nn.LayerNorm(width))
    head = nn.Linear(width, CLASSES)
    return Model(
        nn.ModuleList([trunk, head]),
        lambda: (torch.randn(batch, tokens, features), torch.randint(CLASSES, (batch,))),
        lambda data: head(trunk(data[0]).mean(1)),
        blocks=blocks,
        layers=depth,
    )


class ExpertBlock(nn.Module):  # type: ignore[misc]
    """Causal attention, then two of several feed-forward experts for each token."""

    def __init__(self, width: int, experts: int) -> None:
        super().__init__()
        self.attention_norm, self.expert_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project_in, self.project_out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.router = nn.Linear(width, experts)
        self.experts = nn.ModuleList(feed_forward(width, 2 * width) for _ in range(experts))

    def forward(self, state: torch.Tensor) -> torch.Tensor:
        heads = self.project_in(self.attention_norm(state)).unflatten(-1, (3, -1, 64))
        query, key, value = heads.permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        state = state + self.project_out(attended.transpose(1, 2).flatten(2))

        tokens = self.expert_norm(state).flatten(0, 1)
        gates, choices = self.router(tokens).softmax(-1).topk(2)
        order = choices.flatten().argsort()
        counts = choices.flatten().bincount(minlength=len(self.experts)).tolist()
        rows = order // 2
        shares = zip(self.experts, tokens.index_select(0, rows).split(counts), strict=True)
        answers = torch.cat([expert(share) for expert, share in shares])
        weighted = (answers * gates.flatten()[order, None]).to(state.dtype)
        return state.flatten(0, 1).index_add(0, rows, weighted).view_as(state)


@family
def mixture_of_experts(
    *, depth: int, width: int, experts: int, batch: int, length: int, vocabulary: int = 16384
) -> Model:
    """A decoder with routed experts."""
    blocks = [ExpertBlock(width, experts) for _ in range(depth)]
    network = nn.Sequential(
        nn.Embedding(vocabulary, width), *blocks, nn.LayerNorm(width), nn.Linear(width, vocabulary)
    )
    return Model(
        network,
        lambda: tuple(torch.randint(vocabulary, (batch, length)) for _ in range(2)),
        lambda data: network(data[0]),
        blocks=blocks,
        layers=depth,
    )
