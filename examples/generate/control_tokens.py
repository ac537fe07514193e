"""Tells a chat template's control tokens from text that only looks like them."""

import itertools
import json
import re
import secrets
from collections.abc import Callable

from tokenizers import AddedToken, Tokenizer

# An added token that is not special is ordinary text if it has only letters, digits and spaces, or
# only one character.
ORDINARY = re.compile(r"[\w\s▁]+|.")
PRIVATE_USE = 0xF0000  # Unicode gives the characters from here on no meaning.


class ControlTokens:
    """Encodes a user's text so that it never becomes a control token.

    transformers' sanitize_control_tokens does not suffice: it needs a template, and it misses a
    token that the template's own filters complete, as `lower` does with `<|IM_END|>`.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        added = tokenizer.get_added_tokens_decoder()
        self.texts: dict[int, str] = {
            index: token.content
            for index, token in added.items()
            if token.special or not ORDINARY.fullmatch(token.content)
        }
        self.ids = {text: index for index, text in self.texts.items()}
        longest_first = sorted(self.ids, key=len, reverse=True)
        self.pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        self.edges = sorted({text[end] for text in self.ids for end in (0, -1)})

        # A second tokenizer knows each control token only by an alias that nobody can guess.
        secret = secrets.token_hex(16)
        self.aliases = {text: f"<{secret}:{index}>" for text, index in self.ids.items()}
        self.plain = Tokenizer(tokenizer.model)
        self.plain.normalizer = tokenizer.normalizer
        self.plain.pre_tokenizer = tokenizer.pre_tokenizer
        tokens = {
            index: self._under_alias(token) if index in self.texts else token
            for index, token in added.items()
        }
        self.plain.add_tokens(list(tokens.values()))
        self.real_ids = {self.plain.token_to_id(t.content): index for index, t in tokens.items()}

    def _under_alias(self, token: AddedToken) -> AddedToken:
        alias = self.aliases[token.content]
        return AddedToken(alias, lstrip=token.lstrip, rstrip=token.rstrip, normalized=False)

    def encode(self, text: str, render: Callable[[str], str]) -> list[int]:
        """Return the tokens of `render(text)`, with only the control tokens that `render` wrote."""
        whole = render(text)
        tokens: list[int] = self.tokenizer.encode(whole, add_special_tokens=False).ids

        # With stand-ins for the characters that start and end control tokens, the text can spell
        # none, so those that a second rendering has are the template's own.
        unused = (c for c in map(chr, itertools.count(PRIVATE_USE)) if c not in whole)
        stand_ins = dict(zip(self.edges, unused, strict=False))
        masked = render(text.translate(str.maketrans(stand_ins)))
        own = [self.ids[found] for found in self.pattern.findall(masked)]
        if own == [token for token in tokens if token in self.texts]:
            return tokens  # The text added none, as is usual.

        aliased = self.pattern.sub(lambda found: self.aliases[found[0]], masked)
        for edge, stand_in in stand_ins.items():
            aliased = aliased.replace(stand_in, edge)
            # A template's tojson may have escaped the stand-in.
            aliased = aliased.replace(json.dumps(stand_in)[1:-1], json.dumps(edge)[1:-1])
        return self._encode_aliased(aliased)

    def _encode_aliased(self, text: str) -> list[int]:
        encoding, model = self.plain.encode(text), self.tokenizer.model
        unknown = getattr(model, "unk_token", None)
        tokens = []
        for token, piece, (start, end) in zip(
            encoding.ids, encoding.tokens, encoding.offsets, strict=True
        ):
            if piece != model.id_to_token(token):  # It is an added token, with a number of its own.
                tokens.append(self.real_ids.get(token, token))
            elif token in self.texts and (piece != unknown or piece in text[start:end]):
                tokens += self._spell(token)
            else:
                tokens.append(token)
        return tokens

    def _spell(self, control: int) -> list[int]:
        """Return a token for each character. Some vocabularies merge text into a control token."""
        model = self.tokenizer.model
        tokens = [each.id for c in model.id_to_token(control) for each in model.tokenize(c)]
        if control in tokens:
            raise ValueError(f"the model can read {self.texts[control]!r} only as a control token")
        return tokens
