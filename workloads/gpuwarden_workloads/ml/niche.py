"""Small networks that loop in Python, or are otherwise unlike a stack of layers."""

from collections.abc import Callable

import torch
from torch import nn

from .small import Lambda, mlp

FEATURES = 96
OUTPUTS = 12
MOMENTS = 12
MOMENT = FEATURES // MOMENTS


def _stacked_cells(depth: int, width: int, _activation: str) -> nn.Module:
    def forward(x: torch.Tensor, head: nn.Module, *cells: nn.Module) -> torch.Tensor:
        states = [None] * len(cells)
        for below in x.chunk(MOMENTS, 1)[:6]:
            for layer, cell in enumerate(cells):
                states[layer] = state = cell(below, states[layer])
                below = state[0]
        return head(below)

    cells = (nn.LSTMCell(width if layer else MOMENT, width) for layer in range(min(depth, 3)))
    return Lambda(forward, nn.Linear(width, OUTPUTS), *cells)


def _liquid(depth: int, width: int, activation: str) -> nn.Module:
    def forward(x: torch.Tensor, gate: nn.Module, head: nn.Module) -> torch.Tensor:
        state = x.new_zeros(len(x), width)
        for moment in x.chunk(MOMENTS, 1)[: 4 + depth]:
            rate, target = gate(torch.cat([moment, state.to(x.dtype)], 1)).chunk(2, 1)
            state = state + rate.sigmoid() * (target.tanh() - state)
        return head(state)

    gate = mlp(MOMENT + width, width, 2 * width, activation=activation)
    return Lambda(forward, gate, nn.Linear(width, OUTPUTS))


def _memory_reader(depth: int, width: int, activation: str) -> nn.Module:
    def forward(x: torch.Tensor, *parts: nn.Module) -> torch.Tensor:
        embed, hop, head = parts
        slots = embed(x.unflatten(1, (MOMENTS, -1)))
        query = slots.mean(1, keepdim=True)
        for _ in range(depth + 1):
            query = hop(query + (query @ slots.mT).softmax(2) @ slots).tanh()
        return head(query[:, 0])

    hop = mlp(width, width, width, activation=activation)
    return Lambda(forward, nn.Linear(MOMENT, width), hop, nn.Linear(width, OUTPUTS))


def _equilibrium(depth: int, width: int, activation: str) -> nn.Module:
    def forward(x: torch.Tensor, *parts: nn.Module) -> torch.Tensor:
        inject, layer, head = parts
        state = drive = inject(x)
        for _ in range(2 * depth + 2):
            state = (layer(state) + drive).tanh()
        return head(state)

    head = mlp(width, 64, OUTPUTS, activation=activation)
    return Lambda(forward, nn.Linear(FEATURES, width), nn.Linear(width, width), head)


def _spiking(depth: int, width: int, _activation: str) -> nn.Module:
    def forward(x: torch.Tensor, *layers: nn.Module) -> torch.Tensor:
        charges, outputs = [x.new_zeros(())] * (len(layers) - 1), []
        for _ in range(5):
            spikes = x
            for number, layer in enumerate(layers[:-1]):
                charge = 0.9 * charges[number] + layer(spikes)
                smooth = (4 * charge).sigmoid()
                spikes = smooth + ((charge > 0).to(smooth.dtype) - smooth).detach()
                charges[number] = charge - spikes
            outputs.append(layers[-1](spikes))
        return torch.stack(outputs).mean(0)

    hidden = (nn.Linear(width if layer else FEATURES, width) for layer in range(min(depth, 3)))
    return Lambda(forward, *hidden, nn.Linear(width, OUTPUTS))


def _capsules(depth: int, width: int, activation: str) -> nn.Module:
    def forward(x: torch.Tensor, vote: nn.Module) -> torch.Tensor:
        votes = vote(x).unflatten(1, (8, OUTPUTS, 8))
        agreement = torch.zeros_like(votes[..., :1])
        for _ in range(3):
            poses = (agreement.softmax(2) * votes).sum(1, keepdim=True)
            length = poses.square().sum(3, keepdim=True) + 1e-6
            poses = poses * length.sqrt() / (1 + length)
            agreement = agreement + (votes * poses).sum(3, keepdim=True)
        return length.flatten(1)

    return Lambda(forward, mlp(FEATURES, *[width] * depth, 64 * OUTPUTS, activation=activation))


def _attentive_table(depth: int, width: int, activation: str) -> nn.Module:
    def forward(x: torch.Tensor, head: nn.Module, *steps: nn.Module) -> torch.Tensor:
        mask, total = torch.ones_like(x), x.new_zeros(())
        for step in steps:
            decision, attention = step(x * mask).split([width, FEATURES], 1)
            mask, total = (attention * (1.3 - mask)).softmax(1), total + decision.relu()
        return head(total)

    steps = (mlp(FEATURES, width, width + FEATURES, activation=activation) for _ in range(depth))
    return Lambda(forward, nn.Linear(width, OUTPUTS), *steps)


def _radial_basis(depth: int, width: int, activation: str) -> nn.Module:
    def forward(x: torch.Tensor, *parts: nn.Module) -> torch.Tensor:
        trunk, centres, head = parts
        code = trunk(x)
        return head((2 * centres(code) - code.square().sum(1, keepdim=True)).softmax(1))

    trunk = mlp(FEATURES, *[width] * depth, 32, activation=activation)
    return Lambda(forward, trunk, nn.Linear(32, 2 * width), nn.Linear(2 * width, OUTPUTS))


def _neural_process(depth: int, width: int, activation: str) -> nn.Module:
    def forward(x: torch.Tensor, encode: nn.Module, decode: nn.Module) -> torch.Tensor:
        points = x.unflatten(1, (OUTPUTS, -1))
        summary = encode(points).mean(1, keepdim=True).expand(-1, OUTPUTS, -1)
        return decode(torch.cat([points, summary.to(x.dtype)], 2))[..., 0]

    hidden, point = [width // 2] * depth, FEATURES // OUTPUTS
    halves = (point, *hidden, 32), (point + 32, *hidden, 2)
    return Lambda(forward, *(mlp(*half, activation=activation) for half in halves))


def _maxout(depth: int, width: int, _activation: str) -> nn.Module:
    def forward(x: torch.Tensor, head: nn.Module, *layers: nn.Module) -> torch.Tensor:
        for layer in layers:
            x = layer(x).unflatten(1, (-1, 2)).amax(2)
        return head(x)

    layers = (nn.Linear(width if layer else FEATURES, 2 * width) for layer in range(depth))
    return Lambda(forward, nn.Linear(width, OUTPUTS), *layers)


def _soft_trees(depth: int, width: int, activation: str) -> nn.Module:
    def forward(x: torch.Tensor, split: nn.Module, leaves: nn.Module) -> torch.Tensor:
        turns, reach = split(x).sigmoid().unflatten(1, (3, -1, 1)), x.new_ones(())
        for turn in turns.unbind(1):
            reach = torch.cat([reach * turn, reach * (1 - turn)], 2)
        return leaves(reach.flatten(1))

    split = mlp(FEATURES, *[width] * depth, 96, activation=activation)
    return Lambda(forward, split, nn.Linear(256, OUTPUTS))


def _quantiles(depth: int, width: int, activation: str) -> nn.Module:
    def forward(x: torch.Tensor, *parts: nn.Module) -> torch.Tensor:
        trunk, embed, head = parts
        levels = (x[:, :8, None] * x[:, None, :32]).cos()
        return head(trunk(x)[:, None] * embed(levels).relu()).mean(1)

    trunk = mlp(FEATURES, *[width] * depth, activation=activation)
    return Lambda(
        forward, trunk, nn.Linear(32, width), mlp(width, width, OUTPUTS, activation=activation)
    )


def _relations(depth: int, width: int, activation: str) -> nn.Module:
    def forward(x: torch.Tensor, relate: nn.Module, head: nn.Module) -> torch.Tensor:
        things = x.unflatten(1, (4, -1))
        pairs = torch.cat([things.repeat(1, 4, 1), things.repeat_interleave(4, 1)], 2)
        return head(relate(pairs).sum(1))

    relate = mlp(FEATURES // 2, *[width] * (depth + 1), activation=activation)
    return Lambda(forward, relate, mlp(width, width, OUTPUTS, activation=activation))


NETWORKS: dict[str, Callable[[int, int, str], nn.Module]] = {
    "stacked_cells": _stacked_cells,
    "liquid": _liquid,
    "memory_reader": _memory_reader,
    "equilibrium": _equilibrium,
    "spiking": _spiking,
    "capsules": _capsules,
    "attentive_table": _attentive_table,
    "radial_basis": _radial_basis,
    "neural_process": _neural_process,
    "maxout": _maxout,
    "soft_trees": _soft_trees,
    "quantiles": _quantiles,
    "relations": _relations,
}
