"""Writes a Whisper folder's weights as the peers read them. Their own converters need PyTorch."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from gguf import GGMLQuantizationType as Type
from gguf import quants
from safetensors.numpy import load_file

GGML_MAGIC = 0x67676D6C
# whisper.cpp aborts on a file in F32, so it gets F16, which is what its users run.
GGML_FILE_TYPES = {"f32": 1, "int8": 2007}  # F16; and Q8_0, in version 2 of the quantization
GGML_SIZES = (
    *("vocab_size", "max_source_positions", "d_model", "encoder_attention_heads"),
    *("encoder_layers", "max_target_positions", "d_model", "decoder_attention_heads"),
    *("decoder_layers", "num_mel_bins"),
)
GGML_NAMES = {
    **{"model.": "", "layers": "blocks", "fc1": "mlp.0", "fc2": "mlp.2"},
    **{"self_attn": "attn", "encoder_attn": "cross_attn", "attn_layer_norm": "attn_ln"},
    **{"q_proj": "query", "k_proj": "key", "v_proj": "value", "out_proj": "out"},
    **{"final_layer_norm": "mlp_ln", "encoder.layer_norm": "encoder.ln_post", "layer_norm": "ln"},
    **{"embed_positions.weight": "positional_embedding", "embed_tokens": "token_embedding"},
}


def _read(folder: Path, name: str) -> dict[str, Any]:
    return dict(json.loads((folder / name).read_text()))


def _ggml_tensor(name: str, values: np.ndarray, weights: str) -> bytes:
    for theirs, ggmls in GGML_NAMES.items():
        name = name.replace(theirs, ggmls)
    kind = Type.F32
    if values.ndim > 1 and "positional" not in name:
        kind = Type.F16 if "conv" in name or weights == "f32" else Type.Q8_0
    if "conv" in name and values.ndim == 1:
        values = values[:, None]
    head = (values.ndim, len(name), kind, *values.shape[::-1])
    return (
        struct.pack(f"{len(head)}i", *head)
        + name.encode()
        + quants.quantize(values, kind).tobytes()
    )


def ggml_file(folder: Path, weights: str) -> Path:
    """The spectrogram is given, so the file's filters are zeros."""
    target = folder / f"ggml-{weights}.bin"
    if target.exists():
        return target
    config, words = _read(folder, "config.json"), _read(folder, "vocab.json")
    mels, frequencies = config["num_mel_bins"], 201
    head = (
        GGML_MAGIC,
        *(config[key] for key in GGML_SIZES),
        GGML_FILE_TYPES[weights],
        mels,
        frequencies,
    )
    draft = target.with_suffix(".part")
    with draft.open("wb") as file:
        file.write(struct.pack(f"{len(head)}i", *head) + bytes(4 * mels * frequencies))
        file.write(struct.pack("i", len(words)))
        for word in sorted(words, key=words.__getitem__):
            text = word.replace("Ġ", " ").encode()
            file.write(struct.pack("i", len(text)) + text)
        for name, values in load_file(folder / "model.safetensors").items():
            file.write(_ggml_tensor(name, values, weights))
    return draft.replace(target)


class _Filler:
    def __init__(self, folder: Path) -> None:
        self.tensors = load_file(folder / "model.safetensors")

    def linear(self, spec: Any, *names: str) -> None:  # noqa: ANN401
        weights = [self.tensors[f"{name}.weight"] for name in names]
        zeros = np.zeros(len(weights[0]), np.float32)
        spec.weight = np.concatenate(weights)
        spec.bias = np.concatenate([self.tensors.get(f"{name}.bias", zeros) for name in names])

    def norm(self, spec: Any, name: str) -> None:  # noqa: ANN401
        spec.gamma, spec.beta = self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]

    def attention(self, spec: Any, name: str, *joined: str) -> None:  # noqa: ANN401
        self.norm(spec.layer_norm, f"{name}_layer_norm")
        for linear, parts in zip(spec.linear, (*joined, "out"), strict=True):
            self.linear(linear, *(f"{name}.{part}_proj" for part in parts.split()))

    def stack(self, spec: Any, name: str) -> None:  # noqa: ANN401
        spec.position_encodings.encodings = self.tensors[f"{name}.embed_positions.weight"]
        self.norm(spec.layer_norm, f"{name}.layer_norm")
        for index, layer in enumerate(spec.layer):
            at = f"{name}.layers.{index}"
            self.attention(layer.self_attention, f"{at}.self_attn", "q k v")
            if name.endswith("decoder"):
                self.attention(layer.attention, f"{at}.encoder_attn", "q", "k v")
            self.norm(layer.ffn.layer_norm, f"{at}.final_layer_norm")
            self.linear(layer.ffn.linear_0, f"{at}.fc1")
            self.linear(layer.ffn.linear_1, f"{at}.fc2")


def ctranslate2_folder(folder: Path) -> Path:
    target = folder / "ctranslate2"
    if target.exists():
        return target
    config, rules, fill = _read(folder, "config.json"), _read(folder, "rules.json"), _Filler(folder)
    spec = WhisperSpec(
        *(
            config[f"{part}_{key}"]
            for part in ("encoder", "decoder")
            for key in ("layers", "attention_heads")
        )
    )
    fill.linear(spec.encoder.conv1, "model.encoder.conv1")
    fill.linear(spec.encoder.conv2, "model.encoder.conv2")
    fill.stack(spec.encoder, "model.encoder")
    fill.stack(spec.decoder, "model.decoder")
    embedding = fill.tensors["model.decoder.embed_tokens.weight"]
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = embedding
    spec.config.suppress_ids = rules["suppressed"]
    spec.config.suppress_ids_begin = rules["suppressed_first"]
    words = _read(folder, "vocab.json") | _read(folder, "added_tokens.json")
    spec.register_vocabulary(sorted(words, key=words.__getitem__))
    spec.validate()
    spec.optimize()
    draft = folder / "part-ctranslate2"
    draft.mkdir(exist_ok=True)
    spec.save(str(draft))
    return draft.replace(target)
