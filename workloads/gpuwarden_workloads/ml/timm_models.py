"""Image classifiers from the timm package."""

import timm

from . import stacks
from .loop import Model, family
from .vision import image_classifier


@family
def classifier(
    *, name: str, batch: int, channels_last: bool, depth: int | None = None, size: int | None = None
) -> Model:
    """Any of timm's models, by default at its usual image size. `depth` shortens a plain stack."""
    network = timm.create_model(name, **({"depth": depth} if depth else {}))
    return image_classifier(
        network,
        batch,
        size or network.pretrained_cfg["input_size"][-1],
        channels_last=channels_last,
        blocks=stacks.blocks(network),
        layers=stacks.uniform_depth(network),
    )
