"""Numerical methods that are chains of matrix products, in PyTorch or compiled by JAX.

Each is written once, against the functions that the two libraries share. None has a neural network.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy

from .job import Context, Job

Matrix = Callable[[int, int], Any]
Method = tuple[Callable[..., Any], list[Any]]
"""A function, and the arrays to call it with."""


def _subspace(xp: Any, matrix: Matrix, n: int) -> Method:
    def step(whole: Any, basis: Any) -> Any:
        for _ in range(3):
            basis = whole.T @ (whole @ basis)
            basis = basis / xp.sqrt((basis * basis).sum(0) + 1e-3)
        return basis.T @ basis

    return step, [matrix(2 * n, n), matrix(n, n // 8)]


def _block_gradients(xp: Any, matrix: Matrix, n: int) -> Method:
    def step(system: Any, residual: Any) -> Any:
        direction, solution = residual, xp.zeros_like(residual)
        for _ in range(4):
            pushed, before = system @ direction + direction, (residual * residual).sum(0)
            length = before / (direction * pushed).sum(0)
            solution, residual = solution + length * direction, residual - length * pushed
            direction = residual + (residual * residual).sum(0) / before * direction
        return solution

    return step, [matrix(n, n), matrix(n, 64)]


def _purification(xp: Any, matrix: Matrix, n: int) -> Method:
    def step(density: Any, overlap: Any) -> Any:
        for _ in range(3):
            square = density @ overlap @ density
            density = 3 * square - 2 * square @ overlap @ density
        return xp.trace(density)

    return step, [matrix(n, n), matrix(n, n)]


def _tensor_train(xp: Any, matrix: Matrix, n: int) -> Method:
    bonds = [n // 16, n // 8, n // 4, n // 4, n // 8, n // 16]

    def step(*sites: Any) -> Any:
        edge = sites[0] @ sites[0].T
        for site in sites:
            half = (edge @ site).reshape(4 * len(edge), -1)
            edge = site.reshape(half.shape).T @ half
            edge = edge / xp.abs(edge).max()
        return edge

    return step, [matrix(left, 4 * right) for left, right in itertools.pairwise(bonds)]


def _collocation(xp: Any, matrix: Matrix, n: int) -> Method:
    def step(field: Any, across: Any, down: Any) -> Any:
        for _ in range(4):
            x, y = field @ across, down @ field
            field = field - 0.1 * xp.tanh(field) * (x + y) + 0.01 * (x @ across + down @ y)
        return field

    return step, [matrix(n // 2, n), matrix(n, n), matrix(n // 2, n // 2)]


def _kernel_ridge(xp: Any, matrix: Matrix, n: int) -> Method:
    def step(points: Any, anchors: Any, weights: Any) -> Any:
        distances = (points * points).sum(1)[:, None] - 2 * points @ anchors.T
        similarity = xp.exp(-distances)
        return similarity.T @ (similarity @ weights)

    return step, [matrix(4 * n, 96), matrix(n, 96), matrix(n, 16)]


def _correlator(xp: Any, matrix: Matrix, n: int) -> Method:
    def step(real: Any, imaginary: Any) -> Any:
        same = real @ real.T + imaginary @ imaginary.T
        crossed = imaginary @ real.T - real @ imaginary.T
        return xp.sqrt(same * same + crossed * crossed).mean(0)

    return step, [matrix(n // 2, 2 * n), matrix(n // 2, 2 * n)]


def _strassen(xp: Any, matrix: Matrix, n: int) -> Method:
    def step(a: Any, b: Any, c: Any, d: Any) -> Any:
        p, q, r, s = (a + d) @ (a + d), (c + d) @ a, a @ (b - d), d @ (c - a)
        t, u, v = (a + b) @ d, (c - a) @ (a + b), (b - d) @ (c + d)
        return xp.stack([p + s - t + v, r + t, q + s, p - q + r + u])

    return step, [matrix(n, n) for _ in range(4)]


def _ensemble_filter(xp: Any, matrix: Matrix, n: int) -> Method:
    def step(members: Any, sensor: Any) -> Any:
        for _ in range(4):
            members = members + 0.05 * (xp.roll(members, 1, 0) * xp.roll(members, -2, 0) - members)
        spread = members - members.mean(1)[:, None]
        seen = sensor @ spread
        return members - spread @ (seen.T @ seen)

    return step, [matrix(8 * n, 128), matrix(n // 2, 8 * n)]


def _portfolio(xp: Any, matrix: Matrix, n: int) -> Method:
    def step(shocks: Any, loadings: Any, holdings: Any) -> Any:
        prices = xp.exp(xp.cumsum(shocks @ loadings, 0) * 0.01)
        losses = xp.clip(prices - 1, 0, None) @ holdings
        return losses.mean(0) + (losses * losses).mean(0)

    return step, [matrix(8 * n, 64), matrix(64, n), matrix(n, 32)]


def _particles(xp: Any, matrix: Matrix, n: int) -> Method:
    def step(places: Any, speeds: Any) -> Any:
        for _ in range(3):
            apart = places[:, None] - places
            near = 1 / ((apart * apart).sum(2) + 0.1)
            speeds = speeds + 1e-3 * ((near**3 - near**2)[..., None] * apart).sum(1)
            places = places + 1e-3 * speeds
        return places

    return step, [matrix(n, 3), matrix(n, 3)]


def _reaction(xp: Any, matrix: Matrix, n: int) -> Method:
    def spread(field: Any) -> Any:
        return sum(xp.roll(field, by, axis) for by in (1, -1) for axis in (0, 1)) - 4 * field

    def step(food: Any, eater: Any) -> Any:
        for _ in range(5):
            eaten = food * eater * eater
            food = food + 0.2 * spread(food) - eaten + 0.04 * (1 - food)
            eater = eater + 0.1 * spread(eater) + eaten - 0.1 * eater
        return food.mean() + eater.mean()

    return step, [matrix(n, n), matrix(n, n)]


def _multigrid(xp: Any, matrix: Matrix, n: int) -> Method:
    def step(field: Any, *restrictions: Any) -> Any:
        levels = [field]
        for down in restrictions:
            levels.append(down @ (levels[-1] - 0.2 * xp.roll(levels[-1], 1, 0)) @ down.T)
        correction = levels.pop()
        for down in reversed(restrictions):
            correction = levels.pop() + down.T @ correction @ down
        return correction

    return step, [matrix(n, n), *(matrix(n >> level + 1, n >> level) for level in range(3))]


def _polynomial_filter(xp: Any, matrix: Matrix, n: int) -> Method:
    def step(system: Any, vectors: Any) -> Any:
        last, now, moments = vectors, system @ vectors, []
        for _ in range(5):
            last, now = now, 2 * (system @ now) - last
            moments.append((vectors * now).sum())
        return xp.stack(moments)

    return step, [matrix(n, n), matrix(n, 96)]


def _markov_chain(xp: Any, matrix: Matrix, n: int) -> Method:
    def step(moves: Any, belief: Any, seen: Any) -> Any:
        beliefs = [xp.abs(belief)]
        for chances in (moves, moves, moves, moves.T, moves.T, moves.T):
            belief = (beliefs[-1] @ xp.abs(chances)) * xp.exp(seen)
            beliefs.append(belief / belief.sum(1)[:, None])
        return beliefs[3] * beliefs[-1]

    return step, [matrix(n, n), matrix(256, n), matrix(256, n)]


def _tomography(xp: Any, matrix: Matrix, n: int) -> Method:
    def step(rays: Any, slices: Any, measured: Any) -> Any:
        for _ in range(3):
            slices = xp.clip(slices + 0.5 * (rays.T @ (measured - rays @ slices)), 0, None)
            slices = slices + 0.1 * xp.sign(xp.roll(slices, 1, 1) - slices) * slices
        return slices

    return step, [matrix(2 * n, n), matrix(n, 128), matrix(2 * n, 128)]


METHODS: dict[str, Callable[[Any, Matrix, int], Method]] = {
    "subspace": _subspace,
    "block_gradients": _block_gradients,
    "purification": _purification,
    "tensor_train": _tensor_train,
    "collocation": _collocation,
    "kernel_ridge": _kernel_ridge,
    "correlator": _correlator,
    "strassen": _strassen,
    "ensemble_filter": _ensemble_filter,
    "portfolio": _portfolio,
    "particles": _particles,
    "reaction": _reaction,
    "multigrid": _multigrid,
    "polynomial_filter": _polynomial_filter,
    "markov_chain": _markov_chain,
    "tomography": _tomography,
}


def solve(context: Context, *, method: str, size: int, precision: str, library: str) -> Job:
    """One of `METHODS`, in `float32`, `tf32`, `bfloat16` or `float16`, by `torch` or `jax`."""
    generator, dtype = numpy.random.default_rng(context.seed), precision.replace("tf32", "float32")

    def matrix(rows: int, columns: int) -> Any:
        return generator.standard_normal((rows, columns), "float32") / (rows + columns) ** 0.5 / 2

    if library == "jax":
        from .ml import jax_loop

        jax_loop.set_environment(context.device, None)
        import jax

        step, arrays = METHODS[method](jax.numpy, matrix, size)
        arrays = [jax.numpy.asarray(array, dtype) for array in arrays]
        with jax.default_matmul_precision("highest" if precision == "float32" else "default"):
            program = jax.jit(step).lower(*arrays).compile(jax_loop.COMPILERS["triton"])
        return Job(lambda: program(*arrays).block_until_ready())

    import torch

    from .device import open_device

    device = open_device(context)
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    step, arrays = METHODS[method](torch, matrix, size)
    arrays = [torch.from_numpy(array).to(device, getattr(torch, dtype)) for array in arrays]
    return Job(lambda: step(*arrays))
