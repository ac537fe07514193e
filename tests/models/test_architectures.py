"""Each architecture, as a folder and as GGUF, against transformers and llama.cpp.

make_tiny_reference.py records what those give.
"""

import json
import re

import generation
import gguf
import numpy as np
import pytest
import safetensors.numpy
import tiny_models
from gguf import GGMLQuantizationType as Type
from tiny_models import CONFIGS, cut_into_shards, rewrite, write_folder, write_json
from write_gguf import write_gguf

from examples.generate import cli
from examples.generate.folder import folder_settings
from examples.generate.gguf_file import GgufFile

REFERENCE = json.loads(tiny_models.REFERENCE_FILE.read_text())

LLAMA_ROPE = CONFIGS["llama"]["rope_parameters"]
YARN = CONFIGS["yarn"]["rope_parameters"]


@pytest.fixture
def steps(generate_program):
    def run(model, count=1, **more):
        request = {"prompt": tiny_models.PROMPT, "logits_of": tiny_models.SAMPLED, **more}
        if model.is_file():
            request["gguf"] = GgufFile(model).index()
        *found, _ = generation.replies(generate_program, model, request | {"max_tokens": count})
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
def test_gguf_matches(check, steps, tmp_path, name):
    write_gguf(write_folder(tmp_path, name), tmp_path / "model.gguf")
    check(tmp_path / "model.gguf", name)
    _, (logits,) = steps(tmp_path / "model.gguf")
    np.testing.assert_allclose(logits, REFERENCE[name]["llama.cpp"], rtol=0, atol=5e-3)


def test_granite_without_experts_or_mamba_runs_as_its_own_architecture(steps, tmp_path):
    path = tmp_path / "model.gguf"
    write_gguf(write_folder(tmp_path, "llama"), path)
    _, plain = steps(path)
    fields = gguf.GGUFReader(path).fields
    own = {key: field.contents() for key, field in fields.items() if key.startswith("llama.")}
    values = {key.replace("llama", "granite"): value for key, value in own.items()}
    rewrite(path, values | {"general.architecture": "granite", "granite.logit_scale": 4.0})
    np.testing.assert_allclose(steps(path)[1], plain / 4, rtol=0, atol=1e-4)


def test_a_missing_bias_of_the_convolution_is_refused(refusal, tmp_path):
    path = write_folder(tmp_path, "granite_hybrid") / "model.safetensors"
    tensors = safetensors.numpy.load_file(path)
    del tensors["model.layers.0.mamba.conv1d.bias"]
    safetensors.numpy.save_file(tensors, path)
    assert "there is no tensor model.layers.0.mamba.conv1d.bias" in refusal(tmp_path)


def test_newer_gguf_files_join_tensors_and_hold_draft_layers(check, tmp_path):
    path = tmp_path / "model.gguf"
    write_gguf(write_folder(tmp_path, "qwen3_5_moe"), path)
    old = {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(path).tensors}
    changes = {"blk.2.nextn.enorm.weight": (np.ones(64, np.float32), None)}
    for joined, parts in {
        "attn_qkv_gate": ("attn_qkv", "attn_gate"),
        "ssm_beta_alpha": ("ssm_beta", "ssm_alpha"),
        "ffn_gate_up_exps": ("ffn_gate_exps", "ffn_up_exps"),
    }.items():
        names = [f"blk.0.{part}.weight" for part in parts]
        changes |= dict.fromkeys(names)
        changes[f"blk.0.{joined}.weight"] = (np.concatenate([old[n] for n in names], -2), None)
    rewrite(path, {"qwen35moe.block_count": 3, "qwen35moe.nextn_predict_layers": 1}, changes)
    check(path, "qwen3_5_moe")


@pytest.mark.parametrize(
    ("name", "model_type", "prefix"),
    [
        ("qwen3_5_moe", "qwen3_5_moe", "model.language_model."),
        ("gemma3", "gemma3", "language_model.model."),
    ],
)
def test_the_decoder_of_a_model_that_also_takes_images(check, tmp_path, name, model_type, prefix):
    """Its experts, if it has any, lie one by one."""
    config, path = CONFIGS[name], write_folder(tmp_path, name) / "model.safetensors"
    outer = {"model_type": model_type, "tie_word_embeddings": config["tie_word_embeddings"]}
    write_json(tmp_path / "config.json", outer | {"text_config": config})
    tensors = {}
    for key, tensor in safetensors.numpy.load_file(path).items():
        stem, _, last = re.sub(r"^model\.", prefix, key).rpartition(".")
        if not stem.endswith("experts"):
            tensors[f"{stem}.{last}"] = tensor
            continue
        parts = last.removesuffix("_proj").split("_")
        for expert, stack in enumerate(tensor):
            for part, matrix in zip(parts, np.split(stack, len(parts)), strict=True):
                tensors[f"{stem}.{expert}.{part}_proj.weight"] = matrix
    safetensors.numpy.save_file(tensors, path)
    check(tmp_path, name)


@pytest.mark.parametrize("name", ["granite_hybrid", "qwen3_5_moe", "gemma3"])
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


def without(folder, *keys):
    config = json.loads((folder / "config.json").read_text())
    write_json(folder / "config.json", {key: config[key] for key in config.keys() - keys})
    return folder


@pytest.mark.parametrize(
    ("name", "key", "default"),
    [
        ("llama", "rope_parameters", {"rope_type": "default", "rope_theta": 10000}),
        ("llama", "rms_norm_eps", 1e-6),
        ("llama", "hidden_act", "silu"),
        ("qwen2", "max_position_embeddings", 32768),
        ("granitemoe", "attention_multiplier", 1),
        ("granitemoe", "num_experts_per_tok", 2),
    ],
)
def test_missing_setting_has_the_default_of_transformers(steps, tmp_path, name, key, default):
    _, expected = steps(write_folder(tmp_path, name, **{key: default}))
    np.testing.assert_array_equal(steps(without(tmp_path, key))[1], expected)


def test_qwen3_has_its_own_default_width_of_a_head(tmp_path):
    assert folder_settings(without(write_folder(tmp_path, "qwen3"), "head_dim"))["head_dim"] == 128


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        # rope_scaling goes before rope_parameters, and rope_type before type.
        ("yarn", {"rope_parameters": LLAMA_ROPE, "rope_scaling": YARN}),
        ("yarn", {"rope_parameters": YARN | {"type": "linear"}}),
        ("yarn", {"rope_parameters": YARN | {"factor": None, "beta_fast": 0, "mscale": 0.7}}),
        (
            "yarn",
            {
                "rope_parameters": YARN | {"original_max_position_embeddings": 16},
                "original_max_position_embeddings": 128,
            },
        ),
        ("llama", {"rope_parameters": {"rope_theta": 5000}, "rope_theta": 7}),
        ("llama", {"num_local_experts": 4, "residual_multiplier": 2, "use_sliding_window": True}),
        ("llama", {"hidden_act": "swish", "partial_rotary_factor": 0.5}),
        ("qwen2", {"attention_bias": True, "use_sliding_window": True, "max_window_layers": 2}),
    ],
)
def test_settings_mean_what_they_do_in_transformers(check, tmp_path, name, settings):
    check(write_folder(tmp_path, name, **settings), name)


@pytest.mark.parametrize("in_shards", [False, True])
def test_stored_output_layer_that_differs_is_not_tied(check, tmp_path, in_shards):
    write_folder(tmp_path, "llama", tie_word_embeddings=True)
    check(cut_into_shards(tmp_path) if in_shards else tmp_path, "llama")


@pytest.mark.parametrize("keeps_embedding", [False, True])
def test_tied_table_may_be_stored_as_the_output_layer(check, tmp_path, keeps_embedding):
    tensors = tiny_models.random_tensors(CONFIGS["granitemoe"])
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].copy()
    if not keeps_embedding:
        del tensors["model.embed_tokens.weight"]
    safetensors.numpy.save_file(tensors, write_folder(tmp_path, "granitemoe") / "model.safetensors")
    check(tmp_path, "granitemoe")


@pytest.mark.parametrize(
    ("name", "stated", "other"),
    [
        ("llama", {"rope.freq_base": 10000.0, "attention.key_length": 16}, None),
        ("llama", {"rope.dimension_count": 16, "attention.value_length": 16}, None),
        ("llama", {"attention.head_count_kv": 2}, [2, 2]),
        ("llama", {"attention.sliding_window": 0}, 4096),
        ("linear", {"rope.scaling.type": "linear"}, None),
        ("yarn", {"rope.scaling.original_context_length": 1024}, None),
        ("granitemoe", {"embedding_scale": 1.0, "residual_scale": 1.0}, None),
        ("granitemoe", {"embedding_scale": 1.0, "residual_scale": 1.0}, 0.0),
        ("granitemoe", {"attention.scale": 0.25}, None),
        ("granitemoe", {"attention.scale": 0.25}, 0.0),
    ],
)
def test_optional_gguf_key_has_the_default_of_llama_cpp(steps, tmp_path, name, stated, other):
    write_gguf(write_folder(tmp_path, name), path := tmp_path / "model.gguf")
    stated = {f"{CONFIGS[name]['model_type']}.{key}": value for key, value in stated.items()}
    rewrite(path, stated)
    _, expected = steps(path)
    rewrite(path, dict.fromkeys(stated, other))
    np.testing.assert_array_equal(steps(path)[1], expected)


def test_gguf_file_of_qwen2_may_have_no_biases(steps, tmp_path):
    write_gguf(write_folder(tmp_path, "qwen2"), path := tmp_path / "model.gguf")
    biases = {name: t.shape for name, t in GgufFile(path).tensors.items() if name.endswith("bias")}
    rewrite(path, tensors={name: (np.zeros(s, np.float32), None) for name, s in biases.items()})
    _, expected = steps(path)
    rewrite(path, tensors=dict.fromkeys(biases))
    np.testing.assert_allclose(steps(path)[1], expected, rtol=0, atol=1e-4)


@pytest.fixture
def sharded(tmp_path):
    return cut_into_shards(write_folder(tmp_path, "qwen2"))


def test_shards_match(check, generate_program, sharded, capfd):
    check(sharded, "qwen2")
    cli.main(generate_program, ["Hi", "--max-tokens", "3", "--model", str(sharded)])
    assert "decode: 2 tokens" in capfd.readouterr().err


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
            {"rope_parameters": {"rope_type": "dynamic", "factor": 2}},
            '"dynamic", expected',
        ),
        ("yarn", {"rope_parameters": YARN | {"mscale": 0.7, "mscale_all_dim": 1}}, "mscale is set"),
        ("yarn", {"partial_rotary_factor": 0.5}, "partial_rotary_factor is set"),
        ("llama", {"rope_parameters": 7}, "rope_parameters"),
        ("llama", {"hidden_act": "gelu"}, "hidden_act is 'gelu', expected silu"),
        ("llama", {"num_key_value_heads": 3}, "num_key_value_heads must divide"),
        ("llama", {"attention_bias": True}, "attention_bias is set"),
        ("qwen2", {"num_hidden_layers": 2**31}, "and the limit is 65536"),
        (
            "qwen2",
            {"use_sliding_window": True, "sliding_window": 8, "max_window_layers": 1},
            "use_sliding_window is set",
        ),
        ("qwen3", {"head_dim": 16}, "has shape [128,64], expected [64,64]"),
        ("granitemoe", {"num_experts_per_tok": 7}, "must not exceed num_local_experts"),
        ("granitemoe", {"residual_multiplier": 0}, "residual_multiplier is 0, expected a positive"),
    ],
)
def test_bad_settings_are_refused(refusal, tmp_path, name, settings, cause):
    assert cause in refusal(write_folder(tmp_path, name, **settings))
