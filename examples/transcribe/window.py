"""Whisper's window of 30 s, which moves along the speech. No more sound than that is held."""

from collections.abc import Iterator
from itertools import islice, pairwise

from examples.transcribe.audio import RATE, Samples, joined
from examples.transcribe.levels import levelled
from examples.transcribe.spectrogram import WINDOW
from examples.transcribe.voice import MARGIN, MAYBE_VOICE, STEP, SURE_VOICE, Step

SHORTEST_PHRASE = RATE // 2  # Less voice than this may be the tail of the phrase before.
LONGEST_TAIL = RATE  # Whisper often rounds a timestamp down to a whole second.
BRIEF = 3 * RATE // 2  # Less voice than this is a few words at most.
SHORTEST_PAUSE = 6  # steps
BREAK = RATE // STEP  # steps
LONG_PAUSE = 0.7  # as a share of the longest one in the window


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
        self._held = max(0, held)
        self.length = min(self._held, WINDOW)
        self._end_at_break()

    def shorten(self, length: int) -> None:
        """End the window early. The next one takes up the rest."""
        self.length = min(length, self.length)

    def is_last(self, end: int = WINDOW) -> bool:
        """Return whether all the speech that is left lies before that place."""
        return self._held <= end

    def samples(self, start: int = 0, end: int = WINDOW) -> Samples:
        start, end = self._offset + start, self._offset + min(end, self.length)
        steps = self._steps[start // STEP : -(-end // STEP)]
        voices = joined(step.voice[:, None] for step in steps)
        channels = levelled(joined(step.samples for step in steps), voices)
        return channels[:, start % STEP :][:, : end - start]

    def voiced(self, probability: float, start: int = 0, end: int = WINDOW) -> int:
        """Return how much of a stretch has a voice with that probability, or more."""
        return STEP * sum(step.has_voice(probability) for step in self._between(start, end))

    def pause(self) -> int | None:
        """Return the middle of the most central of the long pauses, if there is any pause."""
        pauses = self._pauses()
        long = [at for at, count in pauses.items() if count >= LONG_PAUSE * max(pauses.values())]
        return min(long, key=lambda at: abs(2 * at - self.length), default=None)

    def sureness(self) -> float:
        """Return how much of the voice the detector is sure of. A few sure words make it 1."""
        return min(1, self.voiced(SURE_VOICE) / min(self.voiced(MAYBE_VOICE), BRIEF))

    def is_brief(self, start: int, end: int) -> bool:
        return self.voiced(MAYBE_VOICE, start, end) < BRIEF

    def has_phrase(self, start: int, end: int = WINDOW) -> bool:
        return self.voiced(MAYBE_VOICE, start, end) >= SHORTEST_PHRASE

    def has_phrase_after(self, end: int) -> bool:
        """Return whether more is said after the place where the model ends its last phrase.

        A little voice that runs on from before that place, and then stops, is that phrase's tail.
        """
        lead = max(0, end - SHORTEST_PAUSE * STEP)
        runs_on = self.voiced(MAYBE_VOICE, lead, end) and all(at < lead for at in self._pauses())
        if runs_on and self.length < WINDOW:  # A full window may end in the middle of a word.
            return self.voiced(MAYBE_VOICE, end) >= LONGEST_TAIL
        return self.has_phrase(end)

    def seconds_at(self, end: int) -> float:
        """Return the time in the recording."""
        index, rest = divmod(self._offset + end - 1, STEP)
        return (self._steps[index].start + rest + 1) / RATE

    def _end_at_break(self) -> None:
        """Beside longer speech, Whisper tends to omit a word that stands apart.

        So the window ends between the two, and also where a stretch without speech was skipped.
        Brief utterances stay together, since each helps the model to make out the others.
        """
        breaks = {at: length for at, length in self._pauses().items() if length >= BREAK}
        is_brief = [self.is_brief(*ends) for ends in pairwise([0, *breaks, WINDOW])]
        for (at, length), sides in zip(breaks.items(), pairwise(is_brief), strict=True):
            if not all(sides) and (any(sides) or length >= 2 * MARGIN):
                self.shorten(at)

    def _pauses(self) -> dict[int, int]:
        """Return the middle and the number of steps of each stretch between two voices."""
        steps = enumerate(self._between(0, WINDOW))
        voices = [index for index, step in steps if step.has_voice(MAYBE_VOICE)]
        return {
            (last + 1 + first) // 2 * STEP - self._offset: first - last - 1
            for last, first in pairwise(voices)
            if first - last > SHORTEST_PAUSE
        }

    def _between(self, start: int, end: int) -> list[Step]:
        end = min(end, self.length)
        return self._steps[(self._offset + start) // STEP : (self._offset + end) // STEP]
