"""Pictures made from whole numbers alone, so that they are the same everywhere."""

import numpy as np
from PIL import Image

SIZES = {"wide": (401, 300), "tall": (150, 222)}


def picture(name):
    width, height = SIZES[name]
    y, x = np.mgrid[:height, :width]
    rings = ((x - width // 2) ** 2 + (y - height // 3) ** 2) // 16
    channels = [rings, (x // 20 + y // 30) % 2 * 200, x + 2 * y]
    return Image.fromarray((np.stack(channels, axis=-1) % 256).astype(np.uint8))
