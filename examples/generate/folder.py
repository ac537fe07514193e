"""Has transformers read a model folder's settings, tokenizer and chat template."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from transformers import AutoConfig, GenerationConfig, PreTrainedConfig, TokenizersBackend

from examples.generate.chat import Chat
from examples.generate.settings import ARCHITECTURES, MULTIPLIERS, Settings
from examples.support.model_files import ModelError, read_settings, reading

COPIED = (
    *("hidden_size", "intermediate_size", "num_hidden_layers", "vocab_size", "rms_norm_eps"),
    *("num_attention_heads", "num_key_value_heads", "max_position_embeddings"),
    *("tie_word_embeddings", "num_local_experts", "num_experts_per_tok", *MULTIPLIERS),
)
MOST_COUNT = 2**16  # of layers or labels: transformers makes a list of each


def read_config(folder: Path) -> PreTrainedConfig:
    stated = read_settings(folder / "config.json")
    if (name := stated.get("model_type")) not in ARCHITECTURES:
        raise ValueError(f"model_type is {name!r}, expected one of {', '.join(ARCHITECTURES)}")
    for key in ("num_hidden_layers", "num_labels"):
        if isinstance(count := stated.get(key), int) and count > MOST_COUNT:
            raise ValueError(f"{key} is {count}, and the limit is {MOST_COUNT}")
    config: PreTrainedConfig = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    return config


def rope_of(config: PreTrainedConfig) -> dict[str, Any]:
    config.standardize_rope_params()  # A model does this again, and then sees more of the keys.
    rope = dict(config.rope_parameters)
    if rope["rope_type"] != "default" and rope.get("partial_rotary_factor", 1) != 1:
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


def folder_settings(folder: Path) -> Settings:
    with reading(folder / "config.json"):
        config = read_config(folder)
        # A model ignores the keys that its architecture does not declare.
        declared = {field.name: getattr(config, field.name) for field in fields(config)}
        for key in ("attention_bias", "mlp_bias"):
            if declared.get(key):
                raise ValueError(f"{key} is set, and is not supported")
        if config.hidden_act not in ("silu", "swish"):
            raise ValueError(f"hidden_act is {config.hidden_act!r}, expected silu")
        slides = "sliding_attention" in declared.get("layer_types", ())
        if slides and (config.sliding_window or 0) < config.max_position_embeddings:
            raise ValueError("use_sliding_window is set, and is not supported")
        head = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        return {key: declared[key] for key in COPIED if key in declared} | {
            "model_type": config.model_type,
            "head_dim": head,
            "qkv_bias": config.model_type == "qwen2",
            "rope_parameters": rope_of(config),
        }


def end_tokens(folder: Path) -> list[int]:
    """Return those of generation_config.json, or if it names none, those of config.json."""
    for path in (folder / "generation_config.json", folder / "config.json"):
        if not path.exists():
            continue
        with reading(path):
            found = GenerationConfig.from_dict(read_settings(path)).eos_token_id
        if found is not None:
            tokens = found if isinstance(found, list) else [found]
            if not all(type(token) is int for token in tokens):
                raise ModelError(f"{path}: eos_token_id is {found!r}, expected one or more tokens")
            return tokens
    return []


def folder_chat(folder: Path) -> Chat:
    read_settings(folder / "tokenizer_config.json")  # transformers would not name a damaged file.
    # AutoTokenizer would replace the steps that tokenizer.json states with those of a class.
    with reading(f"{folder}: the tokenizer or its chat template"):
        tokenizer = TokenizersBackend.from_pretrained(folder)
        backend = tokenizer.backend_tokenizer
        return Chat(backend, tokenizer, end_tokens(folder), folder, frames_turns=False)
