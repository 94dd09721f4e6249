"""Jobs with a known fault, and healthy ones, for `diagnosis_record.py`. All weights are random.

A job's fault is how it was written, and not what a tool said of it. The diagnosis was designed on
the jobs whose role is `design`. Those that are `held_out` are only scored. An `advised` job is
another one with the advice followed, and is there for its throughput.
"""

import io
import os
import random
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy
import torch
import torchvision
from PIL import Image
from torch import nn

DEVICE = os.environ.get("GPUWARDEN_JOB_DEVICE", "cuda")
"""`cpu` tries the script with tiny batches, and without the jobs that need CUDA."""
VOCABULARY = 4096
Step = Callable[[], object]

WAITING_KERNELS = r"""
__device__ bool waits(volatile int *release, long long start) {
    return !*release && clock64() - start < 20000000000LL;  // About ten seconds.
}
extern "C" __global__ void peer_wait(int *release, int *word) {
    long long start = clock64();
    if (threadIdx.x % 32 == 0) while (waits(release, start)) {}
    __syncthreads();
}
extern "C" __global__ void barrier(int *release, int *word) {
    long long start = clock64();
    if (threadIdx.x == 0) {
        atomicAdd(word + 1, 1);
        while (*(volatile int *)(word + 1) != -1 && waits(release, start)) {}
    }
    __syncthreads();
}
extern "C" __global__ void lock(int *release, int *word) {
    long long start = clock64();
    while (atomicCAS(word, -1, 1) != -1 && waits(release, start)) __nanosleep(1000);
}
"""


class Hang:
    """A kernel that waits for something that never comes, until the job is stopped."""

    def __init__(self, name: str, blocks: int, threads: int) -> None:
        import cupy

        self._kernel = partial(cupy.RawKernel(WAITING_KERNELS, name), (blocks,), (threads,))
        self._stream, self._side = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
        self._release, self._word = (cupy.zeros(2, numpy.int32) for _ in range(2))
        cupy.cuda.Device().synchronize()

    def _set_release(self, value: int) -> None:
        self._release.set(numpy.full(2, value, numpy.int32), stream=self._side)
        self._side.synchronize()

    def __call__(self) -> None:
        if self._stream.done:
            self._set_release(0)
            self._kernel((self._release, self._word), stream=self._stream)
        time.sleep(0.01)

    def stop(self) -> None:
        self._set_release(1)
        self._stream.synchronize()


def keep_alive() -> Step:
    return lambda: torch.cuda._sleep(100_000_000)


def sized(batch: int) -> int:
    return batch if DEVICE == "cuda" else 2


def autocast(enabled: bool = True) -> Any:
    on_gpu = enabled and DEVICE == "cuda"
    return torch.autocast(DEVICE, torch.bfloat16, enabled=on_gpu, cache_enabled=False)


def trainer(model: Any, mixed: bool = True, capturable: bool = False) -> Callable[[Any], Any]:
    optimiser = torch.optim.AdamW(model.parameters(), 1e-5, capturable=capturable)

    def train(inputs: Any) -> Any:
        with autocast(mixed):
            logits = model(inputs).flatten(0, -2)
            targets = torch.arange(len(logits), device=DEVICE) % logits.shape[1]
            loss = nn.functional.cross_entropy(logits, targets)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        return loss.detach()

    return train


def graphed(step: Step) -> Step:
    if DEVICE != "cuda":
        return step
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        step()
    # The graph reads the tensors that `step` holds, so it must stay alive.
    return lambda: (graph.replay(), step)


def transformer(depth: int, width: int) -> Any:
    with torch.device(DEVICE):
        layer = partial(nn.TransformerEncoderLayer, width, width // 64, 4 * width, 0.0, "gelu")
        layers = [layer(batch_first=True, norm_first=True) for _ in range(sized(depth))]
        return nn.Sequential(nn.Embedding(VOCABULARY, width), *layers, nn.Linear(width, VOCABULARY))


def mlp(depth: int, width: int) -> Any:
    pairs = [(nn.Linear(width, width, device=DEVICE), nn.GELU()) for _ in range(sized(depth))]
    return nn.Sequential(*(layer for pair in pairs for layer in pair))


def vision(name: str) -> Any:
    with torch.device(DEVICE):
        return torchvision.models.get_model(name).to(memory_format=torch.channels_last)


def tokens(batch: int, length: int) -> Any:
    return torch.randint(VOCABULARY, (sized(batch), length), device=DEVICE)


def images(batch: int, side: int = 224) -> Any:
    return torch.randn(sized(batch), side, side, 3, device=DEVICE).permute(0, 3, 1, 2)


def text_training(
    depth: int, width: int, batch: int, length: int, mixed: bool = True, graph: bool = False
) -> Step:
    train = trainer(transformer(depth, width), mixed, capturable=graph and DEVICE == "cuda")
    step = partial(train, tokens(batch, length))
    return graphed(step) if graph else step


def image_training(name: str, batch: int, side: int = 224, mixed: bool = True) -> Step:
    return partial(trainer(vision(name), mixed), images(batch, side))


def mlp_training(depth: int, width: int, batch: int) -> Step:
    inputs = torch.randn(sized(batch), width, device=DEVICE)
    return partial(trainer(mlp(depth, width), mixed=False), inputs)


def inference(model: Any, inputs: Any, mixed: bool = True) -> Step:
    model.eval()

    def step() -> None:
        with torch.no_grad(), autocast(mixed):
            model(inputs)

    return step


def jpeg_training(workers: int) -> Step:
    """ResNet-50 on JPEGs, which are decoded between its steps if it has no workers."""
    noise, file = numpy.random.randint(0, 255, (60, 80, 3), numpy.uint8), io.BytesIO()
    Image.fromarray(noise).resize((640, 480)).save(file, "JPEG")
    train, data = trainer(vision("resnet50")), file.getvalue()

    def load() -> Any:
        decoded = (Image.open(io.BytesIO(data)).resize((224, 224)) for _ in range(sized(96)))
        return torch.from_numpy(numpy.stack([numpy.asarray(image) for image in decoded]))

    pool = ThreadPoolExecutor(max(workers, 1))
    ahead = deque(pool.submit(load) for _ in range(workers))

    def step() -> None:
        ahead.append(pool.submit(load))
        batch = ahead.popleft().result()
        train(batch.to(DEVICE).permute(0, 3, 1, 2) / 255).item()

    return step


def tokenising_training() -> Step:
    train, batch, length = trainer(transformer(8, 768)), sized(32), 512
    words = [f"word{random.getrandbits(40)}" for _ in range(batch * length)]

    def token(word: str) -> int:
        return sum(hash(word[at:end]) for at in range(8) for end in (9, 11, 13, 15)) % VOCABULARY

    def step() -> None:
        train(torch.tensor([token(word) for word in words]).view(batch, length).to(DEVICE)).item()

    return step


def slow_storage_training() -> Step:
    train, batch = trainer(vision("vit_b_32")), images(256)

    def step() -> None:
        time.sleep(random.uniform(0.04, 0.2))
        train(batch).item()

    return step


def host_features_training() -> Step:
    """Short steps, so that utilisation is low and steady and shows no pause."""
    train, table = trainer(mlp(6, 4096)), numpy.random.rand(sized(4096), 512).astype("float32")

    def step() -> None:
        features = numpy.log1p(numpy.sort(table, axis=0))
        train(torch.from_numpy(features).to(DEVICE).repeat(1, 8)).item()

    return step


def recurrent_training() -> Step:
    cell, sequence = nn.GRUCell(64, 128, device=DEVICE), torch.randn(40, 32, 64, device=DEVICE)

    def unrolled(inputs: Any) -> Any:
        state = None
        for item in inputs:
            state = cell(item, state)
        return state

    model = nn.ModuleList([cell])
    model.forward = unrolled
    return partial(trainer(model, mixed=False), sequence)


def decoding(depth: int, width: int, batch: int, graph: bool) -> Step:
    """One token at a time, with a cache of 512."""
    depth, batch, heads = sized(depth), sized(batch), width // 64
    new = partial(torch.randn, device=DEVICE, dtype=torch.bfloat16)
    shapes = [(width, width), (width, width), (width, 4 * width), (4 * width, width)]
    layers = [[new(shape) / shape[0] ** 0.5 for shape in shapes] for _ in range(depth)]
    caches, first = new(depth, 2, batch, heads, 512, 64), new(batch, width)

    def step() -> None:
        state = first
        for (query, out, up, down), (keys, values) in zip(layers, caches, strict=True):
            asked = (nn.functional.layer_norm(state, [width]) @ query).view(batch, heads, 1, 64)
            seen = nn.functional.scaled_dot_product_attention(asked, keys, values)
            state = state + seen.reshape(batch, width) @ out
            state = state + nn.functional.gelu(nn.functional.layer_norm(state, [width]) @ up) @ down

    return graphed(step) if graph else step


def spectral_filter() -> Step:
    field = torch.randn(sized(64), 1024, 1024, device=DEVICE)
    return lambda: torch.fft.irfft2(torch.fft.rfft2(field) * 0.5)


def fp64_products() -> Step:
    matrix = torch.randn(sized(4096), 4096, device=DEVICE, dtype=torch.float64)
    return lambda: matrix @ matrix.T


def stencil() -> Step:
    grid = torch.randn(sized(512), 512, 512, device=DEVICE)
    return lambda: grid.lerp_(
        sum(grid.roll(by, axis) for by in (-1, 1) for axis in (1, 2)) / 4, 0.1
    )


def sorting() -> Step:
    keys = torch.rand(sized(64) << 20, device=DEVICE)
    return lambda: keys.sort()


def gravity() -> Step:
    places = torch.randn(sized(8192), 3, device=DEVICE)

    def step() -> None:
        apart = places[:, None] - places
        places.sub_((apart * (apart.square().sum(-1, keepdim=True) + 0.1) ** -1.5).mean(1) * 1e-4)

    return step


@dataclass(frozen=True)
class Job:
    name: str
    fault: str | None
    role: str
    build: Callable[[], Step]
    tf32: bool = False
    follows: str | None = None
    """The job that this one is, with the advice followed."""


def design(name: str, fault: str | None, build: Callable[[], Step]) -> Job:
    return Job(name, fault, "design", build)


def held_out(name: str, fault: str | None, build: Callable[[], Step], tf32: bool = False) -> Job:
    return Job(name, fault, "held_out", build, tf32)


def advised(name: str, follows: str, build: Callable[[], Step]) -> Job:
    return Job(name, None, "advised", build, follows=follows)


# The jobs that matter least come last, in case time runs out.
JOBS = [
    design("text_bf16", None, lambda: text_training(8, 1024, 16, 1024)),
    design("jpeg_no_workers", "starved", lambda: jpeg_training(0)),
    advised("jpeg_12_workers", "jpeg_no_workers", lambda: jpeg_training(12)),
    design("small_text_eager", "launch_bound", lambda: text_training(6, 128, 8, 64)),
    advised(
        "small_text_graph", "small_text_eager", lambda: text_training(6, 128, 8, 64, graph=True)
    ),
    design("text_fp32", "no_tensor_cores", lambda: text_training(6, 768, 16, 512, mixed=False)),
    advised("text_autocast", "text_fp32", lambda: text_training(6, 768, 16, 512)),
    design("keep_alive", "stalled", keep_alive),
    design("spectral_filter", None, spectral_filter),
    held_out("peer_wait", "stalled", lambda: Hang("peer_wait", 24, 640)),
    held_out("tokenising", "starved", tokenising_training),
    held_out("recurrent_cell", "launch_bound", recurrent_training),
    held_out("resnet_fp32", "no_tensor_cores", lambda: image_training("resnet34", 96, mixed=False)),
    held_out("resnet_bf16", None, lambda: image_training("resnet50", 192)),
    held_out("vit_bf16", None, lambda: image_training("vit_b_16", 96)),
    held_out("mlp_tf32", None, lambda: mlp_training(6, 4096, 8192), tf32=True),
    held_out("decoding_graph", None, lambda: decoding(12, 3072, 16, graph=True)),
    held_out("barrier", "stalled", lambda: Hang("barrier", 132, 256)),
    held_out("slow_storage", "starved", slow_storage_training),
    held_out("decoding_eager", "launch_bound", lambda: decoding(12, 768, 1, graph=False)),
    held_out("mlp_fp32", "no_tensor_cores", lambda: mlp_training(8, 2048, 8192)),
    held_out("convnext_scoring", None, lambda: inference(vision("convnext_tiny"), images(256))),
    held_out("text_scoring", None, lambda: inference(transformer(12, 768), tokens(64, 512))),
    held_out("fp64_products", None, fp64_products),
    held_out("stencil", None, stencil),
    held_out("sorting", None, sorting),
    held_out("gravity", None, gravity),
    held_out("host_features", "starved", host_features_training),
    held_out("small_images", "launch_bound", lambda: image_training("mobilenet_v2", 8, 64)),
    held_out(
        "vit_fp32", "no_tensor_cores", lambda: inference(vision("vit_b_16"), images(48), False)
    ),
    held_out("lock", "stalled", lambda: Hang("lock", 8, 32)),
]
