"""Fuzz generate's reader of GGUF headers and vocabularies. It takes the flags of target.cpp."""

import contextlib
import json
import random
import signal
import sys
import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import atheris
import gguf
import numpy as np

with atheris.instrument_imports(include=["examples.generate"]):
    from examples.generate.gguf_file import GgufFile
    from examples.generate.gguf_settings import NEEDED_SETTINGS
    from examples.generate.settings import MULTIPLIERS
from examples.support.model_files import ModelError

VOCABULARY = {
    "tokens": ["<s>", "<|im_end|>", "a", "b", "ab"],
    "token_type": [3, 3, 1, 1, 1],
    "bos_token_id": 0,
    "eos_token_id": 1,
}
TOKENIZERS: dict[str, dict[str, Any]] = {
    "llama": {"model": "llama", "scores": [0.0] * 5, "unknown_token_id": 0},
    "granitemoe": {"model": "gpt2", "pre": "refact", "merges": ["a b"], "add_bos_token": True},
    "qwen2": {"model": "gpt2", "pre": "qwen2", "merges": ["a b"]},
    "qwen35": {"model": "gpt2", "pre": "qwen35", "merges": ["a b"]},
    "granitehybrid": {"model": "gpt2", "pre": "dbrx", "merges": ["a b"]},
    "gemma3": {"model": "llama", "scores": [0.0] * 5, "unknown_token_id": 0},
}
STATE_KEYS = ("time_step_rank", "group_count", "state_size", "inner_size", "conv_kernel")
LAYER_KEYS = {
    "qwen35": (
        "full_attention_interval",
        "nextn_predict_layers",
        *(f"ssm.{key}" for key in STATE_KEYS),
    ),
    "granitehybrid": ("attention.head_count_kv", *(f"ssm.{key}" for key in STATE_KEYS)),
    "gemma3": ("attention.sliding_window", "attention.sliding_window_pattern"),
}
OTHER_KEYS = ("attention.sliding_window", "rope.scaling.type", "rope.freq_base", "expert_count")
ODD_VALUES = (
    *(0, -1, 4, 5, 2**31 - 1, 1.5, float("nan"), True, "", "a", "<0x00>", "gpt2", "llama", "none"),
    *([1], [float("inf")] * 5, [6, 0, 5, 4, 2], ["a b", "a b"], ["ab a"], [" "], [[1], [2]]),
)


def write_seed(path: Path, architecture: str, values: Mapping[str, Any]) -> None:
    path.unlink(missing_ok=True)
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_custom_alignment(8)
    for key, value in values.items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    writer.add_tensor("token_embd.weight", np.zeros((5, 2), np.float16))
    writer.add_tensor("q", np.zeros((1, 18), np.uint8), raw_dtype=gguf.GGMLQuantizationType.Q4_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def seeds() -> Iterator[tuple[str, dict[str, Any]]]:
    for name, tokenizer in TOKENIZERS.items():
        keys = NEEDED_SETTINGS | (MULTIPLIERS if name == "granitemoe" else {})
        settings: dict[str, float] = dict.fromkeys([*keys.values(), *LAYER_KEYS.get(name, ())], 2)
        settings |= {"rope.scaling.factor": 2.0}
        values: dict[str, Any] = {f"{name}.{key}": value for key, value in settings.items()}
        values |= {f"tokenizer.ggml.{key}": item for key, item in (VOCABULARY | tokenizer).items()}
        yield name, values | {"tokenizer.chat_template": "<s>{{ messages[0].content }}"}


def mutate(path: Path, data: bytes, room: int, seed: int) -> bytes:
    """Edits of bytes seldom give a key a value of another type, so some files are written anew."""
    draw = random.Random(seed)
    if draw.randrange(4) > 0:
        return bytes(atheris.Mutate(data, room))
    name, values = draw.choice(list(seeds()))
    for key in draw.sample([*values, *(f"{name}.{key}" for key in OTHER_KEYS)], 2):
        values[key] = draw.choice(ODD_VALUES)
        if isinstance(values[key], str) and key.endswith("tokens"):
            values[key] = draw.choices(["", "a", "b", "ab", " ", "<s>", values[key]], k=5)
    write_seed(path, name, values)
    return path.read_bytes()[:room]


def run(path: Path, data: bytes) -> None:
    """Any error but a ModelError is a finding, and so is a warning of overflow."""
    path.unlink(missing_ok=True)
    path.write_bytes(data)
    try:
        file = GgufFile(path)
    except ModelError:
        return
    with contextlib.suppress(ModelError):
        index = file.index()
        json.dumps(index, allow_nan=False)
        for tensor in index["tensors"].values():
            assert 24 <= tensor["offset"] <= len(data) - tensor["size"]
    with contextlib.suppress(ModelError):
        chat = file.chat()
        assert all(type(token) is int and token >= 0 for token in chat.end_tokens)
        chat.text_of(chat.tokenize("<s>ab a\N{SNOWMAN}"))


def main() -> None:
    (folder,) = (Path(word[9:]) for word in sys.argv if word.startswith("--folder="))
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for name, values in seeds():
        write_seed(folder / "corpus" / name, name, values)
        seed = GgufFile(folder / "corpus" / name)
        assert seed.index() and seed.chat()
    warnings.simplefilter("error")
    signal.signal(signal.SIGXCPU, lambda *_: signal.raise_signal(signal.SIGUSR1))
    path = folder / "model.gguf"
    atheris.Setup(sys.argv, partial(run, path), custom_mutator=partial(mutate, path))
    atheris.Fuzz()


if __name__ == "__main__":
    main()
