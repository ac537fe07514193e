"""Reads a GGUF file's settings, tokenizer and list of tensors. The tensors are left to C++."""

import itertools
import math
from pathlib import Path
from typing import Any, NoReturn

from examples.generate.chat import Chat
from examples.generate.gguf_reader import CheckedReader, LimitError
from examples.generate.gguf_tokenizer import build_tokenizer
from examples.support.model_files import ModelError

ARCHITECTURES = ("llama", "granitemoe", "qwen2", "qwen3")
# Each setting's key in config.json, and in GGUF after the name of the architecture.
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
    "rope_theta": "rope.freq_base",
    "num_local_experts": "expert_count",
    "num_experts_per_tok": "expert_used_count",
}
GRANITE_SETTINGS = {
    "embedding_multiplier": "embedding_scale",
    "residual_multiplier": "residual_scale",
    "attention_multiplier": "attention.scale",
    "logits_scaling": "logit_scale",
}
# A file names one or two end tokens, and its model may know more.
USUAL_ENDS = ("<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|endoftext|>", "<|end_of_text|>")


class GgufFile:
    """Every fault of the file is a ModelError that names the file and the cause."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            reader = CheckedReader(path)
            self.values = {key: field.contents() for key, field in reader.fields.items()}
        except OSError as error:
            self.fail(error.strerror or str(error))
        except EOFError:
            self.fail("the file is cut short, or a size in it is damaged")
        except LimitError as error:
            self.fail(f"the file is damaged, or is too large: {error}")
        except (ValueError, LookupError, OverflowError) as error:
            self.fail(f"the file is damaged, or is not GGUF: {error}")
        self.tensors = {tensor.name: tensor for tensor in reader.tensors}

    def fail(self, cause: str) -> NoReturn:
        raise ModelError(f"{self.path}: {cause[:400]}")  # It may quote a value of any length.

    def under(self, prefix: str) -> dict[str, Any]:
        found = self.values.items()
        return {key.removeprefix(prefix): value for key, value in found if key.startswith(prefix)}

    def index(self) -> dict[str, Any]:
        """What the C++ program needs to read the model."""
        if self.values.get("split.count", 1) not in (0, 1):
            self.fail("it is one part of a split model: join them with llama-gguf-split --merge")
        in_order = sorted(self.tensors.values(), key=lambda tensor: tensor.data_offset)
        for first, second in itertools.pairwise(in_order):
            if first.data_offset + first.n_bytes > second.data_offset:
                self.fail(f"the file is damaged: tensors {first.name} and {second.name} overlap")
        places = {
            tensor.name: {
                "type": int(tensor.tensor_type),
                "shape": tensor.shape.tolist()[::-1],
                "offset": tensor.data_offset,
                "size": tensor.n_bytes,
            }
            for tensor in in_order
        }
        return {"config": self.config(), "tensors": places}

    def config(self) -> dict[str, Any]:
        """The settings, as config.json would hold them."""
        if (name := self.values.get("general.architecture")) not in ARCHITECTURES:
            self.fail(f"the architecture is {name!r}, expected one of {', '.join(ARCHITECTURES)}")
        found = self.under(f"{name}.")
        for key, value in found.items():
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, float) and not math.isfinite(item):
                    self.fail(f"{name}.{key} is {item}")
        needed = NEEDED_SETTINGS | (GRANITE_SETTINGS if name == "granitemoe" else {})
        if missing := [key for key in needed.values() if key not in found]:
            self.fail(f"{name}.{missing[0]} is missing")
        if (words := self.tensors.get("token_embd.weight")) is None or len(words.shape) != 2:
            self.fail("there is no matrix token_embd.weight")

        config = {
            "model_type": name,
            "hidden_act": "silu",
            "vocab_size": int(words.shape[1]),
            "tie_word_embeddings": "output.weight" not in self.tensors,
            "rope_theta": 10000,
            **{ours: found[key] for ours, key in needed.items()},
            **{ours: found[key] for ours, key in OPTIONAL_SETTINGS.items() if found.get(key)},
            "rotary_dim": found.get("rope.dimension_count"),
        }
        window = found.get("attention.sliding_window", 0)
        config["use_sliding_window"] = window not in (0, config["max_position_embeddings"])
        factor = found.get("rope.scaling.factor") or found.get("rope.scale_linear")
        if factor and (scaling := found.get("rope.scaling.type", "linear")) != "none":
            config["rope_scaling"] = {
                "rope_type": scaling,
                "factor": factor,
                "original_max_position_embeddings": found.get(
                    "rope.scaling.original_context_length"
                ),
                "beta_fast": found.get("rope.scaling.yarn_beta_fast"),
                "beta_slow": found.get("rope.scaling.yarn_beta_slow"),
            }
        for key in ("attn_factor", "yarn_attn_factor", "yarn_ext_factor", "yarn_log_multiplier"):
            if found.get(f"rope.scaling.{key}", 1) != 1:
                self.fail(f"{name}.rope.scaling.{key} is set, and is not supported")
        return config

    def chat(self) -> Chat:
        vocabulary = self.under("tokenizer.ggml.")
        try:
            tokenizer = build_tokenizer(vocabulary)
            named = {
                role: vocabulary[key]
                for role in ("bos", "eos", "eot", "eom")
                if (key := f"{role}_token_id") in vocabulary
            }
            texts = {f"{role}_token": vocabulary["tokens"][token] for role, token in named.items()}
        except KeyError as error:
            self.fail(f"tokenizer.ggml.{error.args[0]} is missing")
        except Exception as error:  # tokenizers raises plain Exception.
            self.fail(f"the tokenizer: {error}")
        ends = {token for role, token in named.items() if role != "bos"}
        ends |= {i for i, token in tokenizer.added_tokens.items() if token.content in USUAL_ENDS}
        template = self.values.get("tokenizer.chat_template")
        if not isinstance(template, str | None):
            self.fail("tokenizer.chat_template is not text")
        return Chat(tokenizer, sorted(ends), template, self.path, texts)
