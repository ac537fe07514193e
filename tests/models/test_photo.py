"""The classify example sees a picture as a viewer shows it, however it was saved."""

import io
import os
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from pictures import (
    ADOBE_RGB,
    BT_2020,
    DISPLAY_P3,
    PROPHOTO,
    SRGB,
    as_srgb,
    cmyk_profile,
    encoded,
    picture,
    profile,
)
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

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


def png_of(chunks):
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in (chunks | {b"IEND": b""}).items()
    )


def raw_png(samples, bits, colour_type, chunks):
    """Pillow cannot write all of these. A row of `samples` has those of a pixel side by side."""
    rows = np.packbits(
        (samples[..., None] >> np.arange(bits)[::-1] & 1).reshape(len(samples), -1), 1
    )
    header = struct.pack(">IIBBxxx", *GRAY.shape[::-1], bits, colour_type)
    data = zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes())
    return png_of({b"IHDR": header, **chunks, b"IDAT": data})


@pytest.mark.parametrize(("bits", "channels"), [(2, 1), (4, 1), (8, 1), (16, 1), (8, 3), (16, 3)])
def test_a_transparent_colour_shows_white(seen, bits, channels):
    key = {2: 1, 4: 5, 8: 85, 16: 0x5500}[bits]
    samples = np.repeat(np.where(HOLE, key, 0), channels, axis=1)
    found = seen(raw_png(samples, bits, channels - 1, {b"tRNS": struct.pack(">H", key) * channels}))
    np.testing.assert_array_equal(found, seen(np.where(HOLE, 255, 0).astype("u1")))


def assert_looks_like(found, expected):
    """Both were rounded to 8 bits before resizing, which may double a difference of 1."""
    np.testing.assert_allclose(found, expected, rtol=0, atol=2)


@pytest.mark.parametrize("extension", ["png", "tiff", "webp", "jpg"])
@pytest.mark.parametrize("space", [ADOBE_RGB, DISPLAY_P3, PROPHOTO], ids=["adobe", "p3", "pro"])
def test_an_rgb_profile_is_applied(seen, tmp_path, space, extension):
    found = seen(COLOUR, extension, icc_profile=profile(1.75, space), lossless=True, method=0)
    with Image.open(tmp_path / f"photo.{extension}") as stored:
        assert_looks_like(found, seen(as_srgb(stored, 1.75, space)))


def test_an_srgb_profile_changes_nothing(seen):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    np.testing.assert_array_equal(seen(COLOUR, icc_profile=srgb), seen(COLOUR))


@pytest.mark.parametrize("mode", ["RGBA", "P"])
def test_a_profile_leaves_what_is_transparent_white(seen, mode):
    image = COLOUR.convert("RGBA")
    image.putalpha(Image.fromarray(np.where(HOLE, 0, 255 if mode == "P" else 128).astype("u1")))
    image = image.convert(mode)
    stored = np.asarray(image.convert("RGBA"))
    alpha = stored[..., 3:] / 255
    expected = alpha * as_srgb(stored[..., :3], 1, PROPHOTO) + (1 - alpha) * 255
    found = seen(image, icc_profile=profile(1, PROPHOTO))
    assert_looks_like(found, seen(np.rint(expected).astype("u1")))


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB"])
@pytest.mark.parametrize("space", [None, PROPHOTO], ids=["gray", "rgb"])
def test_a_profile_is_applied_to_gray(seen, mode, space):
    found = seen(Image.fromarray(GRAY).convert(mode), icc_profile=profile(1, space))
    assert_looks_like(found, seen(encoded(GRAY / 255)))


@pytest.mark.parametrize(
    ("kind", "white", "extension"),
    [("<u2", 65535, "png"), (">u2", 65535, "tiff"), ("f4", 1, "tiff")],
)
def test_deep_linear_gray_keeps_its_shadows(seen, kind, white, extension):
    light = (GRAY / 255) ** 4
    found = seen((light * white).astype(kind), extension, icc_profile=profile(1))
    assert_looks_like(found, seen(encoded(light)))


def test_a_gray_profile_is_applied_to_a_lossy_webp(seen):
    found = seen(GRAY, "webp", icc_profile=profile(1))
    assert np.abs(found - seen(encoded(GRAY / 255))).mean() < 3


def test_a_profile_is_applied_to_16_bit_colour(seen):
    samples = np.asarray(COLOUR, int).reshape(len(GRAY), -1) * 257
    chunks = {b"iCCP": b"name\0\0" + zlib.compress(profile(1.75, PROPHOTO))}
    assert_looks_like(seen(raw_png(samples, 16, 2, chunks)), seen(as_srgb(COLOUR, 1.75, PROPHOTO)))


@pytest.mark.parametrize("extension", ["tiff", "jpg"])
def test_a_cmyk_profile_is_applied(seen, extension):
    absorbed = np.array([[0.5, 0.1, 0], [0.1, 0.4, 0.1], [0, 0.1, 0.5], [0.4, 0.4, 0.4]])
    for inks in [(0, 0, 0, 0), (255, 0, 0, 0), (20, 200, 90, 0), (0, 60, 250, 180)]:
        image = Image.new("CMYK", (8, 8), inks)
        found = seen(image, extension, icc_profile=cmyk_profile(absorbed), quality=100)
        assert np.abs(found - encoded(1 - np.array(inks) / 255 @ absorbed)).max() <= 1


@pytest.mark.parametrize(
    "left_over", [profile(1), cmyk_profile(np.eye(4, 3))], ids=["gray", "cmyk"]
)
def test_a_profile_of_another_space_does_not_describe_the_pixels(seen, left_over):
    np.testing.assert_array_equal(seen(COLOUR, icc_profile=left_over), seen(COLOUR))


@pytest.mark.parametrize("length", [20, 140, 250])
def test_a_damaged_profile_is_refused(seen, length):
    with pytest.raises(InputError, match=r"its colour profile is damaged\Z"):
        seen(COLOUR, icc_profile=profile(1, PROPHOTO)[:length])


def test_exif_may_say_adobe_rgb(seen, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 65535, ExifTags.IFD.Interop: {1: "R03"}}
    found = seen(COLOUR, "jpg", exif=exif)
    with Image.open(tmp_path / "photo.jpg") as stored:
        assert_looks_like(found, seen(as_srgb(stored, 563 / 256, ADOBE_RGB)))


def with_cicp(extension, primaries, curve):
    """Returns a file with these tags, and the numbers that it stores."""
    file, chunks = io.BytesIO(), PngImagePlugin.PngInfo()
    chunks.add(b"cICP", bytes([primaries, curve, 0, 1]))
    COLOUR.save(file, extension, pnginfo=chunks, speed=10)
    tagged = file.getvalue().replace(b"nclx\0\1\0\x0d", b"nclx\0%c\0%c" % (primaries, curve))
    return tagged, np.asarray(Image.open(file))


@pytest.mark.parametrize("extension", ["png", "avif"])
@pytest.mark.parametrize(
    ("primaries", "curve", "space"), [(1, 13, SRGB), (12, 13, DISPLAY_P3), (9, 8, BT_2020)]
)
def test_cicp_tags_are_applied(seen, extension, primaries, curve, space):
    file, stored = with_cicp(extension, primaries, curve)
    light = stored / 255
    if curve == 13:
        light = np.where(light <= 0.04045, light / 12.92, ((light + 0.055) / 1.055) ** 2.4)
    assert_looks_like(seen(file, extension), seen(as_srgb(255 * light, 1, space)))


@pytest.mark.parametrize("extension", ["png", "avif"])
@pytest.mark.parametrize(("curve", "cause"), [(16, "HDR.*PQ"), (18, "HDR.*HLG"), (9, "CICP 9/9")])
def test_cicp_tags_that_are_not_converted_are_refused(seen, extension, curve, cause):
    with pytest.raises(InputError, match=cause):
        seen(with_cicp(extension, 9, curve)[0], extension)


def test_a_png_with_the_narrow_range_of_video_is_refused(seen):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"cICP", bytes([1, 13, 0, 0]))
    with pytest.raises(InputError, match="narrow range"):
        seen(COLOUR, pnginfo=chunks)


def test_a_png_may_state_its_gamma_and_primaries(seen):
    def stating(gamma, *chromaticities):
        chunks = PngImagePlugin.PngInfo()
        chunks.add(b"gAMA", struct.pack(">I", gamma))
        if chromaticities:
            chunks.add(b"cHRM", struct.pack(">8I", 31270, 32900, *chromaticities))
        return chunks

    p3 = stating(50000, 68000, 32000, 26500, 69000, 15000, 6000)
    assert_looks_like(seen(COLOUR, pnginfo=p3), seen(as_srgb(COLOUR, 2, DISPLAY_P3)))
    assert_looks_like(seen(COLOUR, pnginfo=stating(100000)), seen(as_srgb(COLOUR, 1, SRGB)))
    assert_looks_like(seen(GRAY, pnginfo=stating(100000)), seen(encoded(GRAY / 255)))
    np.testing.assert_array_equal(seen(COLOUR, pnginfo=stating(45455)), seen(COLOUR))


def test_a_200_megapixel_jpeg_takes_little_memory(seen, tmp_path):
    small = COLOUR.convert("L").resize((408, 306))
    exif = Image.Exif()
    exif[0x0112] = 6
    large = small.resize((16320, 12240), Image.Resampling.NEAREST)
    found = seen(large, "jpg", exif=exif, icc_profile=profile(1), quality=95)
    expected = Image.fromarray(encoded(np.asarray(small) / 255)).transpose(Turn.ROTATE_270)
    assert_looks_like(found, seen(expected.resize((1530, 2040), Image.Resampling.NEAREST)))
    code = (
        "import pathlib, sys; from examples.classify.photo import preprocess;"
        "preprocess(pathlib.Path(sys.argv[1])); print(open('/proc/self/status').read())"
    )
    if sys.platform == "linux":
        command = [sys.executable, "-c", code, tmp_path / "photo.jpg"]
        status = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
        kilobytes = int(status.split("VmHWM:")[1].split()[0])
        assert kilobytes < 150_000  # Whole, its pixels alone would take 200 MB.


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize(("side", "cause"), [(65000, "exceed the limit"), (14000, "too short")])
def test_a_jpeg_bomb_is_refused(seen, side, cause, progressive):
    file = io.BytesIO()
    COLOUR.save(file, "jpeg", progressive=progressive)
    stated = (struct.pack(">BHH", 8, *size) for size in (GRAY.shape, (side, side)))
    with pytest.raises(InputError, match=f"{cause}.*decompression bomb"):
        seen(file.getvalue().replace(*stated), "jpg")


def test_a_jpeg_may_come_through_a_pipe(seen, tmp_path):
    seen(COLOUR.resize((20, 20)), "jpg")
    stored = tmp_path / "photo.jpg"
    reader, writer = os.pipe()
    os.write(writer, stored.read_bytes())
    os.close(writer)
    found = photo.preprocess(Path(f"/dev/fd/{reader}"))
    os.close(reader)
    np.testing.assert_array_equal(found, photo.preprocess(stored))


def test_a_png_bomb_is_refused(seen):
    header = struct.pack(">IIBBxxx", 16320, 12240, 8, 2)
    with pytest.raises(InputError, match="decompression bomb"):
        seen(png_of({b"IHDR": header, b"IDAT": zlib.compress(bytes(1000))}))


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
