"""Whisper on kdispatch, against what transformers computes (see make_whisper_reference.py)."""

import json
import zlib
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from sounds import noise, save, spoken
from speech import RECORDINGS, speak

from examples.support.command import WEIGHT_TYPES
from examples.transcribe import cli
from examples.transcribe.audio import RATE, read_audio
from examples.transcribe.decoding import Decoder, loaded
from examples.transcribe.model import Model
from examples.transcribe.spectrogram import WINDOW, log_mel
from examples.transcribe.voice import speech
from examples.transcribe.window import Window

REFERENCE = json.loads(Path(__file__).with_name("whisper_reference.json").read_text())


@pytest.fixture(scope="module")
def program(request):
    return request.config.getoption("--build-dir") / "examples" / "kdispatch_transcribe"


@pytest.fixture(scope="module")
def model():
    return Model("tiny")


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speech")
    return {name: speak(name, folder / f"{name}.wav") for name in RECORDINGS}


def tokens_of(passages):
    return [token for passage in passages for token in passage.text.tokens]


def as_the_reference_heard(path):
    if zlib.crc32(path.read_bytes()) != REFERENCE[path.stem]["crc32"]:
        pytest.skip("this espeak-ng speaks otherwise than 1.51, which the reference heard")
    return read_audio(path)


@pytest.fixture
def command(program, capfd):
    def run(*words):
        cli.main(program, [str(word) for word in words])
        return capfd.readouterr()

    return run


@pytest.fixture
def refusal(command, capfd):
    def run(*words):
        with pytest.raises(SystemExit) as stop:
            command(*words)
        out, err = capfd.readouterr()
        assert not out
        assert stop.value.code == 1 or isinstance(stop.value.code, str)
        return err.splitlines()[-1] if stop.value.code == 1 else stop.value.code

    return run


@pytest.fixture(scope="module")
def hear(program, model):
    """Transcribes samples, [time] or [channels, time], with one program for all the tests."""
    with loaded(program, model, model.rules(None), "f32") as ask:

        def run(samples):
            whisper = Decoder(ask, model, model.rules(None))
            return list(whisper.passages(Window(speech([np.atleast_2d(samples)]))))

        yield run


@pytest.fixture
def text_of(hear, model):
    return lambda samples: " ".join(model.text(one.text.tokens) for one in hear(samples))


def copy_of(model, folder, changed):
    for path in model.folder.iterdir():
        if path.name != changed:
            (folder / path.name).symlink_to(path)
    return folder / changed


def changed_copy(model, folder, file, change):
    settings = json.loads((model.folder / file).read_text()) | change
    copy_of(model, folder, file).write_text(json.dumps(settings))
    return folder


@pytest.mark.parametrize("name", RECORDINGS)
def test_spectrogram_language_and_tokens_match(hear, model, recordings, name):
    samples, expected = as_the_reference_heard(recordings[name]), REFERENCE[name]
    levels = log_mel(samples[:, :WINDOW], model.mels).flatten()[::4001]
    np.testing.assert_allclose(levels, expected["levels"], rtol=0, atol=1e-4)
    passages = hear(samples)
    assert passages[0].language == [expected["language"]]
    assert tokens_of(passages) == expected["tokens"]


@pytest.mark.parametrize("name", ["window", "german"])
def test_fast_keeps_the_transcript(command, recordings, name):
    full, fast = (command(recordings[name], "--precision", word).out for word in ("full", "fast"))
    assert full
    assert fast == full


@pytest.mark.parametrize("weights", WEIGHT_TYPES[1:])
def test_narrow_weights_keep_most_tokens(program, model, recordings, weights):
    samples = as_the_reference_heard(recordings["window"])
    rules = model.rules("en")
    with loaded(program, model, rules, weights) as ask:
        tokens = tokens_of(Decoder(ask, model, rules).passages(Window(speech([samples]))))
    likeness = SequenceMatcher(None, tokens, REFERENCE["window"]["tokens"]).ratio()
    assert likeness > (0.8 if weights == "int4" else 0.95)


def test_command_prints_the_text_the_language_and_the_progress(command, recordings):
    out, err = command(recordings["long"], "--weights", "int8")
    assert out.count("Every morning") == 2
    assert "<|" not in out
    assert "language: en" in err
    assert err.count(" of 1:") >= 3


def test_a_given_language_is_not_looked_for(command, recordings):
    found, given = command(recordings["german"]), command(recordings["german"], "--language", "EN")
    assert found.out.startswith("Guten Morgen")
    assert "language: de" in found.err
    assert "Heute" not in given.out
    assert "language" not in given.err


@pytest.mark.parametrize(
    ("change", "language"),
    [
        ({"language": "de"}, "de"),
        ({"language": "<|fr|>"}, "fr"),
        ({"language": "German"}, "de"),
        ({"forced_decoder_ids": [[1, 50261], [2, 50359]]}, "de"),
        ({"language": "fr", "forced_decoder_ids": [[1, 50261], [2, 50358]]}, "fr"),
    ],
)
def test_the_models_own_language_holds_unless_one_is_given(model, tmp_path, change, language):
    changed = Model(str(changed_copy(model, tmp_path, "generation_config.json", change)))
    assert changed.rules(None) == model.rules(language)
    assert changed.rules("it") == model.rules("it")


@pytest.mark.parametrize(
    "change", [{"task": "translate"}, {"forced_decoder_ids": [[1, None], [2, 50358]]}]
)
def test_a_model_that_is_set_to_translate_does(command, model, recordings, tmp_path, change):
    folder = changed_copy(model, tmp_path, "generation_config.json", change)
    out, err = command(recordings["german"], "--model", folder)
    assert "morning" in out
    assert "Heute" not in out
    assert "language: de" in err


@pytest.mark.parametrize("kind", ["silence", "hiss", "rumble", "hum", "buzz", "beeps", "chords"])
def test_noise_has_no_text(hear, kind):
    for decibels in (-60, -20):
        assert not hear(noise(kind, 10, decibels))


def test_command_says_that_it_found_no_speech(command, tmp_path):
    out, err = command(save(tmp_path / "hiss.wav", noise("hiss", 10, -55), "pcm_s16le"))
    assert not out
    assert "no speech was found" in err
    assert "language" not in err


@pytest.mark.parametrize("kind", ["silence", "hiss", "buzz"])
def test_noise_around_speech_makes_no_words_and_no_language(command, tmp_path, kind):
    pause, german = noise(kind, 35, -45), spoken("german")
    samples = np.concatenate([pause, german, pause, german, pause])
    out, err = command(save(tmp_path / "pauses.wav", samples, "pcm_s16le", RATE))
    assert out.startswith("Guten Morgen")
    assert out.count("Heute ist") == 2
    assert len(out.split()) <= 30
    assert "language: de" in err
    assert "without speech skipped" in err


CHANGES = {
    "very quiet": lambda x: x * 1e-5,
    "unscaled": lambda x: x * 32768,
    "offset": lambda x: x / 100 + 0.5,
    "opposite phase": lambda x: [x, -x],
    "opposite phase under hum": lambda x: (
        np.outer([0.1, -0.1], x) + noise("hum", len(x) / RATE, -12)
    ),
    "noise in one channel": lambda x: [noise("hiss", len(x) / RATE, -15), x / 50],
    "centre of six": lambda x: [0 * x, 0 * x, x, 0 * x, 0 * x, 0 * x],
}


@pytest.mark.parametrize("change", CHANGES)
def test_levels_and_channels_lose_no_speech(text_of, change):
    samples = np.array(CHANGES[change](spoken("short")), np.float32)
    assert text_of(samples) == RECORDINGS["short"][1]


def test_quiet_speech_beside_loud_speech_is_kept(text_of):
    loud = spoken("short")
    text = text_of(np.concatenate([loud, spoken("doctor") / 300, loud]))
    assert text.count("farmer") == 2
    assert "hospital" in text


def test_a_quiet_speaker_is_raised_to_half_the_level_of_a_loud_one():
    loud = spoken("short")
    (heard,) = Window(speech([np.concatenate([loud, loud / 32])[None]])).samples()
    assert 0.5 <= heard[-3 * RATE :].std() / loud[-3 * RATE :].std() < 1


@pytest.mark.parametrize(("name", "word"), [("word", "Yes"), ("whispered", "farmer")])
def test_a_single_word_and_a_whisper_are_speech(text_of, name, word):
    assert word in text_of(spoken(name))


def test_what_the_speaker_repeats_is_kept(text_of):
    assert text_of(np.tile(spoken("short"), 4)).count("farmer") == 4


def test_many_repeats_are_counted_and_nothing_is_made_up(text_of):
    text = text_of(np.tile(spoken("notice"), 6))
    assert text.count("Please leave") == 6
    assert len(text.split()) <= 6 * 6


@pytest.mark.parametrize("seconds", [1, 8])
def test_a_word_beside_a_pause_is_kept(text_of, seconds):
    word, pause = spoken("no"), noise("hiss", seconds, -54)
    text = text_of(np.concatenate([word, pause, spoken("short"), pause, word]))
    assert text.startswith("No")
    assert "farmer" in text
    assert text.endswith("No.")


@pytest.mark.parametrize("seconds", [0.5, 4])
def test_the_language_may_change(hear, model, seconds):
    samples = np.concatenate([spoken("news"), noise("hiss", seconds, -60), spoken("short")])
    german, english = hear(samples)
    assert "Damen und Herren" in model.text(german.text.tokens)
    assert "old farmer walks" in model.text(english.text.tokens)


def test_a_channel_is_muted_while_only_another_has_a_voice():
    first, second = spoken("short"), spoken("doctor")
    hiss = noise("hiss", len(first) / RATE, -20)
    channels = np.stack([np.concatenate([first, 0 * second]), np.concatenate([hiss, second])])
    left, right = Window(speech([channels])).samples()
    assert left[: 3 * RATE].any()
    assert not right[: 3 * RATE].any()
    assert right[-3 * RATE :].std() == pytest.approx(second[-3 * RATE :].std(), rel=0.1)


def test_a_loop_of_the_model_is_broken(command, tmp_path):
    path = speak("refusals", tmp_path / "no.wav")
    assert 3 <= command(path, "--weights", "int8").out.lower().count("no") <= 40


def test_a_cut_file_is_transcribed_with_a_note(command, tmp_path):
    path = save(tmp_path / "cut.opus", np.tile(spoken("short"), 2), "libopus", 48000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    out, err = command(path)
    assert out.startswith("Every morning")
    assert f"{path}: it is cut short after" in err


def test_bad_audio_is_refused(refusal, tmp_path):
    assert "No such file" in refusal(tmp_path / "missing.wav")
    assert "directory" in refusal(tmp_path)
    assert "no audio of a known format" in refusal(Path(__file__))
    nan = np.full(RATE, np.nan, np.float32)
    assert "not finite" in refusal(save(tmp_path / "nan.wav", nan, "pcm_f32le"))


def test_bad_arguments_list_the_valid_ones(refusal, recordings):
    assert "'english', expected af, am" in refusal(recordings["short"], "--language", "English")
    assert "a size: tiny, base" in refusal(recordings["short"], "--model", "huge")


def test_a_folder_in_f16_runs(command, model, recordings, tmp_path):
    tensors = load_file(model.folder / "model.safetensors")
    halves = {name: tensor.astype(np.float16) for name, tensor in tensors.items()}
    save_file(halves, copy_of(model, tmp_path, "model.safetensors"))
    assert command(recordings["short"], "--model", tmp_path).out == command(recordings["short"]).out


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("config.json", {"model_type": "bert"}, "not that of a Whisper model"),
        ("config.json", {"num_mel_bins": 80.0}, "not that of a Whisper model"),
        ("generation_config.json", {"eos_token_id": "end"}, "eos_token_id is 'end'"),
        ("generation_config.json", {"lang_to_id": {}}, "names no language"),
        ("generation_config.json", {"no_timestamps_token_id": 50362}, "not that of this model"),
        ("config.json", {"d_model": 192}, "has shape [384,80,3], expected [192,80,3]"),
        ("generation_config.json", {"task_to_id": {}}, "transcribe is missing"),
        ("generation_config.json", {"task": "sing"}, "task is 'sing', expected tran"),
        ("generation_config.json", {"language": "Klingon"}, "language is 'Klingon'"),
        ("generation_config.json", {"language": ["de"]}, "language is ['de']"),
        ("generation_config.json", {"suppress_tokens": [60000]}, "not in the vocabulary"),
    ],
)
def test_a_damaged_model_is_refused(refusal, model, recordings, tmp_path, file, change, cause):
    folder = changed_copy(model, tmp_path, file, change)
    assert cause in refusal(recordings["short"], "--model", folder)
