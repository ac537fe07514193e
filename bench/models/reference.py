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


def _sigmoid(x: Array) -> Array:
    y: Array = 1 / (1 + np.exp(-x))
    return y


def _silu(x: Array) -> Array:
    y: Array = x * _sigmoid(x)
    return y


def _gated_mlp(x: Array, gate: Array, up: Array, down: Array) -> Array:
    y: Array = (_silu(x @ gate.T) * (x @ up.T)) @ down.T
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


def _norm(model: GgufModel, x: Array, name: str) -> Array:
    y: Array = _unit_rms(x, model.setting("attention.layer_norm_rms_epsilon")) * model[name]
    return y


def _rotate(model: GgufModel, x: Array, in_halves: bool) -> Array:
    """The elements come out in another order, which the scores do not notice."""
    width = model.setting("rope.dimension_count")
    part = x[..., :width]
    first, second = np.split(part, 2, axis=-1) if in_halves else (part[..., ::2], part[..., 1::2])
    exponents = np.linspace(0, -1, width // 2, endpoint=False)
    angles = np.outer(np.arange(x.shape[2]), model.setting("rope.freq_base") ** exponents)
    turned = (first + 1j * second) * np.exp(1j * angles)
    return np.concatenate([turned.real, turned.imag, x[..., width:]], axis=-1)


def _attention_layer(model: GgufModel, layer: str, x: Array) -> Array:
    heads, kv_heads = (model.setting(f"attention.head_count{kind}") for kind in ("", "_kv"))
    q, k, v = (
        _split(x @ model[f"{layer}.attn_{name}"].T, count)
        for name, count in (("q", heads), ("k", kv_heads), ("v", kv_heads))
    )
    is_qwen = f"{layer}.attn_q_norm" in model
    if is_qwen:
        q, gate = np.split(q, 2, axis=-1)
        q, k = _norm(model, q, f"{layer}.attn_q_norm"), _norm(model, k, f"{layer}.attn_k_norm")
    q, k = _rotate(model, q, is_qwen), _rotate(model, k, is_qwen)
    seen = _attention(q, k, v, True, model.setting("attention.scale", 0))
    if is_qwen:
        seen *= _sigmoid(gate).swapaxes(1, 2).reshape(seen.shape)
    y: Array = seen @ model[f"{layer}.attn_output"].T
    return y


def _gated_delta_layer(model: GgufModel, layer: str, x: Array) -> Array:
    """With as many heads of keys as of values, all of one width."""
    batch, length, _ = x.shape
    heads, width = model.setting("ssm.time_step_rank"), model.setting("ssm.state_size")
    taps = model[f"{layer}.ssm_conv1d"].T
    padded = np.pad(x @ model[f"{layer}.attn_qkv"].T, ((0, 0), (len(taps) - 1, 0), (0, 0)))
    mixed = np.sum([tap * padded[:, at : at + length] for at, tap in enumerate(taps)], axis=0)
    q, k, v = np.split(_silu(mixed).reshape(batch, length, 3 * heads, 1, width), 3, axis=2)
    q, k = (_unit_rms(each, 1e-6 / width) / math.sqrt(width) for each in (q, k))
    betas = _sigmoid(x @ model[f"{layer}.ssm_beta"].T)[..., None, None]
    steps = np.logaddexp(0, x @ model[f"{layer}.ssm_alpha"].T + model[f"{layer}.ssm_dt.bias"])
    factors = np.exp(steps * model[f"{layer}.ssm_a"])[..., None, None]
    state, out = np.zeros((batch, heads, width, width)), np.empty_like(v)
    for t in range(length):
        state *= factors[:, t]
        state += k[:, t].swapaxes(2, 3) * (betas[:, t] * (v[:, t] - k[:, t] @ state))
        out[:, t] = q[:, t] @ state / math.sqrt(width)
    normal = _norm(model, out, f"{layer}.ssm_norm").reshape(batch, length, -1)
    y: Array = (normal * _silu(x @ model[f"{layer}.attn_gate"].T)) @ model[f"{layer}.ssm_out"].T
    return y


def decoder(model: GgufModel, tokens: Array, wanted: int | slice = -1) -> Array:
    """The logits after the wanted tokens, of Llama, Granite 3 or Qwen 3.5 with a tied embedding."""
    residual_scale = model.setting("residual_scale", 1)
    words = model["token_embd"]
    x = words[tokens].astype(np.float64) * model.setting("embedding_scale", 1)
    for index in range(model.setting("block_count")):
        layer = f"blk.{index}"
        mixer = _gated_delta_layer if f"{layer}.ssm_a" in model else _attention_layer
        x += residual_scale * mixer(model, layer, _norm(model, x, f"{layer}.attn_norm"))
        norm = "ffn_norm" if f"{layer}.ffn_norm" in model else "post_attention_norm"
        x += residual_scale * _feed_forward(model, layer, _norm(model, x, f"{layer}.{norm}"))
    normal = _norm(model, x[:, wanted], "output_norm")
    logits: Array = normal @ words.T / model.setting("logit_scale", 1)
    return logits
