"""Finds the ICC profile that says which colours a picture's numbers stand for."""

import io
import struct
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from PIL import ExifTags, Image
from PIL.ImageCms import ImageCmsProfile

from examples.classify.cicp import D65, SRGB

ADOBE_RGB = (*D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
ADOBE_GAMMA = 563 / 256
USUAL_GAMMA = 2.2
SRGB_CURVE = (2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)  # ICC's parametric curve of type 3

# A profile gives its colours under this white. The Bradford matrix adapts them to it.
D50 = np.array([0.9642, 1, 0.8249])
BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)


def pack_profile(space: bytes, tags: dict[bytes, bytes]) -> bytes:
    """Lay out a profile of ICC's version 2: a header, a table of the tags, and their data."""
    table, data = struct.pack(">I", len(tags)), b""
    first = 132 + 12 * len(tags)
    for name, tag in tags.items():
        table += struct.pack(">4sII", name, first + len(data), len(tag))
        data += tag
    header = struct.pack(
        ">I4xB3x4s4s4s12x4s88x", first + len(data), 2, b"scnr", space, b"XYZ ", b"acsp"
    )
    return header + table + data


def profile_from(gamma: float | None, chromaticities: Sequence[float], is_gray: bool) -> bytes:
    """Write a minimal ICC profile, which Pillow cannot make from these numbers.

    Without a gamma, it has the curve of sRGB.
    """
    x, y = np.reshape(chromaticities, (4, 2)).T
    colours = np.array([x, y, 1 - x - y])
    white, primaries = colours[:, 0] / y[0], colours[:, 1:]
    adaptation = np.linalg.solve(BRADFORD, np.diag(BRADFORD @ D50 / (BRADFORD @ white)) @ BRADFORD)
    to_xyz = adaptation @ primaries * np.linalg.solve(primaries, white)

    if gamma is None:
        curve = struct.pack(">4s4xH2x5i", b"para", 3, *(round(65536 * each) for each in SRGB_CURVE))
    else:
        curve = struct.pack(">4s4xIH2x", b"curv", 1, round(256 * gamma))
    tags = {b"%cTRC" % channel: curve for channel in b"krgb"}
    for channel, xyz in zip(b"rgb", np.rint(65536 * to_xyz.T).astype(">i4"), strict=True):
        tags[b"%cXYZ" % channel] = b"XYZ \0\0\0\0" + xyz.tobytes()
    return pack_profile(b"GRAY" if is_gray else b"RGB ", tags)


def exif_says_adobe_rgb(image: Image.Image) -> bool:
    """Cameras that are set to Adobe RGB say so in this way, and embed no profile."""
    with suppress(Exception):  # Damaged EXIF data does not spoil the picture.
        exif = image.getexif()
        is_srgb = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.ColorSpace) == 1
        index = exif.get_ifd(ExifTags.IFD.Interop).get(ExifTags.Interop.InteropIndex)
        return index == "R03" and not is_srgb
    return False


def profile_bytes(image: Image.Image) -> bytes | None:
    is_gray = Image.getmodebase(image.mode) == "L"
    if colours := image.info.get("cicp"):
        curve, primaries = colours
        return None if colours == (None, SRGB) else profile_from(curve, primaries, is_gray)
    if "icc_profile" in image.info:  # Pillow gives None for one that it cannot put together.
        return image.info["icc_profile"] or b""
    if exif_says_adobe_rgb(image):
        return profile_from(ADOBE_GAMMA, ADOBE_RGB, is_gray=False)
    if image.format != "PNG" or "srgb" in image.info:
        return None
    gamma = 1 / (image.info.get("gamma") or 1 / USUAL_GAMMA)
    chromaticities = image.info.get("chromaticity", SRGB)
    # Many programs write these values into a PNG to mean sRGB.
    if np.allclose([gamma, *chromaticities], [USUAL_GAMMA, *SRGB], rtol=0.01):
        return None
    return profile_from(gamma, chromaticities, is_gray)


def profile_of(image: Image.Image) -> ImageCmsProfile | None:
    """Return None for a picture that does not say what its colours are, or says sRGB."""
    try:
        data = profile_bytes(image)
        return None if data is None else ImageCmsProfile(io.BytesIO(data))
    except (OSError, ValueError, TypeError, struct.error) as error:
        raise ValueError("its colour profile is damaged") from error
