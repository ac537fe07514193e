"""How the window moves and when it is decoded again, with a script in place of the model."""

import json
import tracemalloc

import numpy as np
import pytest
from sounds import save, spoken

from examples.transcribe.audio import RATE, Recording
from examples.transcribe.decoding import Decoder
from examples.transcribe.voice import STEP, Step, speech
from examples.transcribe.window import Window

FIRST_TIMESTAMP = 1000
LOOP = [7] * 200


class Letters:
    """A model in which each token is a letter."""

    mels = 80

    def text(self, tokens):
        return "".join(chr(ord("a") + token) for token in tokens if token < FIRST_TIMESTAMP)


def at(seconds):
    return FIRST_TIMESTAMP + 50 * seconds


def said(*tokens, finished=True, likelihood=-0.3):
    score = likelihood * (len(tokens) + 1)
    return {"tokens": list(tokens), "is_finished": finished, "log_probability": score}


def transcribe(seconds, *script, voice=1.0, no_speech=0.0):
    """Returns each passage's text and end, and the temperatures. All of the script must be used."""
    replies, temperatures = list(script), []

    def ask(line, *_):
        if options := json.loads(line).get("decode"):
            temperatures.append(options["temperature"])
            return replies.pop(0)
        return {"no_speech": no_speech, "languages": []}

    samples = np.random.default_rng(0).normal(0, 0.1, (1, STEP)).astype(np.float32)
    steps = (
        Step(samples, np.float32([voice]), start) for start in range(0, int(seconds * RATE), STEP)
    )
    whisper = Decoder(ask, Letters(), {"no_timestamps": FIRST_TIMESTAMP - 1, "languages": []})
    passages = list(whisper.passages(Window(steps)))
    assert not replies
    return [(Letters().text(one.text.tokens), round(one.end)) for one in passages], temperatures


def test_a_loop_is_drawn_again_until_the_text_is_likely():
    loop = said(at(0), *LOOP, finished=False)
    unlikely, likely = said(at(0), 1, at(30), likelihood=-1.5), said(at(0), 2, at(30))
    passages, temperatures = transcribe(32, loop, loop, unlikely, likely, said(at(0), 3, at(2)))
    assert passages == [("c", 30), ("d", 32)]
    assert temperatures == [0, 0.2, 0.4, 0.6, 0]


def test_a_loop_that_nothing_breaks_is_cut_off():
    loop = said(at(0), 1, *LOOP, finished=False)
    ((text, _),), _ = transcribe(8, *[loop] * 7)
    assert text.startswith("bh")
    assert len(text) < 30


@pytest.mark.parametrize(
    "first",
    [
        said(at(0), 1, at(10)),
        said(at(0), 1, at(10), at(10), 9),
        said(at(0), 1, at(10), at(20), 9, at(30)),
        said(at(0), 1, at(10), at(10), *LOOP, at(30)),
    ],
    ids=["stops early", "ends in a phrase", "skips speech", "loops later"],
)
def test_the_next_window_starts_after_the_last_good_phrase(first):
    assert transcribe(32, first, said(at(0), 2, at(22)))[0] == [("b", 10), ("c", 32)]


def test_a_short_text_that_leaves_speech_out_gives_way_to_the_timed_one():
    assert transcribe(8, said(1), said(at(0), 1, at(4), at(4), 2, at(8)))[0] == [("bc", 8)]


def test_a_window_is_dropped_if_the_detector_and_the_model_both_doubt_it():
    script = said(1), said(at(0), 1, at(8))
    assert transcribe(8, voice=0.5, no_speech=0.5)[0] == []
    assert transcribe(8, *script, voice=0.5, no_speech=0.3)[0] == [("b", 8)]
    assert transcribe(8, *script, voice=0.9, no_speech=0.9)[0] == [("b", 8)]


def test_an_unlikely_text_is_dropped_only_if_it_is_brief_and_the_model_hears_no_speech():
    script = said(1, likelihood=-1.5), said(at(0), 1, at(8))
    assert transcribe(0.8, *script, no_speech=0.9)[0] == []
    assert transcribe(0.8, *script, no_speech=0.3)[0] == [("b", 1)]
    assert transcribe(8, *script, no_speech=0.9)[0] == [("b", 8)]


def test_long_speech_is_all_kept_in_the_memory_of_a_few_windows(tmp_path):
    samples = np.tile(spoken("long"), 4)
    path = save(tmp_path / "long.wav", samples, "pcm_s16le", RATE)
    tracemalloc.start()
    try:
        with Recording(path) as recording:
            window, kept = Window(speech(recording)), 0
            tracemalloc.clear_traces()  # The libraries are loaded by now.
            while window.length:
                kept += window.length
                window.advance(window.length)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept == len(samples)
    assert peak < samples.nbytes / 3
