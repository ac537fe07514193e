"""Builds a tokenizer from the vocabulary that a GGUF file holds, by llama.cpp's rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gguf import TokenType
from tokenizers import (
    AddedToken,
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

# The tokens that a file of each kind need not name.
DEFAULT_TOKENS = {"llama": {"bos": 1, "eos": 2, "unknown": 0}, "gpt2": {"bos": 11, "eos": 11}}
END_ROLES = ("eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep")
# A file names one or two end tokens, and its model may know more. These end an answer in any file.
USUAL_ENDS = {
    *("</s>", "<eos>", "[EOS]", "<|endoftext|>", "<|end_of_text|>", "<|end|>", "<|im_end|>"),
    *(
        "<|eot_id|>",
        "<|eom_id|>",
        "<|eot|>",
        "<EOT>",
        "_<EOT>",
        "[EOT]",
        "<end_of_turn>",
        "<turn|>",
    ),
    *("<end_of_utterance>", "<|return|>", "<|call|>", "<|calls|>", "<|flush|>", "<|tool_response>"),
    *("<\uff5cend▁of▁sentence\uff5c>", "[e~[", "<|ifm|im_end|>"),
}
# A code model's tokens for padding, a repository and a file end one too. A file may name others.
CODE_ENDS = {
    "fim_pad": {"<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"},
    "fim_rep": {"<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"},
    "fim_sep": {"<|file_sep|>"},
}

GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def gpt4_words(number: str, letter: str = r"\p{L}") -> str:
    return (
        rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?[{letter}]+|{number}"
        rf"| ?[^\s{letter}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )


@dataclass(frozen=True)
class Splitting:
    """How text is cut into the words that merges stay within. A file gives only a name for it."""

    patterns: Sequence[str]
    composes: bool = False  # the text is put in Unicode's NFC first
    keeps_known_words: bool = False  # a word of the vocabulary needs no merges
    starts_with_bos: bool = False  # unless the file says otherwise


SPLITTINGS = {
    "default": Splitting([r"[\p{P}$+<=>^~|]+", GPT2_WORDS, r"\p{N}+", "[0-9]{3}"]),
    **dict.fromkeys(("gpt-2", "granite-docling"), Splitting([GPT2_WORDS])),
    **dict.fromkeys(("smollm", "refact", "starcoder"), Splitting([r"\p{N}", GPT2_WORDS])),
    **dict.fromkeys(
        ("llama-bpe", "llama3", "llama-v3"),
        Splitting([gpt4_words(r"\p{N}{1,3}")], keeps_known_words=True, starts_with_bos=True),
    ),
    **dict.fromkeys(
        ("qwen2", "deepseek-r1-qwen"), Splitting([gpt4_words(r"\p{N}")], composes=True)
    ),
    "qwen35": Splitting([gpt4_words(r"\p{N}", r"\p{L}\p{M}")], composes=True),
    "dbrx": Splitting([gpt4_words(r"\p{N}{1,3}")]),  # Granite 4
}


def check_values(vocabulary: Vocabulary) -> None:
    """A file may give any key any type."""
    for key, kinds in LISTS.items():
        items = vocabulary.get(key, [])
        if not isinstance(items, list) or not all(isinstance(item, kinds) for item in items):
            raise ValueError(f"{key} is not a list of {kinds[0].__name__}")
    count = len(vocabulary["tokens"])
    for key in ("token_type", "scores"):
        if key in vocabulary and len(vocabulary[key]) < count:
            raise ValueError(f"{key} has {len(vocabulary[key])} items, for {count} tokens")
    if (kind := vocabulary["model"]) not in ("gpt2", "llama"):
        raise ValueError(f"its kind is {kind!r}, expected gpt2 or llama")


def named_tokens(vocabulary: Vocabulary) -> dict[str, int]:
    """Return the token of each role, such as bos, that has one."""
    count, defaults = len(vocabulary["tokens"]), DEFAULT_TOKENS[vocabulary["model"]]
    named = {role: token for role, token in defaults.items() if token < count}
    for role in ("bos", *END_ROLES, *defaults):
        if (token := vocabulary.get(key := f"{role}_token_id")) is None:
            continue
        if type(token) is not int or not 0 <= token < count:
            raise ValueError(f"{key} is {token!r}, expected one of the {count} tokens")
        named[role] = token
    return named


def usual_ends(vocabulary: Vocabulary) -> set[str]:
    """Return the tokens that end an answer by their text, whatever type the file gives them."""
    unnamed = (texts for role, texts in CODE_ENDS.items() if f"{role}_token_id" not in vocabulary)
    ends = USUAL_ENDS.union(*unnamed).intersection(vocabulary["tokens"])
    # In two families of vocabularies, one of these tokens has another meaning.
    if ends & {"<|call|>", "<|calls|>"} and ends & {"<|return|>", "<|flush|>"}:
        ends.discard("<|end|>")
    if "<|tool_response>" in ends:
        ends.discard("</s>")
    return ends


def end_tokens(vocabulary: Vocabulary) -> list[int]:
    named = {token for role, token in named_tokens(vocabulary).items() if role in END_ROLES}
    return sorted(named | set(map(vocabulary["tokens"].index, usual_ends(vocabulary))))


def byte_level(vocabulary: Vocabulary, ids: dict[str, int], splitting: Splitting) -> Tokenizer:
    merges = [tuple(merge.split(" ")) for merge in vocabulary["merges"]]
    for merge in merges:
        if "".join(merge) not in ids:  # tokenizers may panic at this.
            raise ValueError(f"the merge {' '.join(merge)!r} makes no token")
    tokenizer = Tokenizer(models.BPE(ids, merges, ignore_merges=splitting.keeps_known_words))
    if splitting.composes:
        tokenizer.normalizer = normalizers.NFC()
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in splitting.patterns]
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, to_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def sentence_piece(vocabulary: Vocabulary, ids: dict[str, int]) -> Tokenizer:
    """It has no list of merges: any two pieces may join into a third, the best score first."""
    tokens = vocabulary["tokens"]
    scores = vocabulary.get("scores", [0] * len(tokens))
    if (longest := max(map(len, tokens))) > LONGEST_PIECE:
        raise ValueError(f"a token has {longest} characters, and the limit is {LONGEST_PIECE}")
    merges = [
        (piece[:cut], piece[cut:])
        for piece in sorted(ids, key=lambda piece: -scores[ids[piece]])
        for cut in range(1, len(piece))
        if piece[:cut] in ids and piece[cut:] in ids
    ]
    unknown = tokens[named_tokens(vocabulary)["unknown"]]
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token=unknown, byte_fallback="<0x00>" in ids))
    prefix = [normalizers.Prepend("▁")] if vocabulary.get("add_space_prefix", True) else []
    tokenizer.normalizer = normalizers.Sequence([*prefix, normalizers.Replace(" ", "▁")])
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    return tokenizer


def added_tokens(vocabulary: Vocabulary) -> list[AddedToken]:
    """Return the tokens that are matched whole. An answer's text leaves out the special ones."""
    tokens, ends = vocabulary["tokens"], usual_ends(vocabulary)
    if (types := vocabulary.get("token_type")) is None:
        # A template must still be able to write the tokens that the file names.
        types = [TokenType.NORMAL] * len(tokens)
        for token in named_tokens(vocabulary).values():
            if len(tokens[token]) > 1:
                types[token] = TokenType.CONTROL
    return [
        AddedToken(token, normalized=False, special=kind != TokenType.USER_DEFINED)
        for token, kind in zip(tokens, types, strict=False)
        if token in ends or kind not in (TokenType.NORMAL, TokenType.BYTE)
    ]


def frame(vocabulary: Vocabulary, starts_with_bos: bool) -> processors.TemplateProcessing:
    """Return the step that puts the first and the last token around a text, if the file asks."""
    named = named_tokens(vocabulary)
    first = ["bos"] if vocabulary.get("add_bos_token", starts_with_bos) else []
    last = ["eos"] if vocabulary.get("add_eos_token") else []
    for role in first + last:
        if role not in named:
            raise KeyError(f"{role}_token_id")
    return processors.TemplateProcessing(
        single=[*first, "$A", *last], special_tokens=[(role, named[role]) for role in first + last]
    )


def build_tokenizer(vocabulary: Vocabulary) -> Tokenizer:
    check_values(vocabulary)
    name = vocabulary.get("pre") or "default"
    ids = {token: index for index, token in enumerate(vocabulary["tokens"])}
    if vocabulary["model"] == "llama":
        tokenizer, starts_with_bos = sentence_piece(vocabulary, ids), True
    elif splitting := SPLITTINGS.get(str(name)):
        tokenizer = byte_level(vocabulary, ids, splitting)
        starts_with_bos = splitting.starts_with_bos
    else:
        raise ValueError(f"its pre-tokenizer is {name!r}, expected one of {', '.join(SPLITTINGS)}")
    tokenizer.add_tokens(added_tokens(vocabulary))
    tokenizer.post_processor = frame(vocabulary, starts_with_bos)
    return tokenizer
