"""Write a Hugging Face folder of a model that generate runs as a GGUF file."""

import argparse
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
from gguf import GGMLQuantizationType as Type
from gguf import TokenType
from numpy.typing import NDArray

from examples.generate.folder import folder_settings
from examples.support.sources import locate

Array = NDArray[Any]
Config = Mapping[str, Any]


def architecture_of(config: Config) -> str:
    if config["model_type"] == "qwen3_5":
        return "qwen35moe" if config.get("num_local_experts") else "qwen35"
    return str(config["model_type"]).replace("granitemoehybrid", "granitehybrid")


def add_layer_settings(writer: gguf.GGUFWriter, config: Config) -> None:
    """Those of experts, of recurrent layers and of sliding windows."""
    kind, kinds = config["model_type"], config.get("layer_types", [])
    if config.get("num_local_experts"):
        writer.add_expert_count(config["num_local_experts"])
        writer.add_expert_used_count(config["num_experts_per_tok"])
    if "shared_intermediate_size" in config:
        writer.add_expert_feed_forward_length(config["intermediate_size"])
        writer.add_expert_shared_feed_forward_length(config["shared_intermediate_size"])
    if heads := config.get("linear_num_value_heads"):
        writer.add_ssm_time_step_rank(heads)
        writer.add_ssm_group_count(config["linear_num_key_heads"])
        writer.add_ssm_state_size(config["linear_key_head_dim"])
        writer.add_ssm_inner_size(heads * config["linear_value_head_dim"])
        writer.add_ssm_conv_kernel(config["linear_conv_kernel_dim"])
    if kind == "qwen3_5":
        writer.add_full_attention_interval(kinds.index("full_attention") + 1)
        writer.add_rope_dimension_sections([*config["rope_parameters"]["mrope_section"], 0])
    if kind == "granitemoehybrid":
        writer.add_rope_scaling_finetuned(config["has_rope"])
    if kind == "gemma3":
        writer.add_sliding_window(config["sliding_window"])
        writer.add_sliding_window_pattern(kinds.index("full_attention") + 1)
        writer.add_rope_freq_base_swa(config["sliding_rope_parameters"]["rope_theta"])


def add_settings(writer: gguf.GGUFWriter, config: Config) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    kv_heads, kinds = config["num_key_value_heads"], config.get("layer_types", ())
    writer.add_head_count_kv(
        [kv_heads * (kind != "mamba") for kind in kinds] if "mamba" in kinds else kv_heads
    )
    writer.add_key_length(config["head_dim"])
    writer.add_value_length(config["head_dim"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    rope = config["rope_parameters"]
    writer.add_rope_dimension_count(config.get("rotary_dim", config["head_dim"]))
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] not in ("default", "llama3"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        writer.add_rope_scaling_factor(rope["factor"])
    if rope["rope_type"] == "yarn":
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
    add_layer_settings(writer, config)
    if config["model_type"].startswith("granite"):
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def splitting_of(tokenizer: Config, config: Config) -> str:
    """GGUF's name for the pre-tokenizer."""
    if config["model_type"].startswith("qwen"):
        return "qwen2"
    if tokenizer["model"].get("ignore_merges"):
        return "llama-bpe"
    steps = tokenizer["pre_tokenizer"].get("pretokenizers", [])
    return "smollm" if any(step["type"] == "Digits" for step in steps) else "gpt-2"


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: Config) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    model = tokenizer["model"]
    is_sentence_piece = model.get("byte_fallback", False)
    byte_pieces = {f"<0x{byte:02X}>" for byte in range(256)}
    entries = [(f"[PAD{index}]", TokenType.UNUSED) for index in range(config["vocab_size"])]
    for token, index in model["vocab"].items():
        is_byte = is_sentence_piece and token in byte_pieces
        entries[index] = token, TokenType.BYTE if is_byte else TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        role = TokenType.CONTROL if added["special"] else TokenType.USER_DEFINED
        entries[added["id"]] = added["content"], role
    writer.add_token_list([token for token, _ in entries])
    writer.add_token_types([role for _, role in entries])

    if is_sentence_piece:
        # A piece scores the higher, the earlier a merge makes it.
        pairs = [each.split(" ") if isinstance(each, str) else each for each in model["merges"]]
        scores = {"".join(pair): -float(rank) for rank, pair in reversed(list(enumerate(pairs)))}
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([scores.get(token, 0.0) for token, _ in entries])
    else:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(splitting_of(tokenizer, config))
    gguf.SpecialVocab(folder, load_merges=not is_sentence_piece).add_to_gguf(writer, quiet=True)


def stored_tensors(folder: Path) -> Iterator[tuple[str, Array]]:
    for path in sorted(folder.glob("model*.safetensors")):
        tensors = safetensors.deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
        for name, tensor in sorted(tensors, key=lambda entry: entry[0]):
            data = np.frombuffer(tensor.pop("data"), np.uint8)
            yield name, gguf.dequantize(data, Type[tensor["dtype"]]).reshape(tensor["shape"])


def llama3_divisors(config: Config) -> Array:
    rope, width = config["rope_parameters"], config["head_dim"]
    wavelengths = 2 * np.pi * rope["rope_theta"] ** (np.arange(0, width, 2) / width)
    turns = rope["original_max_position_embeddings"] / wavelengths
    limits = [rope["low_freq_factor"], rope["high_freq_factor"]]
    return np.asarray(1 / np.interp(turns, limits, [1 / rope["factor"], 1]), np.float32)


def with_interleaved_heads(name: str, tensor: Array, config: Config) -> Array:
    """In Qwen 3.5's files, value head h goes with key head h % key heads."""
    heads, key_heads = config["linear_num_value_heads"], config["linear_num_key_heads"]
    if name.endswith("norm.weight"):
        return tensor
    axis = 1 if "out_proj" in name else 0
    first = 2 * key_heads * config["linear_key_head_dim"] if "qkv" in name or "conv" in name else 0
    order = np.arange(tensor.shape[axis])
    order[first:] = order[first:].reshape(key_heads, heads // key_heads, -1).swapaxes(0, 1).ravel()
    return tensor.take(order, axis)


def as_gguf_holds_it(name: str, tensor: Array, config: Config) -> Array:
    kind = config["model_type"]
    if kind.startswith(("llama", "granite")) and name.endswith(("q_proj.weight", "k_proj.weight")):
        # GGUF rotates neighbouring elements of a head, and transformers its two halves.
        halves = tensor.reshape(-1, 2, config["head_dim"] // 2, tensor.shape[1])
        return halves.swapaxes(1, 2).reshape(tensor.shape)
    if "linear_attn" in name:
        tensor = with_interleaved_heads(name, tensor, config)
    elif kind in ("qwen3_5", "gemma3") and name.endswith("norm.weight"):
        return tensor + 1
    if name.endswith("A_log"):
        tensor = -np.exp(tensor)
    if name.endswith(("mamba.A_log", "mamba.D")):
        return tensor[:, None]
    if name.endswith("mamba.norm.weight"):
        return tensor.reshape(config["linear_num_key_heads"], -1)
    return tensor.squeeze() if "conv1d" in name or "expert_gate" in name else tensor


def gguf_tensors(
    tensors: Iterable[tuple[str, Array]], config: Config
) -> Iterator[tuple[str, Array]]:
    kind = architecture_of(config)
    architecture = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == kind)
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    if config["rope_parameters"]["rope_type"] == "llama3":
        yield "rope_freqs.weight", llama3_divisors(config)
    for name, stored in tensors:
        tensor = as_gguf_holds_it(name, stored, config)
        ending = (
            "_exps" if tensor.ndim == 3 else "_shexp" if config.get("num_local_experts") else ""
        )
        if name.endswith(("input_linear.weight", "gate_up_proj")):
            for part, half in zip(("gate", "up"), np.split(tensor, 2, axis=-2), strict=True):
                yield f"blk.{name.split('.')[2]}.ffn_{part}{ending}.weight", half
        elif name.endswith(("output_linear.weight", "experts.down_proj")):
            yield f"blk.{name.split('.')[2]}.ffn_down{ending}.weight", tensor
        else:
            found = names.get_name(name.replace("dt_bias", "dt_proj.bias"), (".weight", ".bias"))
            yield str(found), tensor


def stays_f32(name: str, tensor: Array) -> bool:
    """Vectors, routers, and the small tensors of a recurrent layer."""
    kind = name.removesuffix(".weight").rpartition(".")[2].removesuffix("_shexp")
    return tensor.ndim == 1 or kind in ("ffn_gate_inp", "ssm_conv1d", "ssm_norm", "ssm_a", "ssm_d")


def write_gguf(
    folder: Path,
    target: Path,
    type_of: Callable[[str], Type] = lambda _: Type.F16,
    tensors: Iterable[tuple[str, Array]] | None = None,
) -> None:
    """`type_of` gives the type of each tensor by its name, unless it `stays_f32`.

    `tensors` stand in for those of the folder.
    """
    config = folder_settings(folder)
    writer = gguf.GGUFWriter(target, architecture_of(config))
    add_settings(writer, config)
    add_tokenizer(writer, folder, config)
    for name, tensor in gguf_tensors(tensors or stored_tensors(folder), config):
        stored = Type.F32 if stays_f32(name, tensor) else type_of(name)
        writer.add_tensor(name, gguf.quantize(tensor, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder, or a repository of the Hugging Face hub")
    parser.add_argument("target", type=Path, metavar="FILE.gguf")
    arguments = parser.parse_args()
    write_gguf(locate(arguments.model), arguments.target)


if __name__ == "__main__":
    main()
