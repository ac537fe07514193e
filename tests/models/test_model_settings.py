"""Settings of a folder that are each in range, and that generate must refuse all the same."""

import pytest
from tiny_models import write_folder, write_json

ROPE = {"rope_type": "linear", "rope_theta": 1e-37, "factor": 1e-37}


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("llama", {"rms_norm_eps": -1.0}, "rms_norm_eps is -1.0, expected 0 or more"),
        ("llama", {"head_dim": 15}, "requires an even rotary dimension"),
        ("llama", {"rope_parameters": ROPE}, "a frequency of the rope is not finite"),
        ("granitemoe", {"residual_multiplier": 1e-30}, "residual_multiplier is out of range"),
        ("granitemoe", {"embedding_multiplier": 3e38}, "residual_multiplier is out of range"),
    ],
)
def test_message_names_the_file_and_the_cause(refusal, tmp_path, name, settings, cause):
    message = refusal(write_folder(tmp_path, name, **settings))
    assert message.startswith(f"generate: {tmp_path / 'config.json'}: ")
    assert cause in message


def test_name_of_a_shard_is_not_cut_at_a_zero_byte(refusal, tmp_path):
    (write_folder(tmp_path, "llama") / "model.safetensors").rename(tmp_path / "shard")
    index = {"weight_map": {"model.embed_tokens.weight": "shard\0more"}}
    write_json(tmp_path / "model.safetensors.index.json", index)
    assert "expected a file of this folder" in refusal(tmp_path)
