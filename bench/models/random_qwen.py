"""A model with the shapes of Qwen3.5-0.8B, and random weights."""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.models.tensor_shapes import shapes_of
from tests.models.write_gguf import write_gguf

from .checkpoint import Array

CONFIG = {
    "model_type": "qwen3_5_text",
    "hidden_act": "silu",
    "max_position_embeddings": 262144,
    "rms_norm_eps": 1e-6,
    "linear_conv_kernel_dim": 4,
    "vocab_size": 248320,
    "tie_word_embeddings": True,
    "hidden_size": 1024,
    "intermediate_size": 3584,
    "num_hidden_layers": 24,
    "layer_types": (["linear_attention"] * 3 + ["full_attention"]) * 6,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 256,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e7,
        "partial_rotary_factor": 0.25,
        "mrope_section": [11, 11, 10],
    },
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 16,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
}


def _tensors() -> Iterator[tuple[str, Array]]:
    """Each matrix keeps the size of its input, and the states decay slowly."""
    random = np.random.default_rng(1)
    for name, shape in shapes_of(CONFIG).items():
        values = random.standard_normal(shape, np.float32) / shape[-1] ** 0.5
        yield name, values + name.endswith("linear_attn.norm.weight") - 3 * name.endswith("A_log")


def write_f16(tokenizer: Path, target: Path) -> None:
    """Any tokenizer.json will do."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "config.json").write_text(json.dumps(CONFIG))
        (folder / "tokenizer.json").symlink_to(tokenizer)
        write_gguf(folder, target, tensors=_tensors())
