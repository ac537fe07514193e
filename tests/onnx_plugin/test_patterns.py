"""Random spellings of GELU, norms and attention, and near misses, which must stay unfused."""

import math

import numpy as np
import pytest
from graphs import Graph

LOWEST = float(np.finfo(np.float32).min)


def tokens(g, width=None):
    """Rows that come from a product, so that the nodes after them may be taken."""
    width = width or g.pick(1, 7, 48)
    x = g.input(g.normal(*g.pick((5,), (6, 9), (5, 1, 3, 4, 5)), 16))
    return g.MatMul(x, g.normal(16, width, scale=0.4))


def gelu(g, x, miss=None):
    other = g.Neg(x) if miss == "operand" else x
    off = 1.002 if miss == "constant" else 1.0
    if g.pick("erf", "tanh") == "erf":
        root = math.sqrt(2) * off
        gate = g.Erf(g.Div(other, root) if g.pick(0, 1) else g.swapped("Mul", other, 1 / root))
    else:
        cube = g.Pow(x, 3.0) if g.pick(0, 1) else g.swapped("Mul", x, g.Mul(x, x))
        inner = g.swapped("Add", other, g.swapped("Mul", cube, 0.044715))
        gate = g.Tanh(g.swapped("Mul", inner, math.sqrt(2 / math.pi) * off))
    gate = g.swapped("Add", gate, 1.0)
    half = np.full([1] * 7, 0.5, np.float32) if miss == "rank" else 0.5
    first, second, third = g.pick((x, gate, half), (x, half, gate), (gate, half, x))
    return g.swapped("Mul", g.swapped("Mul", first, second), third)


def norm(g, x, width, miss=None):
    axis = g.pick(-1, -1, 0)
    if g.pick("layer", "rms") == "layer":
        x = g.Sub(x, g.mean(x, [-2 if miss == "axis" else axis]))
    square = g.Pow(x, 4.0 if miss == "power" else 2.0) if g.pick(0, 1) else g.Mul(x, x)
    axes = [0, -1] if miss == "axes" else [axis]
    root = g.Sqrt(g.swapped("Add", g.mean(square, axes), g.pick(1e-5, 0.25)))
    spelling = g.pick("divide", "reciprocal", "one over")
    if spelling == "divide":
        y = g.Div(x, root)
    else:
        y = g.swapped(
            "Mul", x, g.Reciprocal(root) if spelling == "reciprocal" else g.Div(1.0, root)
        )
    for op in g.pick((), ("Mul",), ("Mul", "Add"), ("Add",), ("Mul", "Mul")):
        y = g.swapped(op, y, g.either(g.normal(*g.pick((width,), (), (3, 1, 1, 1, 1, 1, width)))))
    return y


def mask_for(g, shape, kind):
    mask = np.where(g.numbers.random(shape) < 0.3, g.pick(-np.inf, LOWEST, -1e4), 0)
    mask[..., 0] = 0
    if kind == "bias":
        mask = g.normal(*shape)
    if kind == "whole row":
        mask[(0,) * (len(shape) - 1)] = g.pick(-np.inf, LOWEST)
    return mask.astype(np.float32)


def attention(g, kind=None, axis=-1, poisoned=False):
    batch = g.pick((), (3,), (2, 4), (2, 4), (2, 1, 2))
    shared = g.pick(batch, batch, batch[1:], (1,) * len(batch))
    queries, keys, dim = g.pick(1, 5, 70), g.pick(1, 6, 67), g.pick(8, 32)
    q = g.normal(*batch, queries, dim, scale=0.5)
    if poisoned:
        q.flat[0] = np.nan
    q, k = g.input(q), g.input(g.normal(*shared, dim, keys))
    scaling = g.pick("both", "queries", "scores", "none")
    if scaling == "both":
        q, k = g.swapped("Mul", q, 0.6), g.swapped("Mul", k, 0.6)
    scores = g.MatMul(g.Div(q, -3.0) if scaling == "queries" else q, k)
    if scaling == "scores":
        scores = g.Div(scores, math.sqrt(dim))
    if kind:
        shapes = (keys,), (queries, keys), (*batch, 1, keys), (2, *batch, queries, keys)
        scores = g.swapped("Add", scores, g.either(mask_for(g, g.pick(*shapes), kind)))
    p = g.Softmax(scores, axis=axis)
    if g.pick(0, 1):
        p = g.Where(g.IsNaN(p), g.pick(0.0, np.zeros(1, np.float32)), p)
    return g.MatMul(p, g.input(g.normal(*shared, keys, g.pick(dim, 3))))


def test_gelu_is_taken_in_every_spelling(seeds):
    for seed in seeds:
        g = Graph(seed, opset=17)
        assert not g.check(gelu(g, g.input(g.normal(3, 50)) if seed % 2 else tokens(g)))[1]


@pytest.mark.parametrize("miss", ["operand", "constant", "rank", "exposed"])
def test_what_only_resembles_gelu_keeps_its_meaning(seeds, miss):
    for seed in seeds:
        g = Graph(seed, opset=17)
        y = gelu(g, tokens(g), miss)
        if miss == "exposed":
            g.expose_one()
        g.check(y, precision="full")


def test_norms_are_taken_in_every_spelling(seeds):
    for seed in seeds:
        g = Graph(seed, opset=(13, 16)[seed % 2])
        assert not g.check(norm(g, tokens(g, 24), 24), tolerance=1e-4)[1]


def test_a_norm_along_the_time_of_a_convolution(seeds):
    for seed in seeds:
        g = Graph(seed, opset=16)
        x = g.Conv(g.input(g.normal(2, 3, 40)), g.normal(12, 3, 3))
        x = g.Sub(x, g.mean(x, [2]))
        y = g.Div(x, g.Sqrt(g.Add(g.mean(g.Mul(x, x), [2]), 1e-5)))
        for op in g.pick((), ("Mul",), ("Mul", "Add")):
            y = g.swapped(
                op, y, g.either(g.normal(*g.pick((12, 1), (1, 12, 1), (2, 12, 1), (38,))))
            )
        assert not g.check(y, tolerance=1e-4)[1]


@pytest.mark.parametrize("miss", ["axis", "axes", "power", "exposed"])
def test_what_only_resembles_a_norm_keeps_its_meaning(seeds, miss):
    for seed in seeds:
        g = Graph(seed, opset=(13, 18)[seed % 2])
        y = norm(g, tokens(g, 24), 24, miss)
        if miss == "exposed":
            g.expose_one()
        g.check(y, tolerance=1e-4)


@pytest.mark.parametrize("kind", [None, "padding", "bias", "whole row"])
def test_attention_is_taken_with_any_mask(seeds, kind):
    for seed in seeds:
        g = Graph(seed, opset=(12, 20)[seed % 2])
        assert not g.check(attention(g, kind))[1]


@pytest.mark.parametrize("miss", ["axis", "nan", "exposed"])
def test_unusual_attention_keeps_its_meaning(seeds, miss):
    for seed in seeds:
        g = Graph(seed, opset=(12, 20)[seed % 2])
        y = attention(g, g.pick(None, "bias"), -2 if miss == "axis" else -1, miss == "nan")
        if miss == "exposed":
            g.expose_one()
        taken, _ = g.check(y)
        assert taken["MatMul"] + taken["Gemm"] == 2
