"""Several prompts at once, on tiny models."""

import re
import sys
from types import SimpleNamespace

import generation
import numpy as np
import pytest
import tiny_models
from tiny_models import write_folder

from examples.generate import cli, output

# Around the ends of a page and of a chunk, so that steps mix prompts and answers in many ways.
LENGTHS = (5, 513, 1, 64, 520, 63, 2)
PROMPTS = [np.roll(tiny_models.PROMPT, 7 * i)[:length].tolist() for i, length in enumerate(LENGTHS)]


@pytest.fixture
def answers(generate_program):
    def run(model, prompts, **more):
        request = {"prompts": prompts, "logits_of": tiny_models.SAMPLED, "max_tokens": 6, **more}
        found = [[] for _ in prompts]
        for reply in generation.replies(generate_program, model, request):
            if "token" in reply:
                found[reply["sequence"]].append([reply["token"], *reply["logits"]])
        return found

    return run


@pytest.fixture
def command(generate_program, tmp_path, capfd):
    def run(*words):
        model = write_folder(tmp_path / "model", "llama")
        cli.main(generate_program, ["--model", str(model), "--max-tokens", "9", *map(str, words)])
        return capfd.readouterr()

    return run


@pytest.mark.parametrize("cache", cli.CACHES)
@pytest.mark.parametrize(
    ("name", "weights"), [("granite_hybrid", "f32"), ("qwen3_5_moe", "int8"), ("gemma3", "f32")]
)
def test_reproducible_gives_what_each_gets_alone(answers, tmp_path, name, weights, cache):
    model = write_folder(tmp_path, name)
    settings = {"reproducible": True, "cache": cache, "weights": weights, "stop_at": [*range(40)]}
    alone = [answers(model, [prompt], **settings)[0] for prompt in PROMPTS]
    assert len({len(answer) for answer in alone}) > 1, "the answers should end at different steps"
    for batch in (2, 16):
        assert answers(model, PROMPTS, batch=batch, **settings) == alone


@pytest.mark.parametrize(("cache", "bound"), [("f16", 0.01), ("int8", 0.15)])
def test_narrow_caches_keep_the_logits_near(answers, tmp_path, cache, bound):
    model = write_folder(tmp_path, "llama")
    exact, found = (answers(model, PROMPTS, max_tokens=1, cache=each) for each in ("f32", cache))
    assert 0 < np.abs(np.subtract(found, exact)[..., 1:]).mean() < bound


def test_answers_come_in_order_under_their_prompts(command):
    prompts = ["Hi there, " * 80, "a", "Hi"]
    alone = [command(prompt, "--reproducible").out for prompt in prompts]
    out, err = command(*prompts, "--reproducible", "--batch", 2)
    assert out == "\n".join(f"> {each}\n{text}" for each, text in zip(prompts, alone, strict=True))
    assert "answer 3 stopped at --max-tokens\n" in err
    assert "decode: 24 tokens" in err
    assert "\r" not in err


@pytest.mark.parametrize(
    "text", ["Hi\na b\n", "\ufeffHi\r\n\r\n  a b \r\n \r\n", "Hi\ra b", "\nHi\t\na b\u00a0"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_file_reads_however_it_was_saved(command, tmp_path, text, encoding):
    (tmp_path / "prompts.txt").write_bytes(text.encode(encoding))
    assert command("--file", tmp_path / "prompts.txt").out == command("Hi", "a b").out


@pytest.mark.parametrize(
    ("contents", "words", "message"),
    [
        ("café au lait".encode("cp1252"), [], "is not UTF-8"),
        (b" \n", [], "holds no prompt"),
        (None, [], "No such file"),
        (b"Hi", [" "], "prompt 1 is empty"),
        (b"Hi\n" + b"a" * 2000, [], r"prompt 2 has 200\d tokens, expected 1 to 1024"),
        (b"Hi", ["--batch", "0"], "--batch is 0"),
        (b"Hi", ["--cache", "int4"], "invalid choice: 'int4'"),
    ],
)
def test_bad_input_is_named(command, capfd, tmp_path, contents, words, message):
    if contents is not None:
        (tmp_path / "prompts.txt").write_bytes(contents)
    with pytest.raises(SystemExit) as stop:
        command("--file", tmp_path / "prompts.txt", *words)
    out, err = capfd.readouterr()
    assert stop.value.code != 0
    assert not out
    assert re.search(message, err)


def test_a_terminal_shows_progress(command, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    _, err = command("a" * 600, "Hi")
    assert "read 512 of 607 tokens, wrote 0; 0 of 2 answers done\r\033[K" in err
    assert err.rsplit("\033[K", 1)[1].startswith("answer 2 stopped at --max-tokens\nprefill: 607")


def test_progress_never_cuts_into_an_answer_that_may_reach_the_terminal(command, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(output, "stat", SimpleNamespace(S_ISREG=lambda _: False))
    out, err = command("Hi")
    assert out.strip()
    assert "wrote 0" in err
    assert "wrote 9" not in err


def test_a_prompt_may_start_with_a_dash(command):
    assert command("--", "-a", "b").out.startswith("> -a\n")
    assert "> -c\n" in command("a", "--batch", "2", "b", "--", "-c").out
