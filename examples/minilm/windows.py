"""Cuts a text into windows of tokens that the model can take."""

import math
import sys

from tokenizers import Tokenizer

from examples.support.command import InputError

MAX_TOKENS = 256  # the most that sentence-transformers gives this model, with [CLS] and [SEP]


def special_tokens(tokenizer: Tokenizer) -> dict[int, str]:
    added = tokenizer.get_added_tokens_decoder()
    return {number: token.content for number, token in added.items() if token.special}


def encode_as_text(tokenizer: Tokenizer, text: str) -> list[int]:
    """A typed "[SEP]" is spelled out like any other text."""
    # A SentencePiece vocabulary holds its control tokens as ordinary pieces too, so part them.
    for token in special_tokens(tokenizer).values():
        text = text.replace(token, f"{token[0]} {token[1:]}")
    tokenizer.encode_special_tokens = True
    return list(tokenizer.encode(text).ids)


def check_readable(tokenizer: Tokenizer, text: str, tokens: list[int]) -> None:
    """Refuse a text of which the model would see nothing, since all such texts embed alike."""
    name = repr(text if len(text) <= 40 else f"{text[:40]}...")
    # The only special token that a text can give is the unknown one.
    special = special_tokens(tokenizer)
    known = [str(tokenizer.id_to_token(token)) for token in tokens if token not in special]
    unknown = len(tokens) - len(known)
    if not tokens:
        raise InputError(f"the text {name} has no tokens")
    if unknown and not any(map(str.isalnum, "".join(known))):
        raise InputError(f"the model knows no word of the text {name}")
    if unknown:
        print(
            f"minilm: the model knows {len(known)} of {len(tokens)} tokens in {name}",
            file=sys.stderr,
        )


def windows_of(tokenizer: Tokenizer, text: str) -> list[list[int]]:
    """Return as many windows as the text needs, of about one length, each in [CLS] and [SEP]."""
    ids = encode_as_text(tokenizer, text)
    tokens = ids[1:-1]
    check_readable(tokenizer, text, tokens)
    continues_word = [str(tokenizer.id_to_token(each)).startswith("##") for each in tokens] + [False]
    windows = []
    start = 0
    while rest := len(tokens) - start:
        limit = start + math.ceil(rest / math.ceil(rest / (MAX_TOKENS - 2)))
        end = next((at for at in range(limit, start, -1) if not continues_word[at]), limit)
        windows.append([ids[0], *tokens[start:end], ids[-1]])
        start = end
    return windows
