"""The same weights, in f32, in the forms that the peers read."""

# mypy: disable-error-code="import-not-found, import-untyped"
from pathlib import Path

import gguf
from onnxruntime.transformers import optimizer
from onnxruntime.transformers.fusion_options import FusionOptions

from .checkpoint import Array, Checkpoint

GGUF_LAYER_NAMES = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}


def fuse_bert(folder: Path, target: Path, multi_head: bool) -> None:
    """The folder's model.onnx after ONNX Runtime's transformer optimiser."""
    config = Checkpoint(folder).config
    options = FusionOptions("bert")
    options.use_multi_head_attention = multi_head
    optimizer.optimize_model(
        str(folder / "model.onnx"),
        num_heads=config["num_attention_heads"],
        hidden_size=config["hidden_size"],
        optimization_options=options,
        opt_level=0,  # The session runs the general optimisations, for the CPU that it finds.
    ).save_model_to_file(str(target))


def _interleaved(rows: Array, head_width: int) -> Array:
    """llama.cpp rotates neighbouring elements of a head, and transformers its two halves."""
    return rows.reshape(-1, 2, head_width // 2, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)


def write_gguf(folder: Path, target: Path) -> None:
    """A Llama model whose output shares the embedding's weights. It has no tokenizer."""
    model = Checkpoint(folder)
    config = model.config
    head_width = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(head_width)
    writer.add_rope_freq_base(config["rope_theta"])

    writer.add_tensor("token_embd.weight", model["model.embed_tokens.weight"])
    writer.add_tensor("output_norm.weight", model["model.norm.weight"])
    for layer in range(config["num_hidden_layers"]):
        for name, gguf_name in GGUF_LAYER_NAMES.items():
            tensor = model[f"model.layers.{layer}.{name}.weight"]
            if gguf_name in ("attn_q", "attn_k"):
                tensor = _interleaved(tensor, head_width)
            writer.add_tensor(f"blk.{layer}.{gguf_name}.weight", tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
