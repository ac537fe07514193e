"""A tiny model of each architecture, with seeded random weights, as a Hugging Face folder."""

import json
from pathlib import Path

import gguf
import numpy as np
import safetensors.numpy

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
    "granitemoe": COMMON
    | {
        "model_type": "granitemoe",
        "tie_word_embeddings": True,
        "num_local_experts": 6,
        "num_experts_per_tok": 3,
        "embedding_multiplier": 1.5,
        "residual_multiplier": 0.625,
        "attention_multiplier": 0.375,
        "logits_scaling": 2.0,
    },
    "qwen2": COMMON | {"model_type": "qwen2"},
    "qwen3": COMMON | {"model_type": "qwen3", "head_dim": 32},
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


def layer_shapes(config):
    head = config.get("head_dim", WIDTH // HEADS)
    outputs = {"q": HEADS * head, "k": KV_HEADS * head, "v": KV_HEADS * head}
    shapes = {
        "input_layernorm.weight": (WIDTH,),
        "post_attention_layernorm.weight": (WIDTH,),
        "self_attn.o_proj.weight": (WIDTH, HEADS * head),
        **{f"self_attn.{part}_proj.weight": (size, WIDTH) for part, size in outputs.items()},
    }
    if config["model_type"] == "qwen2":
        shapes |= {f"self_attn.{part}_proj.bias": (size,) for part, size in outputs.items()}
    if config["model_type"] == "qwen3":
        shapes |= {f"self_attn.{part}_norm.weight": (head,) for part in "qk"}
    if experts := config.get("num_local_experts"):
        return shapes | {
            "block_sparse_moe.router.layer.weight": (experts, WIDTH),
            "block_sparse_moe.input_linear.weight": (experts, 2 * INNER, WIDTH),
            "block_sparse_moe.output_linear.weight": (experts, WIDTH, INNER),
        }
    return shapes | {
        "mlp.gate_proj.weight": (INNER, WIDTH),
        "mlp.up_proj.weight": (INNER, WIDTH),
        "mlp.down_proj.weight": (WIDTH, INNER),
    }


def random_tensors(config):
    """Small multiples of a power of two, which f16 and bf16 hold exactly."""
    shapes = {"model.embed_tokens.weight": (VOCABULARY, WIDTH), "model.norm.weight": (WIDTH,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (VOCABULARY, WIDTH)
    for layer in range(LAYERS):
        shapes |= {f"model.layers.{layer}.{name}": s for name, s in layer_shapes(config).items()}
    random = np.random.RandomState(1)
    return {
        name: (random.randint(-48, 49, shape) / 128 + ("norm" in name)).astype(np.float32)
        for name, shape in shapes.items()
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
