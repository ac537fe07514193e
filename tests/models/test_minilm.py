"""MiniLM on kdispatch, against the model's ONNX export under ONNX Runtime."""

import re

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

from examples.minilm import cli

SHORT = "A cat sleeps."
LONG = "Rivers carve valleys over thousands of years, and leave their silt in wide deltas. " * 6
TOO_LONG = LONG * 10
BATCHES = {
    "short": [SHORT],
    "long": [LONG],
    "ragged": [SHORT, LONG, "", "Zürich, 東京 and São Paulo 🙂", TOO_LONG],
}


@pytest.fixture(scope="module")
def reference():
    """Embeds one sentence, unpadded, by the model card's recipe: mean of tokens, normalised."""
    session = onnxruntime.InferenceSession(
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    )

    def embed(tokens):
        ids = np.array([tokens], dtype=np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        mean = session.run(["last_hidden_state"], inputs)[0][0].astype(np.float64).mean(axis=0)
        return mean / np.linalg.norm(mean)

    return embed


@pytest.fixture
def check(minilm_program, minilm_folder, reference):
    def compare(sentences):
        tokens = cli.tokenize(minilm_folder, sentences)
        found = cli.embed(minilm_program, minilm_folder, tokens)
        np.testing.assert_allclose(found, [reference(each) for each in tokens], rtol=0, atol=1e-4)

    return compare


@pytest.mark.parametrize("batch", BATCHES)
def test_embeddings_match(check, batch):
    check(BATCHES[batch])


@pytest.mark.parametrize(
    ("variable", "value"), [("KDISPATCH_NUM_THREADS", "1"), ("KDISPATCH_POLICY", "force_common")]
)
def test_embeddings_match_under_other_configs(check, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    check([SHORT, LONG])


@pytest.mark.parametrize(
    ("sentence", "path"), [(SHORT, "Simd"), (LONG, "Tiled")], ids=lambda x: x[:5]
)
def test_log_shows_the_path(check, monkeypatch, capfd, sentence, path):
    monkeypatch.setenv("KDISPATCH_VERBOSE", "1")
    check([sentence])
    matmuls = [line for line in capfd.readouterr().err.splitlines() if "matmul" in line]
    paths = [re.search(r"\b(Simd|Tiled|Blas|Common)\b", line)[0] for line in matmuls]
    assert paths == [path] * 24  # four in each of six layers


def test_tokens_are_unpadded_and_cut_at_the_limit(minilm_folder):
    hello, cut = cli.tokenize(minilm_folder, ["Hello world", TOO_LONG])
    assert hello == [101, 7592, 2088, 102]
    assert (len(cut), cut[-1]) == (256, 102)


def test_command_prints_the_cosine_of_each_pair(minilm_program, minilm_folder, reference, capsys):
    sentences = [SHORT, "The kitten is napping.", "Interest rates rose."]
    cli.main(minilm_program, [*sentences, "--model", str(minilm_folder)])
    printed = [float(line.split()[0]) for line in capsys.readouterr().out.splitlines()]
    a, b, c = (reference(tokens) for tokens in cli.tokenize(minilm_folder, sentences))
    assert printed == pytest.approx([a @ b, a @ c, b @ c], abs=2e-4)


def test_a_sentence_may_start_with_a_dash(minilm_program, minilm_folder, capsys):
    cli.main(minilm_program, ["a", "--model", str(minilm_folder), "--", "--model"])
    assert capsys.readouterr().out.endswith("  'a'  '--model'\n")


def test_many_sentences_run_in_batches_of_like_length(
    minilm_program, minilm_folder, reference, monkeypatch, capfd
):
    tokens = cli.tokenize(minilm_folder, [*map(str, range(20)), TOO_LONG, SHORT])
    monkeypatch.setenv("KDISPATCH_VERBOSE", "1")
    found = cli.embed(minilm_program, minilm_folder, tokens)
    np.testing.assert_allclose(found, [reference(each) for each in tokens], rtol=0, atol=1e-4)
    rows = {int(m) for m in re.findall(r"matmul m=(\d+)", capfd.readouterr().err)}
    assert rows == {16 * 256, 6 * 3}


def test_command_names_missing_files(minilm_program, tmp_path):
    (tmp_path / "config.json").touch()
    with pytest.raises(SystemExit, match=r"lacks tokenizer\.json, model\.safetensors"):
        cli.main(minilm_program, ["one", "two", "--model", str(tmp_path)])
