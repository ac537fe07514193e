"""Reads a GGUF file's settings, tokenizer and list of tensors. The tensors are left to C++."""

import itertools
import math
from pathlib import Path
from typing import Any, NoReturn

from examples.generate.chat import Chat
from examples.generate.gguf_reader import CheckedReader, LimitError, Tensor
from examples.generate.gguf_tokenizer import build_tokenizer, end_tokens, named_tokens
from examples.generate.settings import ARCHITECTURES, MULTIPLIERS, Settings
from examples.support.gguf_parts import part_names
from examples.support.model_files import ModelError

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


def fail(path: Path, cause: str) -> NoReturn:
    raise ModelError(f"{path}: {cause[:400]}")  # It may quote a value of any length.


def read_header(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    try:
        reader = CheckedReader(path)
        return {key: field.contents() for key, field in reader.fields.items()}, reader.places
    except OSError as error:
        fail(path, error.strerror or str(error))
    except EOFError:
        fail(path, "the file is cut short, or a size in it is damaged")
    except LimitError as error:
        fail(path, f"the file is damaged, or is too large: {error}")
    except (ValueError, LookupError, OverflowError) as error:
        fail(path, f"the file is damaged, or is not GGUF: {error}")


class GgufFile:
    """A whole model, given any of its parts. Every fault is a ModelError that names its file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.values, self.tensors = read_header(path)
        self.parts = {path: self.tensors}
        if self.values.get("split.count", 1) not in (0, 1):
            self._read_parts()

    def _read_parts(self) -> None:
        """The first part holds the settings, and every part says which it is."""
        paths = [self.path.with_name(name) for name in part_names(self.path.name)]
        count, total = self.values["split.count"], self.values.get("split.tensors.count")
        if count != len(paths):
            self.fail(
                f"it is one of {count!r} parts of a split model, whose names must end as"
                " -00001-of-00003.gguf does, with that count"
            )
        if missing := [path.name for path in paths if not path.exists()]:
            self.fail(f"a part of this split model is missing: {', '.join(missing)}")
        headers = [(self.values, self.tensors) if p == self.path else read_header(p) for p in paths]
        self.path, self.values, self.tensors = paths[0], headers[0][0], {}
        self.parts = {path: tensors for path, (_, tensors) in zip(paths, headers, strict=True)}
        for number, (path, (values, tensors)) in enumerate(zip(paths, headers, strict=True)):
            for key, wanted in (("no", number), ("count", count), ("tensors.count", total)):
                if (found := values.get(f"split.{key}")) != wanted:
                    cause = f"split.{key} is {found!r}, expected {wanted!r}"
                    fail(path, f"it does not match the other parts: {cause}")
            if twice := tensors.keys() & self.tensors.keys():
                fail(path, f"it does not match the other parts, which also hold {min(twice)}")
            self.tensors |= tensors
        if total not in (None, len(self.tensors)):
            self.fail(f"the parts do not match: they hold {len(self.tensors)} of {total!r} tensors")

    def fail(self, cause: str) -> NoReturn:
        fail(self.path, cause)

    def under(self, prefix: str) -> dict[str, Any]:
        found = self.values.items()
        return {key.removeprefix(prefix): value for key, value in found if key.startswith(prefix)}

    def index(self) -> dict[str, Any]:
        """What the C++ program needs to read the model."""
        places: dict[str, object] = {}
        for path, tensors in self.parts.items():
            part = {"part": path.name} if len(self.parts) > 1 else {}
            in_order = sorted(tensors, key=lambda name: tensors[name].offset)
            for first, second in itertools.pairwise(in_order):
                if tensors[first].offset + tensors[first].size > tensors[second].offset:
                    fail(path, f"the file is damaged: tensors {first} and {second} overlap")
            places |= {name: tensors[name]._asdict() | part for name in in_order}
        return {"config": self.config(), "tensors": places}

    def config(self) -> Settings:
        """A key that llama.cpp takes as optional has llama.cpp's default."""
        if (name := self.values.get("general.architecture")) not in ARCHITECTURES:
            self.fail(f"the architecture is {name!r}, expected one of {', '.join(ARCHITECTURES)}")
        found = self._values_of(name)
        needed, optional = NEEDED_SETTINGS, OPTIONAL_SETTINGS
        if name == "granitemoe":
            needed, optional = needed | {"logits_scaling": "logit_scale"}, optional | MULTIPLIERS
        if missing := [key for key in needed.values() if key not in found]:
            self.fail(f"{name}.{missing[0]} is missing")
        if (words := self.tensors.get("token_embd.weight")) is None or len(words.shape) != 2:
            self.fail("there is no matrix token_embd.weight")
        width, heads, context = (
            self._count(name, key, found[key])
            for key in ("embedding_length", "attention.head_count", "context_length")
        )

        config = {
            "model_type": name,
            "vocab_size": words.shape[0],
            "num_key_value_heads": heads,
            "head_dim": width // heads,
            "qkv_bias": all(f"blk.0.attn_{part}.bias" in self.tensors for part in "qkv"),
            "rope_parameters": self._rope(name, found),
            **{ours: found[key] for ours, key in needed.items()},
            **{ours: found[key] for ours, key in optional.items() if found.get(key)},
        }
        if (rotated := found.get("rope.dimension_count", config["head_dim"])) != config["head_dim"]:
            self.fail(f"{name}.rope.dimension_count is {rotated}, expected {config['head_dim']}")
        window = found.get("attention.sliding_window") or context
        if self._count(name, "attention.sliding_window", window) < context:
            self.fail(f"{name}.attention.sliding_window is set, and is not supported")
        return config

    def _values_of(self, name: str) -> dict[str, Any]:
        found = self.under(f"{name}.")
        for key, value in found.items():
            items = value if isinstance(value, list) else [value]
            for item in items:
                if isinstance(item, float) and not math.isfinite(item):
                    self.fail(f"{name}.{key} is {item}")
            if key in PER_LAYER and len(set(items)) == 1:
                found[key] = items[0]
        return found

    def _count(self, name: str, key: str, value: object) -> int:
        if type(value) is not int or value < 1:
            self.fail(f"{name}.{key} is {value!r}, expected a positive integer")
        return value

    def _rope(self, name: str, found: dict[str, Any]) -> dict[str, Any]:
        for key in ("attn_factor", "yarn_attn_factor", "yarn_ext_factor", "yarn_log_multiplier"):
            if found.get(f"rope.scaling.{key}", 1) != 1:
                self.fail(f"{name}.rope.scaling.{key} is set, and is not supported")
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

    def chat(self) -> Chat:
        # This import takes half a second, in which the program can already read the weights.
        from transformers import TokenizersBackend

        vocabulary = self.under("tokenizer.ggml.")
        template = self.values.get("tokenizer.chat_template")
        if not isinstance(template, str | None):
            self.fail("tokenizer.chat_template is not text")
        try:
            backend, named = build_tokenizer(vocabulary), named_tokens(vocabulary)
            texts = {
                f"{role}_token": vocabulary["tokens"][named[role]]
                for role in ("bos", "eos")
                if role in named
            }
            # transformers copies a tokenizer that it is given, so it renders with an empty one.
            renderer = TokenizersBackend(  # type: ignore[no-untyped-call]
                vocab={}, chat_template=template, **texts
            )
            return Chat(backend, renderer, end_tokens(vocabulary), self.path, frames_turns=True)
        except KeyError as error:
            self.fail(f"tokenizer.ggml.{error.args[0]} is missing")
        except Exception as error:  # tokenizers raises plain Exception.
            self.fail(f"the tokenizer: {error}")
