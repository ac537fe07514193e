"""How a prompt becomes a model's tokens, and how the tokens of its answer become text."""

from pathlib import Path
from typing import TYPE_CHECKING

from tokenizers import Tokenizer

from examples.generate.control_tokens import ControlTokens
from examples.support.model_files import reading

if TYPE_CHECKING:
    from transformers import TokenizersBackend


class Chat:
    def __init__(
        self,
        tokenizer: Tokenizer,
        renderer: "TokenizersBackend",
        end_tokens: list[int],
        path: Path,
        *,
        frames_turns: bool,
    ) -> None:
        """`renderer` has the chat template, and `path` is for messages.

        The frame is what the tokenizer puts around a bare text, such as a first token. With
        `frames_turns`, the template's text also gets what it lacks of that frame.
        """
        self.end_tokens = end_tokens
        self._renderer = renderer
        self._path = path
        self.tokenizer = tokenizer
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self._controls = ControlTokens(self.tokenizer)

        # The mask marks the frame around one word.
        probe = self.tokenizer.encode("a")
        mask = [*probe.special_tokens_mask, 0]
        first = mask.index(0)
        last = first + mask[:-1].count(0)
        self._word: list[int] = probe.ids[first:last]
        is_framed = frames_turns or not renderer.chat_template
        self._frame = (probe.ids[:first], probe.ids[last:]) if is_framed else ([], [])

    def tokenize(self, prompt: str) -> list[int]:
        """Return the prompt's tokens: as a user's turn if there is a template, else bare."""
        with reading(self._path):
            tokens = self._controls.encode(prompt, self._as_turn)
        before, after = self._frame
        if tokens[: len(before)] != before:
            tokens = before + tokens
        if tokens[len(tokens) - len(after) :] != after:
            tokens = tokens + after
        return tokens

    def _as_turn(self, prompt: str) -> str:
        if not self._renderer.chat_template:
            return prompt
        with reading(f"{self._path}: chat_template"):
            turn = self._renderer.apply_chat_template(
                [{"role": "user", "content": prompt}], add_generation_prompt=True, tokenize=False
            )
        return str(turn)

    def text_of(self, tokens: list[int]) -> str:
        """Return the text of tokens that follow others: it keeps a space at its start."""
        # Some decoders drop the space that starts a text, so a word goes first.
        start = len(self.tokenizer.decode(self._word))
        return str(self.tokenizer.decode(self._word + tokens)[start:])
