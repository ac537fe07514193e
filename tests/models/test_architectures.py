"""Each architecture, as a folder and as GGUF, against transformers (see make_tiny_reference.py)."""

import json
import re
import shutil

import gguf
import numpy as np
import pytest
import safetensors.numpy
import tiny_models
from gguf import GGMLQuantizationType as Type
from huggingface_hub.errors import EntryNotFoundError
from tiny_models import CONFIGS, write_folder, write_json
from write_gguf import write_gguf

from examples.generate import cli
from examples.generate.gguf_file import GgufFile
from examples.support import sources

REFERENCE = json.loads(tiny_models.REFERENCE_FILE.read_text())

YARN = CONFIGS["yarn"]["rope_parameters"]


@pytest.fixture
def steps(generate_program):
    def run(model, count=1, **more):
        request = {"prompt": tiny_models.PROMPT, "logits_of": tiny_models.SAMPLED, **more}
        if model.is_file():
            request["gguf"] = GgufFile(model).index()
        *found, _ = cli.replies(generate_program, model, request | {"max_tokens": count})
        return [step["token"] for step in found], np.array([step["logits"] for step in found])

    return run


@pytest.fixture
def check(steps):
    def compare(model, name, **more):
        tokens, logits = steps(model, len(REFERENCE[name]["tokens"]), **more)
        assert tokens == REFERENCE[name]["tokens"]
        np.testing.assert_allclose(logits, REFERENCE[name]["logits"], rtol=0, atol=1e-3)

    return compare


@pytest.mark.parametrize("weights", ["f32", "bf16"])
@pytest.mark.parametrize("name", CONFIGS)
def test_folder_matches(check, tmp_path, name, weights):
    check(write_folder(tmp_path, name), name, weights=weights)


@pytest.mark.parametrize("name", CONFIGS)
def test_gguf_matches(check, tmp_path, name):
    write_gguf(write_folder(tmp_path, name), tmp_path / "model.gguf")
    check(tmp_path / "model.gguf", name)


@pytest.mark.parametrize("name", ["granitemoe", "qwen3"])
def test_common_forms_match(check, tmp_path, monkeypatch, name):
    monkeypatch.setenv("KDISPATCH_POLICY", "force_common")
    check(write_folder(tmp_path, name), name)


@pytest.mark.parametrize(
    ("key", "usual", "other"),
    [("attention_factor", 1 + np.log(8) / 10, 1), ("truncate", True, False), ("beta_fast", 32, 4)],
)
def test_yarn_follows_its_settings(check, steps, tmp_path, key, usual, other):
    check(write_folder(tmp_path, "yarn", rope_parameters=YARN | {key: usual}), "yarn")
    _, logits = steps(write_folder(tmp_path, "yarn", rope_parameters=YARN | {key: other}))
    assert np.abs(logits[0] - REFERENCE["yarn"]["logits"][0]).max() > 0.01


def mixed_types(name):
    types = {"attn_q": Type.Q4_0, "attn_k": Type.Q5_1, "ffn_gate": Type.Q4_1, "ffn_up": Type.Q5_0}
    return types.get(name.split(".")[-2].removesuffix("_exps"), Type.Q8_0)


@pytest.mark.parametrize("name", ["llama", "granitemoe", "qwen2", "qwen3"])
def test_mixed_types_stay_near_their_own_weights_in_f32(steps, tmp_path, monkeypatch, name):
    """All that differs is the rounding of activations to 8 bits."""
    folder = write_folder(tmp_path, name)
    write_gguf(folder, tmp_path / "mixed.gguf", mixed_types)

    # The same file, with each tensor widened again.
    add_tensor = gguf.GGUFWriter.add_tensor
    monkeypatch.setattr(
        gguf.GGUFWriter,
        "add_tensor",
        lambda self, name, data, raw_dtype: add_tensor(
            self, name, gguf.dequantize(data, raw_dtype)
        ),
    )
    write_gguf(folder, tmp_path / "wide.gguf", mixed_types)

    (_, found), (_, exact) = steps(tmp_path / "mixed.gguf"), steps(tmp_path / "wide.gguf")
    assert 1e-4 < np.linalg.norm(found - exact) / np.linalg.norm(exact) < 0.1


def test_prompt_goes_through_512_tokens_at_a_time(steps, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("KDISPATCH_VERBOSE", "1")
    steps(write_folder(tmp_path, "llama"))
    lengths = re.findall(r"attention_block .*?seq=(\d+)", capfd.readouterr().err)
    assert lengths == ["512"] * tiny_models.LAYERS + ["8"] * tiny_models.LAYERS


@pytest.mark.parametrize(
    ("name", "scaling"),
    [
        ("llama", None),
        ("llama3", tiny_models.LLAMA3_SCALING),
        ("linear", {"type": "linear", "factor": 4}),
    ],
)
def test_rope_may_be_spelled_as_before_transformers_5(check, tmp_path, name, scaling):
    settings = {"rope_parameters": None, "rope_theta": 5000, "rope_scaling": scaling}
    check(write_folder(tmp_path, name, **settings), name)


@pytest.fixture
def sharded(tmp_path):
    folder = write_folder(tmp_path, "qwen2")
    (folder / "model.safetensors").unlink()
    tensors = tiny_models.random_tensors(CONFIGS["qwen2"])
    files = {name: f"model-0000{i % 3 + 1}-of-00003.safetensors" for i, name in enumerate(tensors)}
    for file in set(files.values()):
        shard = {name: tensor for name, tensor in tensors.items() if files[name] == file}
        safetensors.numpy.save_file(shard, folder / file)
    write_json(folder / "model.safetensors.index.json", {"weight_map": files})
    return folder


def test_shards_match(check, generate_program, sharded, capfd):
    check(sharded, "qwen2")
    cli.main(generate_program, ["Hi", "--max-tokens", "3", "--model", str(sharded)])
    assert "decode: 2 tokens" in capfd.readouterr().err


def test_shards_are_fetched_from_the_hub(check, sharded, tmp_path_factory, monkeypatch):
    cache = tmp_path_factory.mktemp("cache")

    def download(_repository, file):
        if not (sharded / file).exists():
            raise EntryNotFoundError(file)
        return shutil.copy(sharded / file, cache)

    monkeypatch.setattr(sources, "hf_hub_download", download)
    check(sources.locate("me/sharded"), "qwen2")


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (None, "weight_map: model.embed_tokens.weight is missing"),
        ("model-00004-of-00003.safetensors", "00004-of-00003.safetensors: cannot open the file"),
        ("model-00002-of-00003.safetensors", "there is no tensor model.embed_tokens.weight"),
        ("../model.safetensors", "expected a file of this folder"),
    ],
)
def test_wrong_index_of_shards_is_refused(refusal, sharded, file, cause):
    files = {"model.embed_tokens.weight": file} if file else {}
    write_json(sharded / "model.safetensors.index.json", {"weight_map": files})
    assert cause in refusal(sharded)


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        (
            "llama",
            {"rope_parameters": {"rope_type": "dynamic", "rope_theta": 1e4}},
            '"dynamic", expected',
        ),
        ("yarn", {"rope_parameters": YARN | {"mscale": 0.7}}, "mscale is set"),
        ("llama", {"rope_parameters": 7}, "rope_parameters: the settings are not a JSON object"),
        ("llama", {"rope_parameters": None}, "rope_theta is missing"),
        ("llama", {"num_key_value_heads": 3}, "num_key_value_heads must divide"),
        ("llama", {"attention_bias": True}, "attention_bias is set"),
        ("qwen2", {"use_sliding_window": True}, "use_sliding_window is set"),
        ("qwen3", {"head_dim": 16}, "has shape [128,64], expected [64,64]"),
        ("granitemoe", {"num_experts_per_tok": 7}, "must not exceed num_local_experts"),
        ("granitemoe", {"residual_multiplier": 0}, "residual_multiplier is 0, expected a positive"),
    ],
)
def test_bad_settings_are_refused(refusal, tmp_path, name, settings, cause):
    assert cause in refusal(write_folder(tmp_path, name, **settings))
