"""A tiny model of each architecture, with seeded random weights, as a Hugging Face folder."""

import json
from pathlib import Path

import gguf
import numpy as np
import safetensors.numpy
from tensor_shapes import shapes_of

WIDTH, INNER, HEADS, KV_HEADS, LAYERS, VOCABULARY = 64, 96, 4, 2, 2, 128
COMMON = {
    "hidden_act": "silu",
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "num_hidden_layers": LAYERS,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 0.05,  # large, so that a wrong one shows
    "tie_word_embeddings": False,
    "eos_token_id": None,
    "rope_parameters": {"rope_type": "default", "rope_theta": 5000.0},
}
LLAMA3_SCALING = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}
YARN_SCALING = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 128}
QWEN3_5 = COMMON | {
    "model_type": "qwen3_5_text",
    # llama.cpp also normalizes the keys with it, where transformers always takes this value.
    "rms_norm_eps": 1e-6,
    "head_dim": 32,
    "layer_types": ["linear_attention", "full_attention"],
    "rope_parameters": COMMON["rope_parameters"]
    | {"partial_rotary_factor": 0.5, "mrope_section": [3, 3, 2], "mrope_interleaved": True},
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_conv_kernel_dim": 4,
}
GRANITE = COMMON | {
    "tie_word_embeddings": True,
    "num_local_experts": 6,
    "num_experts_per_tok": 3,
    "embedding_multiplier": 1.5,
    "residual_multiplier": 0.625,
    "attention_multiplier": 0.375,
    "logits_scaling": 2.0,
}
GRANITE_HYBRID = GRANITE | {
    "model_type": "granitemoehybrid",
    "layer_types": ["mamba", "attention"],
    "position_embedding_type": "nope",
    "shared_intermediate_size": 32,
    "mamba_n_heads": 8,
    "mamba_n_groups": 2,
    "mamba_d_state": 24,
    "mamba_d_head": 16,
    "mamba_d_conv": 4,
}
CONFIGS = {
    "llama": COMMON | {"model_type": "llama"},
    "llama3": COMMON
    | {"model_type": "llama", "rope_parameters": LLAMA3_SCALING | {"rope_theta": 5000.0}},
    "linear": COMMON
    | {
        "model_type": "llama",
        "rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 5000.0},
    },
    "yarn": COMMON
    | {"model_type": "llama", "rope_parameters": YARN_SCALING | {"rope_theta": 5000.0}},
    "granitemoe": GRANITE | {"model_type": "granitemoe"},
    "qwen2": COMMON | {"model_type": "qwen2"},
    "qwen3": COMMON | {"model_type": "qwen3", "head_dim": 32},
    "qwen3_5": QWEN3_5,
    "qwen3_5_moe": QWEN3_5
    | {
        "model_type": "qwen3_5_moe_text",
        "num_experts": 6,
        "num_experts_per_tok": 3,
        "moe_intermediate_size": INNER,
        "shared_expert_intermediate_size": 32,
    },
    "granite_hybrid": GRANITE_HYBRID,
    "granite_hybrid_dense": GRANITE_HYBRID
    | {
        "num_local_experts": 0,
        "num_experts_per_tok": 0,
        "shared_intermediate_size": INNER,
        "layer_types": ["attention", "mamba"],
        "position_embedding_type": "rope",
    },
    "gemma3": COMMON
    | {
        "model_type": "gemma3_text",
        "tie_word_embeddings": True,
        "head_dim": 32,
        "query_pre_attn_scalar": 32,
        "sliding_window": 24,
        "layer_types": ["sliding_attention", "full_attention"],
        "rope_parameters": {
            "sliding_attention": {"rope_type": "default", "rope_theta": 300.0},
            "full_attention": {"rope_type": "linear", "factor": 4.0, "rope_theta": 5000.0},
        },
    },
}
# It is fed in two pieces. RandomState, unlike default_rng, draws the same in every release.
PROMPT = np.random.RandomState(2).randint(VOCABULARY, size=520).tolist()
SAMPLED = list(range(0, VOCABULARY, 11))
REFERENCE_FILE = Path(__file__).with_name("tiny_reference.json")

# Printable ASCII is a token a character; the model has more tokens than its tokenizer.
SPECIAL = ["<s>", "</s>", "<user>", "<model>"]
TOKENS = [*SPECIAL, "Ġ", "Ċ", *map(chr, range(33, 127)), "Hi"]
TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}<user>{{ message.content }}{% endfor %}"
    "{% if add_generation_prompt %}<model>{% endif %}"
)


def random_tensors(config):
    """Small multiples of a power of two, which f16 and bf16 hold exactly."""
    random = np.random.RandomState(1)
    # The states decay slowly, so that an error in one lasts.
    return {
        name: (
            random.randint(-48, 49, shape) / 128 + ("norm" in name) - 4 * ("A_log" in name)
        ).astype(np.float32)
        for name, shape in shapes_of(config).items()
    }


def write_json(path, value):
    path.write_text(json.dumps(value))


def write_tokenizer(folder):
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    vocabulary = {token: index for index, token in enumerate(TOKENS)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": vocabulary[token], "content": token, "special": True, **flags}
            for token in SPECIAL
        ],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": ["H i"]},
    }
    write_json(folder / "tokenizer.json", tokenizer)
    settings = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": TEMPLATE}
    write_json(folder / "tokenizer_config.json", settings)


def write_folder(folder, name, **settings):
    """`settings` change config.json, and not the tensors."""
    folder.mkdir(exist_ok=True)
    write_json(folder / "config.json", CONFIGS[name] | settings)
    safetensors.numpy.save_file(random_tensors(CONFIGS[name]), folder / "model.safetensors")
    write_tokenizer(folder)
    return folder


def cut_into_shards(folder):
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    names = sorted(tensors, key=lambda name: "embed" not in name)  # The first shard has that one.
    files = {name: f"model-0000{i % 3 + 1}-of-00003.safetensors" for i, name in enumerate(names)}
    for file in set(files.values()):
        shard = {name: tensor for name, tensor in tensors.items() if files[name] == file}
        safetensors.numpy.save_file(shard, folder / file)
    write_json(folder / "model.safetensors.index.json", {"weight_map": files})
    return folder


def rewrite(path, values=(), tensors=()):
    """Changes some of a GGUF file's values and (data, type) tensors. None takes one out."""
    reader = gguf.GGUFReader(path)
    old = {key: field.contents() for key, field in reader.fields.items() if key[:5] != "GGUF."}
    values = old | dict(values)
    tensors = {t.name: (np.array(t.data), t.tensor_type) for t in reader.tensors} | dict(tensors)
    writer = gguf.GGUFWriter(path, values.pop("general.architecture"))
    for key, value in values.items():
        if value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, tensor in tensors.items():
        if tensor is not None:
            writer.add_tensor(name, tensor[0], raw_dtype=tensor[1])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
