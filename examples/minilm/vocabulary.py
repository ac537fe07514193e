"""Turns texts into tokens, and refuses those whose meaning the vocabulary would lose."""

import sys
import unicodedata
from collections.abc import Sequence

from tokenizers import Encoding, Tokenizer

from examples.support.command import InputError


def special_tokens(tokenizer: Tokenizer) -> dict[int, str]:
    added = tokenizer.get_added_tokens_decoder()
    return {number: token.content for number, token in added.items() if token.special}


def encode_as_text(tokenizer: Tokenizer, text: str) -> tuple[Encoding, str]:
    """Return the tokens, and the text that their offsets refer to. A typed "[SEP]" stays text."""
    # A SentencePiece vocabulary holds its control tokens as ordinary pieces too, so part them.
    for token in special_tokens(tokenizer).values():
        text = text.replace(token, f"{token[0]} {token[1:]}")
    tokenizer.encode_special_tokens = True
    return tokenizer.encode(text), text


def letters(pieces: Sequence[str]) -> int:
    """Digits and symbols, such as emoji, count as letters. Punctuation does not."""
    return sum(unicodedata.category(each)[0] in "LNS" for each in "".join(pieces))


def quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:40]}...")


def known_and_unknown(tokenizer: Tokenizer, text: str) -> tuple[tuple[int, ...], list[str]]:
    """Return the tokens that the model knows, and the pieces of the text that it does not."""
    encoding, encoded = encode_as_text(tokenizer, text)
    spans = zip(encoding.ids[1:-1], encoding.offsets[1:-1], strict=True)
    pieces = [(token, encoded[start:end]) for token, (start, end) in spans]
    if not pieces:
        raise InputError(f"the text {quoted(text)} has no tokens")
    # The only special token that a text can give is the unknown one.
    special = special_tokens(tokenizer)
    unknown = [piece for token, piece in pieces if token in special]
    if unknown and 2 * letters(unknown) >= letters([piece for _, piece in pieces]):
        raise InputError(f"the model knows too little of the text {quoted(text)}")
    return tuple(token for token, _ in pieces if token not in special), unknown


def check_readable(tokenizer: Tokenizer, texts: Sequence[str]) -> None:
    """All unknown tokens embed alike, so a likeness must not rest on them."""
    readings = [(text, *known_and_unknown(tokenizer, text)) for text in texts]
    first_with: dict[tuple[int, ...], tuple[str, list[str]]] = {}
    for text, known, unknown in readings:
        other, others_unknown = first_with.setdefault(known, (text, unknown))
        if unknown != others_unknown:
            raise InputError(
                f"{quoted(other)} and {quoted(text)} differ only in what the model does not know"
            )
    for text, known, unknown in readings:
        if unknown:
            share = f"{len(known)} of {len(known) + len(unknown)} tokens"
            print(f"minilm: the model knows {share} in {quoted(text)}", file=sys.stderr)
