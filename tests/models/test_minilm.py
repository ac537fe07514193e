"""MiniLM on kdispatch, against the model's ONNX export under ONNX Runtime."""

import re

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, models

from examples.minilm import cli
from examples.minilm.vocabulary import check_readable
from examples.minilm.windows import windows_of
from examples.support.command import InputError, using_precision
from examples.support.model_files import read_tokenizer

SHORT = "A cat sleeps."
LONG = "Rivers carve valleys over thousands of years, and leave their silt in wide deltas. " * 6
TOO_LONG = LONG * 10
BATCHES = {
    "short": [SHORT],
    "long": [LONG],
    "ragged": [SHORT, LONG, "?", "Zürich, 東京 and São Paulo 🙂", TOO_LONG],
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


@pytest.fixture(scope="module")
def tokenizer(minilm_folder):
    return read_tokenizer(minilm_folder)


@pytest.fixture
def check(minilm_program, minilm_folder, tokenizer, reference):
    def expected(text):
        total = sum(len(window) * reference(window) for window in windows_of(tokenizer, text))
        return total / np.linalg.norm(total)

    def compare(texts):
        found = cli.embed_texts(minilm_program, minilm_folder, texts)
        np.testing.assert_allclose(found, [expected(text) for text in texts], rtol=0, atol=1e-4)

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


def test_fast_keeps_the_embeddings_near(minilm_program, minilm_folder, fast_differs):
    with using_precision("full"):
        full = cli.embed_texts(minilm_program, minilm_folder, BATCHES["ragged"])
    with using_precision("fast"):
        fast = cli.embed_texts(minilm_program, minilm_folder, BATCHES["ragged"])
    np.testing.assert_allclose(fast, full, rtol=0, atol=1e-3)
    distances = np.linalg.norm(fast - full, axis=1)  # The embeddings are unit vectors.
    assert distances.max() < 3e-3
    assert distances.min() > 0 or not fast_differs


@pytest.mark.parametrize(
    ("sentence", "path"), [(SHORT, "Simd"), (LONG, "Tiled")], ids=lambda x: x[:5]
)
def test_log_shows_the_path(check, monkeypatch, capfd, sentence, path):
    monkeypatch.setenv("KDISPATCH_VERBOSE", "1")
    check([sentence])
    matmuls = [line for line in capfd.readouterr().err.splitlines() if "matmul" in line]
    paths = [re.search(r"\b(Simd|Tiled|Blas|Common)\b", line)[0] for line in matmuls]
    assert paths == [path] * 24  # four in each of six layers


def test_a_text_that_fits_is_one_unpadded_window(tokenizer):
    assert windows_of(tokenizer, "Hello world") == [[101, 7592, 2088, 102]]
    assert windows_of(tokenizer, "hello " * 254) == [[101, *[7592] * 254, 102]]


@pytest.mark.parametrize(
    ("text", "count"),
    [("hello " * 255, 2), ("hello " * 508, 2), (TOO_LONG, 5), ("unaffable zygomorphic " * 99, 3)],
    ids=["255", "508", "prose", "pieces"],
)
def test_windows_hold_each_token_once_and_split_no_word(tokenizer, text, count):
    windows = windows_of(tokenizer, text)
    whole = tokenizer.encode(text, add_special_tokens=False).ids
    assert [token for window in windows for token in window[1:-1]] == whole
    assert len(windows) == count
    for window in windows:
        assert (window[0], window[-1]) == (101, 102)
        assert 128 <= len(window) <= 256
        assert not tokenizer.id_to_token(window[1]).startswith("##")


def test_the_end_of_a_long_text_counts(minilm_program, minilm_folder):
    cats, rates = "The kitten naps in the sun. " * 30, "The bank raised interest rates. " * 30
    texts = [LONG * 3 + cats, LONG * 3 + rates, cats, rates]
    first, second, cat, rate = cli.embed_texts(minilm_program, minilm_folder, texts)
    assert first @ second < 0.9
    assert first @ cat > second @ cat + 0.2
    assert second @ rate > first @ rate + 0.2


@pytest.mark.parametrize("word", ["SEP", "CLS", "PAD", "MASK", "UNK"])
def test_a_typed_control_token_stays_text(tokenizer, word):
    assert windows_of(tokenizer, f"a [{word}] b") == windows_of(tokenizer, f"a [ {word} ] b")


def test_a_typed_control_token_stays_text_in_a_sentencepiece_vocabulary():
    pieces = Tokenizer(models.Unigram([("</s>", 0), *((each, -9) for each in "</s> a")]))
    pieces.add_special_tokens(["</s>"])
    assert windows_of(pieces, "a</s>a") == [[6, 1, 5, 2, 3, 4, 6]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((text, "has no tokens") for text in ["", " \n\t", "\u200b\x07"]),
        *(
            (text, "knows too little")
            for text in ["🙂", "🙂 😡!", "ሰላም ዓለም", "x" * 101, "🙂 " * 300]
        ),
        *((text, "knows too little") for text in ["我爱猫", "สวัสดีครับ 2024", "[SEP] ሰላም ዓለም"]),
    ],
    ids=lambda value: ascii(value[:13]),
)
def test_a_text_that_the_model_cannot_read_is_refused(minilm_program, minilm_folder, text, cause):
    with pytest.raises(SystemExit, match=rf"\Aminilm: .*{cause}.*\Z"):
        cli.main(minilm_program, [SHORT, text, "--model", str(minilm_folder)])


@pytest.mark.parametrize("other", ["I feel 😡", "i FEEL 😡 😡", "I feel"], ids=ascii)
def test_texts_that_differ_only_in_unknown_tokens_are_refused(tokenizer, other):
    check_readable(tokenizer, ["I feel 😀", "I FEEL  😀", "You feel 😡"])
    with pytest.raises(InputError, match="differ only in what the model does not know"):
        check_readable(tokenizer, ["I feel 😀", SHORT, other])


def test_some_unknown_tokens_are_reported(tokenizer, capsys):
    assert windows_of(tokenizer, "Hello 🙂") == [[101, 7592, 100, 102]]
    check_readable(tokenizer, ["Hello 🙂"])
    assert capsys.readouterr().err == "minilm: the model knows 1 of 2 tokens in 'Hello 🙂'\n"


def test_command_prints_the_cosine_of_each_pair(
    minilm_program, minilm_folder, tokenizer, reference, capsys
):
    sentences = [SHORT, "The kitten is napping.", "Interest rates rose."]
    cli.main(minilm_program, [*sentences, "--model", str(minilm_folder)])
    printed = [float(line.split()[0]) for line in capsys.readouterr().out.splitlines()]
    a, b, c = (reference(tokenizer.encode(each).ids) for each in sentences)
    assert printed == pytest.approx([a @ b, a @ c, b @ c], abs=2e-4)


def test_a_sentence_may_start_with_a_dash(minilm_program, minilm_folder, capsys):
    cli.main(minilm_program, ["a", "--model", str(minilm_folder), "--", "--model"])
    assert capsys.readouterr().out.endswith("  'a'  '--model'\n")


def test_many_sentences_run_in_batches_of_like_length(
    minilm_program, minilm_folder, tokenizer, reference, monkeypatch, capfd
):
    tokens = [windows_of(tokenizer, each)[0] for each in [*map(str, range(20)), "a " * 254, SHORT]]
    monkeypatch.setenv("KDISPATCH_VERBOSE", "1")
    found = cli.embed(minilm_program, minilm_folder, tokens)
    np.testing.assert_allclose(found, [reference(each) for each in tokens], rtol=0, atol=1e-4)
    rows = {int(m) for m in re.findall(r"matmul m=(\d+)", capfd.readouterr().err)}
    assert rows == {16 * 256, 6 * 3}


def test_command_names_missing_files(minilm_program, tmp_path):
    (tmp_path / "config.json").touch()
    with pytest.raises(SystemExit, match=r"lacks tokenizer\.json, model\.safetensors"):
        cli.main(minilm_program, ["one", "two", "--model", str(tmp_path)])
