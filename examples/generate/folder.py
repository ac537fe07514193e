"""Has transformers read a model folder's settings, tokenizer and chat template."""

import math
from dataclasses import fields
from pathlib import Path
from typing import Any

from transformers import AutoConfig, GenerationConfig, PreTrainedConfig, TokenizersBackend

from examples.generate.chat import Chat
from examples.generate.settings import (
    FOLDER_ARCHITECTURES,
    MOST_COUNT,
    MULTIPLIERS,
    RECURRENT_SIZES,
    Settings,
)
from examples.support.model_files import ModelError, read_settings, reading

COPIED = (
    *("hidden_size", "intermediate_size", "num_hidden_layers", "vocab_size", "rms_norm_eps"),
    *("num_attention_heads", "num_key_value_heads", "max_position_embeddings"),
    *("num_local_experts", "num_experts_per_tok", *MULTIPLIERS),
)
UNSUPPORTED = (
    *("attention_bias", "mlp_bias", "mamba_proj_bias", "use_bidirectional_attention"),
    *("attn_logit_softcapping", "final_logit_softcapping"),
)
ACTIVATIONS = {"gemma3": ("hidden_activation", ("gelu_pytorch_tanh",))}


def read_config(folder: Path) -> PreTrainedConfig:
    stated = read_settings(folder / "config.json")
    if (name := stated.get("model_type")) not in list(FOLDER_ARCHITECTURES):
        known = ", ".join(FOLDER_ARCHITECTURES)
        raise ValueError(f"model_type is {name!r}, expected one of {known}")
    for section in (stated, *(value for value in stated.values() if isinstance(value, dict))):
        for key in ("num_hidden_layers", "num_labels"):
            if isinstance(count := section.get(key), int) and count > MOST_COUNT:
                raise ValueError(f"{key} is {count}, and the limit is {MOST_COUNT}")
    config: PreTrainedConfig = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    return config


def rope_of(config: PreTrainedConfig, layer_type: str = "") -> dict[str, Any]:
    config.standardize_rope_params()  # A model does this again, and then sees more of the keys.
    rope = dict(config.rope_parameters[layer_type] if layer_type else config.rope_parameters)
    is_partial = rope.get("partial_rotary_factor", 1) != 1
    if (
        rope["rope_type"] != "default"
        and is_partial
        and not config.model_type.startswith("qwen3_5")
    ):
        raise ValueError("partial_rotary_factor is set, and is not supported")
    if rope["rope_type"] == "yarn":
        if rope.get("mscale") and rope.get("mscale_all_dim"):
            raise ValueError("mscale is set, and is not supported")
        if rope["factor"] is None:
            original = rope["original_max_position_embeddings"]
            rope["factor"] = config.max_position_embeddings / original
        rope |= {key: rope.get(key) or None for key in ("beta_fast", "beta_slow")}
        rope["truncate"] = bool(rope.get("truncate", True))
    return rope


def gemma3_settings(config: PreTrainedConfig) -> Settings:
    return {
        "layer_types": config.layer_types,
        "sliding_window": config.sliding_window,
        "rope_parameters": rope_of(config, "full_attention"),
        "sliding_rope_parameters": rope_of(config, "sliding_attention"),
        "embedding_multiplier": math.sqrt(config.hidden_size),
        "attention_multiplier": 1 / math.sqrt(config.query_pre_attn_scalar),
    }


def layer_types(config: PreTrainedConfig, recurrent: str) -> list[str]:
    """Granite's folders have older names for the two types."""
    ours = {"linear_attention": recurrent, "mamba": recurrent, "attention": "full_attention"}
    return [ours.get(kind, kind) for kind in config.layer_types]


def qwen3_5_settings(config: PreTrainedConfig) -> Settings:
    rope = rope_of(config)
    settings = {key: getattr(config, key) for key in RECURRENT_SIZES} | {
        "layer_types": layer_types(config, "gated_delta"),
        "rope_parameters": rope,
        "rotary_dim": int(config.head_dim * rope.get("partial_rotary_factor", 1)),
    }
    if "moe" in config.model_type:
        settings["num_local_experts"] = config.num_experts
        settings["intermediate_size"] = config.moe_intermediate_size
        settings["shared_intermediate_size"] = config.shared_expert_intermediate_size
    return settings


def granite_hybrid_settings(config: PreTrainedConfig) -> Settings:
    if config.time_step_limit not in (None, (0, math.inf)):
        raise ValueError("time_step_limit is set, and is not supported")
    settings = {ours: getattr(config, key) for ours, key in RECURRENT_SIZES.items()} | {
        "layer_types": layer_types(config, "mamba"),
        "conv_bias": config.mamba_conv_bias,
        "has_rope": config.position_embedding_type == "rope",
        "rope_parameters": rope_of(config),
    }
    if config.num_local_experts:
        return settings | {"shared_intermediate_size": config.shared_intermediate_size}
    return settings | {
        "num_local_experts": None,
        "intermediate_size": config.shared_intermediate_size,
    }


def plain_settings(config: PreTrainedConfig) -> Settings:
    """For the families whose layers are all alike."""
    declares_types = "layer_types" in {field.name for field in fields(config)}
    slides = declares_types and "sliding_attention" in config.layer_types
    if slides and (config.sliding_window or 0) < config.max_position_embeddings:
        raise ValueError("use_sliding_window is set, and is not supported")
    return {"qkv_bias": config.model_type == "qwen2", "rope_parameters": rope_of(config)}


OWN_SETTINGS = {
    "gemma3": gemma3_settings,
    "qwen3_5": qwen3_5_settings,
    "granitemoehybrid": granite_hybrid_settings,
}


def folder_settings(folder: Path) -> Settings:
    """Of a model that also takes images, these are the settings of its decoder."""
    with reading(folder / "config.json"):
        whole = read_config(folder)
        config, kind = whole.get_text_config(), FOLDER_ARCHITECTURES[whole.model_type]
        # A model ignores the keys that its architecture does not declare.
        declared = {field.name: getattr(config, field.name) for field in fields(config)}
        for key in UNSUPPORTED:
            if declared.get(key):
                raise ValueError(f"{key} is set, and is not supported")
        key, known = ACTIVATIONS.get(kind, ("hidden_act", ("silu", "swish")))
        if declared[key] not in known:
            raise ValueError(f"{key} is {declared[key]!r}, expected {known[0]}")
        head = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        return {key: declared[key] for key in COPIED if key in declared} | {
            "model_type": kind,
            "head_dim": head,
            "tie_word_embeddings": whole.tie_word_embeddings,
            **OWN_SETTINGS.get(kind, plain_settings)(config),
        }


def stated_end_tokens(path: Path, settings: dict[str, Any]) -> list[int] | None:
    with reading(path):
        found = GenerationConfig.from_dict(settings).eos_token_id
    if found is None:
        return None
    tokens = found if isinstance(found, list) else [found]
    if not all(type(token) is int for token in tokens):
        raise ModelError(f"{path}: eos_token_id is {found!r}, expected one or more tokens")
    return tokens


def end_tokens(folder: Path, tokenizers_own: int | None) -> list[int]:
    """Return those of generation_config.json, or if it names none, those of config.json."""
    path, config = folder / "generation_config.json", read_settings(folder / "config.json")
    tokens = stated_end_tokens(path, read_settings(path)) if path.exists() else None
    if tokens is None:
        tokens = stated_end_tokens(folder / "config.json", config) or []
    # The settings of these two may name only the end of a document, and not that of a turn.
    ends_turns = str(config.get("model_type")).startswith(("qwen3_5", "gemma3"))
    return [*tokens, tokenizers_own] if ends_turns and tokenizers_own is not None else tokens


def folder_chat(folder: Path) -> Chat:
    read_settings(folder / "tokenizer_config.json")  # transformers would not name a damaged file.
    # AutoTokenizer would replace the steps that tokenizer.json states with those of a class.
    with reading(f"{folder}: the tokenizer or its chat template"):
        tokenizer = TokenizersBackend.from_pretrained(folder)
        ends = end_tokens(folder, tokenizer.eos_token_id)
        return Chat(tokenizer.backend_tokenizer, tokenizer, ends, folder, frames_turns=False)
