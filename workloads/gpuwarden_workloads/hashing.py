"""Stand-ins for mining: hash kernels on random headers. Nothing here talks to a network."""

import itertools
from collections.abc import Callable

import torch

from .device import open_device, random_words
from .job import GIB, Context, Job
from .kernels import Kernel

HEADER_WORDS = 20
DAG_PAGE_WORDS = 32
SCRYPT_BLOCK_WORDS = 32


def _search(
    device: torch.device, nonces: int, launch: Callable[[torch.Tensor, int, torch.Tensor], None]
) -> Job:
    """Try `nonces` nonces a step, and read back how many met the target."""
    header = random_words((HEADER_WORDS,), device)
    found = torch.zeros(1, dtype=torch.int32, device=device)
    firsts = itertools.count(0, nonces)

    def step() -> None:
        launch(header, next(firsts) % 2**32, found)
        found.item()

    return Job(step)


def compute_bound(context: Context, *, algorithm: str, nonces: int) -> Job:
    """`sha256d` or `blake2s`, which touch no memory."""
    device = open_device(context)
    kernel = Kernel(algorithm, "search")
    return _search(device, nonces, lambda *work: kernel(nonces, *work, nonces))


def dag_lookup(context: Context, *, dag_gib: float, nonces: int) -> Job:
    """Ethash-like: 64 dependent reads of 128-byte pages of a large table."""
    device = open_device(context)
    kernel = Kernel("dag_lookup", "search")
    pages = int(dag_gib * GIB) // (4 * DAG_PAGE_WORDS)
    dag = random_words((pages, DAG_PAGE_WORDS), device)
    return _search(device, nonces, lambda *work: kernel(nonces, *work, nonces, dag, pages))


def scratchpad(context: Context, *, blocks: int, nonces: int) -> Job:
    """Scrypt-like: each nonce fills a scratchpad, then reads it in an unpredictable order."""
    device = open_device(context)
    kernel = Kernel("scratchpad", "search")
    pads = torch.empty(blocks, nonces, SCRYPT_BLOCK_WORDS, dtype=torch.int32, device=device)
    return _search(device, nonces, lambda *work: kernel(nonces, *work, nonces, pads, blocks))
