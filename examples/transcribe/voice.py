"""Finds the speech in a recording with Silero VAD, and leaves out the long stretches without any.

Whisper makes words up in noise, and its own probability of "no speech" often misses that.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import metadata

import numpy as np
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from examples.support.model_files import ModelError
from examples.transcribe.audio import RATE, Samples, joined

STEP, CONTEXT = 512, 64  # The detector judges 32 ms at a time, and sees the samples just before.
STEPS_AT_ONCE, WARM_UP = 128, 32  # steps
LEVEL, LEVEL_REACH = 0.1, 15  # The loudest step within half a second is brought to this RMS.
MAYBE_VOICE, SURE_VOICE = 0.3, 0.8  # probabilities; a step is kept from the first
HIGH_PASS_TAPS = 129
MARGIN = RATE // STEP  # the steps that are kept before and after a voice


@dataclass(frozen=True)
class Step:
    samples: Samples
    voice: NDArray[np.float32]  # for each channel, the probability that someone speaks
    start: int  # the place of the first sample in the recording

    def has_voice(self, probability: float) -> bool:
        return bool(self.voice.max() >= probability)


class Detector:
    def __init__(self) -> None:
        try:  # The package's own code needs PyTorch, so only its model is used.
            package = metadata.distribution("silero-vad")
        except metadata.PackageNotFoundError as error:
            raise ModelError(
                "the voice detector is missing: "
                "pip install --no-deps -r examples/transcribe/requirements.txt"
            ) from error
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        model = package.locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
        self._session = onnxruntime.InferenceSession(str(model), options)

    def __call__(self, samples: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the probability of a voice in each step of one channel."""
        padded = np.pad(high_passed(samples), (CONTEXT, -len(samples) % STEP), "reflect")
        steps = sliding_window_view(padded, CONTEXT + STEP)[::STEP]
        # The detector misses quiet speech, so the level is evened out.
        levels = around(steps.std(axis=1), LEVEL_REACH).max(axis=1, keepdims=True)
        steps = steps * (LEVEL / np.maximum(levels, 1e-9))
        blank = np.zeros((1, 1, 128), np.float32)
        (found,) = self._session.run(["speech_probs"], {"input": steps, "h": blank, "c": blank})
        # A click may pass for a voice in one step or two.
        return np.asarray(around(found.ravel(), 1).min(axis=1))


def high_passed(samples: NDArray[np.float32]) -> NDArray[np.float32]:
    """Take out what lies below about 150 Hz. Loud hum or rumble would hide a voice."""
    taps = np.hanning(HIGH_PASS_TAPS)
    padded = np.pad(samples, HIGH_PASS_TAPS // 2, "reflect", reflect_type="odd")
    return np.asarray(samples - np.convolve(padded, taps / taps.sum(), "valid"), np.float32)


def around(values: NDArray[np.float32], reach: int) -> NDArray[np.float32]:
    """Return a row for each value, which holds it and its neighbours."""
    return sliding_window_view(np.pad(values, reach, "reflect"), 2 * reach + 1)


def blocks(parts: Iterable[Samples], length: int) -> Iterator[Samples]:
    """Yield the same sound in blocks of one length, but for the last."""
    waiting: list[Samples] = []
    count = 0
    for part in parts:
        waiting.append(part)
        count += part.shape[1]
        while count >= length:
            whole = joined(waiting)
            yield whole[:, :length]
            waiting, count = [whole[:, length:]], count - length
    if count:
        yield joined(waiting)


def all_steps(sound: Iterable[Samples]) -> Iterator[Step]:
    """Each channel is heard by itself, since channels may cancel or drown each other in a mix.

    The detector starts afresh for each block, or it gets used to an even voice and misses it. But
    it takes a hum for a voice at first, so it starts a little before the block.
    """
    detector, start, before = Detector(), 0, np.zeros((1, 0), np.float32)
    for block in blocks(sound, STEPS_AT_ONCE * STEP):
        heard, warm_up = joined([before, block]), before.shape[1]
        voices = np.stack([detector(channel)[warm_up // STEP :] for channel in heard], axis=1)
        block, before = heard[:, warm_up:], block[:, -WARM_UP * STEP :]
        for index, voice in enumerate(voices):
            # A view would keep the whole block in memory for the sake of one step.
            yield Step(block[:, index * STEP : (index + 1) * STEP].copy(), voice, start)
            start += STEP


def speech(sound: Iterable[Samples]) -> Iterator[Step]:
    """Yield the steps that have a voice, or lie within the margin of one."""
    before: deque[Step] = deque(maxlen=MARGIN)
    after = 0
    for step in all_steps(sound):
        if step.has_voice(MAYBE_VOICE):
            yield from (*before, step)
            before.clear()
            after = MARGIN
        elif after:
            yield step
            after -= 1
        else:
            before.append(step)
