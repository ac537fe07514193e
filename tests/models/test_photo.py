"""The classify example sees a picture as a viewer shows it, however it was saved."""

import struct
import zlib

import numpy as np
import pytest
from pictures import picture
from PIL import Image

from examples.classify import photo
from examples.support.command import InputError

COLOUR = picture("tall")
GRAY = np.asarray(COLOUR.convert("L"))
HOLE = np.indices(GRAY.shape)[0] < 100
Turn = Image.Transpose


@pytest.fixture
def seen(tmp_path):
    """The 8-bit pixels that the model gets."""

    def read(image, extension="png", **options):
        path = tmp_path / f"photo.{extension}"
        if isinstance(image, bytes):
            path.write_bytes(image)
        else:
            (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(
                path, **options
            )
        return np.rint((photo.preprocess(path) * photo.DEVIATION + photo.MEAN) * 255)

    return read


@pytest.mark.parametrize("extension", ["png", "tiff", "webp"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        (2, Turn.FLIP_LEFT_RIGHT),
        (3, Turn.ROTATE_180),
        (4, Turn.FLIP_TOP_BOTTOM),
        (5, Turn.TRANSPOSE),
        (6, Turn.ROTATE_90),
        (7, Turn.TRANSVERSE),
        (8, Turn.ROTATE_270),
    ],
)
def test_exif_turns_it_upright(seen, extension, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    for image in (COLOUR, COLOUR.convert("L")):
        found = seen(image.transpose(stored), extension, exif=exif, lossless=True, method=0)
        np.testing.assert_array_equal(found, seen(image))


def test_damaged_exif_is_ignored(seen):
    np.testing.assert_array_equal(seen(COLOUR, exif=b"Exif\0\0nonsense"), seen(COLOUR))


@pytest.mark.parametrize(
    ("kind", "white", "extension"),
    [
        ("<u2", 65535, "png"),
        ("<u2", 65535, "pgm"),
        ("<u2", 65535, "tiff"),
        (">u2", 65535, "tiff"),
        ("i4", 65535, "tiff"),
        ("i4", 255, "tiff"),
        ("f4", 1, "tiff"),
        ("f4", 255, "tiff"),
    ],
)
def test_deep_gray_is_scaled(seen, kind, white, extension):
    deep = (GRAY * (white / 255)).astype(kind)
    np.testing.assert_array_equal(seen(deep, extension), seen(GRAY))


@pytest.mark.parametrize("extension", ["png", "pgm", "tiff"])
def test_dark_16_bit_gray_stays_dark(seen, extension):
    np.testing.assert_array_equal(seen(np.full((8, 8), 200, "u2"), extension), 1)


@pytest.mark.parametrize(("white", "expected"), [(1023, 1), (4095, 0), (65535, 0)])
def test_a_pgm_states_its_white(seen, white, expected):
    np.testing.assert_array_equal(seen(b"P5 1 1 %d\n\0\3" % white, "pgm"), expected)


def test_a_12_bit_tiff_has_4095_as_white(seen, tmp_path):
    seen(np.full((2, 2), 0xFFFF, "u2"), "tiff")
    stated = (struct.pack("<HHIH", 258, 3, 1, bits) for bits in (16, 12))
    twelve = (tmp_path / "photo.tiff").read_bytes().replace(*stated)
    np.testing.assert_array_equal(seen(twelve.replace(b"\xff" * 8, b"\x55" * 8), "tiff"), 85)


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
@pytest.mark.parametrize(("kind", "black"), [("<u2", 65535), ("f4", 1)])
def test_a_tiff_may_have_zero_as_white(seen, kind, black, compression):
    deep = ((255 - GRAY) * (black / 255)).astype(kind)
    found = seen(deep, "tiff", tiffinfo={262: 0}, compression=compression)
    np.testing.assert_array_equal(found, seen(GRAY))


@pytest.mark.parametrize("value", [np.nan, np.inf, -1, 3, 1000])
def test_floats_of_an_unknown_scale_are_refused(seen, value):
    with pytest.raises(InputError, match="its values run from"):
        seen(np.where(HOLE, value, 0.5).astype("f4"), "tiff")


def test_cmyk_keeps_its_colours(seen):
    np.testing.assert_array_equal(seen(COLOUR.convert("CMYK"), "tiff"), seen(COLOUR))


@pytest.mark.parametrize(("mode", "extension"), [("RGBA", "png"), ("LA", "png"), ("PA", "tiff")])
def test_alpha_shows_white(seen, mode, extension):
    image = Image.fromarray(np.zeros_like(GRAY)).convert(mode)
    image.putalpha(Image.fromarray(255 - GRAY))
    np.testing.assert_array_equal(seen(image, extension), seen(GRAY))


@pytest.mark.parametrize("extension", ["png", "gif"])
def test_a_transparent_palette_entry_shows_white(seen, extension):
    image = Image.fromarray(np.where(HOLE, 0, 85).astype("u1")).convert("P")
    expected = seen(np.where(HOLE, 255, 85).astype("u1"))
    np.testing.assert_array_equal(seen(image, extension, transparency=0), expected)


def keyed_png(samples, bits, channels, key):
    """Pillow cannot write all of these."""
    samples = np.repeat(samples, channels, axis=1)
    rows = np.packbits(
        (samples[..., None] >> np.arange(bits)[::-1] & 1).reshape(len(samples), -1), 1
    )
    chunks = {
        b"IHDR": struct.pack(">IIBBxxx", *GRAY.shape[::-1], bits, channels - 1),
        b"tRNS": struct.pack(">H", key) * channels,
        b"IDAT": zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes()),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks.items()
    )


@pytest.mark.parametrize(("bits", "channels"), [(2, 1), (4, 1), (8, 1), (16, 1), (8, 3), (16, 3)])
def test_a_transparent_colour_shows_white(seen, bits, channels):
    key = {2: 1, 4: 5, 8: 85, 16: 0x5500}[bits]
    found = seen(keyed_png(np.where(HOLE, key, 0), bits, channels, key))
    np.testing.assert_array_equal(found, seen(np.where(HOLE, 255, 0).astype("u1")))


@pytest.mark.parametrize("size", [(401, 300), (150, 222), (640, 427), (224, 224), (1000, 235)])
def test_an_ordinary_picture_is_resized_as_timm_does(seen, size):
    image = COLOUR.resize(size)
    width, height = (235 * extent // min(size) for extent in size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    expected = image.resize((width, height)).crop((left, top, left + 224, top + 224))
    np.testing.assert_array_equal(seen(image), expected)


@pytest.mark.parametrize("turned", [False, True])
def test_a_strip_is_cropped_as_it_is_resized(seen, turned):
    strip = np.zeros((1, 900_000), "u1")  # Resized whole, it would take 200 GB.
    strip[0, 449_990:450_010] = 200
    np.testing.assert_array_equal(seen(strip.T if turned else strip), 200)


@pytest.mark.parametrize(
    "extension", ["png", "jpg", "gif", "bmp", "tiff", "webp", "ppm", "ico", "tga", "jp2", "qoi"]
)
def test_damage_gives_one_line(tmp_path, capfd, extension):
    path = tmp_path / f"photo.{extension}"
    COLOUR.resize((40, 40)).save(path, compression="tiff_lzw")
    whole = np.frombuffer(path.read_bytes(), "u1")
    random = np.random.default_rng(1)
    messages = []
    for attempt in range(12):
        damaged = whole[: random.integers(len(whole))].copy() if attempt % 2 else whole.copy()
        damaged[random.integers(len(damaged), size=3)] ^= 0x55
        path.write_bytes(damaged.tobytes())
        try:
            assert photo.preprocess(path).shape == (224, 224, 3)
        except InputError as error:
            messages.append(str(error))
    assert messages
    assert all(each.startswith(f"{path}: ") and "\n" not in each for each in messages)
    assert capfd.readouterr() == ("", "")
