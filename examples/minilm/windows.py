"""Cuts a text into windows of tokens that the model can take."""

import math

from tokenizers import Tokenizer

from examples.minilm.vocabulary import encode_as_text

MAX_TOKENS = 256  # the most that sentence-transformers gives this model, with [CLS] and [SEP]


def windows_of(tokenizer: Tokenizer, text: str) -> list[list[int]]:
    """Return as many windows as the text needs, of about one length, each in [CLS] and [SEP]."""
    ids = encode_as_text(tokenizer, text)[0].ids
    tokens = ids[1:-1]
    continues_word = [str(tokenizer.id_to_token(each)).startswith("##") for each in ids[1:]]
    windows = []
    start = 0
    while rest := len(tokens) - start:
        limit = start + math.ceil(rest / math.ceil(rest / (MAX_TOKENS - 2)))
        end = next((at for at in range(limit, start, -1) if not continues_word[at]), limit)
        windows.append([ids[0], *tokens[start:end], ids[-1]])
        start = end
    return windows
