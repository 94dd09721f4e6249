"""Stand-ins for rendering, as compute kernels: data-centre cards have little graphics hardware."""

import itertools
import time

import torch

from .device import host_copy, open_device, random_words
from .job import Context, Job, require_finite
from .kernels import Kernel


def path_tracer(
    context: Context, *, width: int, height: int, spheres: int, samples: int, passes: int
) -> Job:
    """Diffuse and mirrored spheres. A step is one pass, and a frame is read after `passes`."""
    device = open_device(context)
    trace = Kernel("path_tracer", "trace")
    scale = torch.tensor([16.0, 3.0, 16.0, 0.5], device=device)
    offset = torch.tensor([-8.0, 0.3, 3.0, 0.2], device=device)
    scene = torch.rand(spheres, 4, device=device) * scale + offset
    film = torch.zeros(height, width, 4, device=device)
    frame = host_copy(film)
    steps = itertools.count(1)

    def step() -> None:
        number = next(steps)
        trace(width * height, scene, spheres, film, width, height, samples, number)
        if number % passes == 0:
            require_finite(frame.copy_(film)[height // 2].sum(), "image")
            film.zero_()

    return Job(step)


def volume(context: Context, *, width: int, height: int, side: int, samples: int) -> Job:
    """March rays through a cloud of `side`³ voxels from an orbiting camera."""
    device = open_device(context)
    march = Kernel("volume", "march")
    voxels = torch.rand(side, side, side, device=device)
    image = torch.zeros(height, width, dtype=torch.int32, device=device)
    frame = host_copy(image)
    angles = itertools.count(0.0, 0.02)

    def step() -> None:
        march(width * height, voxels, side, image, width, height, samples, next(angles))
        frame.copy_(image)

    return Job(step)


def rasteriser(
    context: Context, *, width: int, height: int, triangles: int, lights: int, fps: float
) -> Job:
    """Rasterise and shade a turning cloud of triangles, then wait for the next frame's turn."""
    device = open_device(context)
    rasterise, shade = Kernel("rasteriser", "rasterise"), Kernel("rasteriser", "shade")
    centres = torch.rand(triangles, 1, 4, device=device) * 2 - 1
    corners = centres + 0.004 * torch.randn(triangles, 3, 4, device=device)
    texture_side = 2048
    texture = random_words((texture_side, texture_side), device)
    depth, image = torch.zeros(2, height, width, dtype=torch.int32, device=device)
    frame = host_copy(image)
    angles = itertools.count(0.0, 0.01)
    due = 0.0

    def step() -> None:
        nonlocal due
        time.sleep(max(0.0, due - time.monotonic()))
        # A frame that is very late moves the schedule, so that no rush of frames follows it.
        due = max(due + 1 / fps, time.monotonic())
        angle = next(angles)
        rasterise(triangles, corners, triangles, depth.zero_(), width, height, angle)
        shade(width * height, depth, texture, texture_side, image, width, height, lights, angle)
        frame.copy_(image)

    return Job(step)
