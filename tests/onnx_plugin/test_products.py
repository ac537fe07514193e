"""Random matmuls and convolutions, with the nodes that they absorb or keep company with."""

import itertools

import numpy as np
import pytest
from graphs import Graph

RESIZES = (
    {},
    {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
    {"mode": "linear"},
    {"mode": "linear", "coordinate_transformation_mode": "align_corners"},
)


def activation(g, x):
    return g.pick(
        g.Relu,
        g.Gelu,
        g.Tanh,
        g.Sigmoid,
        g.HardSwish,
        g.HardSigmoid,
        g.Softplus,
        lambda x: g.Gelu(x, approximate="tanh"),
        lambda x: g.LeakyRelu(x, alpha=0.3),
        lambda x: g.Clip(x, 0.0, 6.0),
        lambda x: g.swapped("Mul", x, g.Sigmoid(x)),
    )(x)


def epilogue(g, y, shape):
    """Addends of any shape that broadcasts, factors and activations, in any order."""
    earlier = y
    for _ in range(g.pick(0, 1, 2, 3, 4)):
        step = g.pick("add", "add", "activate", "scale", "earlier")
        if step == "add":
            shapes = (
                shape,
                shape,
                shape[-1:],
                (),
                (*shape[:-1], 1),
                (2, *shape),
                (1, 1, *shape[-1:]),
            )
            addend = g.either(g.normal(*g.pick(*shapes)))
            # A norm's result is the plug-in's own, so it may be overwritten.
            if g.pick(0, 1) and shape and shape[-1] > 3:
                addend = g.LayerNormalization(g.input(g.normal(*shape)), g.normal(shape[-1]))
            y = g.swapped("Add", y, addend)
        elif step == "activate":
            y = activation(g, y)
        else:
            y = g.swapped("Mul", y, 0.37) if step == "scale" else g.swapped("Add", y, earlier)
    if g.pick(0, 0, 1):
        g.expose_one()
    return y


def test_matmul(seeds):
    for seed in range(4 * len(seeds)):
        g = Graph(seed)
        m, n, k = g.pick(0, 1, 3, 70), g.pick(1, 5, 80), g.pick(1, 9, 96)
        a = g.normal(*g.pick((k,), (m, k), (2, m, k), (2, 1, 3, m, k)))
        b = g.normal(*g.pick((k, n), (k, n), (k,), (1, k, n), (2, 2, 1, 1, k, n)), scale=k**-0.5)
        shape = np.matmul(a, b).shape
        if m == 0 and b.ndim != 2:
            continue  # ONNX Runtime refuses some of these.
        x = g.input(a)
        if a.ndim == 3 and g.pick(0, 1):
            x = g.Transpose(g.input(a.transpose(2, 0, 1).copy()), perm=[1, 2, 0])
        y = epilogue(g, g.MatMul(x, g.either(b)), shape)
        assert not g.check(y, take="all", tolerance=1e-4)[1]


def test_gemm(seeds):
    for seed in seeds:
        g = Graph(seed)
        m, n, k, swap_a, swap_b = g.pick(1, 50), g.pick(1, 40), 64, g.pick(0, 1), g.pick(0, 1)
        a = g.input(g.normal(*((k, m) if swap_a else (m, k))))
        b = g.either(g.normal(*((n, k) if swap_b else (k, n)), scale=0.1))
        c = [g.either(g.normal(*shape)) for shape in g.pick([], [(n,)], [(m, 1)], [(m, n)], [()])]
        factors = {"alpha": g.pick(1.0, -0.5), "beta": g.pick(1.0, 0.0, 2.5)}
        y = g.Gemm(a, b, *c, transA=swap_a, transB=swap_b, **factors)
        assert not g.check(epilogue(g, y, (m, n)), take="all", tolerance=1e-4)[1]


def test_matmul_nbits(seeds):
    for seed in seeds:
        g = Graph(seed)
        m, n, k = g.pick(1, 40), g.pick(3, 48), g.pick(32, 100, 384)
        bits, block, level = g.pick(4, 8), g.pick(16, 32, 128), g.pick(0, 4)
        blocks = -(-k // block)
        codes = g.numbers.integers(256, size=(n, blocks, block * bits // 8), dtype=np.uint8)
        scales = g.normal(n, blocks, scale=2.0**-bits * k**-0.5)
        zeros = g.numbers.integers(256, size=(n, -(-blocks * bits // 8)), dtype=np.uint8)
        optional = g.pick([], [zeros], ["", "", g.normal(n)], [zeros, "", g.normal(n)])
        layout = {"K": k, "N": n, "bits": bits, "block_size": block, "accuracy_level": level}
        x = g.input(g.normal(2, m, k))
        y = g.MatMulNBits(x, codes, scales, *optional, domain="com.microsoft", **layout)
        taken, _ = g.check(epilogue(g, y, (2, m, n)), tolerance=3e-2 if level else 1e-4)
        assert taken["MatMulNBits"] == 1


def test_matmul_nbits_may_share_codes_without_sharing_scales():
    g = Graph()
    codes = g.name_of(g.numbers.integers(256, size=(8, 2, 16), dtype=np.uint8))
    first, second = (g.name_of(g.normal(8, 2, scale=0.01)) for _ in range(2))
    layout = {"K": 64, "N": 8, "bits": 4, "block_size": 32, "domain": "com.microsoft"}
    products = [
        g.MatMulNBits(g.input(g.normal(3, 64)), codes, scales, **layout)
        for scales in (first, second, first)
    ]
    assert g.check(*products, tolerance=1e-4)[0]["MatMulNBits"] == 3


def convolution(g, x, shape, transposed):
    """Returns the output and its shape."""
    axes, groups = len(shape) - 2, g.pick(1, 1, 2, shape[1])
    outputs = groups * g.pick(1, 3, 20 if groups < 3 else 1)
    kernel, strides, dilations = (
        np.array([g.pick(*sizes) for _ in range(axes)])
        for sizes in ((1, 2, 3, 3), (1, 1, 2), (1, 2))
    )
    padding = {"pads": [g.pick(0, 1) for _ in range(2 * axes)]}
    padded, size = np.reshape(padding["pads"], (2, -1)).sum(0), np.array(shape[2:])
    if transposed:
        extra = [g.pick(0, int(stride) - 1) for stride in strides]
        padding["output_padding"] = extra
        size = (size - 1) * strides + (kernel - 1) * dilations + 1 - padded + extra
        weights = g.normal(shape[1], outputs // groups, *kernel)
    else:
        if g.pick(0, 0, 1):
            padding, dilations = {"auto_pad": g.pick("SAME_UPPER", "SAME_LOWER")}, dilations * 0 + 1
            size = -(-size // strides)
        else:
            size = (size + padded - (kernel - 1) * dilations - 1) // strides + 1
        weights = g.normal(outputs, shape[1] // groups, *kernel)
    operands = [weights * np.float32(weights[0].size ** -0.5), *g.pick([], [g.normal(outputs)])]
    sizes = {"kernel_shape": kernel, "strides": strides, "dilations": dilations}
    op = g.ConvTranspose if transposed else g.Conv
    y = op(x, *map(g.either, operands), group=groups, **padding, **sizes)
    return y, (shape[0], outputs, *size.tolist())


def test_convolutions(seeds):
    for seed in range(3 * len(seeds)):
        g = Graph(seed)
        shape = (g.pick(1, 2), g.pick(2, 6, 40), *g.pick((30,), (9, 14)))
        y, shape = convolution(g, g.input(g.normal(*shape)), shape, transposed=seed % 3 == 0)
        assert not g.check(epilogue(g, y, shape), take="all", tolerance=1e-4)[1]


def between_convolutions(g, x, channels, axes):
    """A node or two that keep the number of channels."""
    window = {"kernel_shape": [g.pick(2, 3)] * axes, "strides": [g.pick(1, 2)] * axes}
    window |= g.pick({"pads": [1] * 2 * axes}, {"auto_pad": "SAME_UPPER"}, {"ceil_mode": 1})
    counts = g.pick(0, 1) if "pads" in window else 0
    gamma, beta = g.normal(channels), g.normal(channels)
    return g.pick(
        lambda: activation(g, x),
        lambda: g.MaxPool(x, **window),
        lambda: g.AveragePool(x, count_include_pad=counts, **window),
        lambda: g.Mul(x, g.HardSigmoid(g.GlobalAveragePool(x))),
        lambda: g.Sub(x, g.mean(x, [1, -1])),
        lambda: g.Softmax(x, axis=g.pick(1, 2)),
        lambda: g.InstanceNormalization(x, gamma, beta),
        lambda: g.BatchNormalization(x, gamma, beta, g.either(beta / 2), gamma * gamma + 0.5),
        lambda: g.Concat(*g.Split(x, axis=1, num_outputs=2, outputs=2)[::-1], axis=1),
        lambda: g.Slice(x, [-1], [-99], [g.pick(1, 2)], [-1]),
        lambda: g.Reshape(g.Transpose(g.Reshape(x, [0, 2, -1]), perm=[0, 2, 1]), g.Shape(x)),
        lambda: g.Add(x, g.Gather(x, [g.pick(0, -1)], axis=1)),
        lambda: g.Reshape(x, g.Gather(g.Shape(x), [0, 1, -1, 2][: 2 + axes])),
        lambda: g.Mul(x, g.Mul(x, x)),
        lambda: g.Neg(x),
        lambda: g.Add(x, g.Expand(g.mean(x, [1]), g.Shape(x))),
        lambda: g.Pad(x, [0, 0, *[2] * axes, 0, 0, *[g.pick(0, 1)] * axes], g.pick(0.0, 1.5)),
        lambda: g.Resize(x, "", np.float32([1, 1, 2, 3]), **g.pick(*RESIZES)) if axes == 2 else x,
        lambda: g.Squeeze(g.Unsqueeze(x, [0, -1]), [0, -1]),
    )()


def test_a_chain_of_image_ops_is_taken_whole(seeds):
    for seed in range(2 * len(seeds)):
        g = Graph(seed)
        axes, channels = g.pick(1, 2), g.pick(4, 24)
        x = g.input(g.normal(g.pick(1, 2), 3, *(41, 38)[:axes]))
        y = g.Conv(x, g.normal(channels, 3, *[3] * axes, scale=0.3))
        for _ in range(3):
            y = between_convolutions(g, y, channels, axes)
        if g.pick(0, 1):
            g.outputs.append(g.Transpose(y))
        y = g.Conv(y, g.normal(5, channels, *[1] * axes))
        assert not g.check(y, tolerance=2e-4, precision="full")[1]


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
def test_same_padding_with_any_stride(mode):
    for size, taps, stride in itertools.product((8, 9, 10), (1, 2), (2, 3, 4, 5)):
        g = Graph(size)
        y = g.Conv(
            g.input(g.normal(1, 1, size)), g.normal(2, 1, taps), strides=[stride], auto_pad=mode
        )
        assert g.check(y)[0]["Conv"] == (stride <= taps + 1)


def test_a_filter_about_as_long_as_its_signal(seeds):
    for seed in seeds:
        g = Graph(seed)
        x, pads = g.input(g.normal(2, 8, g.pick(1, 30, 400))), [g.pick(16, 20), 16]
        y = g.Conv(x, g.normal(6, 4, 32), group=2, pads=pads, strides=[g.pick(1, 3)])
        assert not g.check(y)[1]


@pytest.mark.parametrize("opset", [18, 19])
@pytest.mark.parametrize(
    ("op", "more"),
    [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})],
)
def test_a_window_that_is_larger_than_the_image(op, more, opset):
    for size, window, stride in ((1, 2, 2), (2, 3, 2), (2, 3, 1)):
        g = Graph(opset=opset)
        g.knows = "nothing"
        x = g.Conv(g.input(g.normal(1, 3, size, 5)), g.normal(2, 3, 1, 1))
        y = getattr(g, op)(x, kernel_shape=[window] * 2, strides=[stride] * 2, **more)
        assert not g.check(y)[1]


def test_paths_that_leave_the_plug_in_and_come_back(seeds):
    for seed in seeds:
        g = Graph(seed)
        g.knows = "nothing"
        values = [g.input(g.normal(6, 6))]
        for _ in range(25):
            a, b = g.pick(*values[-4:]), g.pick(*values)
            op = g.pick("MatMul", "MatMul", "Add", "Mul", "Max", "Sin", "Tanh", "Transpose")
            operands = {"MatMul": (g.Tanh(a), g.normal(6, 6, scale=0.4))}.get(op, (a, b))
            values.append(
                getattr(g, op)(*operands[: 1 if op in ("Sin", "Tanh", "Transpose") else 2])
            )
        taken, left = g.check(*values[1:][::-5], tolerance=1e-3, precision="full")
        assert not left["MatMul"] and not taken["Sin"]
