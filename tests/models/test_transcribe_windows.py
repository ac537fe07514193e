"""How the window moves and when it is decoded again, with a script in place of the model."""

import json
import tracemalloc
from itertools import cycle

import numpy as np
import pytest
from sounds import save, spoken

from examples.transcribe.audio import RATE, Recording
from examples.transcribe.decoding import Decoder
from examples.transcribe.languages import Guess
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


def steps_of(*stretches):
    """Each stretch is a number of seconds, and the probability of a voice in them."""
    samples = np.random.default_rng(0).normal(0, 0.1, (1, STEP)).astype(np.float32)
    voices = [voice for seconds, voice in stretches for _ in range(0, int(seconds * RATE), STEP)]
    return (Step(samples, np.float32([voice]), STEP * at) for at, voice in enumerate(voices))


def transcribe(seconds, *script, voice=1.0, no_speech=0.0, steps=None):
    """Returns each passage's text and end, and the temperatures. All of the script must be used."""
    replies, temperatures = list(script), []

    def ask(line, *_):
        if options := json.loads(line).get("decode"):
            temperatures.append(options["temperature"])
            return replies.pop(0)
        return {"no_speech": no_speech, "languages": []}

    whisper = Decoder(ask, Letters(), {"no_timestamps": FIRST_TIMESTAMP - 1, "languages": []})
    passages = list(whisper.passages(Window(steps or steps_of((seconds, voice)))))
    assert not replies
    return [(Letters().text(one.text.tokens), round(one.end)) for one in passages], temperatures


@pytest.mark.parametrize(
    ("seconds", "ends"),
    [
        ([0.5, 1.2, 5], [1, 7]),
        ([5, 1.2, 0.5], [6, 7]),
        ([5, 2, 5], [6, 12]),
        ([5, 1.2, 5], [11]),
        ([0.5, 2, 0.5, 2, 0.6, 2, 5], [7, 13]),
    ],
    ids=["word first", "word last", "skipped stretch", "pause", "words together"],
)
def test_where_a_window_ends(seconds, ends):
    window, found = Window(steps_of(*zip(seconds, cycle([1, 0])))), []
    while window.length:
        found.append(round(window.seconds_at(window.length)))
        window.advance(window.length)
    assert found == ends


@pytest.mark.parametrize(
    ("windows", "expected"),
    [
        ([(0.9, False), (0.1, False)], [0, 1]),
        ([(0.9, False), (0.4, False)], [0, 0]),
        ([(0.9, False), (0.1, True)], [0, 0]),
        ([(0.9, True), (0.4, False), (0.6, False)], [0, 1, 1]),
    ],
    ids=["confident", "doubtful", "brief", "brief at first"],
)
def test_which_window_changes_the_language(windows, expected):
    in_use, found = None, []
    for probability, is_brief in windows:
        in_use = Guess.among([0, 1], [probability, 1 - probability], is_brief).after(in_use)
        found += in_use.language
    assert found == expected


def test_a_loop_is_cut_at_a_pause_before_it_is_drawn_again():
    script = said(at(0), *LOOP, finished=False), said(at(0), 1, at(12)), said(at(0), 2, at(20))
    steps = steps_of((12, 1), (0.5, 0), (19.5, 1))
    assert transcribe(32, *script, steps=steps) == ([("b", 12), ("c", 32)], [0, 0, 0])


def test_a_loop_is_drawn_again_until_the_text_is_likely():
    loop = said(at(0), *LOOP, finished=False)
    unlikely, likely = said(at(0), 1, at(30), likelihood=-1.5), said(at(0), 2, at(30))
    passages, temperatures = transcribe(32, loop, loop, unlikely, likely, said(at(0), 3, at(2)))
    assert passages == [("c", 30), ("d", 32)]
    assert temperatures == [0, 0.2, 0.4, 0.6, 0]


def test_a_loop_that_nothing_breaks_is_cut_off():
    loop, unlikely = said(at(0), 1, *LOOP, finished=False), said(at(0), 2, likelihood=-1.4)
    ((text, _),), _ = transcribe(8, *[loop] * 6, unlikely)
    assert text.startswith("bh")
    assert len(text) < 30


@pytest.mark.parametrize(
    "first",
    [
        said(at(0), 1, at(10)),
        said(at(0), 1, at(10), at(10), 9),
        said(at(0), 1, at(10), at(20), 9, at(30)),
    ],
    ids=["stops early", "ends in a phrase", "skips speech"],
)
def test_the_next_window_starts_after_the_last_good_phrase(first):
    assert transcribe(32, first, said(at(0), 2, at(22)))[0] == [("b", 10), ("c", 32)]


@pytest.mark.parametrize(
    ("seconds", "texts"),
    [([8.7], ["bc"]), ([9.5], ["bc", "d"]), ([8, 0.4, 0.7], ["bc", "d"])],
    ids=["tail", "more speech", "word after a pause"],
)
def test_the_tail_of_the_last_phrase_is_not_heard_twice(seconds, texts):
    first, rest = (said(1), said(at(0), 1, 2, at(8))), (said(3), said(at(0), 3, at(2)))
    script = first + rest if "d" in texts else first
    passages, _ = transcribe(0, *script, steps=steps_of(*zip(seconds, cycle([1, 0]))))
    assert [text for text, _ in passages] == texts


def test_a_short_text_that_leaves_speech_out_gives_way_to_the_timed_one():
    assert transcribe(8, said(1), said(at(0), 1, at(4), at(4), 2, at(8)))[0] == [("bc", 8)]


def test_a_window_is_dropped_if_the_detector_and_the_model_both_doubt_it():
    script = said(1), said(at(0), 1, at(8))
    assert transcribe(8, voice=0.5, no_speech=0.5)[0] == []
    assert transcribe(8, *script, voice=0.5, no_speech=0.3)[0] == [("b", 8)]
    assert transcribe(8, *script, voice=0.9, no_speech=0.9)[0] == [("b", 8)]


def test_a_sure_word_outweighs_more_doubt_than_a_sound_that_is_partly_like_a_voice():
    word, siren = steps_of((0.25, 0.9)), steps_of((0.6, 0.9), (1, 0.5))
    assert transcribe(0, said(1), said(at(0), 1), steps=word, no_speech=0.8)[0] == [("b", 0)]
    assert transcribe(0, steps=siren, no_speech=0.8)[0] == []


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
