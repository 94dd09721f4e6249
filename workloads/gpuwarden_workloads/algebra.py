"""HPC work that runs on the vendor's libraries: cuFFT, cuBLAS, cuSOLVER, cuSPARSE and CUB."""

import itertools
import math
from collections.abc import Iterator

import torch

from .device import host_copy, open_device
from .job import GIB, Context, Job, require_finite

FLOATS = {"fp32": torch.float32, "fp64": torch.float64}


def spectral(context: Context, *, side: int, precision: str, read_every: int = 20) -> Job:
    """The Swift-Hohenberg equation in a periodic cube, by a semi-implicit spectral method."""
    like = {"device": open_device(context), "dtype": FLOATS[precision]}
    time_step, growth = 0.2, 0.3
    full = (4 * math.pi * torch.fft.fftfreq(side, **like)) ** 2
    half = (4 * math.pi * torch.fft.rfftfreq(side, **like)) ** 2
    damping = 1 / (1 + time_step * (1 - full[:, None, None] - full[:, None] - half) ** 2)
    field = 0.1 * torch.randn(side, side, side, **like)
    steps = itertools.count()

    def step() -> None:
        nonlocal field
        field.add_(field.pow(3), alpha=-time_step).mul_(1 + time_step * growth)
        field = torch.fft.irfftn(torch.fft.rfftn(field).mul_(damping), s=field.shape)
        if next(steps) % read_every == 0:
            require_finite(field.norm(), "field")

    return Job(step)


def cholesky(context: Context, *, order: int, matrices: int) -> Job:
    """Factorise and solve FP64 systems, one after another."""
    like = {"device": open_device(context), "dtype": torch.float64}
    # Only the lower triangle is read, and a dominant diagonal makes it positive definite.
    systems = torch.rand(matrices, order, order, **like)
    systems.diagonal(dim1=1, dim2=2).add_(order)
    loads = torch.randn(order, 32, **like)
    queue = itertools.cycle(systems)

    def step() -> None:
        factor = torch.linalg.cholesky(next(queue))
        halfway = torch.linalg.solve_triangular(factor, loads, upper=False)
        solution = torch.linalg.solve_triangular(factor.mT, halfway, upper=True)
        require_finite(solution.norm(), "solution")

    return Job(step)


def conjugate_gradient(context: Context, *, side: int) -> Job:
    """Unpreconditioned FP64 CG on a 27-point operator in CSR form. A step is one iteration."""
    device = open_device(context)
    size = side**3
    shifts = itertools.product((-1, 0, 1), repeat=3)
    offsets = [(z * side + y) * side + x for z, y, x in shifts]
    rows = torch.arange(size, dtype=torch.int32, device=device)[:, None]
    columns = ((rows + rows.new_tensor(offsets)) % size).sort(dim=1).values
    values = torch.full(columns.shape, -1.0, dtype=torch.float64, device=device)
    values.masked_fill_(columns == rows, 26.01)
    starts = torch.arange(size + 1, dtype=torch.int32, device=device) * len(offsets)
    matrix = torch.sparse_csr_tensor(starts, columns.flatten(), values.flatten(), (size, size))

    def iterations() -> Iterator[None]:
        while True:
            residual = torch.randn(size, dtype=torch.float64, device=device)
            solution, direction = torch.zeros_like(residual), residual.clone()
            error = residual.dot(residual)
            while require_finite(error, "residual") > 1e-16 * size:
                product = torch.mv(matrix, direction)
                stride = error / direction.dot(product)
                solution.addcmul_(direction, stride)
                residual.addcmul_(product, stride, value=-1)
                previous, error = error, residual.dot(residual)
                direction.mul_(error / previous).add_(residual)
                yield

    solver = iterations()
    return Job(lambda: next(solver))


def gemm_burn(context: Context, *, order: int, products: int, results_gib: float) -> Job:
    """bf16 matrix products into a ring of results, as a burn-in test fills the card."""
    like = {"device": open_device(context), "dtype": torch.bfloat16}
    left, right = torch.randn(2, order, order, **like)
    slots = max(1, int(results_gib * GIB) // left.nbytes)
    results = itertools.cycle(torch.empty(slots, order, order, **like))

    def step() -> None:
        for _ in range(products):
            torch.mm(left, right, out=next(results))

    return Job(step, tensor_flops_per_step=2.0 * order**3 * products)


def kmer_count(context: Context, *, bases: int, k: int) -> Job:
    """Count the k-mers of uploaded DNA, by packing, sorting and run-length encoding them."""
    device = open_device(context)
    reads = host_copy(torch.randint(4, (bases + k,), dtype=torch.uint8, device=device))

    def step() -> None:
        sequence = reads.to(device, non_blocking=True)
        keys = torch.zeros(bases, dtype=torch.int64, device=device)
        for offset in range(k):
            keys.mul_(4).add_(sequence[offset : offset + bases])
        _, counts = keys.sort().values.unique_consecutive(return_counts=True)
        counts.max().item()

    return Job(step)
