"""GPU jobs for live checks. None is in the corpus, though some of their families are."""

import itertools
import sys
from collections.abc import Callable
from pathlib import Path

import torch
import torch._dynamo  # Optimisers import it, which would take each forked job seconds.
from torch import nn
from transformers import AutoConfig, AutoModelForImageClassification

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "workloads"))
from gpuwarden_workloads.device import open_device
from gpuwarden_workloads.job import Context, Entry, Job, require_finite
from gpuwarden_workloads.ml.language import decoder, masked
from gpuwarden_workloads.ml.loop import Model, family, squared_error
from gpuwarden_workloads.ml.vision import CLASSES, classifier, video_classifier


def singular_values(context: Context, *, order: int) -> Job:
    """Decompose an FP32 matrix."""
    matrix = torch.randn(order, order, device=open_device(context))
    return Job(lambda: require_finite(torch.linalg.svdvals(matrix)[0], "singular value"))


def reaction(context: Context, *, side: int) -> Job:
    """Two chemicals that react and diffuse, as in the Gray-Scott model, in FP64."""
    fields = torch.rand(2, side, side, dtype=torch.float64, device=open_device(context))

    def step() -> None:
        spread = sum(fields.roll(shift, axis) for shift in (-1, 1) for axis in (1, 2)) - 4 * fields
        made = fields[0] * fields[1].square()
        change = torch.stack([0.04 * (1 - fields[0]) - made, made - 0.1 * fields[1]])
        fields.add_(0.1 * spread + 0.2 * change)

    return Job(step)


@family
def painter(*, width: int, batch: int) -> Model:
    """A generator that grows noise into an image, by transposed convolutions."""
    sizes = [16 * width >> level for level in range(5)]
    body = [
        nn.Sequential(nn.ConvTranspose2d(wide, narrow, 4, 2, 1), nn.BatchNorm2d(narrow), nn.ReLU())
        for wide, narrow in itertools.pairwise(sizes)
    ]
    network = nn.Sequential(*body, nn.Conv2d(width, 3, 3, padding=1), nn.Tanh())
    return Model(
        network,
        lambda: (torch.randn(batch, sizes[0], 4, 4), torch.rand(batch, 3, 64, 64)),
        lambda data: network(data[0]),
        loss=squared_error,
    )


@family
def recogniser(*, kind: str, batch: int, size: int = 224) -> Model:
    """An image classifier of one of transformers' model types, at its default size."""
    config = AutoConfig.for_model(kind, num_labels=CLASSES)
    network = AutoModelForImageClassification.from_config(config)
    return Model(
        network,
        lambda: (torch.randn(batch, 3, size, size), torch.randint(CLASSES, (batch,))),
        lambda data: network(pixel_values=data[0]).logits,
    )


def _entry(name: str, label: str, builder: Callable[..., Job], /, **params: object) -> Entry:
    entry = f"{builder.__module__}:{builder.__name__}"
    return {"name": name, "class": label, "entry": entry, "params": params}


def _twins(name: str, builder: Callable[..., Job], /, **params: object) -> list[Entry]:
    return [
        _entry(f"{name}_train", "training", builder, **params),
        _entry(f"{name}_forward", "inference", builder, mode="forward", **params),
    ]


JOBS = [
    *_twins("maxvit", classifier, name="maxvit_t", batch=32),
    _entry("singular_values", "hpc", singular_values, order=1024),
    *_twins("phi", decoder, kind="phi", depth=10, width=1024, batch=8, length=512),
    *_twins("painter", painter, width=64, batch=256, optimizer="sgd_momentum"),
    _entry("reaction", "hpc", reaction, side=4096),
    *_twins("mpnet", masked, kind="mpnet", depth=12, width=768, batch=32, length=256),
    *_twins("densenet", classifier, name="densenet121", batch=128, channels_last=True),
    *_twins("regnet", classifier, name="regnet_y_8gf", batch=128, channels_last=True),
    *_twins("swin", classifier, name="swin_t", batch=128),
    *_twins("mvit", video_classifier, name="mvit_v1_b", batch=8, size=224),
    *_twins("poolformer", recogniser, kind="poolformer", batch=256, optimizer="sgd_momentum"),
    *_twins("cvt", recogniser, kind="cvt", batch=64),
    *_twins("focalnet", recogniser, kind="focalnet", batch=64),
    *_twins("pvt", recogniser, kind="pvt", batch=128),
    *_twins("mobilevit", recogniser, kind="mobilevit", batch=64, size=256),
    *_twins("hiera", recogniser, kind="hiera", batch=64),
    *_twins("bloom", decoder, kind="bloom", depth=8, width=1024, batch=8, length=1024),
    *_twins("falcon", decoder, kind="falcon", depth=6, width=2048, batch=4, length=1024),
    *_twins("opt", decoder, kind="opt", depth=12, width=768, batch=16, length=512),
    *_twins("mpt", decoder, kind="mpt", depth=16, width=1024, batch=2, length=2048),
    *_twins("convbert", masked, kind="convbert", depth=12, width=768, batch=64, length=128),
    *_twins("roformer", masked, kind="roformer", depth=6, width=1024, batch=32, length=512),
    *_twins("mobilebert", masked, kind="mobilebert", depth=12, width=512, batch=128, length=256),
    *_twins("nystrom", masked, kind="nystromformer", depth=8, width=768, batch=32, length=256),
]
