"""Whisper's window of 30 s, which moves along the speech. No more sound than that is held."""

from collections.abc import Iterator
from itertools import islice

from examples.transcribe.audio import RATE, Samples, joined
from examples.transcribe.levels import levelled
from examples.transcribe.spectrogram import WINDOW
from examples.transcribe.voice import MAYBE_VOICE, STEP, Step

SHORTEST_PHRASE = RATE // 2  # Less voice than this may be the tail of the phrase before.


class Window:
    """All places and lengths are in samples, from the window's start."""

    def __init__(self, steps: Iterator[Step]) -> None:
        self._source = steps
        self._steps: list[Step] = []
        self._offset = 0  # how much of the first step lies before the window
        self.advance(0)

    def advance(self, length: int) -> None:
        passed, self._offset = divmod(self._offset + length, STEP)
        del self._steps[:passed]
        self._steps += islice(self._source, (self._offset + WINDOW) // STEP + 1 - len(self._steps))
        held = sum(step.samples.shape[1] for step in self._steps) - self._offset
        self.length, self.is_last = max(0, min(held, WINDOW)), held <= WINDOW

    def samples(self) -> Samples:
        """Return the channels in which someone speaks. The others would only add noise."""
        voices = joined(step.voice[:, None] for step in self._steps)
        speaks = voices.max(axis=1) >= voices.max() / 2
        channels = levelled(joined(step.samples for step in self._steps)[speaks], voices[speaks])
        return channels[:, self._offset :][:, :WINDOW]

    def voiced(self, probability: float, start: int = 0, end: int = WINDOW) -> int:
        """Return how much of a stretch has a voice with that probability, or more."""
        steps = self._steps[(self._offset + start) // STEP : (self._offset + end) // STEP]
        return STEP * sum(step.has_voice(probability) for step in steps)

    def has_phrase(self, start: int, end: int = WINDOW) -> bool:
        return self.voiced(MAYBE_VOICE, start, end) >= SHORTEST_PHRASE

    def seconds_at(self, end: int) -> float:
        """Return the time in the recording."""
        index, rest = divmod(self._offset + end - 1, STEP)
        return (self._steps[index].start + rest + 1) / RATE
