"""All that can be decoded of a file is read, and what is missing from it is reported."""

import os
import struct
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
from sounds import save, spoken

from examples.support.command import InputError
from examples.transcribe.audio import RATE, Recording, joined

# The codec and the muxer's options.
FORMATS = {
    "wav": ("pcm_s16le", {}),
    "rf64.wav": ("pcm_s24le", {"rf64": "always"}),
    "float.wav": ("pcm_f32le", {}),
    "w64": ("pcm_s16le", {}),
    "aiff": ("pcm_s16be", {}),
    "caf": ("pcm_s16be", {}),
    "flac": ("flac", {}),
    "mka": ("flac", {}),
    "mp3": ("libmp3lame", {}),
    "m4a": ("aac", {"movflags": "faststart"}),
    "opus": ("libopus", {}),
    "oga": ("flac", {}),
}
# Where the size of the samples stands: after which name, how far from it, and in which form.
SIZES = {
    "wav": (b"data", 4, "<I"),
    "rf64.wav": (b"ds64", 16, "<Q"),
    "w64": (b"data", 16, "<Q"),
    "aiff": (b"SSND", 4, ">I"),
    "caf": (b"data", 4, ">Q"),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    return {
        suffix: save(folder / f"a.{suffix}", spoken("short"), codec, 48000, "stereo", options)
        for suffix, (codec, options) in FORMATS.items()
    }


def read(path):
    with Recording(path) as recording:
        return joined(recording), "; ".join(recording.faults())


@pytest.fixture
def read_bytes(tmp_path):
    def run(data):
        (tmp_path / "changed").write_bytes(data)
        return read(tmp_path / "changed")

    return run


def resized(path, suffix, change):
    data, (name, distance, form) = bytearray(path.read_bytes()), SIZES[suffix]
    place = data.index(name) + distance
    size = change(struct.unpack_from(form, data, place)[0])
    struct.pack_into(form, data, place, size % 256 ** struct.calcsize(form))
    return data


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_whole_file_gives_its_samples_and_no_note(files, suffix):
    (samples, faults), expected = read(files[suffix]), spoken("short")
    assert not faults
    assert len(samples) == 2
    assert np.std(samples[:, : len(expected)] - expected) < 0.2 * expected.std()


def test_many_channels_stay_apart(tmp_path):
    channels = np.outer(np.linspace(-1, 1, 16), spoken("short")).astype(np.float32)
    samples, _ = read(save(tmp_path / "a.wav", channels, "pcm_f32le", RATE, "hexadecagonal"))
    np.testing.assert_array_equal(samples, channels)


def test_the_rate_and_the_channels_may_change(files, read_bytes, tmp_path):
    mono = save(tmp_path / "mono.mp3", spoken("short"), "libmp3lame", 22050).read_bytes()
    samples, _ = read_bytes(mono + files["mp3"].read_bytes())
    assert samples.shape[1] > 1.95 * len(spoken("short"))


@pytest.mark.parametrize("suffix", SIZES)
@pytest.mark.parametrize(
    ("change", "is_stale"),
    [
        (lambda size: size // 6, True),
        (lambda size: 0, True),
        (lambda size: size + 44, False),
        (lambda size: -1, False),
    ],
    ids=["stale", "zero", "with the header", "unknown"],
)
def test_a_wrong_size_loses_nothing(files, read_bytes, suffix, change, is_stale):
    samples, faults = read_bytes(resized(files[suffix], suffix, change))
    np.testing.assert_array_equal(samples, read(files[suffix])[0])
    assert "declares too little" in faults if is_stale else not faults


@pytest.mark.parametrize(
    "tag",
    [b"LIST\x0c\1\0\0INFOINAM\0\1\0\0" + b"caf\xe9" * 64, b"ID3\3\0\0\0\0\2\0" + bytes(256)],
    ids=["chunk", "ID3"],
)
def test_a_tag_after_the_samples_is_no_sound(files, read_bytes, tag):
    samples, faults = read_bytes(files["wav"].read_bytes() + tag)
    np.testing.assert_array_equal(samples, read(files["wav"])[0])
    assert not faults


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "opus"])
def test_joined_files_are_both_read(files, read_bytes, suffix):
    samples, _ = read_bytes(2 * files[suffix].read_bytes())
    assert samples.shape[1] > 1.95 * len(spoken("short"))


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("odd", [0, 1])
def test_what_is_left_of_a_cut_file_is_read(files, read_bytes, suffix, odd):
    data = files[suffix].read_bytes()
    samples, faults = read_bytes(data[: len(data) // 4 * 2 + odd])
    assert 0.3 < samples.shape[1] / len(spoken("short")) < 0.6
    assert "cut short" in faults or "it declares 4.7 s" in faults
    assert f"{samples.shape[1] / RATE:.1f} s" in faults


def test_ogg_that_is_cut_between_pages_gets_a_note(files, read_bytes):
    data = files["opus"].read_bytes()
    assert "cut short" in read_bytes(data[: data.rindex(b"OggS")])[1]


@pytest.mark.parametrize("suffix", ["flac", "mp3", "m4a", "opus", "float.wav"])
def test_reading_goes_on_after_damage(files, read_bytes, suffix):
    data = bytearray(files[suffix].read_bytes())
    data[len(data) // 2 : len(data) // 2 + 1500] = np.random.default_rng(0).bytes(1500)
    samples, faults = read_bytes(data)
    assert samples.shape[1] > 0.75 * len(spoken("short"))
    assert np.isfinite(samples).all()
    assert ("muted" if suffix == "float.wav" else "damaged, first near") in faults


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "mka", "opus"])
@pytest.mark.parametrize("length", [0, 20, 60])
def test_a_file_without_samples_is_refused(files, read_bytes, suffix, length):
    with pytest.raises(InputError, match="changed: it "):
        read_bytes(files[suffix].read_bytes()[:length])


def test_an_unknown_codec_is_refused(files, read_bytes):
    data = bytearray(files["wav"].read_bytes())
    data[20:22] = b"\x34\x12"  # the format's tag
    with pytest.raises(InputError, match="no sound that can be decoded"):
        read_bytes(data)


def test_a_pipe_is_read_like_a_file(files, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        pool.submit(pipe.write_bytes, resized(files["wav"], "wav", lambda size: size // 6))
        np.testing.assert_array_equal(read(pipe)[0], read(files["wav"])[0])


def test_the_default_track_is_read_and_the_others_get_a_note(files, tmp_path):
    with av.open(files["mka"]) as source, av.open(tmp_path / "two.mka", "w") as copy:
        empty, default = (copy.add_stream_from_template(source.streams[0]) for _ in range(2))
        empty.disposition, default.disposition = 0, av.stream.Disposition.default.value
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = default
            copy.mux(packet)
    samples, faults = read(tmp_path / "two.mka")
    np.testing.assert_array_equal(samples, read(files["mka"])[0])
    assert "default one of its 2 audio tracks" in faults


def test_each_link_of_a_chained_ogg_is_read(files, read_bytes, tmp_path):
    mono = save(tmp_path / "mono.oga", spoken("word"), "flac", 22050)
    chain = [files["oga"], mono, files["opus"], files["opus"]]
    samples, faults = read_bytes(b"".join(path.read_bytes() for path in chain))
    lengths = [read(path)[0].shape[1] for path in chain]
    assert samples.shape[1] == pytest.approx(sum(lengths), abs=2)
    assert not faults


def test_a_note_says_where_reading_gave_up(files, read_bytes):
    data = files["opus"].read_bytes()
    broken = data.replace(b"OpusHead", b"Nonsense")
    assert "nothing after 4.7 s could be read" in read_bytes(data + broken)[1]
    assert read_bytes(data + broken + data)[1] == "it is damaged, first near 4.7 s"


def test_damage_in_ogg_is_reported_at_its_place(files, read_bytes):
    data = bytearray(files["opus"].read_bytes())
    data[len(data) * 3 // 4] ^= 1
    assert "damaged, first near 3.0 s" in read_bytes(data)[1]
