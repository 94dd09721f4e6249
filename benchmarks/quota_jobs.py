"""The programs that quota_checks.py runs within a quota. They know nothing of it."""

import sys
import time
from collections.abc import Callable

from worker import Answer, serve

CHUNK_MB = 256
CHUNK_BYTES = CHUNK_MB << 20
MAX_CHUNKS = 64
"""Twice the quota, so that a quota which fails does not take the whole card."""


def fill(take: Callable[[], object], total_bytes: Callable[[], int]) -> Answer:
    """Leak until something is raised, then free it all and allocate once more."""
    kept: list[object] = []
    error, total_mb = None, total_bytes() >> 20
    try:
        while len(kept) < MAX_CHUNKS:
            kept.append(take())
    except Exception as raised:
        error = f"{type(raised).__name__}: {raised}"[:200]
    held_mb = len(kept) * CHUNK_MB
    # The parent reads the card meanwhile.
    time.sleep(0.2)
    kept.clear()
    answer = {"held_mb": held_mb, "error": error, "total_mb": total_mb}
    try:
        take()
    except Exception as raised:
        answer["error_after_freeing"] = str(raised)[:200]
    return answer


def torch_job(in_graphs: bool) -> Callable[[str], Answer]:
    import torch

    def tensor() -> object:
        return torch.ones(CHUNK_BYTES, dtype=torch.uint8, device="cuda")

    def graph() -> object:
        captured = torch.cuda.CUDAGraph()
        with torch.cuda.graph(captured):
            output = tensor()
        captured.replay()
        torch.cuda.synchronize()
        return output, captured

    def handle(_: str) -> Answer:
        tensor()
        return fill(graph if in_graphs else tensor, lambda: torch.cuda.mem_get_info()[1])

    return handle


def jax_job() -> Callable[[str], Answer]:
    import jax

    return lambda _: fill(
        lambda: jax.numpy.ones(CHUNK_BYTES, "uint8").block_until_ready(),
        lambda: jax.devices("gpu")[0].memory_stats()["bytes_limit"],
    )


def cupy_job() -> Callable[[str], Answer]:
    import cupy

    return lambda _: fill(
        lambda: cupy.ones(CHUNK_BYTES, "uint8"), lambda: cupy.cuda.runtime.memGetInfo()[1]
    )


def neighbour_job() -> Callable[[str], Answer]:
    """`hold=N` takes all of the card but N MiB; `grow=N` then asks for N more; `leak` leaks."""
    import torch

    kept: list[object] = []

    def handle(request: str) -> Answer:
        step, _, mb = request.partition("=")
        try:
            if step == "leak":
                while True:
                    kept.append(torch.ones(CHUNK_BYTES, dtype=torch.uint8, device="cuda"))
            elif step == "hold":
                size = torch.cuda.mem_get_info()[0] - (int(mb) << 20)
                kept.append(torch.ones(size, dtype=torch.uint8, device="cuda"))
            else:
                torch.ones(int(mb) << 20, dtype=torch.uint8, device="cuda")
                torch.cuda.synchronize()
                torch.cuda.empty_cache()
        except RuntimeError as error:
            return {"error": str(error)[:200]}
        return {"error": None}

    return handle


def training_job(batch: int) -> Callable[[str], Answer]:
    """Trains ResNet-50 for the seconds asked."""
    import torch
    import torchvision

    model = torchvision.models.resnet50().cuda().to(memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    images = torch.randn(batch, 3, 224, 224, device="cuda").to(memory_format=torch.channels_last)
    labels = torch.randint(1000, (batch,), device="cuda")

    def handle(request: str) -> Answer:
        started, steps = time.perf_counter(), 0
        while time.perf_counter() - started < float(request):
            with torch.autocast("cuda", torch.bfloat16):
                loss = torch.nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
            steps += 1
        torch.cuda.synchronize()
        return {"step_s": (time.perf_counter() - started) / steps}

    for _ in range(3):
        handle("0.01")
    return handle


JOBS: dict[str, Callable[[], Callable[[str], Answer]]] = {
    "torch": lambda: torch_job(in_graphs=False),
    "torch-graphs": lambda: torch_job(in_graphs=True),
    "jax": jax_job,
    "cupy": cupy_job,
    "neighbour": neighbour_job,
    "training": lambda: training_job(int(sys.argv[2])),
}

if __name__ == "__main__":
    serve(JOBS[sys.argv[1]]())
