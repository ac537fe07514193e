"""Turns a photo's file into the pixels that the model takes."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageCms, ImageFile, ImageOps, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import BITSPERSAMPLE, PHOTOMETRIC_INTERPRETATION

from examples.classify.cicp import tagged_colours
from examples.classify.profiles import profile_of
from examples.support.command import InputError

SIDE = 224
RESIZED = int(SIDE / 0.95)
MEAN = (0.485, 0.456, 0.406)
DEVIATION = (0.229, 0.224, 0.225)
LONGEST_RESIZED = 16 * RESIZED
WHITE_IS_ZERO = 0
JPEG_START = b"\xff\xd8\xff"
LARGE_JPEG_PIXELS = 2**25
MOST_JPEG_PIXELS = 2**28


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


def to_16_bits(image: Image.Image) -> Image.Image:
    """Scale deep gray of any kind so that black is 0 and white is 65535."""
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
    gray = np.rint(values.astype(np.float32) * (65535 / white)).clip(0, 65535).astype(np.uint16)
    if tags.get(PHOTOMETRIC_INTERPRETATION) == WHITE_IS_ZERO:  # Pillow inverts only up to 8 bits.
        gray = 65535 - gray
    return Image.fromarray(gray)


def scale_transparent_colour(png: ImageFile.ImageFile) -> None:
    """Pillow brings 16-bit colours to 8 bits, but not the one that is transparent."""
    if str(png.tile[0][3]) == "RGB;16B":
        png.info["transparency"] = tuple(channel >> 8 for channel in png.info["transparency"])


def open_jpeg(file: BinaryIO) -> JpegImageFile:
    """A large one is decoded at down to an eighth of its size, so it may exceed Pillow's limit."""
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        jpeg = JpegImageFile(file)
    finally:
        Image.MAX_IMAGE_PIXELS = limit
    pixels = jpeg.width * jpeg.height
    size = f"{jpeg.width} x {jpeg.height} pixels"
    if pixels > MOST_JPEG_PIXELS:
        raise ValueError(
            f"{size} exceed the limit of {MOST_JPEG_PIXELS}; it may be a decompression bomb"
        )
    if pixels > LARGE_JPEG_PIXELS:
        # Even a blank picture takes a bit for each block of 8 x 8 pixels.
        if 8 * file.seek(0, os.SEEK_END) < pixels // 64:
            raise ValueError(f"it is too short for {size}; it may be a decompression bomb")
        jpeg.draft(None, (4 * RESIZED, 4 * RESIZED))
    return jpeg


def upright(photo: Path) -> Image.Image:
    # Given the path, Pillow maps a plain TIFF into memory, and garbles it if it lies on its side.
    with photo.open("rb") as source:
        file = source if source.seekable() else io.BytesIO(source.read())
        is_jpeg = file.read(len(JPEG_START)) == JPEG_START
        file.seek(0)
        image = open_jpeg(file) if is_jpeg else Image.open(file)
        if image.format == "PNG" and "transparency" in image.info:
            scale_transparent_colour(image)
        image.load()
        # In a PNG these tags outrank an ICC profile, and in an AVIF file the profile does.
        if image.format == "PNG" or (image.format == "AVIF" and "icc_profile" not in image.info):
            file.seek(0)
            image.info["cicp"] = tagged_colours(image.format, file.read())
        with suppress(Exception):  # Damaged EXIF data does not spoil the picture.
            ImageOps.exif_transpose(image, in_place=True)
    return image


def alpha_of(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        return Image.fromarray(np.asarray(image) != image.info["transparency"])
    return image.convert("RGBA").getchannel("A")


def is_gray(image: Image.Image) -> bool:
    """Some formats hold gray as RGB, and the lossy ones tint it slightly."""
    tint = ImageChops.difference(image, image.convert("L").convert("RGB"))
    return bool(np.asarray(tint).max() <= 4)


def in_srgb(image: Image.Image) -> Image.Image:
    """Return its colours without alpha, as the model knows them."""
    profile = profile_of(image)
    space = profile.profile.xcolor_space.strip() if profile else None
    if image.mode == "LAB":  # It needs no profile, and Pillow converts it rightly.
        return image.convert("RGB")
    if image.mode.startswith(("I", "F")):
        image = to_16_bits(image)
        if space != "GRAY":  # Pillow's own conversion would clip at 255.
            image = image.point(lambda value: value / 257 + 0.5).convert("L")
    if image.mode not in ("I;16", "CMYK"):
        image = image.convert("RGB")
        if space == "GRAY" and is_gray(image):
            image = image.convert("L")
    # A profile of another space is left over from a conversion, and viewers pass over it too.
    if profile is None or space != ("GRAY" if image.mode in ("L", "I;16") else image.mode):
        return image if image.mode == "RGB" else image.convert("RGB")
    # For gray, the optimiser makes a table so coarse that shadows come out 12 levels too dark.
    flags = ImageCms.Flags.NOOPTIMIZE if space == "GRAY" else ImageCms.Flags.NONE
    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(profile, srgb, image.mode, "RGB", flags=flags)
    except ImageCms.PyCMSError as error:
        raise ValueError("its colour profile is damaged") from error
    return transform.apply(image)


def on_white(image: Image.Image) -> Image.Image:
    """Return it in sRGB, and white where it is transparent."""
    colours = in_srgb(image)
    if not image.has_transparency_data:
        return colours
    return Image.composite(colours, Image.new("RGB", image.size, "white"), alpha_of(image))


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
            pixels = np.asarray(centre(on_white(upright(photo))))
    except (UnidentifiedImageError, SyntaxError) as error:  # Pillow raises both for bad headers.
        raise InputError(f"{photo}: it is damaged, or no picture of a known format") from error
    except Exception as error:  # Pillow's decoders raise errors of many types.
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"{photo}: cannot read it: {' '.join(cause.split())}") from error
    return np.asarray((pixels / 255 - MEAN) / DEVIATION, np.float32)
