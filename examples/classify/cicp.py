"""Reads the code points of ITU-T H.273 (CICP), by which PNG and AVIF files name their colours."""

import re

# Pillow passes over both: PNG's cICP chunk, and AVIF's colr box of the type nclx. The groups are
# the primaries and the transfer curve.
TAGS = {
    "PNG": re.compile(rb"\0\0\0\x04cICP(.)(.)", re.DOTALL),
    "AVIF": re.compile(rb"\0\0\0\x13colrnclx\0(.)\0(.)", re.DOTALL),
}
NARROW_PNG = re.compile(rb"\0\0\0\x04cICP...\0", re.DOTALL)  # Black is 16, and white is 235.
UNSPECIFIED = 2

# These are the x and y of white, red, green and blue, in the order of PNG's cHRM chunk.
D65 = (0.3127, 0.329)
SRGB = (*D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
PRIMARIES = {
    **dict.fromkeys([1, UNSPECIFIED], SRGB),
    5: (*D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),  # PAL
    **dict.fromkeys([6, 7], (*D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07)),  # NTSC
    9: (*D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),  # BT.2020
    12: (*D65, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # Display P3
}
# None stands for the curve of sRGB, which also serves to show the similar curves of video.
GAMMAS = {**dict.fromkeys([1, UNSPECIFIED, 6, 13, 14, 15]), 4: 2.2, 5: 2.8, 8: 1.0}
HDR_CURVES = {16: "PQ", 18: "HLG"}

Colours = tuple[float | None, tuple[float, ...]]  # a gamma and the chromaticities


def tagged_colours(kind: str, file: bytes) -> Colours | None:
    """Return None for a file that names no colours. `kind` is a key of TAGS."""
    if not (tag := TAGS[kind].search(file)):
        return None
    primaries, curve = map(ord, tag.groups())
    if curve in HDR_CURVES:
        raise ValueError(f"it is an HDR picture ({HDR_CURVES[curve]}); save it in sRGB")
    if primaries not in PRIMARIES or curve not in GAMMAS:
        raise ValueError(f"its colours (CICP {primaries}/{curve}) are unknown; save it in sRGB")
    if NARROW_PNG.match(file, tag.start()):  # AVIF's decoder widens the range itself.
        raise ValueError("its values have the narrow range of video; save it in sRGB")
    return None if primaries == curve == UNSPECIFIED else (GAMMAS[curve], PRIMARIES[primaries])
