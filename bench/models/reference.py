"""The models in double precision. Each takes tokens as [batch, length]."""

import math

import numpy as np

from .checkpoint import Array, Checkpoint


def _split(x: Array, heads: int) -> Array:
    """From [batch, length, width] to [batch, heads, length, head width]."""
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def _attention(q: Array, k: Array, v: Array, causal: bool) -> Array:
    batch, heads, length, head_width = q.shape
    k, v = (np.repeat(each, heads // each.shape[1], axis=1) for each in (k, v))
    scores = q @ k.swapaxes(2, 3) / math.sqrt(head_width)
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


def decoder(model: Checkpoint, tokens: Array) -> Array:
    """The logits that follow the last token."""
    config = model.config

    def linear(x: Array, name: str) -> Array:
        return x @ model[f"model.{name}.weight"].T

    def norm(x: Array, name: str) -> Array:
        y: Array = _unit_rms(x, config["rms_norm_eps"]) * model[f"model.{name}.weight"]
        return y

    def rotate(x: Array) -> Array:
        first, second = np.split(x, 2, axis=-1)
        frequencies = config["rope_theta"] ** np.linspace(0, -1, first.shape[-1], endpoint=False)
        turned = (first + 1j * second) * np.exp(1j * np.outer(np.arange(x.shape[2]), frequencies))
        return np.concatenate([turned.real, turned.imag], axis=-1)

    x = model["model.embed_tokens.weight"][tokens].astype(np.float64)
    for index in range(config["num_hidden_layers"]):
        layer = f"layers.{index}"
        normal = norm(x, f"{layer}.input_layernorm")
        q, k, v = (
            _split(linear(normal, f"{layer}.self_attn.{name}_proj"), config[f"num_{kind}_heads"])
            for name, kind in (("q", "attention"), ("k", "key_value"), ("v", "key_value"))
        )
        x += linear(_attention(rotate(q), rotate(k), v, causal=True), f"{layer}.self_attn.o_proj")
        normal = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (linear(normal, f"{layer}.mlp.{name}_proj") for name in ("gate", "up"))
        x += linear(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
    return linear(norm(x[:, -1], "norm"), "embed_tokens")
