"""Samples of speech and of noise, and files that hold them."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from speech import speak

from examples.transcribe.audio import RATE, read_audio


@cache
def spoken(name):
    with TemporaryDirectory() as folder:
        (samples,) = read_audio(speak(name, Path(folder, "speech.wav")))
    return samples


def noise(kind, seconds, decibels):
    """Its RMS is that many decibels from full scale."""
    time = np.arange(round(seconds * RATE)) / RATE
    hiss = np.random.default_rng(0).normal(size=len(time))

    def tone(hertz):
        return np.sin(2 * np.pi * hertz * time)

    samples = {
        "silence": lambda: 0 * time,
        "hiss": lambda: hiss,
        "rumble": lambda: np.convolve(hiss, np.hanning(100), "same"),
        "hum": lambda: tone(50),
        "buzz": lambda: sum(tone(60 * harmonic) / harmonic for harmonic in range(1, 30)),
        "beeps": lambda: tone(1000) * (time % 1 < 0.3),
        "chords": lambda: (
            sum(tone(hertz * 2 ** (time // 0.5 * 5 % 12 / 12)) for hertz in (220, 277, 330))
            * np.exp(-4 * (time % 0.5))
        ),
    }[kind]()
    return (samples * 10 ** (decibels / 20) / (samples.std() or 1)).astype(np.float32)


def save(path, samples, codec, rate=44100, layout="mono", options=None):
    """FFmpeg converts the samples, [time] or [channels, time], to the rate and the codec."""
    with av.open(str(path), "w", options=options) as file:
        stream = file.add_stream(codec, rate, layout=layout)
        channels = np.broadcast_to(samples, (stream.layout.nb_channels, samples.shape[-1]))
        frame = av.AudioFrame.from_ndarray(channels.T.reshape(1, -1).copy(), "flt", layout)
        frame.rate, frame.pts = RATE, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return path
