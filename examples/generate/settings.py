"""The settings that the C++ program takes, from a folder or a GGUF file. settings.hpp reads them.

They have the names of transformers, and the defaults of the model's format are filled in.
"""

from typing import Any

Settings = dict[str, Any]
MOST_COUNT = 2**16  # of layers or labels, of which a reader makes a list

# The model_type that the C++ program takes, by that of a folder and by that of a GGUF file.
_SAME = {name: name for name in ("llama", "granitemoe", "qwen2", "qwen3", "gemma3")}
FOLDER_ARCHITECTURES = _SAME | {
    "gemma3_text": "gemma3",
    "granitemoehybrid": "granitemoehybrid",
    **dict.fromkeys(("qwen3_5", "qwen3_5_text", "qwen3_5_moe", "qwen3_5_moe_text"), "qwen3_5"),
}
GGUF_ARCHITECTURES = _SAME | {
    "granite": "granitemoe",  # without experts
    "granitehybrid": "granitemoehybrid",
    **dict.fromkeys(("qwen35", "qwen35moe"), "qwen3_5"),
}
# The sizes of any recurrent layer go by Qwen's names. Each has its name in Granite's folders.
RECURRENT_SIZES = {
    "linear_num_value_heads": "mamba_n_heads",
    "linear_num_key_heads": "mamba_n_groups",
    "linear_key_head_dim": "mamba_d_state",
    "linear_value_head_dim": "mamba_d_head",
    "linear_conv_kernel_dim": "mamba_d_conv",
}
# Granite's multipliers, each with its key in a GGUF file.
MULTIPLIERS = {
    "embedding_multiplier": "embedding_scale",
    "residual_multiplier": "residual_scale",
    "attention_multiplier": "attention.scale",
    "logits_scaling": "logit_scale",
}
