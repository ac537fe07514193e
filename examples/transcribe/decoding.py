"""Has the C++ program decode a window, and tries again if the model loops or skips speech."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from examples.support.command import Ask, conversation
from examples.transcribe.audio import RATE
from examples.transcribe.model import Model
from examples.transcribe.spectrogram import log_mel
from examples.transcribe.voice import MAYBE_VOICE, SURE_VOICE
from examples.transcribe.window import Window

# These four are Whisper's own values.
NO_SPEECH = 0.6
TEMPERATURES = (0.2, 0.4, 0.6, 0.8, 1.0)
MOST_COMPRESSION = 2.4
LEAST_LOG_PROBABILITY = -1.0

NONSENSE = -2.0  # a log probability below which the start of a loop is the better text
SAME_LENGTH = 0.85  # Two texts of the same speech differ less in length than this ratio.
# The longer the detector is sure of a voice, the more Whisper must doubt it to drop the window.
DOUBT, DOUBT_A_SECOND = 0.4, 1.25
TIMESTAMP = RATE // 50  # samples from one timestamp to the next


@dataclass(frozen=True)
class Text:
    tokens: list[int]
    log_probability: float  # the mean of a token
    length: int  # the samples of the window that it accounts for
    is_finished: bool  # The model ended it, and did not run out of room.
    is_stuck: bool  # The model may have fallen into a loop.


@dataclass(frozen=True)
class Passage:
    text: Text
    language: list[int]  # one token, or none for an English-only model
    end: float  # seconds into the recording
    is_last: bool


class Decoder:
    def __init__(self, ask: Ask, model: Model, rules: dict[str, Any]) -> None:
        self._ask, self._model = ask, model
        self._first_timestamp: int = rules["no_timestamps"] + 1
        self._choices: list[int] = rules["languages"]  # The first speech leaves one of them.
        self._language = self._choices

    def passages(self, window: Window) -> Iterator[Passage]:
        """Move the window to the end of the speech, and yield what is said."""
        is_short = window.is_last
        while length := window.length:
            if text := self._hear(window, is_short=is_short):
                self._choices = self._language
                length, is_last = text.length, window.is_last and text.length == length
                yield Passage(text, self._language, window.seconds_at(length), is_last)
            window.advance(length)

    def _hear(self, window: Window, *, is_short: bool) -> Text | None:
        """Return None if the window holds noise that passed for a voice."""
        if not window.voiced(MAYBE_VOICE):
            return None
        levels = log_mel(window.samples(), self._model.mels)
        reply = self._ask(line({"listen": True}), levels.tobytes())
        sure_seconds = window.voiced(SURE_VOICE) / RATE
        if reply["no_speech"] > DOUBT + DOUBT_A_SECOND * sure_seconds:
            return None
        if len(self._choices) > 1:
            self._language = [self._choices[np.argmax(reply["languages"])]]
        text = self._decode_short(window) if is_short else self._decode(window)
        is_doubtful = reply["no_speech"] > NO_SPEECH and sure_seconds < 1
        return None if is_doubtful and text.log_probability < LEAST_LOG_PROBABILITY else text

    def _decode_short(self, window: Window) -> Text:
        """Speech that fits in one window needs no timestamps, and transformers writes none.

        But without them the model may leave a speaker out, so a text with them serves as a check.
        """
        plain, timed = self._attempt(window, timed=False), self._decode(window)
        if plain.is_stuck:
            return timed
        # The timed text may account for only the first share of the speech.
        share = window.voiced(MAYBE_VOICE, end=timed.length) / window.voiced(MAYBE_VOICE)
        plain_length, timed_length = (len(self._model.text(one.tokens)) for one in (plain, timed))
        is_whole = timed.is_stuck or share * plain_length >= SAME_LENGTH * timed_length
        return plain if is_whole else timed

    def _decode(self, window: Window) -> Text:
        """Whisper's fallback: while the text repeats itself, draw it at a higher temperature."""
        greedy = self._attempt(window)
        if not greedy.is_stuck:
            return greedy
        unlikely = []
        for temperature in TEMPERATURES:
            text = self._attempt(window, temperature=temperature)
            if text.is_stuck or text.log_probability < NONSENSE:
                continue
            if text.log_probability > LEAST_LOG_PROBABILITY:
                return text
            unlikely.append(text)
        if greedy.is_finished:  # The model stops by itself, so it is the speaker who repeats.
            return replace(greedy, is_stuck=False)
        if unlikely:
            return max(unlikely, key=lambda text: text.log_probability)
        tokens = greedy.tokens
        while self._is_repetitive(tokens):
            tokens = tokens[:-1]
        return replace(greedy, tokens=tokens)

    def _attempt(self, window: Window, *, timed: bool = True, temperature: float = 0) -> Text:
        options = {"language": self._language, "timed": timed, "temperature": temperature}
        reply = self._ask(line({"decode": options | {"scored": True}}))
        tokens, is_finished, length = reply["tokens"], reply["is_finished"], window.length
        score = reply["log_probability"] / (len(tokens) + 1)
        if timed and (last := self._last_good_end(window, tokens)):
            end = self._place(tokens[last])
            if last + 1 < len(tokens) or not is_finished or window.has_phrase(end):
                length = min(end, length)
            tokens, is_finished = tokens[: last + 1], True
        is_stuck = not is_finished or self._is_repetitive(tokens)
        return Text(tokens, score, length, is_finished, is_stuck)

    def _last_good_end(self, window: Window, tokens: list[int]) -> int | None:
        """Return the index of the timestamp after which the next window shall start, if any."""
        # A timestamp after a word ends a phrase. One that follows it at once starts the next.
        is_time = [token >= self._first_timestamp for token in tokens]
        ends = [at for at in range(1, len(tokens)) if is_time[at] and not is_time[at - 1]]
        if self._is_repetitive(
            tokens
        ):  # Hearing the rest afresh tells a loop from real repetition.
            ends = ends[:1]
        for at in ends[:-1]:
            if window.has_phrase(self._place(tokens[at]), self._place(tokens[at + 1])):
                return at  # The model skipped speech between two phrases.
        return ends[-1] if ends else None

    def _place(self, timestamp: int) -> int:
        return (timestamp - self._first_timestamp) * TIMESTAMP

    def _is_repetitive(self, tokens: list[int]) -> bool:
        text = self._model.text(tokens).encode()
        return len(text) > MOST_COMPRESSION * len(zlib.compress(text))


def line(request: dict[str, Any]) -> bytes:
    return json.dumps(request).encode() + b"\n"


@contextmanager
def decoder(program: Path, model: Model, rules: dict[str, Any], weights: str) -> Iterator[Decoder]:
    with conversation([program, model.folder]) as ask:
        ask(line({"weights": weights, "rules": rules}))
        yield Decoder(ask, model, rules)
