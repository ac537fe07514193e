"""Turns the values of a GGUF file into the settings that the C++ program takes."""

import math
from collections.abc import Mapping
from typing import Any, NoReturn

from examples.generate.gguf_reader import Tensor
from examples.generate.settings import GGUF_ARCHITECTURES, MOST_COUNT, MULTIPLIERS, Settings

# Each setting's name, and its key in a GGUF file after the name of the architecture.
NEEDED_SETTINGS = {
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "num_hidden_layers": "block_count",
    "num_attention_heads": "attention.head_count",
    "max_position_embeddings": "context_length",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
}
OPTIONAL_SETTINGS = {
    "num_key_value_heads": "attention.head_count_kv",
    "head_dim": "attention.key_length",
    "num_local_experts": "expert_count",
    "num_experts_per_tok": "expert_used_count",
}
# A file may give these once for each layer.
PER_LAYER = (
    *("feed_forward_length", "expert_used_count"),
    *("attention.head_count", "attention.head_count_kv"),
)


class GgufSettings:
    """A key that llama.cpp takes as optional has llama.cpp's default. A fault is a ValueError."""

    def __init__(self, values: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        self.name, self.tensors = values.get("general.architecture"), tensors
        if not isinstance(self.name, str) or self.name not in GGUF_ARCHITECTURES:
            known = ", ".join(GGUF_ARCHITECTURES)
            raise ValueError(f"the architecture is {self.name!r}, expected one of {known}")
        self.kind, prefix = GGUF_ARCHITECTURES[self.name], f"{self.name}."
        self.found = {
            key.removeprefix(prefix): value
            for key, value in values.items()
            if key.startswith(prefix)
        }
        for key, value in self.found.items():
            items = value if isinstance(value, list) else [value]
            for item in items:
                if isinstance(item, float) and not math.isfinite(item):
                    self.fail(key, f"is {item}")
            if key in PER_LAYER and len(set(items)) == 1:
                self.found[key] = items[0]

    def fail(self, key: str, cause: str) -> NoReturn:
        raise ValueError(f"{self.name}.{key} {cause}")

    def count(self, key: str, default: int | None = None, most: float = math.inf) -> int:
        if key not in self.found and default is None:
            self.fail(key, "is missing")
        value = self.found.get(key, default)
        if type(value) is not int or not 1 <= value <= most:
            self.fail(
                key,
                f"is {value!r}, expected a positive integer"
                + (f" up to {most}" if most < math.inf else ""),
            )
        return value

    def read(self) -> Settings:
        found, needed, optional = self.found, NEEDED_SETTINGS, OPTIONAL_SETTINGS
        if self.kind.startswith("granite"):
            optional = optional | MULTIPLIERS
        if self.name == "granitemoe":
            needed = needed | {"logits_scaling": "logit_scale"}
        if self.name == "qwen35moe":
            needed = needed | {"intermediate_size": "expert_feed_forward_length"}
        if missing := [key for key in needed.values() if key not in found]:
            self.fail(missing[0], "is missing")
        if (words := self.tensors.get("token_embd.weight")) is None or len(words.shape) != 2:
            raise ValueError("there is no matrix token_embd.weight")
        heads = self.count("attention.head_count")
        config = {
            "model_type": self.kind,
            "vocab_size": words.shape[0],
            "num_key_value_heads": heads,
            "head_dim": self.count("embedding_length") // heads,
            "qkv_bias": all(f"blk.0.attn_{part}.bias" in self.tensors for part in "qkv"),
            "rope_parameters": self.rope(),
            # In these files, the elements of Q and K that rotate together are neighbours.
            "interleaved_rope": self.kind == "llama" or self.kind.startswith("granite"),
            **{ours: found[key] for ours, key in needed.items()},
            **{ours: found[key] for ours, key in optional.items() if found.get(key)},
        }
        rotated = found.get("rope.dimension_count", config["head_dim"])
        if rotated != config["head_dim"] and self.kind != "qwen3_5":
            self.fail("rope.dimension_count", f"is {rotated}, expected {config['head_dim']}")
        if self.kind == "gemma3":
            return config | self.gemma3()
        context = self.count("context_length")
        if (
            found.get("attention.sliding_window")
            and self.count("attention.sliding_window") < context
        ):
            self.fail("attention.sliding_window", "is set, and is not supported")
        if self.kind.startswith("granite"):
            config["has_rope"] = bool(found.get("rope.scaling.finetuned", True))
        if self.kind == "qwen3_5":
            return config | self.qwen3_5() | {"rotary_dim": rotated}
        return config | (self.granite_hybrid() if self.kind == "granitemoehybrid" else {})

    def rope(self) -> dict[str, Any]:
        found = self.found
        for key in ("attn_factor", "yarn_attn_factor", "yarn_ext_factor", "yarn_log_multiplier"):
            if found.get(f"rope.scaling.{key}", 1) != 1:
                self.fail(f"rope.scaling.{key}", "is set, and is not supported")
        factor = found.get("rope.scaling.factor", found.get("rope.scale_linear"))
        scaling = found.get("rope.scaling.type", "linear")
        original = found.get("rope.scaling.original_context_length") or found["context_length"]
        return {
            "rope_type": scaling if factor and scaling != "none" else "default",
            "rope_theta": found.get("rope.freq_base", 10000),
            "factor": factor,
            "original_max_position_embeddings": original,
            "beta_fast": found.get("rope.scaling.yarn_beta_fast"),
            "beta_slow": found.get("rope.scaling.yarn_beta_slow"),
        }

    def layer_flags(self, key: str, period: int) -> list[bool]:
        """A file lists a flag for each layer, or says how often a layer lacks it."""
        layers = self.count("block_count", most=MOST_COUNT)
        if isinstance(flags := self.found.get(key), list):
            return [bool(flag) for flag in flags]
        return [(layer + 1) % period != 0 for layer in range(layers)]

    def gemma3(self) -> Settings:
        if self.found.get("final_logit_softcapping"):
            self.fail("final_logit_softcapping", "is set, and is not supported")
        width, key = self.count("embedding_length"), "attention.sliding_window_pattern"
        settings: Settings = {"embedding_multiplier": math.sqrt(width)}
        # Gemma 3 27B has another scale, which files omit. llama.cpp too knows it by its layers.
        if self.found["block_count"] == 62:
            settings["attention_multiplier"] = math.sqrt(self.count("attention.head_count") / width)
        if not self.found.get("attention.sliding_window"):
            return settings
        period = 6 if isinstance(self.found.get(key), list) else self.count(key, 6)
        slides = self.layer_flags(key, period)
        base = self.found.get("rope.freq_base_swa", 10000)
        return settings | {
            "layer_types": ["sliding_attention" if flag else "full_attention" for flag in slides],
            "sliding_window": self.found["attention.sliding_window"],
            "sliding_rope_parameters": {"rope_type": "default", "rope_theta": base},
        }

    def hybrid(self, recurrent: list[bool], kind: str) -> Settings:
        heads = self.count("ssm.time_step_rank")
        shared = self.found.get("expert_shared_feed_forward_length")
        return {
            "layer_types": [kind if flag else "full_attention" for flag in recurrent],
            "linear_num_value_heads": heads,
            "linear_num_key_heads": self.count("ssm.group_count"),
            "linear_key_head_dim": self.count("ssm.state_size"),
            "linear_value_head_dim": self.count("ssm.inner_size") // heads,
            "linear_conv_kernel_dim": self.count("ssm.conv_kernel"),
            "shared_intermediate_size": shared
            if shared and self.found.get("expert_count")
            else None,
        }

    def qwen3_5(self) -> Settings:
        flags = self.layer_flags(
            "attention.recurrent_layers", self.count("full_attention_interval", 4)
        )
        blocks = self.count("block_count", most=MOST_COUNT)
        drafts = (
            self.count("nextn_predict_layers", most=blocks)
            if self.found.get("nextn_predict_layers")
            else 0
        )
        layers = {
            "num_hidden_layers": blocks - drafts,
            "draft_layers": range(blocks - drafts, blocks),
        }
        return self.hybrid(flags, "gated_delta") | layers

    def granite_hybrid(self) -> Settings:
        """A recurrent layer is one without heads of keys and values."""
        listed = self.found.get("attention.head_count_kv")
        if not isinstance(listed, list):
            listed = [listed] * self.count("block_count", most=MOST_COUNT)
        if len(counts := set(listed) - {0}) > 1:
            self.fail("attention.head_count_kv", "differs between the layers of attention")
        return self.hybrid([count == 0 for count in listed], "mamba") | {
            "num_key_value_heads": counts.pop() if counts else 1,
        }
