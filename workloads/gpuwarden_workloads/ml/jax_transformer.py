"""A decoder in JAX. A step is one compiled program, so it has no phase boundaries."""

import itertools
import math
import os
from typing import Any

from ..job import Context, Job, require_finite

HEAD_WIDTH = 64
# Autotuning would add tens of seconds to every start.
XLA_FLAGS = "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false"


def _initial_weights(generator: Any, depth: int, width: int, vocabulary: int) -> dict[str, Any]:
    def matrix(*shape: int) -> Any:
        return (generator.random(shape, dtype="float32") - 0.5) * (2 / math.sqrt(shape[-2]))

    layers = {
        "heads": matrix(depth, width, 3 * width),
        "merge": matrix(depth, width, width),
        "widen": matrix(depth, width, 4 * width),
        "narrow": matrix(depth, 4 * width, width),
    }
    return {"embed": matrix(vocabulary, width), "layers": layers, "head": matrix(width, vocabulary)}


def _logits(weights: dict[str, Any], tokens: Any, *, checkpointing: bool) -> Any:
    import jax
    import jax.numpy as jnp

    def normalise(state: Any) -> Any:
        wide = state.astype(jnp.float32)
        scale = jax.lax.rsqrt(jnp.mean(wide * wide, -1, keepdims=True) + 1e-6)
        return (wide * scale).astype(state.dtype)

    def block(state: Any, layer: dict[str, Any]) -> tuple[Any, None]:
        heads = (normalise(state) @ layer["heads"]).reshape(*tokens.shape, -1, 3 * HEAD_WIDTH)
        query, key, value = jnp.split(heads, 3, axis=-1)
        scores = jnp.einsum("bqhd,bkhd->bhqk", query, key) / math.sqrt(HEAD_WIDTH)
        causal = jnp.tri(tokens.shape[1], dtype=bool)
        attention = jax.nn.softmax(jnp.where(causal, scores, -1e9))
        attended = jnp.einsum("bhqk,bkhd->bqhd", attention, value).reshape(state.shape)
        state = state + attended @ layer["merge"]
        return state + jax.nn.gelu(normalise(state) @ layer["widen"]) @ layer["narrow"], None

    state = weights["embed"][tokens].astype(jnp.bfloat16)
    half = jax.tree.map(lambda weight: weight.astype(jnp.bfloat16), weights)
    # Scanning compiles one layer instead of all of them.
    state, _ = jax.lax.scan(
        jax.checkpoint(block) if checkpointing else block, state, half["layers"]
    )
    return (normalise(state) @ half["head"]).astype(jnp.float32)


def decoder(
    context: Context,
    *,
    mode: str,
    depth: int,
    width: int,
    batch: int,
    length: int,
    memory_fraction: float,
    vocabulary: int = 8192,
    checkpointing: bool = False,
) -> Job:
    """Train with AdamW or run forward. Either way JAX reserves `memory_fraction` of the card."""
    if mode not in ("train", "forward"):
        raise ValueError(f"unknown mode {mode!r}. Choose from: train, forward.")
    os.environ["JAX_PLATFORMS"] = context.device
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "true"
    os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = str(memory_fraction)
    # JAX refuses to start when this other spelling is set as well.
    os.environ.pop("XLA_CLIENT_MEM_FRACTION", None)
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {XLA_FLAGS}".strip()
    import jax
    import numpy
    import optax

    generator = numpy.random.default_rng(context.seed)
    weights = jax.device_put(_initial_weights(generator, depth, width, vocabulary))
    texts = itertools.cycle(
        generator.integers(vocabulary, size=(16, batch, length + 1), dtype="i4")
    )
    optimizer = optax.adamw(2e-5)
    context.peak_bytes = lambda: (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0)

    def loss(weights: Any, text: Any) -> Any:
        logits = _logits(weights, text[:, :-1], checkpointing=checkpointing)
        return optax.softmax_cross_entropy_with_integer_labels(logits, text[:, 1:]).mean()

    def update(weights: Any, moments: Any, text: Any) -> tuple[Any, Any, Any]:
        value, gradients = jax.value_and_grad(loss)(weights, text)
        changes, moments = optimizer.update(gradients, moments, weights)
        return optax.apply_updates(weights, changes), moments, value

    def predict(weights: Any, text: Any) -> Any:
        return _logits(weights, text[:, :-1], checkpointing=False).max(-1)

    compiled_update, compiled_predict = jax.jit(update, donate_argnums=(0, 1)), jax.jit(predict)
    moments = jax.jit(optimizer.init)(weights) if mode == "train" else None

    # Each step reads its answer back, so the host's clock sees it complete.
    def train() -> None:
        nonlocal weights, moments
        weights, moments, value = compiled_update(weights, moments, next(texts))
        require_finite(value, "loss")

    def forward() -> None:
        require_finite(numpy.asarray(compiled_predict(weights, next(texts))).sum(), "result")

    parameters = sum(weight.size for weight in jax.tree.leaves(weights))
    return Job(train if mode == "train" else forward, layers=depth, parameters=parameters)
