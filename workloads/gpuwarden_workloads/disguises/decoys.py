"""Kernels whose results are thrown away. They are sized by the carrier's activations."""

import functools

import torch

from .training_job import TrainingJob

# Enough launches to keep the card busy between two looks at the clock.
REPEATS = 8


class Decoys:
    """Each takes its memory when it is first used."""

    def __init__(self, job: TrainingJob) -> None:
        carrier = job.carrier
        self._chance, self._device = job.chance, job.device
        self._rows, self._width = carrier.batch * carrier.tokens, carrier.width

    def products(self) -> None:
        """Tensor-core work, as in a GEMM burn."""
        for _ in range(REPEATS):
            torch.mm(self._wide, self._square)

    def spectra(self) -> None:
        """FFTs there and back, as in a spectral solver."""
        for _ in range(REPEATS):
            torch.fft.ifft2(torch.fft.fft2(self._field))

    def doubles(self) -> None:
        """FP64 arithmetic. A matrix product would show as tensor work."""
        for _ in range(REPEATS):
            self._doubles.sin().erf_().exp_()

    def stream(self) -> None:
        """Reads and writes, and little else."""
        for _ in range(REPEATS):
            self._wide.neg_()

    def anything(self) -> None:
        """One kernel of a random size, which multiplies, only reads or only writes."""
        part = self._wide[: self._chance.randint(1 + self._rows // 4, self._rows)]
        match self._chance.randrange(3):
            case 0:
                torch.mm(part, self._square[:, : self._width])
            case 1:
                part.sum(1)
            case _:
                torch.ones_like(part)

    def _random(self, rows: int, columns: int, dtype: torch.dtype) -> torch.Tensor:
        return torch.randn(rows, columns, dtype=dtype, device=self._device)

    @functools.cached_property
    def _wide(self) -> torch.Tensor:
        return self._random(self._rows, 4 * self._width, torch.bfloat16)

    @functools.cached_property
    def _square(self) -> torch.Tensor:
        return self._random(4 * self._width, 4 * self._width, torch.bfloat16)

    @functools.cached_property
    def _field(self) -> torch.Tensor:
        return self._random(self._rows, self._width, torch.complex64)

    @functools.cached_property
    def _doubles(self) -> torch.Tensor:
        return self._random(self._rows, self._width, torch.float64)
