"""The settings that the C++ program takes, from a folder or a GGUF file. settings.hpp reads them.

They have the names of transformers, and the defaults of the model's format are filled in.
"""

from typing import Any

Settings = dict[str, Any]

ARCHITECTURES = ("llama", "granitemoe", "qwen2", "qwen3")
# Granite's multipliers, each with its key in a GGUF file.
MULTIPLIERS = {
    "embedding_multiplier": "embedding_scale",
    "residual_multiplier": "residual_scale",
    "attention_multiplier": "attention.scale",
    "logits_scaling": "logit_scale",
}
