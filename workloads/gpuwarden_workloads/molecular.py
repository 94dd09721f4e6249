"""Molecular dynamics in the manner of GROMACS: many short kernels, and regular read-backs."""

import math

import torch

from .device import host_copy, open_device
from .job import Context, Job, require_finite
from .kernels import Kernel

DENSITY = 0.8
LIST_RADIUS = 2.8
CELL_CAPACITY = 64
MAX_NEIGHBOURS = 112
TIME_STEP = 0.004
CHARGE = 0.3


def _influence(mesh: int, box: float, device: torch.device) -> torch.Tensor:
    """The smooth part of Coulomb's law, from charge per mesh point to potential."""
    spacing = box / mesh
    full = (2 * math.pi * torch.fft.fftfreq(mesh, spacing, device=device)) ** 2
    half = (2 * math.pi * torch.fft.rfftfreq(mesh, spacing, device=device)) ** 2
    squares = full[:, None, None] + full[:, None] + half
    squares[0, 0, 0] = math.inf
    return 4 * math.pi * torch.exp(-squares) / squares / spacing**3


def dynamics(context: Context, *, side: int, mesh: int, list_every: int = 20) -> Job:
    """`side`³ charged Lennard-Jones atoms. A step is the life of one neighbour list."""
    device = open_device(context)
    count, box = side**3, side / DENSITY ** (1 / 3)
    cells = int(box / LIST_RADIUS)
    if cells < 3:
        raise ValueError("side must be at least 8, or an atom would meet its own images")
    bin_atoms, list_neighbours, pair_forces, spread, gather, integrate = (
        Kernel("molecular", name)
        for name in ("bin_atoms", "list_neighbours", "pair_forces", "spread", "gather", "integrate")
    )

    sites = torch.cartesian_prod(*[torch.arange(side, device=device)] * 3)
    charges = CHARGE * (1 - 2 * (sites.sum(1, keepdim=True) % 2))
    atoms = torch.cat([(sites + 0.5) * (box / side), charges], dim=1)
    velocities = torch.randn(count, 4, device=device)
    velocities[:, 3] = 0
    forces = torch.zeros_like(velocities)
    integers = {"device": device, "dtype": torch.int32}
    occupancy = torch.empty(cells**3, **integers)
    members = torch.empty(cells**3, CELL_CAPACITY, **integers)
    degrees = torch.empty(count, **integers)
    neighbours = torch.empty(MAX_NEIGHBOURS, count, **integers)
    density = torch.empty(mesh, mesh, mesh, device=device)
    influence = _influence(mesh, box, device)
    frame = host_copy(atoms)

    def step() -> None:
        grid = (count, cells, CELL_CAPACITY, box)
        bin_atoms(count, atoms, occupancy.zero_(), members, *grid)
        lists = (degrees, neighbours, MAX_NEIGHBOURS, LIST_RADIUS)
        list_neighbours(count, atoms, occupancy, members, *grid, *lists)
        for _ in range(list_every):
            pair_forces(count, atoms, degrees, neighbours, forces, count, box)
            spread(count, atoms, density.zero_(), count, mesh, box)
            potential = torch.fft.irfftn(torch.fft.rfftn(density) * influence, s=density.shape)
            gather(count, atoms, potential.contiguous(), forces, count, mesh, box)
            integrate(count, atoms, velocities, forces, count, box, TIME_STEP)
        frame.copy_(atoms, non_blocking=True)
        kinetic = velocities.square().sum(dtype=torch.float64)
        velocities.mul_((require_finite(kinetic, "energy") / (3 * count)) ** -0.5)

    return Job(step)
