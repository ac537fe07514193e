"""Whisper on kdispatch, against what transformers computes (see make_whisper_reference.py)."""

import json
import zlib
from difflib import SequenceMatcher
from pathlib import Path

import av
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from speech import RECORDINGS, speak

from examples.support.command import PRECISIONS
from examples.transcribe import cli
from examples.transcribe.audio import RATE, read_audio
from examples.transcribe.model import Model
from examples.transcribe.spectrogram import log_mel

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


def save(path, samples, codec, rate=44100, layout="mono"):
    """FFmpeg converts the samples to the rate and the codec."""
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, rate, layout=layout)
        channels = np.tile(samples, (stream.layout.nb_channels, 1))
        frame = av.AudioFrame.from_ndarray(channels, format="fltp", layout=layout)
        frame.rate, frame.pts = RATE, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def copy_of(model, folder, changed):
    for path in model.folder.iterdir():
        if path.name != changed:
            (folder / path.name).symlink_to(path)
    return folder / changed


@pytest.mark.parametrize("name", RECORDINGS)
def test_spectrogram_language_and_tokens_match(program, model, recordings, name):
    samples, expected = as_the_reference_heard(recordings[name]), REFERENCE[name]
    levels = log_mel(samples, model.mels).flatten()[::4001]
    np.testing.assert_allclose(levels, expected["levels"], rtol=0, atol=1e-4)
    windows = list(cli.windows(program, model, samples, model.rules(None), "f32"))
    assert windows[0]["languages"] == [expected["language"]]
    assert [token for window in windows for token in window["tokens"]] == expected["tokens"]


@pytest.mark.parametrize("weights", PRECISIONS[1:])
def test_narrow_weights_keep_most_tokens(program, model, recordings, weights):
    samples = as_the_reference_heard(recordings["window"])
    (window,) = cli.windows(program, model, samples, model.rules("en"), weights)
    likeness = SequenceMatcher(None, window["tokens"], REFERENCE["window"]["tokens"]).ratio()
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
    ("name", "codec", "rate", "layout"),
    [
        ("stereo.wav", "pcm_s24le", 48000, "stereo"),
        ("floats.WAV", "pcm_f32le", 96000, "mono"),
        ("lossless.flac", "flac", 44100, "stereo"),
        ("lossy.mp3", "libmp3lame", 44100, "stereo"),
        ("memo.m4a", "aac", 44100, "mono"),
    ],
)
def test_any_format_gives_the_text_of_a_clean_wav(
    command, recordings, tmp_path, name, codec, rate, layout
):
    path = save(tmp_path / name, read_audio(recordings["short"]), codec, rate, layout)
    assert command(path).out == command(recordings["short"]).out


def test_a_wav_from_a_pipe_is_whole(recordings, tmp_path):
    data = bytearray(recordings["short"].read_bytes())
    data[4:8] = data[40:44] = b"\xff" * 4
    (tmp_path / "piped.wav").write_bytes(data)
    np.testing.assert_array_equal(
        read_audio(tmp_path / "piped.wav"), read_audio(recordings["short"])
    )


def test_tags_and_padding_are_no_damage(recordings, tmp_path):
    samples = read_audio(recordings["short"])
    mp3 = save(tmp_path / "one.mp3", samples, "libmp3lame").read_bytes()
    wav = recordings["short"].read_bytes() + b"LIST\x12\0\0\0INFOINAM\6\0\0\0caf\xe9\0\0"
    for name, data in {
        "padded.mp3": mp3 + bytes(5000),
        "two.mp3": 2 * mp3,
        "latin.wav": wav,
    }.items():
        (tmp_path / name).write_bytes(data)
        assert len(read_audio(tmp_path / name)) >= len(samples), name


def test_a_whole_file_that_declares_more_gets_a_note(recordings, tmp_path, capfd):
    path = save(tmp_path / "copy.flac", read_audio(recordings["short"]), "flac")
    data = bytearray(path.read_bytes())
    data[22:26] = (60 * 44100).to_bytes(4)  # STREAMINFO's count of samples
    path.write_bytes(data)
    assert len(read_audio(path)) > 4 * RATE
    assert "declares 60.0 s" in capfd.readouterr().err


def test_silent_windows_make_no_words_and_no_language(command, recordings, tmp_path):
    samples = np.pad(read_audio(recordings["german"]), (31 * RATE, 70 * RATE))
    out, err = command(save(tmp_path / "pauses.wav", samples, "pcm_s16le"))
    assert out.startswith("Guten Morgen")
    assert out.count("\n") == 1
    assert "language: de" in err


def test_silence_has_no_text(command, tmp_path):
    out, err = command(save(tmp_path / "quiet.wav", np.zeros(RATE, np.float32), "pcm_s16le"))
    assert not out
    assert "silent" in err


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [("wav", "pcm_s16le"), ("flac", "flac"), ("mp3", "libmp3lame"), ("mka", "flac")],
)
@pytest.mark.parametrize("share", [0, 0.0001, 0.5])
def test_a_file_that_is_cut_short_is_refused(refusal, recordings, tmp_path, suffix, codec, share):
    path = save(tmp_path / f"cut.{suffix}", read_audio(recordings["short"]), codec)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert refusal(path).startswith(f"transcribe: {path}: it ")


def test_other_bad_audio_is_refused(refusal, tmp_path):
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
        ("generation_config.json", {"suppress_tokens": [60000]}, "not in the vocabulary"),
    ],
)
def test_a_damaged_model_is_refused(refusal, model, recordings, tmp_path, file, change, cause):
    settings = json.loads((model.folder / file).read_text()) | change
    copy_of(model, tmp_path, file).write_text(json.dumps(settings))
    assert cause in refusal(recordings["short"], "--model", tmp_path)
