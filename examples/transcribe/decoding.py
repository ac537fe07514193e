"""Has the C++ program decode a window, and tries again if the model loops or skips speech."""

import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from examples.support.command import Ask, conversation
from examples.transcribe.audio import RATE
from examples.transcribe.languages import Guess
from examples.transcribe.model import Model
from examples.transcribe.spectrogram import WINDOW, log_mel
from examples.transcribe.voice import MAYBE_VOICE
from examples.transcribe.window import Window

# These three are Whisper's own values.
TEMPERATURES = (0.2, 0.4, 0.6, 0.8, 1.0)
MOST_COMPRESSION = 2.4
LEAST_LOG_PROBABILITY = -1.0

SAME_LENGTH = 0.85  # Two texts of the same speech differ less in length than this ratio.
# A window is noise if Whisper's probability of no speech exceeds a limit. It starts here, and rises
# to 1 as the detector grows sure of the voice.
LEAST_NO_SPEECH_LIMIT = 0.4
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
    """Decodes one recording."""

    def __init__(self, ask: Ask, model: Model, rules: dict[str, Any]) -> None:
        self._ask, self._model = ask, model
        self._first_timestamp: int = rules["no_timestamps"] + 1
        self._candidate_languages: list[int] = rules["languages"]
        self._in_use: Guess | None = None

    def passages(self, window: Window) -> Iterator[Passage]:
        """Move the window to the end of the speech, and yield what is said."""
        decode = self._decode_both_ways if window.is_last() else self._attempt
        while window.length:
            passage = self._hear(window, decode)
            if passage:
                yield passage
            window.advance(passage.text.length if passage else window.length)

    def _hear(self, window: Window, decode: Callable[[Window, list[int]], Text]) -> Passage | None:
        """This may shorten the window. Return None if it holds noise that passed for a voice."""
        if not window.voiced(MAYBE_VOICE):
            return None
        no_speech, guess = self._listen(window)
        if no_speech > LEAST_NO_SPEECH_LIMIT + (1 - LEAST_NO_SPEECH_LIMIT) * window.sureness():
            return None
        pause = window.pause()
        if pause and guess.may_be_mixed:
            parts = (self._listen(window, *part)[1] for part in ((0, pause), (pause, WINDOW)))
            if any(part.is_confident and part.language != guess.language for part in parts):
                window.shorten(pause)
                return self._hear(window, decode)
            self._listen(window)  # The program decodes what it heard last.
        guess = self._in_use = guess.after(self._in_use)
        text = decode(window, guess.language)
        if text.is_stuck and pause:  # The model cannot count repeats, so it is given fewer.
            window.shorten(pause)
            return self._hear(window, decode)
        if text.is_stuck:
            text = self._draw_again(window, guess.language, text)
        end = text.length
        return Passage(text, guess.language, window.seconds_at(end), window.is_last(end))

    def _listen(self, window: Window, start: int = 0, end: int = WINDOW) -> tuple[float, Guess]:
        """Return the probability that nothing is said in a stretch, and its language."""
        levels = log_mel(window.samples(start, end), self._model.mels)
        reply = self._ask(line({"listen": True}), levels.tobytes())
        guess = Guess.among(
            self._candidate_languages, reply["languages"], window.is_brief(start, end)
        )
        return reply["no_speech"], guess

    def _decode_both_ways(self, window: Window, language: list[int]) -> Text:
        """Speech that fits in one window needs no timestamps, and transformers writes none.

        But without them the model may leave a speaker out, so a text with them serves as a check.
        """
        plain, timed = self._attempt(window, language, timed=False), self._attempt(window, language)
        if plain.is_stuck:  # The timed text may then be short of some repeats.
            return plain if window.pause() else timed
        # The timed text may account for only the first share of the speech.
        share = window.voiced(MAYBE_VOICE, end=timed.length) / window.voiced(MAYBE_VOICE)
        plain_length, timed_length = (len(self._model.text(one.tokens)) for one in (plain, timed))
        is_whole = timed.is_stuck or share * plain_length >= SAME_LENGTH * timed_length
        return plain if is_whole else timed

    def _draw_again(self, window: Window, language: list[int], greedy: Text) -> Text:
        """Whisper's fallback: while the text repeats itself, draw it at a higher temperature."""
        for temperature in TEMPERATURES:
            text = self._attempt(window, language, temperature=temperature)
            if not text.is_stuck and text.log_probability > LEAST_LOG_PROBABILITY:
                return text
        if greedy.is_finished:  # The model stops by itself, so it is the speaker who repeats.
            return replace(greedy, is_stuck=False)
        tokens = greedy.tokens
        while self._is_repetitive(tokens):
            tokens = tokens[:-1]
        return replace(greedy, tokens=tokens)

    def _attempt(
        self, window: Window, language: list[int], *, timed: bool = True, temperature: float = 0
    ) -> Text:
        options = {"language": language, "timed": timed, "temperature": temperature}
        reply = self._ask(line({"decode": options | {"scored": True}}))
        tokens, is_finished, length = reply["tokens"], reply["is_finished"], window.length
        score = reply["log_probability"] / (len(tokens) + 1)
        if timed and (last := self._last_good_end(window, tokens)):
            end = self._place(tokens[last])
            if last + 1 < len(tokens) or not is_finished or window.has_phrase_after(end):
                length = min(end, length)
            tokens, is_finished = tokens[: last + 1], True
        is_stuck = not is_finished or self._is_repetitive(tokens)
        return Text(tokens, score, length, is_finished, is_stuck)

    def _last_good_end(self, window: Window, tokens: list[int]) -> int | None:
        """Return the index of the timestamp after which the next window shall start, if any."""
        # A timestamp after a word ends a phrase. One that follows it at once starts the next.
        is_time = [token >= self._first_timestamp for token in tokens]
        ends = [at for at in range(1, len(tokens)) if is_time[at] and not is_time[at - 1]]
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
def loaded(program: Path, model: Model, rules: dict[str, Any], weights: str) -> Iterator[Ask]:
    """Start the program and have it read the model. It can serve one `Decoder` after another."""
    with conversation([program, model.folder]) as ask:
        ask(line({"weights": weights, "rules": rules}))
        yield ask
