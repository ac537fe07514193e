"""The models in double precision. Each takes tokens as [batch, length]."""

import math

import numpy as np

from .checkpoint import Array, Checkpoint
from .gguf_model import GgufModel


def _split(x: Array, heads: int) -> Array:
    """From [batch, length, width] to [batch, heads, length, head width]."""
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def _attention(q: Array, k: Array, v: Array, causal: bool, scale: float | None = None) -> Array:
    batch, heads, length, head_width = q.shape
    k, v = (np.repeat(each, heads // each.shape[1], axis=1) for each in (k, v))
    scores = q @ k.swapaxes(2, 3) * (scale or head_width**-0.5)
    if causal:
        scores = np.where(np.tri(length, dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    out: Array = weights / weights.sum(axis=-1, keepdims=True) @ v
    return out.swapaxes(1, 2).reshape(batch, length, -1)


def _unit_rms(x: Array, epsilon: float) -> Array:
    scaled: Array = x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + epsilon)
    return scaled


def minilm(model: Checkpoint, tokens: Array) -> Array:
    """Each sentence's embedding: the mean over its tokens, normalised."""

    def linear(x: Array, name: str) -> Array:
        y: Array = x @ model[f"{name}.weight"].T + model[f"{name}.bias"]
        return y

    def norm(x: Array, name: str) -> Array:
        x = _unit_rms(x - x.mean(axis=-1, keepdims=True), model.config["layer_norm_eps"])
        y: Array = x * model[f"{name}.LayerNorm.weight"] + model[f"{name}.LayerNorm.bias"]
        return y

    x = model["embeddings.word_embeddings.weight"][tokens].astype(np.float64)
    x += model["embeddings.position_embeddings.weight"][: tokens.shape[1]]
    x = norm(x + model["embeddings.token_type_embeddings.weight"][0], "embeddings")
    for index in range(model.config["num_hidden_layers"]):
        layer = f"encoder.layer.{index}"
        q, k, v = (
            _split(linear(x, f"{layer}.attention.self.{name}"), model.config["num_attention_heads"])
            for name in ("query", "key", "value")
        )
        update = linear(_attention(q, k, v, causal=False), f"{layer}.attention.output.dense")
        x = norm(x + update, f"{layer}.attention.output")
        inner = linear(x, f"{layer}.intermediate.dense")
        inner *= (1 + np.vectorize(math.erf)(inner / math.sqrt(2))) / 2
        x = norm(x + linear(inner, f"{layer}.output.dense"), f"{layer}.output")
    mean = x.mean(axis=1)
    embeddings: Array = mean / np.linalg.norm(mean, axis=-1, keepdims=True)
    return embeddings


def _gated_mlp(x: Array, gate: Array, up: Array, down: Array) -> Array:
    opening = x @ gate.T
    y: Array = (opening / (1 + np.exp(-opening)) * (x @ up.T)) @ down.T
    return y


def _feed_forward(model: GgufModel, layer: str, x: Array) -> Array:
    parts = ("gate", "up", "down")
    slots = model.setting("expert_used_count", 0)
    if not slots:
        return _gated_mlp(x, *(model[f"{layer}.ffn_{part}"] for part in parts))
    scores = x @ model[f"{layer}.ffn_gate_inp"].T
    ranked = np.sort(scores)
    shares = np.where(scores >= ranked[..., -slots, None], np.exp(scores - ranked[..., -1:]), 0)
    shares /= shares.sum(axis=-1, keepdims=True)
    y = np.zeros_like(x)
    experts = zip(*(model[f"{layer}.ffn_{part}_exps"] for part in parts), strict=True)
    for share, expert in zip(np.moveaxis(shares, -1, 0), experts, strict=True):
        chosen = share > 0
        y[chosen] += share[chosen, None] * _gated_mlp(x[chosen], *expert)
    return y


def decoder(model: GgufModel, tokens: Array, wanted: int | slice = -1) -> Array:
    """The logits after the wanted tokens, of a Llama or Granite model with a tied embedding."""
    heads, kv_heads = (model.setting(f"attention.head_count{kind}") for kind in ("", "_kv"))
    epsilon = model.setting("attention.layer_norm_rms_epsilon")
    residual_scale = model.setting("residual_scale", 1)

    def norm(x: Array, name: str) -> Array:
        y: Array = _unit_rms(x, epsilon) * model[name]
        return y

    def rotate(x: Array) -> Array:
        pairs = x[..., ::2] + 1j * x[..., 1::2]
        exponents = np.linspace(0, -1, pairs.shape[-1], endpoint=False)
        angles = np.outer(np.arange(x.shape[2]), model.setting("rope.freq_base") ** exponents)
        turned = pairs * np.exp(1j * angles)
        return np.concatenate([turned.real, turned.imag], axis=-1)

    words = model["token_embd"]
    x = words[tokens].astype(np.float64) * model.setting("embedding_scale", 1)
    for index in range(model.setting("block_count")):
        layer = f"blk.{index}"
        normal = norm(x, f"{layer}.attn_norm")
        q, k, v = (
            _split(normal @ model[f"{layer}.attn_{name}"].T, count)
            for name, count in (("q", heads), ("k", kv_heads), ("v", kv_heads))
        )
        seen = _attention(rotate(q), rotate(k), v, True, model.setting("attention.scale", 0))
        x += residual_scale * (seen @ model[f"{layer}.attn_output"].T)
        x += residual_scale * _feed_forward(model, layer, norm(x, f"{layer}.ffn_norm"))
    logits: Array = norm(x[:, wanted], "output_norm") @ words.T / model.setting("logit_scale", 1)
    return logits
