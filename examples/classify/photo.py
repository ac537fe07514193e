"""Turns a photo's file into the pixels that the model takes."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import BITSPERSAMPLE, PHOTOMETRIC_INTERPRETATION

from examples.support.command import InputError

SIDE = 224
RESIZED = int(SIDE / 0.95)
MEAN = (0.485, 0.456, 0.406)
DEVIATION = (0.229, 0.224, 0.225)
LONGEST_RESIZED = 16 * RESIZED
WHITE_IS_ZERO = 0


@contextmanager
def silence() -> Iterator[None]:
    """Pillow warns of damage before it raises, and libtiff writes to stderr itself."""
    stderr = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def to_8_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion of deep gray clips at 255, and so needs the scale first."""
    values = np.asarray(image)
    low, high = values.min(), values.max()
    tags = getattr(image, "tag_v2", {})
    bits = tags.get(BITSPERSAMPLE, (16,))[0]  # Pillow scales a deep PGM to 16 bits.
    if image.mode == "F":
        white = 1 if high < 16 else 255
    elif bits == 32:  # No picture fills that range.
        white = 255 if high <= 255 else 65535
    else:
        white = 2**bits - 1
    if not -white / 4 <= low <= high <= 1.25 * white:  # Resampling overshoots a little.
        raise ValueError(f"its values run from {low} to {high}; save it with 8 or 16 bits")
    gray = Image.fromarray(values.astype(np.float32) * (255 / white) + 0.5).convert("L")
    if tags.get(PHOTOMETRIC_INTERPRETATION) == WHITE_IS_ZERO:  # Pillow inverts only up to 8 bits.
        gray = ImageOps.invert(gray)
    if "transparency" in image.info:
        gray.putalpha(Image.fromarray(values != image.info["transparency"]))
    return gray


def scale_transparent_colour(png: ImageFile.ImageFile) -> None:
    """Pillow brings these PNGs' pixels to 8 bits, but not the colour that is transparent."""
    stored_as = str(png.tile[0][3])
    if stored_as == "RGB;16B":
        png.info["transparency"] = tuple(channel >> 8 for channel in png.info["transparency"])
    elif stored_as in ("L;2", "L;4"):
        png.info["transparency"] *= 85 if stored_as == "L;2" else 17


def upright(photo: Path) -> Image.Image:
    # Given the path, Pillow maps a plain TIFF into memory, and garbles it if it lies on its side.
    with photo.open("rb") as file:
        image = Image.open(file)
        if image.format == "PNG" and "transparency" in image.info:
            scale_transparent_colour(image)
        image.load()
        with suppress(Exception):  # Damaged EXIF data does not spoil the picture.
            ImageOps.exif_transpose(image, in_place=True)
    return image


def as_rgb(image: Image.Image) -> Image.Image:
    """On white, where it is transparent."""
    if image.mode.startswith(("I", "F")):
        image = to_8_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def centre(image: Image.Image) -> Image.Image:
    """As timm does: resize the shorter side, and crop the centre."""
    width, height = (RESIZED * extent // min(image.size) for extent in image.size)
    left, top = round((width - SIDE) / 2), round((height - SIDE) / 2)
    if max(width, height) <= LONGEST_RESIZED:  # A box would round otherwise than timm does.
        image = image.resize((width, height), Image.Resampling.BICUBIC)
        return image.crop((left, top, left + SIDE, top + SIDE))
    x, y = image.width / width, image.height / height
    box = (left * x, top * y, (left + SIDE) * x, (top + SIDE) * y)
    return image.resize((SIDE, SIDE), Image.Resampling.BICUBIC, box)


def preprocess(photo: Path) -> NDArray[np.float32]:
    try:
        with silence():
            pixels = np.asarray(centre(as_rgb(upright(photo))))
    except UnidentifiedImageError as error:
        raise InputError(f"{photo}: it is damaged, or no picture of a known format") from error
    except Exception as error:  # Pillow's decoders raise errors of many types.
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"{photo}: cannot read it: {' '.join(cause.split())}") from error
    return np.asarray((pixels / 255 - MEAN) / DEVIATION, np.float32)
