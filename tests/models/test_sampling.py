"""The generate example's random choice of tokens, on a tiny model."""

import generation
import numpy as np
import pytest
from tiny_models import write_folder

from examples.generate import cli

PROMPT, DRAWS, VOCABULARY = [5, 9, 2], 3000, 128


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("sampling"), "llama")


@pytest.fixture
def answers(generate_program, folder):
    def run(prompts, **fields):
        found = [[] for _ in prompts]
        for reply in generation.replies(generate_program, folder, {"prompts": prompts, **fields}):
            if "token" in reply:
                found[reply["sequence"]].append(reply["token"])
        return found

    return run


@pytest.mark.parametrize(
    ("top_k", "top_p"), [(0, 1), (5, 1), (0, 0.3), (0, 0.99), (20, 0.5), (10**6, 1), (1, 1)]
)
def test_tokens_are_drawn_by_their_probabilities(generate_program, folder, answers, top_k, top_p):
    request = {"prompt": PROMPT, "logits_of": list(range(VOCABULARY))}
    first, _ = generation.replies(generate_program, folder, request)
    logits = np.array(first["logits"])
    temperature = logits.std()
    order = np.argsort(-logits)[: top_k or None]
    shares = np.exp(logits[order] / temperature)
    shares /= shares.sum()
    shares[np.cumsum(shares) - shares >= top_p] = 0
    expected = np.zeros(VOCABULARY)
    expected[order] = DRAWS * shares / shares.sum()

    drawn = answers([PROMPT] * DRAWS, temperature=temperature, top_k=top_k, top_p=top_p, seed=1)
    counts = np.bincount(np.ravel(drawn), minlength=VOCABULARY)
    assert not counts[expected == 0].any()
    np.testing.assert_array_less(abs(counts - expected), 4.5 * np.sqrt(expected) + 2)


def test_a_seed_repeats_an_answer_in_any_batch(answers):
    fields = {"temperature": 5, "max_tokens": 12, "reproducible": True}
    (alone,) = answers([PROMPT], seed=7, **fields)
    assert answers([[3], PROMPT], seed=7, **fields)[1] == alone
    assert answers([PROMPT], seed=8, **fields) != [alone]


def test_the_command_is_greedy_unless_it_is_asked_to_draw(generate_program, folder, capfd):
    def text(*words):
        cli.main(generate_program, ["Hi", "--model", str(folder), "--max-tokens", "12", *words])
        return capfd.readouterr().out

    assert text() == text("--top-k", "1") == text("--temperature", "0", "--top-p", "0.9")
    assert text("--temperature", "9", "--seed", "3") == text("--temperature", "9", "--seed", "3")
    assert text("--temperature", "9", "--seed", "3") != text()


@pytest.mark.parametrize(
    "words",
    ["--temperature -1", "--temperature nan", "--top-k -1", "--top-p 0", "--top-p 2", "--seed -1"],
)
def test_a_value_out_of_range_is_refused(words, capfd):
    with pytest.raises(SystemExit, match="2"):
        cli.parse_arguments(["Hi", *words.split()])
    assert f"{words.split()[0]} is " in capfd.readouterr().err
