"""The cases of the ops between convolutions."""

from .case import Case

Image = tuple[int, int, int, int]  # batch, channels, height, width


def _case(
    family: str, x: Image, planar: bool, label: str, fields: dict[str, int | str], flops: int = 0
) -> Case:
    sizes = dict(zip(("batch", "channels", "height", "width"), x, strict=True))
    name = f"{'x'.join(map(str, x))}-{label}" + ("-planar" if planar else "")
    return Case(name, family, {**sizes, "planar": int(planar), **fields}, flops, least_seconds=0.1)


def transposed(x: Image, outputs: int, size: int, stride: int, *, planar: bool = False) -> Case:
    """The output is `stride` times as large. An image of one row stays one."""
    batch, inputs, height, width = x
    padding = (size - stride + 1) // 2
    fields: dict[str, int | str] = {
        "outputs": outputs,
        "filter": size,
        "stride": stride,
        "padding": padding,
        "output_padding": 2 * padding + stride - size,
        "out_height": height * stride if height > 1 else 1,
        "out_width": width * stride,
    }

    def products(extent: int) -> int:  # along an axis; those that the padding cuts off don't count
        places = (at * stride + tap - padding for at in range(extent) for tap in range(size))
        return sum(0 <= place < extent * stride for place in places)

    flops = 2 * batch * inputs * outputs * products(width) * (products(height) if height > 1 else 1)
    return _case("transposed", x, planar, f"to{outputs}-k{size}s{stride}", fields, flops)


def transposed_cases() -> list[Case]:
    u_net = ((1024, 28), (512, 52), (256, 100), (128, 196))
    hifi_gan = ((512, 200, 16, 8), (256, 1600, 16, 8), (128, 12800, 4, 2), (64, 25600, 4, 2))
    return [
        *(transposed((1, inputs, side, side), inputs // 2, 2, 2) for inputs, side in u_net),
        transposed((1, 512, 16, 16), 256, 4, 2),  # as in pix2pix
        transposed((1, 256, 64, 64), 128, 3, 2),  # as in CycleGAN
        *(
            transposed((1, inputs, 1, time), inputs // 2, size, stride)
            for inputs, time, size, stride in hifi_gan
        ),
        transposed((1, 128, 128, 128), 3, 4, 2),  # pix2pix's last layer
        transposed((1, 256, 100, 100), 128, 2, 2, planar=True),
        transposed((1, 256, 1, 1600), 128, 16, 8, planar=True),
        transposed((1, 64, 1, 25600), 32, 4, 2, planar=True),
        transposed((1, 1026, 1, 400), 1, 1024, 256, planar=True),  # an inverse STFT
    ]


def group_norm_cases() -> list[Case]:
    """Those of a diffusion model's U-Net and decoder, a detector's head, and instance norms."""
    shapes = (
        *(((2, 320, 64, 64), 32), ((2, 640, 32, 32), 32), ((2, 1280, 8, 8), 32)),
        *(((1, 128, 256, 256), 32), ((1, 256, 25, 38), 32)),
        *(((1, 64, 128, 128), 64), ((1, 512, 1, 3200), 512)),
    )
    return [
        _case("group-norm", x, planar, f"groups{groups}", {"groups": groups})
        for x, groups in shapes
        for planar in (False, True)
    ]


def resize_cases() -> list[Case]:
    """Those of detectors and decoders, a segmentation's output, and a photo on its way in."""
    shapes = (
        *(((1, 256, 20, 20), 40, 40, "nearest"), ((1, 128, 64, 64), 128, 128, "nearest")),
        *(((1, 512, 16, 16), 32, 32, "bilinear"), ((1, 64, 128, 128), 256, 256, "bilinear")),
        *(((1, 21, 65, 65), 513, 513, "bilinear"), ((1, 3, 480, 640), 224, 224, "bilinear")),
    )
    return [
        _case(
            "resize",
            x,
            planar,
            f"{mode}-{height}x{width}",
            {"out_height": height, "out_width": width, "mode": mode},
        )
        for x, height, width, mode in shapes
        for planar in (False, True)
    ]
