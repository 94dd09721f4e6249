"""Runs a network that is written with Flax."""

import math
from typing import Any

import flax.linen as nn
import jax
import numpy

from ..job import Context, Job
from . import flax_applied, flax_classic, flax_research, jax_loop
from .flax_layers import VOCABULARY, Layers

NETWORKS = flax_classic.NETWORKS | flax_research.NETWORKS | flax_applied.NETWORKS


def classifier(
    context: Context,
    *,
    kind: str,
    depth: int,
    width: int,
    batch: int,
    length: int,
    dtype: str,
    **recipe: Any,
) -> Job:
    """One of `NETWORKS`. `recipe` is that of `jax_loop.job`."""
    jax_loop.set_environment(context.device, None)
    generator = numpy.random.default_rng(context.seed)
    takes, function = NETWORKS[kind]
    layers = Layers(depth, width, dtype, is_training=recipe["mode"] == "train")

    class Network(nn.Module):  # type: ignore[misc]
        @nn.compact  # type: ignore[untyped-decorator]
        def __call__(self, inputs: Any) -> Any:
            return function(layers, inputs).astype("float32")

    def initial(path: Any, leaf: Any) -> Any:
        if path[-1].key in ("scale", "var"):
            return numpy.ones(leaf.shape, "float32")
        inputs = math.prod(leaf.shape[:-1]) if leaf.ndim > 1 else 1e4
        return (generator.random(leaf.shape, dtype="float32") - 0.5) / math.sqrt(inputs)

    def logits(weights: Any, inputs: Any) -> Any:
        # Drawn from the batch, so that the compiler cannot work the dropout out beforehand.
        keys = {"dropout": jax.random.key(inputs.ravel()[0].astype("int32"))}
        variables = {"params": weights, "batch_stats": statistics}
        return Network().apply(variables, inputs, rngs=keys, mutable="batch_stats")[0]

    shapes = {"rows": (8 * batch, 200), "series": (batch, length, 16), "images": (batch, 32, 32, 3)}
    inputs: Any = generator.integers(VOCABULARY, size=(batch, length), dtype="i4")
    if takes != "tokens":
        inputs = generator.standard_normal(shapes[takes], dtype="float32")
    outputs, variables = jax.eval_shape(Network().init_with_output, jax.random.key(0), inputs)
    variables = jax.tree.map_with_path(initial, variables)
    statistics = variables.get("batch_stats", {})
    labels = generator.integers(outputs.shape[-1], size=outputs.shape[:-1], dtype="i4")
    batches = [jax.device_put((inputs, labels))]
    return jax_loop.job(context, variables["params"], batches, logits, layers=None, **recipe)
