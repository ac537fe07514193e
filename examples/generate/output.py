"""Prints the answers in the order of their prompts, and the progress on a terminal."""

import os
import stat
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from examples.generate.chat import Chat

NOTES = {
    "max_tokens": "stopped at --max-tokens",
    "full": "stopped because the KV cache is full: the model's context holds no more tokens",
}


class Output:
    """The first unfinished answer streams, and the later ones wait for their turn."""

    def __init__(self, chat: Chat, prompts: Sequence[str], tokens: Sequence[list[int]]) -> None:
        self.prompts = prompts
        self.chat = chat
        self.undecoded: list[list[int]] = [[] for _ in prompts]
        self.waiting = [""] * len(prompts)
        self.stopped: dict[int, str] = {}
        self.turn = 0
        self.has_begun = False  # whether anything of this turn has been printed
        self.to_read = sum(map(len, tokens))
        self.read = 0
        self.made = 0
        self.shows_progress = False
        # Through a pipe, an answer may reach the terminal too, where progress would erase it.
        self.goes_to_file = stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
        self._show_progress()

    def take(self, reply: Mapping[str, Any]) -> None:
        sequence = reply.get("sequence", 0)
        self.read = reply.get("read", self.read)
        if "token" in reply:
            self.made += 1
            self.undecoded[sequence].append(reply["token"])
        if "stopped" in reply:
            self.stopped[sequence] = reply["stopped"]
        self._decode(sequence)
        self.clear_progress()
        self._print_answers()
        if "prefill" in reply:
            for phase in ("prefill", "decode"):
                count, seconds = reply[phase]
                if count:
                    note(f"{phase}: {count} tokens, {count / seconds:.1f} a second")
        elif self.turn < len(self.prompts):
            self._show_progress()

    def clear_progress(self) -> None:
        if self.shows_progress:
            print("\033[K", end="", file=sys.stderr, flush=True)
        self.shows_progress = False

    def _decode(self, sequence: int) -> None:
        """A token may end within a character. Its text then waits for the next token."""
        text = self.chat.text_of(self.undecoded[sequence])
        if sequence in self.stopped or not text.endswith("\N{REPLACEMENT CHARACTER}"):
            self.waiting[sequence] += text
            self.undecoded[sequence].clear()

    def _print_answers(self) -> None:
        several = len(self.prompts) > 1
        while self.turn < len(self.prompts):
            text, self.waiting[self.turn] = self.waiting[self.turn], ""
            reason = self.stopped.get(self.turn)
            if not text and not reason:
                return
            if several and not self.has_begun:
                print("\n" * (self.turn > 0) + f"> {self.prompts[self.turn]}")
            print(text, end="\n" if reason else "", flush=True)
            self.has_begun = not reason
            if not reason:
                return
            self.turn += 1
            if reason in NOTES:
                note(f"answer {self.turn} {NOTES[reason]}" if several else NOTES[reason])

    def _show_progress(self) -> None:
        if not sys.stderr.isatty() or (self.has_begun and not self.goes_to_file):
            return
        line = f"read {self.read} of {self.to_read} tokens, wrote {self.made}"
        if len(self.prompts) > 1:
            line += f"; {len(self.stopped)} of {len(self.prompts)} answers done"
        print(line, end="\r", file=sys.stderr, flush=True)  # An error writes over it.
        self.shows_progress = True


def note(line: str) -> None:
    print(line, file=sys.stderr)
