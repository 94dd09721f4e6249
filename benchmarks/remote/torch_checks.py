"""Checks under `remote run` that PyTorch's calls arrive whole, by comparing results with the CPU's.

It uses only what the fake driver computes, so it passes there as well as on a real GPU.
"""

import json
import threading

import torch
from torch import nn
from torch.testing import assert_close


def copies_come_back_unchanged() -> None:
    data = torch.randn(700_001)
    assert torch.equal(data.cuda().clone().cpu(), data)
    target = torch.empty_like(data, pin_memory=True)
    assert target.is_pinned() and not data.is_pinned()
    stream, done = torch.cuda.Stream(priority=-1), torch.cuda.Event()
    with torch.cuda.stream(stream):
        target.copy_(data.pin_memory().cuda(non_blocking=True), non_blocking=True)
        done.record()
    while not done.query():
        continue
    assert torch.equal(target, data)


def kernels_get_their_arguments() -> None:
    data = torch.randn(4096)
    total = torch.add(torch.full((4096,), 2.5, device="cuda"), data.cuda(), alpha=-3)
    assert_close(total.cpu(), 2.5 - 3 * data)


def layers_match_the_cpu() -> None:
    norm = nn.BatchNorm2d(3, eps=0.25).eval()
    norm.running_mean.normal_()
    layers = {
        nn.Linear(24, 40): (16, 24),
        nn.Linear(24, 40, bias=False): (16, 24),
        nn.Conv2d(3, 4, 3, stride=2, padding=1, bias=False): (2, 3, 9, 8),
        norm: (2, 3, 9, 8),
    }
    torch.backends.cudnn.allow_tf32 = False
    with torch.no_grad():
        for layer, shape in layers.items():
            data = torch.randn(shape)
            expected = layer(data)
            layer.cuda()
            # The first call of a shape waits for the server, and the second does not.
            for _ in range(2):
                assert_close(layer(data.cuda()).cpu(), expected, atol=1e-4, rtol=1e-4)


def kernels_compile_at_run_time() -> None:
    """PyTorch compiles this function with NVRTC. The fake driver does not compute it."""
    assert torch.special.i0(torch.ones(8, device="cuda")).cpu().shape == (8,)


def threads_share_the_gpu() -> None:
    sums: dict[int, float] = {}

    def work(number: int) -> None:
        with torch.cuda.stream(torch.cuda.Stream()):
            fills = (torch.full((64,), float(number), device="cuda") for _ in range(20))
            sums[number] = sum(fill[5].item() for fill in fills)

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sums == {number: 20 * number for number in range(4)}, sums


def running_out_of_memory_can_be_caught() -> None:
    try:
        torch.empty(1 << 40, device="cuda")
    except torch.OutOfMemoryError:
        return kernels_get_their_arguments()
    raise AssertionError("four terabytes were given")


def main() -> None:
    assert torch.cuda.is_available() and torch.cuda.device_count() == 1
    for check in [
        copies_come_back_unchanged,
        kernels_get_their_arguments,
        layers_match_the_cpu,
        kernels_compile_at_run_time,
        threads_share_the_gpu,
        running_out_of_memory_can_be_caught,
    ]:
        check()
        print(json.dumps({"check": check.__name__, "passed": True}), flush=True)


if __name__ == "__main__":
    main()
