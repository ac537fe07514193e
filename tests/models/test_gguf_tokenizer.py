"""Tokenizers built from GGUF's vocabularies, on ones small enough to spell out the answers."""

import pytest
from gguf import TokenType

from examples.generate.gguf_tokenizer import build_tokenizer, end_tokens

ROLES = {"<unk>": TokenType.UNKNOWN, "<s>": TokenType.CONTROL, "<think>": TokenType.USER_DEFINED}


def tokenizer_of(pieces, **values):
    tokens = [*ROLES, *pieces]
    roles = [ROLES.get(token, TokenType.NORMAL) for token in tokens]
    return build_tokenizer({"tokens": tokens, "token_type": roles, "bos_token_id": 1, **values})


def pieces_of(tokenizer, text):
    return [tokenizer.id_to_token(token) for token in tokenizer.encode(text).ids]


def byte_level(name, **values):
    merges = ["1 2", "3 4", "12 34", "( a", "' S", "Ã ©"]
    pieces = [*"1234(a'SbeÃ©Ìģ", "ab", *(merge.replace(" ", "") for merge in merges)]
    return tokenizer_of(pieces, model="gpt2", pre=name, merges=merges, **values)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("gpt-2", "1234(a'S", "1234 ( a ' S"),
        (None, "1234(a'S", "12 3 4 ( a ' S"),
        ("default", "1234(a'S", "12 3 4 ( a ' S"),
        ("smollm", "1234(a'S", "1 2 3 4 ( a ' S"),
        ("refact", "1234(a'S", "1 2 3 4 ( a ' S"),
        ("qwen2", "1234(a'S", "1 2 3 4 (a 'S"),
        ("qwen35", "1234(a'S", "1 2 3 4 (a 'S"),
        ("dbrx", "1234(a'S", "12 3 4 (a 'S"),
        ("llama-bpe", "1234(a'S", "<s> 12 3 4 (a 'S"),
        ("llama-bpe", "ab", "<s> ab"),  # no merge makes it
        ("qwen2", "ab", "a b"),
        ("qwen2", "e\N{COMBINING ACUTE ACCENT}", "Ã©"),
        ("smollm", "e\N{COMBINING ACUTE ACCENT}", "e Ì ģ"),
        ("qwen2", "<s>a<think>", "<s> a <think>"),
    ],
)
def test_each_pre_tokenizer_cuts_its_own_way(name, text, expected):
    assert pieces_of(byte_level(name), text) == expected.split()


def test_file_decides_on_the_first_token():
    assert pieces_of(byte_level("llama-bpe", add_bos_token=False), "a") == ["a"]
    assert pieces_of(byte_level("qwen2", add_bos_token=True), "a") == ["<s>", "a"]


def test_only_control_tokens_are_left_out_of_the_text():
    tokenizer = byte_level("qwen2")
    assert tokenizer.decode(tokenizer.encode("<s><think>é").ids) == "<think>é"


def sentence_piece(**values):
    scores = dict.fromkeys([*(f"<0x{byte:02X}>" for byte in range(256)), *"▁abc"], 0)
    scores |= {"ab": -3, "bc": -1, "▁a": -4, "▁ab": -5}
    return tokenizer_of(scores, model="llama", scores=[0, 0, 0, *scores.values()], **values)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ab ab", "<s> ▁ab ▁ab"),
        (" ab", "<s> ▁ ▁ab"),
        ("abc", "<s> ▁a bc"),  # bc scores better than ab
        ("cé", "<s> ▁ c <0xC3> <0xA9>"),
        ("a<s>a", "<s> ▁a <s> ▁a"),
    ],
)
def test_sentence_piece_merges_by_score(text, expected):
    assert pieces_of(sentence_piece(), text) == expected.split()


def test_sentence_piece_may_have_no_leading_space():
    tokenizer = sentence_piece(add_space_prefix=False)
    assert pieces_of(tokenizer, "ab a") == ["<s>", "ab", "▁a"]
    assert tokenizer.decode(tokenizer.encode("ab cé").ids) == "ab cé"


def test_sentence_piece_needs_only_its_tokens():
    vocabulary = {"model": "llama", "tokens": ["<unk>", "<s>", "<stop>", "▁", "a", "▁a"]}
    assert build_tokenizer(vocabulary).encode("a?<stop>").ids == [1, 5, 0, 2]
    assert end_tokens(vocabulary) == [2]


@pytest.mark.parametrize(
    ("tokens", "named", "expected"),
    [
        (["</s>", "<|end|>", "<end_of_turn>", "<s>", "<|user|>"], {}, [1, 2, 3]),
        (["a", "b", "c", "d"], {"eot_token_id": 1, "eom_token_id": 2, "bos_token_id": 3}, [1, 2]),
        (["<|fim_pad|>", "<|file_sep|>", "<|fim_prefix|>"], {}, [1, 2]),
        (["[PAD]", "b"], {"fim_pad_token_id": 2}, [2]),
        (["<|end|>", "<|call|>", "<|return|>"], {}, [2, 3]),
        (["</s>", "<|tool_response>"], {}, [2]),
    ],
)
def test_end_tokens_are_those_of_llama_cpp(tokens, named, expected):
    vocabulary = {"model": "gpt2", "tokens": ["<stop>", *tokens], "eos_token_id": 0, **named}
    assert end_tokens(vocabulary) == [0, *expected]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"tokens": "abc"}, "tokens is not a list of str"),
        ({"token_type": ["1"]}, "token_type is not a list of int"),
        ({"scores": [0.0]}, "scores has 1 items, for 4 tokens"),
        ({"bos_token_id": 4}, "bos_token_id is 4, expected one of the 4 tokens"),
        ({"eos_token_id": True}, "eos_token_id is True"),
        ({"unknown_token_id": -1}, "unknown_token_id is -1"),
        ({"tokens": [*ROLES, "a" * 257]}, "257 characters, and the limit is 256"),
    ],
)
def test_bad_vocabulary_is_refused(values, cause):
    with pytest.raises(ValueError, match=cause):
        tokenizer_of(["a"], **{"model": "llama", "scores": [0.0] * 4} | values)
