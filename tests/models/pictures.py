"""Pictures that are the same everywhere, and colour profiles with the colours that they mean."""

import struct

import numpy as np
from PIL import Image

from examples.classify.profiles import pack_profile

SIZES = {"wide": (401, 300), "tall": (150, 222)}

# The rows are X, Y and Z under D50, and the columns red, green and blue.
SRGB = [[0.43607, 0.38515, 0.14307], [0.22249, 0.71687, 0.06061], [0.01392, 0.09708, 0.71410]]
ADOBE_RGB = [[0.60974, 0.20528, 0.14919], [0.31111, 0.62567, 0.06322], [0.01947, 0.06087, 0.74457]]
DISPLAY_P3 = [
    [0.51512, 0.29198, 0.15710],
    [0.24120, 0.69225, 0.06657],
    [-0.00105, 0.04189, 0.78407],
]
BT_2020 = [[0.67348, 0.16567, 0.12505], [0.27904, 0.67534, 0.04562], [-0.00193, 0.02998, 0.79684]]
PROPHOTO = [[0.79767, 0.13519, 0.03134], [0.28804, 0.71188, 0.00009], [0, 0, 0.82491]]


def picture(name):
    """It is made from whole numbers alone."""
    width, height = SIZES[name]
    y, x = np.mgrid[:height, :width]
    rings = ((x - width // 2) ** 2 + (y - height // 3) ** 2) // 16
    channels = [rings, (x // 20 + y // 30) % 2 * 200, x + 2 * y]
    return Image.fromarray((np.stack(channels, axis=-1) % 256).astype(np.uint8))


def encoded(light):
    """Linear light as the 8 bits of sRGB."""
    light = np.clip(light, 0, 1)
    curved = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.rint(255 * curved).astype(np.uint8)


def as_srgb(pixels, gamma, space):
    return encoded((np.asarray(pixels) / 255) ** gamma @ np.linalg.solve(SRGB, space).T)


def fixed_point(values):
    return np.rint(65536 * np.asarray(values)).astype(">i4").tobytes()


def profile(gamma, space=None):
    """Without a space, it is a profile of gray."""
    curve = b"curv" + struct.pack(">4xIH2x", 1, round(256 * gamma))
    if space is None:
        return pack_profile(b"GRAY", {b"kTRC": curve})
    tags = dict.fromkeys([b"rTRC", b"gTRC", b"bTRC"], curve)
    for name, xyz in zip([b"rXYZ", b"gXYZ", b"bXYZ"], np.transpose(space), strict=True):
        tags[name] = b"XYZ " + bytes(4) + fixed_point(xyz)
    return pack_profile(b"RGB ", tags)


def cmyk_profile(absorbed):
    """Each ink takes its row of `absorbed` away from the linear red, green and blue of sRGB."""
    corners = np.array(list(np.ndindex(2, 2, 2, 2)))
    table = np.rint(32768 * (1 - corners @ absorbed) @ np.transpose(SRGB)).astype(">u2").tobytes()
    straight = struct.pack(">2H", 0, 65535)
    sizes = struct.pack(">4x3Bx", 4, 3, 2) + fixed_point(np.eye(3)) + struct.pack(">2H", 2, 2)
    return pack_profile(b"CMYK", {b"A2B0": b"mft2" + sizes + 4 * straight + table + 3 * straight})
