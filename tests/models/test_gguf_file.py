"""GGUF files that the generate example must refuse, on a tiny model."""

import json
import os
import struct
import subprocess
import tracemalloc

import generation
import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from tiny_models import rewrite, write_folder
from write_gguf import write_gguf

from examples.generate.gguf_file import GgufFile

QUERY = "blk.0.attn_q.weight"


@pytest.fixture
def path(tmp_path):
    write_gguf(write_folder(tmp_path, "llama"), tmp_path / "model.gguf", lambda _: Type.Q8_0)
    return tmp_path / "model.gguf"


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def test_file_cut_anywhere_is_refused(refusal, path):
    whole = path.read_bytes()
    for size in [1, *range(4, gguf.GGUFReader(path).data_offset + 200, 97), len(whole) - 1]:
        path.write_bytes(whole[:size])
        assert f"{path}: the file is cut short" in refusal(path)


@pytest.mark.parametrize("text", [b"", b"<html>Not found</html>", b"GGUF\x09\0\0\0"])
def test_other_files_are_refused(refusal, path, text):
    path.write_bytes(text)
    assert f"{path}: the file is damaged, or is not GGUF" in refusal(path)


@pytest.mark.parametrize(
    ("after", "skip", "data", "cause"),
    [
        ("GGUF", 0, struct.pack(">I", 3), "big-endian"),
        ("GGUF", 4, struct.pack("<Q", 2**60), f"{2**60} tensors, and the limit is 65536"),
        ("GGUF", 12, struct.pack("<Q", 2**60), f"{2**60} keys, and the limit is 65536"),
        ("llama.block_count", 0, struct.pack("<I", 77), "77 is not a valid GGUFValueType"),
        ("tokenizer.ggml.token_type", 8, struct.pack("<Q", 2**60), "items in its lists"),
        ("tokenizer.ggml.token_type", 8, struct.pack("<Q", 2**22), "items in its lists"),
        ("tokenizer.ggml.token_type", 4, struct.pack("<I", 9), "a list of lists"),
        ("tokenizer.chat_template", 12, b"\xff", "can't decode byte 0xff"),
        (QUERY, 4, struct.pack("<Q", 33), f"the rows of {QUERY} are not whole blocks of Q8_0"),
        (QUERY, 20, struct.pack("<I", 999), f"{QUERY} has the unknown type 999"),
        (QUERY, 24, struct.pack("<Q", 0), "overlap"),
        (QUERY, 24, struct.pack("<Q", 2**40), "a size in it is damaged"),
        (QUERY, 24, struct.pack("<Q", 2**64 - 32), "a size in it is damaged"),
        (QUERY, 4, struct.pack("<QQ", 2**32, 2**32), f"{2**64} elements in tensor {QUERY}"),
    ],
)
def test_damaged_header_is_refused(refusal, path, after, skip, data, cause):
    overwrite(path, path.read_bytes().index(after.encode()) + len(after) + skip, data)
    message = refusal(path)
    assert message.startswith(f"generate: {path}: ")
    assert cause in message


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"general.architecture": "rwkv7"}, "is 'rwkv7', expected one of llama, granitemoe"),
        ({"llama.block_count": None}, "llama.block_count is missing"),
        ({"llama.block_count": 3}, "there is no tensor blk.2.attn_norm.weight"),
        ({"llama.block_count": 1}, "tensor blk.1.attn_k.weight is not supported"),
        ({"llama.feed_forward_length": 64}, "has shape [96,64], expected [64,64]"),
        ({"llama.attention.head_count": 0}, "llama.attention.head_count is 0"),
        ({"llama.rope.freq_base": float("nan")}, "llama.rope.freq_base is nan"),
        ({"llama.rope.scaling.attn_factor": 1.5}, "attn_factor is set, and is not supported"),
        ({"llama.rope.dimension_count": 8}, "llama.rope.dimension_count is 8, expected 16"),
        ({"llama.rope.scaling.type": "ntk", "llama.rope.scaling.factor": 4.0}, '"ntk", expected'),
        ({"llama.attention.sliding_window": 4}, "llama.attention.sliding_window is set"),
        ({"llama.rope.freq_base": [float("inf")]}, "llama.rope.freq_base is inf"),
        ({"general.architecture": "x" * 10_000}, "the architecture is 'xxx"),
        ({"tokenizer.chat_template": 7}, "tokenizer.chat_template is not text"),
        ({"tokenizer.ggml.eos_token_id": -1}, "eos_token_id is -1, expected one of the 128 tokens"),
        ({"split.count": 2}, "one of 2 parts of a split model, whose names must end"),
        ({"tokenizer.ggml.tokens": None}, "tokenizer.ggml.tokens is missing"),
        ({"tokenizer.ggml.model": "bert"}, "its kind is 'bert', expected gpt2 or llama"),
        ({"tokenizer.ggml.pre": "tekken"}, "its pre-tokenizer is 'tekken', expected one of"),
        ({"tokenizer.ggml.merges": ["no such"]}, "the tokenizer: "),
        ({"tokenizer.ggml.merges": ["<model> <model>"]}, "'<model> <model>' makes no token"),
        ({"tokenizer.chat_template": "{% if %}"}, "chat_template: "),
    ],
)
def test_bad_values_are_refused(refusal, path, values, cause):
    rewrite(path, values)
    message = refusal(path)
    assert len(message) < 1000
    assert message.startswith(f"generate: {path}: ")
    assert cause in message


@pytest.mark.parametrize(
    ("name", "tensor", "cause"),
    [
        (QUERY, None, f"there is no tensor {QUERY}"),
        ("token_embd.weight", None, "there is no matrix token_embd.weight"),
        ("blk.0.attn_q.bias", (np.ones(64, np.float32), None), "attn_q.bias is not supported"),
        (QUERY, (np.ones([1] * 5, np.float32), None), f"5 axes in tensor {QUERY}"),
        ("rope_freqs.weight", (np.zeros(8, np.float32), None), "frequency of the rope is not"),
        (QUERY, (np.full((64, 64), np.nan, np.float16), None), "the logits are not finite"),
    ],
)
def test_bad_tensors_are_refused(refusal, path, name, tensor, cause):
    rewrite(path, tensors={name: tensor})
    assert cause in refusal(path)


def test_type_that_we_lack_is_named_with_those_that_we_have(refusal, path):
    block, size = gguf.GGML_QUANT_SIZES[Type.Q8_K]
    words = np.zeros((128, size), np.uint8), Type.Q8_K
    rewrite(path, {"llama.embedding_length": block}, {"token_embd.weight": words})
    message = refusal(path)
    assert all(part in message for part in ("tensor token_embd.weight", "Q8_K", "Q4_K", "MXFP4"))


def test_scale_that_is_not_finite_is_refused(refusal, path):
    offset = GgufFile(path).index()["tensors"][QUERY]["offset"]
    overwrite(path, offset, struct.pack("<e", np.inf))
    message = refusal(path)
    assert f"tensor {QUERY}: " in message
    assert "finite" in message


def test_header_beyond_the_limit_is_refused(refusal, path):
    overwrite(path, 24, struct.pack("<Q", 10**8))
    os.truncate(path, 2 * 10**8)
    assert "bytes of header or more, and the limit is 100000000" in refusal(path)


def test_lists_take_memory_in_proportion_to_their_bytes(path):
    rewrite(path, {"numbers": list(range(30_000)), "texts": ["ab"] * 30_000})
    tracemalloc.start()
    try:
        values = GgufFile(path).values
        assert tracemalloc.get_traced_memory()[1] < 16 * path.stat().st_size
    finally:
        tracemalloc.stop()
    assert (values["numbers"], values["texts"]) == (list(range(30_000)), ["ab"] * 30_000)


def test_weights_option_is_refused(refusal, path):
    assert "--weights is for a folder" in refusal(path, "--weights", "int8")


def test_program_checks_the_index_against_the_file(generate_program, path, capfd):
    index = GgufFile(path).index()
    path.write_bytes(path.read_bytes()[:-100])
    for request, cause in [({"gguf": index}, "outside the file"), ({}, "must hold its index")]:
        with pytest.raises(subprocess.CalledProcessError, match="status 1"):
            list(generation.replies(generate_program, path, request | {"prompt": [1]}))
        assert cause in capfd.readouterr().err


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"type": 2**32 + 8}, "4294967304 is not a whole number, or is out of range"),
        ({"offset": 1e300}, "1e+300 is not a whole number"),
        ({"shape": [64.5, 64]}, "64.5 is not a whole number"),
        ({"shape": json.loads("[" * 70 + "]" * 70)}, "deeper than the limit of 64"),
        ({"offset": 0, "size": "all"}, "overlap"),
    ],
)
def test_damaged_index_is_refused(generate_program, path, capfd, fields, cause):
    index = GgufFile(path).index()
    index["tensors"][QUERY] |= fields | ({"size": path.stat().st_size} if "size" in fields else {})
    with pytest.raises(subprocess.CalledProcessError, match="status 1"):
        list(generation.replies(generate_program, path, {"gguf": index, "prompt": [1]}))
    assert cause in capfd.readouterr().err


@pytest.mark.parametrize("name", ["qwen3_5_moe", "granite_hybrid", "gemma3"])
def test_any_damaged_tensor_is_named(generate_program, tmp_path, capfd, name):
    path = tmp_path / "model.gguf"
    write_gguf(write_folder(tmp_path, name), path)
    index = GgufFile(path).index()
    for tensor, place in index["tensors"].items():
        damaged = index | {"tensors": index["tensors"] | {tensor: place | {"shape": [7, 7]}}}
        with pytest.raises(subprocess.CalledProcessError, match="status 1"):
            list(generation.replies(generate_program, path, {"gguf": damaged, "prompt": [1]}))
        assert tensor in capfd.readouterr().err
