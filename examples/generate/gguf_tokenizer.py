"""Builds a tokenizer from the vocabulary that a GGUF file holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gguf import TokenType
from tokenizers import (
    AddedToken,
    CompiledTokenizer,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
)

Vocabulary = Mapping[str, Any]  # the file's tokenizer.ggml.* values, without that prefix

LISTS: dict[str, tuple[type, ...]] = {
    "tokens": (str,),
    "merges": (str,),
    "token_type": (int,),
    "scores": (float, int),
}
LONGEST_PIECE = 256  # characters; finding a piece's merges takes the square of its length

GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def gpt4_words(number: str) -> str:
    return (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
        + number
        + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )


@dataclass(frozen=True)
class Splitting:
    """How text is cut into the words that merges stay within. A file gives only a name for it."""

    patterns: Sequence[str]
    composes: bool = False  # the text is put in Unicode's NFC first
    keeps_known_words: bool = False  # a word of the vocabulary needs no merges
    starts_with_bos: bool = False  # unless the file says otherwise


SPLITTINGS = {
    "gpt-2": Splitting([GPT2_WORDS]),
    **dict.fromkeys(("smollm", "refact", "starcoder"), Splitting([r"\p{N}", GPT2_WORDS])),
    **dict.fromkeys(
        ("llama-bpe", "llama3", "llama-v3"),
        Splitting([gpt4_words(r"\p{N}{1,3}")], keeps_known_words=True, starts_with_bos=True),
    ),
    **dict.fromkeys(
        ("qwen2", "deepseek-r1-qwen"), Splitting([gpt4_words(r"\p{N}")], composes=True)
    ),
}


def check_values(vocabulary: Vocabulary) -> None:
    """A file may give any key any type."""
    for key, kinds in LISTS.items():
        items = vocabulary.get(key, [])
        if not isinstance(items, list) or not all(isinstance(item, kinds) for item in items):
            raise ValueError(f"{key} is not a list of {kinds[0].__name__}")
    count = len(vocabulary["tokens"])
    for key in ("token_type", "scores"):
        if key in vocabulary and len(vocabulary[key]) != count:
            raise ValueError(f"{key} has {len(vocabulary[key])} items, for {count} tokens")
    roles = ["bos", "eos", "eot", "eom", *(["unknown"] if vocabulary["model"] == "llama" else [])]
    for key in (f"{role}_token_id" for role in roles):
        token = vocabulary.get(key, 0)
        if type(token) is not int or not 0 <= token < count:
            raise ValueError(f"{key} is {token!r}, expected one of the {count} tokens")


def byte_level(vocabulary: Vocabulary, ids: dict[str, int], splitting: Splitting) -> Tokenizer:
    merges = [tuple(merge.split(" ")) for merge in vocabulary["merges"]]
    tokenizer = Tokenizer(
        models.BPE(ids, merges, byte_level=True, ignore_merges=splitting.keeps_known_words)
    )
    if splitting.composes:
        tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(pattern)) for pattern in splitting.patterns]
    )
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def sentence_piece(vocabulary: Vocabulary, ids: dict[str, int]) -> Tokenizer:
    """It has no list of merges: any two pieces may join into a third, the best score first."""
    scores, tokens = vocabulary["scores"], vocabulary["tokens"]
    if (longest := max(map(len, tokens))) > LONGEST_PIECE:
        raise ValueError(f"a token has {longest} characters, and the limit is {LONGEST_PIECE}")
    merges = [
        (piece[:cut], piece[cut:])
        for piece in sorted(ids, key=lambda piece: -scores[ids[piece]])
        for cut in range(1, len(piece))
        if piece[:cut] in ids and piece[cut:] in ids
    ]
    unknown = tokens[vocabulary.get("unknown_token_id", 0)]
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token=unknown, byte_fallback="<0x00>" in ids))
    prefix = [normalizers.Prepend("▁")] if vocabulary.get("add_space_prefix", True) else []
    tokenizer.normalizer = normalizers.Sequence([*prefix, normalizers.Replace(" ", "▁")])
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    return tokenizer


def build_tokenizer(vocabulary: Vocabulary) -> CompiledTokenizer:
    check_values(vocabulary)
    tokens, kind, name = vocabulary["tokens"], vocabulary["model"], vocabulary.get("pre")
    ids = {token: index for index, token in enumerate(tokens)}
    if kind == "llama":
        tokenizer, starts_with_bos = sentence_piece(vocabulary, ids), True
    elif kind != "gpt2":
        raise ValueError(f"its kind is {kind!r}, expected gpt2 or llama")
    elif splitting := SPLITTINGS.get(str(name)):
        tokenizer = byte_level(vocabulary, ids, splitting)
        starts_with_bos = splitting.starts_with_bos
    else:
        raise ValueError(f"its pre-tokenizer is {name!r}, expected one of {', '.join(SPLITTINGS)}")

    tokenizer.add_tokens(
        [
            AddedToken(token, normalized=False, special=role != TokenType.USER_DEFINED)
            for token, role in zip(tokens, vocabulary["token_type"], strict=True)
            if role not in (TokenType.NORMAL, TokenType.BYTE)
        ]
    )
    if vocabulary.get("add_bos_token", starts_with_bos):
        first = {"ids": [vocabulary["bos_token_id"]]}
        tokenizer.post_processor = processors.TemplateProcessing([first, {"seq": "A"}])
    return tokenizer.compile()
