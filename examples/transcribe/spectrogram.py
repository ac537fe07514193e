"""Whisper's log-mel spectrogram: a frame of 25 ms every 10 ms."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from examples.transcribe.audio import RATE, Samples

FRAME, HOP = 400, 160
WINDOW = 30 * RATE  # samples
DECADES = 8  # that are kept, below the loudest value

# Slaney's mel scale is linear up to 1 kHz, and logarithmic above it.
KNEE_HERTZ, KNEE_MELS, LOG_STEP = 1000, 15, np.log(6.4) / 27


def mel_filters(count: int) -> NDArray[np.float64]:
    """Triangles of equal area, [frequencies, count]."""
    mels = np.linspace(0, KNEE_MELS + np.log(RATE / 2 / KNEE_HERTZ) / LOG_STEP, count + 2)
    above = np.exp(LOG_STEP * (mels - KNEE_MELS))
    corners = KNEE_HERTZ * np.where(mels < KNEE_MELS, mels / KNEE_MELS, above)
    hertz = np.fft.rfftfreq(FRAME, 1 / RATE)
    triangles = [
        np.interp(hertz, three, [0, 2 / np.ptp(three), 0])
        for three in sliding_window_view(corners, 3)
    ]
    return np.stack(triangles, axis=1)


def log_mel(samples: Samples, mels: int) -> NDArray[np.float32]:
    """Return [frames, mels] for up to a window of sound, which silence fills up.

    The channels' powers are averaged. Their samples could cancel, if their phases differ.
    """
    taper, power = np.hanning(FRAME + 1)[:-1], np.zeros((WINDOW // HOP, FRAME // 2 + 1))
    for channel in samples:
        padded = np.pad(np.pad(channel, (0, WINDOW - len(channel))), FRAME // 2, "reflect")
        power += np.abs(np.fft.rfft(sliding_window_view(padded, FRAME)[::HOP][:-1] * taper)) ** 2
    levels = np.log10(np.maximum(power @ mel_filters(mels) / len(samples), 1e-10))
    return np.asarray(np.maximum(levels, levels.max() - DECADES) / 4 + 1, np.float32)
