"""The names and shapes of the tensors in a Hugging Face folder, given its config.json."""

from collections.abc import Mapping
from typing import Any

Config = Mapping[str, Any]
Shapes = dict[str, tuple[int, ...]]


def attention_shapes(config: Config, width: int) -> Shapes:
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    kind, head = config["model_type"], config.get("head_dim", width // heads)
    gated = 2 if kind.startswith("qwen3_5") else 1
    outputs = {"q": gated * heads * head, "k": kv_heads * head, "v": kv_heads * head}
    shapes: Shapes = {
        "self_attn.o_proj.weight": (width, heads * head),
        **{f"self_attn.{part}_proj.weight": (size, width) for part, size in outputs.items()},
    }
    if kind == "qwen2":
        shapes |= {f"self_attn.{part}_proj.bias": (size,) for part, size in outputs.items()}
    if kind.startswith(("qwen3", "gemma3")):
        shapes |= {f"self_attn.{part}_norm.weight": (head,) for part in "qk"}
    return shapes


def gated_delta_shapes(config: Config, width: int) -> Shapes:
    heads, head = config["linear_num_value_heads"], config["linear_value_head_dim"]
    channels = 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"] + heads * head
    outputs = {"qkv": channels, "z": heads * head, "b": heads, "a": heads}
    return {
        f"linear_attn.in_proj_{part}.weight": (size, width) for part, size in outputs.items()
    } | {
        "linear_attn.conv1d.weight": (channels, 1, config["linear_conv_kernel_dim"]),
        "linear_attn.dt_bias": (heads,),
        "linear_attn.A_log": (heads,),
        "linear_attn.norm.weight": (head,),
        "linear_attn.out_proj.weight": (width, heads * head),
    }


def mamba_shapes(config: Config, width: int) -> Shapes:
    heads, inner = config["mamba_n_heads"], config["mamba_n_heads"] * config["mamba_d_head"]
    channels = inner + 2 * config["mamba_n_groups"] * config["mamba_d_state"]
    return {f"mamba.{name}": (heads,) for name in ("dt_bias", "A_log", "D")} | {
        "mamba.in_proj.weight": (inner + channels + heads, width),
        "mamba.conv1d.weight": (channels, 1, config["mamba_d_conv"]),
        "mamba.conv1d.bias": (channels,),
        "mamba.norm.weight": (inner,),
        "mamba.out_proj.weight": (width, inner),
    }


def mlp_shapes(module: str, width: int, inner: int) -> Shapes:
    shapes: Shapes = {"gate": (inner, width), "up": (inner, width), "down": (width, inner)}
    return {f"{module}.{part}_proj.weight": shape for part, shape in shapes.items()}


def feed_forward_shapes(config: Config, width: int) -> Shapes:
    inner = config["intermediate_size"]
    if experts := config.get("num_experts"):
        return mlp_shapes("mlp.shared_expert", width, config["shared_expert_intermediate_size"]) | {
            "mlp.shared_expert_gate.weight": (1, width),
            "mlp.gate.weight": (experts, width),
            "mlp.experts.gate_up_proj": (experts, 2 * inner, width),
            "mlp.experts.down_proj": (experts, width, inner),
        }
    shapes: Shapes = {}
    if experts := config.get("num_local_experts"):
        shapes["block_sparse_moe.router.layer.weight"] = (experts, width)
        shapes["block_sparse_moe.input_linear.weight"] = (experts, 2 * inner, width)
        shapes["block_sparse_moe.output_linear.weight"] = (experts, width, inner)
    if shared := config.get("shared_intermediate_size"):
        shapes["shared_mlp.input_linear.weight"] = (2 * shared, width)
        shapes["shared_mlp.output_linear.weight"] = (width, shared)
    return shapes or mlp_shapes("mlp", width, inner)


def layer_shapes(config: Config, width: int, layer: int) -> Shapes:
    norms = ["input", "post_attention"]
    if config["model_type"] == "gemma3_text":
        norms += ["pre_feedforward", "post_feedforward"]
    kind = config.get("layer_types", [None] * (layer + 1))[layer]
    mixer = {"linear_attention": gated_delta_shapes, "mamba": mamba_shapes}.get(
        kind, attention_shapes
    )
    return (
        {f"{name}_layernorm.weight": (width,) for name in norms}
        | mixer(config, width)
        | feed_forward_shapes(config, width)
    )


def shapes_of(config: Config) -> Shapes:
    vocabulary, width = config["vocab_size"], config["hidden_size"]
    shapes: Shapes = {
        "model.embed_tokens.weight": (vocabulary, width),
        "model.norm.weight": (width,),
    }
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (vocabulary, width)
    for layer in range(config["num_hidden_layers"]):
        shapes |= {
            f"model.layers.{layer}.{name}": s
            for name, s in layer_shapes(config, width, layer).items()
        }
    return shapes
