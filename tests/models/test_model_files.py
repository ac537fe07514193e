"""The examples' readers, through the MiniLM program, on a tiny model with random weights."""

import json
import os
import struct
import subprocess

import numpy as np
import pytest
import safetensors.numpy

WIDTH, INNER = 8, 12
CONFIG = {
    "model_type": "bert",
    "hidden_act": "gelu",
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
    "vocab_size": 10,
    "max_position_embeddings": 4,
    "type_vocab_size": 2,
    "layer_norm_eps": 1e-12,
}
WORDS = "embeddings.word_embeddings.weight"


def random_tensors():
    """Float32 tensors whose lower 16 bits are zero, so that BF16 holds them exactly."""
    shapes = {
        WORDS: (10, WIDTH),
        "embeddings.position_embeddings.weight": (4, WIDTH),
        "embeddings.token_type_embeddings.weight": (2, WIDTH),
    }
    modules = {
        "embeddings.LayerNorm": (WIDTH,),
        "encoder.layer.0.attention.self.query": (WIDTH, WIDTH),
        "encoder.layer.0.attention.self.key": (WIDTH, WIDTH),
        "encoder.layer.0.attention.self.value": (WIDTH, WIDTH),
        "encoder.layer.0.attention.output.dense": (WIDTH, WIDTH),
        "encoder.layer.0.attention.output.LayerNorm": (WIDTH,),
        "encoder.layer.0.intermediate.dense": (INNER, WIDTH),
        "encoder.layer.0.output.dense": (WIDTH, INNER),
        "encoder.layer.0.output.LayerNorm": (WIDTH,),
    }
    for name, shape in modules.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    random = np.random.default_rng(1)
    return {name: random.integers(-64, 64, s).astype(np.float32) / 64 for name, s in shapes.items()}


def with_header(file, edit):
    """Returns the file's bytes after `edit` has changed its header in place."""
    (size,) = struct.unpack_from("<Q", file)
    header = json.loads(file[8 : 8 + size])
    edit(header)
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + file[8 + size :]


TENSORS = random_tensors()
GOOD = safetensors.numpy.save(TENSORS)


def with_words(**fields):
    return with_header(GOOD, lambda header: header[WORDS].update(fields))


@pytest.fixture
def run(minilm_program, tmp_path):
    def run_program(weights=GOOD, config=CONFIG, tokens="[[1, 2, 3], [4]]"):
        if weights is not None:
            (tmp_path / "model.safetensors").write_bytes(weights)
        if config is not None:
            text = config if isinstance(config, str) else json.dumps(config)
            (tmp_path / "config.json").write_text(text)
        return subprocess.run(
            [minilm_program, tmp_path], input=tokens, capture_output=True, text=True, check=False
        )

    return run_program


def assert_refused(result, *phrases):
    assert (result.returncode, result.stdout) == (1, "")
    assert len(result.stderr) < 1000
    for phrase in phrases:
        assert phrase in result.stderr


def test_bf16_is_widened_exactly(run):
    def relabel(header):
        for entry in header.values():
            entry["dtype"] = "BF16"

    halves = {name: (t.view(np.uint32) >> 16).astype(np.uint16) for name, t in TENSORS.items()}
    narrow = json.loads(run(with_header(safetensors.numpy.save(halves), relabel)).stdout)
    assert narrow == json.loads(run().stdout)
    assert np.linalg.norm(narrow, axis=1) == pytest.approx([1, 1])


DEEP = '{"model_type": ' + "[" * 200_000 + "]" * 200_000 + "}"
DAMAGED = {
    "empty": (b"", "cut short"),
    "cut in the header": (GOOD[:100], "cut short"),
    "cut in the data": (GOOD[:-1], "outside the file"),
    "a web page": (b"<html>Not found</html>", "not safetensors"),
    "huge header size": (b"\xff" * 8 + GOOD[8:], "out of range"),
    "not JSON": (GOOD[:8] + b"?" + GOOD[9:], "header is damaged"),
    "not an object": (struct.pack("<Q", 2) + b"[]", "header is damaged"),
    "one offset": (with_words(data_offsets=[0]), "header is damaged"),
    "three offsets": (with_words(data_offsets=[0, 4, 8]), "does not have two offsets"),
    "fraction": (with_words(shape=[10.5, WIDTH]), "10.5 is not a whole number"),
    "huge offset": (with_words(data_offsets=[0, 1e300]), "1e+300 is not a whole number"),
    "shape of no list": (with_words(shape=80), "80 is not a list"),
    "deep": (struct.pack("<Q", len(DEEP)) + DEEP.encode(), "deeper than the limit of 64"),
    "many values": (with_words(shape=[0] * 2**20), "more values than the limit"),
    "negative offset": (with_words(data_offsets=[-4, 316]), "outside the file"),
    "reversed offsets": (with_words(data_offsets=[320, 0]), "outside the file"),
    "too many bytes": (with_words(dtype="BF16"), "does not match its shape"),
    "hole": (with_header(GOOD, lambda header: header.pop(WORDS)), "a hole before tensor"),
    "hole at the end": (GOOD + bytes(4), "a hole after its last tensor"),
    "overlap": (with_header(GOOD, lambda header: header.update(more=header[WORDS])), "overlaps"),
    "repeated name": (GOOD.replace(b"query.bias", b"value.bias"), "repeats the name encoder."),
    "other shape": (with_words(shape=[8, 10]), "shape [8,10], expected [10,8]"),
    "other type": (with_words(dtype="I32"), "I32, expected F32, BF16 or F16"),
    "missing tensor": (GOOD.replace(b".word_", b".ward_"), f"no tensor {WORDS}"),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_damaged_weights_are_refused(run, damage):
    weights, cause = DAMAGED[damage]
    assert_refused(run(weights), "model.safetensors", cause)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("model_type", "gpt2"),
        ("hidden_act", "relu"),
        ("position_embedding_type", "relative_key"),
        ("num_attention_heads", 0),
        ("num_attention_heads", 3),
        ("hidden_size", "8"),
        ("vocab_size", 2**63),
        ("layer_norm_eps", None),
        ("layer_norm_eps", -1),
        ("layer_norm_eps", 1e300),
        ("hidden_size", [0] * 10_000),
    ],
)
def test_bad_settings_are_refused(run, key, value):
    assert_refused(run(config=CONFIG | {key: value}), "config.json", key)


def test_settings_that_cannot_be_read_are_refused(run, tmp_path):
    assert_refused(run(config=DEEP), "config.json", "deeper than the limit of 64")
    assert_refused(run(config='{"a": 1,\n}'), "config.json", "line 2")
    os.truncate(tmp_path / "config.json", 10**8 + 1)
    assert_refused(run(config=None), "config.json", "larger than the limit of 100 MB")
    (tmp_path / "config.json").unlink()
    (tmp_path / "config.json").mkdir()
    assert_refused(run(config=None), "config.json", "cannot open the file")


def test_header_beyond_the_limit_is_refused(run, tmp_path):
    run(struct.pack("<Q", 10**8 + 1))
    os.truncate(tmp_path / "model.safetensors", 10**8 + 9)
    assert_refused(run(None), "model.safetensors", "larger than the limit of 100 MB")


def test_header_may_have_many_tensors(run):
    empty = {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}
    more = dict.fromkeys(map(str, range(100_000)), empty)
    assert json.loads(run(with_header(GOOD, lambda header: header.update(more))).stdout)


@pytest.mark.parametrize(
    ("tokens", "cause"),
    [
        ("[[10]]", "token 10"),
        ("[[-1]]", "token -1"),
        ("[[]]", "0 tokens"),
        ("[[1, 1, 1, 1, 1]]", "5 tokens"),
        ("[[1", "parse error"),
    ],
)
def test_bad_tokens_are_refused(run, tokens, cause):
    assert_refused(run(tokens=tokens), cause)
