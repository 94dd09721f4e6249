"""Flax networks for control, forecasting, science and speech."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from .flax_layers import HEAD_WIDTH, Layers, Networks


def _dueling(make: Layers, rows: Any) -> Any:
    for _ in range(make.depth):
        rows = nn.relu(make.norm(make.dense(rows)))
    value, gains = (make.dense(nn.relu(make.dense(rows)), outputs) for outputs in (1, 18))
    return value + gains - gains.mean(-1, keepdims=True)


def _world_model(make: Layers, series: Any) -> Any:
    """A recurrent state that is unrolled in Python, with a decoder at each moment."""
    cell, decode = nn.GRUCell(make.width, dtype=make.dtype), nn.Dense(64, dtype=make.dtype)
    seen, state = nn.silu(make.dense(series)), jnp.zeros((len(series), make.width), make.dtype)
    guesses = []
    for moment in range(make.depth + 2):
        state, _ = cell(state.astype(make.dtype), seen[:, moment])
        guesses.append(decode(state))
    return jnp.stack(guesses, 1)


def _spectral(make: Layers, series: Any) -> Any:
    state = make.dense(series)
    for _ in range(make.depth):
        modes = jnp.fft.rfft(state.astype("float32"), axis=1)[:, :8]
        mixed = make.dense(modes.real).astype("float32") + 1j * make.dense(modes.imag)
        smooth = jnp.fft.irfft(mixed, state.shape[1], axis=1)
        state = nn.gelu(smooth.astype(state.dtype) + make.dense(state))
    return make.head(state)


def _pairs(make: Layers, series: Any) -> Any:
    """Updates of a table of pairs by its triangles, as in protein folding."""
    single = make.dense(series[:, :24], make.width // 4)
    table = single[:, :, None] + single[:, None]
    for _ in range(make.depth):
        left, right = jnp.split(make.dense(make.norm(table), make.width // 2), 2, -1)
        triangles = jnp.einsum("bikc,bjkc->bijc", nn.sigmoid(left), right) / 24
        table += make.dense(make.norm(triangles), make.width // 4)
    return make.head(table)


def _conformer(make: Layers, series: Any) -> Any:
    state = make.dense(series)
    for _ in range(make.depth - 1):
        state += make.feed_forward(state) / 2
        state += make.attend(state)
        gated = nn.glu(make.dense(make.norm(state), 2 * make.width))
        near = sum(jnp.roll(gated, by, 1) for by in (-1, 0, 1))
        state = make.norm(state + make.dense(nn.silu(make.batch_norm(near))))
    return make.head(state)


def _retention(make: Layers, tokens: Any) -> Any:
    state, places = make.embed(tokens), jnp.arange(tokens.shape[1])
    decay = jnp.tril(0.9 ** jnp.abs(places[:, None] - places)).astype(state.dtype)
    for _ in range(make.depth):
        normal = make.norm(state)
        query, key, value, gate = (make.dense(normal, bias=False) for _ in range(4))
        kept = (query @ key.mT * decay / make.width) @ value
        state += make.dense(nn.silu(gate) * make.norm(kept))
        state += make.feed_forward(state)
    return make.dense(make.norm(state), 512)


def _slots(make: Layers, series: Any) -> Any:
    keys, values = make.dense(series), make.dense(series)
    slots = make.dense(series[:, :6])
    for _ in range(make.depth):
        claims = nn.softmax(make.dense(make.norm(slots)) @ keys.mT / HEAD_WIDTH, 1)
        slots += claims @ values / series.shape[1]
        slots += make.feed_forward(slots)
    return make.head(slots)


def _sines(make: Layers, rows: Any) -> Any:
    state, code = rows[:, :3], nn.relu(make.dense(rows))
    for _ in range(make.depth + 1):
        state = jnp.sin(3 * make.dense(state)) * make.dense(code)
    return make.dense(state, 8)


def _crossed(make: Layers, tokens: Any) -> Any:
    first = make.embed(tokens[:, :4]).reshape(len(tokens), -1)
    crossed, deep = first, first
    for _ in range(make.depth):
        crossed += first * make.dense(make.dense(crossed, 64, bias=False), first.shape[-1])
        deep = make.dropout(nn.relu(make.dense(deep)))
    return make.head(jnp.concatenate([crossed, deep], -1))


def _bottleneck(make: Layers, rows: Any) -> Any:
    """An autoencoder that narrows and widens again, so that its forward pass mirrors itself."""
    widths = [2 * make.width >> level for level in range(make.depth)]
    for width in [*widths, 16, *reversed(widths)]:
        rows = nn.elu(make.dense(rows, width))
    return make.dense(rows, 200)


def _equivariant(make: Layers, series: Any) -> Any:
    places, state = series[:, :16, :3], make.dense(series[:, :16], make.width // 2)
    for _ in range(make.depth):
        apart = places[:, :, None] - places[:, None]
        ends = state[:, :, None] * state[:, None] + (apart * apart).sum(-1, keepdims=True)
        message = nn.silu(make.dense(ends, make.width // 2))
        places += (apart * jnp.tanh(make.dense(message, 1))).mean(2)
        state = make.norm(state + make.dense(message.mean(2), make.width // 2))
    return make.head(jnp.concatenate([state, places], -1))


def _patches(make: Layers, series: Any) -> Any:
    """A forecaster that reads each channel by itself, in patches."""
    state = make.dense(series[..., :4].mT.reshape(4 * len(series), -1, 8))
    for _ in range(make.depth):
        state += make.dropout(make.attend(state))
        state = make.batch_norm(state + make.feed_forward(state))
    return make.dense(state.reshape(len(series), -1), 96)


def _highway(make: Layers, rows: Any) -> Any:
    state = make.dense(rows)
    for _ in range(make.depth + 1):
        gate = nn.sigmoid(make.dense(state) - 1)
        state += gate * (nn.selu(make.dense(state)) - state)
    return make.head(state)


def _neighbours(make: Layers, rows: Any) -> Any:
    """Graph attention over a fixed number of neighbours for each node."""
    near = (jnp.arange(len(rows))[:, None] * 17 + jnp.arange(6) * 101) % len(rows)
    for _ in range(make.depth):
        rows = make.dense(rows)
        scores = nn.leaky_relu(make.dense(rows, 1)[:, None] + make.dense(rows, 1)[near])
        rows = nn.elu((jax.nn.softmax(scores, 1) * rows[near]).sum(1))
    return make.head(rows)


def _shifted(make: Layers, tokens: Any) -> Any:
    """A language model that mixes each token with the last, and has no attention."""
    state = make.embed(tokens)
    for _ in range(make.depth):
        normal = make.norm(state)
        mixed = (normal + jnp.roll(normal, 1, 1)) / 2
        wide = jnp.square(nn.relu(make.dense(mixed, 3 * make.width, bias=False)))
        state += nn.sigmoid(make.dense(mixed, bias=False)) * make.dense(wide, bias=False)
    return make.dense(make.norm(state), 1024)


NETWORKS: Networks = {
    "dueling": ("rows", _dueling),
    "world_model": ("series", _world_model),
    "spectral": ("series", _spectral),
    "pairs": ("series", _pairs),
    "conformer": ("series", _conformer),
    "retention": ("tokens", _retention),
    "slots": ("series", _slots),
    "sines": ("rows", _sines),
    "crossed": ("tokens", _crossed),
    "bottleneck": ("rows", _bottleneck),
    "equivariant": ("series", _equivariant),
    "patches": ("series", _patches),
    "highway": ("rows", _highway),
    "neighbours": ("rows", _neighbours),
    "shifted": ("tokens", _shifted),
}
