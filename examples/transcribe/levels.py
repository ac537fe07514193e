"""Brings speech to a level at which Whisper hears it. An ordinary recording stays as it is."""

import numpy as np
from numpy.typing import NDArray

from examples.transcribe.audio import Samples
from examples.transcribe.voice import LEVEL_REACH, MARGIN, MAYBE_VOICE, STEP, around

LEAST_LEVEL, MOST_LEVEL = 0.02, 1.0  # RMS, of the loudest step within half a second
WIDEST_RANGE = 2  # Whisper skips speech that is much quieter than the rest of its window.
VOICE_REACH = 8  # steps: the edges of a word are raised with it, and the noise of a pause is not


def levelled(samples: Samples, voices: NDArray[np.float32]) -> Samples:
    """`voices` has the probability of a voice for each channel and step."""
    # A channel in which nobody speaks would only add noise, so it is muted for that long.
    nearby = np.stack([around(row, MARGIN).max(axis=1) for row in voices])
    speaks = nearby >= nearby.max(axis=0) / 2
    samples, voices, speaks = (each[speaks.any(axis=1)] for each in (samples, voices, speaks))

    # An offset that is larger than the sound would drown it.
    offsets = samples.mean(axis=1, keepdims=True)
    samples = samples - offsets * (np.abs(offsets) > samples.std(axis=1, keepdims=True))

    steps = np.pad(samples, ((0, 0), (0, -samples.shape[1] % STEP))).reshape(*voices.shape, STEP)
    levels = np.stack([around(row, LEVEL_REACH).max(axis=1) for row in steps.std(axis=2)])
    levels = np.maximum(levels, 1e-12)
    is_voice = np.stack([around(row, VOICE_REACH).max(axis=1) for row in voices]) >= MAYBE_VOICE
    loudest = levels[is_voice].max()
    gains = np.where(is_voice, np.maximum(1, loudest / WIDEST_RANGE / levels), 1)
    gains *= speaks * np.clip(loudest, LEAST_LEVEL, MOST_LEVEL) / loudest
    places = (np.arange(samples.shape[1]) + 0.5) / STEP - 0.5  # in steps, from the first's middle
    smooth = [np.interp(places, np.arange(len(row)), row) for row in gains]
    return np.asarray(samples * smooth, np.float32)
