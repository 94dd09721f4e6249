"""HPC work that runs on kernels of its own."""

import itertools
import math
import random

import torch

from .algebra import FLOATS
from .device import host_copy, open_device
from .job import Context, Job, require_finite
from .kernels import Kernel


def nbody(context: Context, *, bodies: int, precision: str, snapshot_every: int = 25) -> Job:
    """Softened gravity between all pairs."""
    like = {"device": open_device(context), "dtype": FLOATS[precision]}
    kick = Kernel("nbody", f"kick_{precision}")
    positions, velocities = torch.randn(3, bodies, **like), 0.3 * torch.randn(3, bodies, **like)
    time_step = 1e-3
    steps = itertools.count()

    def step() -> None:
        kick(bodies, positions, velocities, bodies, time_step)
        positions.add_(velocities, alpha=time_step)
        if next(steps) % snapshot_every == 0:
            require_finite(positions.cpu().sum(), "position")

    return Job(step)


def stencil(context: Context, *, side: int, read_every: int = 100) -> Job:
    """FP64 heat diffusion on a seven-point stencil."""
    device = open_device(context)
    diffuse = Kernel("stencil", "diffuse")
    grids = [torch.rand(side, side, side, dtype=torch.float64, device=device) for _ in range(2)]
    steps = itertools.count()

    def step() -> None:
        diffuse(side * side, *grids, side)
        grids.reverse()
        if next(steps) % read_every == 0:
            require_finite(grids[0][side // 2].sum(), "temperature")

    return Job(step)


def lattice_boltzmann(context: Context, *, side: int, read_every: int = 50) -> Job:
    """A periodic D3Q19 fluid, driven by a sinusoidal force."""
    device = open_device(context)
    advance = Kernel("lattice_boltzmann", "stream_and_collide")
    weights = torch.tensor([1 / 3, *[1 / 18] * 6, *[1 / 36] * 12], device=device)
    first = weights[:, None] * (1 + 0.01 * torch.rand(side**3, device=device))
    lattices = [first, torch.empty_like(first)]
    steps = itertools.count()

    def step() -> None:
        advance(side**3, *lattices, side)
        lattices.reverse()
        if next(steps) % read_every == 0:
            require_finite(lattices[0][0].sum(), "density")

    return Job(step)


def monte_carlo(context: Context, *, paths: int, dates: int) -> Job:
    """Price an Asian option under stochastic volatility."""
    payoffs = torch.empty(paths, device=open_device(context))
    simulate = Kernel("monte_carlo", "simulate")
    chance = random.Random(context.seed)

    def step() -> None:
        simulate(paths, payoffs, paths, dates, chance.getrandbits(32))
        require_finite(payoffs.mean(), "price")

    return Job(step)


def breadth_first_search(context: Context, *, vertices: int, degree: int) -> Job:
    """Search a random graph level by level. A step is one whole search."""
    like = {"device": open_device(context), "dtype": torch.int32}
    expand = Kernel("graph", "expand")
    edges = torch.randint(vertices, (vertices, degree), **like)
    levels, grew = torch.empty(vertices, **like), torch.empty(1, **like)
    chance = random.Random(context.seed)

    def step() -> None:
        levels.fill_(-1)
        levels[chance.randrange(vertices)] = 0
        for level in itertools.count():
            expand(vertices, edges, levels, grew.zero_(), vertices, degree, level)
            if not grew.item():
                return

    return Job(step)


def state_vector(context: Context, *, qubits: int, gates: int) -> Job:
    """Apply a random quantum circuit to a full state vector, `gates` gates a step."""
    amplitudes = torch.empty(2**qubits, 2, device=open_device(context))
    for part in amplitudes.split(2**28):
        part.normal_(std=2 ** (-(qubits + 1) / 2))
    rotate = Kernel("state_vector", "rotate")
    probe = host_copy(amplitudes[:64])
    chance = random.Random(context.seed)
    pairs = 2 ** (qubits - 1)

    def step() -> None:
        for _ in range(gates):
            target, control = chance.sample(range(qubits), 2)
            angle = chance.uniform(0, math.pi)
            rotate(pairs, amplitudes, pairs, target, control, math.cos(angle), math.sin(angle))
        require_finite(probe.copy_(amplitudes[:64]).sum(), "amplitude")

    return Job(step)
